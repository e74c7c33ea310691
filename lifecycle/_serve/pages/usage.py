"""Who used the machine: slot-hours over time, by user or any other key."""

from __future__ import annotations

import dataclasses
from collections import Counter, defaultdict
from datetime import datetime
from typing import Annotated

from fastapi import APIRouter, Request, Response

from lifecycle._ask.reports.options import CALENDAR_KEYS
from lifecycle._base.errors import UsageError
from lifecycle._base.message import Param
from lifecycle._base.table import Table

from ..asking import SQL
from ..backend import TheBackend
from ..parameters import only
from . import topic_charts
from .topics import Topic, bucket_of, filled, has_several_systems, options_of, title_of, topic_page, topic_view
from .view import View, side_by_side

router = APIRouter()

_MOST_SERIES = 7


class Usage(Topic):
    by: str = ""
    price: str = ""


@router.get("/usage")
def usage_page(request: Request, backend: TheBackend, given: Annotated[Usage, only(Usage)]) -> Response:
    view, price = topic_view(backend, given), options_of("usage", filled(given, "price"))
    by, bucket = _key(view, given.by.strip()), bucket_of(view)
    found = side_by_side(
        totals=lambda: view.over("usage", by=[by], merge_pools=True, **price),
        pools=lambda: Table([], []) if by == "pool" else view.over("usage", **price),
        over_time=lambda: view.over("usage", by=[by], merge_pools=True, every_s=bucket.seconds),
    )
    totals = found["totals"]
    column = by if by in totals.columns else by.removeprefix("attrs.")
    series = _series(found["over_time"], column)
    axis = view.wide_axis({row["system"] for row in totals.rows})
    figure = topic_charts.stacked(series, bucket.seconds, f"Slot-hours per {bucket.name}", axis) if series else None
    totals = dataclasses.replace(totals, rows=sorted(totals.rows, key=lambda row: -row["slot_hours"]))
    values = {"by": by, "totals": totals, "pools": found["pools"], "figure": figure, "bucket": bucket}
    return topic_page(request, "usage.html", view, given=given, **values)


def _key(view: View, given: str) -> str:
    if given in CALENDAR_KEYS:
        raise UsageError(
            Param("by"), ": the chart is over time already. Give a key such as user, account, name or pool"
        )
    if given:
        return given
    if view.store.value(SQL["any_user"], view.filters.params() | {"until": view.until}):
        return "user"
    return "name" if view.pool else "pool"


def _series(over_time: Table, column: str) -> dict[str, Counter[datetime]]:
    """Slot-hours by bucket, for those that used most and then for all the others together."""
    hours: defaultdict[str, Counter[datetime]] = defaultdict(Counter)
    with_system = has_several_systems(over_time)
    for row in over_time.rows:
        if row["slot_hours"]:
            hours[title_of(row, column, with_system=with_system)][row["time"]] += row["slot_hours"]
    ranked = sorted(hours, key=lambda name: -hours[name].total())
    series = {name: hours[name] for name in ranked[:_MOST_SERIES]}
    if others := ranked[_MOST_SERIES:]:
        series[f"{len(others):,} more"] = sum((hours[name] for name in others), Counter())
    return series
