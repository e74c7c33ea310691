"""Attempt numbers for a source that keeps a retried job's id and does not count its tries."""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import dataclass

from lifecycle.events import Event
from lifecycle.fold import fold

from .context import Context


@dataclass(slots=True)
class KnownAttempt:
    """An attempt that has its number. Times are Unix times."""

    number: int
    first_s: float
    """When it was first seen."""
    end_s: float | None = None
    outcome: str = ""
    submitted_s: float | None = None
    """When it began to wait, if that was seen."""
    last_change_s: float = 0


class AttemptNumbers:
    """The attempts of one job. A stored attempt keeps its number for good, since events cannot be taken back.

    `stored` is the job's entry in `context.stored(ids)`. Look for a try in `known`, and `add` it if it is not there.
    """

    def __init__(self, context: Context, stored: Iterable[Event] = ()) -> None:
        self._context = context
        self._compared, self._highest, self._newest_s = 0, 0, -math.inf
        events = list(stored)
        self.known: list[KnownAttempt] = []
        for attempt in fold(events) if events else ():
            # The fold may have set aside the event that holds the submission.
            waits = [e.time for e in events if e.attempt == attempt.attempt and e.state in ("blocked", "queued")]
            first_s = min([attempt.start_time, *waits]).timestamp()
            end_s = attempt.end_time.timestamp() if attempt.end_time else None
            changed_s = attempt.stages[-1].start_time.timestamp() if attempt.stages else first_s
            submitted_s = first_s if waits else None
            self.known.append(KnownAttempt(attempt.attempt, first_s, end_s, attempt.outcome, submitted_s, changed_s))

    def add(
        self,
        first_s: float,
        end_s: float | None = None,
        outcome: str = "",
        *,
        submitted_s: float | None = None,
        least: int = 1,
    ) -> KnownAttempt:
        """Number a new try: the next after those that began before it, and at least `least`. Add the oldest first.

        If later tries leave no such number free, it takes the next after them all, and the summary says so.
        """
        number = self._next(first_s, least) if self.known or least < 1 else least
        self.known.append(KnownAttempt(number, first_s, end_s, outcome, submitted_s, first_s))
        return self.known[-1]

    def _next(self, first_s: float, least: int) -> int:
        for known in self.known[self._compared :]:
            self._newest_s, self._highest = max(self._newest_s, known.first_s), max(self._highest, known.number)
        self._compared = len(self.known)
        # Most tries are the newest, and a table may have tens of thousands of one id.
        return max(least, self._highest + 1) if first_s > self._newest_s else self._among_others(first_s, least)

    def _among_others(self, first_s: float, least: int) -> int:
        number = max([least, *(known.number + 1 for known in self.known if known.first_s <= first_s)])
        if number >= min((known.number for known in self.known if known.first_s > first_s), default=math.inf):
            number = max(number, self._highest + 1)
            self._context.remark(
                "numbered after a later attempt that was imported first. For numbers in order of time, "
                "`lifecycle forget` the system and import all the files in one command",
                counting="attempt",
            )
        return number
