"""Saying how many events an answer could not use, and what to do about them."""

from __future__ import annotations

from collections.abc import Collection, Iterable
from dataclasses import replace
from datetime import datetime
from typing import TYPE_CHECKING

from lifecycle._base.filters import Filters
from lifecycle._base.message import Caveat, Question
from lifecycle._base.sql import named_queries
from lifecycle._base.text import clock, count

from .coverage import EPOCH, Moment, Records, any_large, any_later, bind
from .lookup import describe, listed

if TYPE_CHECKING:
    from lifecycle._store import Database, Entity

_SQL = named_queries("lifecycle.queries", "internal/report-notes.sql")


def notes(
    store: Database, moment: Moment, filters: Filters, kind: str | None = "job", *, instant: bool = False
) -> list[Caveat]:
    """Of events from the future, those after the end of an attempt of this kind, and those past a limit."""
    found = []
    if not moment.is_past and any_later(store, moment):
        [row] = store.query(*bind(store, moment, _SQL["future_events"], filters.params())).rows
        found.append((row["events"], "stamped more than a minute after now. Check the clock or time zone"))
    if kind and store.value(_SQL["any_flagged"], {"flags": ["after_end"]}):
        [row] = store.query(*bind(store, moment, _SQL["after_end"], filters.params() | {"kinds": [kind]})).rows
        cause = f"that came after the end of {count(row['attempts'], 'attempt')}, such as {row['example']}"
        found.append((row["events"], f"{cause}. If the work ran again, give each run its own attempt number or id"))
    quality = Question("report", "quality", {"system": filters.system})
    told = [Caveat(f"Left out: {count(events, 'event')} {why}: ", quality, ".") for events, why in found if events]
    since = min(filters.until or moment.now, moment.now) if instant else filters.since
    return told + at_limit(store, moment, replace(filters, since=since))


def at_limit(store: Database, moment: Moment, filters: Filters | None, named: Collection[Entity] = ()) -> list[Caveat]:
    """Of the entities whose events are turned away: those that any `filters` select, and the `named` ones."""
    if not any_large(store, moment):
        return []
    rows = store.query(*bind(store, moment, _SQL["at_limit"], (filters or Filters()).params())).rows
    by_entity = {(row["system"], row["kind"], row["id"]): row for row in rows}
    touched = {entity: row for entity, row in by_entity.items() if entity in named or (filters and row["selected"])}
    if not touched:
        return []
    entity, first = next(iter(touched.items()))
    others = f" and {count(len(touched) - 1, 'other')}" if len(touched) > 1 else ""
    text = (
        f"Left out: {count(sum(row['events'] for row in touched.values()), 'event')} of {describe(entity)}{others}, "
        f"from {clock(first['first'])} on, past the limit on one history. The figures are as if nothing had changed "
        "since, so send further events under a new id. For more, see "
    )
    return [Caveat(text, Question("report", "quality", {"system": filters.system if filters else entity[0]}), ".")]


def pruned(systems: Iterable[Records], since: datetime | None) -> list[Caveat]:
    """For an answer that looks back to `since`, or else to the beginning."""
    by_cut: dict[datetime, list[str]] = {}
    for records in systems:
        if (since or EPOCH) < records.pruned:
            by_cut.setdefault(records.pruned, []).append(records.system)
    return [
        Caveat(
            f"Left out: what was over in {listed(names)} before {clock(cut)}, which was pruned. Only importing its "
            "archive makes that time covered again."
        )
        for cut, names in by_cut.items()
    ]
