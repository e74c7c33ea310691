"""A user's own query, with the filters of every report."""

from __future__ import annotations

import re
from collections.abc import Mapping
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING

from lifecycle._base.errors import LifecycleError, UsageError
from lifecycle._base.filters import Filters
from lifecycle._base.message import Param
from lifecycle._base.sql import named_queries
from lifecycle._base.table import Table

from .explain import empty_answer
from .literals import bare, fill, parameters
from .model import Request

if TYPE_CHECKING:
    from lifecycle._store import Store

_SQL = named_queries("lifecycle.queries", "internal/own-query.sql")
_VIEWS = ("attempts", "stages", "events", "rejects")


def own_sql(path: Path, filters: Filters, extra: Mapping[str, str]) -> str:
    """The file's query, ready to run. A filter is put on the views, unless the query has its parameter."""
    sql = _read(path)
    used, given, unfiltered = parameters(sql), filters.params(), Filters().params()
    if taken := extra.keys() & given.keys():
        raise UsageError(Param("param", min(taken)), " is a filter: give it as one, by its own name")
    if unused := extra.keys() - used:
        raise UsageError(Param("param"), f": {path} has no parameter {min(unused)!r}")
    now = datetime.now(UTC)
    params = given | {"now": now, "at": min(filters.until or now, now)} | dict(extra)
    if missing := used - params.keys():
        raise UsageError(
            f"{path} has the parameter {min(missing)}: give it with ", Param("param", f"{min(missing)}=VALUE")
        )
    left = {name: value for name, value in given.items() if name not in used and value != unfiltered[name]}
    if "attr_keys" in used:
        left.pop("attr_values", None)
    if not left:
        return fill(sql, params) + "\n"
    views = [view for view in _VIEWS if re.search(rf"\b{view}\b", bare(sql))]
    if not views:
        raise UsageError(
            f"{path} would ignore the filter {min(left)}: it has no such parameter, "
            f"and reads none of {', '.join(_VIEWS)}"
        )
    hiding = ",\n".join(f"{view} AS (\n{_SQL[view].replace('$filters', _SQL['filters'])}\n)" for view in views)
    return f"WITH {fill(hiding, unfiltered | left)}\nSELECT * FROM (\n{fill(sql, params)}\n)\n"


def run_own(store: Store, path: Path, filters: Filters, extra: Mapping[str, str]) -> Table:
    from lifecycle._store import QueryError

    try:
        table = store.read_only().query(own_sql(path, filters, extra))
    except QueryError as error:
        raise LifecycleError(f"{path}: {error}") from None
    table.units = {column: "seconds" for column in table.columns if re.search(r"(^|_)seconds$|_s$", column)}
    if not table.rows:
        request = Request(store, filters, datetime.now(UTC), path.name, filters.params(), "")
        table.notes = empty_answer(request, f"{path} gave no row")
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
