"""Splitting a report's rows by keys.

A query takes them as the parameter `by`, and gives their values as one array, the column `by`.
"""

from __future__ import annotations

from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Any

from lifecycle._ask.coverage import systems
from lifecycle._base.errors import UsageError
from lifecycle._base.message import Param
from lifecycle._base.table import Table

from .explain import SQL, listing, values
from .model import Request

_PREFIX = "attrs."


def resolve(request: Request, columns: Sequence[str]) -> list[str]:
    """The keys as the queries take them: a column's name, or `attrs.KEY`."""
    keys = []
    for given in request.params["by"]:
        key = given.removeprefix(_PREFIX)
        if given in columns:
            keys.append(given)
        elif request.store.value(SQL["has_attr_key"], {"key": key}) or not systems(request.store, request.moment):
            keys.append(_PREFIX + key)
        else:
            raise UsageError(
                Param("by"),
                f": {given!r} is neither a column nor a key of attrs. Columns: {', '.join(columns)}. "
                f"Keys of attrs: {listing(values(request, 'attr_keys'), key) or 'none'}",
            )
    return list(dict.fromkeys(keys))


def spread(table: Table, keys: Sequence[str], columns: Sequence[str]) -> None:
    """Turn the column `by` into one for each key. A key of attrs keeps its prefix only where its name is taken."""
    taken = {*table.columns, *columns}
    names = []
    for key in keys:
        short = key.removeprefix(_PREFIX)
        names.append(key if short in taken or short.startswith(("_", _PREFIX)) else short)
    place = table.columns.index("by")
    table.columns[place : place + 1] = [name for name in names if name not in table.columns]
    for row in table.rows:
        row.update({name: _typed(key, text) for name, key, text in zip(names, keys, row.pop("by"), strict=True)})


def _typed(key: str, text: str) -> Any:
    if key in ("hour", "day"):
        return datetime.fromisoformat(text).replace(tzinfo=UTC)
    return int(text) if key in ("slots", "attempt") else text
