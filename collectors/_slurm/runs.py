"""One run of a Slurm job, and the states that its record shows.

The fold sets an approximate state aside once it has an exact one, and keeps the latest of several approximate ends.
So whatever a later record may revise is approximate here, and a snapshot leaves nothing that spoils the next one.
"""

from __future__ import annotations

from datetime import UTC, datetime
from typing import Any

import msgspec

from lifecycle.events import Event

from .. import TIME_UNKNOWN, Context, Record, Reject

# Slurm's state: the end that it is here, and the outcome.
ENDS: dict[str, tuple[str, str | None]] = {
    "COMPLETED": ("completed", "success"),
    "FAILED": ("completed", "failure"),
    "OUT_OF_MEMORY": ("completed", "failure"),
    "NODE_FAIL": ("completed", "error"),
    "BOOT_FAIL": ("completed", "error"),
    "LAUNCH_FAILED": ("completed", "error"),
    "CANCELLED": ("killed", "cancellation"),
    "PREEMPTED": ("killed", "cancellation"),
    "REQUEUED": ("killed", "cancellation"),
    "TIMEOUT": ("killed", "timeout"),
    "DEADLINE": ("killed", "timeout"),
    "REVOKED": ("completed", "skip"),  # another cluster of the federation took it
    "": ("completed", None),  # it ended, and the record does not say how
}
# Slurm's other states, each as the one that it behaves like.
LIVE = {
    "PENDING": "PENDING",
    "EXPEDITING": "PENDING",
    "REQUEUE_FED": "PENDING",
    "REQUEUE_HOLD": "PENDING",
    "RESV_DEL_HOLD": "PENDING",
    "SPECIAL_EXIT": "PENDING",
    "CONFIGURING": "CONFIGURING",
    "POWER_UP_NODE": "CONFIGURING",
    "RUNNING": "RUNNING",
    "SIGNALING": "RUNNING",
    "RESIZING": "RESIZING",
    "SUSPENDED": "SUSPENDED",
    "STOPPED": "SUSPENDED",
    "COMPLETING": "COMPLETING",
    "STAGE_OUT": "COMPLETING",
}
# A job in one of these states is held, whatever its reason says.
HELD = frozenset({"REQUEUE_HOLD", "RESV_DEL_HOLD", "SPECIAL_EXIT"})
STEP = "step"
"""The state of a run that stands for one of a job's steps."""
# The pending reasons of a job that may not run yet. Under any other it waits for nodes.
HOLDS = frozenset(
    {
        "JobHeldUser",
        "JobHeldAdmin",
        "JobHoldMaxRequeue",
        "JobArrayTaskLimit",
        "DependencyNeverSatisfied",
        "ReservationDeleted",
        "job requeued in held state",
        "launch failed requeued held",
        "user env retrieval failed requeued held",
    }
)
BLOCKING = HOLDS | {"Dependency", "BeginTime"}


class Run(msgspec.Struct, gc=False):
    """A job from its submission, or from a requeue, to its end. Times are seconds since 1970."""

    id: str
    state: str
    """A key of ENDS, or a value of LIVE."""
    submit: float | None = None
    eligible: float | None = None
    start: float | None = None
    """None if it has not had nodes."""
    end: float | None = None
    gone: float | None = None
    """It was still there at this time, as the end of its last step shows."""
    knows_eligible: bool = False
    """Whether a missing `eligible` means that it never was."""
    lost: bool = False
    """It is over, and the source cannot say since when."""
    restarts: int | None = None
    reason: str = ""
    about: dict[str, Any] = msgspec.field(default_factory=dict)
    """The descriptive fields of its events."""
    origin: str = ""
    suspended_s: float = 0
    has_forecast: bool = False
    """Its record had an End although it had not ended."""
    exports: tuple[int, ...] = ()
    """Which of an import's exports list it as not ended."""

    @property
    def first(self) -> float:
        return self.submit or self.start or 0


