"""Which hosts fail more often than their jobs and chance explain. docs/monthly.md gives the error rates."""

from __future__ import annotations

import math
import statistics
from collections.abc import Sequence
from typing import NamedTuple

# The chance that a fleet of sound hosts has any suspect, however many they are.
_FALSE_ALARM = 0.01
# With enough jobs, chance explains no difference at all. A smaller one than this is not worth a visit.
_LEAST_ODDS_RATIO = 1.5
_LEAST_FOR_SPREAD = 10
_NORMAL = statistics.NormalDist()


class Evidence(NamedTuple):
    """Of the jobs of one host that can be set against those of others."""

    tried: int
    failed: int
    excess: float
    """Its failures above its fair part of all."""
    variance: float
    """This and `skew` are the second and third cumulants of the excess, under chance alone."""
    skew: float


def suspects(hosts: Sequence[Evidence]) -> list[bool]:
    tested = [host for host in hosts if host.variance > 0]
    unlikely = _NORMAL.cdf(_NORMAL.inv_cdf(_FALSE_ALARM / max(len(tested), 1)) * _spread(tested))
    return [
        host.variance > 0 and host.excess / host.variance > math.log(_LEAST_ODDS_RATIO) and _chance(host) <= unlikely
        for host in hosts
    ]


def _spread(hosts: Sequence[Evidence]) -> float:
    """How much more the hosts differ than by chance, as when failures come in bursts. A few bad ones do not move it."""
    scores = [host.excess / math.sqrt(host.variance) for host in hosts if host.variance >= 1]
    if len(scores) < _LEAST_FOR_SPREAD:
        return 1
    middle = statistics.median(scores)
    return max(1, statistics.median(abs(score - middle) for score in scores) / _NORMAL.inv_cdf(0.75))


def _chance(host: Evidence) -> float:
    """Of an excess at least so large. A normal distribution would convict a host for two failures where they are rare.

    The binomial with the same cumulants is close, but ends too soon for a host that fails nearly all of a few jobs.
    The one with the host's mean rate is a bound, but a loose one where the host ran much of everything.
    """
    rate = min(max((1 - host.skew / host.variance) / 2, 1e-6), 1 - 1e-6)
    trials = host.variance / (rate * (1 - rate))
    return min(
        _binomial_tail(min(trials * rate + host.excess, trials), trials, rate),
        _binomial_tail(host.failed, host.tried, (host.failed - host.excess) / host.tried),
    )


def _binomial_tail(failed: float, trials: float, rate: float) -> float:
    ways = math.lgamma(trials + 1) - math.lgamma(failed + 1) - math.lgamma(trials - failed + 1)
    total = term = math.exp(ways + failed * math.log(rate) + (trials - failed) * math.log1p(-rate))
    while failed < trials and term > total * 1e-6:
        term *= (trials - failed) / (failed + 1) * rate / (1 - rate)
        total, failed = total + term, failed + 1
    return total
