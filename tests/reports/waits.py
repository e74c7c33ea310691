"""Simulated waits of a queue, in which neighbours are far from independent.

`python -m tests.reports.waits` measures how often compare's intervals raise a false alarm on them.
"""

import heapq

import numpy as np

from lifecycle._ask.reports.bootstrap import Sample, interval


def queue_waits(seed, hours=24, load=0.85, workers=10, run_s=300):
    """Random arrivals at workers that take jobs in order. The first hours, in which the queue fills, are left out."""
    random, warm_s = np.random.default_rng(seed), 6 * 3600
    starts = np.sort(random.uniform(-warm_s, hours * 3600, int((hours * 3600 + warm_s) * load * workers / run_s)))
    free, waits = [-warm_s] * workers, []
    for start, length in zip(starts, random.exponential(run_s, len(starts)), strict=True):
        begins = max(start, free[0])
        heapq.heapreplace(free, begins + length)
        waits.append(begins - start)
    return Sample(starts[starts >= 0], np.array(waits)[starts >= 0])


def alarms(seeds, before, after):
    """The share of seeds in which p50 or p90 is said to differ."""
    found = 0
    for seed in range(seeds):
        sides = queue_waits(2 * seed, **before), queue_waits(2 * seed + 1, **after)
        found += any(low > 0 or high < 0 for low, high in (interval(*sides, level) for level in (0.5, 0.9)))
    return found / seeds


def alarms_by_key(seeds, values):
    """The same, for any of several values whose 200 independent lengths a side did not change."""
    found = 0
    for seed in range(seeds):
        random = np.random.default_rng(seed)
        sides = [[Sample(np.arange(200), random.lognormal(6, 0.5, 200)) for _ in "ab"] for _ in range(values)]
        intervals = (interval(*pair, level, values) for pair in sides for level in (0.5, 0.9))
        found += any(low > 0 or high < 0 for low, high in intervals)
    return found / seeds


if __name__ == "__main__":
    for hours, load in ((24, 0.85), (24, 0.95), (6, 0.85), (6, 0.95)):
        same = {"hours": hours, "load": load}
        print(f"{hours} h a side at {load:.0%} load: {alarms(200, same, same):.1%} false alarms")
    print(f"24 h a side, load from 90% to 60%: {alarms(100, {'load': 0.9}, {'load': 0.6}):.1%} found")
    print(f"Any of 21 values: {alarms_by_key(200, 21):.1%} false alarms")
