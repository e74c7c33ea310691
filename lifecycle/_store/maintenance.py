"""Work on the whole store: dump, rebuild and forget. Each goes a page at a time, and is safe to run again."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator
from datetime import UTC, datetime
from itertools import groupby
from typing import Any, NamedTuple

from lifecycle._base.errors import Unavailable
from lifecycle._base.sql import named_queries
from lifecycle._base.vocabulary import LATEST
from lifecycle._wire.rejects import Reject, from_line
from lifecycle.events import Event

from .deleting import delete, require_room_to_delete
from .histories import Entity, entity_filter, read_lines
from .journal import Entry, Unfolded
from .schema import CHANGES
from .store import Store

SQL = named_queries("lifecycle.queries", "internal/maintenance.sql")

# The tables whose rows each have an entity's system, kind and id. Any other needs a step of its own in pruning.py.
OF_AN_ENTITY = ("_attempts_by_day", "_exported", "_large_entities", "_checkpoints")
_FOLLOWING_FROM_EVENTS = (*OF_AN_ENTITY, "_activity", "_notes", "_stated_periods")
# The truth first, so that what an interrupted run leaves behind can never be folded into rows again.
OF_A_SYSTEM = ("_events", "_rejects", *_FOLLOWING_FROM_EVENTS)
# These fill the tables that an insert into `_events` feeds.
_RESTORING = ("restore_activity", "restore_notes")
_PAGE_BYTES = 32 * 2**20
_PER_MUTATION = 100


class Rebuilt(NamedTuple):
    entities: int
    recovered: int
    """Rejects that are valid events now."""


def systems(store: Store) -> list[dict[str, Any]]:
    """Each system, with the times of its first and newest event."""
    return store.query(SQL["systems"]).rows


def totals(store: Store, system: str = "") -> dict[str, int]:
    return store.query(SQL["totals"], {"system": system}).rows[0]


def dump_events(store: Store, system: str, since: datetime | None, until: datetime | None) -> Iterator[bytes]:
    """Canonical lines. A period selects whole entities, since half a history would fold into wrong numbers.

    `since` keeps those that are open or have an event from then on; `until` keeps the others.
    """
    for page in _entity_pages(store, system):
        if page[0][1] == "pool":
            for pool in page:
                yield from pool_notes(store, pool, since, until)
            continue
        for time, wanted in ((since, True), (until, False)):
            if time is not None and page:
                current = {
                    row["id"] for row in store.query(entity_filter(SQL["current_ids"], page), {"time": time}).rows
                }
                page = [entity for entity in page if (entity[2] in current) == wanted]
        yield from read_lines(store, page)


def stored_rejects(store: Store, system: str = "", before: datetime = LATEST) -> Iterator[tuple[int, Reject]]:
    """Each reject, after the digest of its bytes."""
    limit = max(1, min(20_000, _PAGE_BYTES // (store.value(SQL["largest_reject"]) + 1)))
    after: dict[str, Any] = {"after_system": "", "after_origin": "", "after_digest": 0}
    while rows := store.query(SQL["next_rejects"], {"system": system, "before": before, "limit": limit, **after}).rows:
        for row in rows:
            yield row["digest"], Reject(bytes.fromhex(row["data"]), row["origin"], row["cause"], row["system"])
        after = {f"after_{name}": rows[-1][name] for name in ("system", "origin", "digest")}


def rebuild(store: Store, advance: Callable[[int], None] = lambda _: None) -> Rebuilt:
    """Try the rejects again, and fold every entity anew. The tables stay whole and readable meanwhile."""
    entry = Entry(store, "rebuild", retry_rejects=True)
    try:
        return fold_anew(store, entry, advance)
    except KeyboardInterrupt:
        entry.remove()
        raise


def fold_anew(store: Store, entry: Entry, advance: Callable[[int], None] = lambda _: None) -> Rebuilt:
    """From where the entry says that it had come to. What was exported stays on record, so no span is sent again."""
    entities = recovered = 0
    if "started" not in entry.details:
        entry.write()
        for row in store.query(SQL["systems_without_events"]).rows:
            for table in _FOLLOWING_FROM_EVENTS:
                delete(store, "delete_system", table, row)
        if entry.details.get("retry_rejects"):
            recovered = _retry_rejects(store)
        entry.write(started=store.value(SQL["now"]).isoformat(), after=("", "", ""))
    for page in _entity_pages(store, "", tuple(entry.details["after"])):
        if page[0][1] != "pool":
            with store.around_writing():
                entities += store.refold(set(page))
            entry.write(after=page[-1])
            advance(len(page))
    # Rows that the fold did not replace have no events behind them, or claim more than there are.
    stale = store.query(SQL["not_refolded"], {"time": datetime.fromisoformat(entry.details["started"])}).rows
    replace_rows(store, [(row["system"], row["kind"], row["id"]) for row in stale], "rebuild")
    for change in _RESTORING:
        store.raw(CHANGES[change].replace("$entities", "1"))
    entry.remove()
    return Rebuilt(entities, recovered)


def settle(store: Store, entities: Collection[Entity]) -> None:
    """Make all that follows from these entities' events agree with them."""
    if entities:
        with store.around_writing():
            store.refold({entity for entity in entities if entity[1] != "pool"})
        for change in _RESTORING:
            store.raw(entity_filter(CHANGES[change], entities))


