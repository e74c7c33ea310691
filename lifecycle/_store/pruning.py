"""Removing old history.

An entity goes whole or not at all, since the version of its rows is its number of events. What will go is listed in
the table `_pruning`, and the archive and the deletions both follow that list. Before the first deletion each system
gets a note `pruned`, which takes that time out of its coverage. The archive ends with a note `restored` to undo it.
"""

from __future__ import annotations

import contextlib
import math
import time
import uuid
from collections.abc import Callable, Iterator
from datetime import datetime, timedelta
from typing import Any, NamedTuple

from lifecycle._base.errors import LifecycleError, Unavailable
from lifecycle._base.sql import named_queries
from lifecycle._base.text import count, rfc3339
from lifecycle._base.vocabulary import KINDS_WITH_ATTEMPTS
from lifecycle._wire.rejects import to_line
from lifecycle.events import Event

from . import database, maintenance
from .deleting import delete, require_room_to_delete
from .histories import Entity, read_lines
from .journal import Entry
from .schema import CHANGES
from .store import Store

SQL = named_queries("lifecycle.queries", "internal/pruning.sql")

MARK = "pruned"
"""The key of `_state` whose value changes whenever events have been deleted."""

_ATTEMPTS = "_attempts_by_day"
# A deletion holds the keys that it looks for in memory, and writes the table anew.
_KEYS_PER_DELETION = 3_000_000
_PER_REFOLD = 20_000


class Removal(NamedTuple):
    """What a pruning removes."""

    events: dict[str, int]
    """By system."""
    entities: dict[str, dict[str, int]]
    """By system and kind. For the kind `pool` it counts notes."""
    rejects: int

    def __bool__(self) -> bool:
        return bool(self.events or self.rejects)

    def lines(self) -> list[str]:
        systems = [f"{system}: {self._of(system)}" for system in self.events]
        return systems + [count(self.rejects, "reject")] * bool(self.rejects)

    def _of(self, system: str) -> str:
        found = self.entities[system]
        nouns = {kind: kind for kind in KINDS_WITH_ATTEMPTS} | {"pool": "pool note"}
        kinds = ", ".join(count(found[kind], noun) for kind, noun in nouns.items() if found.get(kind))
        return f"{kinds} ({count(self.events[system], 'event')})"


def removable(store: Store, cut: datetime, system: str = "") -> Removal:
    """What `prune` would remove. This writes nothing."""
    return _count(store, "removable", {"cut": cut, "system": system})


def prune(
    store: Store, cut: datetime, system: str = "", archive: Callable[[Iterator[bytes]], object] | None = None
) -> Removal:
    """Remove what was over before `cut`. `archive` gets its lines first, and must have made them safe when it returns.

    Nothing is removed if it raises. Once the removal has begun, the next command finishes it if this one cannot.
    """
    entry = Entry(store, "prune", uuid.uuid4().hex, cut=cut.isoformat(), system=system)
    params = _params(entry)
    try:
        _require_room(store)
        entry.write()
        _take_turn(store, entry)
        store.raw(SQL["list"].replace("$rows", SQL["removable"]), params)
        if not (removal := _count(store, "listed", params)):
            return removal
        notes = _notes(store, cut, removal)
        if archive:
            archive(_lines(store, entry, removal, notes))
            if _count(store, "listed", params).events != removal.events:
                raise LifecycleError("this prune was silent for so long that another command gave it up: run it again")
        _require_room(store)
        entities = sum(sum(by_kind.values()) for by_kind in removal.entities.values())
        entry.write(notes=notes, events=sum(removal.events.values()), entities=entities)
    finally:
        if "by" in entry.details and not has_begun(entry):
            with contextlib.suppress(LifecycleError):
                finish(store, entry)
    try:
        finish(store, entry)
    except Unavailable as error:
        raise Unavailable(f"{error}. The history is partly pruned, and the next command will finish that") from None
    return removal


def has_begun(entry: Entry) -> bool:
    return "notes" in entry.details


def finish(store: Store, entry: Entry) -> None:
    """Carry a pruning through if it has begun, and else give it up."""
    if has_begun(entry):
        params = _params(entry) | {"systems": [note["system"] for note in entry.details["notes"]]}
        if not entry.details.get("events_are_gone"):
            store.insert_lines("_events", ["line"], _note_lines(entry.details["notes"], "pruned"), "LineAsString")
            for share in _shares(entry, "events"):
                for table in ("_events", "_notes"):
                    delete(store, "delete_listed_events", table, params | share)
            store.remember(MARK, uuid.uuid4().hex)
            entry.write(events_are_gone=True)
        for share in _shares(entry, "entities"):
            _delete_entities(store, params | share)
        delete(store, "delete_old_periods", "_stated_periods", params)
        delete(store, "delete_old_activity", "_activity", params)
        store.raw(CHANGES["restore_activity"].replace("$entities", SQL["old_hours"]), params)
        delete(store, "delete_old_rejects", "_rejects", params)
    store.raw(CHANGES["drop_listed"], _params(entry))
    entry.remove()


