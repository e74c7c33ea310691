"""Splitting waits into causes. Between two changes in a pool nothing moves, so each such interval is one instant."""

from __future__ import annotations

import bisect
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from .spans import Integers, Levels, PoolSpans, Spans, Waits, end_to_end, integers

CAUSES = {
    "idle": "workers were free and did not take it",
    "too_few": "too few slots were free at once",
    "booting": "workers were still starting",
    "unrequested": "the pool had room and did not grow",
    "stopping": "workers on their way out held the room",
    "busy": "the pool was full",
    "no_workers": "the pool had no workers and no known room to grow",
    "unknown": "the records do not show whether the pool was full",
    "expired": "it was past its deadline",
}
# The periods of this many fit end to end in 64 bits, however long each is.
_POOLS_AT_ONCE = 1000


@dataclass
class Split:
    """Each array has a value per interval, and `times_us` holds the intervals' bounds."""

    times_us: Integers
    seconds: dict[str, Levels]
    """The time waited, by cause, summed over the waits."""
    slots: dict[str, Levels]
    """wanted, booting, busy, idle and stopping."""
    sized: NDArray[np.bool_]
    """The pool has had a worker or a `max_slots`."""
    certain: NDArray[np.bool_]
    """It has, and no job that the records lack can have held a slot that looks free."""

    def causes(self, since_us: int | None = None, until_us: int | None = None) -> dict[str, float]:
        """The seconds of each cause that has any, largest first; of all the period, or of a part of it."""
        since_us = int(self.times_us[0]) if since_us is None else since_us
        until_us = int(self.times_us[-1]) if until_us is None else until_us
        first = max(int(np.searchsorted(self.times_us, since_us, "right")) - 1, 0)
        bounds = self.times_us[first : np.searchsorted(self.times_us, until_us) + 1]
        starts, ends = bounds[:-1], bounds[1:]
        inside = np.maximum(np.minimum(ends, until_us) - np.maximum(starts, since_us), 0) / (ends - starts)
        seconds = np.array([each[first : first + len(inside)] for each in self.seconds.values()]) * inside
        totals = {cause: round(total, 6) for cause, total in zip(self.seconds, seconds.sum(1).tolist(), strict=True)}
        return {cause: totals[cause] for cause in sorted(totals, key=lambda cause: -totals[cause]) if totals[cause]}

    def part(self, first: int, last: int, since_us: int) -> Split:
        """The intervals from `first` up to `last`, moved to begin at `since_us`."""
        return Split(
            self.times_us[first : last + 1] + (since_us - self.times_us[first]),
            {cause: seconds[first:last] for cause, seconds in self.seconds.items()},
            {name: level[first:last] for name, level in self.slots.items()},
            self.sized[first:last],
            self.certain[first:last],
        )

    def mean_slots(self) -> dict[str, float]:
        """The pool as the pending jobs met it on average, while all of its slots were accounted for."""
        weights = self.certain * sum(seconds for cause, seconds in self.seconds.items() if cause != "expired")
        if not np.any(weights):
            return {}
        return {name: round(float(np.average(level, weights=weights)), 3) for name, level in self.slots.items()}


def split(pool: PoolSpans, waits: Waits) -> Split:
    """The causes of `waits`, which are some or all of the pool's own."""
    times = _changes(pool, waits)
    spells = pool.spells_at(times[:-1])
    slots = {
        "wanted": spells.wanted,
        "booting": spells.booting_slots,
        "busy": spells.busy * spells.known,
        "idle": spells.free_slots,
        "stopping": spells.stopping_slots,
    }
    room = np.maximum(spells.cap - slots["booting"] - slots["busy"] - slots["idle"] - slots["stopping"], 0)

    # Jobs of no slots still wait for something, so they ask for one.
    left = np.maximum(slots["wanted"], 1)
    got = {}
    for cause in ("idle", "booting", "unrequested", "stopping", "busy"):
        got[cause] = np.minimum(left, room if cause == "unrequested" else slots[cause])
        left = left - got[cause]
    handed_out = sum(got.values())
    share = {cause: np.divide(part, handed_out, out=np.zeros_like(part), where=part > 0) for cause, part in got.items()}

    # Jobs that the records lack, or that belong to another pool, can only have made this one fuller.
    unsure = {"idle": 1 - spells.covered * (1 - spells.shares_hosts), "unrequested": 1 - spells.covered}
    doubted = sum(share[cause] * unsure[cause] for cause in unsure)
    share |= {cause: share[cause] * (1 - unsure[cause]) for cause in unsure}

    waiting = _count(times, waits.pending)
    explained = waiting * spells.known
    held_up = _held_up(pool.waits, waits, times, slots["idle"], (explained * share["idle"] * slots["busy"]) > 0)
    jobs = {cause: explained * part for cause, part in share.items()} | {
        "idle": (explained - held_up) * share["idle"],
        "too_few": held_up * share["idle"],
        "no_workers": explained * (handed_out == 0),
        "unknown": waiting - explained + explained * doubted,
        "expired": _count(times, waits.expired),
    }
    seconds = {cause: jobs[cause] * np.diff(times) / 1e6 for cause in CAUSES}
    sized = spells.known > 0
    return Split(times, seconds, slots, sized, sized & (slots["idle"] * unsure["idle"] == 0))


