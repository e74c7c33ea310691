"""Which period a summary is about, which one comes before it, and how much of each the records cover."""

from __future__ import annotations

from collections.abc import Collection
from datetime import UTC, datetime, time, timedelta, tzinfo
from typing import NamedTuple

from lifecycle._ask.coverage import Moment, Records, seconds_in
from lifecycle._base.errors import UsageError
from lifecycle._base.filters import Filters
from lifecycle._base.message import Caveat, Param
from lifecycle._base.text import clock, duration

WHOLE = 0.99
"""Totals are compared only where at least this share of both periods is covered."""

_INSTANT = timedelta(microseconds=1)


class Span(NamedTuple):
    since: datetime
    until: datetime
    zone: tzinfo

    @property
    def seconds(self) -> float:
        return (self.until - self.since).total_seconds()

    @property
    def months(self) -> int:
        """0 unless it is whole calendar months."""
        first, last = (_month_number(edge, self.zone) for edge in (self.since, self.until))
        return last - first if (self.since, self.until) == (_month(first, self.zone), _month(last, self.zone)) else 0

    @property
    def label(self) -> str:
        since, until = self.since.astimezone(self.zone), self.until.astimezone(self.zone)
        if self.months:
            first, last, form = since, until - _INSTANT, "%B %Y"
        elif since.time() == until.time() == time():
            first, last, form = since, until - _INSTANT, "%Y-%m-%d"
        else:
            first, last, form = since, until, "%Y-%m-%d %H:%M"
        return " to ".join(dict.fromkeys(edge.strftime(form) for edge in (first, last)))

    def before(self) -> Span:
        """As many calendar months, or as long by the zone's clocks, so that it has the same times of day."""
        if self.months:
            return Span(_month(_month_number(self.since, self.zone) - self.months, self.zone), self.since, self.zone)
        since, until = self.since.astimezone(self.zone), self.until.astimezone(self.zone)
        is_short = self.seconds < 12 * 3600  # It may lie in the hour that the clocks repeat.
        start = self.since - (self.until - self.since) if is_short else since - (until - since)
        return Span(start.astimezone(UTC), self.since, self.zone)

    def is_seen(self, records: Records) -> bool:
        """Whether the system's records reach into it at all."""
        return max(records.first_event, records.pruned) < self.until and self.since <= records.horizon

    def covered(self, records: Records, pool: str) -> float:
        """The share of it for which the records have all of the pool's jobs."""
        return 1 - seconds_in(records.gaps(pool, self.since, self.until)) / self.seconds


def period_of(filters: Filters, moment: Moment, systems: Collection[Records]) -> Span:
    """With no `since` and no `until`, the last whole month of the records, or the month in which they all lie."""
    since, until, zone = filters.since, filters.until, filters.tz
    end = max((records.period_end for records in systems), default=moment.now)
    if since is None and until is None:
        month = _month_number(end, zone)
        has_earlier = any(records.first_event < _month(month, zone) for records in systems)
        until = _month(month if has_earlier else month + 1, zone)
    if until is None:
        until = end if since and since < end else moment.now
    if since is None:
        since = _month(_month_number(until - _INSTANT, zone), zone)
    if since >= until:
        raise UsageError(Param("since"), f" ({clock(since)}) must be before ", Param("until"), f" ({clock(until)})")
    return Span(since, until, zone)


def coverage_notes(period: Span, before: Span, systems: Collection[Records], pool: str) -> list[str]:
    notes: list[str] = []
    for records in systems:
        for span in (period, before):
            covered, name = span.covered(records, pool), records.system
            if not span.is_seen(records):
                notes.append(Caveat(f"There are no records of {name} for {span.label}, so nothing is compared."))
            elif covered < 1:
                part = f"for {max(1 - covered, 0.001):.1%} of" if covered else "throughout"
                text = f"The records of {name} may lack jobs {part} {span.label}."
                effect = "Totals may be too low and are not compared, and rates and waits may not be typical."
                notes.append(Caveat(f"{text} {effect}") if covered < WHOLE else text)
    if period.seconds != before.seconds and any(before.is_seen(records) for records in systems):
        lengths = f"{period.label} is {duration(period.seconds)} long and {before.label} {duration(before.seconds)}"
        notes.append(f"{lengths}. Totals are not adjusted for that.")
    return notes


def _month_number(instant: datetime, zone: tzinfo) -> int:
    local = instant.astimezone(zone)
    return local.year * 12 + local.month - 1


def _month(number: int, zone: tzinfo) -> datetime:
    return datetime(number // 12, number % 12 + 1, 1, tzinfo=zone).astimezone(UTC)
