"""GitHub Actions: REST pages of jobs, `workflow_job` webhook bodies, and `gh run view --json jobs`."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime, timedelta
from typing import Any, Self

from pydantic import AliasChoices, BaseModel, ConfigDict, Field, ValidationError

from lifecycle.events import Event, _causes
from lifecycle.fold import _LOST_SOURCE

from . import Collector, Context, Record, Refused, Reject, Source

# A job's status, and its state. `waiting` is for an approval, `pending` for a concurrency group.
STATES = {
    "requested": "blocked",
    "waiting": "blocked",
    "pending": "blocked",
    "queued": "queued",
    "in_progress": "running",
    "completed": "completed",
}
# A completed job's conclusion, and its state and outcome.
ENDS = {
    "success": ("completed", "success"),
    "failure": ("completed", "failure"),
    "startup_failure": ("completed", "error"),
    "skipped": ("completed", "skip"),
    "cancelled": ("killed", "cancellation"),
    "timed_out": ("killed", "timeout"),
    "neutral": ("completed", None),
    "action_required": ("completed", None),
    "stale": ("completed", None),
    "": ("completed", None),
}

_GOOD_FILE = "gh api --paginate 'repos/OWNER/REPO/actions/runs/RUN_ID/jobs?filter=all' > jobs.json"
_URL = re.compile(r"https?://([^/@]+)/([^/]+/[^/]+)/(?:actions/runs/(\d+))?")
_HOSTED_RUNNER = re.compile(r"GitHub Actions( \d+)?|Hosted Agent")
# GitHub's clocks disagree by a second or two. Times that are further out of order are false.
_JITTER = timedelta(seconds=5)


def _spelled(*names: str) -> Any:
    return Field(None, validation_alias=AliasChoices(*names))


class _Timed(BaseModel):
    model_config = ConfigDict(coerce_numbers_to_str=True)

    name: str | None = None
    status: str
    conclusion: str | None = None
    started_at: str | None = _spelled("started_at", "startedAt")
    completed_at: str | None = _spelled("completed_at", "completedAt")


class _Step(_Timed):
    number: int


class _Job(_Timed):
    id: int = Field(validation_alias=AliasChoices("id", "databaseId"))
    created_at: str | None = None
    run_id: int | None = None
    run_attempt: int | None = None
    workflow_name: str | None = None
    head_branch: str | None = None
    url: str | None = _spelled("html_url", "url")
    labels: list[str] | None = None
    runner_name: str | None = None
    steps: list[_Step] | None = None

    @classmethod
    def read(cls, value: Any) -> Self:
        """Raises ValueError."""
        if not isinstance(value, dict) or not value.keys() & {"steps", "run_id", "startedAt"}:
            said = f" (GitHub said {value['message']!r:.80})" if isinstance(value, dict) and "message" in value else ""
            raise ValueError(f"not a job, a page of jobs or a workflow_job webhook{said}")
        try:
            job = cls.model_validate(value)
        except ValidationError as error:
            raise ValueError(_causes(error)) from None
        job.status, job.conclusion = job.status.lower(), (job.conclusion or "").lower()
        if job.status not in STATES:
            raise ValueError(f"unknown status {job.status!r}")
        if job.conclusion not in ENDS:
            raise ValueError(f"unknown conclusion {job.conclusion!r}")
        return job


def webhook_events(body: Any, *, system: str = "github", origin: str = "GitHub webhook") -> list[Event | Reject]:
    """The events of one parsed `workflow_job` body, or its reject. Never raises.

    They depend on the body alone, so deliveries may repeat and come in any order.
    """
    record, context = Record(body, origin), Context(system, tz=UTC)
    try:
        return list(_Jobs(context).events(record))
    except Refused as error:
        return [context.reject(record, str(error))]


class _Jobs:
    """The jobs of one import."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self._ids_by_times: dict[int, int] = {}
        self.ids_by_run: dict[str, set[int]] = {}
        self.last_run = ""

    def events(self, record: Record[Any]) -> Iterator[Event | Reject]:
        value = record.value
        try:
            job = _Job.read(value.get("workflow_job", value) if isinstance(value, dict) else value)
            changes = list(self._changes(job))
        except ValueError as error:
            yield self._context.reject(record, str(error))
            return
        server, repository, run_id = url.groups() if (url := _URL.match(job.url or "")) else ("", "", "")
        self._context.cluster(server)
        self.last_run = str(job.run_id or run_id or "")
        self.ids_by_run.setdefault(self.last_run, set()).add(job.id)
        common = {
            "id": job.id,
            "name": job.name,
            # A runner must have all the labels, in any order and letter case.
            "pool": ",".join(sorted({label.lower() for label in job.labels or ()})),
            "group_id": self.last_run,
            "url": job.url,
            "source": "github",
            "attrs": {
                "cluster": server,
                "repository": repository,
                "workflow": job.workflow_name,
                "branch": job.head_branch,
                "run_attempt": job.run_attempt,
            },
        }
        for change in changes:
            yield self._context.event(record, **common | change)

    def _changes(self, job: _Job) -> Iterator[dict[str, Any]]:
        """Raises ValueError. An early snapshot gives no time that the finished job would contradict."""
        context = self._context
        created, started = context.time(job.created_at), context.time(job.started_at)
        completed = context.time(job.completed_at) if job.status == "completed" else None
        if not (first := created or started or completed):
            raise ValueError("the job has no times")
        if STATES[job.status] in ("blocked", "queued"):
            # Until a runner takes the job, started_at is the time of its creation.
            step = None if job.status == "queued" else job.status
            yield {"time": first, "state": STATES[job.status], "step": step}
            return

        if job.status == "in_progress" and job.completed_at and context.time(job.completed_at):
            context.remark("in_progress, yet with a completed_at; left running", counting="job")
        steps = self._steps(job)
        state, outcome = ENDS[job.conclusion or ""]
        end: dict[str, Any] = {"state": state, "outcome": outcome, "reason": None if outcome else job.conclusion}
        had_runner = bool(steps or job.runner_name)
        if job.conclusion == "skipped":
            context.remark("skipped, so without stages", counting="job")
            yield end | {"time": created or completed or first}
            return
        if started and completed and had_runner and self._is_copy(job, created, started, completed):
            context.remark("copied into a rerun with an earlier attempt's times; counted as skipped", counting="job")
            reason = "copied from an earlier attempt"
            yield {"time": created or completed, "state": "completed", "outcome": "skip", "reason": reason}
            return
        if not had_runner and outcome == "success" and completed == first:
            context.remark("a result that was only posted to the run, so without stages", counting="job")
            yield end | {"time": completed}
            return

        latest = created
        if created:
            yield {"time": created, "state": "queued"}
        else:
            context.remark("no created_at, so the time queued is unknown", counting="job")
        if started and (had_runner or job.status == "in_progress" or outcome == "success"):
            latest = max(started, created or started)
            host = None if _HOSTED_RUNNER.fullmatch(job.runner_name or "") else job.runner_name
            running = {"state": "running", "host": host}
            if job.status == "in_progress" and started == created:
                # Just after dispatch, started_at may not have been replaced yet.
                yield running | {"time": latest, "approximate": True}
                return
            if not steps or steps[0][0] > latest:
                yield running | {"time": latest}
            last = completed if completed and completed >= latest - _JITTER else None
            for time, step_record in steps:
                latest = max(latest, min(time, last or time))
                yield running | {"time": latest, "step": step_record.name, "seq": step_record.number}
        elif had_runner or job.status == "in_progress":
            raise ValueError("the job has run, but has no started_at")
        if job.status == "completed":
            latest = latest or completed or first
            known = completed is not None and completed >= latest - _JITTER
            if not known:
                context.remark("completed_at is missing or before the start, so the end counts as lost", counting="job")
                end |= {"approximate": True, "source": _LOST_SOURCE}
            yield end | {"time": max(latest, completed or latest)}

    def _steps(self, job: _Job) -> list[tuple[datetime, _Step]]:
        begun = [step for step in job.steps or () if step.conclusion != "skipped"]
        begun = [step for step in begun if step.status.lower() in ("in_progress", "completed")]
        timed = [(self._context.time(step.started_at), step) for step in sorted(begun, key=lambda step: step.number)]
        return [(time, step) for time, step in timed if time]

    def _is_copy(self, job: _Job, created: datetime | None, started: datetime, completed: datetime) -> bool:
        """Rerunning the failed jobs copies the others, under new ids."""
        if created:
            return job.run_attempt != 1 and started < completed <= created
        # With no created_at, only meeting the original gives a copy away.
        run = job.run_id or (job.url or "").partition("/job")[0]
        times = hash((run, job.name, started, completed, *(step.started_at for step in job.steps or ())))
        return self._ids_by_times.setdefault(times, job.id) != job.id


