"""Long tables: a page shows the first rows, and `table=NAME` in its address gives all, page by page or as CSV."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import NamedTuple

from fastapi import Request, Response

from lifecycle._ask.coverage import Moment
from lifecycle._ask.lookup import listed, quoted
from lifecycle._ask.reports.options import positive_int
from lifecycle._base.errors import NotFound, UsageError
from lifecycle._base.table import Table
from lifecycle._base.text import count
from lifecycle._present.output import render

from ..asking import at_of
from ..parameters import Parameters
from .cells import MOST_ROWS, grid
from .rendering import page

_ALL = 2**32 - 1


class Paged(Parameters):
    page: str = ""

    def rows_before(self, per_page: int = MOST_ROWS) -> int:
        try:
            return (positive_int(self.page or "1") - 1) * per_page
        except ValueError as error:
            raise UsageError(f"page: {error}") from None

    def check_within(self, total: int, per_page: int = MOST_ROWS) -> None:
        if self.rows_before(per_page) >= max(total, 1):
            raise NotFound(f"there is no page {self.page}: the table has {count(total, 'row')}, {per_page} to a page")


class WithTables(Paged):
    table: str = ""
    format: str = ""

    @property
    def wants_table(self) -> bool:
        return bool(self.table or self.page or self.format)


class Rows(NamedTuple):
    """A table's first rows, and how many it has."""

    first: Table
    total: int
    kind: str = "job"
    """Of the ids in it."""


Source = Callable[[int], Rows]
"""Gives at least so many rows, if there are as many."""


def whole(table: Table) -> Source:
    return lambda _: Rows(table, len(table.rows))


def table_page(
    request: Request, given: WithTables, moment: Moment, system: str, owner: str, tables: Mapping[str, Source]
) -> Response:
    """One of the `tables` of the page about `owner`, by itself."""
    if given.table not in tables:
        raise UsageError(f"table: {quoted(given.table)} is not one of {listed(list(tables))}")
    if given.format not in ("", "csv"):
        raise UsageError(f"format: {quoted(given.format)} is not csv")
    if given.format:
        headers = {"Content-Disposition": f'attachment; filename="{given.table}.csv"'}
        return Response(render(tables[given.table](_ALL).first, "csv"), headers=headers, media_type="text/csv")
    skip = given.rows_before()
    table, total, kind = tables[given.table](min(skip + MOST_ROWS, _ALL))
    given.check_within(total)
    shown = grid(table, columns=table.columns, skip=skip, total=total, at=at_of(moment), system=system, kind=kind)
    return page(request, "table.html", 200, moment, {"system": system}, title=given.table, owner=owner, shown=shown)
