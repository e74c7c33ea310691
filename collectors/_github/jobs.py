"""From one snapshot of a job to its events. An early snapshot gives no time that the finished job would contradict."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from datetime import datetime, timedelta
from typing import Any

from lifecycle.events import Event

from .. import MAX_SKEW, TIME_UNKNOWN, Context, Record, Reject
from .shapes import Job, Step

# A job's status, and its state. `waiting` is for an approval, `pending` for a concurrency group.
STATES = {
    "requested": "blocked",
    "waiting": "blocked",
    "pending": "blocked",
    "queued": "queued",
    "in_progress": "running",
    "completed": "completed",
}
# A completed job's conclusion, and its state and outcome. Any other, such as `neutral`, has no outcome.
ENDS = {
    "success": ("completed", "success"),
    "failure": ("completed", "failure"),
    "startup_failure": ("completed", "error"),
    "skipped": ("completed", "skip"),
    "cancelled": ("killed", "cancellation"),
    "timed_out": ("killed", "timeout"),
}
_NO_OUTCOME = (None, "", "neutral", "action_required", "stale")

_NOT_BEGUN = ("queued", "pending", "waiting", "requested")
_HOSTED_RUNNER = re.compile(r"GitHub Actions( \d+)?|Hosted Agent")
# GitHub's clocks disagree by a second or two. Times that are further out of order are false.
_JITTER = timedelta(seconds=5)
_LONGEST_APPROVAL = timedelta(days=30)
_FIRST_SEQ = -(2**52)
_BEFORE_ALL_SEQ = _FIRST_SEQ - 2**50

Fields = dict[str, Any]


def pool_of(labels: Iterable[str]) -> str:
    """A runner must have all of a job's labels, in any order and letter case."""
    return ",".join(sorted({label.lower() for label in labels}))


