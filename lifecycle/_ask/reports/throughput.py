"""How many jobs come and go."""

from __future__ import annotations

from bisect import bisect
from typing import Any

from lifecycle._ask.coverage import Period, merged, seconds_in
from lifecycle._base.table import Table
from lifecycle._base.text import count
from lifecycle._base.vocabulary import OUTCOMES

from . import buckets, options, timing
from .model import Report, Request

_BUCKETS_S = (60, 300, 900, 3600, 6 * 3600, 86400, 7 * 86400, 28 * 86400)
_MOST_ROWS = 60
_COUNTS = ("queued", "started", "ended", *OUTCOMES, "unknown")


def _prepare(request: Request) -> None:
    if not request.params["every_s"]:
        length_s = timing.period_s(request)
        fitting = (bucket_s for bucket_s in _BUCKETS_S if length_s <= bucket_s * _MOST_ROWS)
        timing.cut(request, next(fitting, _BUCKETS_S[-1]))


def _covered(request: Request, periods: dict[str, Period], row: dict[str, Any]) -> float | None:
    """Of the bucket's time within the period, the share for which none of its systems may lack jobs."""
    end = request.edges[bisect(request.edges, row["time"])]
    parts, gaps = [], []
    for system in row["_systems"]:
        since, until = periods.get(system, (end, end))
        if (part := (max(since, row["time"]), min(until, end)))[0] < part[1]:
            parts.append(part)
            gaps += request.records[system].gaps(request.filters.pool, *part)
    return 1 - seconds_in(merged(gaps)) / seconds_in(merged(parts)) if parts else None


def _finish(request: Request, table: Table) -> None:
    table.columns.append("covered")
    if not table.rows:
        return
    periods = timing.periods(request)
    for row in table.rows:
        row["covered"] = _covered(request, periods, row)
        if row["covered"] == 0 and not any(row[column] for column in _COUNTS):
            row.update(dict.fromkeys(_COUNTS))
    length = buckets.in_words(request.params["every_s"])
    table.notes.append(f"Buckets are {length} long; the first and last may be partial.")
    if untimed := sum(row["_end_unknown"] for row in table.rows):
        table.notes.append(f"{count(untimed, 'attempt')} ended at an unknown time, perhaps in a later bucket.")
    pools = {(system, request.filters.pool) for row in table.rows for system in row["_systems"]}
    timing.note_period(
        request, pools, "A bucket that is not wholly covered has only the jobs that were seen, and is no rate."
    )


REPORT = Report(
    "throughput",
    "How many jobs are queued, start and end?",
    "No job was queued, started or ended",
    (options.every("The length of a bucket; by default one that gives up to 60 rows"), options.OUTCOME, options.HOST),
    {"covered": "share"},
    prepare=_prepare,
    finish=_finish,
)
