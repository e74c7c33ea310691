"""One entity's story: its attempts, the jobs that carried them, and its events."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from lifecycle._base.table import Table
from lifecycle._store import Entity, Store
from lifecycle.events import Event
from lifecycle.fold import Attempt, fold
from lifecycle.ids import trace_id

from .lookup import events_of, find_entity

_ATTEMPT_FIELDS = (  # noqa: SIM905
    "system kind id attempt name pool group_id host slots state outcome reason start_time end_time seconds approximate "
    "flags deadline needs parent url attrs"
).split()
_STAGE_COLUMNS = ["position", "stage", "step", "start_time", "end_time", "seconds"]
_EVENT_COLUMNS = ["time", "attempt", "state", "step", "note", "value", "outcome", "reason", "source"]


@dataclass
class Timeline:
    entity: Entity
    events: list[Event]
    attempts: list[Attempt]
    carriers: dict[int, list[Attempt]]
    """See `find_carriers`."""
    now: datetime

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
        """The times between which all of it lies. What is still open reaches to now."""
        attempts = [*self.attempts, *(carrier for carriers in self.carriers.values() for carrier in carriers)]
        times = [note.time for note in self.loose_notes]
        for attempt in attempts:
            times += [attempt.start_time, attempt.end_time or max(self.now, attempt.stages[-1].start_time)]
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
    store: Store, id: str, system: str | None = None, kind: str | None = None, now: datetime | None = None
) -> Timeline:
    """Raises NotFound or Ambiguous."""
    entity = find_entity(store, id, system, kind)
    events = events_of(store, entity)
    attempts = fold(events)
    return Timeline(entity, events, attempts, find_carriers(store, attempts), now or datetime.now(UTC))


def find_carriers(store: Store, attempts: Sequence[Attempt]) -> dict[int, list[Attempt]]:
    """For the number of each attempt that has `runs_as`, the attempts of that job which carry it, if any are known.

    A `runs_as` with no attempt number means all of them, since the other scheduler may have requeued its job.
    """
    named = {attempt.attempt: attempt.runs_as for attempt in attempts if attempt.runs_as}
    histories = store.histories((job.system, "job", job.id) for job in named.values())
    folded = {entity: fold(events) for entity, events in histories}
    return {
        number: [one for one in folded.get((job.system, "job", job.id), []) if job.attempt in (None, one.attempt)]
        for number, job in named.items()
    }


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
