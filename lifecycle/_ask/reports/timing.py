"""Settling the instant or the period that a report is about."""

from __future__ import annotations

from datetime import timedelta

from lifecycle._base.errors import UsageError
from lifecycle._base.filters import NO_START
from lifecycle._base.message import Message, Param
from lifecycle._base.text import clock, duration

from .explain import SQL, listing
from .model import Request

_MOST_BUCKETS = 20_000
_PERIOD = (Param("since"), " and ", Param("until"))


def instant(request: Request) -> None:
    """It is `at`, else `until`, else now."""
    params = request.params
    params["at"] = params.get("at") or min(request.filters.until or request.now, request.now)
    params["instant"] = True
    if request.filters.since:
        request.notes.append(
            Message(f"This is about one instant, {clock(params['at'])}, so ", Param("since"), " hides nothing.")
        )


def period(request: Request) -> float:
    """It is cut to each system's events, and to now. Returns the seconds of the longest of those periods."""
    params, until = request.params, request.filters.until
    if params.get("at"):
        raise UsageError(
            Param("at"), " names one instant and ", Param("every"), " a period: choose that with ", *_PERIOD
        )
    if until:
        params["until"] = min(until, request.now)
    rows = request.store.query(SQL["periods"], params).rows
    ends = {row["system"]: NO_START + timedelta(microseconds=row["to_us"]) for row in rows}
    if not until and (silent := sorted(f"{name} at {clock(end)}" for name, end in ends.items() if end < request.now)):
        request.notes.append(
            Message(
                "With no ", Param("until"), f", a silent system's period ends at its newest event: {listing(silent)}."
            )
        )
    length_s: float = max((row["to_us"] - row["from_us"] for row in rows), default=0) / 1e6
    if params.get("every_s") and length_s / params["every_s"] > _MOST_BUCKETS:
        raise UsageError(
            Param("every"),
            f" {duration(params['every_s'])} cuts {duration(length_s)} into more than {_MOST_BUCKETS:,} "
            "buckets: make it longer, or shorten the period with ",
            *_PERIOD,
        )
    return length_s