def split_each(pools: Mapping[str, PoolSpans]) -> Iterator[tuple[str, Split]]:
    """The causes of all the waits of each pool. Many small pools go far quicker as one than one by one."""
    names = list(pools)
    for batch in (names[first : first + _POOLS_AT_ONCE] for first in range(0, len(names), _POOLS_AT_ONCE)):
        row, bounds_us = end_to_end([pools[name] for name in batch])
        parts = split(row, row.waits)
        places = np.searchsorted(parts.times_us, bounds_us).tolist()
        for name, (first, last) in zip(batch, pairwise(places), strict=True):
            yield name, parts.part(first, last, pools[name].since_us)


def _changes(pool: PoolSpans, waits: Waits) -> Integers:
    bounds = [*pool.waits.pending, *waits.pending, *waits.expired, pool.spell_starts_us]
    times = np.concatenate([integers([pool.since_us, pool.until_us]), *bounds])
    return np.unique(np.clip(times, pool.since_us, pool.until_us))


def _count(times: Integers, spans: Spans) -> Levels:
    """How many of the spans cover each interval."""
    first, last = _intervals(times, spans)
    real = first < last
    steps = np.bincount(first[real], minlength=len(times)) - np.bincount(last[real], minlength=len(times))
    return np.cumsum(steps, dtype=np.float64)[:-1]


def _intervals(times: Integers, spans: Spans) -> tuple[Integers, Integers]:
    """The first interval that each span covers, and the one after its last."""
    first, last = (np.minimum(np.searchsorted(times, bound), len(times) - 1) for bound in spans)
    return first, last


def _held_up(everyone: Waits, waits: Waits, times: Integers, idle: Levels, matters: NDArray[np.bool_]) -> Levels:
    """In each interval that matters, how many of `waits` began no earlier than a pending job too large for `idle`."""
    held_up = np.zeros_like(idle)
    intervals = np.flatnonzero(matters & (idle < everyone.slots.max(initial=0)))
    if not len(intervals):
        return held_up

    # When the pending jobs began, in order: by their size, and under None for `waits`.
    began: dict[int | None, list[int]] = {}
    large = Waits(*(column[everyone.slots > idle[intervals].min()] for column in everyone))
    changes = _comings_and_goings(times, large, large.slots.tolist())
    changes += _comings_and_goings(times, waits, [None] * len(waits.slots))
    changes.sort(key=lambda change: change[0], reverse=True)
    for interval, free in zip(intervals.tolist(), idle[intervals].tolist(), strict=True):
        while changes and changes[-1][0] <= interval:
            _, comes, size, began_us = changes.pop()
            if comes:
                bisect.insort(began.setdefault(size, []), began_us)
            elif len(began[size]) == 1:
                del began[size]
            else:
                del began[size][bisect.bisect_left(began[size], began_us)]
        firsts = [ordered[0] for size, ordered in began.items() if size is not None and size > free]
        if firsts:
            held_up[interval] = len(began[None]) - bisect.bisect_left(began[None], min(firsts))
    return held_up


def _comings_and_goings(
    times: Integers, waits: Waits, sizes: list[int] | list[None]
) -> list[tuple[int, bool, int | None, int]]:
    firsts, lasts = _intervals(times, waits.pending)
    return [
        change
        for first, last, size, began in zip(
            firsts.tolist(), lasts.tolist(), sizes, waits.began_us.tolist(), strict=True
        )
        if first < last
        for change in ((first, True, size, began), (last, False, size, began))
    ]
