"""What outlives a command: the store's events, and the files under `watch/` in the home."""

from __future__ import annotations

import json
import os
from collections.abc import Callable, Sequence
from hashlib import sha256
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import quote

from lifecycle._base.errors import LifecycleError, Unavailable
from lifecycle._base.settings import Settings
from lifecycle._base.sql import named_queries
from lifecycle.events import Event

from .context import Context
from .periods import Interval

if TYPE_CHECKING:
    from lifecycle._store import Store

_SQL = named_queries("lifecycle.queries", "internal/collect.sql")


def system_folder(home: Path, system: str) -> Path:
    """Where a system's watchers keep their state. `forget` removes it."""
    name = quote(system, safe="", errors="backslashreplace")
    if not name.strip("."):
        name = name.replace(".", "%2E")
    if len(name) > 255:
        name = f"{name[:200]}-{sha256(name.encode()).hexdigest()[:16]}"
    return home / "watch" / name


def state_file(settings: Settings, system: str, name: str, target: str = "") -> Path:
    """Each destination has its own, since what one has been sent says nothing about another."""
    destination = settings.topic if settings.kafka else (settings.clickhouse or "").rpartition("@")[2]
    digest = sha256(json.dumps([destination, target]).encode()).hexdigest()[:12]
    return system_folder(settings.home, system) / f"{quote(name, safe='')}-{digest}.json"


def load(path: Path) -> dict[str, Any]:
    try:
        content = json.loads(path.read_bytes())
    except FileNotFoundError:
        return {}
    except ValueError:
        content = None
    if not isinstance(content, dict):
        raise LifecycleError(f"{path} is damaged. Remove it to start afresh; events that repeat count once")
    return content


def save(path: Path, content: dict[str, Any]) -> None:
    """All of it or none, even if the machine stops."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_suffix(f".{os.getpid()}.new")
    try:
        with draft.open("w") as file:
            json.dump(content, file)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


class Memory:
    """Answers a context's questions from the store, which it opens at the first one and never creates."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._store: Store | None = None
        self._written: Callable[[Sequence[str] | None], None] = lambda _: None

    def serve(self, context: Context, written: Callable[[Sequence[str] | None], None] = lambda _: None) -> None:
        """`written` waits for the writes under way that have any of these ids, or for all."""
        self._written = written
        context._find_events = self.events
        context._find_clusters = self._clusters
        context._find_open_jobs = self._open_jobs

    def open(self) -> None:
        """Call before writing to a new store. Opened later, it would fold the last batch again, as one cut off."""
        self._existing_store()

    def close(self) -> None:
        if self._store is not None:
            self._store.close()

    def events(self, system: str, kind: str, ids: Sequence[str]) -> list[Event]:
        self._written(ids)
        store = self._existing_store()
        histories = store.histories((system, kind, id) for id in ids if "\0" not in id) if store else ()
        return [event for _, events in histories for event in events]

    def left_out(self, system: str, reach: Interval) -> list[tuple[str, int]]:
        """One of the ids that ran again with no `attempt` in this period, and how many events the fold leaves out."""
        store, (since, until) = self._existing_store(), (time.strftime("%F %T.%f") for time in reach)
        if not store or not store.value(_SQL["has_left_out"], {"system": system}):
            return []
        rows = store.query(_SQL["left_out"], {"system": system, "since": since, "until": until}).rows
        return [(row["first_id"], row["events"]) for row in rows]

    def has_stated_and_jobs(self, system: str) -> tuple[bool, bool]:
        """Whether the system has stated any period, and whether it has any job."""
        store = self._existing_store()
        rows = store.query(_SQL["has_stated_and_jobs"], {"system": system}).rows if store else []
        return (bool(rows[0]["has_stated"]), bool(rows[0]["has_jobs"])) if rows else (False, False)

    def note_clusters(self, context: Context) -> None:
        """What goes to Kafka reaches the store later, or a store that we cannot ask. So remember it here too."""
        if self._settings.kafka and context._clusters:
            path = state_file(self._settings, context.system, "clusters")
            known = load(path)
            if not context._clusters <= known.keys():
                save(path, known | dict.fromkeys(context._clusters))

    def _clusters(self, system: str) -> list[str]:
        self._written(None)
        noted = list(load(state_file(self._settings, system, "clusters"))) if self._settings.kafka else []
        try:
            store = self._existing_store()
            rows = store.query(_SQL["clusters"], {"system": system}).rows if store else []
        except Unavailable:
            if not noted:
                raise
            rows = []
        return noted + [row["cluster"] for row in rows]

    def _open_jobs(self, system: str) -> list[str]:
        self._written(None)
        store = self._existing_store()
        return [row["id"] for row in store.query(_SQL["open_jobs"], {"system": system}).rows] if store else []

    def _existing_store(self) -> Store | None:
        if self._store is None and (self._settings.clickhouse or (self._settings.home / "store").exists()):
            from lifecycle._store import connect

            self._store = connect(self._settings)
        return self._store