def _read(sources: Sequence[Source], context: Context) -> Iterator[Event | Reject]:
    jobs = _Jobs(context)
    totals: dict[str, int] = {}
    for source in sources:
        try:
            if not source.head.lstrip().startswith(("{", "[")) or '"workflow_runs"' in source.head[:200]:
                raise Refused(f"it is not the JSON of GitHub Actions jobs. Make a good one with: {_GOOD_FILE}")
            for record in source.json("jobs"):
                if record.key or not isinstance(record.value, dict) or record.value.get("jobs") != []:
                    yield from jobs.events(record)
                elif isinstance(total := record.value.get("total_count"), int) and total:
                    totals[jobs.last_run] = total
        except Refused as error:
            if len(sources) == 1:
                raise
            context.refuse(source, str(error))
    for run, total in totals.items():
        if len(jobs.ids_by_run.get(run, ())) < total:
            context.remark("fewer jobs than its total_count; `gh api --paginate` gets every page", counting="run")


def _recognise(source: Source) -> bool:
    marks = r'"workflow_job"\s*:|"runner_group_id"\s*:|"run_url"\s*:|"databaseId"\s*:|/actions/(runs|jobs)/\d'
    return source.head.lstrip().startswith(("{", "[")) and bool(re.search(marks, source.head))


COLLECTOR = Collector(
    name="github",
    summary="GitHub Actions jobs: REST pages, webhook bodies, `gh run view --json jobs`",
    help=f"To save a run's jobs:\n  {_GOOD_FILE}\nFor live events, point a workflow_job webhook at `lifecycle serve`.",
    read=_read,
    recognise=_recognise,
    cannot_show=(
        "dependencies, or the wait for them",
        "when a deployment was approved (that wait counts as queued)",
        "when a cancellation was asked for",
        "runners starting and stopping",
    ),
    together=True,
)
