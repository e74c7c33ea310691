"""Finding the lasting shifts in one series of lengths. docs/regressions.md explains the method.

Lengths are logarithms here, so a shift is a ratio. It is numpy alone, as importing scipy takes as long as a report.
"""

from __future__ import annotations

import itertools
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Codes = NDArray[np.int64]

DAY_S = 86400
LEAST_RUNS = 5
"""On each side of a shift."""
LEAST_DAYS_BEFORE = 3

_HOUR_S = 3600
# Further from the fit than this many deviations, a run counts for less (Huber).
_FAR = 1.5
_LEAST_DEVIATION = 0.01
_SWEEPS = 4
# A trait explains a shift only if so many of the runs have values of it that occur on both sides.
_LEAST_OVERLAP = 0.25
_DAYS_EACH_SIDE = 35
_LEAST_SHIFT = 0.05
_USUAL_SHIFT = 0.35
# How days may differ with no shift: by chance, the likeness of one day to the next, and by weekday.
_DAY_NOISES = np.array(list(itertools.product((0, 0.01, 0.025, 0.06, 0.15, 0.4, 1), (0, 0.8), (0, 0.06, 0.3))))
# More luck than is usual is less likely, by this power of the ratio.
_UNUSUAL = 10
# The log of the odds at which the last days are taken to be back at the old level.
_OVER = 5


@dataclass(frozen=True)
class Runs:
    """In order of time. Only runs of the same work are compared, and the effects of the traits are taken out."""

    times_s: Floats
    logs: Floats
    works: Codes
    hosts: Codes
    """As hashes, which other series share."""
    traits: tuple[Codes, ...]

    def __len__(self) -> int:
        return len(self.times_s)

    def __getitem__(self, part: slice | NDArray[np.bool_]) -> Runs:
        traits = tuple(trait[part] for trait in self.traits)
        return Runs(self.times_s[part], self.logs[part], self.works[part], self.hosts[part], traits)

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


def cuts(runs: Runs, least_evidence: float, usual_luck: float) -> list[int]:
    """The places of the first run after each shift, up or down, for which the log of the odds is high enough.

    `usual_luck` is how much its days are expected to differ anyway.
    """
    start = 0
    while len(runs) - start >= 2 * LEAST_RUNS:
        window = runs[start:]
        if (found := _best_cut(window, least_evidence, usual_luck)) is not None:
            cut = start + found
            earlier, later = (cuts(side, least_evidence, usual_luck) for side in (runs[:cut], runs[cut:]))
            return [*earlier, cut, *(cut + place for place in later)]
        if window.days < 20:
            break
        # Earlier ups and downs can hide a shift, so look again at the later half.
        start += int(np.searchsorted(window.times_s, (window.times_s[0] + window.times_s[-1]) / 2))
    return []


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
        deviation = max(_deviation(errors) * np.sqrt(len(runs) / freedom), _LEAST_DEVIATION)
        weights = _huber(errors, deviation)
    information = float(left[1] @ after) / (cut * (1 - cut / len(runs)))
    return Fit(size, errors + size * after, deviation, freedom, float(np.clip(information, 1e-6, 1)))


def chances(runs: Runs, cut: int) -> Floats:
    """For each run, the chance that it is the first after the shift that lies near `cut`."""
    found = fit(runs, cut)
    values = _clipped(found)
    old, new = values[:cut].mean(), values[cut:].mean()
    variance = max((values[:cut].var() * cut + values[cut:].var() * (len(runs) - cut)) / found.freedom, 1e-6)
    scores = np.cumsum(((values - (old + new) / 2) * (new - old) / variance)[::-1])[::-1]
    odds = np.exp(scores - scores[1:].max(), where=np.arange(len(runs)) > 0, out=np.zeros(len(runs)))
    return np.asarray(odds / odds.sum())


def lasts(runs: Runs, cut: int) -> bool:
    """Whether the last days are still nearer to the new level than to the old."""
    found = fit(runs, cut)
    values = _clipped(found)
    days, counts, means, variance = _by_day(runs.times_s, cut, values, found)
    old, new = np.median(means[days < 0]), np.quantile(means[days >= 0], 0.5)
    luck = max(_deviation(means - np.where(days < 0, old, new)) ** 2 - float(np.median(variance / counts)), 0)
    odds = (((old + new) / 2 - means) * (new - old) / (variance / counts + luck + 0.02**2))[days >= 0]
    return bool(new > old and np.cumsum(odds[::-1]).max() < _OVER)


