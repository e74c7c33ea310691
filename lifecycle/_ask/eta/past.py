"""A pool's recent past, read from the store as arrays. Older history adds nothing to what is read."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any, NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

from lifecycle._ask.coverage import EPOCH, Moment, bind, from_microseconds, microseconds, systems
from lifecycle._base.filters import NO_END, Filters
from lifecycle._base.sql import named_queries
from lifecycle._store import Database

SQL = named_queries("lifecycle.queries", "internal/eta.sql")

SECOND_US = 1_000_000
NEVER_US = 9_000_000_000_000_000
# A forecast learns from about this many waits, and from no more days than this.
WAITS = 5000
DAYS = 256
# Jobs that differ in one of these attrs may be served by other rules.
CLASS_KEYS = ("priority", "qos", "queue", "partition", "gpus")

_LONGEST_LIMIT_S = 366 * 86400

Integers = NDArray[np.int64]
Floats = NDArray[np.float64]
Flags = NDArray[np.bool_]


class Spans(NamedTuple):
    """Times for which jobs waited, or held slots, in the order of their starts. An open one ends at NEVER_US."""

    id: NDArray[np.object_]
    attempt: Integers
    start_us: Integers
    end_us: Integers
    served: Flags
    """The wait ended with a start."""
    chosen: Flags
    """The filters select the job, and this is the pool in which it is forecast."""
    slots: Integers
    limit_s: Integers
    """0 where it has none."""
    name: Integers
    """This and the next two are numbers that stand for texts, and 0 for none."""
    user: Integers
    job_class: Integers

    def during(self, since_us: int, until_us: int) -> Flags:
        return (self.end_us >= since_us) & (self.start_us <= until_us)

    def only(self, which: Flags | Integers | slice) -> Spans:
        columns: list[Any] = [column[which] for column in self]
        return Spans(*columns)


class Slots(NamedTuple):
    """The pool's slots from each time on. -1 is unknown."""

    time_us: Integers
    busy_slots: Integers
    free_slots: Integers
    booting_slots: Integers
    cap: Integers

    def before(self, times_us: Integers) -> Slots:
        index = np.searchsorted(self.time_us, times_us)
        return Slots(*(np.append(first, column)[index] for first, column in zip((0, 0, -1, 0, -1), self, strict=True)))


