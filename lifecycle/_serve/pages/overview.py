"""The overview: what is wrong, each pool, and what stood out in the period."""

from __future__ import annotations

from collections import defaultdict
from typing import Annotated, Any

from fastapi import APIRouter, Request, Response

from lifecycle._ask.reports import REPORTS
from lifecycle._ask.reports.run import new_request, query_text
from lifecycle._base.table import Table

from ..asking import SQL
from ..backend import TheBackend
from ..parameters import only
from ..pools import SLOT_STATES, PoolState, pool_states
from . import charts
from .findings import backlogs_of, dated, fold_alike, long_waits, overheads, tripped
from .rendering import page
from .view import Period, View, read_view, side_by_side

router = APIRouter()

_MOST_CARDS = 24
_TREND_BUCKETS = 150
_MOST_SPLITS = 12


@router.get("/")
def overview_page(request: Request, backend: TheBackend, given: Annotated[Period, only(Period)]) -> Response:
    view = read_view(backend.store().asking_once(), given, given.system, hindsight=False)
    if not view.systems:
        return page(request, "empty.html", 200, view.moment)
    found = side_by_side(
        alarms=lambda: tripped(view),
        backlogs=lambda: (backlogs := backlogs_of(view), long_waits(view, backlogs)),
        over_time=lambda: _over_time(view),
        latency=lambda: view.over("latency", by=["system", "pool"]),
        pending=lambda: view.at_end("pending"),
        capacity=lambda: view.at_end("capacity"),
        kills=lambda: view.over("kills"),
        loops=lambda: view.over_if_any("loops", "loops"),
        errors=lambda: view.over("errors", by=["system", "pool"]),
    )
    over_time, latency = found.pop("over_time"), _by_pool(found["latency"])
    pools = pool_states(found["pending"], found["capacity"], [*over_time, *latency])
    keys = [(pool.system, pool.pool) for pool in pools[:_MOST_CARDS]]
    splits = _time_splits(latency)
    found["backlogs"], waited_long = found["backlogs"]
    found["kills"].rows = [row for row in found["kills"].rows if row["lag"] != 0 or row["overlap"]]
    found["alarms"], found["folded"] = fold_alike(dated(found["alarms"], found["backlogs"]))
    return page(
        request,
        "overview.html",
        200,
        view.moment,
        view.fixed,
        view=view,
        notable=[*overheads(view, splits), *waited_long],
        pools=pools[:_MOST_CARDS],
        other_pools=_pool_table(pools[_MOST_CARDS:]),
        trends={key: charts.sparkline(_buckets(over_time.get(key)), view.axis(*key)) for key in keys},
        splits=splits,
        **found,
    )


def _over_time(view: View) -> dict[tuple[str, str], dict[str, Any]]:
    """A row for each pool and bucket would take long to read where there are thousands of pools."""
    every = {"every_s": view.bucket_s(_TREND_BUCKETS)}
    request = new_request(view.store, REPORTS["pending"], view.filters, view.moment, every)
    rows = request.query(SQL["trends"].replace("$pending_over_time", query_text(request.file))).rows
    return {(row["system"], row["pool"]): row | {"edges": request.edges} for row in rows}


def _buckets(trend: dict[str, Any] | None) -> list[dict[str, Any]]:
    if trend is None:
        return []
    starts = (edge for edge in trend["edges"] if edge >= trend["first"])
    reported = [None] * (len(trend["peaks"]) - len(trend["figures"])) + trend["figures"]
    return [
        {"time": start, "peak": peak, "reported": figure}
        for start, peak, figure in zip(starts, trend["peaks"], reported, strict=False)
    ]


def _pool_table(pools: list[PoolState]) -> Table:
    rows = [vars(pool) | {state: pool.slots.get(state) for state in SLOT_STATES} for pool in pools]
    return Table(
        ["system", "pool", "pending", "oldest", "reported", *SLOT_STATES, "max_slots"], rows, {"oldest": "seconds"}
    )


def _by_pool(table: Table) -> dict[tuple[str, str], list[dict[str, Any]]]:
    groups = defaultdict(list)
    for row in table.rows:
        groups[row["system"], row["pool"]].append(row)
    return dict(groups)


def _time_splits(latency: dict[tuple[str, str], list[dict[str, Any]]]) -> list[dict[str, Any]]:
    """For the pools with the most attempts that have ended, each stage's share of the time."""
    splits: list[dict[str, Any]] = [
        total | {"shares": {row["stage"]: row["share"] for row in rows if row is not total and row["share"]}}
        for rows in latency.values()
        for total in rows
        if total["stage"] == "total"
    ]
    ended = [split for split in splits if split["count"] and split["shares"]]
    return sorted(ended, key=lambda split: -split["count"])[:_MOST_SPLITS]