class Jobs:
    """The jobs of one import, or of one webhook, which was `received` at that time."""

    def __init__(self, context: Context, received: datetime | None = None) -> None:
        self._context, self._received = context, received
        self._ids_by_times: dict[int, int] = {}

    def events(self, record: Record[Any], job: Job, *, false_end: bool = False) -> Iterator[Event | Reject]:
        """Raises ValueError."""
        server, repository, run_id = job.home
        changes = list(self._changes(job, false_end))
        self._context.cluster(server)
        common = {
            "id": job.id,
            "name": job.name,
            "pool": pool_of(job.labels or ()),
            "group_id": run_id,
            "url": job.url,
            "source": "github",
            "attrs": {
                "cluster": server,
                "repository": repository,
                "workflow": job.workflow_name,
                "branch": job.head_branch,
                "commit": job.head_sha,
                "run_attempt": job.run_attempt,
                "user": job.user,
            },
        }
        return (self._context.event(record, **common | change) for change in changes)

    def _time(self, name: str, text: str | None) -> datetime | None:
        """A webhook has no summary that could tell of an odd time, so there it makes a reject."""
        return self._context.time(text) if self._received else self._context.cell(name, self._context.time, text)

    def _changes(self, job: Job, false_end: bool) -> Iterator[Fields]:
        if job.status not in STATES:
            if not job.conclusion or self._received:
                raise ValueError(f"unknown status {job.status!r}")
            self._context.warn(
                f"the status {job.status!r:.40} is unknown; completed, by its conclusion", counting="job"
            )
            job.status = "completed"
        created, started = self._time("created_at", job.created_at), self._time("started_at", job.started_at)
        completed = None if false_end else self._time("completed_at", job.completed_at)
        if completed and job.status == "in_progress":
            self._context.remark("in_progress, yet with a completed_at; left running", counting="job")
        completed = completed if job.status == "completed" else None
        if not (first := created or started or completed):
            raise ValueError("the job has no times")
        if job.held_until and job.conclusion != "skipped":
            yield from self._held(job, job.held_until, first, started)
        if STATES[job.status] in ("blocked", "queued"):
            # Until a runner takes the job, started_at is the time of its creation.
            yield from self._waiting(job, first)
        elif (reason := self._why_it_never_ran(job, created, started, completed)) is not None:
            yield {"time": created or completed or first, "state": "completed", "outcome": "skip", "reason": reason} | (
                # Version 0.1 stored a posted result as a success. Importing it again corrects that.
                {"seq": -1} if reason.startswith("a check") else {}
            )
        else:
            yield from self._moved_on(job, first, created, started, completed)

    def _held(self, job: Job, until: datetime, created: datetime, started: datetime | None) -> Iterator[Fields]:
        """It comes after the `queued` that other snapshots of the job give for its creation."""
        yield {"time": created, "state": "blocked", "step": "waiting", "seq": 1}
        if job.status == "queued" or job.had_runner:
            latest = started if started and job.had_runner else until
            yield {"time": max(created, min(until, latest)), "state": "queued", "seq": 2}

    def _waiting(self, job: Job, created: datetime) -> Iterator[Fields]:
        """The webhooks of a job that needs approval say `queued`, `waiting` and `queued`, all with the same times."""
        state = STATES[job.status]
        change = {"time": created, "state": state, "step": None if state == "queued" else job.status}
        if self._received is None:
            yield change | {"seq": -1 if job.from_webhook and state == "queued" else 0}
        elif job.gated and MAX_SKEW < self._received - created <= _LONGEST_APPROVAL:
            yield {"time": created, "state": "blocked", "step": "waiting", "seq": 1}
            yield change | {"time": self._received}
        else:
            # Only the order of arrival counts, and any later snapshot's `queued` comes after them all.
            seq = _FIRST_SEQ + (self._received - created) // timedelta(microseconds=1)
            yield change | {"seq": seq, "approximate": job.gated and state == "queued"}

    def _why_it_never_ran(
        self, job: Job, created: datetime | None, started: datetime | None, completed: datetime | None
    ) -> str | None:
        """The reason, which may be empty, for an entry that is no work of its own. Else None."""
        had_runner = job.had_runner
        if job.conclusion == "skipped":
            self._context.remark("skipped, so without stages", counting="job")
            return ""
        if started and completed and had_runner is not False and self._is_copy(job, created, started, completed):
            said = "copied into a rerun with an earlier attempt's times; counted as skipped"
            self._context.remark(said, counting="job")
            return "copied from an earlier attempt"
        if completed and not had_runner and job.conclusion in ("success", "failure", "neutral", "action_required"):
            instant = completed == (created or started) and (job.conclusion == "success" or not job.labels)
            if instant or (created and job.labels == [] and job.steps == []):
                said = "only a check result that was posted to the run; counted as skipped"
                self._context.remark(said, counting="job")
                return f"a check result that was posted to the run: {job.conclusion}"
        return None

    def _is_copy(self, job: Job, created: datetime | None, started: datetime, completed: datetime) -> bool:
        """Rerunning the failed jobs copies the others, under new ids."""
        if created:
            return job.run_attempt != 1 and started < completed <= created
        # With no created_at, only meeting the original gives a copy away.
        times = hash((job.home, job.name, started, completed, *(step.started_at for step in job.steps or ())))
        return self._ids_by_times.setdefault(times, job.id) != job.id

    def _moved_on(
        self, job: Job, first: datetime, created: datetime | None, started: datetime | None, completed: datetime | None
    ) -> Iterator[Fields]:
        context, steps = self._context, self._steps(job)
        ran = bool(job.had_runner) or job.status == "in_progress" or job.conclusion == "success"
        if job.had_runner is None:
            ran |= job.conclusion in ("failure", "timed_out") or (started is not None and started != created)
        if created:
            # It gives way to the time of the approval, if a webhook brought that. A job that never ran may never have
            # been queued either, so there it also gives way to an earlier snapshot that says `waiting` or `pending`.
            approximate = job.gated and self._received is not None
            yield {"time": created, "state": "queued", "approximate": approximate, "seq": 0 if ran else _BEFORE_ALL_SEQ}
        else:
            context.remark("no created_at, so the time queued is unknown", counting="job")
        if job.gated and ran:
            context.warn("deploys to an environment, so any wait for approval counts as queued", counting="job")

        if steps and self._received is None:
            self._compare_with_steps(job, steps[0][0], started, completed)
        started, latest = started or (steps[0][0] if steps else None), created
        if started and ran:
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
            for time, step in steps:
                latest = max(latest, min(time, last or time))
                yield running | {"time": latest, "step": step.name, "seq": step.number}
        elif job.status == "in_progress":
            raise ValueError("the job has run, but has no started_at")
        if job.status == "completed":
            latest = latest or completed or first
            end = self._end(job) | {"time": max(latest, completed or latest)}
            if completed is None or completed < latest - _JITTER or (ran and not started):
                context.warn("its start or end is missing or false, so its last stage has no length", counting="job")
                end |= TIME_UNKNOWN
            yield end

    def _compare_with_steps(
        self, job: Job, first_step: datetime, started: datetime | None, completed: datetime | None
    ) -> None:
        ends = [
            self._time("A step's completed_at", s.completed_at) for s in job.steps or () if s.conclusion != "skipped"
        ]
        last_step = max(filter(None, ends), default=first_step)
        if (started and first_step < started - MAX_SKEW) or (completed and last_step > completed + MAX_SKEW):
            self._context.warn(
                "its steps reach outside its own start and end, so its length is in doubt", counting="job"
            )

    def _end(self, job: Job) -> Fields:
        if job.conclusion == "cancelled":
            self._context.remark("cancelled, which GitHub also says of a job past its timeout-minutes", counting="job")
        elif job.conclusion not in (*ENDS, *_NO_OUTCOME):
            self._context.warn(f"the conclusion {job.conclusion!r:.40} is unknown, so no outcome", counting="job")
        state, outcome = ENDS.get(job.conclusion or "", ("completed", None))
        return {"state": state, "outcome": outcome, "reason": None if outcome else job.conclusion}

    def _steps(self, job: Job) -> list[tuple[datetime, Step]]:
        begun = [step for step in job.steps or () if step.conclusion != "skipped" and step.status not in _NOT_BEGUN]
        if all(step.number is not None for step in begun):
            begun.sort(key=lambda step: step.number or 0)
        return [(time, step) for step in begun if (time := self._time("A step's started_at", step.started_at))]
