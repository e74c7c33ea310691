"""A pool's waits, starts and slots during a period, read from the store as arrays."""

from __future__ import annotations

from dataclasses import dataclass
from datetime import datetime
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from pydantic_core import from_json

from lifecycle._ask.coverage import Moment, bind, microseconds
from lifecycle._base.sql import named_queries
from lifecycle._store import Store

SQL = named_queries("lifecycle.queries", "internal/why.sql")

Integers = NDArray[np.int64]
Levels = NDArray[np.float64]


class Spans(NamedTuple):
    """Each lasts from `start_us` up to, but not including, `end_us`."""

    start_us: Integers
    end_us: Integers


class Waits(NamedTuple):
    """Stages `queued`. `began_us` is the start of the attempt, and `attempt_key` tells attempts apart."""

    start_us: Integers
    end_us: Integers
    slots: Integers
    began_us: Integers
    deadline_us: Integers
    attempt_key: Integers

    @property
    def pending(self) -> Spans:
        return Spans(self.start_us, np.minimum(self.end_us, self.deadline_us))

    @property
    def expired(self) -> Spans:
        return Spans(np.maximum(self.start_us, self.deadline_us), self.end_us)


class Starts(NamedTuple):
    """Jobs that got a host."""

    time_us: Integers
    slots: Integers
    began_us: Integers
    group_id: list[str]


class Spells(NamedTuple):
    """The pool's slots from each time on, as the view `_pool_spells` counts them. Yes and no are 1 and 0."""

    known: Levels
    covered: Levels
    shares_hosts: Levels
    wanted: Levels
    booting_slots: Levels
    busy: Levels
    free_slots: Levels
    stopping_slots: Levels
    cap: Levels


@dataclass
class PoolSpans:
    since_us: int
    until_us: int
    waits: Waits
    starts: Starts
    spell_starts_us: Integers
    spells: Spells

    def spells_at(self, times_us: Integers) -> Spells:
        """Before the first spell nothing is known."""
        index = np.searchsorted(self.spell_starts_us, times_us, "right")
        return Spells(*(np.append(0.0, column)[index] for column in self.spells))


def integers(values: Any) -> Integers:
    return np.array(values, dtype=np.int64)


def load_spans(store: Store, moment: Moment, system: str, pool: str, since: datetime, until: datetime) -> PoolSpans:
    params = {"system": system, "pool": pool, "since": since, "until": until}
    spells = _columns(store, moment, "spells", params)
    jobs = _columns(store, moment, "waits_and_starts", params)
    groups = jobs.pop("started_group")
    jobs = {name: integers(values) for name, values in jobs.items()}
    queued, starts = jobs["queued"] == 1, np.flatnonzero(jobs["queued"] == 0)
    return PoolSpans(
        since_us=microseconds(since),
        until_us=microseconds(until),
        waits=Waits(*(jobs[name][queued] for name in Waits._fields)),
        starts=Starts(
            jobs["start_us"][starts], jobs["slots"][starts], jobs["began_us"][starts], [groups[i] for i in starts]
        ),
        spell_starts_us=integers(spells["time_us"]),
        spells=Spells(*(np.array(spells[name], dtype=np.float64) for name in Spells._fields)),
    )


def merged(spans: list[tuple[int, int]]) -> list[tuple[int, int]]:
    """The union of spans that are in order of their starts."""
    union: list[tuple[int, int]] = []
    for start, end in spans:
        if union and start <= union[-1][1]:
            union[-1] = (union[-1][0], max(union[-1][1], end))
        elif start < end:
            union.append((start, end))
    return union


def _columns(store: Store, moment: Moment, query: str, params: dict[str, Any]) -> dict[str, Any]:
    """By column, which takes a fraction of the memory of a dict per row."""
    answer = from_json(store.raw(*bind(store, moment, SQL[query], params), "JSONColumnsWithMetadata"))
    return {column["name"]: answer["data"].get(column["name"], []) for column in answer["meta"]}
