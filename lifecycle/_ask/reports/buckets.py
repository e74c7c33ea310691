"""Where the buckets of a report over time begin and end, in a time zone."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta, tzinfo

from lifecycle._base.text import count, duration

_HOUR_S = 3600
_MEAN_MONTH_S = 2_629_746


@dataclass(frozen=True)
class Months:
    """A length in calendar months."""

    number: int


Length = int | Months
"""A number is seconds."""


def usual_s(length: Length) -> int:
    return length.number * _MEAN_MONTH_S if isinstance(length, Months) else length


def in_words(length: Length) -> str:
    return count(length.number, "month") if isinstance(length, Months) else duration(length)


def edges(length: Length, zone: tzinfo, first: datetime, last: datetime) -> list[datetime]:
    """The starts of the buckets that hold the times from `first` to `last`, and the end of the last of them, in UTC."""
    found: list[datetime] = []
    for start in _starts(length, zone, first):
        if start <= first:
            found = [start]
        elif start > found[-1]:  # A time that the clocks skipped begins no bucket.
            found.append(start)
        if start > last:
            break
    return found


def _starts(length: Length, zone: tzinfo, first: datetime) -> Iterator[datetime]:
    """From a bucket that begins by `first` on. They are counted from January 1970, or from its first Monday."""
    local = first.astimezone(zone)
    if isinstance(length, Months):
        month = (local.year - 1970) * 12 + local.month - 1
        for number in itertools.count(month - month % length.number, length.number):
            yield datetime(1970 + number // 12, number % 12 + 1, 1, tzinfo=zone).astimezone(UTC)
    else:
        # Times in one zone add and subtract as its clocks show them, so a day may have 23 or 25 hours. Short buckets
        # keep their length instead, so that an hour that the clocks repeat has two.
        step = timedelta(seconds=length)
        start = local - (local - datetime(1970, 1, 5, tzinfo=zone)) % step
        start = start - step if length > _HOUR_S else first - (local - start)
        for number in itertools.count():
            yield (start + number * step).astimezone(UTC)
