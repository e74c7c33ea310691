"""Cutting a worker's or resource's history in two, so that the tail can be folded without the head. No I/O.

The fold itself knows nothing of this. It is given the tail after a seed: the few events of the head that leave the fold
in the same state as all of them do. What comes out is then joined to the head's row. A tail that could change the view
of the head does not `fit`, and needs the whole history.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable
from datetime import datetime
from typing import Any, NamedTuple

import msgspec

from lifecycle._base.vocabulary import ENDS, LOST_SOURCE, MAX_SKEW
from lifecycle.events import Event, parse_event
from lifecycle.fold import _BY_OWN_TIME, _DESCRIPTIVE, _REVISION, Stage, _Fact, _fold_facts, _lives

from .histories import Entity
from .rows import ATTEMPT_COLUMNS, MAX_EARLIER_VIEWS, STAGE_COLUMNS, attempt_rows

Row = dict[str, Any]
"""Of the table `_attempts_by_day`, with JSON's values."""

# A cut leaves this many events in the tail, so that one may come a little late.
TAIL_EVENTS = 32


class Seam(msgspec.Struct):
    """All that is needed of a head, except its stages. Its last attempt is open at the cut."""

    revision: int
    cut: datetime
    """The time of the head's last event."""
    events: int
    size_bytes: int
    first: datetime
    """The time of the last attempt's first event."""
    row: Row
    """The last attempt's, without its stages."""
    stages: int
    seed: list[str]
    seed_stages: int

    @property
    def entity(self) -> Entity:
        return self.row["system"], self.row["kind"], self.row["id"]


class Cut(NamedTuple):
    seam: Seam
    stages: Row
    """The head's, as columns."""
    continues: bool
    """Whether those come after the stages of the seam before."""


def fits(seam: Seam, tail: Collection[_Fact]) -> bool:
    """Whether these events after the cut leave the fold of the head as it is."""
    number, seed = seam.row["attempt"], _facts(seam.seed)
    if any(fact.attempt < number for fact in tail):
        return False
    states = sorted((fact for fact in tail if fact.attempt == number and fact.state), key=_BY_OWN_TIME)
    # Rule 3: the first event of a state draws those of the minute before it.
    seen = {fact.state for fact in seed}
    if any(fact.state not in seen and fact.time <= seam.cut + MAX_SKEW for fact in states):
        return False
    # Rule 2: an exact event overrules the approximate ones of its life. Ends that were followed are overruled already.
    life = _lives(seed + states)[len(_lives(seed)) - 1]
    head = [fact for fact in life if fact.time <= seam.cut]
    guessed = {fact.state for fact in head} - {fact.state for fact in head if not fact.approximate} - ENDS
    return not any(fact.state in guessed and not fact.approximate for fact in life)


def rows_after(seam: Seam, tail: Collection[_Fact]) -> tuple[Row, list[Row]]:
    """The row of the seam's attempt, with only the stages that follow the head's, and the other rows that change."""
    number, rows = seam.row["attempt"], _rows([*_seeded(seam), *tail])
    own = _joined(seam, next(row for row in rows if row["attempt"] == number and row["state"]))
    # The day changes when the earlier view that began first is no longer kept.
    days = {view["start_time"][:10] for view in seam.row["earlier"]} - {own["day"]}
    empty = dict.fromkeys(ATTEMPT_COLUMNS) | {name: own[name] for name in ("system", "kind", "id", "attempt")}
    others = [row for row in rows if row["attempt"] > number] + [empty | {"day": day} for day in days]
    for row in (own, *others):
        row["version"] = _REVISION << 32 | seam.events + len(tail)
    return own, others


def cut(facts: Iterable[_Fact], before: Seam | None = None) -> Cut | None:
    """A cut near the end of a whole history, or of the tail of the seam `before`. None if there is no good place."""
    ordered = sorted(facts, key=lambda fact: (fact.time, _BY_OWN_TIME(fact)))
    places, state = [], before.row["state"] if before else ""
    for place, fact in enumerate(ordered, 1):
        state = fact.state or state
        if state in ("requested", "running") and (place == len(ordered) or fact.time < ordered[place].time):
            places.append(place)
    early = [place for place in places if place <= len(ordered) - TAIL_EVENTS]
    for place in dict.fromkeys(early[-1:] + places[-1:]):
        if (found := _cut_after(ordered[:place], before)) and fits(found.seam, ordered[place:]):
            return found
    return None


