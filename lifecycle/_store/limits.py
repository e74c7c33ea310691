"""The limit on one entity's history, which keeps a runaway emitter from stalling the fold of all the others."""

from __future__ import annotations

from .._rejects import Reject
from ..events import _ENDS, Event
from .database import SQL, Database
from .histories import Entity, read_lines

MAX_EVENTS = 50_000
MAX_BYTES = 32 * 2**20
# Ends are let in a little longer, so that a runaway job can still finish.
_ENDS_ALLOWANCE = 1.01


def is_large(event_count: int, size_bytes: int) -> bool:
    return event_count > MAX_EVENTS // 2 or size_bytes > MAX_BYTES // 2


def turn_away(database: Database, lines: dict[bytes, Event], entities: dict[Entity, int]) -> list[Reject]:
    """Take the events that are past the limit out of `lines`, and return them as rejects. `entities` has their bytes.

    An entity under half of the limit, both in the store and in this batch, cannot pass it and costs no query.
    """
    suspects = {(row["system"], row["kind"], row["id"]) for row in database.query(SQL["large_entities"]).rows}
    # 100 bytes is less than any event takes, so this also finds the entities with many small events.
    suspects.update(entity for entity, size in entities.items() if is_large(size // 100, size))
    rejects = []
    for entity in suspects.intersection(entities):
        system, kind, id_ = entity
        stored = set(read_lines(database, [entity]))
        count, size_bytes, admitted = len(stored), sum(map(len, stored)), False
        cause = f"its {kind} has reached the limit of {MAX_EVENTS:,} events or {MAX_BYTES // 2**20} MiB of them"
        for line, event in list(lines.items()):
            if event.id != id_ or (event.system, event.kind) != (system, kind):
                continue
            share = _ENDS_ALLOWANCE if event.state in _ENDS else 1
            if line in stored:
                admitted = True
            elif count < MAX_EVENTS * share and size_bytes + len(line) <= MAX_BYTES * share:
                count, size_bytes, admitted = count + 1, size_bytes + len(line), True
            else:
                del lines[line]
                rejects.append(Reject(line, f"{kind} {id_} of {system}", cause, system))
        if not admitted:
            del entities[entity]
    return rejects