class Mark(msgspec.Struct, gc=False):
    """A change of state."""

    state: str
    time: float
    approximate: bool = False
    step: str | None = None
    reason: str | None = None
    outcome: str | None = None
    time_unknown: bool = False


def waiting(run: Run, now: float) -> list[Mark]:
    """`blocked` and `queued`, up to the run's start, or its end, or `now`."""
    if run.submit is None:
        return []
    eligible = run.eligible
    if not run.knows_eligible or (run.start is not None and (eligible is None or eligible > run.start)):
        return [Mark("queued", run.submit, approximate=True, reason=run.reason)]
    blocks = run.reason in BLOCKING
    blocked = Mark("blocked", run.submit, reason=run.reason if blocks else None)
    if eligible is None or eligible > (run.start or run.end or now):
        return [blocked]
    # A hold, or an array's limit on running tasks, can still move a pending job's Eligible.
    queued = Mark("queued", max(eligible, run.submit), run.state == "PENDING", reason=None if blocks else run.reason)
    return [blocked, queued] if eligible > run.submit else [queued]


def ending(run: Run, *, seen_completing: bool = False) -> list[Mark]:
    """The stage from End to the last sign of life, where there is one, and the end. Nothing while End is unknown."""
    if run.state not in ENDS or run.end is None:
        return []
    state, outcome = ENDS[run.state]
    reason = None if run.state == "COMPLETED" else run.state
    if run.start is None:
        # Approximate, so that the record of the cluster that did run the job replaces it.
        return [Mark(state, run.end, run.state == "REVOKED", reason=reason, outcome=outcome)]
    if run.gone is None or (state == "completed" and not seen_completing):
        return [Mark(state, run.end, True, reason=reason, outcome=outcome)]
    return [
        Mark("killing" if state == "killed" else "finishing", run.end, step="COMPLETING"),
        Mark(state, max(run.end, run.gone), True, reason=reason, outcome=outcome),
    ]


def given_up(slurm_state: str, last_change: float) -> Mark:
    """An end at an unknown time. Reports leave its last stage out, and a true end replaces it."""
    state, outcome = ENDS[slurm_state]
    return Mark(state, last_change, True, reason=slurm_state, outcome=outcome, time_unknown=True)


def recorded(run: Run, now: float) -> list[Mark]:
    """All that an accounting record shows. Its Start is approximate, since prologs follow it."""
    marks = waiting(run, now)
    if run.start is not None:
        marks.append(Mark("running", run.start, approximate=True))
    if run.lost and marks:
        return [*marks, given_up(run.state, max(marks[-1].time, run.gone or 0))]
    return marks + ending(run)


def suspension(run: Run) -> list[Mark]:
    """Accounting has only the total. A job runs at its start and nearly always at its end, so it goes in between.

    All three are exact, since one exact `running` from a hook would set an approximate resumption aside.
    """
    assert run.start is not None
    assert run.end is not None
    half_s = (run.end - run.start - run.suspended_s) / 2
    suspended = Mark("suspended", run.start + half_s, step="time unknown")
    return [Mark("running", run.start), suspended, Mark("running", run.end - half_s)]


def to_events(
    context: Context, id: str, attempt: int, marks: list[Mark], about: dict[str, Any], origin: str
) -> list[Event | Reject]:
    """Only the last event describes the job in full, since the fold takes the last value stated."""
    record, pool, events = Record(id, origin), about.get("pool"), []
    for mark in marks:
        fields = {
            "system": context.system,
            "id": id,
            "attempt": attempt,
            "state": mark.state,
            "time": datetime.fromtimestamp(mark.time, UTC),
            "approximate": mark.approximate,
        }
        if mark.step or mark.reason or mark.outcome:
            fields["step"], fields["reason"], fields["outcome"] = mark.step, mark.reason or None, mark.outcome
        if mark.time_unknown:
            fields |= {**TIME_UNKNOWN, "source": "slurm"}
        if mark is marks[-1]:
            fields |= about
            fields["attrs"] = about.get("attrs") or None
        else:
            fields["pool"] = pool
        events.append(context.light_event(record, fields))
    return events
