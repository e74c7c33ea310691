"""One submission of a Cylc task, and the events that it gives."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, NamedTuple

from lifecycle.events import Event

from .. import TIME_UNKNOWN, Context, Record, Reject

# Cylc's status, which becomes the step, and its state. A submitted job still waits for a host, in the job runner.
STATES = {
    "waiting": "blocked",
    "held": "blocked",
    "queued": "queued",
    "preparing": "queued",
    "submitted": "queued",
    "running": "running",
}
# How it ended: state, outcome, and whether the time is only a lower bound. A job that was sent a signal may linger,
# and a task that left the workflow without a job may return under the same submit number.
ENDS = {
    "succeeded": ("completed", "success", False),
    "failed": ("completed", "failure", False),
    "submit-failed": ("completed", "error", False),
    "skipped": ("completed", "skip", False),
    "ended": ("completed", None, False),
    "killed": ("killed", "cancellation", True),
    "signalled": ("killed", "failure", True),
    "out of time": ("killed", "timeout", True),
    "no job": ("completed", "skip", True),
    "dropped": ("completed", "skip", True),
    "vanished": ("completed", "error", True),
}
# Ends at a time that nothing records.
_TIMELESS = ("dropped", "vanished")
SIGNALS = {"TERM": "signalled", "INT": "signalled", "HUP": "signalled", "KILL": "signalled", "XCPU": "out of time"}
SLURM_RUNNERS = ("slurm", "slurm_packjob")

# Cylc's times are whole seconds, so `seq` orders the steps. These two follow any number of waits.
_PREPARING_SEQ, _SUBMITTED_SEQ = 1_000_000, 1_000_001


class End(NamedTuple):
    time: datetime
    how: str
    """A key of ENDS."""
    reason: str = ""


def end_of(time: datetime, status: str) -> End:
    """The end that a job reports: `SUCCEEDED`, the signal that it trapped, or the message with which it aborted."""
    if status == "SUCCEEDED":
        return End(time, "succeeded")
    return End(time, SIGNALS.get(status, "failed"), f"failed/{status}" if status else "")


@dataclass
class Job:
    """What the database, the logs and the job's own files say of one submit number."""

    cycle: str
    name: str
    number: int
    record: Record[Any] | None = None
    platform: str = ""
    runner: str = ""
    runner_id: str = ""
    needs: list[str] = field(default_factory=list)
    user: str = ""
    time_limit_s: int | None = None
    blocked: datetime | None = None
    """When it was spawned, or lined up as a retry."""
    waits: list[tuple[datetime, str]] = field(default_factory=list)
    preparing: datetime | None = None
    submitted: datetime | None = None
    submit_refused: datetime | None = None
    """When the submit command last failed. Cylc may go on to try another host."""
    starts: list[datetime] = field(default_factory=list)
    """More than one where the job runner restarted it."""
    start_unknown: bool = False
    """It ran, but Cylc learned so only after its end."""
    kill_request: datetime | None = None
    ends: list[End] = field(default_factory=list)
    untimed_end: str | None = None
    """The status with which it ended, where the database's time for that cannot be read."""
    learned_end: datetime | None = None
    """When the scheduler first took it for ended."""

    def killed_at(self, time: datetime) -> None:
        self.kill_request = min(time, self.kill_request or time)

    @property
    def end(self) -> End | None:
        """Chosen so that reading the run again later never contradicts an earlier reading."""
        if not self.ends:
            return end_of(self.latest, self.untimed_end) if self.untimed_end is not None and self.latest else None
        first = min(self.ends, key=lambda end: end.time)
        if self.kill_request and first.how != "succeeded":
            # Cylc rewrites its own time when the job reports. Of several lower bounds, the fold takes the last.
            times = [end.time for end in self.ends] + [self.learned_end or first.time]
            return End(max(times), "killed", "killed by Cylc")
        return first

    @property
    def latest(self) -> datetime | None:
        times = [self.blocked, self.preparing, self.submitted, self.kill_request, self.learned_end, *self.starts]
        times += [time for time, _ in self.waits] + [end.time for end in self.ends]
        return max(filter(None, times), default=None)


