"""From what a user typed to an entity, a pool or a system."""

from __future__ import annotations

import difflib
from collections.abc import Sequence
from datetime import datetime
from typing import TYPE_CHECKING, Any, get_args

from lifecycle._base.errors import NotFound, UsageError
from lifecycle._base.message import Message, Param
from lifecycle._base.sql import named_queries
from lifecycle._base.table import Table
from lifecycle._base.text import clock, printable
from lifecycle._base.vocabulary import Kind

from . import coverage
from .coverage import EPOCH, Moment, bind

if TYPE_CHECKING:
    from lifecycle._store import Database, Entity, Store

KINDS: tuple[str, ...] = get_args(Kind)

_SQL = named_queries("lifecycle.queries", "internal/lookup.sql")
_SUGGESTIONS = 5
_EMPTY = "the store holds no events yet"
# Longer than any id or name, and still short enough to bind.
_MAX_TEXT = 4097


class Ambiguous(UsageError):
    """Several entities or pools have the id. `candidates` lists them."""

    def __init__(self, message: str, candidates: list[Entity]) -> None:
        super().__init__(message)
        self.candidates = candidates


def is_attr_key(store: Database, key: str, since: datetime | None) -> bool:
    """Whether anything has it. It looks from `since` on first, since a long history before that may lack it."""
    starts = dict.fromkeys((since or EPOCH, EPOCH))
    return any(store.value(_SQL["has_attr_key"], {"key": key, "since": start}) for start in starts)


def find_entity(
    store: Store, id: str, system: str | None = None, kind: str | None = None, *, moment: Moment | None = None
) -> Entity:
    """The one entity with this id. Raises NotFound, with near ids, or Ambiguous."""
    entity = known_entity(store, id, system, kind, moment=moment)
    if entity is None:
        raise NotFound(not_found(store, id, system, kind))
    return entity


def known_entity(
    store: Store, id: str, system: str | None = None, kind: str | None = None, *, moment: Moment | None = None
) -> Entity | None:
    """Like `find_entity`, but None where there is none, which costs no scan. With no `kind`, a job goes first."""
    found = _exact(store, id, system, kind, moment)
    found = [entity for entity in found if entity[1] == "job"] or found
    if len(found) > 1:
        systems, kinds, _ = (sorted(set(part)) for part in zip(*found, strict=True))
        if len(systems) > 1:
            raise Ambiguous(choose(f"{quoted(id)} is in the systems {listed(systems)}", "system"), found)
        raise Ambiguous(choose(f"{quoted(id)} is of the kinds {listed(kinds)}", "kind"), found)
    return found[0] if found else None


def not_found(store: Store, id: str, system: str | None, kind: str | None) -> str:
    """Says what was looked for, and what there is instead."""
    missing = f"{'no ' + kind if kind else 'nothing'} has the id {quoted(id)}"
    missing += f" in the system {quoted(system)}" if system else ""
    systems = _systems(store)
    if not systems:
        return f"{missing}: {_EMPTY}"
    if elsewhere := _exact(store, id, None, None, None):
        return f"{missing}. There is: {listed([describe(entity) for entity in elsewhere])}"
    if system and system not in systems:
        return f"{missing}. The systems are: {listed(systems)}"
    near = list(dict.fromkeys(entity[2] for entity in _near(store, id, system, kind, _SUGGESTIONS)))
    pruned = pruned_aside(store, system)
    return f"{missing}{pruned}. Did you mean: {listed(near)}?" if near else f"{missing}, or one like it{pruned}"


def pruned_aside(store: Store, system: str | None) -> str:
    """For a message that something is not there."""
    known = coverage.systems(store, Moment.of()).values()
    cut = max((each.pruned for each in known if each.system == (system or each.system)), default=EPOCH)
    return f" (history before {clock(cut)} was pruned)" if cut > EPOCH else ""


