"""The fold: from the set of one entity's events to its attempts. No clock, no I/O."""

from __future__ import annotations

import copy
from bisect import bisect
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from datetime import datetime
from operator import attrgetter

from ._base.vocabulary import ENDS, FOLD_REVISION, INHERITED, LOST_SOURCE, MAX_SKEW, TIME_UNKNOWN_NOTE
from ._facts import _Fact as _Fact
from .events import Event, RunsAs, _dump

__all__ = ["Attempt", "Stage", "fold"]

# Raise FOLD_REVISION with any change here that gives a stored history another result.
_REVISION = FOLD_REVISION
_LOST_SOURCE, _MAX_SKEW, _INHERITED = LOST_SOURCE, MAX_SKEW, INHERITED
_COME_BACK = ("worker", "resource")
_DESCRIPTIVE = (*INHERITED, "host", "deadline", "needs", "parent", "runs_as", "url", "attrs")

# Rule 4. The sort is stable, so after a move for clock skew the first two keys are enough.
_BY_OWN_TIME = attrgetter("attempt", "time", "rank", "seq", "place", "step", "line")
_BY_MOVED_TIME = attrgetter("time", "rank")


@dataclass(slots=True)
class Stage:
    """A stretch of time in one (state, step). `end_time` is None while the attempt is still in it."""

    stage: str
    step: str
    start_time: datetime
    end_time: datetime | None = None

    @property
    def seconds(self) -> float | None:
        return None if self.end_time is None else (self.end_time - self.start_time).total_seconds()


@dataclass(slots=True)
class Attempt:
    """One attempt of an entity. Text that no event stated is empty."""

    system: str
    kind: str
    id: str
    attempt: int
    start_time: datetime
    end_time: datetime | None = None
    state: str = ""
    outcome: str = ""
    reason: str = ""
    approximate: bool = False
    stages: list[Stage] = field(default_factory=list)
    flags: list[str] = field(default_factory=list)
    notes: list[Event] = field(default_factory=list)
    name: str = ""
    pool: str = ""
    group_id: str = ""
    host: str = ""
    slots: int = 1
    deadline: datetime | None = None
    needs: tuple[str, ...] = ()
    parent: str = ""
    runs_as: RunsAs | None = None
    url: str = ""
    attrs: dict[str, str] = field(default_factory=dict)

    @property
    def seconds(self) -> float | None:
        return None if self.end_time is None else (self.end_time - self.start_time).total_seconds()


def fold(events: Iterable[Event]) -> list[Attempt]:
    """The attempts of one entity, by number. The order and repeats of `events` make no difference.

    An attempt that has only notes is left out, since nothing is known of its state. So a pool has no attempts.
    """
    by_line = {_dump(event, exclude_none=True): event for event in events}
    attempts = []
    for attempt, _, _, in_order in _fold_facts([_Fact.of(event, line) for line, event in by_line.items()]):
        attempt.notes = [by_line[fact.line] for fact in in_order if fact.note]
        attempts.append(attempt)
    return attempts


def _fold_facts(facts: Iterable[_Fact]) -> Iterator[tuple[Attempt, datetime | None, list[_Fact], list[_Fact]]]:
    """Each attempt, without notes; when it was last revised, if ever; and its events by their own and by moved times.

    An event revises an attempt if it changes the view of what came before. From the last such time on, folding only
    the events up to an instant gives the same as cutting the attempt there.
    No two of `facts` may be equal, which is rule 1.
    """
    by_number: dict[int, list[_Fact]] = {}
    for fact in sorted(facts, key=_BY_OWN_TIME):
        if fact.attempt in by_number:
            by_number[fact.attempt].append(fact)
        else:
            by_number[fact.attempt] = [fact]

    previous: Attempt | None = None
    for number, own in by_number.items():
        events, first = own, own[0]
        revisions: list[datetime] = []
        standing = _believed(first.kind, events, revisions)
        if moved := _moved_for_skew(first.kind, standing):
            standing, events = _after_moves(standing, moved), _after_moves(events, moved)
            revisions += moved.values()
        attempt = Attempt(first.system, first.kind, first.id, number, (standing or events)[0].time)
        _describe(attempt, previous, events)
        previous = attempt
        if not standing:
            continue
        flags = _walk(attempt, standing, events, revisions)
        if moved:
            flags.add("clock_skew")
        if first.kind == "job" and standing[0].rank > 0:
            flags.add("no_start")
        if "reused_id" in attempt.attrs:
            flags.add("reused_id")
        if flags:
            attempt.flags = sorted(flags)
        yield attempt, max(revisions) if revisions else None, own, events


def _believed(kind: str, events: list[_Fact], revisions: list[datetime]) -> list[_Fact]:
    """Rule 2: the changes of state that stand. Where a later event overrules one, its time goes to `revisions`."""
    states, all_exact = [], True
    for event in events:
        if event.state:
            states.append(event)
            all_exact = all_exact and not event.approximate
    if all_exact:
        return states
    standing = []
    for life in _lives(states) if kind in _COME_BACK else [states]:
        first_exact = {_same_state(event): event.time for event in reversed(life) if not event.approximate}
        for event in life:
            overruled_at = first_exact.get(_same_state(event)) if event.approximate else None
            if event.approximate and event.stage is None and event.time < states[-1].time:
                next_time = states[bisect(states, event.time, key=attrgetter("time"))].time
                overruled_at = min(overruled_at or next_time, next_time)
            if overruled_at is None:
                standing.append(event)
            elif overruled_at > event.time:
                revisions.append(overruled_at)
    return standing


