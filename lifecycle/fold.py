"""The fold: from the set of one entity's events to its attempts. No clock, no I/O."""

from __future__ import annotations

import copy
from bisect import bisect
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from datetime import datetime
from operator import attrgetter
from typing import Any

from ._base.vocabulary import ENDS, INHERITED, LOST_SOURCE, MAX_SKEW, STATES, TIME_UNKNOWN_NOTE
from .events import Event, RunsAs, _dump

__all__ = ["Attempt", "Stage", "fold"]

# Raise this with any change that gives a stored history another result: rows of a higher revision replace older ones.
_REVISION = 2
_LOST_SOURCE, _MAX_SKEW, _INHERITED = LOST_SOURCE, MAX_SKEW, INHERITED
_NOTE_RANK = 6
_COME_BACK = ("worker", "resource")
_DESCRIPTIVE = (*INHERITED, "host", "deadline", "needs", "parent", "runs_as", "url", "attrs")


@dataclass(slots=True, init=False, eq=False)
class _Fact:
    """What the fold needs of an event. It is far smaller, which counts in a batch of tens of thousands."""

    entity: tuple[str, str, str]
    line: bytes
    time: datetime
    attempt: int
    state: str
    rank: int
    place: int
    """Of the state, in its kind's table."""
    stage: str | None
    step: str
    seq: int
    approximate: bool
    outcome: str | None
    reason: str | None
    untimed: str
    """The flag that an end gives if its time is not known."""
    stated: dict[str, Any]
    note: Event | None

    def __init__(self, fields: dict[str, Any], line: bytes, note: Event | None = None) -> None:
        """`fields` may leave out those that are None. `line` is their canonical form."""
        self.entity = (fields["system"], fields["kind"], fields["id"])
        self.line, self.note = line, note
        self.time, self.attempt, self.seq = fields["time"], fields["attempt"], fields["seq"]
        self.state, self.step = fields["state"] or "", fields.get("step") or ""
        self.rank, self.place, self.stage = STATES[fields["kind"]][self.state] if self.state else (_NOTE_RANK, 0, None)
        self.approximate = fields["approximate"]
        self.untimed = "lost" if fields.get("source") == LOST_SOURCE else ""
        if note is not None and note.note == TIME_UNKNOWN_NOTE:
            self.untimed = self.untimed or "end_unknown"
        self.outcome, self.reason = fields.get("outcome"), fields.get("reason")
        self.stated = {}
        for name in _DESCRIPTIVE:
            if fields.get(name) is not None:
                self.stated[name] = fields[name]

    @classmethod
    def of(cls, event: Event, line: bytes) -> _Fact:
        return cls(event.__dict__, line, event if event.note else None)


# Rule 4. The sort is stable, so after a move for clock skew the first two keys are enough.
_BY_OWN_TIME = attrgetter("time", "rank", "seq", "place", "step", "line")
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
    lines = {_dump(event, exclude_none=True): event for event in events}
    facts = [_Fact.of(event, line) for line, event in lines.items()]
    return [attempt for attempt, _ in _fold_facts(facts)]


def _fold_facts(facts: Iterable[_Fact]) -> Iterator[tuple[Attempt, datetime | None]]:
    """Each attempt, and the time of its last event that changed the view of what came before, if one did.

    From that time on, folding only the events up to an instant gives the same as cutting the attempt there.
    No two of `facts` may be equal, which is rule 1.
    """
    by_number: dict[int, list[_Fact]] = {}
    for fact in sorted(facts, key=_BY_OWN_TIME):
        by_number.setdefault(fact.attempt, []).append(fact)

    stated: dict[str, Any] = {}
    for number in sorted(by_number):
        events = by_number[number]
        system, kind, id = events[0].entity
        revisions: list[datetime] = []
        standing = _believed(kind, events, revisions)
        if moved := _moved_for_skew(kind, standing):
            standing, events = _after_moves(standing, moved), _after_moves(events, moved)
            revisions += moved.values()
        stated = _describe(events, {name: stated[name] for name in INHERITED if name in stated} if stated else {})
        if not standing:
            continue
        attempt = Attempt(system, kind, id, number, standing[0].time, **stated)
        flags = _walk(attempt, standing, events, revisions)
        if moved:
            flags.add("clock_skew")
        if kind == "job" and standing[0].rank > 0:
            flags.add("no_start")
        if "reused_id" in attempt.attrs:
            flags.add("reused_id")
        attempt.flags = sorted(flags)
        attempt.notes = [event.note for event in events if event.note]
        yield attempt, max(revisions, default=None)


def _believed(kind: str, events: list[_Fact], revisions: list[datetime]) -> list[_Fact]:
    """Rule 2: the changes of state that stand. Where a later event overrules one, its time goes to `revisions`."""
    states = [event for event in events if event.state]
    if not any(event.approximate for event in states):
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
    ranks = [event.rank for event in standing]
    if ranks == sorted(ranks):
        return {}
    moved = {}
    firsts: list[datetime] = []
    for rank in sorted(set(ranks)):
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
        if closing.untimed:
            flags.add(closing.untimed)
    return flags


def _close(
    attempt: Attempt, closing: _Fact, events: list[_Fact], came_back: datetime | None, revisions: list[datetime]
) -> None:
    """Rule 8's outcome and reason. The ends of a worker's earlier lives say nothing about this one."""
    outcome, reason = closing.outcome, closing.reason
    for end in events:
        # Giving an attempt up as lost is no news of how it ended.
        if end.state in ENDS and end.untimed != "lost" and (came_back is None or end.time >= came_back):
            if end.time > closing.time and ((end.outcome and not outcome) or (end.reason and not reason)):
                revisions.append(end.time)
            outcome, reason = outcome or end.outcome, reason or end.reason
    attempt.end_time, attempt.approximate = closing.time, closing.approximate
    attempt.outcome = outcome or ("cancellation" if closing.state == "killed" else "")
    attempt.reason = reason or ""


def _describe(events: list[_Fact], stated: dict[str, Any]) -> dict[str, Any]:
    """Rule 8's descriptive fields: the last value stated wins, and `attrs` merge."""
    for event in events:
        fields = event.stated
        stated |= (fields | {"attrs": stated.get("attrs", {}) | fields["attrs"]}) if "attrs" in fields else fields
    return stated
