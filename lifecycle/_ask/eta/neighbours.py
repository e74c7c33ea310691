"""The forecast: how much longer the earlier jobs waited whose situation was most like this one's."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from .past import SECOND_US, Flags, Floats, Integers
from .situations import Situations

# No figure rests on fewer waits than this.
LEAST_EXAMPLES = 20

_MOST_NEIGHBOURS = 50
# Past what has been seen, the neighbours' spread says too little. p90 is then at least this many times p50.
_LEAST_SPREAD = 1.5
# Differences well below this hardly matter.
_MINUTE_S = 60
# What it adds to the squared distance that a job is of another user, name or class, or a thousand jobs older.
_OTHER_USER, _OTHER_NAME, _OTHER_CLASS, _OLDER = 0.5, 0.1, 4.0, 0.05
# What one user submits within ten minutes shares one fate, and says little of how waits vary. So only two of such a
# batch are neighbours, while there are other batches.
_BATCH_US, _OF_ONE_BATCH, _CROWDED = 600 * SECOND_US, 2, 100.0
# Any measure of the work ahead but the first must fit this much better to be taken.
_HANDICAPS = (1.0, 1.1, 1.1, 1.2)


class Quantiles(NamedTuple):
    p50_s: float
    p90_s: float
    neighbours: int
    examples: int
    beyond_queues: bool
    """The work ahead is over twice what any neighbour met that has started."""
    beyond_sizes: bool
    """The job is over twice as large as any neighbour that has started."""
    open_ended: bool
    """So many neighbours had not started that the figures reach past the waits that were seen."""


class Neighbours:
    def __init__(self, seen: Situations) -> None:
        self.seen, waits = seen, seen.waits

        def minutes(seconds: Floats | Integers) -> Floats:
            return np.asarray(np.log1p(np.maximum(seconds, 0) / _MINUTE_S))

        # The factors say how much each trait matters. They are the same for every pool.
        of_all = [
            1.0 * np.log1p(waits.slots),
            0.2 * minutes(seen.run_s),
            1.0 * seen.fits,
            0.3 * np.log1p(seen.free_slots),
            0.3 * np.log1p(seen.short_slots),
            0.5 * np.log1p(seen.lacking_slots),
            0.3 * np.log1p(seen.booting_slots),
            0.5 * minutes(seen.clearing_s),
        ]
        of_limit = [0.7 * minutes(waits.limit_s), 0.5 * minutes(waits.limit_s * waits.slots / np.maximum(seen.size, 1))]
        of_user = [
            0.7 * np.log1p(seen.user_ahead),
            0.5 * minutes(seen.user_ahead_s),
            0.3 * np.log1p(seen.user_slots),
            0.2 * minutes(seen.user_wait_s),
        ]
        self._traits = [np.array(traits, np.float32) for traits in (of_all, of_limit, of_user)]
        # Measures of the work ahead: everyone's, a mean of that and the next, the user's own, and none.
        everyone, own = seen.clearing_s + _MINUTE_S, seen.user_ahead_s + _MINUTE_S
        self._work_s = np.array([everyone, np.sqrt(everyone * own), own, np.ones_like(own)])
        batches = (waits.user << 32) + waits.start_us // _BATCH_US
        _, firsts, which = np.unique(batches, return_index=True, return_inverse=True)
        self._batches = firsts[which]

    def quantiles(self, job: int, now: Neighbours | None = None) -> Quantiles | None:
        """Of the time that this job has left to wait, or None with too few examples. Only earlier jobs are examples.

        `now` has the job's own situation, where that is after a longer wait than those of the examples.
        """
        now, seen = now or self, self.seen
        at_us, usable = int(now.seen.time_us[job]), seen.is_example[:job]
        served = seen.waits.served[:job] & (seen.waits.end_us[:job] <= at_us)
        examples = int(np.count_nonzero(usable & served))
        if examples < LEAST_EXAMPLES:
            return None
        count = min(max(examples // 5, LEAST_EXAMPLES), _MOST_NEIGHBOURS)
        distances = self._distances(job, now)
        distances += _CROWDED * (_ranks(self._batches[:job], np.where(usable, distances, _CROWDED)) // _OF_ONE_BATCH)
        # The jobs that had not started by then show only that a wait can be at least so long, and come on top.
        near = np.flatnonzero(usable & (distances <= np.partition(distances[usable & served], count - 1)[count - 1]))
        ended = served[near]
        left_s = (np.minimum(seen.waits.end_us[near], at_us) - seen.time_us[near]) / SECOND_US

        # A neighbour with half as much work ahead counts with twice its wait, by the measure that fits them best.
        scales = now._work_s[:, job, None] / self._work_s[:, near]
        beyond_queues = bool(scales[0, ended].min() > 2)
        scaled_s = (left_s + _MINUTE_S) * scales
        misfits = np.log(scaled_s[:, ended]).var(axis=1).round(9) * _HANDICAPS
        best = np.argmin(misfits[:-1] if beyond_queues else misfits)
        p50_s, p90_s, open_ended = _kaplan_meier(np.maximum(scaled_s[best] - _MINUTE_S, 0), ended)

        if beyond_queues or now is not self:
            p90_s = max(p90_s, round(_LEAST_SPREAD * p50_s, 6))
        beyond_sizes = bool(seen.waits.slots[job] > 2 * max(seen.waits.slots[near[ended]].max(), 1))
        return Quantiles(p50_s, p90_s, len(near), int(usable.sum()), beyond_queues, beyond_sizes, open_ended)

    def _distances(self, job: int, now: Neighbours) -> Floats:
        """Squared, to each earlier job. What this one does not state, such as its user, plays no part."""
        waits = self.seen.waits
        distances = np.arange(job, 0, -1, dtype=np.float64) * (_OLDER / 1000)
        for theirs, own, stated in zip(
            self._traits, now._traits, (True, waits.limit_s[job], waits.user[job]), strict=True
        ):
            if stated:
                distances += np.square(theirs[:, :job] - own[:, job, None]).sum(axis=0)
        for labels, cost in ((waits.user, _OTHER_USER), (waits.name, _OTHER_NAME), (waits.job_class, _OTHER_CLASS)):
            if labels[job]:
                distances += cost * (labels[:job] != labels[job])
        return distances


def _ranks(batches: Integers, distances: Floats) -> Integers:
    """For each job, how many of its batch are nearer."""
    order = np.argsort(batches * (2 * _CROWDED) + np.minimum(distances, _CROWDED))
    sizes = np.bincount(batches)
    ranks = np.empty_like(order)
    ranks[order] = np.arange(len(order)) - (np.cumsum(sizes) - sizes)[batches[order]]
    return ranks


def _kaplan_meier(seconds: Floats, ended: Flags) -> tuple[float, float, bool]:
    """The median and the 90th percentile of one more wait, and whether the latter lies past all of these."""
    order = np.lexsort((~ended, seconds))
    seconds, ended = seconds[order], ended[order]
    # The wait to come is one of those at risk. Without it, fewer than 90% would start within the 90th percentile.
    still_waiting = np.cumprod(1 - ended / np.arange(len(seconds) + 1, 1, -1)).round(9)

    def when(share: float) -> float:
        if still_waiting[-1] <= share:
            return round(float(seconds[np.argmax(still_waiting <= share)]), 6)
        # Past the longest wait, jobs are taken to start at the mean rate.
        return round(float(seconds[-1] + seconds.sum() / ended.sum() * math.log(still_waiting[-1] / share)), 6)

    return when(0.5), when(0.1), bool(still_waiting[-1] > 0.1)
