"""How good the forecasts would have been: each job's at its submission, beside a baseline."""

from __future__ import annotations

import functools
import itertools
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from lifecycle._ask import left_out
from lifecycle._ask.coverage import Moment, bind, from_microseconds, microseconds, systems
from lifecycle._ask.lookup import find_pool, find_system
from lifecycle._base import progress
from lifecycle._base.errors import UsageError
from lifecycle._base.filters import NO_END, Filters
from lifecycle._base.message import Caveat, Param
from lifecycle._base.table import Table, Unit
from lifecycle._base.text import count
from lifecycle._store import Store

from .forecast import Forecast, Forecaster
from .past import SECOND_US, SQL, Floats, Integers, Past, load_past

_BASELINE_WAITS = 500
_LISTED = ["id", "waited", "p50", "p90", "system", "pool", "attempt", "queued_at", "baseline_p50", "baseline_p90"]
_METHODS = {"eta": ("p50", "p90"), "baseline": ("baseline_p50", "baseline_p90")}
_UNITS: dict[str, Unit] = dict.fromkeys(
    ("waited", "loss_p50", "loss_p90", *itertools.chain(*_METHODS.values())), "seconds"
)
_LEFT_OUT = {
    "unserved": "that had not started, so that the wait is unknown",
    "not_covered": "queued at a time that the records do not cover",
    "too_little_history": "with too little history before",
    "too_large": "larger than the pool",
    "unknown_size": "larger than a pool of unknown size had been seen to be",
}
Row = dict[str, Any]


def backtest(store: Store, filters: Filters, moment: Moment, *, each_job: bool = False) -> Table:
    """Of the jobs that the filters select, by when they were queued. A forecast still learns from its whole pool."""
    if filters.since and filters.until and filters.since >= filters.until:
        raise UsageError("the period is empty: ", Param("since"), " must lie before ", Param("until"))
    if filters.pool:
        filters = replace(filters, system=find_pool(store, filters.pool, filters.system, moment=moment))
    elif filters.system:
        find_system(store, filters.system)
    rows: list[Row] = []
    unscored: Counter[str] = Counter()
    for pool in store.query(*bind(store, moment, SQL["pools"], filters.params())).rows:
        rows += _rows(store, replace(filters, system=pool["system"], pool=pool["in_pool"]), moment, unscored)
    notes: list[str] = [
        f"Left out: {count(unscored[reason], 'job')} {text}." for reason, text in _LEFT_OUT.items() if unscored[reason]
    ]
    if late := unscored["late"]:
        notes.append(
            Caveat(f"Of the jobs that had not started, {late:,} had already waited for longer than their p90.")
        )
    if not rows:
        notes.append(Caveat("No job of the period could be forecast and has started, so there is nothing to score."))
    notes += left_out.pruned(
        [one for one in systems(store, moment).values() if filters.system in ("", one.system)], filters.since
    )
    if each_job:
        return Table(_LISTED, sorted(rows, key=lambda row: row["queued_at"]), _UNITS, notes)
    scores = [{"method": method} | _score(rows, *columns) for method, columns in _METHODS.items()]
    return Table(list(scores[0]), scores, _UNITS | {"covered": "share"}, notes)


def _rows(store: Store, filters: Filters, moment: Moment, unscored: Counter[str]) -> Iterator[Row]:
    """One for each job of one pool that got a figure and has started. The others are counted in `unscored`."""
    records = systems(store, moment)[filters.system]
    since, until = max(filters.since or records.first_event, records.first_event), filters.until or NO_END
    past = load_past(store, moment, filters, min(since, records.horizon), min(until, records.horizon))
    waits, horizon_us = past.waits, microseconds(records.horizon)
    in_period = (waits.start_us >= microseconds(since)) & (waits.start_us < microseconds(until))
    served = waits.only(waits.served)
    by_end = served.only(np.argsort(served.end_us, kind="stable"))
    waited_s = (by_end.end_us - by_end.start_us) / SECOND_US

    @functools.lru_cache(1)
    def baseline(ended: int) -> list[float]:
        last = waited_s[max(ended - _BASELINE_WAITS, 0) : ended]
        return list(np.quantile(last, [0.5, 0.9]).round(6).tolist())

    for job, found in _forecasts(past, np.flatnonzero(waits.chosen & in_period), filters.pool):
        start_us = int(waits.start_us[job])
        waited = (min(int(waits.end_us[job]), horizon_us) - start_us) / SECOND_US
        ended = int(np.searchsorted(by_end.end_us, start_us))
        if not found.quantiles or not ended:
            unscored[found.refused or "too_little_history"] += 1
        elif not waits.served[job] or waits.end_us[job] > horizon_us:
            unscored.update(unserved=1, late=int(waited > found.quantiles.p90_s))
        else:
            figures = waits.id[job], waited, found.quantiles.p50_s, found.quantiles.p90_s
            where = filters.system, filters.pool, int(waits.attempt[job]), from_microseconds(start_us)
            yield dict(zip(_LISTED, (*figures, *where, *baseline(ended)), strict=True))


def _forecasts(past: Past, jobs: Integers, pool: str) -> Iterator[tuple[int, Forecast]]:
    """Jobs in a row mostly have the same window, and then share a Forecaster."""
    waits = past.waits
    with progress.show(f"Forecasting {pool}", "jobs", len(jobs)) as advance:
        for since_us, sharing in itertools.groupby(
            jobs.tolist(), lambda job: past.window_start_us(int(waits.start_us[job]))
        ):
            own = list(sharing)
            until_us = int(waits.start_us[own[-1]])
            forecaster = Forecaster(past, since_us, until_us)
            places = np.searchsorted(np.flatnonzero(waits.during(since_us, until_us)), own)
            yield from zip(own, map(forecaster.forecast, places.tolist()), strict=True)
            advance(len(own))


def _score(rows: list[Row], p50: str, p90: str) -> Row:
    if not rows:
        return {"jobs": 0, "covered": None, "loss_p50": None, "loss_p90": None}
    waited, medians, highs = (np.array([row[name] for row in rows]) for name in ("waited", p50, p90))
    return {
        "jobs": len(rows),
        "covered": float(np.mean(waited <= highs)),
        "loss_p50": _pinball_loss(waited - medians, 0.5),
        "loss_p90": _pinball_loss(waited - highs, 0.9),
    }


def _pinball_loss(errors: Floats, share: float) -> float:
    return round(float(np.maximum(share * errors, (share - 1) * errors).mean()), 6)
