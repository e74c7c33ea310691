"""A pool's page."""

from __future__ import annotations

import dataclasses
from datetime import timedelta
from typing import Annotated, Any

from fastapi import APIRouter, Request, Response

from lifecycle._ask.lookup import find_pool
from lifecycle._ask.why import PoolWait, explain_pool
from lifecycle._base.message import Caveat, Message
from lifecycle._base.table import Table
from lifecycle._present.colours import STAGE_COLOURS

from ..asking import SQL
from ..backend import TheBackend
from ..parameters import only
from ..pools import pool_states
from . import charts
from .findings import bare_backlogs_of, dated, tripped
from .rendering import page
from .view import Period, View, read_view, side_by_side
from .waits import why_for_page

router = APIRouter()

_BUCKETS = 400
_BACKLOG_S = 1800
_HOURLY_UP_TO = timedelta(days=7)


class PoolPeriod(Period):
    pool: str = ""


@router.get("/pool")
def pool_page(request: Request, backend: TheBackend, given: Annotated[PoolPeriod, only(PoolPeriod)]) -> Response:
    store, name = backend.store().asking_once(), given.pool
    view = read_view(store, given, find_pool(store, name, given.system, moment=given.moment()), name, hindsight=True)

    view.is_poolless = not name

    def own(table: Table) -> Table:
        """To a report an empty pool means any, while here it means the jobs that name none."""
        return dataclasses.replace(table, rows=[row for row in table.rows if row["pool"] == name])

    every_s = view.bucket_s(_BUCKETS)
    params = view.filters.params() | {"every_s": every_s, "until": view.until}
    key = "hour" if view.until - view.since <= _HOURLY_UP_TO else "day"
    whole_system = dataclasses.replace(view, filters=dataclasses.replace(view.filters, pool=""))

    def waits() -> tuple[PoolWait, Table]:
        wait = explain_pool(store, name, view.system, view.since, view.until, moment=view.moment)
        any_late = any(row["waited"] > _BACKLOG_S for row in wait.longest)
        return wait, own(bare_backlogs_of(view)) if any_late else Table([], [])

    found = side_by_side(
        waits=waits,
        alarms=lambda: [alarm for alarm in tripped(view) if alarm.pool in (name, "")],
        marks=lambda: store.query(SQL["pool_marks"], params).rows,
        pending=lambda: own(view.over("pending", every_s=every_s)),
        capacity=lambda: own(view.over("capacity", every_s=every_s)),
        pools=lambda: pool_states(own(view.at_end("pending")), own(view.at_end("capacity")), [(view.system, name)]),
        stages=lambda: own(view.over("latency", by=["pool"])),
        steps=lambda: own(view.over_if_any("steps", "latency", by=["pool", "step"])),
        percentiles=lambda: _percentiles(view, own(view.over("latency", by=["pool", key])).rows, key),
        workers=lambda: own(view.over_if_any("workers", "latency", kind="worker", by=["pool"])),
        loops=lambda: whole_system.over_if_any("loops", "loops"),
        errors=lambda: view.over("errors") if name else Table([], []),
        idle=lambda: own(view.over("idle")),
        stuck=lambda: own(view.at_end("stuck")),
    )
    wait, backlogs = found.pop("waits")
    found["alarms"] = dated(found["alarms"], backlogs)
    found["backlogs"] = dataclasses.replace(backlogs, rows=backlogs.rows[::-1])
    if any(isinstance(note, Caveat) for note in found["capacity"].notes):
        # The chart above it has warned of the same gaps and shared hosts.
        wait.caveats = [Message(note) for note in wait.caveats]
    found |= {"why": why_for_page(wait, view.at), "longest": Table([], wait.longest, {"waited": "seconds"})}
    series = (found["pending"].rows, found["capacity"].rows, found["marks"])
    found["load"] = charts.load(*series, view.axis(view.system, name)) if any(series) else None
    return page(request, "pool.html", 200, view.moment, view.fixed, view=view, every_s=every_s, key=key, **found)


def _percentiles(view: View, rows: list[dict[str, Any]], key: str) -> dict[str, charts.Figure]:
    by_stage = {stage: [row for row in rows if row["stage"] == stage] for stage in STAGE_COLOURS}
    return {
        stage: charts.percentiles(stage, found, key, view.axis(view.system, view.pool))
        for stage, found in by_stage.items()
        if found
    }
