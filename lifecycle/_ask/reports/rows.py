"""Choosing and ordering the rows of a finished answer."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Any

from lifecycle._base.errors import UsageError
from lifecycle._base.message import Param
from lifecycle._base.table import Table

from .grouping import WEEKDAYS

_DIGITS = re.compile(r"([0-9]{1,30})")


def keep_stages(table: Table, stages: Sequence[str]) -> None:
    """With none, all stay."""
    if stages:
        table.rows = [row for row in table.rows if row["stage"] in stages]


def sort_and_limit(table: Table, column: str | None, limit: int | None) -> None:
    """The largest first, and what is unknown last. Equal rows keep their order."""
    # Some columns are there only when a row needs them.
    if column is not None and table.rows:
        if column not in table.columns:
            raise UsageError(Param("sort"), f": there is no column {column!r}. Columns: {', '.join(table.columns)}")
        known = [row for row in table.rows if row[column] is not None]
        known.sort(key=lambda row: _rank(column, row[column]), reverse=True)
        table.rows = known + [row for row in table.rows if row[column] is None]
    if limit is not None and len(table.rows) > limit:
        table.notes.append(f"These are the first {limit:,} of {len(table.rows):,} rows.")
        del table.rows[limit:]


def _rank(column: str, value: Any) -> Any:
    """Numbers within text count as numbers, so that the size 17-64 is larger than 5-16."""
    if column == "weekday" and value in WEEKDAYS:
        value = str(WEEKDAYS.index(value))
    if isinstance(value, str):
        return [int(part) if place % 2 else part for place, part in enumerate(_DIGITS.split(value))]
    return value if not isinstance(value, dict) else str(value)
