"""A count that changes over time, such as the slots that jobs hold."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

Floats = NDArray[np.float64]
Indices = NDArray[np.intp]
Mask = NDArray[np.bool_]


class Steps(NamedTuple):
    """`values[i]` holds from `times[i]` until the next. The first time is minus infinity."""

    times: Floats
    values: Floats

    @classmethod
    def constant(cls, value: float) -> Steps:
        return cls(np.array([-np.inf]), np.array([float(value)]))

    @classmethod
    def of(cls, starts: Floats, ends: Floats, amounts: ArrayLike = 1.0) -> Steps:
        """The sum of the amounts, each from its start until its end."""
        amounts = np.where(starts < ends, amounts, 0.0)
        times, places = np.unique(np.concatenate([[-np.inf], starts, ends]), return_inverse=True)
        values = np.bincount(places, np.concatenate([[0.0], amounts, -amounts])).cumsum()
        return cls(times[times < np.inf], values[times < np.inf])

    def at(self, times: ArrayLike) -> Floats:
        return np.asarray(self.values[np.searchsorted(self.times, times, "right") - 1])

    def before(self, times: ArrayLike) -> Floats:
        return np.asarray(self.values[np.searchsorted(self.times, times, "left") - 1])

    def combined(self, other: Steps, how: Callable[[Floats, Floats], ArrayLike]) -> Steps:
        times = np.union1d(self.times, other.times)
        return Steps(times, np.asarray(how(self.at(times), other.at(times)), np.float64))

    def spells(self, covered: Steps) -> tuple[Floats, Floats]:
        """Each value that it has where `covered` is 1, and for how many seconds."""
        times = np.union1d(self.times, covered.times)
        inside = np.flatnonzero(covered.at(times))
        return self.at(times[inside]), times[inside + 1] - times[inside]

    def total(self, covered: Steps) -> float:
        """Its values times their seconds."""
        values, seconds = self.spells(covered)
        return float((values * seconds).sum())

    def quantile(self, covered: Steps, share: float) -> float:
        """The value that it stays at or below for this share of the time."""
        values, seconds = self.spells(covered)
        order = np.argsort(values)
        passed = seconds[order].cumsum()
        return float(values[order][np.searchsorted(passed, share * passed[-1])])
