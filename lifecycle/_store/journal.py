"""Work of several statements is noted in `_state` before it begins, so that another process can finish it."""

from __future__ import annotations

import json
import os
import socket
import threading
import time
import uuid
from collections.abc import Collection, Mapping, Sequence
from itertools import groupby
from operator import itemgetter
from typing import Any, Self

from lifecycle._wire.lines import Item
from lifecycle._wire.rejects import Reject

from .database import Database
from .histories import Entity
from .store import Store

# Longer than any statement may take. Whoever is at work writes its entry again before each batch.
_SILENT_S = 900.0
_PROCESS = uuid.uuid4().hex


class Entry:
    """One piece of work. Its key is its kind and its subject, as in `forget:ci`."""

    def __init__(self, database: Database, kind: str, subject: str = "", **details: Any) -> None:
        self.kind, self.subject, self.details = kind, subject, details
        self._database = database

    @classmethod
    def all(cls, database: Database, state: Mapping[str, str], kind: str) -> list[Self]:
        found = ((key.partition(":"), value) for key, value in state.items())
        return [cls(database, kind, key[2], **json.loads(value)) for key, value in found if key[:2] == (kind, ":")]

    def write(self, **details: Any) -> None:
        self.details |= details | {"by": [socket.gethostname(), os.getpid(), _PROCESS], "at": time.time()}
        self._database.remember(f"{self.kind}:{self.subject}", json.dumps(self.details))

    def remove(self) -> None:
        self._database.remember(f"{self.kind}:{self.subject}", "")

    @property
    def is_ours(self) -> bool:
        """Whether this very process wrote it last."""
        return bool(self.details["by"] == [socket.gethostname(), os.getpid(), _PROCESS])

    @property
    def is_abandoned(self) -> bool:
        """Whether its process has ended. Of one on another machine, only a long silence shows that."""
        host, pid, _ = self.details["by"]
        if time.time() - self.details["at"] > _SILENT_S:
            return True
        if host != socket.gethostname():
            return False
        # In a container, each run may have the same process id.
        return not self.is_ours if pid == os.getpid() else not _is_running(pid)


class Unfolded(Entry):
    """The entities whose attempts may not agree with their events yet."""

    @classmethod
    def new(cls, database: Database, command: str) -> Self:
        return cls(database, "unfolded", uuid.uuid4().hex, command=command)

    def name(self, entities: Collection[Entity]) -> None:
        ids: dict[str, dict[str, list[str]]] = {}
        for (system, kind), alike in groupby(entities, itemgetter(0, 1)):
            ids.setdefault(system, {}).setdefault(kind, []).extend(map(itemgetter(2), alike))
        self.write(ids=ids)

    @property
    def entities(self) -> set[Entity]:
        return {
            (system, kind, id_)
            for system, kinds in self.details["ids"].items()
            for kind, ids in kinds.items()
            for id_ in ids
        }


class JournalledWriter:
    """Stores batches, each after naming its entities. The entry stays until `close`, and after a batch that failed.

    Threads may write at once if their batches have no entity in common.
    """

    def __init__(self, store: Store, command: str) -> None:
        self.name = store.name
        self._store, self._entry = store, Unfolded.new(store, command)
        self._naming = threading.Lock()
        self._unsettled: set[Entity] = set()
        self._is_named = False

    def write(self, items: Sequence[Item]) -> list[Reject]:
        entities = {(item.system, item.kind, item.id) for item in items if not isinstance(item, Reject)}
        with self._naming:
            self._unsettled |= entities
            self._entry.name(self._unsettled)
            self._is_named = True
        over_limit = self._store.ingest(items).over_limit
        with self._naming:
            self._unsettled -= entities
        return over_limit

    def close(self) -> None:
        if self._is_named and not self._unsettled:
            self._entry.remove()


def _is_running(pid: int) -> bool:
    try:
        os.kill(pid, 0)
    except OSError as error:
        return isinstance(error, PermissionError)
    return True
