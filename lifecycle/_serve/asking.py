"""Asking the store, for the API and the pages alike."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from datetime import datetime

from lifecycle._ask.coverage import Moment
from lifecycle._ask.reports import Report, parse_filters, parse_options, run_report
from lifecycle._base.sql import named_queries
from lifecycle._base.table import Table
from lifecycle._store import Store

SQL = named_queries("lifecycle.queries", "internal/pages.sql")


def report_from(store: Store, report: Report, texts: Mapping[str, Sequence[str]], now: datetime | None = None) -> Table:
    return run_report(store, report.name, parse_filters(texts), now=now, **parse_options(report, texts))


def at_of(moment: Moment) -> datetime | None:
    """None for the present."""
    return moment.now if moment.cutoff == moment.now else None
