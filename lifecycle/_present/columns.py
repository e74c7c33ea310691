"""A column's type, and its values as that type.

Answers come from ClickHouse as JSON, in which 300.0 is 300, a day is text, and a column with no values has no type.
"""

from __future__ import annotations

import io
import json
import re
from collections.abc import Sequence
from datetime import UTC, date, datetime, tzinfo
from typing import TYPE_CHECKING, Any

from lifecycle._base.table import Table
from lifecycle._base.text import rfc3339

if TYPE_CHECKING:
    import pyarrow

Kind = tuple[type, ...]
"""A Python type, and for a list or dict that of its items: `(list, str)`. Empty if unknown; `object` if mixed."""

_WRAPPED = re.compile(
    r"(?:(Array)\(|(Map)\((?:[^(),]|\(.*?\))+, |Nullable\(|LowCardinality\(|SimpleAgg\w+\(\w+, )(.*)\)"
)
_SCALARS: dict[str, type] = {
    "DateTime": datetime,
    "Date": date,
    "Float|Decimal": float,
    r"U?Int\d": int,
    "Bool": bool,
    "String|FixedString|Enum|UUID|IPv": str,
}
# The types that a value of each kind may have as it arrives.
_ARRIVES_AS: dict[type, set[type]] = {float: {int, float}, datetime: {datetime, str}, date: {date, str}}


def typed_rows(table: Table, zone: tzinfo) -> tuple[dict[str, Kind], list[dict[str, Any]]]:
    """Each column's kind, and the rows with their values as those kinds."""
    kinds = {}
    for column in table.columns:
        expected = (float,) if column in table.units else declared(table.types.get(column, ""))
        kinds[column] = kind_of([row[column] for row in table.rows], expected)
    return kinds, [{column: as_kind(row[column], kind, zone) for column, kind in kinds.items()} for row in table.rows]


def to_arrow(kinds: dict[str, Kind], rows: list[dict[str, Any]], zone: tzinfo) -> pyarrow.Table:
    import pyarrow as pa

    return pa.table({name: arrow_array([row[name] for row in rows], kind, zone) for name, kind in kinds.items()})


def to_parquet(table: Table) -> bytes:
    """With times in UTC, as in JSON and CSV."""
    import pyarrow.parquet

    pyarrow.parquet.write_table(to_arrow(*typed_rows(table, UTC), UTC), file := io.BytesIO())
    return file.getvalue()


def declared(type_name: str) -> Kind:
    """From ClickHouse's name of a type."""
    if wrapped := _WRAPPED.fullmatch(type_name):
        return ((list,) if wrapped[1] else (dict,) if wrapped[2] else ()) + declared(wrapped[3])
    return next(((kind,) for start, kind in _SCALARS.items() if re.match(start, type_name)), ())


def kind_of(values: Sequence[Any], expected: Kind) -> Kind:
    """The expected kind, unless the values are of another: a report may have rewritten the column."""
    values = [value for value in values if value is not None]
    found = {list if isinstance(value, tuple) else str if isinstance(value, str) else type(value) for value in values}
    if expected and found <= _ARRIVES_AS.get(expected[0], {expected[0]}):
        kind = expected[0]
    elif not found:
        return ()
    else:
        kind, expected = float if found == {int, float} else found.pop() if len(found) == 1 else object, ()
    if kind not in (list, dict):
        return (kind,)
    items = [item for value in values for item in (value.values() if kind is dict else value)]
    return (kind, *kind_of(items, expected[1:]))


def as_kind(value: Any, kind: Kind, zone: tzinfo) -> Any:
    if value is None or not kind:
        return value
    if kind[0] is list:
        return [as_kind(item, kind[1:], zone) for item in value]
    if kind[0] is dict:
        return {key: as_kind(item, kind[1:], zone) for key, item in value.items()}
    if kind[0] is datetime:
        return (datetime.fromisoformat(value) if isinstance(value, str) else value).astimezone(zone)
    if kind[0] is date and isinstance(value, str):
        return date.fromisoformat(value)
    return float(value) if kind[0] is float else value


def arrow_array(values: list[Any], kind: Kind, zone: tzinfo) -> pyarrow.Array:
    """Values that Arrow has no one type for, such as tuples of text and numbers, become JSON."""
    import pyarrow as pa

    scalars = {
        int: pa.int64(),
        float: pa.float64(),
        bool: pa.bool_(),
        str: pa.string(),
        date: pa.date32(),
        datetime: pa.timestamp("us", zone),
    }

    def arrow_type(kind: Kind) -> pa.DataType:
        if not kind:
            return pa.null()
        if kind[0] is list:
            return pa.list_(arrow_type(kind[1:]))
        return pa.map_(pa.string(), arrow_type(kind[1:])) if kind[0] is dict else scalars[kind[0]]

    if object not in kind:
        for scalars[int] in (pa.int64(), pa.uint64()):  # A hash needs all 64 bits.
            try:
                return pa.array(values, arrow_type(kind))
            except OverflowError:
                continue
    return pa.array([None if value is None else json.dumps(value, default=rfc3339) for value in values], pa.string())
