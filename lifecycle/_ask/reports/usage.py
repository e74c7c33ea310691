"""Who used the machine."""

from __future__ import annotations

from bisect import bisect_right
from collections import Counter
from dataclasses import replace
from datetime import datetime
from typing import TYPE_CHECKING

from lifecycle._ask.coverage import Moment
from lifecycle._base.errors import UsageError
from lifecycle._base.filters import Filters
from lifecycle._base.message import Caveat, Message, Param, Question
from lifecycle._base.table import Table

from . import buckets, grouping, options, timing
from .explain import listing
from .model import Report, Request, seconds
from .run import answer, new_request, query_text

if TYPE_CHECKING:
    from lifecycle._store import Database

_HOUR_S, _DAY_S = 3600, 86400
# At which times the value of each key of the calendar changes.
_CHANGES: dict[str, buckets.Length] = {
    "hour": _HOUR_S,
    "hour_of_day": _HOUR_S,
    "day": _DAY_S,
    "weekday": _DAY_S,
    "week": 7 * _DAY_S,
    "month": buckets.Months(1),
}
# A job's end and the next one's start may be stamped a little out of order.
_OVERFULL = 1.01


def _prepare(request: Request) -> None:
    """Cut time wherever a row or the coverage changes. Keys of the calendar are of the hours, not of a job's start."""
    params, bucket_starts = request.params, request.edges
    calendar = [key for key in params["by"] if key in _CHANGES]
    request.edges = sorted({*bucket_starts, *_calendar_edges(request, calendar), *_coverage_edges(request)})

    def label(start: datetime) -> tuple[datetime, tuple[str, ...]]:
        bucket = bucket_starts[max(bisect_right(bucket_starts, start) - 1, 0)]
        return bucket, tuple(grouping.calendar_text(key, start, request.filters.tz) for key in calendar)

    labels = [label(start) for start in request.edges]
    in_order = sorted(set(labels), key=lambda label: (label[0], [(len(text), text) for text in label[1]]))
    numbers = {label: number for number, label in enumerate(in_order)}
    params["spans"] = [numbers[label] for label in labels]
    params["labels"] = [(bucket, dict(zip(calendar, texts, strict=True))) for bucket, texts in in_order]
    params["attempt_keys"] = [key for key in params["by"] if key not in (*calendar, "system", "pool")]
    params["merge_pools"] &= "pool" not in params["by"]
    params["with_pools"] = False


def _calendar_edges(request: Request, keys: list[str]) -> set[datetime]:
    edges: set[datetime] = set()
    for key in keys:
        if timing.period_s(request) / buckets.usual_s(_CHANGES[key]) > timing.MOST_BUCKETS:
            raise UsageError(
                Param("by", key),
                f" cuts the period into more than {timing.MOST_BUCKETS:,} parts: shorten it with ",
                *(Param("since"), " and ", Param("until")),
            )
        for period in timing.periods(request).values():
            edges.update(buckets.edges(_CHANGES[key], request.filters.tz, *period))
    return edges


def _coverage_edges(request: Request) -> set[datetime]:
    known = request.records
    return {
        edge
        for system, period in timing.periods(request).items()
        for pool in known[system].covered
        for gap in known[system].gaps(pool, *period)
        for edge in gap
    }


def by_pool_and_by_key(
    store: Database, filters: Filters, moment: Moment, key: str, price: float | None
) -> tuple[Table, Table]:
    """The report as it is, and by a key that is not of the calendar with the pools merged. It reads the jobs once."""
    asked = {"price": price}, {"price": price, "by": [key], "merge_pools": True}
    pools, keyed = (new_request(store, REPORT, filters, moment, one) for one in asked)
    both = keyed.query(query_text(keyed.file), with_pools=True)

    def fetch(request: Request, _: str) -> Table:
        return _labelled(
            request, replace(both, rows=[row for row in both.rows if row["_is_asked"] == (request is keyed)])
        )

    return answer(replace(REPORT, fetch=fetch), pools), answer(replace(REPORT, fetch=fetch), keyed)


