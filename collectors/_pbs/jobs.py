"""From a job's records to its events.

Only the record that ends a run has its number, so events wait for that, or for the end of the input. Whatever a later
record may revise is approximate, and gives way to the exact event.
"""

from __future__ import annotations

import re
from datetime import UTC, datetime
from typing import Any

import msgspec

from lifecycle.events import Event
from lifecycle.fold import Attempt

from .. import MAX_SKEW, TIME_UNKNOWN, Context, Items, Record, Reject
from .records import Entry, describe

# A record's type, and the state that it begins. A job that is told to stop while it waits is `killed` at once.
STATES = {
    "Q": "queued",  # `blocked` from ctime to etime
    "S": "running",
    "z": "suspended",
    "r": "running",
    "C": "suspended",  # checkpointed and held
    "T": "running",
    "D": "killing",
    "A": "killing",
    "R": "completed",  # and the next attempt is queued
    "E": "completed",
    "M": "completed",  # moved to another server
}
# About reservations, licences, provisioning, and changes to a job's resources.
OTHER_TYPES = frozenset("UYBFKkLPpsucea")
# The negative values of Exit_status that name a limit, with the outcome. The others mean that the job could not be run.
PBS_LIMITS = {-24: "failure", -25: "failure", -26: "failure", -27: "failure", -28: "timeout", -29: "timeout"}
TORQUE_LIMITS = {-10: "failure", -11: "timeout", -12: "timeout"}
_REQUEUED_ON_REQUEST = (-11, -12, -15, -18)

_WHOLE_ARRAY = re.compile(r"\d+\[(?!\d+\])")
_OVERDUE_S = 86400

Change = dict[str, Any]


class Job(msgspec.Struct, omit_defaults=True):
    """The present attempt of a job that has not ended. Times are Unix times."""

    id: str
    number: int = 1
    is_numbered: bool = False
    """Events of this run are out under `number`, so it stands."""
    was_seen_waiting: bool = False
    since: float | None = None
    """Its submission, or for a rerun the end of the run before."""
    eligible: float | None = None
    start: float | None = None
    changes: list[tuple[str, float]] = []
    """The states after its start."""
    about: dict[str, Any] = {}

    @property
    def limit_s(self) -> float:
        return float(self.about.get("attrs", {}).get("time_limit_s", "inf"))

    @property
    def told_to_stop(self) -> float | None:
        return next((time for state, time in self.changes if state == "killing"), None)

    @classmethod
    def of_stored(cls, attempt: Attempt) -> Job:
        stages = [(stage.stage, stage.start_time.timestamp()) for stage in attempt.stages]
        waits = [time for stage, time in stages if stage in ("blocked", "queued")]
        job = cls(attempt.id, attempt.attempt, was_seen_waiting=True, since=min(waits, default=None))
        job.eligible = next((time for stage, time in stages if stage == "queued"), None)
        if attempt.end_time is None or attempt.approximate:
            job.start = next((time for stage, time in stages if stage == "running"), None)
            job.changes = [(stage, time) for stage, time in stages if stage == "killing"]
            job.is_numbered = job.start is not None
        return job


