"""What a pool's slots are doing, and what the idle ones cost."""

from __future__ import annotations

from collections.abc import Callable
from datetime import timedelta
from typing import Any

from lifecycle._base.message import Caveat, Param, Question
from lifecycle._base.table import Table
from lifecycle._base.text import count
from lifecycle._base.vocabulary import END_UNKNOWN_FLAGS

from . import options, timing
from .explain import SQL, listing
from .model import Report, Request


def _note_pools(table: Table, chosen: Callable[[dict[str, Any]], Any], text: str) -> None:
    if pools := sorted({row["pool"] or "(no pool)" for row in table.rows if chosen(row)}):
        table.notes.append(text.format(listing(pools)))


def _note_limits(request: Request, table: Table) -> None:
    if sharing := sorted({row["pool"] for row in table.rows if row["_shares_hosts"]}):
        table.notes.append(
            Caveat(
                f"No idle slots are claimed for {listing(sharing)}: another pool's jobs run on the same hosts. "
                "To count a Slurm cluster as one pool, import it into an empty system with ",
                Question("import", "slurm", {"one_pool": "NAME"}),
                ".",
            )
        )
    _note_pools(table, lambda row: row["_assumed"], "While no worker is known, the pool's whole size counts as up: {}.")
    _note_pools(
        table, lambda row: row["_capped"], "Jobs held more slots than were running, and busy stops at those: {}."
    )
    if table.rows and request.filters.narrows_pools:
        table.notes.append(
            Caveat(
                Param("name"),
                ", ",
                Param("group_id"),
                " and ",
                Param("attr"),
                " only choose the pools here. The figures are of whole pools.",
            )
        )


def _unknown_ends(request: Request, pools: set[tuple[str, str]]) -> list[str]:
    if not request.store.value(SQL["any_flagged"], {"flags": sorted(END_UNKNOWN_FLAGS)}):
        return []
    rows = request.query(SQL["held_until_unknown"]).rows
    attempts = sum(row["attempts"] for row in rows if (row["system"], row["pool"]) in pools)
    text = "ended at an unknown time. Slots count as busy only while a job was seen, so idle may be too high."
    return [Caveat(f"{count(attempts, 'attempt')} {text}")] if attempts else []


def _prepare_capacity(request: Request) -> None:
    if not request.params["every_s"]:
        timing.instant(request)
        now = request.moment.now
        request.params |= {"since": now, "until": now + timedelta(microseconds=1)}


def _finish_capacity(request: Request, table: Table) -> None:
    _note_pools(
        table,
        lambda row: row["booting"] is None and row["time"] >= request.records[row["system"]].pruned,
        "With no worker events and no size, only busy is known: {}.",
    )
    _note_limits(request, table)
    if request.instant:
        table.columns.remove("time")
        timing.note_instant(request, _pools(table), "busy may be too low, and idle is unknown")
    elif table.rows:
        table.notes.append("Figures are means over each bucket.")
        timing.note_period(request, _pools(table), "That time is left out of idle, and busy may be too low in it.")
        table.notes += _unknown_ends(request, _pools(table))


def _pools(table: Table) -> set[tuple[str, str]]:
    return {(row["system"], row["pool"]) for row in table.rows}


def _finish_idle(request: Request, table: Table) -> None:
    _note_pools(
        table,
        lambda row: row["workers"] is not None and row["never_used"] is None,
        "No job names one of the workers as its host, so never_used is unknown: {}.",
    )
    _note_limits(request, table)
    timing.note_period(request, _pools(table), "That time is left out.")
    table.notes += _unknown_ends(request, _pools(table))
    if request.params["price"] is None:
        table.columns = [column for column in table.columns if not column.startswith("cost")]


CAPACITY = Report(
    "capacity",
    "How many of a pool's slots are booting, busy, idle and stopping?",
    "No pool had a job, a worker or a max_slots",
    (options.every("Over time: one row for each pool and bucket of this length"),),
    kind="",
    prepare=_prepare_capacity,
    finish=_finish_capacity,
)
IDLE = Report(
    "idle",
    "How much capacity stood idle, and what did it cost?",
    "No pool had a worker or a max_slots",
    (options.PRICE,),
    {"share": "share"},
    kind="worker",
    finish=_finish_idle,
)
