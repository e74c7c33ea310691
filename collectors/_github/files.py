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
from .shapes import Job, Run, job_fields

GOOD_FILE = "gh api --paginate 'repos/OWNER/REPO/actions/runs/RUN_ID/jobs?filter=all' > jobs.json"
_OF_JOBS = re.compile(r'"jobs"\s*:\s*\[|"(workflow_job|steps|run_id)"\s*:|"url"\s*:\s*"[^"]*/runs/\d+/jobs?/')
# Lists that are easily taken for one of jobs, by their keys.
_OTHER_LISTS = {
    "artifacts": re.compile(r'"(artifacts|archive_download_url)"\s*:'),
    "runners": re.compile(r'"(runners|busy)"\s*:'),
    "checks": re.compile(r'"(check_runs?|check_suite|statusCheckRollup|bucket|detailsUrl|link)"\s*:'),
    "workflow runs": re.compile(
        r'"(workflow_runs?|jobs_url|databaseId|workflowName|displayTitle|headSha|updatedAt)"\s*:'
    ),
}
_MARKS = re.compile(
    r'"(workflow_job|workflow_runs?|check_runs?|runner_group_id|run_url|jobs_url|databaseId|workflowName|displayTitle'
    r'|headSha)"\s*:|/actions/(runs|jobs)/\d|"conclusion"\s*:[^{}]{0,2000}"updatedAt"\s*:'
)
# What `gh run list` prints into a file.
_RUN_LINE = re.compile(r"(completed|in_progress|queued|waiting)\t([^\t\n]*\t){5}\d+\t")

Items = Iterator[Event | Reject]


def recognise(source: Source) -> bool:
    return bool(_MARKS.search(source.head) if source.is_json else _RUN_LINE.match(source.head))


def read(sources: Sequence[Source], context: Context) -> Items:
    reader = _Reader(context)
    for source in sources:
        try:
            _check_kind(source)
            yield from reader.events(source)
        except Refused as error:
            if len(sources) == 1:
                raise
            context.refuse(source, str(error))
    yield from reader.held_back()


def _check_kind(source: Source) -> None:
    head = source.head
    if _RUN_LINE.match(head):
        raise Refused(f"it lists workflow runs, not jobs. For each run, use: {GOOD_FILE}")
    if not source.is_json:
        raise Refused(f"it is not the JSON of GitHub Actions jobs. Make a good one with: {GOOD_FILE}")
    if not _OF_JOBS.search(head) and not ('"databaseId"' in head and '"completedAt"' in head):
        for what, keys in _OTHER_LISTS.items():
            if keys.search(head):
                raise Refused(f"it lists {what}, not jobs. For each run, use: {GOOD_FILE}")


class _Reader:
    def __init__(self, context: Context) -> None:
        self._context, self._jobs = context, Jobs(context)
        self._ids: defaultdict[str, set[int]] = defaultdict(set)
        self._totals: dict[str, int] = {}
        self._last_run = ""
        self._attempts: defaultdict[str, set[int]] = defaultdict(set)
        self._viewed: list[Job] = []
        """The jobs of one `gh run view`. The fields of their run come after them."""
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
        for attempts in self._attempts.values():
            if len(attempts) < max(attempts):
                said = "a rerun without its earlier attempts, whose failures are missing unless imported too"
                self._context.remark(f"{said}; `?filter=all` gets them all", counting="run")

    def _parse(self, record: Record[Any]) -> Iterator[Record[Job]]:
        if not record.key and isinstance(record.value, dict) and record.value.get("jobs") == []:
            if isinstance(total := record.value.get("total_count"), int) and total:
                self._totals[self._last_run] = total
            if self._viewed:
                for name, value in Run.read(record.value, self._context):
                    for job in self._viewed:
                        setattr(job, name, value)
                self._viewed.clear()
            return
        job = Job.read(job_fields(record.value), self._context)
        self._last_run = job.home[2]
        self._ids[self._last_run].add(job.id)
        if record.key and job.from_gh:
            self._viewed.append(job)
        elif record.key and job.run_attempt:
            self._attempts[self._last_run].add(job.run_attempt)
        job.gated |= job.id in self._approvals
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
        run = [record.value for record in records if record.value.status == "completed"]
        ends = {job.completed_at for job in run}
        timed = any(step.completed_at for job in run for step in job.steps or ())
        worked = any(job.steps != [] and job.conclusion != "skipped" for job in run)
        return len({job.id for job in run}) > 1 and len(ends) == 1 and worked and not timed
