"""The limit on one entity's history, which keeps a runaway emitter from stalling the fold of all the others."""

from __future__ import annotations

from collections.abc import Collection, Iterable
from typing import NamedTuple

from lifecycle._base.vocabulary import ENDS, MAX_EVENT_BYTES
from lifecycle._wire.rejects import Reject

from .database import SQL, Database, text_set
from .histories import Entity, Facts, entity_filter


class Limit(NamedTuple):
    events: int
    size_bytes: int


_SHORT_LIVED = Limit(50_000, 32 * 2**20)
# A device that reboots every five minutes, with three events each time, takes six years to get there.
_LONG_LIVED = Limit(2_000_000, 1024 * 2**20)
LIMITS = {"job": _SHORT_LIVED, "loop": _SHORT_LIVED, "worker": _LONG_LIVED, "resource": _LONG_LIVED}
# Ends are let in a little longer, so that a runaway job can still finish.
_ENDS_ALLOWANCE = 1.01


def is_large(kind: str, lines: Collection[bytes], share: float = 1 / 2) -> bool:
    events, size_bytes = LIMITS[kind]
    count, most_bytes = len(lines), size_bytes * share
    return count > events * share or (count * MAX_EVENT_BYTES > most_bytes and sum(map(len, lines)) > most_bytes)


def is_past_half(kind: str, events: int, size_bytes: int) -> bool:
    return events > LIMITS[kind].events / 2 or size_bytes > LIMITS[kind].size_bytes / 2


def mark_large(database: Database, entities: Iterable[Entity]) -> None:
    """From now on their new events are checked against the limit."""
    rows = [(*entity, LIMITS[entity[1]].events) for entity in entities]
    database.insert("_large_entities", ("system", "kind", "id", "max_events"), rows)


def remove_excess(database: Database, batch: Facts) -> list[Reject]:
    """Take the events that are past the limit out of `batch`, and return them as rejects.

    An entity under half of the limit in the store, and under an eighth in each of the few batches that are on their
    way at once, cannot pass it and costs no query.
    """
    marked = database.query(SQL["large_entities"]).rows
    suspects = {
        (row["system"], row["kind"], row["id"]) for row in marked if row["max_events"] == LIMITS[row["kind"]].events
    }
    suspects.update(entity for entity, facts in batch.items() if is_large(entity[1], facts, 1 / 8))
    rejects = []
    for entity in suspects.intersection(batch):
        system, kind, id_ = entity
        facts, limit = batch[entity], LIMITS[kind]
        sql = entity_filter(SQL["history_size"], [entity]).replace("$lines", text_set(map(bytes.decode, facts)))
        count, size_bytes, known = database.query(sql).rows[0].values()
        stored = set(map(str.encode, known))
        # Answers find these rejects by their origin and by how their cause begins: see the view _past_limit.
        cause = (
            f"its {kind} has reached the limit of {limit.events:,} events or {limit.size_bytes // 2**20:,} MiB of them"
        )
        for line in [line for line in facts if line not in stored]:
            share = _ENDS_ALLOWANCE if facts[line].state in ENDS else 1
            if count < limit.events * share and size_bytes + len(line) <= limit.size_bytes * share:
                count, size_bytes = count + 1, size_bytes + len(line)
            else:
                del facts[line]
                rejects.append(Reject(line, f"{kind} {id_} of {system}", cause, system))
        if not facts:
            del batch[entity]
    return rejects
