"""One wait's forecast, or the reason why there is none. A single answer and the backtest both come from here."""

from __future__ import annotations

import math
from typing import Literal, NamedTuple

import numpy as np

from .neighbours import LEAST_EXAMPLES, Neighbours, Quantiles
from .past import SECOND_US, Past
from .situations import situations

Refusal = Literal["not_covered", "too_little_history", "too_large", "unknown_size", "passed_over"]

# The check of a forecast looks at up to this many of the recent jobs, evenly spread.
_CHECKED, _RECENT = 200, 1000


class Forecast(NamedTuple):
    size: int
    quantiles: Quantiles | None = None
    refused: Refusal | None = None
    beyond_waits: bool = False
    """Too few jobs have waited as long as this one, so it is compared with shorter waits."""


class Forecaster:
    """For the jobs of one window, each when it had waited `waited_us`. A job is its place in `waits`."""

    def __init__(self, past: Past, since_us: int, until_us: int, waited_us: int = 0) -> None:
        self.window, self._since_us = past.between(since_us, until_us), since_us
        self.waits = self.window.waits
        self._neighbours = Neighbours(situations(self.window, since_us, waited_us))

    def forecast(self, job: int) -> Forecast:
        seen, waits = self._neighbours.seen, self.waits
        size = int(seen.size[job])
        if not self.window.covered(seen.time_us[job]):
            return Forecast(size, refused="not_covered")
        if seen.size_is_stated[job] and max(waits.slots[job], 1) > size:
            return Forecast(size, refused="too_large")
        quantiles = self._neighbours.quantiles(job)
        found = Forecast(size, quantiles) if quantiles else self._from_shorter_waits(job, size)
        return Forecast(size, refused="unknown_size") if found.quantiles and waits.slots[job] > size else found

    def check(self, job: int) -> tuple[int, int]:
        """How many recent jobs were forecast in the same way, and how many of them started within their `p90`.

        A job counts once its `p90` has passed, whether or not it started sooner, and unless it left before that.
        """
        seen, waits = self._neighbours.seen, self.waits
        now_us, checked, held = seen.time_us[job], 0, 0
        recent = np.flatnonzero(seen.is_example[:job])[-_RECENT:].tolist()
        for earlier in recent[:: math.ceil(len(recent) / _CHECKED) or 1]:
            if quantiles := self._neighbours.quantiles(earlier):
                due_us = seen.time_us[earlier] + round(quantiles.p90_s * SECOND_US)
                left = waits.end_us[earlier] <= due_us
                if due_us <= now_us and (waits.served[earlier] or not left):
                    checked, held = checked + 1, held + int(left)
        return checked, held

    def _from_shorter_waits(self, job: int, size: int) -> Forecast:
        """Where hardly any job has waited as long, there is a figure only while the queue explains this wait."""
        seen, waits = self._neighbours.seen, self.waits
        served = waits.served & (waits.end_us <= seen.time_us[job])
        known = served & (waits.start_us >= self._since_us) & self.window.covered(waits.start_us)
        lengths_us = np.sort((waits.end_us - waits.start_us)[:job][known[:job]])
        if len(lengths_us) < LEAST_EXAMPLES:
            return Forecast(size, refused="too_little_history")
        if not seen.short_slots[job] or (served & (waits.start_us > waits.start_us[job])).any():
            return Forecast(size, refused="passed_over")
        shorter_us = int(lengths_us[-min(len(lengths_us), 5 * LEAST_EXAMPLES)])
        shorter = Neighbours(situations(self.window, self._since_us, shorter_us))
        quantiles = shorter.quantiles(job, self._neighbours)
        return Forecast(size, quantiles, None if quantiles else "too_little_history", beyond_waits=True)
