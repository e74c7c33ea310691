"""From the records of an event log to events. A log does not number a job's attempts, so they are counted."""

from __future__ import annotations

from collections import OrderedDict
from datetime import UTC, datetime
from typing import Any

import msgspec

from lifecycle.events import Event
from lifecycle.fold import Attempt

from .. import TIME_UNKNOWN, Context, Items, Record, Reject
from .records import Entry, host_in

# An event's code, and the state and step that it begins. Other codes change no state.
STATES = {
    "000": ("queued", None),
    "012": ("blocked", None),
    "013": ("queued", None),
    "040 input": ("assigned", None),
    "001": ("running", None),
    "010": ("suspended", None),
    "011": ("running", None),
    "022": ("running", "disconnected"),
    "023": ("running", None),
    "005": ("completed", None),
    "009": ("killed", None),
    "046": ("completed", None),  # a dataflow job that need not run
}
# These take a job off its machine, with this outcome. The next attempt is queued.
INTERRUPTIONS = {"004": "cancellation", "007": "error", "024": "error"}
# So does a hold. These are its codes for a user, two kinds of policy, memory and two time limits; any other is `error`.
HOLDS = {
    "1": "cancellation",
    "3": "cancellation",
    "26": "cancellation",
    "34": "failure",
    "46": "timeout",
    "47": "timeout",
}

SAME_MOMENT_S = 10
"""A removal or a hold follows the interruption that it caused within this time."""
_MAX_ENDED = 200_000
_WAITING = ("blocked", "queued")
END_UNKNOWN = {"source": "htcondor", **TIME_UNKNOWN}

Change = dict[str, Any]


class Job(msgspec.Struct, omit_defaults=True):
    """The present attempt of a job that has not ended. Times are Unix times."""

    id: str
    number: int = 1
    state: str = ""
    """Empty if it began before the records."""
    since: float = 0
    seq: int = 0
    interruption: Change | None = None
    """Held back until it is known whether another attempt follows."""
    output_began: float | None = None
    output_ended: float | None = None

    @classmethod
    def of_stored(cls, attempt: Attempt) -> Job:
        since = attempt.stages[-1].start_time if attempt.stages else attempt.start_time
        return cls(attempt.id, attempt.attempt, attempt.state, since.timestamp())


