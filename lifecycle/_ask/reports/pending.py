"""What is really waiting, beside what the queue says."""

from __future__ import annotations

from datetime import timedelta
from typing import Any

from lifecycle._base.errors import UsageError
from lifecycle._base.message import Param
from lifecycle._base.option import Option
from lifecycle._base.table import Table
from lifecycle._base.text import clock, count

from . import options, timing
from .explain import listing
from .model import Report, Request, seconds

_BY = ("system", "pool", "name", "group_id", "slots", "size", "attempt", "step")
_STALE = timedelta(hours=1)


def _prepare(request: Request) -> None:
    params = request.params
    given = [Param(name.removesuffix("_s")) for name in ("by", "list", "every_s") if params[name]]
    if len(given) > 1:
        raise UsageError(given[0], " and ", given[1], " do not go together")
    if params["every_s"]:
        request.file = "pending-over-time"
    else:
        request.file = "pending-list" if params["list"] else "pending"
        timing.instant(request)


def _finish(request: Request, table: Table) -> None:
    if request.params["every_s"]:
        if table.rows:
            table.notes.append("Figures are means over each bucket; peak is the most pending at once.")
        timing.note_period(request, _pools(table.rows), "Counts may be too low there.")
        return
    waiting = table.rows
    if not request.params["list"]:
        waiting = [row for row in table.rows if row["pending"] or row["blocked"] or row["expired"]]
        stale = [
            f"{row['pool']} from {clock(row['_reported_at'])}"
            for row in table.rows
            if row["reported"] is not None and request.records[row["system"]].horizon - row["_reported_at"] > _STALE
        ]
        if stale:
            table.notes.append(f"The queue's own figure is over an hour old: {listing(stale)}.")
        if any(row["shared"] for row in table.rows):
            total = count(sum(row["_pending"] for row in table.rows), "job")
            table.notes.append(f"Pending in all: {total}. Those under shared count in each pool that they wait for.")
    timing.note_instant(request, _pools(waiting or table.rows))


def _pools(rows: list[dict[str, Any]]) -> set[tuple[str, str]]:
    return {(row["system"], row["pool"]) for row in rows}


REPORT = Report(
    "pending",
    "How many jobs are really waiting?",
    "No job was waiting",
    (
        options.by(_BY, "Split each pool by"),
        Option("list", "One row for each waiting job", default=False, parse=options.switch, flag=True),
        options.every("Over time: one row for each pool and bucket of this length"),
    ),
    seconds("oldest", "age"),
    by_columns=_BY,
    prepare=_prepare,
    finish=_finish,
)
