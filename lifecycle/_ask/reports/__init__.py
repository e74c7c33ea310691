"""The reports, for the command line, the checks and the pages alike."""

from __future__ import annotations

from datetime import datetime
from typing import TYPE_CHECKING, Any

from lifecycle._base.errors import NotFound
from lifecycle._base.filters import Filters
from lifecycle._base.option import Option
from lifecycle._base.table import Table

from . import backlogs, capacity, compare, critical_path, kills, latency, overviews, pending, stuck
from .model import Report, Request
from .options import FILTER_KEYS, parse_filters, parse_options
from .run import answer, filled_sql, new_request

if TYPE_CHECKING:
    from lifecycle._store import Store

__all__ = [
    "FILTER_KEYS",
    "REPORTS",
    "Filters",
    "Option",
    "Report",
    "Request",
    "find_report",
    "parse_filters",
    "parse_options",
    "report_sql",
    "run_report",
]

REPORTS = {
    report.name: report
    for report in (
        latency.REPORT,
        overviews.SLOWEST,
        overviews.THROUGHPUT,
        pending.REPORT,
        backlogs.REPORT,
        capacity.CAPACITY,
        capacity.IDLE,
        stuck.STUCK,
        stuck.ORPHANS,
        kills.REPORT,
        overviews.LOOPS,
        overviews.ERRORS,
        critical_path.REPORT,
        compare.REPORT,
        overviews.QUALITY,
    )
}


def find_report(name: str) -> Report:
    if name not in REPORTS:
        raise NotFound(f"there is no report {name!r}. Reports: {', '.join(REPORTS)}")
    return REPORTS[name]


def run_report(
    store: Store, name: str, filters: Filters | None = None, *, now: datetime | None = None, **options: Any
) -> Table:
    """The answer, with its units and notes. `options` go by each one's `keyword`, parsed; None is the default.

    Raises NotFound for an unknown report, and UsageError for options that do not fit.
    """
    report = find_report(name)
    return answer(report, new_request(store, report, filters or Filters(), now, options))


def report_sql(
    store: Store, name: str, filters: Filters | None = None, *, now: datetime | None = None, **options: Any
) -> str:
    """The query that `run_report` would run, with its values filled in."""
    return filled_sql(new_request(store, find_report(name), filters or Filters(), now, options))
