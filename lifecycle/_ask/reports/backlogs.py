"""The periods in which a pool was backed up, and their main causes."""

from __future__ import annotations

from datetime import timedelta
from typing import Any

from lifecycle._base.filters import NO_END, NO_START
from lifecycle._base.message import Message, Param
from lifecycle._base.option import Option
from lifecycle._base.table import Table
from lifecycle._base.text import count, duration, parse_duration_s

from . import options, timing
from .model import Report, Request, seconds

_MARGIN = timedelta(hours=3)
_LONGEST_GAP_S = 30 * 86400


def _gap_s(text: str) -> float:
    if (gap_s := parse_duration_s(text)) > _LONGEST_GAP_S:
        raise ValueError(f"{text!r} is over {duration(_LONGEST_GAP_S)}")
    return gap_s


def _fetch(request: Request, sql: str) -> Table:
    """The query reads all of history, as a spell may reach far outside the period. Here it reads a little more than
    the period, and more again for as long as a spell touches an end of what was read.
    """
    sql = sql.replace("since = '1970-01-01', until = '2200-01-01'", "since = {first:String}, until = {last:String}")
    gap = timedelta(seconds=request.params["join_within_s"])
    since, until, margin = request.params["since"], request.params["until"], _MARGIN + gap
    newest = max((records.as_of for records in request.records.values()), default=until)
    while True:
        first = since - margin if since - NO_START > margin else NO_START
        last = until + margin if newest - until > margin else NO_END
        table = request.query(sql, first=first, last=last)
        since = min([since, *(row["start"] for row in table.rows)])
        until = max([until, *(row["end"] or request.records[row["system"]].horizon for row in table.rows)])
        if (first == NO_START or first + gap < since) and (last == NO_END or until < last - gap):
            return table
        margin *= 4


def _add_causes(request: Request, rows: list[dict[str, Any]]) -> None:
    # Here, so that the other reports do not pay for numpy.
    from lifecycle._ask.why.periods import main_causes

    # What caused a backlog began when its first late job was queued.
    threshold = timedelta(seconds=request.params["longer_than_s"])
    request.looks_back_to = min([request.params["since"], *(row["start"] - threshold for row in rows)])
    systems: dict[str, dict[str, list[dict[str, Any]]]] = {}
    for row in rows:
        systems.setdefault(row["system"], {}).setdefault(row["pool"], []).append(row)
    for system, pools in systems.items():
        horizon = request.records[system].horizon
        periods = {
            pool: [(row["start"] - threshold, row["end"] or horizon) for row in own] for pool, own in pools.items()
        }
        for pool, causes in main_causes(request.store, request.moment, system, periods).items():
            for row, (cause, share) in zip(pools[pool], causes, strict=True):
                row.update(main_cause=cause, cause_share=share)


def _finish(request: Request, table: Table) -> None:
    if table.rows:
        _add_causes(request, table.rows)
    else:
        threshold = duration(request.params["longer_than_s"])
        table.notes.append(
            Message(f"A backlog begins when a job has been queued for {threshold} (", Param("longer_than"), ").")
        )
    table.columns += ["main_cause", "cause_share"]
    if going := sum(row["end"] is None for row in table.rows):
        table.notes.append(f"Not over yet: {count(going, 'backlog')}, with the figures so far.")
    timing.note_horizon(request, (row["system"] for row in table.rows if row["end"] is None))
    pools = {(row["system"], row["pool"]) for row in table.rows}
    selected = [(system, request.filters.pool) for system in request.records]
    timing.note_period(request, pools or selected, "Backlogs may be missing or too small there.")


REPORT = Report(
    "backlogs",
    "When was a pool backed up, for how long, and why?",
    "There was no backlog",
    (
        options.longer_than("A pool is backed up while a job has been queued for longer than this"),
        Option(
            "join-within", "Count backlogs as one where they are no further apart than this", "DURATION", 0.0, _gap_s
        ),
    ),
    {**seconds("seconds", "longest_wait"), "cause_share": "share"},
    fetch=_fetch,
    finish=_finish,
)