def _same_state(event: _Fact) -> str:
    return "any end" if event.stage is None else event.state


def _lives(states: list[_Fact]) -> list[list[_Fact]]:
    """A new life begins when a worker or resource comes back after an exact stop."""
    lives: list[list[_Fact]] = [[]]
    stopped = False
    for event in states:
        if stopped and event.state in ("requested", "running"):
            lives.append([])
            stopped = False
        lives[-1].append(event)
        stopped |= event.stage is None and not event.approximate
    return lives


def _moved_for_skew(kind: str, standing: list[_Fact]) -> dict[_Fact, datetime]:
    """Rule 3: the events that move, each with its new time."""
    rank = 0
    for event in standing:
        if event.rank < rank:
            break
        rank = event.rank
    else:
        return {}
    moved = {}
    firsts: list[datetime] = []
    for rank in sorted({event.rank for event in standing}):
        first_of_state: dict[str, datetime] = {}
        for event in standing:
            if event.rank == rank and not (kind in _COME_BACK and event.stage is None):
                time = max((t for t in firsts if event.time < t <= event.time + MAX_SKEW), default=event.time)
                if time != event.time:
                    moved[event] = time
                first_of_state[event.state] = min(time, first_of_state.get(event.state, time))
        firsts += first_of_state.values()
    return moved


def _after_moves(events: list[_Fact], moved: dict[_Fact, datetime]) -> list[_Fact]:
    def at_new_time(event: _Fact) -> _Fact:
        twin = copy.copy(event)
        twin.time = moved[event]
        return twin

    return sorted((at_new_time(event) if event in moved else event for event in events), key=_BY_MOVED_TIME)


def _walk(attempt: Attempt, standing: list[_Fact], events: list[_Fact], revisions: list[datetime]) -> set[str]:
    """Rules 5 and 6: fill in the attempt's stages and its end. Returns the flags."""
    stages = attempt.stages
    flags: set[str] = set()
    closing: _Fact | None = None
    came_back: datetime | None = None
    rank, step = 0, ""
    for event in standing:
        if closing is not None:
            if event.stage is None:
                continue
            if attempt.kind not in _COME_BACK or event.state == "stopping":
                flags.add("after_end")
                continue
            stages.append(Stage("down", "", closing.time))
            closing, came_back = None, event.time
        elif event.state == attempt.state and event.step == step:
            continue
        elif event.rank < rank and attempt.kind == "job":
            flags.add("went_back")
            if rank >= 3 and event.rank > 0:
                continue
        if stages:
            stages[-1].end_time = event.time
        if event.stage is None:
            closing = event
        else:
            stages.append(Stage(event.stage, event.step, event.time))
        attempt.state, rank, step = event.state, event.rank, event.step
    if closing is not None:
        _close(attempt, closing, events, came_back, revisions)
        if closing.source == LOST_SOURCE:
            flags.add("lost")
        elif closing.note == TIME_UNKNOWN_NOTE:
            flags.add("end_unknown")
    return flags


def _close(
    attempt: Attempt, closing: _Fact, events: list[_Fact], came_back: datetime | None, revisions: list[datetime]
) -> None:
    """Rule 8's outcome and reason. The ends of a worker's earlier lives say nothing about this one."""
    outcome, reason = closing.outcome, closing.reason
    for end in events:
        # Giving an attempt up as lost is no news of how it ended.
        if end.state in ENDS and end.source != LOST_SOURCE and (came_back is None or end.time >= came_back):
            if end.time > closing.time and ((end.outcome and not outcome) or (end.reason and not reason)):
                revisions.append(end.time)
            outcome, reason = outcome or end.outcome, reason or end.reason
    attempt.end_time, attempt.approximate = closing.time, closing.approximate
    attempt.outcome = outcome or ("cancellation" if closing.state == "killed" else "")
    attempt.reason = reason or ""


def _describe(attempt: Attempt, previous: Attempt | None, events: list[_Fact]) -> None:
    """Rule 8's descriptive fields: the last value stated wins, and `attrs` merge."""
    if previous:
        for name in INHERITED:
            setattr(attempt, name, getattr(previous, name))
    # Spelled out, since a loop over the names would cost as much as the rest of the fold.
    for event in events:
        if event.name is not None:
            attempt.name = event.name
        if event.pool is not None:
            attempt.pool = event.pool
        if event.group_id is not None:
            attempt.group_id = event.group_id
        if event.slots is not None:
            attempt.slots = event.slots
        if event.host is not None:
            attempt.host = event.host
        if event.deadline is not None:
            attempt.deadline = event.deadline
        if event.needs is not None:
            attempt.needs = event.needs
        if event.parent is not None:
            attempt.parent = event.parent
        if event.runs_as is not None:
            attempt.runs_as = event.runs_as
        if event.url is not None:
            attempt.url = event.url
        if event.attrs:
            attempt.attrs |= event.attrs
