"""Explaining the lengths in one series by their work, their traits, their peers and one shift.

Lengths are logarithms here, so a shift is a ratio. It is numpy alone, as importing scipy takes as long as a report.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Codes = NDArray[np.int64]

DAY_S = 86400
LEAST_RUNS = 5
"""On each side of a shift."""
LEAST_DAYS = 3
"""On each side of a shift."""

_HOUR_S = 3600
# Further from the fit than this many deviations, a run counts for less (Huber).
_FAR = 1.5
_LEAST_DEVIATION = 0.01
_SWEEPS = 4
# A trait explains a shift only if so many of the runs have values of it that occur on both sides.
_LEAST_OVERLAP = 0.25


@dataclass(frozen=True)
class Runs:
    """In order of time. Only runs of the same work are compared, and the effects of the traits are taken out."""

    times_s: Floats
    logs: Floats
    works: Codes
    hosts: Codes
    commits: Codes
    """Both as hashes, which other series share."""
    traits: tuple[Codes, ...]

    def __len__(self) -> int:
        return len(self.times_s)

    def __getitem__(self, part: slice | NDArray[np.bool_]) -> Runs:
        traits = tuple(trait[part] for trait in self.traits)
        return Runs(self.times_s[part], self.logs[part], self.works[part], self.hosts[part], self.commits[part], traits)

    @property
    def days(self) -> float:
        return float(self.times_s[-1] - self.times_s[0]) / DAY_S if len(self) else 0


class Fit(NamedTuple):
    """Runs explained by their work, their traits and one shift."""

    size: float
    rest: Floats
    """The logs, less all that is explained but the shift, so around 0 before it."""
    deviation: float
    freedom: float
    """The degrees of freedom that are left."""
    information: float
    """The share of what the runs would say about the shift, if their mix had stayed the same."""


def codes(values: NDArray[Any]) -> Codes:
    return np.unique(values, return_inverse=True)[1]


def rhythm(times_s: Floats) -> tuple[Codes, Codes]:
    """The time of day, coarsely for series with few runs and finely for those with many."""
    hours = (times_s // _HOUR_S).astype(np.int64) % 24
    return hours // 4, hours


def fit(runs: Runs, cut: int, *, by_weekday: bool = True) -> Fit:
    """A robust regression, by backfitting. Each work has its own level, and each trait's effects are shrunk to 0."""
    after = np.arange(len(runs)) >= cut
    traits = [trait for trait in (*runs.traits, *(_weekdays(runs) if by_weekday else ())) if trait.any()]
    traits = [trait for trait in traits if _on_both_sides(trait, cut).mean() >= _LEAST_OVERLAP]
    factors = [runs.works, *traits]
    # The step goes through the same sweeps as the logs. What is left of it is what the mix cannot stand in for.
    left = np.array([runs.logs, after], dtype=float)
    effects = np.zeros((len(factors), *left.shape))
    weights, size, used = np.ones(len(runs)), 0.0, [0.0] * len(factors)
    for _ in range(_SWEEPS):
        for place, factor in enumerate(factors):
            left += effects[place]
            kept = _kept(factor, left[0] - size * left[1], weights) if place else np.bincount(factor) > 0
            scale = kept / np.maximum(np.bincount(factor, weights), 1e-9)
            effects[place] = [(np.bincount(factor, weights * row) * scale)[factor] for row in left]
            left -= effects[place]
            used[place] = float(kept.sum())
            told = float(weights * left[1] @ after)
            size = float(weights * left[1] @ left[0]) / told if told > 1e-6 else 0.0
        errors = left[0] - size * left[1]
        freedom = max(len(runs) - sum(used) - 1, 1)
        deviation = max(spread(errors) * np.sqrt(len(runs) / freedom), _LEAST_DEVIATION)
        weights = _huber(errors, deviation)
    information = float(left[1] @ after) / (cut * (1 - cut / len(runs)))
    return Fit(size, errors + size * after, deviation, freedom, float(np.clip(information, 1e-6, 1)))


