"""A Table for programs that read Arrow or Parquet."""

from __future__ import annotations

from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from lifecycle._base.table import Table

from .output import to_json


def to_arrow(table: Table) -> pa.Table:
    """Durations and shares are floats, times are in UTC, and the notes are in the metadata, as JSON."""
    columns = [_column([row[name] for row in table.rows], name in table.units) for name in table.columns]
    return pa.table(columns, names=table.columns, metadata={"lifecycle.notes": to_json(table.notes, None)})


def to_parquet(table: Table) -> bytes:
    pq.write_table(to_arrow(table), sink := pa.BufferOutputStream())
    return bytes(sink.getvalue())


def _column(values: list[Any], has_unit: bool) -> pa.Array:
    """What a user's own query gives may fit no type of Arrow's, and is then JSON, as it is in CSV."""
    if not any(isinstance(value, dict) for value in values):
        for type_ in (*([pa.float64()] if has_unit else []), None, pa.uint64()):
            try:
                return pa.array(values, type_)
            except (pa.ArrowException, OverflowError, TypeError):
                continue
    return pa.array([None if value is None else to_json(value, None) for value in values], pa.string())
