"""Splitting a report's rows by keys.

A query takes them as the parameter `by`, and gives their values as one array, the column `by`, as in the view `_keyed`.
"""

from __future__ import annotations

import re
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta, tzinfo
from typing import Any

from lifecycle._ask.coverage import systems
from lifecycle._ask.lookup import is_attr_key
from lifecycle._base.errors import UsageError
from lifecycle._base.message import Param
from lifecycle._base.table import Table
from lifecycle._base.text import parse_time

from .explain import listing, pool_hint, values
from .model import Request

_PREFIX = "attrs."
WEEKDAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")
_FEW_VALUES: dict[str, Sequence[int]] = {
    "weekday": range(1, 8),
    "hour_of_day": range(24),
    "size": [4**power for power in range(17)],
}


def resolve(request: Request, columns: Sequence[str]) -> list[str]:
    """The keys as the queries take them: a column's name, or `attrs.KEY`."""
    keys, store = [], request.store
    for given in request.params["by"]:
        key = given.removeprefix(_PREFIX)
        if given in columns:
            keys.append(given)
        elif is_attr_key(store, key, request.filters.since) or not systems(store, request.moment):
            keys.append(_PREFIX + key)
        else:
            raise UsageError(
                Param("by"),
                f": {given!r} is neither a column nor a key of attrs.{pool_hint(key)} Columns: {', '.join(columns)}. "
                f"Keys of attrs: {listing(values(request, 'attr_keys'), key) or 'none'}",
            )
    return list(dict.fromkeys(keys))


def spread(table: Table, keys: Sequence[str], columns: Sequence[str], zone: tzinfo) -> None:
    """Turn the column `by` into one for each key. A key of attrs keeps its prefix only where its name is taken."""
    taken = {*table.columns, *columns}
    names = []
    for key in keys:
        short = key.removeprefix(_PREFIX)
        names.append(key if short in taken or short.startswith(("_", _PREFIX)) else short)
    place = table.columns.index("by")
    table.columns[place : place + 1] = [name for name in names if name not in table.columns]
    for row in table.rows:
        texts = zip(names, keys, row.pop("by"), strict=True)
        row.update({name: typed(key, text, zone) for name, key, text in texts})


def calendar_text(key: str, time: datetime, zone: tzinfo) -> str:
    """What the column `by` holds for a key of the calendar, where an attempt began at this time."""
    local = time.astimezone(zone)
    values = {
        "hour": int(time.timestamp()) - local.minute * 60 - local.second,
        "day": local.date(),
        "week": local.date() - timedelta(days=local.weekday()),
        "month": local.date().replace(day=1),
        "weekday": local.isoweekday(),
        "hour_of_day": local.hour,
    }
    return str(values[key])


def text_of(key: str, given: str, zone: tzinfo) -> str:
    """What the column `by` holds for a value as people type it: Monday, 5-16, 2026-03. Raises ValueError."""
    if key in ("hour", "day", "week", "month"):
        given += "-01" if re.fullmatch(r"\d{4}-\d\d", given) else ""
        return calendar_text(key, parse_time(given, datetime.now(UTC)), zone)
    if key not in _FEW_VALUES:
        return given
    texts = {str(typed(key, str(number), zone)): str(number) for number in _FEW_VALUES[key]}
    if given.capitalize() not in texts:
        raise ValueError(f"{given!r} is not one of {listing(list(texts))}")
    return texts[given.capitalize()]


def typed(key: str, text: str, zone: tzinfo) -> Any:
    if key == "hour":
        return datetime.fromtimestamp(int(text), UTC)
    if key in ("day", "week", "month"):
        return datetime.fromisoformat(text).replace(tzinfo=zone).astimezone(UTC)
    if key == "weekday":
        return WEEKDAYS[int(text) - 1]
    if key == "size":
        return f"{int(text) // 4 + 1}-{text}" if int(text) > 1 else text
    return int(text) if key in ("slots", "attempt", "hour_of_day") else text