def less_peers(runs: Runs, peers: Runs) -> Runs:
    """The runs, less what their peers went through on that host, at that hour, on that day, and on that commit."""
    logs, errors = runs.logs.copy(), unexplained(peers)
    weights = _huber(errors, 2 * max(spread(errors), _LEAST_DEVIATION))
    hours = np.concatenate([peers.times_s, runs.times_s]) // _HOUR_S
    hosts, commits = np.append(peers.hosts, runs.hosts), np.append(peers.commits, runs.commits)
    for values in (hosts, hours % 24, hours // 24, hours // 3, commits):
        both = codes(values)
        theirs, ours = both[: len(peers)], both[len(peers) :]
        effects = np.zeros(both.max() + 1)
        means = np.bincount(theirs, weights * errors) / np.maximum(np.bincount(theirs, weights), 1e-9)
        effects[: len(means)] = means * _kept(theirs, errors, weights)
        errors -= effects[theirs]
        logs -= effects[ours]
    return replace(runs, logs=logs)


def unexplained(runs: Runs) -> Floats:
    """The logs, less the usual level of their work."""
    errors, weights = runs.logs, np.ones(len(runs))
    for _ in range(3):
        levels = np.bincount(runs.works, weights * errors) / np.maximum(np.bincount(runs.works, weights), 1e-9)
        errors = errors - levels[runs.works]
        weights = _huber(errors, max(spread(errors), _LEAST_DEVIATION))
    return errors


def luck(runs: Runs) -> float:
    """How much days differ, beyond what the scatter of their runs explains."""
    errors = unexplained(runs)
    limit = 2.5 * max(spread(errors), _LEAST_DEVIATION)
    return float(np.sqrt(_variances(codes(runs.times_s // DAY_S), errors.clip(-limit, limit), np.ones(len(runs)))[0]))


def comparable(runs: Runs, cut: int) -> NDArray[np.bool_]:
    """Which runs are of work that was done on both sides."""
    return _on_both_sides(runs.works, cut)


def by_day(times_s: Floats, cut: int, values: Floats, found: Fit) -> tuple[Codes, Codes, Floats, float]:
    """The days, counted from the cut, with their numbers of runs and their means; and the variance within a day."""
    numbers = ((times_s - times_s[cut]) // DAY_S).astype(np.int64)
    numbers[:cut] = np.minimum(numbers[:cut], -1)
    days, places, counts = np.unique(numbers, return_inverse=True, return_counts=True)
    means = np.bincount(places, values) / counts
    if (freedom := found.freedom - len(days) + 2) >= found.freedom / 2:
        variance = ((values - means[places]) ** 2).sum() / freedom
    else:
        variance = (values[:cut].var() * cut + values[cut:].var() * (len(values) - cut)) / found.freedom
    return days, counts, means, max(float(variance), _LEAST_DEVIATION**2)


def clipped(found: Fit) -> Floats:
    """Its rest, held to near the two levels. That tames long tails, and favours neither level."""
    margin = _FAR * found.deviation
    return found.rest.clip(min(found.size, 0) - margin, max(found.size, 0) + margin)


def spread(errors: Floats) -> float:
    """The standard deviation of their bulk, from the median."""
    middle = len(errors) // 2
    return 1.4826 * float(np.partition(np.abs(errors), middle)[middle])


def _weekdays(runs: Runs) -> tuple[Codes, Codes]:
    quarters = (runs.times_s // (6 * _HOUR_S)).astype(np.int64) % 28
    return quarters // 4, quarters


def _on_both_sides(factor: Codes, cut: int) -> NDArray[np.bool_]:
    before, after = (np.bincount(side, minlength=factor.max() + 1) > 0 for side in (factor[:cut], factor[cut:]))
    return np.asarray((before & after)[factor])


def _kept(factor: Codes, errors: Floats, weights: Floats) -> Floats:
    """For each value of the factor, the share of its mean error that is not chance."""
    sizes = np.bincount(factor, weights)
    between, within = _variances(factor, errors, weights)
    return np.asarray(sizes * between / (sizes * between + within))


def _variances(factor: Codes, errors: Floats, weights: Floats) -> tuple[float, float]:
    """Between the values of the factor and within them, by analysis of variance."""
    sizes = np.bincount(factor, weights)
    values, total = np.count_nonzero(sizes), sizes.sum()
    if values < 2 or len(errors) - values < LEAST_RUNS:
        return 0, 1
    sums = np.bincount(factor, weights * errors)
    explained = (sums**2 / np.maximum(sizes, 1e-9)).sum()
    within = max((weights @ errors**2 - explained) / (len(errors) - values), 1e-9)
    between = max(explained - sums.sum() ** 2 / total - (values - 1) * within, 0) / (total - sizes @ sizes / total)
    return between, within


def _huber(errors: Floats, deviation: float) -> Floats:
    return np.asarray(_FAR * deviation / np.maximum(np.abs(errors), _FAR * deviation))
