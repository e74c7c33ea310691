"""The fold: from the set of one entity's events to its attempts. No clock, no I/O."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Any

from .events import _ENDS, _STATES, Event, RunsAs, _dump

__all__ = ["Attempt", "Stage", "fold"]

# Raise this with any change that gives a stored history another result: rows of a higher revision replace older ones.
_REVISION = 1
_LOST_SOURCE = "close-lost"
_MAX_SKEW = timedelta(seconds=60)
_NOTE_RANK = 6
_INHERITED = ("name", "pool", "group_id", "slots")
_DESCRIPTIVE = frozenset({*_INHERITED, "host", "deadline", "needs", "parent", "runs_as", "url", "attrs"})


@dataclass(slots=True, init=False, eq=False)
class _Fact:
    """What the fold needs of an event. It is far smaller, which counts in a batch of tens of thousands."""

    entity: tuple[str, str, str]
    line: bytes
    time: datetime
    attempt: int
    state: str
    step: str
    seq: int
    approximate: bool
    outcome: str | None
    reason: str | None
    lost: bool
    stated: dict[str, Any]
    note: Event | None

    def __init__(self, fields: dict[str, Any], line: bytes, note: Event | None = None) -> None:
        """`fields` may leave out those that are None. `line` is their canonical form."""
        self.entity = (fields["system"], fields["kind"], fields["id"])
        self.line, self.note = line, note
        self.time, self.attempt, self.seq = fields["time"], fields["attempt"], fields["seq"]
        self.state, self.step = fields["state"] or "", fields.get("step") or ""
        self.approximate, self.lost = fields["approximate"], fields.get("source") == _LOST_SOURCE
        self.outcome, self.reason = fields.get("outcome"), fields.get("reason")
        self.stated = {}
        for name in _DESCRIPTIVE.intersection(fields):
            if fields[name] is not None:
                self.stated[name] = fields[name]

    @classmethod
    def of(cls, event: Event, line: bytes) -> _Fact:
        return cls(event.__dict__, line, event if event.note else None)

    def __lt__(self, other: _Fact) -> bool:
        return self.line < other.line


# Rule 4's sort key: time after the move, rank, own time, seq, the state's place in its table, step, the canonical form.
_Placed = tuple[datetime, int, datetime, int, int, str, _Fact]


@dataclass(slots=True)
class Stage:
    """A span of time in one (state, step). `end_time` is None while the attempt is still in it."""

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
    return _fold(*facts[0].entity, facts) if facts else []


def _fold(system: str, kind: str, id: str, facts: Iterable[_Fact]) -> list[Attempt]:
    """No two of `facts` may be equal, which is rule 1."""
    by_number: dict[int, list[_Fact]] = {}
    for fact in facts:
        by_number.setdefault(fact.attempt, []).append(fact)

    attempts = []
    stated: dict[str, Any] = {}
    for number in sorted(by_number):
        standing, aside = _set_aside(kind, by_number[number])
        skewed = _correct_skew(standing)
        everything = sorted(standing + aside) if aside else standing
        stated = _describe(everything, {name: stated[name] for name in _INHERITED if name in stated} if stated else {})
        if not standing:
            continue
        attempt = Attempt(system, kind, id, number, standing[0][0], **stated)
        flags = _walk(attempt, standing, everything)
        if skewed:
            flags.add("clock_skew")
        if kind == "job" and standing[0][1] > 0:
            flags.add("no_start")
        attempt.flags = sorted(flags)
        attempt.notes = [placed[6].note for placed in everything if placed[6].note]
        attempts.append(attempt)
    return attempts


def _set_aside(kind: str, events: list[_Fact]) -> tuple[list[_Placed], list[_Placed]]:
    """Rule 2. Returns the states that stand, in order of their own times, and the other events."""
    states = _STATES[kind]
    standing: list[_Placed] = []
    guesses: list[_Placed] = []
    aside: list[_Placed] = []
    for event in events:
        time = event.time
        if not event.state:
            aside.append((time, _NOTE_RANK, time, event.seq, 0, event.step, event))
        else:
            rank, order, _ = states[event.state]
            placed = (time, rank, time, event.seq, order, event.step, event)
            (guesses if event.approximate else standing).append(placed)
    if guesses:
        exact = {placed[6].state for placed in standing}
        latest = max(placed[0] for placed in standing + guesses)
        for placed in guesses:
            state = placed[6].state
            beaten = (placed[0] < latest or not exact.isdisjoint(_ENDS)) if state in _ENDS else state in exact
            (aside if beaten else standing).append(placed)
    standing.sort()
    return standing, aside


def _correct_skew(standing: list[_Placed]) -> bool:
    """Rules 3 and 4, in place. Returns whether any event moved."""
    ranks = [placed[1] for placed in standing]
    if ranks == sorted(ranks):
        return False
    moved = False
    firsts: list[datetime] = []
    for rank in sorted(set(ranks)):
        first_of_state: dict[str, datetime] = {}
        for index, placed in enumerate(standing):
            if placed[1] == rank:
                time = max((t for t in firsts if placed[0] < t <= placed[0] + _MAX_SKEW), default=placed[0])
                moved |= time != placed[0]
                standing[index] = (time, *placed[1:])
                first_of_state[placed[6].state] = min(time, first_of_state.get(placed[6].state, time))
        firsts += first_of_state.values()
    standing.sort()
    return moved


def _walk(attempt: Attempt, standing: list[_Placed], everything: list[_Placed]) -> set[str]:
    """Rules 5 and 6: fill in the attempt's stages and its end. Returns the flags."""
    states, stages = _STATES[attempt.kind], attempt.stages
    flags: set[str] = set()
    closing: _Fact | None = None
    came_back: datetime | None = None
    current_rank, current_step = 0, ""
    for time, rank, _, _, _, step, event in standing:
        state = event.state
        stage = states[state].stage
        if attempt.end_time is not None:
            if stage is None:
                continue
            if attempt.kind not in ("worker", "resource") or state == "stopping":
                flags.add("after_end")
                continue
            stages.append(Stage("down", "", attempt.end_time))
            attempt.end_time, closing, came_back = None, None, time
        elif state == attempt.state and step == current_step:
            continue
        elif rank < current_rank and attempt.kind == "job":
            flags.add("went_back")
            if current_rank >= 3 and rank > 0:
                continue
        if stages:
            stages[-1].end_time = time
        if stage is None:
            attempt.end_time, closing = time, event
        else:
            stages.append(Stage(stage, step, time))
        attempt.state, current_rank, current_step = state, rank, step
    if closing is not None:
        _close(attempt, closing, everything, came_back)
        if closing.lost:
            flags.add("lost")
    return flags


def _close(attempt: Attempt, closing: _Fact, everything: list[_Placed], came_back: datetime | None) -> None:
    """Rule 8's outcome and reason. The ends of a worker's earlier lives say nothing about this one."""
    outcome, reason = closing.outcome, closing.reason
    for placed in everything:
        end = placed[6]
        # Giving an attempt up as lost is no news of how it ended.
        if end.state in _ENDS and not end.lost and (came_back is None or placed[0] >= came_back):
            outcome, reason = outcome or end.outcome, reason or end.reason
    attempt.outcome = outcome or ("cancellation" if closing.state == "killed" else "")
    attempt.reason = reason or ""
    attempt.approximate = closing.approximate


def _describe(everything: list[_Placed], stated: dict[str, Any]) -> dict[str, Any]:
    """Rule 8's descriptive fields: the last value stated wins, and `attrs` merge."""
    for placed in everything:
        fields = placed[6].stated
        stated |= (fields | {"attrs": stated.get("attrs", {}) | fields["attrs"]}) if "attrs" in fields else fields
    return stated
