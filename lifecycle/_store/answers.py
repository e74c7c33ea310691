"""From ClickHouse's JSON to a Table."""

from __future__ import annotations

import re
from datetime import UTC, datetime, tzinfo
from typing import Any

import msgspec
from clickhouse_connect.datatypes.container import Array, Map, Tuple
from clickhouse_connect.datatypes.registry import get_from_name
from clickhouse_connect.datatypes.temporal import DateTimeBase

from lifecycle._base.table import Table

from .connection import QueryError

_TIME_COLUMN = re.compile(r"(LowCardinality\(|Nullable\(|SimpleAggregateFunction\(\w+, )*DateTime")


def to_table(output: bytes, local_zone: tzinfo | None) -> Table:
    """`local_zone` is the server's, if it could not be told to write times in UTC."""
    try:
        answer = msgspec.json.decode(output)
        columns, data = [column["name"] for column in answer["meta"]], answer["data"]
    except (ValueError, KeyError, TypeError):
        raise QueryError("the statement gave no table: it must be one SELECT, with no FORMAT clause", None) from None
    for index, column in enumerate(answer["meta"]):
        if local_zone and "DateTime" in column["type"]:
            type_ = get_from_name(column["type"])
            for row in data:
                row[index] = _in_utc(row[index], type_, local_zone)
        if _TIME_COLUMN.match(column["type"]):
            for row in data:
                if row[index] is not None:
                    row[index] = datetime.fromisoformat(row[index])
    for place, row in enumerate(data):  # In place, so that a long answer is not held twice.
        data[place] = dict(zip(columns, row, strict=True))
    return Table(columns, data, types={column["name"]: column["type"] for column in answer["meta"]})


def _in_utc(value: Any, type_: Any, zone: tzinfo) -> Any:
    """The value, with each time in it as RFC 3339 text."""
    type_ = type_ if isinstance(type_, Array) else getattr(type_, "element_type", type_)  # SimpleAggregateFunction
    if value is None:
        return None
    if isinstance(type_, DateTimeBase) and not value.endswith("Z"):
        seconds, point, fraction = value.partition(".")
        time = datetime.fromisoformat(seconds).replace(tzinfo=type_.tzinfo or zone).astimezone(UTC)
        return f"{time:%Y-%m-%dT%H:%M:%S}{point}{fraction}Z"
    if isinstance(type_, Array):
        return [_in_utc(item, type_.element_type, zone) for item in value]
    if isinstance(type_, Map):
        return {key: _in_utc(item, type_.value_type, zone) for key, item in value.items()}
    if isinstance(type_, Tuple):
        is_named = isinstance(value, dict)
        pairs = zip(value.values() if is_named else value, type_.element_types, strict=True)
        items = [_in_utc(item, its_type, zone) for item, its_type in pairs]
        return dict(zip(value, items, strict=True)) if is_named else items
    return value