def forget(store: Store, system: str, begun: Callable[[], object] = lambda: None) -> None:
    """Once it has `begun`, the next command finishes it if this one cannot."""
    for table in OF_A_SYSTEM:
        require_room_to_delete(store, table)
    entry = Entry(store, "forget", system)
    entry.write()
    begun()
    try:
        finish_forgetting(store, entry)
    except Unavailable as error:
        raise Unavailable(f"{error}. The system is partly removed, and the next command will finish that") from None


def finish_forgetting(store: Store, entry: Entry) -> None:
    for table in OF_A_SYSTEM:
        delete(store, "delete_system", table, {"system": entry.subject})
    entry.remove()


def replace_rows(store: Store, stale: Collection[Entity], command: str) -> None:
    """Fold these entities anew, even if their stored rows have a higher version."""
    entry = Unfolded.new(store, command)
    for (system, kind), group in groupby(sorted(stale), key=lambda entity: entity[:2]):
        for part in _slices(list(group), _PER_MUTATION):
            entry.name(part)
            ids = [entity[2] for entity in part]
            delete(store, "delete_attempts", "_attempts_by_day", {"system": system, "kind": kind, "ids": ids})
            store.refold(set(part))
    if stale:
        entry.remove()


def _entity_pages(store: Store, system: str, past: Entity = ("", "", "")) -> Iterator[list[Entity]]:
    """Each page is of one system and one kind."""
    for group in store.query(SQL["systems_and_kinds"], {"system": system}).rows:
        if (place := (group["system"], group["kind"])) < past[:2]:
            continue
        after = past[2] if place == past[:2] else ""
        while rows := store.query(SQL["next_ids"], {**group, "after": after}).rows:
            yield [(*place, row["id"]) for row in rows]
            after = rows[-1]["id"]


def pool_notes(store: Store, pool: Entity, since: datetime | None, until: datetime | None) -> Iterator[bytes]:
    params = {"system": pool[0], "id": pool[2], "time": since or datetime.fromtimestamp(0, UTC), "digest": 0}
    if since is not None:
        yield from (row["line"].encode() for row in store.query(SQL["standing_pool_notes"], params).rows)
    while rows := store.query(SQL["next_pool_notes"], params).rows:
        yield from (row["line"].encode() for row in rows if until is None or row["time"] < until)
        if until is not None and rows[-1]["time"] >= until:
            return
        params |= {"time": rows[-1]["time"], "digest": rows[-1]["digest"]}


def _retry_rejects(store: Store) -> int:
    valid: dict[int, Event] = {}
    recovered: list[int] = []

    def store_valid() -> None:
        again = {reject.data for reject in store.ingest(valid.values()).over_limit}
        recovered.extend(digest for digest, event in valid.items() if event.canonical() not in again)
        valid.clear()

    for digest, reject in stored_rejects(store):
        item = from_line(reject.data, reject.origin)
        if isinstance(item, Event) and _fits(item):
            valid[digest] = item
        if len(valid) >= 20_000:
            store_valid()
    store_valid()
    for part in _slices(recovered, 50 * _PER_MUTATION):
        delete(store, "delete_rejects", "_rejects", {"digests": part})
    return len(recovered)


def _fits(event: Event) -> bool:
    try:
        event.canonical()
    except ValueError:
        return False
    return True


def _slices(items: list[Any], size: int) -> Iterator[list[Any]]:
    return (items[start : start + size] for start in range(0, len(items), size))
