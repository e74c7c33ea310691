"""The period for which a table of jobs holds them all, when nothing says how its rows were selected."""

from __future__ import annotations

from datetime import datetime, timedelta

from lifecycle._base.vocabulary import EARLIEST, LATEST

from .context import Context


class Extent:
    """One file's jobs: `add` each, then `state` the period.

    An export by creation time lacks older jobs that were still there at its start, and all jobs after its last one.
    An export by end time lacks those that had not ended. The longest job in the file says how far either may reach.
    """

    def __init__(self) -> None:
        self._first = self._first_end = LATEST
        self._last_arrival = self._last_end = EARLIEST
        self._longest = timedelta()
        self._has_open_jobs = False

    def add(self, first: datetime, end: datetime | None) -> None:
        """A job's first time, and its end unless it is still there."""
        if first < self._first:
            self._first = first
        if first > self._last_arrival:
            self._last_arrival = first
        if end is None:
            self._has_open_jobs = True
            return
        if end < self._first_end:
            self._first_end = end
        if end > self._last_end:
            self._last_end = end
        if end - first > self._longest:
            self._longest = end - first

    def state(self, context: Context) -> None:
        since = max(self._first_end, self._first + self._longest)
        until = self._last_arrival if self._has_open_jobs else min(self._last_arrival, self._last_end - self._longest)
        if since < until:
            context.covers(since, until)
        elif self._first_end <= self._last_end:
            for instant in sorted({self._first_end, self._last_end}):
                context.covers(instant, instant)  # covers nothing, but dates the sizes of pools