def task_id(workflow: str, cycle: str, name: str) -> str:
    return f"{workflow}//{cycle}/{name}"


def job_events(job: Job, workflow: str, attrs: dict[str, str], context: Context) -> Iterator[Event | Reject]:
    """Each event states only what was known at its time, so it is the same event at every later reading."""
    common: dict[str, Any] = {
        "id": task_id(workflow, job.cycle, job.name),
        "attempt": job.number,
        "name": job.name,
        "group_id": workflow,
        "source": "cylc",
        "attrs": attrs | {"cycle": job.cycle},
    }
    for index, fields in enumerate(_changes(job, context)):
        yield context.event(job.record, **common | fields)
        if index == 0:
            yield context.event(job.record, **common | fields | _fleeting(job, workflow, common["attrs"]))


def _fleeting(job: Job, workflow: str, attrs: dict[str, str]) -> dict[str, Any]:
    """Cylc forgets prerequisites, and housekeeping removes files. So these go in a repeat of the first event, which
    later readings can do without.
    """
    more = {"workflow": re.sub(r"/run\d+$", "", workflow), "user": job.user, "time_limit_s": job.time_limit_s}
    return {"needs": [f"{workflow}//{need}" for need in job.needs] or None, "attrs": attrs | more}


def _changes(job: Job, context: Context) -> Iterator[dict[str, Any]]:
    placed: dict[str, Any] = {"pool": job.platform}
    if job.runner in SLURM_RUNNERS and job.runner_id:
        placed["runs_as"] = {"system": context.options["runs_as_system"], "id": job.runner_id}

    # The database may stamp the spawning after the log has the task queued, which would block it again.
    blocked = min([job.blocked, *(time for time, _ in job.waits)]) if job.blocked else None
    steps: list[tuple[datetime, str, int, dict[str, Any]]] = [(blocked, "waiting", 0, {})] if blocked else []
    steps += [(time, status, seq, {}) for seq, (time, status) in enumerate(job.waits, 1)]
    if job.preparing:
        steps = [step for step in steps if step[0] <= job.preparing]
        steps.append((job.preparing, "preparing", _PREPARING_SEQ, {"pool": job.platform}))
    if job.submitted:
        steps.append((max(job.submitted, job.preparing or job.submitted), "submitted", _SUBMITTED_SEQ, placed))
    for time, status, seq, fields in steps:
        yield {"time": time, "state": STATES[status], "step": status, "seq": seq, **fields}

    # A job can start before its submit command returns, and its host has a clock of its own. Left so, `submitted`
    # would follow `running`, and the fold would read a return to the queue.
    floor = max((step[0] for step in steps), default=None)
    for start in job.starts:
        if floor and (floor - start).total_seconds() > 5:
            context.remark("started before being submitted, by the clock of the job's host; moved up", counting="job")
        floor = max(start, floor or start)
        yield {"time": floor, "state": STATES["running"], **placed}
    if job.start_unknown and not job.starts and floor:
        context.remark(
            "began and ended between two polls, and job.status is missing; the wait for a host counts as running",
            counting="job",
        )
        yield {"time": floor, "state": STATES["running"], "approximate": True, **placed}
    if job.kill_request:
        floor = max(job.kill_request, floor or job.kill_request)
        yield {"time": floor, "state": "killing", **placed}
    if end := job.end:
        state, outcome, approximate = ENDS[end.how]
        yield {
            "time": max(end.time, floor or end.time),
            "state": state,
            "outcome": outcome,
            "reason": end.reason,
            "approximate": approximate,
            "seq": 0 if end.how == "killed" else 1,  # a job may report its signal before Cylc logs the kill
            **(TIME_UNKNOWN if end.how in _TIMELESS or not job.ends else {}),
            **placed,
        }