class Jobs:
    def __init__(self, context: Context, open_jobs: dict[str, Job]) -> None:
        self._context, self.open = context, open_jobs
        self._ended: OrderedDict[str, float] = OrderedDict()

    def events(self, record: Record[Entry]) -> Items:
        entry, time = record.value, record.value.time.timestamp()
        job = Job(entry.id) if entry.is_submission else self.open.get(entry.id) or Job(entry.id)
        latest = job.interruption["time"] if job.interruption else job.since
        if time < latest - SAME_MOMENT_S or time <= self._ended.get(job.id, 0):
            if entry.code in STATES:
                self._context.remark("older than what is known of its job, as when logs overlap", counting="event")
            return
        if entry.code in STATES:
            self.open[job.id] = job
            yield from self._change(job, entry, time)
        elif entry.code in INTERRUPTIONS and job.state not in _WAITING and not job.interruption:
            self.open[job.id] = job
            job.interruption = _end(_exit(entry) or INTERRUPTIONS[entry.code], _reason(entry)) | _sizes(entry)
            job.interruption["time"] = time
        elif entry.code == "040 output" and (job.output_ended or not job.output_began):
            job.output_began, job.output_ended = time, None
        elif entry.code == "040 output done":
            job.output_ended = time

    def requeue(self, before_s: float) -> Items:
        """Once no more records are at hand: the jobs that were interrupted before that time wait again."""
        for job in self.open.values():
            if job.interruption and job.interruption["time"] < before_s:
                yield from self._requeued(job, job.interruption)

    def _requeued(self, job: Job, end: Change) -> Items:
        yield from self._next_attempt(job, end)
        yield self._event(job, {"state": "queued", "time": end["time"]})

    def _change(self, job: Job, entry: Entry, time: float) -> Items:
        state, step = STATES[entry.code]
        change = {"state": state, "step": step, "time": time, **_description(entry)}
        stop = job.interruption
        if stop and (time > stop["time"] + SAME_MOMENT_S or state not in ("killed", "blocked")):
            yield from self._requeued(job, stop)
            stop = None
        if entry.code == "012" and (stop or job.state not in ("", *_WAITING)):
            end = _end(HOLDS.get(entry.find(r"^Code (\d+)") or "", "error"), change["reason"])
            yield from self._next_attempt(job, (stop or {"time": time}) | end)
        elif entry.code == "013" and job.state == "queued":  # it was submitted on hold, which is not always logged
            yield self._event(job, {"state": "blocked", "time": job.since})
        elif entry.code in ("001", "040 input") and job.state in ("running", "suspended") and time > job.since:
            self._context.remark("started again with no record of its end, whose time is unknown", counting="attempt")
            yield from self._next_attempt(job, {"state": "completed", "time": job.since, **END_UNKNOWN})
        elif state in ("completed", "killed"):
            outcome = {"005": _exit(entry), "009": "cancellation", "046": "skip"}[entry.code]
            change = (stop or {}) | change | {"outcome": outcome}
            yield from self._output(job, time)
            del self.open[job.id]
            self._ended[job.id] = time
            if len(self._ended) > _MAX_ENDED:
                self._ended.popitem(last=False)
        yield self._event(job, change)

    def _next_attempt(self, job: Job, end: Change) -> Items:
        yield from self._output(job, end["time"])
        yield self._event(job, end)
        job.number, job.state, job.interruption = job.number + 1, "", None

    def _output(self, job: Job, end: float) -> Items:
        """A transfer after which the job went on was a checkpoint's."""
        if job.output_began and end - (job.output_ended or end) <= SAME_MOMENT_S:
            yield self._event(job, {"state": "finishing", "time": job.output_began})
        job.output_began = job.output_ended = None

    def _event(self, job: Job, change: Change) -> Event | Reject:
        # Stamps are whole seconds. Within one, the fold puts `blocked` before `queued` unless `seq` says otherwise.
        job.seq = job.seq + 1 if change["time"] == job.since and job.state else 0
        job.state, job.since = change["state"], change["time"]
        fields = {name: value for name, value in change.items() if value}
        fields |= {"id": job.id, "attempt": job.number, "pool": self._context.options["one_pool"], "seq": job.seq}
        return self._context.light_event(None, fields | {"time": datetime.fromtimestamp(job.since, UTC)})


def _end(outcome: str, reason: str | None) -> Change:
    state = "killed" if outcome in ("cancellation", "timeout") else "completed"
    return {"state": state, "outcome": outcome, "reason": reason}


def _exit(entry: Entry) -> str | None:
    """The outcome, if the program itself ended."""
    how = entry.find(r"ormal termination \((.*)\)")
    return how and ("success" if how == "return value 0" else "failure")


def _reason(entry: Entry) -> str | None:
    if how := entry.find(r"ormal termination \((.*)\)"):
        return None if how == "return value 0" else how
    return entry.find(r"^Reason: (.+)", r"\A(Job was evicted)", r"\A.*\n(.+)")


def _description(entry: Entry) -> Change:
    if entry.code == "000":
        return {
            "name": entry.find(r"^DAG Node: (.+)", r'DAGNodeName = "([^"]+)"'),
            "group_id": entry.find(r'JobBatchName = "([^"]+\+\d+)"') or entry.id.partition(".")[0],
            "attrs": {"cluster": host} if (host := host_in(entry)) else None,
        }
    if entry.code in ("001", "040 input"):
        return {"host": host_in(entry), **_sizes(entry)}
    return {"reason": _reason(entry), **_sizes(entry)} if entry.code in ("005", "009", "012") else {}


def _sizes(entry: Entry) -> Change:
    """What the job was given: `Cpus = 4`, or the last number of the row `Cpus : 3.9 4 4`, before any GPU's name."""

    def given(name: str) -> str | None:
        found = entry.find(
            rf"^{name} = (\d{{1,9}})$", rf'^{name}(?: \(MB\))? +:[\d. ]{{0,80}} (\d{{1,9}})(?: "?[A-Z].*)?$'
        )
        return None if found == "0" else found

    attrs = {key: value for key, name in (("gpus", "GPUs"), ("memory_mb", "Memory")) if (value := given(name))}
    sizes = {"slots": int(given("Cpus") or 0), "attrs": attrs}
    return {name: value for name, value in sizes.items() if value}