def less_peers(runs: Runs, peers: Runs) -> Runs:
    """The runs, less what their peers went through on that host, at that time of day, on that day and at that time."""
    logs, errors = runs.logs.copy(), unexplained(peers)
    weights = _huber(errors, 2 * max(_deviation(errors), _LEAST_DEVIATION))
    hours = np.concatenate([peers.times_s, runs.times_s]) // _HOUR_S
    for values in (np.concatenate([peers.hosts, runs.hosts]), hours % 24, hours // 24, hours // 3):
        both = codes(values)
        theirs, ours = both[: len(peers)], both[len(peers) :]
        effects = np.zeros(both.max() + 1)
        means = np.bincount(theirs, weights * errors) / np.maximum(np.bincount(theirs, weights), 1e-9)
        effects[: len(means)] = means * _kept(theirs, errors, weights)
        errors -= effects[theirs]
        logs -= effects[ours]
    return replace(runs, logs=logs)


def unexplained(runs: Runs) -> Floats:
    """The logs, less the mean of their work."""
    return runs.logs - (np.bincount(runs.works, runs.logs) / np.maximum(np.bincount(runs.works), 1))[runs.works]


def luck(runs: Runs) -> float:
    """How much days differ, beyond what the scatter of their runs explains."""
    errors = unexplained(runs)
    limit = 2.5 * max(_deviation(errors), _LEAST_DEVIATION)
    return float(np.sqrt(_variances(codes(runs.times_s // DAY_S), errors.clip(-limit, limit), np.ones(len(runs)))[0]))


def comparable(runs: Runs, cut: int) -> NDArray[np.bool_]:
    """Which runs are of work that was done on both sides."""
    return _on_both_sides(runs.works, cut)


def _best_cut(runs: Runs, least_evidence: float, usual_luck: float) -> int | None:
    # The evidence stays well below half the squared score, so most series are done with before the costly steps.
    needed = np.sqrt(2 * (least_evidence + 2))
    first = max(int(runs.times_s.searchsorted(runs.times_s[0] + LEAST_DAYS_BEFORE * DAY_S)), LEAST_RUNS)
    if len(runs) - first < LEAST_RUNS:
        return None
    errors = unexplained(runs)
    limit = 2 * max(_deviation(errors), errors.std() / 2)
    cut, score = _sharpest(errors.clip(-limit, limit), first)
    if score < needed / 2:
        return None
    for _ in range(2):
        found, guess = fit(runs, cut), cut
        cut, score = _sharpest(_clipped(found), first)
        if score < needed or (cut == guess and abs(found.size) < _LEAST_SHIFT):
            return None
        if cut == guess:
            break
    return cut if _evidence(runs, cut, usual_luck) >= least_evidence else None


def _sharpest(values: Floats, first: int) -> tuple[int, float]:
    """The cut from `first` on whose sides' means differ by the most standard errors, and by how many."""
    before = np.arange(first, len(values) - LEAST_RUNS + 1)
    scores = np.cumsum(values - values.mean())[before - 1] ** 2 / (before * (1 - before / len(values)))
    best = int(scores.argmax())
    variance = max((values.var() * len(values) - scores[best]) / len(values), 1e-9)
    return int(before[best]), float(np.sqrt(scores[best] / variance))


def _evidence(runs: Runs, cut: int, usual_luck: float) -> float:
    """The log of the odds of a shift against none (a Bayes factor), from the days' means.

    Runs of one day share its luck, so many of them prove little. How much days differ anyway is not known, and both
    sides of the odds are averaged over _DAY_NOISES.
    """
    kept = comparable(runs, cut)
    runs, cut = runs[kept], int(kept[:cut].sum())
    if min(cut, len(runs) - cut) < LEAST_RUNS:
        return -np.inf
    found = fit(runs, cut, by_weekday=False)
    days, counts, means, variance = _by_day(runs.times_s, cut, _clipped(found), found)
    near = slice(max((days < 0).sum() - _DAYS_EACH_SIDE, 0), (days < 0).sum() + _DAYS_EACH_SIDE)
    days, counts, means = days[near], counts[near], means[near]
    if len(days) < 4:
        return -np.inf

    apart = np.abs(days[:, None] - days)
    # The epoch was a Thursday.
    weekend = np.mean([(runs.times_s[cut] / DAY_S + days + part + 3) % 7 >= 5 for part in (0.2, 0.5, 0.8)], axis=0)
    weekly = (apart % 7 == 0) + 2 * np.outer(weekend, weekend)
    luck, likeness, by_weekday = (column[:, None, None] for column in _DAY_NOISES.T)
    covariances = luck**2 * likeness**apart + by_weekday**2 * weekly + np.diag(variance / counts / found.information)

    # Generalised least squares, with the old level integrated out.
    columns = np.column_stack([np.ones(len(days)), days >= 0, means])
    products = columns.T @ np.linalg.solve(covariances, columns[None])
    level = products[:, 0, 0]
    products = products - products[:, :, :1] * products[:, :1, :] / level[:, None, None]
    step, cross, square = products[:, 1, 1] + _USUAL_SHIFT**-2, products[:, 1, 2], products[:, 2, 2]
    unusual = _UNUSUAL * np.log(np.maximum(_DAY_NOISES[:, 0] / usual_luck, 1))
    common = -(np.linalg.slogdet(covariances)[1] + np.log(level)) / 2 - unusual
    # The variance is itself an estimate, which makes this Student's t.
    power = (found.freedom + len(days) - 1) / 2
    none = common - power * np.log1p(square / found.freedom)
    one = common - power * np.log1p((square - cross**2 / step) / found.freedom) - np.log(step * _USUAL_SHIFT**2) / 2
    # Any of the days could have been the one.
    return float(np.logaddexp.reduce(one) - np.logaddexp.reduce(none) - np.log(len(days)))


def _by_day(times_s: Floats, cut: int, values: Floats, found: Fit) -> tuple[Codes, Codes, Floats, float]:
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


def _clipped(found: Fit) -> Floats:
    """Its rest, held to near the two levels. That tames long tails, and favours neither level."""
    margin = _FAR * found.deviation
    return found.rest.clip(min(found.size, 0) - margin, max(found.size, 0) + margin)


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


def _deviation(errors: Floats) -> float:
    """The standard deviation of their bulk, from the median."""
    middle = len(errors) // 2
    return 1.4826 * float(np.partition(np.abs(errors), middle)[middle])


def _huber(errors: Floats, deviation: float) -> Floats:
    return np.asarray(_FAR * deviation / np.maximum(np.abs(errors), _FAR * deviation))
