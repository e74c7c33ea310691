"""One entity's story: its attempts, the jobs that carried them, and its events."""

from __future__ import annotations

from dataclasses import dataclass
from datetime import datetime
from typing import Any

from lifecycle._base.table import Table
from lifecycle._store import Entity, Store
from lifecycle.events import Event
from lifecycle.fold import Attempt
from lifecycle.ids import trace_id

from . import left_out
from .coverage import Moment, Records, systems
from .history import History, Limit, carriers_of, history_of, limit_of, note_gap, note_reuse
from .lookup import find_entity

_ATTEMPT_FIELDS = (  # noqa: SIM905
    "system kind id attempt name pool group_id host slots state outcome reason start_time end_time seconds approximate "
    "flags deadline needs parent url attrs"
).split()
_STAGE_COLUMNS = ["position", "stage", "step", "start_time", "end_time", "seconds"]
_EVENT_COLUMNS = ["time", "attempt", "state", "step", "note", "value", "outcome", "reason", "source"]


@dataclass
class Timeline(History):
    carriers: dict[int, list[Attempt]]
    """See `carriers_of`."""
    others: dict[Entity, History]
    """The histories of the carriers."""
    records: dict[str, Records]
    now: datetime
    notes: list[str]

    def limit(self, attempt: Attempt) -> Limit:
        """How far one of its attempts, or a carrier, is measured."""
        return limit_of(attempt, self.records[attempt.system])

    def history(self, attempt: Attempt) -> History:
        return self.others.get((attempt.system, attempt.kind, attempt.id), self)

    @property
    def trace_id(self) -> str:
        system, kind, id = self.entity
        return trace_id(system, id, kind=kind)

    @property
    def loose_notes(self) -> list[Event]:
        """The notes that belong to no attempt: a pool's, and those of an attempt with no state yet."""
        numbers = {attempt.attempt for attempt in self.attempts}
        return [event for event in self.events if event.note and event.attempt not in numbers]

    @property
    def axis(self) -> tuple[datetime, datetime]:
        """The times between which all of it lies."""
        attempts = [*self.attempts, *(carrier for carriers in self.carriers.values() for carrier in carriers)]
        times = [note.time for note in self.loose_notes]
        for attempt in attempts:
            times += [attempt.start_time, self.limit(attempt).time]
            times += [note.time for note in attempt.notes]
        return min(times, default=self.now), max(times, default=self.now)

    def as_json(self) -> list[dict[str, Any]]:
        """An object per attempt: the columns of `attempts`, then `stages`, `notes` and `carriers`."""
        return [
            _attempt_json(attempt)
            | {"carriers": [_attempt_json(one) for one in self.carriers.get(attempt.attempt, [])]}
            for attempt in self.attempts
        ]

    def stage_table(self) -> Table:
        """A row per stage. An attempt of which only the end was seen has one row, with no stage."""
        rows = []
        for attempt in self.attempts:
            described = _attempt_json(attempt)
            only_end = dict.fromkeys(_STAGE_COLUMNS) | {"end_time": attempt.end_time}
            rows += [described | stage for stage in described["stages"] or [only_end]]
        columns = ["system", "kind", "id", "attempt", *_STAGE_COLUMNS, "state", "outcome", "flags", "trace_id"]
        return Table(columns, rows, {"seconds": "seconds"})

    def event_table(self) -> Table:
        """A row per event. The fields that have no column of their own are in `fields`."""
        rows = []
        for event in self.events:
            others = event.model_dump(exclude={"system", "kind", "id", *_EVENT_COLUMNS}, exclude_defaults=True)
            for name in ("attrs", "runs_as"):
                others |= {f"{name}.{key}": value for key, value in others.pop(name, {}).items()}
            rows.append({column: getattr(event, column) for column in _EVENT_COLUMNS} | {"fields": others})
        return Table([*_EVENT_COLUMNS, "fields"], rows)


def load_timeline(
    store: Store,
    id: str,
    system: str | None = None,
    kind: str | None = None,
    now: datetime | None = None,
    *,
    at: datetime | None = None,
) -> Timeline:
    """As it is now, or as it was at `at`. Raises NotFound or Ambiguous."""
    moment = Moment.of(at, now)
    history = history_of(store, find_entity(store, id, system, kind, moment=moment), moment)
    if at and history.later and not history.events:
        raise history.not_yet()
    carriers, others = carriers_of(store, history.attempts, moment)
    notes = [note for one in (history, *others.values()) for note in one.caveats(one.attempts, moment)]
    notes += note_reuse(store, history.entity, moment)
    notes += left_out.at_limit(store, moment, None, [history.entity, *others])
    records = systems(store, moment)
    for attempt in history.attempts[-1:]:
        notes += note_gap(store, history, attempt, records[attempt.system], moment)
    known = history.entity, history.events, history.later, history.attempts
    return Timeline(*known, carriers=carriers, others=others, records=records, now=moment.now, notes=notes)


def stage_rows(attempt: Attempt) -> list[dict[str, Any]]:
    """The attempt's stages, as the table `stages` has them."""
    return [
        {"position": position} | {column: getattr(stage, column) for column in _STAGE_COLUMNS[1:]}
        for position, stage in enumerate(attempt.stages, 1)
    ]


def _attempt_json(attempt: Attempt) -> dict[str, Any]:
    return {name: getattr(attempt, name) for name in _ATTEMPT_FIELDS} | {
        "runs_as": attempt.runs_as.model_dump() if attempt.runs_as else None,
        "trace_id": trace_id(attempt.system, attempt.id, kind=attempt.kind),
        "stages": stage_rows(attempt),
        "notes": [
            {"time": note.time, "note": note.note, "value": note.value, "reason": note.reason or ""}
            for note in attempt.notes
        ],
    }
