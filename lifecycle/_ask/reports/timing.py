"""Settling the instant or the period that a report is about."""

from __future__ import annotations

from datetime import timedelta

from lifecycle._base.errors import UsageError
from lifecycle._base.text import clock, duration

from .explain import SQL, listing
from .model import NO_START, Request

_MOST_BUCKETS = 20_000


def instant(request: Request) -> None:
    """It is `--at`, else `--until`, else now."""
    params = request.params
    params["at"] = params.get("at") or min(request.filters.until or request.now, request.now)
    params["instant"] = True
    if request.filters.since:
        request.notes.append(f"This is about one instant, {clock(params['at'])}, so --since hides nothing.")


def period(request: Request) -> float:
    """It never reaches into the future. Returns the seconds of the longest that any system speaks for."""
    params, until = request.params, request.filters.until
    if params.get("at"):
        raise UsageError("--at names one instant and --every a period: use --since and --until with --every")
    if until:
        params["until"] = min(until, request.now)
    rows = request.store.query(SQL["periods"], params).rows
    ends = {row["system"]: NO_START + timedelta(microseconds=row["to_us"]) for row in rows}
    if not until and (silent := sorted(f"{name} at {clock(end)}" for name, end in ends.items() if end < request.now)):
        request.notes.append(f"With no --until, a silent system's period ends at its newest event: {listing(silent)}.")
    length_s: float = max((row["to_us"] - row["from_us"] for row in rows), default=0) / 1e6
    if params.get("every_s") and length_s / params["every_s"] > _MOST_BUCKETS:
        raise UsageError(
            f"--every {duration(params['every_s'])} cuts {duration(length_s)} into more than {_MOST_BUCKETS:,} "
            "buckets: make it longer, or shorten the period with --since and --until"
        )
    return length_s