def search(
    store: Store,
    text: str,
    system: str | None = None,
    kind: str | None = None,
    limit: int = 50,
    *,
    moment: Moment | None = None,
) -> Table:
    """The newest attempt of each entity whose id is near `text`, or whose id or name holds it; best first."""
    entities = _near(store, text, system, kind, limit)
    params = {"kinds": _kinds(kind), "ids": [entity[2] for entity in entities]}
    table = store.query(*bind(store, moment or Moment.of(), _SQL["newest_attempts"], params))
    rows = {(row["system"], row["kind"], row["id"]): row for row in table.rows}
    return Table(table.columns, [rows[entity] for entity in entities if entity in rows], {"seconds": "seconds"})


def namesakes(store: Store, entity: Entity, moment: Moment) -> list[str]:
    """The ids under which the other jobs are stored to which the scheduler gave this job's id."""
    system, kind, id = entity
    params = {"system": system, "id": id, "at": moment.cutoff}
    return [row["id"] for row in store.query(_SQL["namesakes"], params).rows] if kind == "job" else []


def find_pool(store: Store, pool: str, system: str | None = None, *, moment: Moment | None = None) -> str:
    """The system of the one pool with this name. Raises NotFound or Ambiguous."""
    pools = store.query(_SQL["pools"], {"system": system or ""}).rows
    systems: list[str] = [row["system"] for row in _begun([row for row in pools if row["pool"] == pool], moment)]
    if len(systems) > 1:
        message = f"the pool {quoted(pool)} is in the systems {listed(systems)}"
        raise Ambiguous(choose(message, "system"), [(name, "pool", pool) for name in systems])
    if systems:
        return systems[0]
    missing = f"there is no pool {quoted(pool)}" + (f" in the system {quoted(system)}" if system else "")
    names = sorted({row["pool"] for row in pools} - {""})
    if near := difflib.get_close_matches(pool[:_MAX_TEXT], names, _SUGGESTIONS):
        raise NotFound(f"{missing}. Did you mean: {listed(near)}?")
    if names:
        raise NotFound(f"{missing}. The pools are: {listed(names)}")
    known = _systems(store)
    raise NotFound(f"{missing}, nor any other. The systems are: {listed(known)}" if known else f"{missing}: {_EMPTY}")


def find_system(store: Store, system: str) -> None:
    """Raises NotFound unless the system has an event."""
    if system not in (known := _systems(store)):
        raise NotFound(f"there is no system {quoted(system)}. The systems are: {listed(known) or 'none yet'}")


def choose(fault: str, param: str) -> Message:
    return Message(f"{fault}: choose one with ", Param(param))


def describe(entity: Entity) -> str:
    system, kind, id = entity
    return printable(f"{kind} {id} of {system}")


def quoted(text: str) -> str:
    return f"'{printable(text[:200])}'"


def listed(texts: Sequence[str], most: int = 10, between: str = ", ") -> str:
    more = f" and {len(texts) - most:,} more" if len(texts) > most else ""
    return printable(between.join(texts[:most])) + more


def _systems(store: Store) -> list[str]:
    return [row["system"] for row in store.query(_SQL["systems"]).rows]


def _kinds(kind: str | None) -> list[str]:
    return [kind] if kind else list(KINDS)


def _exact(store: Store, id: str, system: str | None, kind: str | None, moment: Moment | None) -> list[Entity]:
    rows = store.query(_SQL["exact"], {"id": id[:_MAX_TEXT], "system": system or "", "kinds": _kinds(kind)}).rows
    return [(row["system"], row["kind"], id) for row in _begun(rows, moment)]


def _begun(rows: list[dict[str, Any]], moment: Moment | None) -> list[dict[str, Any]]:
    """Those that had an event by then, if any had. So a later one of the same name makes no question ambiguous."""
    return [row for row in rows if moment and row["first_event"] <= moment.cutoff] or rows


def _near(store: Store, text: str, system: str | None, kind: str | None, limit: int) -> list[Entity]:
    text = text.strip()[:_MAX_TEXT]
    if not text:
        return []
    rows = store.query(_SQL["near"], {"text": text, "system": system or "", "kinds": _kinds(kind), "limit": limit}).rows
    return [(row["system"], row["kind"], row["id"]) for row in rows]
