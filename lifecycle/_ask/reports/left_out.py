"""Saying what an answer could not use, how much of it, and what to do."""

from __future__ import annotations

from lifecycle._ask.coverage import any_later
from lifecycle._base.filters import NO_START
from lifecycle._base.message import Caveat, Question
from lifecycle._base.text import count
from lifecycle._base.vocabulary import END_UNKNOWN_FLAGS

from .explain import SQL
from .model import Request


def notes(request: Request, *, of_attempts: bool) -> list[str]:
    return [*_future(request), *(_after_end(request) if of_attempts else ())]


def unknown_ends(request: Request, pools: set[tuple[str, str]]) -> list[str]:
    """For an answer about the slots of these systems' pools."""
    if not request.store.value(SQL["any_flagged"], {"flags": sorted(END_UNKNOWN_FLAGS)}):
        return []
    rows = request.query(SQL["held_until_unknown"]).rows
    attempts = sum(row["attempts"] for row in rows if (row["system"], row["pool"]) in pools)
    text = "ended at an unknown time. Slots count as busy only while a job was seen, so idle may be too high."
    return [Caveat(f"{count(attempts, 'attempt')} {text}")] if attempts else []


def _future(request: Request) -> list[str]:
    if request.moment.is_past or not any_later(request.store, request.moment):
        return []
    events = request.query(SQL["future_events"]).rows[0]["events"]
    text = f"Left out: {count(events, 'event')} stamped more than a minute after now. Check the clock or time zone: "
    return [Caveat(text, _quality(request), ".")] if events else []


def _after_end(request: Request) -> list[str]:
    if not request.store.value(SQL["any_flagged"], {"flags": ["after_end"]}):
        return []
    since = NO_START if request.instant else request.params["since"]
    [found] = request.query(SQL["after_end"], kinds=["loop" if request.kind == "loop" else "job"], since=since).rows
    text = (
        f"Left out: {count(found['events'], 'event')} that came after the end of "
        f"{count(found['attempts'], 'attempt')}, such as {found['example']}. If the work ran again, "
        "give each run its own attempt number or id: "
    )
    return [Caveat(text, _quality(request), ".")] if found["events"] else []


def _quality(request: Request) -> Question:
    return Question("report", "quality", {"system": request.filters.system})
