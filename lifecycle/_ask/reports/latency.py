"""Where the time goes, stage by stage."""

from __future__ import annotations

from lifecycle._base.table import Table
from lifecycle._base.text import count

from . import options
from .model import Report, Request, seconds

_BY = (*options.ATTEMPT_COLUMNS, "step")


def _finish(request: Request, table: Table) -> None:
    totals = [row for row in table.rows if row["stage"] == "total"]
    no_start, lost, approximate = (sum(row[key] for row in totals) for key in ("_no_start", "_lost", "_approximate"))
    if no_start:
        table.notes.append(f"{count(no_start, 'attempt')} began unseen (no_start): the total is only what was seen.")
    if lost:
        table.notes.append(f"{count(lost, 'attempt')} ended by close-lost: the last stage and the total are left out.")
    if approximate:
        table.notes.append(
            f"{count(approximate, 'attempt')} had an approximate end: the last stage and the total are lower bounds."
        )
    if any(row["open"] for row in table.rows):
        table.notes.append(
            "Attempts that are still in a stage count under open alone, so the other figures leave out the slowest."
            if any(row["open"] and row["oldest_open"] > (row["max"] or 0) for row in table.rows)
            else "Attempts that are still in a stage count under open alone."
        )
    table.rows = [row for row in table.rows if row["count"] or row["open"]]


REPORT = Report(
    "latency",
    "Where does a job's time go?",
    "No attempt with a stage began",
    (options.kind("job"), options.by(_BY)),
    seconds("mean", "p50", "p90", "p99", "max", "mean_open", "oldest_open") | {"share": "share"},
    by_columns=_BY,
    finish=_finish,
)
