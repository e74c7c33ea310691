"""`import github`: what needs more than one record to tell."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from typing import Any

from lifecycle.events import Event

from .. import Context, Record, Refused, Reject, Source
from .jobs import Jobs
from .shapes import Job

GOOD_FILE = "gh api --paginate 'repos/OWNER/REPO/actions/runs/RUN_ID/jobs?filter=all' > jobs.json"
_OF_JOBS = re.compile(r'"(jobs|workflow_job|steps|run_id|completedAt)"\s*:')
_OF_RUNS = re.compile(r'"(workflow_runs?|check_runs?|jobs_url|databaseId|workflowName)"\s*:')

Items = Iterator[Event | Reject]


def recognise(source: Source) -> bool:
    marks = r'"(workflow_job|runner_group_id|run_url)"\s*:|/actions/(runs|jobs)/\d'
    return _is_json(source) and bool(re.search(marks, source.head) or _OF_RUNS.search(source.head))


def read(sources: Sequence[Source], context: Context) -> Items:
    reader = _Reader(context)
    for source in sources:
        try:
            if not _is_json(source):
                raise Refused(f"it is not the JSON of GitHub Actions jobs. Make a good one with: {GOOD_FILE}")
            if _OF_RUNS.search(source.head) and not _OF_JOBS.search(source.head):
                raise Refused(f"it lists workflow runs or checks, not their jobs. For each run, use: {GOOD_FILE}")
            yield from reader.events(source)
        except Refused as error:
            if len(sources) == 1:
                raise
            context.refuse(source, str(error))
    yield from reader.held_back()


def _is_json(source: Source) -> bool:
    return source.head.lstrip().startswith(("{", "["))


class _Reader:
    def __init__(self, context: Context) -> None:
        self._context, self._jobs = context, Jobs(context)
        self._ids: defaultdict[str, set[int]] = defaultdict(set)
        self._totals: dict[str, int] = {}
        self._last_run = ""
        self._approvals: dict[int, Record[Job] | None] = {}
        """For each job that was seen `waiting`: its last webhook, if that says `queued`."""

    def events(self, source: Source) -> Items:
        parsed = self._context.convert(source.json("jobs"), self._parse)
        for (_, from_gh), group in groupby(parsed, key=lambda record: (record.value.home, record.value.from_gh)):
            run: Iterable[Record[Job]] = group
            false_ends = from_gh and self._share_one_end(run := list(run))
            yield from self._context.convert(run, self._with_false_end if false_ends else self._events)

    def held_back(self) -> Items:
        yield from self._context.convert(filter(None, self._approvals.values()), self._events)
        for run, total in self._totals.items():
            if len(self._ids[run]) < total:
                self._context.warn("fewer jobs than its total_count; `gh api --paginate` gets them all", counting="run")

    def _parse(self, record: Record[Any]) -> Iterator[Record[Job]]:
        if not record.key and isinstance(record.value, dict) and record.value.get("jobs") == []:
            if isinstance(total := record.value.get("total_count"), int) and total:
                self._totals[self._last_run] = total
            return
        job = Job.read(record.value)
        self._last_run = job.home[2]
        self._ids[self._last_run].add(job.id)
        parsed = Record(job, record.place, record.number, record.data)
        if job.status == "queued" and job.id in self._approvals:
            # Unlike the `queued` before `waiting`, this one is as true as a REST page's.
            job.from_webhook, self._approvals[job.id] = False, parsed
            return
        if job.status == "waiting":
            self._approvals[job.id] = None
        yield parsed

    def _events(self, record: Record[Job]) -> Items:
        return self._jobs.events(record, record.value)

    def _with_false_end(self, record: Record[Job]) -> Items:
        self._context.warn(
            "all jobs of the run have one completedAt, a fault of some versions of gh, such as 2.32 and 2.40. "
            f"Their ends count as unknown; use: {GOOD_FILE}",
            counting="job",
        )
        return self._jobs.events(record, record.value, false_end=True)

    @staticmethod
    def _share_one_end(records: list[Record[Job]]) -> bool:
        """The versions with that fault give steps no times."""
        run = [record.value for record in records]
        ends = {job.completed_at for job in run}
        timed = any(step.completed_at for job in run for step in job.steps or ())
        worked = any(job.steps != [] and job.status == "completed" for job in run)
        return len({job.id for job in run}) > 1 and len(ends) == 1 and worked and not timed
