"""Saying how many events an answer could not use, and what to do about them."""

from __future__ import annotations

from collections.abc import Iterable
from datetime import datetime
from typing import TYPE_CHECKING

from lifecycle._base.filters import Filters
from lifecycle._base.message import Caveat, Question
from lifecycle._base.sql import named_queries
from lifecycle._base.text import clock, count

from .coverage import EPOCH, Moment, Records, any_later, bind

if TYPE_CHECKING:
    from lifecycle._store import Database

_SQL = named_queries("lifecycle.queries", "internal/report-notes.sql")


def notes(store: Database, moment: Moment, filters: Filters, kind: str | None = "job") -> list[Caveat]:
    """Of events from the future, and of those that came after the end of an attempt of this kind."""
    found = []
    if not moment.is_past and any_later(store, moment):
        [row] = store.query(*bind(store, moment, _SQL["future_events"], filters.params())).rows
        found.append((row["events"], "stamped more than a minute after now. Check the clock or time zone"))
    if kind and store.value(_SQL["any_flagged"], {"flags": ["after_end"]}):
        [row] = store.query(*bind(store, moment, _SQL["after_end"], filters.params() | {"kinds": [kind]})).rows
        cause = f"that came after the end of {count(row['attempts'], 'attempt')}, such as {row['example']}"
        found.append((row["events"], f"{cause}. If the work ran again, give each run its own attempt number or id"))
    quality = Question("report", "quality", {"system": filters.system})
    return [Caveat(f"Left out: {count(events, 'event')} {why}: ", quality, ".") for events, why in found if events]


def pruned(systems: Iterable[Records], since: datetime | None) -> list[Caveat]:
    """For an answer that looks back to `since`, or else to the beginning."""
    return [
        Caveat(
            f"Left out: what was over in {records.system} before {clock(records.pruned)}, which was pruned. Only "
            "importing its archive makes that time covered again."
        )
        for records in systems
        if (since or EPOCH) < records.pruned
    ]