def _labelled(request: Request, table: Table) -> Table:
    """Gives each row its bucket, and the values of all keys."""
    params = request.params
    table.columns = ["time", *table.columns]
    for row in table.rows:
        row["time"], calendar = params["labels"][row["_span"]]
        texts = row | calendar | dict(zip(params["attempt_keys"], row["by"], strict=False))
        row["by"] = [texts.get(key) for key in params["by"]]
    table.notes = _notes(request, table)
    shows_unused = not (params["attempt_keys"] or request.narrowed)
    table.rows = [row for row in table.rows if row["jobs"] or (shows_unused and row["_up"])]
    return table


def _notes(request: Request, table: Table) -> list[str]:
    def pools(column: str) -> set[tuple[str, str]]:
        return {(row["system"], pool) for row in table.rows for pool in row[column]}

    def named(chosen: set[tuple[str, str]]) -> str:
        return listing(sorted({pool or "(no pool)" for _, pool in chosen}))

    if not any(row["jobs"] or row["_up"] for row in table.rows):
        return []
    notes: list[str] = []
    if carried := sorted({row["system"] for row in table.rows if row["_carried"]}):
        text = f"Left out: the jobs of {listing(carried)} that run as other jobs here, so that no hour counts twice. "
        notes.append(Message(text, "To see them, give ", Param("system", carried[0]), "."))
    if any(row["_end_unknown"] for row in table.rows):
        notes.append(
            Caveat("Some attempts ended at an unknown time. Their last stage is left out, so hours are too low.")
        )
    if any(row["_no_outcome"] for row in table.rows):
        notes.append("Some attempts ended with no outcome, and are not in wasted_hours.")
    if sharing := pools("_shares_hosts"):
        text = (
            f"No utilisation is claimed for {named(sharing)}: another pool's jobs run on the same hosts. "
            "To count a Slurm cluster as one pool, import it into an empty system with "
        )
        notes.append(Caveat(text, Question("import", "slurm", {"one_pool": "NAME"}), "."))
    if unknown := pools("_used") - pools("_up") - sharing:
        notes.append(f"No utilisation is known without workers or a size in covered time: {named(unknown)}.")
    if assumed := pools("_assumed"):
        notes.append(f"While no worker is known, the pool's whole size counts as up: {named(assumed)}.")
    if request.narrowed and pools("_up"):
        notes.append(Caveat("utilisation is of the chosen jobs alone. Others may have held the rest of the slots."))
    totals: Counter[tuple[str, str, int]] = Counter()
    for row in table.rows:
        totals[row["system"], row["pool"], row["_span"]] += row["utilisation"] or 0
    if overfull := sorted({pool or system for (system, pool, _), total in totals.items() if total > _OVERFULL}):
        notes.append(Caveat(f"Jobs held more slots than were up in {listing(overfull)}: check its size, or lost ends."))
    timing.note_horizon(request, (row["system"] for row in table.rows if row["_open"] and not request.filters.until))
    timing.note_period(
        request, pools("_used") | pools("_up"), "Hours may be too low there, and utilisation leaves it out."
    )
    return notes


def _finish(request: Request, table: Table) -> None:
    params = request.params
    unasked = {"time": not params["every_s"], "pool": params["merge_pools"], "cost": params["price"] is None}
    table.columns = [column for column in table.columns if not unasked.get(column)]


REPORT = Report(
    "usage",
    "Who used the machine?",
    "No job held a slot",
    (
        options.by(options.ATTEMPT_COLUMNS, "Split each pool by"),
        options.every("Over time: rows for each bucket of this length"),
        options.MERGE_POOLS,
        options.PRICE,
        options.OUTCOME,
        options.HOST,
    ),
    seconds("wait_p50", "wait_p90") | {"share": "share", "utilisation": "share"},
    by_columns=options.ATTEMPT_COLUMNS,
    prepare=_prepare,
    fetch=lambda request, sql: _labelled(request, request.query(sql)),
    finish=_finish,
)
