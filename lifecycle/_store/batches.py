"""Telling which entities of a batch have no other events, so that their histories need not be read back.

With random ids, looking a large batch up reads most of the table. But a writer knows which entities it has written
itself, so it need only search the rest: during a first import, nothing.
"""

from __future__ import annotations

import json
import os
import secrets
import threading
from array import array
from collections.abc import Collection
from typing import NamedTuple

from .database import SQL, Database
from .histories import Entity, entity_filter

# For fewer entities, one more query costs more than it saves.
_FEW = 16
# A Bloom filter of 8 MiB. When it is full, and wrong about one entity in a hundred, the writer starts as a new one.
_WORDS = 2**20
_MOST_ENTITIES = 4 * _WORDS
_BITS = [1 << place for place in range(64)]


class Batch(NamedTuple):
    first: int
    """The number of its writer's first batch."""
    number: int
    fresh: list[Entity]
    """Entities that are in none of the batches from `first` to before `number`."""


class Batches:
    """Numbers one writer's batches. Safe among threads."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._pid = self._first = self._number = self._entities = 0
        self._seen = array("Q")

    def begin(self, entities: Collection[Entity]) -> Batch:
        """Before the insert."""
        if len(entities) < _FEW:
            return Batch(0, 0, [])
        with self._lock:
            if self._pid != os.getpid() or self._entities > _MOST_ENTITIES:
                self._pid, self._entities, self._seen = os.getpid(), 0, array("Q", [0]) * _WORDS
                self._first = self._number = 1 + secrets.randbits(63)
            self._number += 1
            self._entities += len(entities)
            seen, fresh = self._seen, []
            for entity in entities:
                code = hash(entity)
                word, mark = code % _WORDS, _BITS[code >> 34 & 63] | _BITS[code >> 40 & 63] | _BITS[code >> 46 & 63]
                if seen[word] & mark != mark:
                    seen[word] |= mark
                    fresh.append(entity)
            return Batch(self._first, self._number, fresh)


def without_history(database: Database, batch: Batch) -> list[Entity]:
    """After the insert: entities whose events are all in this batch.

    The search counts only if it sees the insert, which a replica that is behind does not. One entity is its witness,
    and is always read back.
    """
    if not (fresh := batch.fresh[1:]):
        return []
    _, kind, witness = batch.fresh[0]
    params = {"first": batch.first, "number": batch.number, "kind": kind, "witness": witness}
    output = database.raw(entity_filter(SQL["ids_of_other_batches"], fresh), params, "JSONCompactColumns")
    known: set[str] = set(*json.loads(output))
    return [entity for entity in fresh if entity[2] not in known] if "" in known else []
