"""Ends the jobs that one export shows running or waiting, and that a later one, after a gap, does not list.

They ended in the gap. Left open, they would hold their slots or wait through every later period. Each gets an end of
unknown time, just after it was last known to be there, and its own record replaces that if the gap is imported.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import NamedTuple

from lifecycle.events import Event
from lifecycle.fold import fold

from .. import TIME_UNKNOWN, Context, Reject
from .attempts import Job
from .coverage import Export
from .runs import Mark, Run, given_up, to_events


class _Stated(NamedTuple):
    """A period that an earlier import or a watcher has stated."""

    since: float
    until: float
    is_covered: bool


class Unlisted:
    """Give `end_of` each run of an import, and then ask for `ends_of_stored`."""

    def __init__(self, context: Context, exports: Sequence[Export]) -> None:
        self._context, self._exports = context, exports
        self._listed: set[str] = set()
        pools = {"*", *(pool for export in exports for pool in export.pools if pool)}
        self._stated = {pool: _periods(notes) for pool, notes in context.stored(pools, kind="pool").items()}
        # Only an import that begins after all that is stored can show that stored jobs are gone.
        reach = max((period.until for period in self._stated.get("*", ())), default=None)
        self._after_gap = [export for export in exports if reach and export.lists_all_after(reach)]

    def end_of(self, job: Job, run: Run, attempt: int, last: Mark) -> list[Mark]:
        """The end of a run whose records stop at `last`, if a later export lacks it."""
        if self._after_gap and job.stored:
            self._listed.add(job.id)
        if last.state not in ("queued", "running") or not run.exports:
            return []
        pool, seen = run.about["pool"], max(last.time, *(self._exports[index].newest for index in run.exports))
        is_gone = any(pool in export.pools and export.lists_all_after(seen) for export in self._exports)
        stored = [event for event in job.stored if event.attempt == attempt]
        if not stored or any(event.note == TIME_UNKNOWN["note"] for event in stored):
            is_gone |= any(period.is_covered and period.since > seen for period in self._stated_for(pool))
        return [self._end(seen)] if is_gone else []

    def ends_of_stored(self) -> Iterator[Event | Reject]:
        pools = {pool or "" for export in self._after_gap for pool in export.pools}
        ids = [id for id in self._context.open_jobs() if id not in self._listed] if self._after_gap else []
        for id, events in self._context.stored(ids).items():
            for attempt in fold(events):
                # sacct does not list a job that has never been eligible.
                if attempt.end_time or attempt.state == "blocked" or attempt.pool not in pools:
                    continue
                changed, stated = attempt.stages[-1].start_time.timestamp(), self._stated_for(attempt.pool)
                if reaches := [period.until for period in stated if not period.is_covered and period.until >= changed]:
                    seen = max([min(reaches), *(period.until for period in stated if period.is_covered)])
                    yield from to_events(self._context, id, attempt.attempt, [self._end(seen)], {}, "")

    def _stated_for(self, pool: str | None) -> list[_Stated]:
        return [*self._stated.get("*", ()), *self._stated.get(pool or "", ())]

    def _end(self, seen: float) -> Mark:
        self._context.remark("ended at an unknown time between two exports; import the time between", counting="job")
        return given_up("", seen + 1e-3)


def _periods(notes: list[Event]) -> list[_Stated]:
    periods = []
    for note in notes:
        try:
            until = datetime.fromisoformat((note.attrs or {})["until"]).timestamp()
        except (KeyError, ValueError):
            continue
        if note.note in ("covered", "partial"):
            periods.append(_Stated(note.time.timestamp(), until, note.note == "covered"))
    return periods
