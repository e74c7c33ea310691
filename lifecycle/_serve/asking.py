"""Questions to the store that the API and the pages share."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from datetime import UTC, datetime, timedelta

from lifecycle._ask.reports import Report, parse_filters, parse_options, run_report
from lifecycle._base.sql import named_queries
from lifecycle._base.table import Table
from lifecycle._store import Store

SQL = named_queries("lifecycle.queries", "internal/pages.sql")

_CLOCK_SKEW = timedelta(seconds=60)


def report_from(store: Store, report: Report, texts: Mapping[str, Sequence[str]]) -> Table:
    return run_report(store, report.name, parse_filters(texts), **parse_options(report, texts))


def activity(store: Store, now: datetime | None = None) -> dict[str, tuple[datetime, datetime]]:
    """Each system's first and newest event. One stamped in the future is no sign of life, and is left out."""
    rows = store.query(SQL["activity"], {"limit": (now or datetime.now(UTC)) + _CLOCK_SKEW}).rows
    return {row["system"]: (row["first_event"], row["newest_event"]) for row in rows}
