"""Saying what was looked for and what exists, so that an empty answer is never taken for a good one."""

from __future__ import annotations

import difflib
from collections.abc import Sequence
from typing import Any

from lifecycle._base.message import Message, Question
from lifecycle._base.sql import named_queries
from lifecycle._base.text import clock, count

from .model import Request

SQL = named_queries("lifecycle.queries", "internal/report-notes.sql")

_MOST_LISTED = 8
_NO_EVENTS = Message(
    "The store holds no events yet. Try ", Question("demo"), ", ", Question("import"), " or ", Question("emit"), "."
)


def listing(names: Sequence[str], near: str = "") -> str:
    """A few of the names, those like `near` first."""
    ordered = list(dict.fromkeys([*difflib.get_close_matches(near[:200], names), *names]))
    return ", ".join(ordered[:_MOST_LISTED]) + (" and more" if len(ordered) > _MOST_LISTED else "")


def pool_hint(key: str) -> str:
    """For a key that nothing has, where a scheduler calls its pools so."""
    return f" A {key.lower()} is called a pool here." if key.lower() in ("partition", "queue", "label") else ""


def values(request: Request, query: str, **params: Any) -> list[str]:
    return [row["value"] for row in request.store.query(SQL[query], request.params | params).rows]


def empty_answer(request: Request, nothing: str) -> list[str]:
    nothing = "No group began" if request.kind == "group" else nothing
    notes, system = [f"{nothing}{_asked(request)}."], request.filters.system
    if chosen := request.records.values():
        first, last = min(one.first_event for one in chosen), max(one.as_of for one in chosen)
        names = f"{count(len(chosen), 'system')} ({listing(list(request.records))})"
        return [
            *notes,
            *_unknown_values(request),
            f"The store has events of {names} from {clock(first)} to {clock(last)}.",
        ]
    firsts = {row["system"]: row["first"] for row in request.store.query(SQL["first_events"]).rows}
    if not firsts:
        return [*notes, _NO_EVENTS]
    if system and system not in firsts:
        return [*notes, f"There is no system {system!r}. Systems: {listing(list(firsts), system)}."]
    return [*notes, f"The first event is stamped later, at {clock(firsts.get(system) or min(firsts.values()))}."]


def _asked(request: Request) -> str:
    filters = request.filters
    texts = {"system": filters.system, "pool": filters.pool, "name": filters.name, "group_id": filters.group_id}
    parts = [f"{key} {value!r}" for key, value in texts.items() if value]
    parts += [f"{key}={value!r}" for key, value in filters.attrs.items()]
    parts += [
        f"{key} {' or '.join(map(repr, wanted))}"
        for key in ("host", "outcome", "stage")
        if isinstance(wanted := request.params.get(key), list) and wanted
    ]
    times = {"since": filters.since, "until": filters.until}
    if request.instant:
        times = {"at": request.moment.now}
    when = "".join(f" {word} {clock(time)}" for word, time in times.items() if time)
    return (f" with {', '.join(parts)}" if parts else "") + when


def _unknown_values(request: Request) -> list[str]:
    filters, notes = request.filters, []
    wanted = [(column, "", getattr(filters, column)) for column in ("pool", "name", "group_id")]
    for column, key, value in [*wanted, *(("attr", key, value) for key, value in filters.attrs.items())]:
        params = {"column": column, "key": key, "wanted": value, "of_pools": column == "pool"}
        exists = SQL["has_kind_or_pool" if column == "pool" else "has_value"]
        if not value or request.store.value(exists, request.params | params):
            continue
        found = values(request, "values", **params)
        if key and not found:
            notes.append(
                f"Nothing has the key {key!r}. Keys of attrs: {listing(values(request, 'attr_keys'), key) or 'none'}."
                + pool_hint(key)
            )
        elif value not in found:
            notes.append(f"Nothing has the {key or column} {value!r}. There are: {listing(found, value) or 'none'}.")
    params = request.params | {"column": "kind", "wanted": request.kind}
    if request.kind == "group":
        notes.append("A group is the jobs that have one group_id.")
    elif request.kind and not request.store.value(SQL["has_kind_or_pool"], params):
        notes.append(f"No {request.kind} was ever reported{' in this system' if filters.system else ''}.")
    return notes
