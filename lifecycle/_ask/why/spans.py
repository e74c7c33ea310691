"""Pools' waits, starts and slots during a period, read from the store as arrays."""

from __future__ import annotations

import json
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from pydantic_core import from_json

from lifecycle._ask.coverage import Moment, Period, bind, microseconds
from lifecycle._base.sql import named_queries
from lifecycle._store import Database, text_set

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
    group_id: NDArray[np.object_]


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


def load_spans(store: Database, moment: Moment, system: str, pool: str, since: datetime, until: datetime) -> PoolSpans:
    return sweep(store, moment, system, {pool: [(since, until)]})[pool]


def sweep(store: Database, moment: Moment, system: str, periods: Mapping[str, list[Period]]) -> dict[str, PoolSpans]:
    """Any number of pools in two queries. Each one's periods are in order and do not touch.

    What a pool did between its periods is left out. Whether it shares hosts is judged over the time of all pools.
    """
    if not periods:
        return {}
    params = {
        "system": system,
        "pool": next(iter(periods)) if len(periods) == 1 else "",
        "since": min(own[0][0] for own in periods.values()),
        "until": max(own[-1][1] for own in periods.values()),
    }
    asked = text_set(
        json.dumps([place, pool, *map(microseconds, period)])
        for place, (pool, own) in enumerate(periods.items())
        for period in own
    )

    def by_pool(query: str) -> list[dict[str, Any]]:
        sql, bound = bind(store, moment, SQL[query].replace("$asked", SQL["asked"]), params)
        found = columns(store.raw(sql.replace("$periods", asked), bound, "JSONColumnsWithMetadata"))
        bounds = np.searchsorted(found["place"], range(len(periods) + 1)).tolist()
        return [{name: column[start:end] for name, column in found.items()} for start, end in pairwise(bounds)]

    found = zip(periods.items(), by_pool("spells"), by_pool("waits_and_starts"), strict=True)
    return {pool: _spans(own[0][0], own[-1][1], spells, jobs) for (pool, own), spells, jobs in found}


def _spans(since: datetime, until: datetime, spells: dict[str, Any], jobs: dict[str, Any]) -> PoolSpans:
    queued = jobs["queued"] == 1
    return PoolSpans(
        since_us=microseconds(since),
        until_us=microseconds(until),
        waits=Waits(*(jobs[name][queued] for name in Waits._fields)),
        starts=Starts(*(jobs[name][~queued] for name in ("start_us", "slots", "began_us", "started_group"))),
        spell_starts_us=spells["time_us"],
        spells=Spells(*(spells[name] for name in Spells._fields)),
    )


def end_to_end(pools: list[PoolSpans]) -> tuple[PoolSpans, Integers]:
    """One pool that goes through the waits and spells of each in turn, and the bounds of those turns."""
    since_us, until_us = integers([(pool.since_us, pool.until_us) for pool in pools]).T
    bounds_us = np.append(0, np.cumsum(until_us - since_us))

    def moved(times_us: list[Integers]) -> Integers:
        turn = np.repeat(np.arange(len(pools)), [len(own) for own in times_us])
        return integers(
            np.clip(np.concatenate(times_us), since_us[turn], until_us[turn]) + (bounds_us[:-1] - since_us)[turn]
        )

    waits = Waits(
        *(
            moved(parts) if name in ("start_us", "end_us", "deadline_us") else np.concatenate(parts)
            for name, *parts in zip(Waits._fields, *(pool.waits for pool in pools), strict=True)
        )
    )
    # Each turn opens with a spell in which nothing is known, so that none lasts from the pool before.
    firsts = np.cumsum([0, *(len(pool.spell_starts_us) for pool in pools[:-1])])
    starts_us = np.insert(moved([pool.spell_starts_us for pool in pools]), firsts, bounds_us[:-1])
    spells = Spells(
        *(np.insert(np.concatenate(parts), firsts, 0) for parts in zip(*(pool.spells for pool in pools), strict=True))
    )
    no_starts = Starts(integers([]), integers([]), integers([]), np.array([], object))
    return PoolSpans(0, int(bounds_us[-1]), waits, no_starts, starts_us, spells), bounds_us


def merged(spans: list[tuple[int, int]]) -> list[tuple[int, int]]:
    """The union of spans that are in order of their starts."""
    union: list[tuple[int, int]] = []
    for start, end in spans:
        if union and start <= union[-1][1]:
            union[-1] = (union[-1][0], max(union[-1][1], end))
        elif start < end:
            union.append((start, end))
    return union


def columns(output: bytes) -> dict[str, NDArray[Any]]:
    """By column, which takes a fraction of the memory of a dict per row."""
    answer = from_json(output)
    types = dict.fromkeys(("started_group", "holder", "holding_user"), object) | dict.fromkeys(
        Spells._fields, np.float64
    )
    names = [column["name"] for column in answer["meta"]]
    return {name: np.array(answer["data"].pop(name, []), types.get(name, np.int64)) for name in names}
