"""Who held a pool's slots while jobs waited."""

from __future__ import annotations

from datetime import datetime
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lifecycle._ask.coverage import Moment, bind, from_microseconds
from lifecycle._ask.lookup import is_attr_key, listed, quoted
from lifecycle._base.errors import UsageError
from lifecycle._base.message import Param
from lifecycle._base.sql import named_queries
from lifecycle._store import Database

from .spans import SQL, Integers, Levels, columns, integers

COLUMNS = ("group_id", "name", "id", "host", "slots")

_NOTES = named_queries("lifecycle.queries", "internal/report-notes.sql")
_PREFIX = "attrs."
_FIGURES = ("jobs", "slot_seconds", "mean_slots", "share")


def holder_key(store: Database, by: str | None, since: datetime | None) -> str:
    """The key as the query takes it: a column's name, `attrs.KEY`, or empty for the default. Raises UsageError."""
    if not by or by in COLUMNS:
        return by or ""
    key = by.removeprefix(_PREFIX)
    if not is_attr_key(store, key, since):
        known = listed([row["value"] for row in store.query(_NOTES["attr_keys"]).rows], 20)
        raise UsageError(
            Param("by"),
            f": {quoted(by)} is neither a column nor a key of attrs. Columns: {', '.join(COLUMNS)}. "
            f"Keys of attrs: {known or 'none'}",
        )
    return _PREFIX + key


def key_name(key: str) -> str:
    """What an answer calls the key. One of attrs keeps its prefix only where its name is taken."""
    short = key.removeprefix(_PREFIX) or "group_id"
    return key if key and short in (*COLUMNS, *_FIGURES) else short


def holders(
    store: Database, moment: Moment, system: str, pool: str, periods_us: list[tuple[int, int]], key: str
) -> tuple[str, list[dict[str, Any]]]:
    """The name of the key, and what each of its values held in the periods, which are in order and do not touch."""
    since, until = from_microseconds(periods_us[0][0]), from_microseconds(periods_us[-1][1])
    params = {"system": system, "pool": pool, "since": since, "until": until, "by": key}
    held, turns = (
        columns(store.raw(*bind(store, moment, SQL[query], params), "JSONColumnsWithMetadata"))
        for query in ("held", "host_turns")
    )
    slot_seconds = held["slots"] * _counted_us(held, turns, periods_us) / 1e6
    values = held["holder"]
    if not key:
        # On a cluster a few arrays have a group, and every job has a user.
        with_group, with_user = (slot_seconds[held[name] != ""].sum() for name in ("holder", "holding_user"))
        key, values = ("user", held["holding_user"]) if with_user > 2 * with_group else ("group_id", values)
    name = key_name(key)
    waited_s = sum(end - start for start, end in periods_us) / 1e6
    some = slot_seconds > 0
    return name, _rows(name, values[some], held["attempt_key"][some], slot_seconds[some], waited_s)


def _rows(
    name: str, values: NDArray[Any], attempt_keys: Integers, slot_seconds: Levels, waited_s: float
) -> list[dict[str, Any]]:
    places: dict[str, int] = {}
    place = integers([places.setdefault(value, len(places)) for value in values])
    jobs = np.bincount(place[np.unique(attempt_keys, return_index=True)[1]]).tolist()
    sums, total = np.bincount(place, slot_seconds).tolist(), float(slot_seconds.sum())
    rows = [
        {
            name: int(value) if name == "slots" else value,
            "jobs": count,
            "slot_seconds": round(own, 6),
            "mean_slots": round(own / waited_s, 6),
            "share": round(own / total, 6),
        }
        for value, count, own in zip(places, jobs, sums, strict=True)
    ]
    return sorted(rows, key=lambda row: (-row["slot_seconds"], row[name]))


def _counted_us(
    held: dict[str, NDArray[Any]], turns: dict[str, NDArray[Any]], periods_us: list[tuple[int, int]]
) -> Levels:
    """How much of each stage lies in the periods. On a known worker, only the time in which that worker ran counts."""
    bounds = integers(periods_us).ravel()
    so_far = np.append(0, np.cumsum(np.diff(bounds) * (np.arange(len(bounds) - 1) % 2 == 0)))

    def waited(times_us: Integers) -> Levels:
        """On a clock that runs only in the periods."""
        return np.asarray(np.interp(times_us, bounds, so_far))

    counted = waited(held["end_us"]) - waited(held["start_us"])
    # Complex numbers sort by their real part first, so these are the turns of one host after another.
    marks = turns["host_key"] + 1j * waited(turns["time_us"])
    order = np.argsort(marks)
    marks, runs = marks[order], np.cumsum(turns["change"][order]) > 0
    ran_before = np.append(0, np.cumsum(np.diff(marks.imag) * runs[:-1]))
    on_worker = np.isin(held["host_key"], turns["host_key"])

    def ran(times_us: Integers) -> Levels:
        asked = held["host_key"][on_worker] + 1j * waited(times_us[on_worker])
        last = np.searchsorted(marks, asked, "right") - 1
        return np.asarray(ran_before[last] + runs[last] * (asked.imag - marks.imag[last]))

    counted[on_worker] = ran(held["end_us"]) - ran(held["start_us"])
    return np.round(counted)
