"""A user's own query, with the filters of every report."""

from __future__ import annotations

import re
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from lifecycle._ask import left_out
from lifecycle._ask.coverage import Moment, any_later, bind
from lifecycle._base.errors import LifecycleError, UsageError
from lifecycle._base.filters import Filters
from lifecycle._base.message import Param
from lifecycle._base.sql import named_queries
from lifecycle._base.table import Table

from .explain import empty_answer
from .literals import bare, fill, parameters
from .model import Request

if TYPE_CHECKING:
    from lifecycle._store import Database

_SQL = named_queries("lifecycle.queries", "internal/own-query.sql")
_VIEWS = ("attempts", "stages", "events", "rejects")
_IN_SECONDS = re.compile(r"(^|_)seconds$|_s$|^seconds_in_period$")


def own_sql(store: Database, path: Path, filters: Filters, extra: Mapping[str, str], moment: Moment) -> str:
    """The file's query, ready to run. A filter is put on the views, unless the query has its parameter."""
    sql = _read(path)
    used, given, unfiltered = parameters(sql), filters.params(), Filters().params()
    if taken := extra.keys() & given.keys():
        raise UsageError(Param("param", min(taken)), " is a filter: give it as one, by its own name")
    if unused := extra.keys() - used:
        raise UsageError(Param("param"), f": {path} has no parameter {min(unused)!r}")
    now = moment.now
    params = given | {"now": now, "at": min(filters.until or now, now)} | dict(extra)
    if missing := used - params.keys():
        raise UsageError(
            f"{path} has the parameter {min(missing)}: give it with ", Param("param", f"{min(missing)}=VALUE")
        )
    left = {name: value for name, value in given.items() if name not in {*used, "tz"} and value != unfiltered[name]}
    if "attr_keys" in used:
        left.pop("attr_values", None)
    views = [view for view in _VIEWS if re.search(rf"\b{view}\b", bare(sql))]
    ignored = [*left, *(["at"] if moment.is_past and used.isdisjoint({"at", "now"}) else [])]
    if ignored and not views:
        raise UsageError(
            f"{path} would ignore the filter {min(ignored)}: it has no such parameter, "
            f"and reads none of {', '.join(_VIEWS)}"
        )
    in_period = f", {_SQL['in_period']}" if "seconds_in_period" in sql else ""
    if not (views and (left or in_period or moment.is_past or any_later(store, moment))):
        return fill(sql, params) + "\n"
    hiding = ",\n".join(f"{view} AS (\n{_SQL[view]}\n)" for view in views)
    hiding = hiding.replace("$selected", _SQL["selected"]).replace("$in_period", in_period)
    period = {"period_start": given["since"], "period_end": given["until"]}
    hiding = fill(*bind(store, moment, hiding, unfiltered | left | period))
    return f"WITH {hiding}\nSELECT * FROM (\n{fill(sql, params)}\n)\n"


def run_own(store: Database, path: Path, filters: Filters, extra: Mapping[str, str], moment: Moment) -> Table:
    from lifecycle._store import QueryError

    try:
        table = store.read_only().query(own_sql(store, path, filters, extra, moment))
    except QueryError as error:
        raise LifecycleError(f"{path}: {error}") from None
    table.units = {column: "seconds" for column in table.columns if _IN_SECONDS.search(column)}
    request = Request(store, filters, moment, path.name, filters.params(), "")
    table.notes = [] if table.rows else empty_answer(request, f"{path} gave no row")
    kind = "job" if re.search(r"\b(attempts|stages)\b", bare(_read(path))) else None
    table.notes += left_out.notes(store, moment, filters, kind)
    return table


def _read(path: Path) -> str:
    """The file's one statement, without the semicolon and comments after it."""
    try:
        sql = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise LifecycleError(f"{path} is not UTF-8 text") from None
    code = bare(sql).rstrip("; \t\r\n")
    if not code.strip() or ";" in code:
        raise UsageError(f"{path} must hold one SELECT, and holds {'several statements' if code.strip() else 'none'}")
    return sql[: len(code)]
