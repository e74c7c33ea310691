"""Choosing the sizes to try."""

from __future__ import annotations

import math
from bisect import bisect_left

from .forecast import Forecast, Forecaster
from .refusals import before_replay, forecast_or_refusal
from .scenario import Scenario, Target

_AROUND = (0.8, 0.9, 1.1, 1.25, 1.5)
_BELOW = (0.5, 0.65, 0.8, 0.9, 1)


def sensible_sizes(forecaster: Forecaster) -> list[int]:
    """Around the recorded size, or for a pool that was never full, up to the most that it used."""
    record, step = forecaster.record, _step(forecaster)
    size, used = record.last_size, _most_used(forecaster)
    wanted = [size * factor for factor in _AROUND] if used >= size else [used * factor for factor in _BELOW]
    sizes = {max(round(one / step), 1) * step for one in wanted} - {size}
    possible = [one for one in sorted(sizes) if not before_replay(forecaster, Scenario(one))]
    return possible or [max(size + step, 2 * size)]


def ample_size(forecaster: Forecaster, scenario: Scenario) -> int:
    """A size that holds no job back."""
    record, step = forecaster.loaded(scenario.load), _step(forecaster)
    kept = ((scenario.warm or 0) + (scenario.spare or 0)) * step
    return math.ceil((2 * max(record.demand.values.max(), record.last_size) + kept) / step) * step


def smallest_size(forecaster: Forecaster, scenario: Scenario, target: Target, bound: str = "value") -> int | None:
    """At which the estimate, or with `bound` the `high` end of its range, meets the target."""

    def meets(size: int) -> bool:
        found = forecast_or_refusal(forecaster, scenario._replace(max_slots=size))
        return isinstance(found, Forecast) and getattr(getattr(found, target.figure), bound) <= target.seconds

    step = _step(forecaster)
    sizes = range(step, ample_size(forecaster, scenario) + 1, step)
    return sizes[bisect_left(sizes, True, hi=len(sizes) - 1, key=meets)] if meets(sizes[-1]) else None


def _step(forecaster: Forecaster) -> int:
    scaler = forecaster.models[0].scaler
    return int(scaler.slots_each) if scaler else 1


def _most_used(forecaster: Forecaster) -> float:
    record = forecaster.record
    wanted = record.held.combined(record.queued, lambda held, queued: held + queued)
    return max(one.quantile(record.covered, 1) for one in (wanted, record.live if record.is_autoscaled else wanted))
