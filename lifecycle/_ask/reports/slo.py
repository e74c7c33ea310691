"""Whether jobs start as soon as was promised."""

from __future__ import annotations

import math

from lifecycle._base.message import Caveat
from lifecycle._base.option import Option
from lifecycle._base.table import Table
from lifecycle._base.text import count, duration, parse_duration_s

from . import options, samples, timing
from .model import Report, Request


def parse_target(text: str) -> float:
    """`0.95` or `95%`."""
    try:
        target = float(text.removesuffix("%")) / (100 if text.endswith("%") else 1)
    except ValueError:
        target = math.nan
    if not 0 < target <= 1:
        raise ValueError(f"{text!r} is not a share such as 0.95 or 95%")
    return target


def promise(within_s: float, target: float) -> str:
    return f"{target * 100:.10g}% of jobs start within {duration(within_s)}"


def _prepare(request: Request) -> None:
    params = request.params
    params["merge_pools"] &= "pool" not in params["by"]
    params["by"] = [key for key in params["by"] if key != "pool"]


def _fetch(request: Request, sql: str) -> Table:
    """In the query, `pool` is still the attempt's own."""
    table = request.query(sql)
    if not request.params["merge_pools"]:
        table.columns[table.columns.index("_pool")] = "pool"
        for row in table.rows:
            row["pool"] = row["_pool"]
    return table


def _finish(request: Request, table: Table) -> None:
    params = request.params
    if not params["every_s"]:
        table.columns.remove("time")
    if unseen := sum(row["_unseen"] for row in table.rows):
        table.notes.append(Caveat(f"Left out: {count(unseen, 'attempt')} whose wait was not seen (no_start)."))
    table.rows = [row for row in table.rows if row["jobs"] or row["waiting"]]
    if not table.rows:
        return
    table.notes.insert(0, f"The promise: {promise(params['within_s'], params['target'])} of being queued.")
    table.notes += samples.hidden_waits(request)
    if still := sum(row["_still_waiting"] for row in table.rows):
        table.notes.append(f"Among the misses: {count(still, 'attempt')} still waiting.")
    if shared := sum(row["_shared"] for row in table.rows):
        table.notes.append(f"{count(shared, 'miss', 'misses')} waited for several pools. Each counts in one of them.")
    timing.note_horizon(request, (row["system"] for row in table.rows if row["waiting"] or row["_still_waiting"]))
    pools = {(row["system"], pool) for row in table.rows for pool in row["_pools"]}
    timing.note_period(request, pools, "The jobs that were seen in that time count, and may not be typical.")


REPORT = Report(
    "slo",
    "Do jobs start as soon as we promise?",
    "No job was seen to wait",
    (
        Option("within", "The longest wait that keeps the promise; by default 5m", "DURATION", 300.0, parse_duration_s),
        Option("target", "The share of jobs that should start in time; by default 0.95", "SHARE", 0.95, parse_target),
        options.by(options.ATTEMPT_COLUMNS, "Split each pool by"),
        options.every("Over time: rows for each bucket of this length"),
        options.MERGE_POOLS,
        options.OUTCOME,
        options.HOST,
    ),
    {"share": "share", "budget_left": "share"},
    by_columns=options.ATTEMPT_COLUMNS,
    prepare=_prepare,
    fetch=_fetch,
    finish=_finish,
)
