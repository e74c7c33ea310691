"""One entity's attempts as they were at an instant, and how far their figures can be trusted."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Literal, NamedTuple

from lifecycle._base.errors import NotFound
from lifecycle._base.message import Caveat
from lifecycle._base.sql import named_queries
from lifecycle._base.text import clock, count, duration
from lifecycle._base.vocabulary import ENDS, LOST_SOURCE, TIME_UNKNOWN_NOTE
from lifecycle._store import Entity, Store
from lifecycle.events import Event
from lifecycle.fold import _DESCRIPTIVE, Attempt, fold

from .coverage import EPOCH, Moment, Records, bind, from_microseconds, microseconds
from .lookup import describe, listed, namesakes

WAITING = ("blocked", "queued")

_SQL = named_queries("lifecycle.queries", "internal/history.sql")


class Limit(NamedTuple):
    """The time up to which an attempt's last stage is measured, and what sets it."""

    time: datetime
    by: Literal["end", "now", "records", "deadline"]


@dataclass
class History:
    entity: Entity
    events: list[Event]
    """Those that had happened, by time."""
    later: list[Event]
    attempts: list[Attempt]

    def attempt(self, number: int | None) -> Attempt:
        """The attempt with this number, or the last. Raises NotFound."""
        if not self.events and self.later:
            raise self.not_yet()
        if not self.attempts:
            raise NotFound(f"{describe(self.entity)} has only notes so far, and no state")
        for attempt in reversed(self.attempts):
            if number in (None, attempt.attempt):
                return attempt
        numbers = listed([str(attempt.attempt) for attempt in self.attempts])
        raise NotFound(f"{describe(self.entity)} has no attempt {number}. Its attempts are: {numbers}")

    def not_yet(self) -> NotFound:
        return NotFound(f"{describe(self.entity)} has no event before {clock(self.later[0].time)}")

    def untimed_end(self, attempt: Attempt) -> str | None:
        """Where the attempt is over and nobody knows since when, who said so."""
        if "lost" in attempt.flags:
            return f"no end was reported, and {LOST_SOURCE} gave it up"
        if "end_unknown" not in attempt.flags:
            return None
        ends = [event for event in self._of(attempt) if event.state in ENDS and event.note == TIME_UNKNOWN_NOTE]
        return f"{ends[-1].source or 'its source'} says that it ended, but not when"

    def caveats(self, attempts: Sequence[Attempt], moment: Moment) -> list[str]:
        """The events that an answer about these attempts leaves out."""
        notes: list[str] = []
        for attempt in attempts:
            if "after_end" in attempt.flags and (ignored := self._states_after(attempt)):
                notes.append(
                    Caveat(
                        f"Left out: {count(len(ignored), 'event')} after the end of {name_of(attempt)}, the last "
                        f"`{ignored[-1].state}` at {clock(ignored[-1].time)}. If that is a retry, send its events with "
                        "the next number in the field `attempt`."
                    )
                )
        # An answer about a past instant knows nothing of what came after it.
        if self.later and not moment.is_past:
            notes.append(
                Caveat(
                    f"Left out: {count(len(self.later), 'event')} of {describe(self.entity)} stamped in the future, "
                    f"from {clock(self.later[0].time)} on. Check the sender's clock and time zone."
                )
            )
        return notes

    def last_seen(self, attempt: Attempt) -> datetime:
        return max(event.time for event in self._of(attempt))

    def _of(self, attempt: Attempt) -> list[Event]:
        return self._by_attempt.get(attempt.attempt, [])

    @functools.cached_property
    def _by_attempt(self) -> dict[int, list[Event]]:
        found: dict[int, list[Event]] = {}
        for event in self.events:
            found.setdefault(event.attempt, []).append(event)
        return found

    def _states_after(self, attempt: Attempt) -> list[Event]:
        end = attempt.end_time
        states = [event for event in self._of(attempt) if end and event.state and event.time > end]
        return states if any(event.state not in ENDS for event in states) else []


def histories(store: Store, entities: Iterable[Entity], moment: Moment) -> Iterator[History]:
    """Stages, states and times come from the events up to the moment. Descriptive fields stay the last stated."""
    for entity, stored in store.histories(entities):
        events = moment.happened(stored)
        attempts, later = fold(events), stored[len(events) :]
        if later:
            last = {one.attempt: {name: getattr(one, name) for name in _DESCRIPTIVE} for one in fold(stored)}
            attempts = [dataclasses.replace(one, **last.get(one.attempt, {})) for one in attempts]
        yield History(entity, events, later, attempts)


def history_of(store: Store, entity: Entity, moment: Moment) -> History:
    return next(histories(store, [entity], moment), History(entity, [], [], []))


def note_reuse(store: Store, entity: Entity, moment: Moment) -> list[str]:
    """Whoever types an id that the scheduler has reused may well mean another job."""
    others = namesakes(store, entity, moment)
    told = (
        f"The scheduler gave the id {entity[2]} to {count(len(others), 'other job')} too, stored as {listed(others)}."
    )
    return [Caveat(told)] if others else []


def note_gap(store: Store, history: History, attempt: Attempt, records: Records, moment: Moment) -> list[str]:
    """An attempt with no end is measured across the gaps in the records, though it may have moved on in one."""
    since, until = history.last_seen(attempt), limit_of(attempt, records).time
    if attempt.end_time is not None:
        return []
    # A gap that had begun when it was last seen is only the time before the period of its own import.
    gaps = dataclasses.replace(records, pruned=EPOCH).gaps(attempt.pool, since, until)
    starts = [start for start, _ in gaps if start > since]
    if not records.covered:
        params = {"system": attempt.system, "since_us": microseconds(since), "until_us": microseconds(until)}
        rows = store.query(*bind(store, moment, _SQL["between_samples"], params)).rows
        starts = [from_microseconds(row["from_us"]) for row in rows]
    if not starts:
        return []
    return [
        Caveat(
            f"The records have a gap from {clock(starts[0])} on, when {name_of(attempt)} had been {attempt.state} for "
            f"{duration((starts[0] - attempt.stages[-1].start_time).total_seconds())}. The time after that counts as "
            "if nothing had changed, but it may have moved on unseen."
        )
    ]


def carriers_of(
    store: Store, attempts: Sequence[Attempt], moment: Moment
) -> tuple[dict[int, list[Attempt]], dict[Entity, History]]:
    """For the number of each attempt that has `runs_as`, the known attempts that carry it; and those jobs' histories.

    A `runs_as` with no attempt number means all of them, since the other scheduler may have requeued its job.
    """
    named = {attempt.attempt: attempt.runs_as for attempt in attempts if attempt.runs_as}
    jobs = {
        one.entity: one for one in histories(store, ((job.system, "job", job.id) for job in named.values()), moment)
    }
    carriers = {}
    for number, job in named.items():
        history = jobs.get((job.system, "job", job.id))
        carriers[number] = [one for one in history.attempts if job.attempt in (None, one.attempt)] if history else []
    return carriers, jobs


def limit_of(attempt: Attempt, records: Records) -> Limit:
    """An open stage is measured up to its system's horizon, and an open wait no further than its deadline."""
    if attempt.end_time is not None:
        return Limit(attempt.end_time, "end")
    entered = attempt.stages[-1].start_time
    if attempt.state in WAITING and attempt.deadline and attempt.deadline <= records.horizon:
        return Limit(max(attempt.deadline, entered), "deadline")
    return Limit(max(records.horizon, entered), "records" if records.ended else "now")


def name_of(attempt: Attempt) -> str:
    return f"attempt {attempt.attempt} of {describe((attempt.system, attempt.kind, attempt.id))}"
