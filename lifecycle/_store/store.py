"""The write path: insert the events, read the histories that they touch, fold, write the attempts."""

from __future__ import annotations

import base64
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from typing import NamedTuple

from pydantic_core import to_json

from .._errors import Unavailable
from .._rejects import Reject, bounded, oversized
from ..events import Event, InvalidEvent
from ..fold import fold
from . import limits
from .database import Database
from .histories import ATTEMPT_COLUMNS, Entity, attempt_row, read_histories


class Ingested(NamedTuple):
    events: int
    """Distinct events of the batch, whether or not they were stored before."""
    rejects: list[Reject]
    """The batch's own rejects, then its events that were past a limit."""


class Store(Database):
    def ingest(self, items: Iterable[Event | Reject]) -> Ingested:
        """Store one batch and fold what it touches. All is on disk on return; after a failure, send it again.

        Writers need no lock. Each reads after its own insert, so the last to insert sees every event of an entity,
        and its rows carry the highest version.
        """
        lines: dict[bytes, Event] = {}
        entities: Counter[Entity] = Counter()
        given: list[Reject] = []
        rejects: list[Reject] = []
        for item in items:
            if isinstance(item, Reject):
                given.append(item)
                continue
            try:
                line = item.canonical()
            except InvalidEvent as error:
                rejects.append(oversized(item, error))
                continue
            lines[line] = item
            if item.kind != "pool":
                entity = (item.system, item.kind, item.id)
                entities[entity] = entities.get(entity, 0) + len(line)
        if entities:
            rejects += limits.turn_away(self, lines, entities)
        rejects = given + rejects
        self._insert_rejects(rejects)
        self.insert_lines("_events", ["line"], list(lines), "LineAsString")
        distinct = len(lines)
        self.refold(entities, lines)
        if any(event.kind != "pool" for event in lines.values()):
            raise Unavailable(f"{self.name} did not return events that it had just accepted: is a replica behind?")
        return Ingested(distinct, rejects)

    def refold(self, entities: Collection[Entity], parsed: dict[bytes, Event] | None = None) -> int:
        """Fold these entities from their stored events. Returns how many of them have any.

        Each line that the store returns is taken out of `parsed`.
        """
        rows: list[bytes] = []
        large: list[Entity] = []
        found = 0
        for entity, events, size_bytes in read_histories(self, entities, parsed or {}):
            found += 1
            rows += [attempt_row(attempt, len(events)) for attempt in fold(events)]
            if limits.is_large(len(events), size_bytes):
                large.append(entity)
        self.insert_lines("_attempts", ATTEMPT_COLUMNS, rows, "JSONCompactEachRow")
        self.insert("_large_entities", ("system", "kind", "id"), large)
        return found

    def histories(self, entities: Iterable[Entity]) -> Iterator[tuple[Entity, list[Event]]]:
        """The distinct events, by time, of each (system, kind, id) that has any."""
        for history in read_histories(self, set(entities), {}):
            yield history.entity, history.events

    def _insert_rejects(self, rejects: list[Reject]) -> None:
        rows = [
            to_json((reject.system, reject.origin, reject.cause, base64.b64encode(reject.data).decode()))
            for reject in map(bounded, rejects)
        ]
        self.insert_lines("_rejects", ("system", "origin", "cause", "encoded"), rows, "JSONCompactEachRow")