def _cut_after(head: list[_Fact], before: Seam | None) -> Cut | None:
    facts = [*_seeded(before), *head] if before else head
    number = max(fact.attempt for fact in facts)
    row = next((row for row in _rows(facts) if row["attempt"] == number and row["state"]), None)
    if row is None or row["end_time"]:
        return None
    own = [fact for fact in facts if fact.attempt == number]
    seed = _seed([fact for fact in own if fact.state])
    seed_stages = _stages(seed)
    last = seed_stages[-1]
    # Clock skew can put an event last that the seed lacks.
    if (last.stage, last.step, last.end_time) != (row["stage_names"][-1], row["stage_steps"][-1], None):
        return None
    events, size_bytes, first, stages = len(head), sum(len(fact.line) for fact in head), own[0].time, 0
    if before:
        events, size_bytes = events + before.events, size_bytes + before.size_bytes
        if before.row["attempt"] == number:
            row, first, stages = _joined(before, row), before.first, before.stages
    columns = {name: row.pop(name) for name in STAGE_COLUMNS}
    lines, total = [fact.line.decode() for fact in seed], stages + len(columns["stage_names"])
    seam = Seam(_REVISION, head[-1].time, events, size_bytes, first, row, total, lines, len(seed_stages))
    return Cut(seam, columns, stages > 0)


def _seed(states: list[_Fact]) -> list[_Fact]:
    """Of an open attempt's changes of state, in order, those that the fold of later ones can depend on."""
    lives = _lives(states)
    kept = {states[-1]}
    seen: set[str] = set()
    # Rule 3 needs the first standing event of each state, and rule 2 what else its life and the last life have.
    for life in lives:
        if life is lives[-1] or not seen.issuperset(fact.state for fact in life):
            seen.update(fact.state for fact in life)
            kept.update({(fact.state, fact.approximate): fact for fact in reversed(life)}.values())
    # Rule 5 needs the last that stands.
    kept.update({(fact.state, fact.approximate): fact for fact in lives[-1]}.values())
    # Rule 8 takes an outcome and a reason even from an end that was set aside.
    came_back = max(
        (stage.end_time for stage in _stages(kept) if stage.stage == "down" and stage.end_time), default=None
    )
    ends = [
        fact
        for fact in lives[-1]
        if fact.state in ENDS and fact.source != LOST_SOURCE and (came_back is None or fact.time >= came_back)
    ]
    kept.update([end for end in ends if end.outcome][:1], [end for end in ends if end.reason][:1])
    return sorted(kept, key=_BY_OWN_TIME)


def _seeded(seam: Seam) -> list[_Fact]:
    """The seed, and then a note that states the head's descriptive fields."""
    fields = {name: seam.row[name] for name in ("system", "kind", "id", "attempt", *_DESCRIPTIVE)}
    return [*_facts(seam.seed), _Fact.of(Event.model_construct(time=seam.cut, note="cut", **fields), b"")]


def _joined(seam: Seam, row: Row) -> Row:
    """A row from the seed and a tail, as the whole history gives it, but without the head's stages."""
    head = seam.row

    def after_head(view: Row) -> Row:
        return view | {"start_time": head["start_time"], "flags": sorted({*head["flags"], *view["flags"]})}

    views = [
        after_head(view) | {"kept": view["kept"] - seam.seed_stages + seam.stages}
        for view in row["earlier"]
        if datetime.fromisoformat(view["until"]) > seam.cut
    ]
    if views and head["earlier"]:
        views[0]["since"] = head["earlier"][-1]["until"]
    if views := (head["earlier"] + views)[-MAX_EARLIER_VIEWS:]:
        views[0] = views[0] | {"since": msgspec.to_builtins(seam.first)}
    day = min(view["start_time"][:10] for view in (head, *views))
    stages = {name: row[name][seam.seed_stages :] for name in STAGE_COLUMNS}
    return after_head(row) | stages | {"earlier": views, "day": day}


def _rows(facts: Collection[_Fact]) -> list[Row]:
    return [dict(zip(ATTEMPT_COLUMNS, msgspec.json.decode(row), strict=True)) for row in attempt_rows(facts)]


def _stages(facts: Collection[_Fact]) -> list[Stage]:
    ((attempt, *_),) = _fold_facts(facts)
    return attempt.stages


def _facts(lines: list[str]) -> list[_Fact]:
    return [_Fact.of(parse_event(line), line.encode()) for line in lines]
