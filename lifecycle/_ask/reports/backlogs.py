"""The periods in which a pool was backed up, and their main causes."""

from __future__ import annotations

from datetime import timedelta
from typing import Any

from lifecycle._base.message import Message, Param
from lifecycle._base.table import Table
from lifecycle._base.text import count, duration

from . import options, timing
from .model import Report, Request, seconds


def _finish(request: Request, table: Table) -> None:
    # Here, so that the other reports do not pay for numpy.
    from lifecycle._ask.why.explain import main_causes

    threshold_s = request.params["longer_than_s"]
    if not table.rows:
        table.notes.append(
            Message(
                f"A backlog begins when a job has been queued for {duration(threshold_s)} (", Param("longer_than"), ")."
            )
        )
    pools: dict[tuple[str, str], list[dict[str, Any]]] = {}
    for row in table.rows:
        pools.setdefault((row["system"], row["pool"]), []).append(row)
    for (system, pool), rows in pools.items():
        horizon = request.records[system].horizon
        # What caused a backlog began when its first late job was queued.
        periods = [(row["start"] - timedelta(seconds=threshold_s), row["end"] or horizon) for row in rows]
        for row, (cause, share) in zip(
            rows, main_causes(request.store, request.moment, system, pool, periods), strict=True
        ):
            row.update(main_cause=cause, cause_share=share)
    table.columns += ["main_cause", "cause_share"]
    if going := sum(row["end"] is None for row in table.rows):
        table.notes.append(f"Not over yet: {count(going, 'backlog')}, with the figures so far.")
    timing.note_horizon(request, (row["system"] for row in table.rows if row["end"] is None))
    selected = [(system, request.filters.pool) for system in request.records]
    timing.note_period(request, pools or selected, "Backlogs may be missing or too small there.")


REPORT = Report(
    "backlogs",
    "When was a pool backed up, for how long, and why?",
    "There was no backlog",
    (options.longer_than("A pool is backed up while a job has been queued for longer than this"),),
    {**seconds("seconds", "longest_wait"), "cause_share": "share"},
    finish=_finish,
)
