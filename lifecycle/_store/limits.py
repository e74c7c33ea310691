"""The limit on one entity's history, which keeps a runaway emitter from stalling the fold of all the others."""

from __future__ import annotations

from collections.abc import Collection

from lifecycle._base.vocabulary import ENDS, MAX_EVENT_BYTES
from lifecycle._wire.rejects import Reject

from .database import SQL, Database
from .histories import Facts, read_lines

MAX_EVENTS = 50_000
MAX_BYTES = 32 * 2**20
# Ends are let in a little longer, so that a runaway job can still finish.
_ENDS_ALLOWANCE = 1.01


def is_large(lines: Collection[bytes], share: float = 1 / 2) -> bool:
    count, most_bytes = len(lines), MAX_BYTES * share
    return count > MAX_EVENTS * share or (count * MAX_EVENT_BYTES > most_bytes and sum(map(len, lines)) > most_bytes)


def remove_excess(database: Database, batch: Facts) -> list[Reject]:
    """Take the events that are past the limit out of `batch`, and return them as rejects.

    An entity under half of the limit in the store, and under an eighth in each of the few batches that are on their
    way at once, cannot pass it and costs no query.
    """
    suspects = {(row["system"], row["kind"], row["id"]) for row in database.query(SQL["large_entities"]).rows}
    suspects.update(entity for entity, facts in batch.items() if is_large(facts, 1 / 8))
    rejects = []
    for entity in suspects.intersection(batch):
        system, kind, id_ = entity
        stored, facts = set(read_lines(database, [entity])), batch[entity]
        count, size_bytes = len(stored), sum(map(len, stored))
        cause = f"its {kind} has reached the limit of {MAX_EVENTS:,} events or {MAX_BYTES // 2**20} MiB of them"
        for line in [line for line in facts if line not in stored]:
            share = _ENDS_ALLOWANCE if facts[line].state in ENDS else 1
            if count < MAX_EVENTS * share and size_bytes + len(line) <= MAX_BYTES * share:
                count, size_bytes = count + 1, size_bytes + len(line)
            else:
                del facts[line]
                rejects.append(Reject(line, f"{kind} {id_} of {system}", cause, system))
        if not facts:
            del batch[entity]
    return rejects
