"""How likely it is that a series shifted, and at which run. The odds are Bayes factors."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from .shift_fit import (
    DAY_S,
    LEAST_DAYS,
    LEAST_RUNS,
    Floats,
    Runs,
    by_day,
    clipped,
    comparable,
    fit,
    spread,
    unexplained,
)

_DAYS_EACH_SIDE = 35
_USUAL_SHIFT = 0.35
# How days may differ with no shift: by chance, the likeness of one day to the next, and by weekday.
_DAY_NOISES = np.array(list(itertools.product((0, 0.01, 0.025, 0.06, 0.15, 0.4, 1), (0, 0.8), (0, 0.06, 0.3))))
# More luck than is usual is less likely, by this power of the ratio.
_UNUSUAL = 10
# The points, in deviations, at which the shape of the scatter is kept.
_GRID = np.linspace(-8, 8, 321)
# Other series tell the shape as well as this many of a series' own runs, at most.
_MOST_BORROWED = 3000
# The levels that are tried, in standard errors around the fitted one.
_LEVELS = np.linspace(-3, 3, 11)[:, None]
# How much a longer pause before a run makes it likelier that the change fell there.
_BY_PAUSE = 0.9


class Usual(NamedTuple):
    """What a series is expected to be like."""

    luck: float
    """How much its days differ with no shift."""
    shape: Floats = 100 * np.diff(np.tanh(np.append(_GRID, 9) - 0.025)) / 2
    """A histogram of how its runs scatter: with stragglers, say. By default a bell with long tails."""


def shape_of(series: Sequence[Runs]) -> Floats:
    counts: Floats = np.sum([_histogram(errors / _scale(errors)) for errors in map(unexplained, series)], axis=0)
    return counts * min(_MOST_BORROWED / float(counts.sum()), 1)


def by_days(runs: Runs, cut: int, usual_luck: float) -> float:
    """The log of the odds of a shift against none, from the days' means.

    Runs of one day share its luck, so many of them prove little. How much days differ anyway is not known, and both
    sides of the odds are averaged over _DAY_NOISES.
    """
    kept = comparable(runs, cut)
    runs, cut = runs[kept], int(kept[:cut].sum())
    if min(cut, len(runs) - cut) < LEAST_RUNS:
        return -np.inf
    found = fit(runs, cut, by_weekday=False)
    days, counts, means, variance = by_day(runs.times_s, cut, clipped(found), found)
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


def by_runs(runs: Runs, cut: int, usual: Usual) -> float:
    """The log of the odds of a slowdown against none, from each run.

    It sees more than `by_days`, but is misled more easily by luck that lasts.
    """
    return float(np.logaddexp.reduce(_of_each_run(runs, cut, usual)))


def chances(runs: Runs, cut: int, usual: Usual) -> Floats:
    """For each run, the chance that it is the first after the shift that lies near `cut`."""
    odds = _of_each_run(runs, cut, usual._replace(luck=0))
    return np.asarray(np.exp(odds - np.logaddexp.reduce(odds)))


def likeliest(times_s: Floats, chances: Floats) -> int:
    """The run that is most surely within a day of the shift. Of those that are about as sure, the likeliest itself."""
    so_far = np.append(0, chances.cumsum())
    near = so_far[times_s.searchsorted(times_s + DAY_S, "right")] - so_far[times_s.searchsorted(times_s - DAY_S)]
    return 1 + int((near + chances / 4)[1:].argmax())


def _of_each_run(runs: Runs, cut: int, usual: Usual) -> Floats:
    """The log of the odds that a slowdown began with that run, against none."""
    count = len(runs)
    found = fit(runs, cut)
    errors = found.rest - found.size * (np.arange(count) >= cut)
    scale = _scale(errors) * np.sqrt(count / found.freedom)
    log_density = _log_density(usual.shape + _histogram(errors / scale))
    # Runs that share a day's luck, or whose mix changed, count as fewer. Luck is doubled, as it may last for days.
    a_day = count / len(np.unique(runs.times_s // DAY_S))
    worth = found.information / (1 + a_day * (2 * usual.luck / scale) ** 2)

    def likelihoods(level: float, among: int) -> Floats:
        """For each level that so many runs leave possible, summed up to each run."""
        distances = (found.rest - level) / scale - _LEVELS / np.sqrt(among * worth)
        return np.asarray(np.pad(worth * np.interp(distances, _GRID, log_density), ((0, 0), (1, 0))).cumsum(axis=1))

    old, new = likelihoods(0, cut), likelihoods(found.size, count - cut)
    none = np.logaddexp.reduce(likelihoods(found.size * (1 - cut / count), count)[:, -1])
    one = np.logaddexp.reduce(old[:, :-1]) + np.logaddexp.reduce(new[:, -1:] - new[:, :-1])
    # What it costs to have a size to choose.
    variance = scale**2 / worth * (1 / cut + 1 / (count - cut))
    expected = variance + (_USUAL_SHIFT / 2) ** 2
    size = np.log(np.ptp(_LEVELS[:2]) * np.sqrt(variance / expected / (2 * np.pi)))
    size -= min(found.size - _USUAL_SHIFT, 0) ** 2 / (2 * expected)
    return np.asarray(one - none + size + np.log(_beforehand(runs.times_s)))


def _beforehand(times_s: Floats) -> Floats:
    """For each run, the chance that a shift begins with it, going by the times alone."""
    pauses_s = np.diff(times_s, prepend=times_s[0])
    weights = 1 - _BY_PAUSE + _BY_PAUSE * pauses_s / max(pauses_s.mean(), 1e-9)
    # One so near an end would seldom have been found.
    margin_s = LEAST_DAYS * DAY_S
    weights[(times_s < times_s[0] + margin_s) | (times_s - pauses_s > times_s[-1] - margin_s)] /= 10
    weights[0] = 1e-300
    return np.asarray(weights / weights.sum())


def _scale(errors: Floats) -> float:
    limit = 3 * spread(errors)
    return max(float(errors.clip(-limit, limit).std()), 0.005)


def _histogram(distances: Floats) -> Floats:
    places = np.rint(np.interp(distances, _GRID, np.arange(len(_GRID)))).astype(int)
    return np.bincount(places, minlength=len(_GRID)).astype(float)


def _log_density(counts: Floats) -> Floats:
    """A kernel estimate, with a floor so that no one run decides."""
    kernel = (1 + (_GRID / (2 * counts.sum() ** -0.2)) ** 2 / 9) ** -5
    smooth = np.convolve(counts / counts.sum(), kernel / kernel.sum(), "same")
    return np.asarray(np.log(smooth + 1e-4 / (1 + _GRID**2 / 4)))
