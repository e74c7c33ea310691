"""Saying what was looked for and what exists, so that an empty answer is never taken for a good one."""

from __future__ import annotations

import difflib
from collections.abc import Sequence
from typing import Any

from lifecycle._base.filters import Filters
from lifecycle._base.message import Caveat, Message, Param, Question
from lifecycle._base.sql import named_queries
from lifecycle._base.text import clock, count, duration

from .model import Request

SQL = named_queries("lifecycle.queries", "internal/report-notes.sql")

_MOST_LISTED = 8
_SILENT_S = 3600
_NO_EVENTS = Message(
    "The store holds no events yet. Try ", Question("demo"), ", ", Question("import"), " or ", Question("emit"), "."
)


def listing(names: Sequence[str], near: str = "") -> str:
    """A few of the names, those like `near` first."""
    ordered = list(dict.fromkeys([*difflib.get_close_matches(near[:200], names), *names]))
    return ", ".join(ordered[:_MOST_LISTED]) + (" and more" if len(ordered) > _MOST_LISTED else "")


def values(request: Request, query: str, **params: Any) -> list[str]:
    return [row["value"] for row in request.store.query(SQL[query], request.params | params).rows]


def systems(request: Request, system: str) -> list[dict[str, Any]]:
    """Each system with its `first_event` and `newest_event`."""
    return request.store.query(SQL["newest"], {"system": system}).rows


def note_silence(request: Request, names: set[str]) -> None:
    """Warn where an answer about an instant rests on events that stopped long before it."""
    for row in systems(request, request.filters.system):
        silent_s = (request.params["at"] - row["newest_event"]).total_seconds()
        if row["system"] in names and silent_s > _SILENT_S:
            request.notes.append(
                Caveat(
                    f"The newest event of {row['system']} is from {clock(row['newest_event'])}, {duration(silent_s)} "
                    "earlier. What was open then counts as still there; ",
                    Param("at"),
                    " asks about another instant.",
                )
            )


def empty_answer(request: Request, nothing: str) -> list[str]:
    filters = request.filters
    notes = [f"{nothing}{_asked(filters, request.params)}."]
    known = systems(request, "")
    if not known:
        return [*notes, _NO_EVENTS]
    chosen = [row for row in known if filters.system in ("", row["system"])]
    if not chosen:
        names = listing([row["system"] for row in known], filters.system)
        return [*notes, f"There is no system {filters.system!r}. Systems: {names}."]
    first, newest = min(row["first_event"] for row in chosen), max(row["newest_event"] for row in chosen)
    names = listing([row["system"] for row in chosen])
    held = f"The store has events of {count(len(chosen), 'system')} ({names}) from {clock(first)} to {clock(newest)}."
    return [*notes, *_unknown_values(request), held]


def _asked(filters: Filters, params: dict[str, Any]) -> str:
    texts = {"system": filters.system, "pool": filters.pool, "name": filters.name, "group_id": filters.group_id}
    parts = [f"{key} {value!r}" for key, value in texts.items() if value]
    parts += [f"{key}={value!r}" for key, value in filters.attrs.items()]
    times = {"since": filters.since, "until": filters.until}
    if params.get("instant"):
        times = {"at": params["at"]}
    when = "".join(f" {word} {clock(time)}" for word, time in times.items() if time)
    return (f" with {', '.join(parts)}" if parts else "") + when


def _unknown_values(request: Request) -> list[str]:
    filters, notes = request.filters, []
    wanted = [(column, "", getattr(filters, column)) for column in ("pool", "name", "group_id")]
    for column, key, value in [*wanted, *(("attr", key, value) for key, value in filters.attrs.items())]:
        params = {"column": column, "key": key, "wanted": value, "of_pools": column == "pool"}
        if not value or request.store.value(SQL["has_value"], request.params | params):
            continue
        found = values(request, "values", **params)
        if key and not found:
            notes.append(
                f"Nothing has the key {key!r}. Keys of attrs: {listing(values(request, 'attr_keys'), key) or 'none'}."
            )
        elif value not in found:
            notes.append(f"Nothing has the {key or column} {value!r}. There are: {listing(found, value) or 'none'}.")
    params = request.params | {"column": "kind", "key": "", "wanted": request.kind}
    if request.kind and not request.store.value(SQL["has_value"], params):
        notes.append(f"No {request.kind} was ever reported{' in this system' if filters.system else ''}.")
    return notes
