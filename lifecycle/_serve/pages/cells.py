"""A Table's values as a page shows them: in human units, with each stage's colour and a link for each id."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Any, NamedTuple

from lifecycle._base.table import Table
from lifecycle._base.text import current_zone
from lifecycle._present.colours import CAUSE_COLOURS, STAGE_COLOURS
from lifecycle._present.output import for_people

from .links import entity_link, link
from .wording import wall_clock

MOST_ROWS = 500

_COLOURS = {"stage": STAGE_COLOURS, "cause": CAUSE_COLOURS, "main_cause": CAUSE_COLOURS}
# Longer text may wrap.
_LONGEST_WORD = 28
_BLANK: tuple[Any, ...] = (None, "", {})
_HEADERS = {"seconds": "duration", "group_id": "group", "start_time": "start", "end_time": "end"}


class Cell(NamedTuple):
    text: str
    style: str
    href: str | None = None
    colour: str | None = None
    share: float | None = None


@dataclass
class Grid:
    headers: list[Cell]
    rows: list[list[Cell]]
    skipped: int
    """How many rows come before these."""
    most: int
    total: int
    notes: list[str]


def grid(
    table: Table,
    *,
    columns: list[str] | None = None,
    most: int = MOST_ROWS,
    skip: int = 0,
    total: int | None = None,
    period: Mapping[str, str] | None = None,
    at: datetime | None = None,
    jaeger_url: str = "",
    **known: str,
) -> Grid:
    """Of `columns`, those with nothing in them are left out; with no `columns`, all of the table's are shown.

    `known` gives the `system` and `kind` of rows that have none. All links keep `at`, and those to pools `period`.
    `total` is for a table that has only the first of its rows.
    """
    rows = table.rows[skip : skip + most]
    columns = (
        [name for name in columns if any(row.get(name) not in _BLANK for row in rows)] if columns else table.columns
    )
    styles = {column: _style([row[column] for row in rows]) for column in columns}

    def cell(row: dict[str, Any], column: str) -> Cell:
        value, unit = row[column], table.units.get(column)
        text = for_people(value, unit)
        if isinstance(value, str) and value:
            href = _href(known | row, column, period or {}, at, jaeger_url)
            return Cell(text, styles[column], href, _COLOURS.get(column, {}).get(value))
        text = f"{wall_clock(value):%F %T}" if isinstance(value, datetime) else text
        return Cell(
            text, styles[column], share=max(value, 0) if unit == "share" and isinstance(value, int | float) else None
        )

    headers = [
        Cell(
            for_people(_HEADERS.get(column, column.replace("_", " ")))
            + (f" ({current_zone()})" if styles[column] == "time" else ""),
            styles[column],
            colour=STAGE_COLOURS.get(column) if table.units.get(column) == "seconds" else None,
        )
        for column in columns
    ]
    cells = [[cell(row, column) for column in columns] for row in rows]
    return Grid(headers, cells, skip, most, total or len(table.rows), table.notes)


def _style(values: list[Any]) -> str:
    if any(isinstance(value, datetime) for value in values):
        return "time"
    if all(value is None or type(value) in (int, float) for value in values):
        return "number"
    return "prose" if any(len(for_people(value)) > _LONGEST_WORD for value in values) else "word"


def _href(
    row: dict[str, Any], column: str, period: Mapping[str, str], at: datetime | None, jaeger_url: str
) -> str | None:
    value, system = row[column], row.get("system", "")
    match column:
        case "id":
            return entity_link(system, row.get("kind") or "job", value, row.get("attempt"), at)
        case "longest_id":
            return entity_link(system, "job", value, at=at)
        case "host" if system and row.get("kind", "job") == "job":
            return entity_link(system, "worker", value, at=at)
        case "parent":
            return entity_link(system, "worker", value, at=at)
        case "pool":
            return link("/pool", system=system, pool=value, **{**period, "at": at})
        case "group_id":
            return link("/group", system=system, group_id=value, at=at)
        case "trace_id" if jaeger_url:
            return f"{jaeger_url}/trace/{value}"
    return None
