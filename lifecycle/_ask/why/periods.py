"""The main cause of the waiting in many periods of many pools. A few queries do for all of them."""

from __future__ import annotations

import functools
from collections import Counter
from collections.abc import Mapping
from datetime import datetime
from itertools import pairwise

from lifecycle._ask.coverage import Moment, Period, merged, microseconds, shared_hosts
from lifecycle._store import Database

from .causes import split_each
from .spans import SQL, sweep

# A sweep's memory follows its jobs, so a long history is swept in slices of whole days.
_JOBS_AT_ONCE = 250_000

MainCause = tuple[str | None, float | None]


def main_causes(
    store: Database, moment: Moment, system: str, periods: Mapping[str, list[Period]]
) -> dict[str, list[MainCause]]:
    """For each period of each pool, the largest cause of the pending jobs' waiting, and its share."""
    whole = {pool: _around(own) for pool, own in periods.items()}
    slices = _slices(store, system, *_around(list(whole.values())))
    sharing = functools.cache(lambda: _sharing(store, moment, system, whole))
    totals: dict[str, list[Counter[str]]] = {pool: [Counter() for _ in own] for pool, own in periods.items()}
    for start, end in slices:
        inside = {pool: [(max(since, start), min(until, end)) for since, until in own] for pool, own in periods.items()}
        asked = {pool: merged(one for one in own if one[0] < one[1]) for pool, own in inside.items()}
        swept = sweep(store, moment, system, {pool: own for pool, own in asked.items() if own})
        for pool, spans in swept.items():
            # A pool that shares no host in the time of all pools shares none in its own.
            if len(slices) > 1 or spans.spells.shares_hosts.any():
                spans.spells.shares_hosts.fill(pool in sharing())
        for pool, parts in split_each(swept):
            for total, (since, until) in zip(totals[pool], inside[pool], strict=True):
                if since < until:
                    total.update(parts.causes(microseconds(since), microseconds(until)))
    return {pool: [_main(total) for total in own] for pool, own in totals.items()}


def _main(causes: Counter[str]) -> MainCause:
    del causes["expired"]
    return next(((cause, seconds / causes.total()) for cause, seconds in causes.most_common(1)), (None, None))


def _around(periods: list[Period]) -> Period:
    return min(since for since, _ in periods), max(until for _, until in periods)


def _slices(store: Database, system: str, since: datetime, until: datetime) -> list[Period]:
    cuts, jobs = [since], 0
    for day in store.query(SQL["jobs_by_day"], {"system": system, "since": since, "until": until}).rows:
        if jobs and jobs + day["jobs"] > _JOBS_AT_ONCE:
            cuts.append(day["midnight"])
            jobs = 0
        jobs += day["jobs"]
    return list(pairwise([*cuts, until]))


def _sharing(store: Database, moment: Moment, system: str, periods: Mapping[str, Period]) -> set[str]:
    """The pools that share hosts, each in its own period.

    An earlier start or a later end can only add evidence. So the widest period rules pools out, the narrowest rules
    them in, and only those that are left are asked about again, in halves.
    """
    if not periods:
        return set()
    starts, ends = zip(*periods.values(), strict=True)
    possible = periods.keys() & shared_hosts(store, moment, system, min(starts), max(ends))
    if not possible or len(set(periods.values())) == 1:
        return possible
    sure = possible & shared_hosts(store, moment, system, max(starts), min(ends)).keys()
    left = sorted(possible - sure, key=periods.__getitem__)
    halves = left[: len(left) // 2], left[len(left) // 2 :]
    return sure.union(*(_sharing(store, moment, system, {pool: periods[pool] for pool in half}) for half in halves))