def is_left_over(entry: Entry) -> bool:
    """Whether nobody is at work on it. One process makes one pruning at a time."""
    return entry.is_abandoned or entry.is_ours


class Guard:
    """For a writer. It may have read an entity's events just before they were pruned, and write its rows just after.

    Those rows would outrank all later ones. So where a pruning has come between, the writer looks for such rows.
    """

    def __init__(self, store: Store, mark: str) -> None:
        self._store, self._mark = store, mark

    @contextlib.contextmanager
    def __call__(self) -> Iterator[None]:
        before, started = self._mark, time.monotonic()
        yield
        if (mark := self._store.value(SQL["mark"])) != before:
            found = self._store.query(SQL["from_pruned_events"], {"within_s": int(time.monotonic() - started) + 60})
            maintenance.replace_rows(self._store, _entities(found.rows), "prune")
            self._mark = mark


def _params(entry: Entry) -> dict[str, Any]:
    return {
        "run": entry.subject,
        "cut": datetime.fromisoformat(entry.details["cut"]),
        "system": entry.details["system"],
    }


def _require_room(store: Store) -> None:
    for table in maintenance.OF_A_SYSTEM:
        require_room_to_delete(store, table)


def _take_turn(store: Store, own: Entry) -> None:
    """Each writes its entry before it looks for the others', so two never go on at once."""
    for entry in Entry.all(store, store.query(database.SQL["state"]).rows[0]["state"], "prune"):
        if entry.subject == own.subject:
            continue
        if not is_left_over(entry):
            host, pid, _ = entry.details["by"]
            raise Unavailable(f"process {pid} on {host} is pruning {store.name}: try again when it has finished")
        finish(store, entry)


def _count(store: Store, rows: str, params: dict[str, Any]) -> Removal:
    found = store.query(SQL["counts"].replace("$rows", SQL[rows]), params).rows
    events, entities = ({row["system"]: row[column] for row in found} for column in ("events", "by_kind"))
    going = [entity for row in found for entity in row["large"]]
    return Removal(events, entities, store.value(SQL["old_rejects"], params | {"going": going}))


def _notes(store: Store, cut: datetime, removal: Removal) -> list[dict[str, Any]]:
    """Each is stamped like its system's newest event before the cut, so it keeps that sign of life and adds none.

    It reaches no further than the records do, so that later ones can still be imported as covered.
    """
    return [
        {
            "system": row["system"],
            "time": rfc3339(row["newest_before"]),
            "value": row["last_number"] + 1,
            "attrs": {"until": rfc3339(min(cut, row["records_end"] + timedelta(microseconds=1)))},
        }
        for row in store.query(SQL["reach"], {"cut": cut}).rows
        if row["system"] in removal.events
    ]


def _note_lines(notes: list[dict[str, Any]], name: str) -> list[bytes]:
    return [Event(kind="pool", id="*", note=name, **fields).canonical() for fields in notes]


def _lines(store: Store, entry: Entry, removal: Removal, notes: list[dict[str, Any]]) -> Iterator[bytes]:
    """All that is listed, and with it the older notes of pools and the older rejects that stay."""
    params = _params(entry)
    for system, by_kind in removal.entities.items():
        for kind in sorted(by_kind):
            page = {"system": system, "kind": kind, "after": ""}
            while rows := store.query(SQL["next_listed"], params | page).rows:
                entities = [(system, kind, row["id"]) for row in rows]
                if kind == "pool":
                    for pool in entities:
                        yield from maintenance.pool_notes(store, pool, None, params["cut"])
                else:
                    yield from read_lines(store, entities)
                page["after"] = rows[-1]["id"]
                entry.write()
    yield from (to_line(reject) for _, reject in maintenance.stored_rejects(store, params["system"], params["cut"]))
    # Last, so that an import that is cut short leaves the time uncovered.
    yield from _note_lines(notes, "restored")


def _shares(entry: Entry, keys: str) -> Iterator[dict[str, int]]:
    shares = math.ceil(entry.details[keys] / _KEYS_PER_DELETION)
    for share in range(shares):
        entry.write()
        yield {"shares": shares, "share": share}


def _delete_entities(store: Store, params: dict[str, Any]) -> None:
    # Parts are written one by one, and an attempt's earlier row must not come to light when its last one has gone.
    delete(store, "delete_listed_while_open", _ATTEMPTS, params)
    for table in maintenance.OF_AN_ENTITY:
        delete(store, "delete_listed_entities", table, params)
    again = _entities(store.query(SQL["heard_of_again"], params).rows)
    for start in range(0, len(again), _PER_REFOLD):
        store.refold(set(again[start : start + _PER_REFOLD]))


def _entities(rows: list[dict[str, Any]]) -> list[Entity]:
    return [(row["system"], row["kind"], row["id"]) for row in rows]
