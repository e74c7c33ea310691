"""A pool's jobs, workers and cap during a period, read from the store as spans of time."""

from __future__ import annotations

from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from pydantic_core import from_json

from lifecycle._base.sql import named_queries
from lifecycle._store import Store, text_set

SQL = named_queries("lifecycle.queries", "internal/why.sql")
EPOCH = datetime(1970, 1, 1, tzinfo=UTC)

Integers = NDArray[np.int64]


class Spans(NamedTuple):
    """Each holds `slots` from `start_us` up to, but not at, `end_us`."""

    start_us: Integers
    end_us: Integers
    slots: Integers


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
        return Spans(self.start_us, np.minimum(self.end_us, self.deadline_us), self.slots)

    @property
    def expired(self) -> Spans:
        return Spans(np.maximum(self.start_us, self.deadline_us), self.end_us, self.slots)


class Starts(NamedTuple):
    """Jobs that got a host."""

    time_us: Integers
    slots: Integers
    began_us: Integers
    group_id: list[str]


@dataclass
class PoolSpans:
    since_us: int
    until_us: int
    waits: Waits
    starts: Starts
    held: Spans
    """What jobs hold, from `provisioning` to their end. On a known worker, only while that is running."""
    workers: dict[str, Spans]
    """For booting, running and stopping."""
    first_worker_us: int | None
    """The pool's first worker event, or any other that is no later than `since_us`."""
    max_slots: list[tuple[int, float]]
    """Each value with its time, in order."""


def microseconds(time: datetime) -> int:
    return (time - EPOCH) // timedelta(microseconds=1)


def integers(values: Any) -> Integers:
    return np.array(values, dtype=np.int64)


def load_spans(store: Store, system: str, pool: str, since: datetime, until: datetime) -> PoolSpans:
    params = {"system": system, "pool": pool, "since": since, "until": until}
    jobs = _columns(store, "job_spans", params)
    hosts, groups = jobs.pop("held_host"), jobs.pop("started_group")
    jobs = {name: integers(values) for name, values in jobs.items()}
    queued, starts, holding = jobs["queued"] == 1, np.flatnonzero(jobs["starts"]), np.flatnonzero(jobs["queued"] == 0)
    held = Spans(*(jobs[name][holding] for name in Spans._fields))

    workers = _columns(store, "worker_spans", params)
    stages = np.array(workers["stage"], dtype=str)
    first_worker_us = min(workers["start_us"], default=None)
    if first_worker_us is None or first_worker_us > microseconds(since):
        first_worker_us = store.value(SQL["first_worker_event"], params)

    return PoolSpans(
        since_us=microseconds(since),
        until_us=microseconds(until),
        waits=Waits(*(jobs[name][queued] for name in Waits._fields)),
        starts=Starts(
            jobs["start_us"][starts], jobs["slots"][starts], jobs["began_us"][starts], [groups[i] for i in starts]
        ),
        held=_while_host_runs(store, held, [hosts[i] for i in holding], params),
        workers={
            stage: Spans(*(integers(workers[name])[stages == stage] for name in Spans._fields))
            for stage in ("booting", "running", "stopping")
        },
        first_worker_us=first_worker_us,
        max_slots=[(row["time_us"], row["slots"]) for row in store.query(SQL["max_slots"], params).rows],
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


def _columns(store: Store, query: str, params: dict[str, Any]) -> dict[str, Any]:
    """By column, which takes a fraction of the memory of a dict per row."""
    answer = from_json(store.raw(SQL[query], params, "JSONColumnsWithMetadata"))
    return {column["name"]: answer["data"].get(column["name"], []) for column in answer["meta"]}


def _while_host_runs(store: Store, held: Spans, hosts: list[str], params: dict[str, Any]) -> Spans:
    # No id holds a NUL, so such a host is no worker.
    named = {host for host in hosts if host and "\0" not in host}
    rows = store.query(SQL["running_hosts"].replace("$hosts", text_set(named)), params).rows if named else []
    running = {row["id"]: merged(row["running"]) for row in rows}
    if not running:
        return held
    parts = []
    for start, end, slots, host in zip(*(column.tolist() for column in held), hosts, strict=True):
        for up, down in running.get(host, [(start, end)]):
            if up < end and start < down:
                parts.append((max(start, up), min(end, down), slots))
    return Spans(*integers(parts).reshape(-1, 3).T)
