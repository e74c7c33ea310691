"""Reading a request's parameters, and running a report from them, for the API and the pages alike."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from typing import Any

from starlette.requests import Request

from lifecycle._ask.lookup import listed, quoted
from lifecycle._ask.reports import Report, parse_filters, parse_options, run_report
from lifecycle._ask.reports.options import positive_int
from lifecycle._base.errors import UsageError
from lifecycle._base.sql import named_queries
from lifecycle._base.table import Table
from lifecycle._store import Store

SQL = named_queries("lifecycle.queries", "internal/pages.sql")

Texts = Mapping[str, Sequence[str]]

_CLOCK_SKEW = timedelta(seconds=60)
_QUERIES_AT_ONCE = 4


def texts_of(request: Request, known: Collection[str] | None = None) -> dict[str, list[str]]:
    """With `known`, any other parameter is an error: a mistyped filter must not give the answer for everything."""
    texts = {key: request.query_params.getlist(key) for key in request.query_params}
    if known is not None and (unknown := texts.keys() - known):
        raise UsageError(f"there is no parameter {quoted(min(unknown))} here. There are: {listed(list(known), 30)}")
    return texts


def last(texts: Texts, key: str) -> str:
    return texts[key][-1] if texts.get(key) else ""


def attempt_number(texts: Texts) -> int | None:
    try:
        return positive_int(last(texts, "attempt")) if last(texts, "attempt") else None
    except ValueError as error:
        raise UsageError(f"attempt: {error}") from None


def report_from(store: Store, report: Report, texts: Texts) -> Table:
    return run_report(store, report.name, parse_filters(texts), **parse_options(report, texts))


def activity(store: Store, now: datetime | None = None) -> dict[str, tuple[datetime, datetime]]:
    """Each system's first and newest event. One stamped in the future is no sign of life, and is left out."""
    rows = store.query(SQL["activity"], {"limit": (now or datetime.now(UTC)) + _CLOCK_SKEW}).rows
    return {row["system"]: (row["first_event"], row["newest_event"]) for row in rows}


def together(**questions: Callable[[], Any]) -> dict[str, Any]:
    """The answer to each, asked side by side. After a failure, those not yet begun are dropped."""
    with ThreadPoolExecutor(_QUERIES_AT_ONCE) as executor:
        return dict(zip(questions, executor.map(lambda ask: ask(), questions.values()), strict=True))
