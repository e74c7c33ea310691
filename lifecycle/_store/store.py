"""The write path: insert the events, read the histories that they touch, fold, write the attempts."""

from __future__ import annotations

import base64
from collections.abc import Collection, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import chain, islice
from typing import NamedTuple

from pydantic_core import to_json

from .._errors import Unavailable
from .._rejects import Reject, bounded, oversized
from ..events import Event, InvalidEvent
from ..fold import fold
from . import limits
from .database import Database
from .histories import ATTEMPT_COLUMNS, Entity, attempt_row, read_histories

_SLICE_ITEMS = 25_000


class Ingested(NamedTuple):
    events: int
    """Whether or not they were stored before."""
    rejects: int
    turned_away: list[Reject]
    """The rejects that came as events, but were past a limit."""


class Store(Database):
    def ingest(self, items: Iterable[Event | Reject]) -> Ingested:
        """Store one batch and fold what it touches. All is on disk on return; after a failure, send it again.

        Writers need no lock. Each reads after its own insert, so the last to insert sees every event of an entity,
        and its rows carry the highest version.
        """
        stream = iter(items)
        part = list(islice(stream, _SLICE_ITEMS))
        if len(part) < _SLICE_ITEMS:
            return self._ingest(part)
        # Two slices at a time, so that Python parses and folds one while ClickHouse works on the other.
        writes: list[Future[Ingested]] = []
        with ThreadPoolExecutor(2) as writers:
            while part:
                if len(writes) >= 2:
                    writes[-2].result()
                writes.append(writers.submit(self._ingest, part))
                part = list(islice(stream, _SLICE_ITEMS))
        events, rejects, turned_away = zip(*(write.result() for write in writes), strict=True)
        return Ingested(sum(events), sum(rejects), list(chain(*turned_away)))

    def _ingest(self, items: list[Event | Reject]) -> Ingested:
        lines: dict[bytes, Event] = {}
        sizes: dict[Entity, int] = {}
        rejects: list[Reject] = []
        turned_away: list[Reject] = []
        for item in items:
            if isinstance(item, Reject):
                rejects.append(item)
                continue
            try:
                line = item.canonical()
            except InvalidEvent as error:
                turned_away.append(oversized(item, error))
                continue
            lines[line] = item
            if item.kind != "pool":
                entity = (item.system, item.kind, item.id)
                sizes[entity] = sizes.get(entity, 0) + len(line)
        if sizes:
            turned_away += limits.turn_away(self, lines, sizes)
        ingested = Ingested(len(lines), len(rejects) + len(turned_away), turned_away)
        self._insert_rejects(rejects + turned_away)
        self.insert_lines("_events", ["line"], list(lines), "LineAsString")
        self.refold(sizes, lines)
        if any(event.kind != "pool" for event in lines.values()):
            raise Unavailable(f"{self.name} did not return events that it had just accepted: is a replica behind?")
        return ingested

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
