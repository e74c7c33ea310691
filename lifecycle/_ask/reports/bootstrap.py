"""Confidence intervals for a difference in percentiles, where samples close in time are not independent."""

from __future__ import annotations

from collections.abc import Sequence
from statistics import NormalDist
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

LEAST_SAMPLES = 30
LEAST_BLOCKS = 6

# Few and long, so that a whole backlog tends to fall within one. Student's t makes up for their small number.
_BLOCKS = 12
_DRAWS = 2000
_RANKS = 1000
_SEED = 0
# A table holds many intervals, so each is at 99%: the two-sided points of the normal, and of t by number of blocks.
_Z = 2.576
_T = {6: 4.032, 7: 3.707, 8: 3.499, 9: 3.355, 10: 3.250, 11: 3.169, 12: 3.106}
_MOST_CORRELATION = 0.8

_Floats = NDArray[np.float64]
_normal = NormalDist().inv_cdf


class Sample(NamedTuple):
    starts_s: Sequence[float]
    lengths_s: Sequence[float]


def percentile(sample: Sample, level: float) -> float | None:
    return round(float(np.quantile(sample.lengths_s, level)), 6) if len(sample.lengths_s) else None


def interval(before: Sample, after: Sample, level: float, among: int = 1) -> tuple[float, float] | None:
    """For the percentile after, less that before. None where either side has too few samples or blocks.

    As one `among` several comparisons it is wider, by Bonferroni's rule, or one of them would differ by chance.
    """
    random = np.random.default_rng(_SEED)
    errors = [_errors(sample, level, random) for sample in (before, after)]
    if errors[0] is None or errors[1] is None:
        return None
    difference = np.quantile(after.lengths_s, level) - np.quantile(before.lengths_s, level)
    low, high = np.quantile(errors[1] - errors[0], [0.005, 0.995]) * _normal(0.005 / among) / _normal(0.005)
    return round(float(difference + min(low, 0)), 6), round(float(difference + max(high, 0)), 6)


def _errors(sample: Sample, level: float, random: np.random.Generator) -> _Floats | None:
    """How far the percentile moves in each draw of blocks."""
    if len(sample.lengths_s) < LEAST_SAMPLES:
        return None
    order = np.lexsort((sample.starts_s, sample.lengths_s))
    starts, lengths = np.asarray(sample.starts_s)[order], np.asarray(sample.lengths_s, dtype=float)[order]
    block = np.minimum((starts - starts.min()) / (np.ptp(starts) or 1) * _BLOCKS, _BLOCKS - 1).astype(int)
    filled = np.unique(block)
    blocks = len(filled)
    if blocks < LEAST_BLOCKS:
        return None
    # How many samples of each block lie at or below each of some ranks. A draw is then a weighted sum of these rows.
    ranks = np.unique(np.linspace(0, len(lengths) - 1, _RANKS).round().astype(int))
    below = np.array([np.cumsum(block == number)[ranks] for number in filled], dtype=float)
    weights = np.vstack([np.ones(blocks), random.multinomial(blocks, np.full(blocks, 1 / blocks), _DRAWS)])
    drawn = lengths[ranks[_reaching(weights, below, level)]]
    alike = _likeness(below)
    widening = _T[blocks] / _Z * np.sqrt(blocks / (blocks - 1) * (1 + alike) / (1 - alike))
    errors: _Floats = (drawn[1:] - drawn[0]) * widening
    return errors


def _reaching(weights: _Floats, below: _Floats, level: float) -> NDArray[np.int64]:
    """For each draw, the first rank at which it has this share of its samples. A bisection, of all draws at once."""
    wanted = level * (weights @ below[:, -1])
    low, high = np.zeros(len(weights), dtype=np.int64), np.full(len(weights), below.shape[1] - 1)
    while (low < high).any():
        middle = (low + high) // 2
        short = np.einsum("db,db->d", weights, below.T[middle]) < wanted
        low, high = np.where(short, middle + 1, low), np.where(short, high, middle)
    return low


def _likeness(below: _Floats) -> float:
    """The correlation of neighbouring blocks' rank sums. A backlog that outlasts a block makes them alike."""
    blocks, sums, sizes = len(below), below.sum(axis=1), below[:, -1]
    excess = sums - sizes * sums.sum() / sizes.sum()
    seen = excess[1:] @ excess[:-1] / (excess @ excess or 1)
    # So short a series understates it, by about (1 + 3r) / blocks.
    return float(np.clip((blocks * seen + 1) / (blocks - 3), 0, _MOST_CORRELATION))