@dataclass(frozen=True)
class Past:
    waits: Spans
    holds: Spans
    slots: Slots
    gaps_us: Integers
    """The bounds of the periods that the records do not cover, in order."""

    def covered(self, times_us: Integers) -> Flags:
        return np.asarray(np.searchsorted(self.gaps_us, times_us, "right") % 2 == 0)

    def between(self, since_us: int, until_us: int) -> Past:
        """What was there in a period. It is the same however much more had been read."""
        first = max(int(np.searchsorted(self.slots.time_us, since_us)) - 1, 0)
        last = np.searchsorted(self.slots.time_us, until_us, "right")
        waits, holds = (one.only(one.during(since_us, until_us)) for one in (self.waits, self.holds))
        return Past(waits, holds, Slots(*(column[first:last] for column in self.slots)), self.gaps_us)

    def window_start_us(self, at_us: int) -> int:
        """From when on a forecast at this instant learns. It is rounded, so that forecasts share their work."""
        arrived = int(np.searchsorted(self.waits.start_us, at_us))
        look_at = 2 * WAITS
        while True:
            latest = slice(max(arrived - look_at, 0), arrived)
            served_us = self.waits.start_us[latest][self.waits.served[latest] & (self.waits.end_us[latest] < at_us)]
            if len(served_us) >= WAITS or look_at >= arrived:
                break
            look_at *= 4
        length_us = _window_length_us(at_us, served_us[::-1])
        step_us = 1 << (length_us // 8).bit_length() >> 1 or 1
        return (at_us - length_us) // step_us * step_us


class NewJob(NamedTuple):
    slots: int
    name: str
    attrs: Mapping[str, str]


def load_past(
    store: Database, moment: Moment, filters: Filters, first: datetime, last: datetime, new: NewJob | None = None
) -> Past:
    """What the forecasts from `first` to `last` need of the filters' pool. A `new` job is queued at `last`."""
    since = _reach_back(store, filters, first)
    until = last + timedelta(microseconds=1)
    params = filters.params() | {"since": since, "until": until}
    spans, slots = (
        _columns(store, *bind(store, moment, SQL[query], params | {"class_keys": list(CLASS_KEYS)}))
        for query in ("spans", "slots")
    )
    if new:
        row = {"id": "", "attempt": 1, "waits": 1, "start_us": microseconds(last), "end_us": NEVER_US, "served": 0}
        row |= {"chosen": 1, "slots": new.slots, "name": new.name, "user": new.attrs.get("user", "")}
        row["time_limit"] = new.attrs.get("time_limit_s", "")
        row["job_class"] = "\n".join(new.attrs.get(key, "") for key in CLASS_KEYS)
        spans = {name: [*column, row[name]] for name, column in spans.items()}
    limits_s = {text: limit_s(text) for text in set(spans["time_limit"])}
    spans["limit_s"] = [limits_s[text] for text in spans["time_limit"]]
    spans |= {name: _numbered(spans[name]) for name in ("name", "user", "job_class")}
    types = {"id": object, "served": bool, "chosen": bool}
    both = Spans(*(np.array(spans[name], types.get(name, np.int64)) for name in Spans._fields))
    waits = np.array(spans["waits"], bool)
    records = systems(store, moment)[filters.system]
    gaps = records.gaps(filters.pool, since, min(until, records.horizon))
    gaps += [] if records.covers_horizon(filters.pool) else [(records.horizon, NO_END)]
    return Past(
        both.only(waits),
        both.only(~waits),
        Slots(*(np.array(slots[name], np.int64) for name in Slots._fields)),
        np.array([microseconds(bound) for gap in gaps for bound in gap], np.int64),
    )


def limit_s(text: str) -> int:
    """A time limit, or 0 where the text is none."""
    try:
        return min(max(math.ceil(float(text)), 0), _LONGEST_LIMIT_S)
    except (ValueError, OverflowError):
        return 0


def _window_length_us(at_us: int, newest_first_us: Integers | list[int]) -> int:
    longest_us = DAYS * 86400 * SECOND_US
    return min(at_us - int(newest_first_us[WAITS - 1]), longest_us) if len(newest_first_us) >= WAITS else longest_us


def _reach_back(store: Database, filters: Filters, first: datetime) -> datetime:
    """A time before the window of any forecast from `first` on. It looks twice as far until it has enough waits."""
    began_us: list[int] = []
    days = 0
    while len(began_us) < WAITS and days <= DAYS:
        params = filters.params() | {"until": first, "most": WAITS, "last_day": _day(first, days)}
        days = 2 * days + 1 if days < DAYS // 2 else DAYS + 1
        began_us += _columns(store, SQL["served"], params | {"first_day": _day(first, days - 1)})["began_us"]
    # Rounding moves a window's start back by up to an eighth of its length.
    at_us = microseconds(first)
    return max(from_microseconds(at_us - _window_length_us(at_us, began_us) * 9 // 8 - SECOND_US), EPOCH)


def _day(time: datetime, days_before: int) -> str:
    return max(time - timedelta(days=days_before), EPOCH).date().isoformat()


def _columns(store: Database, sql: str, params: Mapping[str, Any]) -> dict[str, list[Any]]:
    answer = msgspec.json.decode(store.raw(sql, params, "JSONColumnsWithMetadata"))
    return {column["name"]: answer["data"].get(column["name"], []) for column in answer["meta"]}


def _numbered(texts: list[str]) -> list[int]:
    numbers = {"": 0}
    return [numbers.setdefault(text.rstrip("\n"), len(numbers)) for text in texts]
