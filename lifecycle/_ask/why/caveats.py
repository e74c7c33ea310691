"""Why a cause is unknown or a wait in doubt, and what to do about it."""

from __future__ import annotations

from datetime import timedelta

from lifecycle._ask.coverage import EPOCH, Moment, Period, bind, seconds_in
from lifecycle._ask.lookup import listed
from lifecycle._base.message import Caveat, Question
from lifecycle._base.sql import named_queries
from lifecycle._base.text import clock, count, duration
from lifecycle._base.vocabulary import END_UNKNOWN_FLAGS
from lifecycle._store import Store

_SQL = named_queries("lifecycle.queries", "internal/report-notes.sql")
# A job that was last seen longer than this before a wait is taken to have been gone by then.
_LOOK_BACK = timedelta(days=7)


def no_size(pool: str) -> Caveat:
    return Caveat(
        "The pool had reported neither a worker nor its size. State the size with a max_slots note, or with ",
        Question("import", params={"slots": f"{pool or 'POOL'}=N"}),
        ".",
    )


def shared_hosts(others: list[str]) -> Caveat:
    return Caveat(
        f"The pool shares hosts with {listed(others)}, so slots that look free may have been busy there. "
        "To treat a Slurm machine as one pool, import it with ",
        Question("import", "slurm", {"one_pool": "NAME"}),
        ".",
    )


def uncovered(gaps: list[Period], consequence: str) -> Caveat:
    when = listed([f"{clock(since)} to {clock(until)}" for since, until in gaps], 3)
    return Caveat(
        f"For {duration(seconds_in(gaps))} ({when}) the records may not have all of the pool's jobs, so {consequence}. "
        "Import that period too or, if a file has all of it, say so with ",
        Question("import", params={"covers": "FROM..TO"}),
        ".",
    )


def unknown_ends(store: Store, moment: Moment, system: str, pool: str, period: Period) -> list[str]:
    """A job whose end has no time is counted only until it was last seen, and may have held its slots for longer."""
    if not store.value(_SQL["any_flagged"], {"flags": sorted(END_UNKNOWN_FLAGS)}):
        return []
    params = {"system": system, "pool": pool, "since": max(period[0] - _LOOK_BACK, EPOCH), "until": period[1]}
    rows = store.query(*bind(store, moment, _SQL["held_until_unknown"], params)).rows
    attempts = sum(row["attempts"] for row in rows if row["pool"] == pool)
    text = "of the pool ended at an unknown time, and may still have held slots that look free."
    return [Caveat(f"{count(attempts, 'attempt')} {text}")] if attempts else []


def outlier(system: str, id: str, share: float) -> Caveat:
    return Caveat(
        f"{id} alone makes up {share:.0%} of this waiting. Check its times: ",
        Question("show", id, {"system": system}),
        ".",
    )
