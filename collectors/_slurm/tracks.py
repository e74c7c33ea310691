"""Follows one run from poll to poll, and gives each of its changes once.

Slurm's own times are whole seconds. A poll's time is rounded down to match, or a job that was seen pending at 10.3 s
and started at "10" would seem to have gone back to the queue.
"""

from __future__ import annotations

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from msgspec.structs import replace

from .runs import BLOCKING, ENDS, HOLDS, Mark, Run, ending, given_up, suspension, waiting

# How long a job may be COMPLETING, with no word from accounting on whether it was killed, until it counts as finishing.
_OUTCOME_PATIENCE_S = 30
# A job that vanished when it had not been seen for longer than this has no end worth measuring.
_MAX_UNSEEN_S = 600


@dataclass
class Track:
    attempt: int
    run: Run
    seen: float = 0
    """The last poll at which it was in the queue."""
    state: str = ""
    step: str = ""
    changed: float = 0
    running_since: float | None = None
    completing: bool = False
    """It has been seen COMPLETING."""
    closing: list[str] = field(default_factory=list)
    """The changes from End on that have been given. Accounting may add to them after the job has gone."""
    use: int = 1
    """2 or more if other jobs had its id before."""

    def advance(self, phase: str, now: float) -> list[Mark]:
        """`phase` is how squeue shows it, as a value of LIVE; empty once it is gone."""
        self.completing |= phase == "COMPLETING"
        marks = []
        for mark in self._changes(phase, now):
            marks.append(mark)
            self.state, self.step, self.changed = mark.state, mark.step or "", mark.time
        for mark in self._closing(phase, now):
            if (key := f"{mark.state} {mark.time} {mark.outcome}") not in self.closing:
                self.closing.append(key)
                # Our clock may be ahead of Slurm's, and the fold drops an approximate end that any state follows.
                marks.append(replace(mark, time=max(mark.time, self.changed)))
        self.seen = now if phase else self.seen
        return marks

    def _changes(self, phase: str, now: float) -> Iterator[Mark]:
        """Each one is applied before the next is worked out."""
        run, poll = self.run, math.floor(now)
        if self.state in ("", "blocked", "queued"):
            yield from self._waits(phase, now)
            if run.start is None:
                return
            start = max(run.start, self.changed)
            if phase == "CONFIGURING":
                yield Mark("assigned", start, step=phase)
            else:
                self.running_since = start
                yield Mark("running", start, approximate=start == run.start)
            if run.suspended_s and not self.seen:  # only accounting knows of it
                yield from suspension(run)
        if self.state == "assigned" and phase != "CONFIGURING" and self._has_left_configuring(phase):
            # Exact, so that the Start of a later import does not erase the time before it.
            self.running_since = max(self.changed, min(math.floor(self.seen), run.end or math.inf))
            yield Mark("running", self.running_since)
        if self.state == "running" and phase == "SUSPENDED":
            yield Mark("suspended", max(poll, self.changed))
        elif self.state == "suspended" and phase == "RUNNING":
            # One exact `running` sets every approximate one aside, so the first must become exact too.
            resumed = max(poll, self.changed + 1e-3)
            yield Mark("running", self.running_since or 0)
            yield Mark("running", resumed)

    def _has_left_configuring(self, phase: str) -> bool:
        """A job that ends between two polls has run only if it ended by itself."""
        return phase in ("RUNNING", "SUSPENDED") or self.run.state in ("COMPLETED", "FAILED", "OUT_OF_MEMORY")

    def _waits(self, phase: str, now: float) -> Iterator[Mark]:
        run = self.run
        held = phase == "PENDING" and run.reason in HOLDS
        *before, current = waiting(run, now) or [Mark("", 0)]
        if not self.state and current.state:
            yield from before
            # Unlike a snapshot, a watcher will see a later hold for itself.
            yield replace(current, approximate=False) if phase == "PENDING" else current
        elif self.state == "blocked" and current.state == "queued" and not held:
            since = current.time if current.time >= self.changed else max(self.changed, math.floor(self.seen))
            yield Mark("queued", since)
        if phase != "PENDING":
            return
        state = "blocked" if held else current.state
        # Slurm updates a reason only when it next looks at the job.
        reason = "" if state == "queued" and run.reason in BLOCKING else run.reason
        step = re.split(r"[,:(]", reason)[0].strip()
        if state != self.state or (step and step != self.step):
            # Within one second the fold would order these by name, not as they happened.
            time = math.floor(now) if math.floor(now) > self.changed else self.changed + 1e-3 * bool(self.step)
            yield Mark(state, time, step=step, reason=reason)

    def _closing(self, phase: str, now: float) -> list[Mark]:
        run = self.run
        if phase == "COMPLETING":
            if run.start is None or run.end is None:
                return []
            if run.state in ENDS:
                run.gone = max(run.gone or 0, now)
                return ending(run, seen_completing=True)[:-1]
            run.gone = now
            return [Mark("finishing", run.end, step=phase)] if now - run.end > _OUTCOME_PATIENCE_S else []
        if phase:
            return []
        if run.state not in ENDS:
            run.state = ""
        if run.end is not None:
            return ending(run, seen_completing=self.completing)
        if self.closing:
            return []
        if now - self.seen > _MAX_UNSEEN_S:
            return [given_up(run.state, self.changed)]
        state, outcome = ENDS[run.state]
        last_seen = max(self.changed, self.seen if self.completing else math.floor(self.seen))
        return [Mark(state, last_seen, True, reason=run.state, outcome=outcome)]
