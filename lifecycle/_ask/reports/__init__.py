"""The reports, for the command line, the checks and the pages alike."""

from __future__ import annotations

from datetime import datetime
from typing import TYPE_CHECKING, Any

from lifecycle._ask.coverage import Moment
from lifecycle._base.errors import NotFound
from lifecycle._base.filters import Filters
from lifecycle._base.option import Option
from lifecycle._base.table import Table
from lifecycle._base.text import clock, in_zone

from . import (
    backlogs,
    capacity,
    compare,
    critical_path,
    failures,
    groups,
    kills,
    latency,
    overviews,
    pending,
    regressions,
    slo,
    stuck,
    throughput,
    usage,
)
from .model import Report, Request
from .options import FILTER_KEYS, parse_filters, parse_options, with_shared_options
from .run import answer, filled_sql, new_request

if TYPE_CHECKING:
    from lifecycle._store import Database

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
    report.name: with_shared_options(report)
    for report in (
        latency.REPORT,
        overviews.SLOWEST,
        throughput.REPORT,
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
        usage.REPORT,
        groups.REPORT,
        failures.REPORT,
        slo.REPORT,
        compare.REPORT,
        regressions.REPORT,
        overviews.QUALITY,
    )
}


def find_report(name: str) -> Report:
    if name not in REPORTS:
        raise NotFound(f"there is no report {name!r}. Reports: {', '.join(REPORTS)}")
    return REPORTS[name]


def run_report(
    store: Database,
    name: str,
    filters: Filters | None = None,
    *,
    at: datetime | None = None,
    now: datetime | None = None,
    moment: Moment | None = None,
    **options: Any,
) -> Table:
    """The answer, with its units and notes. `options` go by each one's `keyword`, parsed; None is the default.

    Several reports may share a `moment`, which stands in for `at` and `now`. Raises NotFound for an unknown report,
    and UsageError for options that do not fit.
    """
    report, filters = find_report(name), filters or Filters()
    with in_zone(filters.tz):
        request = new_request(store, report, filters, moment or Moment.of(at, now), options)
        if at and at > request.moment.cutoff and not moment:
            request.notes.append(f"{clock(at)} is still to come, so this is as things are now.")
        return answer(report, request)


def report_sql(
    store: Database,
    name: str,
    filters: Filters | None = None,
    *,
    at: datetime | None = None,
    now: datetime | None = None,
    **options: Any,
) -> str:
    """The query that `run_report` would run, with its values filled in."""
    filters = filters or Filters()
    with in_zone(filters.tz):
        return filled_sql(new_request(store, find_report(name), filters, Moment.of(at, now), options))
