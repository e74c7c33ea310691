"""What the record suggests about the autoscaler and its workers."""

from __future__ import annotations

import math
from bisect import bisect_right
from typing import Any

import numpy as np

from .record import Record
from .steps import Floats, Steps
from .supply import Boots, Scaler

Choices = list[list[dict[str, Any]]]
"""For each question, the settings that may answer it."""

# Requests that follow each other this closely come from one look at the queue.
_ONE_SCAN_S = 1.0
_PROMPT_STOP_S = 15
_LINGERS_S = (0, 30, 60, 120, 300, 600, 1200, 3600)


def scaler_choices(record: Record) -> tuple[Scaler, Choices]:
    """A first guess, and what else to try."""
    workers = record.workers
    each = max(float(np.round(workers.slots.mean())), 1)
    boots = _boots(record)
    stopped = (workers.gone < np.inf) & (workers.ready < np.inf)
    endings = _endings(record)
    kept = Steps.of(workers.came, workers.stopping)
    fewest = kept.quantile(record.covered, 0.03)
    scaler = Scaler(
        boots,
        each,
        stop_s=float((workers.gone[stopped] - workers.stopping[stopped]).mean()) if stopped.any() else 0,
        scan_s=_scan_s(np.array(boots.scans)),
        **endings[0],
    )
    spares = {fewest, _usual_spare(record, boots, each)} - {0}
    reserves: list[dict[str, Any]] = [
        {"warm": 0, "spare": 0, "headroom": 0},
        {"warm": fewest, "spare": 0, "headroom": 0},
        *({"warm": 0, "spare": spare, "headroom": 0} for spare in sorted(spares)),
    ]
    return scaler, [
        reserves,
        endings,
        _rules(record, boots, each),
        [{"scan_s": scaler.scan_s * factor} for factor in (1, 1.3, 0.5, 0)],
        [{"reuses_newest": newest} for newest in (True, False)],
        [{"headroom": headroom} for headroom in (0, 0.1, 0.25, 0.5)],
        [{"stopping_holds_room": holds} for holds in (True, False)],
    ]


def _boots(record: Record) -> Boots:
    workers = record.workers
    ends = np.minimum(workers.ready, workers.gone)
    known = workers.requested & (ends < np.inf)
    times = workers.came[workers.requested]
    return Boots(
        workers.came[known].tolist(),
        (ends - workers.came)[known].tolist(),
        (workers.ready < np.inf)[known].tolist(),
        times[np.diff(times, prepend=-np.inf) > _ONE_SCAN_S].tolist(),
    )


def _scan_s(scans: Floats) -> float:
    """The longest period of which most gaps between scans are multiples. Failing that, a short gap."""
    gaps_s = np.sort(np.diff(scans))
    if not len(gaps_s):
        return 0
    short_s = float(gaps_s[len(gaps_s) // 10])
    gaps_s = gaps_s[: max(len(gaps_s) // 2, 10)]
    for parts in range(1, 13):
        turns = gaps_s / (short_s / parts)
        if np.mean(np.abs(turns - np.round(turns)) < 0.05) >= 0.8:
            return short_s / parts
    return short_s


def _jobs_and_last_rest(record: Record) -> tuple[Floats, Floats]:
    """For each worker whose whole life is known: how many jobs it took, and how long it was idle before it stopped."""
    workers, jobs = record.workers, record.jobs
    lives: dict[float, list[int]] = {}
    for life, host in enumerate(workers.host.tolist()):
        lives.setdefault(host, []).append(life)
    came, idle_from, taken = workers.came.tolist(), workers.ready.tolist(), [0] * len(workers.came)
    for host, start, end in zip(
        *(one[jobs.started].tolist() for one in (jobs.host, jobs.start, jobs.end)), strict=True
    ):
        if begun := bisect_right(lives.get(host, ()), start, key=came.__getitem__):
            life = lives[host][begun - 1]
            idle_from[life], taken[life] = max(idle_from[life], end), taken[life] + 1
    is_whole = (workers.came >= record.since) & (workers.stopping < record.until) & (workers.ready < np.inf)
    counts, idle_s = (
        np.array(taken)[is_whole],
        np.maximum(workers.stopping[is_whole] - np.array(idle_from)[is_whole], 0),
    )
    return counts, idle_s


def _endings(record: Record) -> list[dict[str, Any]]:
    """When a worker stops: after lingering, or also after so many jobs."""
    counts, idle_s = _jobs_and_last_rest(record)
    if not counts.any():  # Jobs do not name their hosts.
        return [{"jobs_each": most, "linger_s": linger_s} for most in (math.inf, 1) for linger_s in _LINGERS_S]
    is_spent = counts == counts.max()
    lingers_s = np.quantile(idle_s, [0.5, 0.1]).tolist()
    endings = [{"jobs_each": math.inf, "linger_s": linger_s} for linger_s in lingers_s]
    if is_spent.mean() >= 0.1:
        unspent_s = np.quantile(idle_s[~is_spent], [0.5, 0.1]).tolist() if not is_spent.all() else [300.0]
        spent = [{"jobs_each": float(counts.max()), "linger_s": linger_s} for linger_s in unspent_s]
        return spent + endings if np.median(idle_s[is_spent]) < _PROMPT_STOP_S else endings + spent
    return endings


def _at_scans(record: Record, boots: Boots, each: float) -> tuple[Floats, Floats, Floats]:
    """At each scan that did not reach the cap: the workers that the queue lacked, that were booting, and requested."""
    workers, scans = record.workers, np.array(boots.scans)
    times = workers.came[workers.requested]
    requested = np.bincount(np.searchsorted(scans, times, "right") - 1).astype(float)
    booting = Steps.of(workers.came, np.minimum(workers.ready, workers.stopping))
    lacking = (record.queued.at(scans) - record.free.at(scans)) / each
    was_booting = booting.at(scans) - (np.searchsorted(times, scans, "right") - np.searchsorted(times, scans, "left"))
    had_room = record.live.at(scans + _ONE_SCAN_S) + each <= record.size.at(scans)
    usable = had_room & (record.covered.at(scans) > 0)
    return lacking[usable], np.maximum(was_booting[usable], 0), requested[usable]


def _usual_spare(record: Record, boots: Boots, each: float) -> float:
    lacking, booting, requested = _at_scans(record, boots, each)
    return max(float(np.round(np.median(requested + booting - lacking))), 0) if len(requested) else 0


def _rules(record: Record, boots: Boots, each: float) -> list[dict[str, Any]]:
    """How many workers it requests. Each rule is: ratio times those lacking, less discount times those booting."""
    lacking, booting, requested = _at_scans(record, boots, each)
    rules: list[dict[str, Any]] = [{"ratio": 1, "discount": discount, "most_at_once": math.inf} for discount in (1, 0)]
    if not len(requested):
        return rules
    rules.append({"ratio": 1, "discount": 1, "most_at_once": float(requested.max())})
    # Requests are rounded up, which says least about the ratio where most are lacking.
    large = lacking >= max(np.quantile(lacking, 0.5), 1)
    if (large & (lacking > booting)).any():
        lacking, booting, requested = lacking[large], booting[large], requested[large] - 0.5
        in_all, afresh = np.median((requested + booting) / lacking), np.median(requested / lacking)
        of_rest = np.median((requested / np.maximum(lacking - booting, 1))[lacking > booting])
        for ratio, discount in ((in_all, 1), (of_rest, of_rest), (afresh, 0)):
            rules.append({"ratio": float(ratio), "discount": float(discount), "most_at_once": math.inf})
    return rules
