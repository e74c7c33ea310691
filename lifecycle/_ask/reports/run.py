"""Running a report, or showing its SQL."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from lifecycle._ask import left_out
from lifecycle._ask.coverage import Moment
from lifecycle._base.errors import UsageError
from lifecycle._base.filters import Filters
from lifecycle._base.message import Param
from lifecycle._base.sql import read_sql
from lifecycle._base.table import Table
from lifecycle._base.text import clock

from . import grouping, rows, timing
from .explain import empty_answer
from .literals import fill, parameters
from .model import Report, Request, keyword
from .options import STAGE

if TYPE_CHECKING:
    from lifecycle._store import Database


def query_text(file: str) -> str:
    return read_sql("lifecycle.queries", f"{file}.sql")


def new_request(
    store: Database, report: Report, filters: Filters, moment: Moment, options: Mapping[str, Any]
) -> Request:
    defaults = {keyword(option): option.default for option in report.options}
    given = {name: value for name, value in options.items() if value is not None}
    if unknown := given.keys() - defaults.keys():
        raise UsageError(f"{report.name} has no option {min(unknown)}. Its options: {', '.join(defaults) or 'none'}")
    if filters.since and filters.until and filters.since >= filters.until:
        raise UsageError(
            Param("since"), f" ({clock(filters.since)}) must be before ", Param("until"), f" ({clock(filters.until)})"
        )
    params: dict[str, Any] = {"by": [], "host": [], "outcome": []} | filters.params() | defaults | given
    params |= {option.key: list(params[option.key] or ()) for option in report.options if option.multiple}
    request = Request(store, filters, moment, report.name, params, params.get("kind", report.kind))
    if report.by_columns:
        params["by"] = grouping.resolve(request, report.by_columns)
    if params.get("every_s"):
        timing.cut(request, params["every_s"])
    report.prepare(request)
    return request


def answer(report: Report, request: Request) -> Table:
    table = report.fetch(request, query_text(request.file))
    if "by" in table.columns:
        grouping.spread(table, request.params["by"], report.by_columns, request.filters.tz)
    report.finish(request, table)
    if STAGE in report.options:
        rows.keep_stages(table, request.params["stage"])
    if report.name != "quality":
        filters = replace(request.filters, since=None) if request.instant else request.filters
        kind = "loop" if request.kind == "loop" else "job" if report.reads_jobs else None
        request.notes += left_out.notes(request.store, request.moment, filters, kind, instant=request.instant)
    since = request.looks_back_to or (request.moment.now if request.instant else request.filters.since)
    request.notes += left_out.pruned(request.records.values(), since)
    table.columns = [column for column in table.columns if not column.startswith("_")]
    kept = [*table.columns, *report.hidden]
    for place, row in enumerate(table.rows):
        table.rows[place] = {column: row[column] for column in kept}
    table.units = {column: unit for column, unit in {**report.units, **table.units}.items() if column in table.columns}
    rows.sort_and_limit(table, request.params.get("sort"), request.params.get("limit"))
    table.tz = request.filters.tz
    table.notes = [*([] if table.rows else empty_answer(request, report.nothing)), *table.notes, *request.notes]
    return table


def filled_sql(request: Request) -> str:
    added = {"at": request.moment.cutoff, "now": request.moment.now, "edges_us": request.edges_us}
    sql = query_text(request.file)
    later = [name for name in ("stage", "sort", "limit") if request.params.get(name) and name not in parameters(sql)]
    remark = f"-- Not in this query, but applied to its rows afterwards: {', '.join(later)}.\n" if later else ""
    return remark + fill(sql, request.params | added)