class Jobs:
    def __init__(self, context: Context, open_jobs: dict[str, Job]) -> None:
        self._context, self.open = context, open_jobs
        self._changed: dict[str, Record[Entry]] = {}

    def events(self, record: Record[Entry]) -> Items:
        """Raises ValueError."""
        entry = record.value
        if entry.type in OTHER_TYPES or _WHOLE_ARRAY.match(entry.id):
            return
        if entry.type not in STATES or not entry.id:
            raise ValueError(f"unknown record type {entry.type!r}" if entry.id else "the record has no job id")
        job, time = self.open.get(entry.id) or Job(entry.id), entry.time.timestamp()
        start = self._time(entry, "start") if entry.type in "SRE" else None
        if start and start > time:
            raise ValueError("the job ends before it starts")
        if job.number > 1 and _is_of_earlier_run(job, entry, start):
            return
        if start and job.start and start > job.start:
            yield from self._events(record, job, _lost(job))
            job = Job(job.id, job.number + 1, about=job.about)
        if entry.type in "RE":
            yield from self._take_number(record, job)
        if entry.type in "QSRE":
            self._take_values(job, entry, start)
        elif STATES[entry.type] != "completed":
            job.changes.append((STATES[entry.type], time))
        self.open[entry.id], self._changed[entry.id] = job, record
        if end := self._end(job, entry):
            yield from self._events(record, job, end | {"time": time})
            if entry.type == "R":
                about = {name: value for name, value in job.about.items() if name != "host"}
                self.open[entry.id] = Job(
                    job.id, job.number + 1, was_seen_waiting=True, since=time, eligible=time, about=about
                )
            else:
                del self.open[entry.id], self._changed[entry.id]

    def open_events(self, now_s: float) -> Items:
        """At the end of the input: the jobs that have changed and not ended, and those whose end must be missing."""
        for job in list(self.open.values()):
            record = self._changed.get(job.id)
            if job.start and not job.changes and now_s > job.start + job.limit_s + _OVERDUE_S:
                self._context.warn("no end a day after its walltime, so ended at an unknown time", counting="job")
                yield from self._events(record, self.open.pop(job.id), _lost(job))
            elif record and (job.since or job.start):
                job.is_numbered = job.start is not None
                yield from self._events(record, job)
            elif record and job.told_to_stop:
                # Its beginning is in no record so far. If it was running, its E replaces this end.
                yield self._event(record, job, {"state": "killed", "time": job.told_to_stop, "approximate": True})

    def _time(self, entry: Entry, key: str) -> float | None:
        time = self._context.cell(key, self._context.time, entry.values.get(key))
        return time.timestamp() if time else None

    def _take_number(self, record: Record[Entry], job: Job) -> Items:
        number = self._context.cell("run_count", self._context.whole_number, record.value.values.get("run_count"))
        if not number or number <= job.number:
            return
        if job.is_numbered:
            said = "a rerun that was stored before its earlier runs were known, so its wait includes them"
            self._context.warn(f"{said}. To mend that, forget the system and import earlier days too", counting="job")
            return
        self._context.remark("a rerun whose earlier run is in no record, so its wait is unknown", counting="job")
        if job.was_seen_waiting and job.since:
            earlier = Job(job.id, job.number, since=job.since, eligible=job.eligible, about=job.about)
            yield from self._events(record, earlier, _lost(earlier))
        job.number, job.since, job.eligible = number, None, None

    def _take_values(self, job: Job, entry: Entry, start: float | None) -> None:
        job.about = job.about | describe(entry, self._context)
        job.start = start or job.start
        job.was_seen_waiting |= entry.is_submission
        eligible = self._time(entry, "etime")
        if job.number > 1:
            # A rerun keeps its first etime, unless it was held since.
            job.eligible = job.since and max(job.since, eligible or 0)
            return
        if job.start and eligible and job.eligible and eligible > job.eligible + MAX_SKEW.seconds:
            self._context.remark(
                "eligible later than first stated; all its wait until then counts as blocked", counting="job"
            )
        job.since = self._time(entry, "ctime") or job.since
        if entry.type == "Q" and not job.since:  # Torque's holds only the queue
            job.since = entry.time.timestamp()
        job.eligible = eligible if "etime" in entry.values else job.eligible or job.since

    def _end(self, job: Job, entry: Entry) -> Change | None:
        if entry.type == "M":
            return {"state": "completed", "outcome": "skip", "reason": "moved to another server"}
        if entry.type in "DA" and job.since and not job.start:
            return {"state": "killed", "outcome": "cancellation", "reason": entry.message.strip()}
        if entry.type not in "RE":
            return None
        context, values = self._context, entry.values
        status = context.cell("Exit_status", _status, values.get("Exit_status"))
        used_s = context.cell("resources_used.walltime", context.seconds, values.get("resources_used.walltime"))
        limits = PBS_LIMITS if "run_count" in values else TORQUE_LIMITS
        if status in limits or (status and status > 128 and (used_s or 0) >= job.limit_s):
            outcome = limits.get(status or 0, "timeout")
        elif entry.type == "R":
            outcome = "error" if status and status < 0 and status not in _REQUEUED_ON_REQUEST else "cancellation"
        elif not job.start or job.told_to_stop:
            outcome = "cancellation"
        else:
            outcome = "" if status is None else "success" if status == 0 else "failure" if status > 0 else "error"
        reason = ", ".join(["requeued"] * (entry.type == "R") + [f"Exit_status {status}"] * bool(status))
        state = "killed" if outcome in ("timeout", "cancellation") else "completed"
        return {"state": state, "outcome": outcome, "reason": reason}

    def _events(self, record: Record[Entry] | None, job: Job, end: Change | None = None) -> Items:
        changes = _waits(job)
        if job.start:
            changes += [{"state": state, "time": time} for state, time in [("running", job.start), *job.changes]]
        changes += [end] if end else []
        for change in changes:
            # The fold takes the last value stated, so only the last event describes the job.
            about = job.about if change is changes[-1] else {}
            yield self._event(record, job, about | change)

    def _event(self, record: Record[Entry] | None, job: Job, change: Change) -> Event | Reject:
        fields = {name: value for name, value in change.items() if value}
        time = datetime.fromtimestamp(change["time"], UTC)
        return self._context.light_event(record, fields | {"id": job.id, "attempt": job.number, "time": time})


def _status(text: str | None) -> int | None:
    return int(text) if text else None


def _is_of_earlier_run(job: Job, entry: Entry, start: float | None) -> bool:
    """An R may be written twice, and files may overlap."""
    time, since = entry.time.timestamp(), job.since or 0
    return time < since or (entry.type in "RE" and not job.start and (time == since or (start or 0) < since))


def _waits(job: Job) -> list[Change]:
    if job.since is None:
        return []
    eligible = job.eligible
    if job.start and (eligible is None or eligible > job.start):  # `qrun` started it
        eligible = job.since
    blocked = [{"state": "blocked", "time": job.since}] if eligible is None or eligible > job.since else []
    # Until the start, a hold can still move etime.
    queued = [{"state": "queued", "time": max(eligible, job.since), "approximate": not job.start}] if eligible else []
    return [*blocked, *queued]


def _lost(job: Job) -> Change:
    last = max(job.since or 0, job.eligible or 0, job.start or 0, *(time for _, time in job.changes))
    return {"state": "completed", "time": last, "source": "pbs", **TIME_UNKNOWN}
