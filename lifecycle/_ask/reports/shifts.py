"""Finding the lasting shifts in one series of lengths. docs/regressions.md explains the method."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from . import shift_odds
from .shift_fit import DAY_S, LEAST_DAYS, LEAST_RUNS, Floats, Runs, by_day, clipped, fit, spread, unexplained
from .shift_odds import Usual

_LEAST_SHIFT = 0.05
# The runs decide only for a slowdown of this size, and only if the days' evidence is within _SLACK of enough.
_LEAST_BY_RUNS = 0.14
_SLACK = 3.5
# The log of the odds at which the last days are taken to be back at the old level.
_OVER = 5


class Evidence(NamedTuple):
    """The logs of the odds that a shift needs. Either is enough."""

    by_days: float
    by_runs: float


def cuts(runs: Runs, least: Evidence, usual: Usual) -> list[int]:
    """The places of the first run after each shift, up or down, for which there is enough evidence."""
    start = 0
    while len(runs) - start >= 2 * LEAST_RUNS:
        window = runs[start:]
        if (found := _best_cut(window, least, usual)) is not None:
            cut = start + found
            earlier, later = (cuts(side, least, usual) for side in (runs[:cut], runs[cut:]))
            return [*earlier, cut, *(cut + place for place in later)]
        if window.days < 20:
            break
        # Earlier ups and downs can hide a shift, so look again at the later half. A second look needs the days.
        least = least._replace(by_runs=np.inf)
        start += int(np.searchsorted(window.times_s, (window.times_s[0] + window.times_s[-1]) / 2))
    return []


def lasts(runs: Runs, cut: int) -> bool:
    """Whether the last days are still nearer to the new level than to the old."""
    found = fit(runs, cut)
    values = clipped(found)
    days, counts, means, variance = by_day(runs.times_s, cut, values, found)
    old, new = np.median(means[days < 0]), np.quantile(means[days >= 0], 0.5)
    luck = max(spread(means - np.where(days < 0, old, new)) ** 2 - float(np.median(variance / counts)), 0)
    odds = (((old + new) / 2 - means) * (new - old) / (variance / counts + luck + 0.02**2))[days >= 0]
    return bool(new > old and np.cumsum(odds[::-1]).max() < _OVER)


def _best_cut(runs: Runs, least: Evidence, usual: Usual) -> int | None:
    # The evidence stays well below half the squared score, so most series are done with before the costly steps.
    needed = np.sqrt(2 * (min(least) + 2))
    first = max(int(runs.times_s.searchsorted(runs.times_s[0] + LEAST_DAYS * DAY_S)), LEAST_RUNS)
    if len(runs) - first < LEAST_RUNS:
        return None
    errors = unexplained(runs)
    limit = 2 * max(spread(errors), errors.std() / 2)
    cut, score = _sharpest(errors.clip(-limit, limit), first)
    if score < needed / 2:
        return None
    for _ in range(2):
        found, guess = fit(runs, cut), cut
        cut, score = _sharpest(clipped(found), first)
        if score < needed or (cut == guess and abs(found.size) < _LEAST_SHIFT):
            return None
        if cut == guess:
            break
    by_days = shift_odds.by_days(runs, cut, usual.luck)
    if by_days >= least.by_days:
        return cut
    is_close = found.size > _LEAST_BY_RUNS and by_days >= least.by_runs - _SLACK
    return cut if is_close and shift_odds.by_runs(runs, cut, usual) >= least.by_runs else None


def _sharpest(values: Floats, first: int) -> tuple[int, float]:
    """The cut from `first` on whose sides' means differ by the most standard errors, and by how many."""
    before = np.arange(first, len(values) - LEAST_RUNS + 1)
    scores = np.cumsum(values - values.mean())[before - 1] ** 2 / (before * (1 - before / len(values)))
    best = int(scores.argmax())
    variance = max((values.var() * len(values) - scores[best]) / len(values), 1e-9)
    return int(before[best]), float(np.sqrt(scores[best] / variance))
