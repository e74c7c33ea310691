"""From the store to a Record."""

from __future__ import annotations

from dataclasses import replace
from datetime import datetime
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lifecycle._ask.coverage import Moment, Records, bind, microseconds
from lifecycle._base.errors import UsageError
from lifecycle._base.filters import Filters
from lifecycle._base.message import Param
from lifecycle._base.sql import named_queries
from lifecycle._base.table import Table
from lifecycle._store import Database

from .record import Jobs, Record, Workers
from .steps import Floats, Indices, Steps

SQL = named_queries("lifecycle.queries", "internal/what-if.sql")
MOST_JOBS = 1_000_000

_COLUMNS = {
    "jobs": "id attempt slots created start end wait run open end_unknown no_start need_count chosen "
    "time_limit priority user account name group host",
    "needs": "id attempt needed",
    "workers": "host slots requested came ready stopping gone",
}
Rows = NDArray[np.void]


def read_record(
    store: Database, moment: Moment, records: Records, filters: Filters, since: datetime, until: datetime
) -> Record:
    """The covered part of a period. The size is 0 where it is unknown."""
    params = replace(filters, system=records.system, since=since, until=until).params()
    # What is open in a system that has fallen silent is not taken to have gone on ever since.
    horizon = max(until, records.period_end)
    params |= {"horizon": horizon, "narrows": filters.narrows_pools, "most": MOST_JOBS + 1}

    def read(query: str, source: Database = store) -> Rows:
        output = source.raw(*bind(store, moment, SQL[query], params), "RowBinary")
        return np.frombuffer(output, [(column, "<f8") for column in _COLUMNS[query].split()])

    def read_supply(source: Database) -> tuple[Workers, Table]:
        return _workers(read("workers", source)), source.query(*bind(store, moment, SQL["sizes"], params))

    with store.meanwhile(read_supply) as supply:
        rows = read("jobs")
        if len(rows) > MOST_JOBS:
            raise UsageError(f"a replay takes at most {MOST_JOBS:,} jobs: shorten the period with ", Param("since"))
        jobs = _jobs(rows, read("needs").tolist() if rows["need_count"].any() else [])
        workers, sizes = supply.result()
    size = Steps(
        np.array([-np.inf, *((row["time_us"] - microseconds(since)) / 1e6 for row in sizes.rows)]),
        np.floor([0.0, *(row["max_slots"] for row in sizes.rows)]),
    )
    edges = [since, *(edge for gap in records.gaps(filters.pool, since, until) for edge in gap), until]
    edges_s = np.array([(edge - since).total_seconds() for edge in edges])
    record = Record(jobs, workers, size, Steps.of(edges_s[::2], edges_s[1::2])).within()
    if sizes.rows and record.covered_s:
        # Before its size was first stated, a pool cannot be replayed.
        return record.within(since=size.times[1]) if size.times[1] < record.until else record
    if record.covered_s and len(workers.came) and not record.is_autoscaled:
        # With no size stated, a fixed set of workers is one.
        most = Steps.of(workers.ready, workers.stopping, workers.slots).quantile(record.covered, 1)
        return replace(record, size=Steps.constant(most))
    return record


def _workers(rows: Rows) -> Workers:
    rows = rows[np.lexsort((rows["gone"], rows["host"], rows["came"]))]
    columns: dict[str, Any] = {name: rows[name].copy() for name in Workers._fields}
    columns["requested"] = rows["requested"] > 0
    return Workers(**columns)


def _jobs(rows: Rows, needs: list[tuple[float, float, float]]) -> Jobs:
    left_queue = np.where(np.isnan(rows["start"]), rows["end"], rows["start"])
    ready = np.round(left_queue - rows["wait"], 6)
    # Of jobs that came together, the scheduler knows which was first.
    order = np.lexsort((rows["attempt"], rows["id"], left_queue, ready))
    rows, start, ready = rows[order], left_queue[order], ready[order]
    started, is_open, end_unknown = ~np.isnan(rows["start"]), rows["open"] > 0, rows["end_unknown"] > 0
    return Jobs(
        ready=ready,
        start=start,
        run=_whole_runs(rows["run"], is_whole=started & ~is_open & ~end_unknown, is_cut=~started | is_open),
        started=started,
        open=is_open,
        timed=(rows["no_start"] == 0) & (started | ~end_unknown),
        chosen=rows["chosen"] > 0,
        priority=np.nan_to_num(rows["priority"], posinf=0, neginf=0),
        time_limit=np.nan_to_num(rows["time_limit"], posinf=0, neginf=0),
        needs=_dependencies(rows, start, needs),
        **{name: rows[name].copy() for name in ("created", "end", "slots", "user", "account", "name", "group", "host")},
    )


def _whole_runs(runs: Floats, is_whole: NDArray[np.bool_], is_cut: NDArray[np.bool_]) -> Floats:
    """A run that is cut short, or never began, is taken to last the median of the whole runs that were longer."""
    whole = np.append(np.sort(runs[is_whole]), 0.0)
    shorter = np.searchsorted(whole[:-1], runs, "right")
    return np.where(is_cut, np.maximum(runs, whole[(shorter + len(whole) - 1) // 2]), runs)


def _dependencies(rows: Rows, start: Floats, needs: list[tuple[float, float, float]]) -> Indices:
    """A job needs the attempt before its own, and of each job in its `needs` the last attempt that ended in time."""
    retries = rows[rows["attempt"] > 1][["id", "attempt"]].tolist()
    if not needs and not retries:
        return np.empty((0, 2), np.intp)
    places = {key: place for place, key in enumerate(rows[["id", "attempt"]].tolist())}
    attempts: dict[float, list[int]] = {}
    for (id, _), place in sorted(places.items()):
        attempts.setdefault(id, []).append(place)
    starts, ends = start.tolist(), np.where(rows["open"] > 0, np.inf, rows["end"]).tolist()
    found: set[tuple[int, int]] = set()
    for id, attempt, needed in [*needs, *((id, attempt, id) for id, attempt in retries)]:
        if (job := places.get((id, attempt))) is not None:
            # Only what came earlier can be needed, so there is no circle.
            ended = [other for other in attempts.get(needed, ()) if ends[other] <= starts[job]]
            found.update((job, other) for other in ended[-1:] if (starts[other], other) < (starts[job], job))
    return np.array(sorted(found), np.intp).reshape(-1, 2)
