"""From replays to a forecast. A replay is never quite right, so only the change in it is applied to the record."""

from __future__ import annotations

import functools
import math
from typing import NamedTuple

import numpy as np

from .learn import learn
from .load import with_load
from .model import Model, Outcome
from .record import Record
from .replay import Script
from .scenario import Scenario

# Up to three models are played, as long as together they have no more jobs than this.
_JOBS_FOR_ALL_MODELS = 150_000
# The range reaches beyond the models' answers by these shares of the change: always, and for each unit of misfit.
_MARGIN, _MARGIN_PER_MISFIT = 0.08, 0.35
# And by this share of the answer, since one job that starts a little earlier can change the order of many.
_CHANCE, _CHANCE_PER_MISFIT = 0.04, 0.15
# A percentile depends on the order of service more than the mean does, so its margins are this many times as wide.
_P90_MARGINS = 2
_PARTS, _JOBS_A_PART = 10, 1500


class Figures(NamedTuple):
    mean: float
    p90: float
    slot_hours: float

    @classmethod
    def of(cls, record: Record, outcome: Outcome) -> Figures:
        waits = outcome.wait[record.jobs.counted]
        return cls(float(waits.mean()), float(np.quantile(waits, 0.9)), outcome.paid_s / 3600)


class Estimate(NamedTuple):
    value: float
    low: float
    high: float


class Forecast(NamedTuple):
    mean: Estimate
    p90: Estimate
    slot_hours: float
    overrun_s: float
    """How much longer than with nothing changed the queue lasts past the period's end."""


class Forecaster:
    def __init__(self, record: Record) -> None:
        self.record = record
        self.models = learn(record, most=min(max(_JOBS_FOR_ALL_MODELS // len(record.jobs), 1), 3))
        self.loaded = functools.lru_cache(1)(self._loaded)
        self._script = functools.lru_cache(len(self.models))(self._new_script)
        self.forecast = functools.cache(self._forecast)
        self._same = [self._play(model, Scenario()) for model in self.models]
        self.recorded = recorded_figures(record)
        self.replayed = Figures.of(record, self._same[0])
        waits, replayed = record.jobs.wait[record.jobs.counted], self._same[0].wait[record.jobs.counted]
        self.misfit = float(np.abs(waits - replayed).sum() / max((waits + replayed).sum(), 1e-9))
        """From 0, where the replay gives each job its recorded wait, to 1."""

    def least_mean(self, ample_size: int) -> float:
        """The mean wait in a pool that is never full. It has no long backlogs, so parts of a long record will do."""
        record, model = self.record, self.models[0]
        ready = record.jobs.ready[record.jobs.counted]
        if len(ready) <= 2 * _PARTS * _JOBS_A_PART:
            return self.forecast(Scenario(ample_size)).mean.value
        firsts = np.linspace(0, len(ready) - _JOBS_A_PART - 1, _PARTS).astype(int)
        parts = record.within(ready[firsts], ready[firsts + _JOBS_A_PART] + 1)
        new = Figures.of(parts, model.play(parts, Script(parts.jobs, model.policy), Scenario(ample_size)))
        return estimate(self.recorded.mean, [(self.replayed.mean, new.mean)], self.misfit, 0).value

    def _loaded(self, load: float | None) -> Record:
        return self.record if load is None else with_load(self.record, load)

    def _new_script(self, model: Model, load: float | None) -> Script:
        return Script(self.loaded(load).jobs, model.policy)

    def _play(self, model: Model, scenario: Scenario) -> Outcome:
        return model.play(self.loaded(scenario.load), self._script(model, scenario.load), scenario)

    def _forecast(self, scenario: Scenario) -> Forecast:
        outcomes = [self._play(model, scenario) for model in self.models]
        same = [Figures.of(self.record, outcome) for outcome in self._same]
        new = [Figures.of(self.loaded(scenario.load), outcome) for outcome in outcomes]
        mean, p90, hours = (
            estimate(recorded, list(zip(before, after, strict=True)), self.misfit, margins)
            for recorded, before, after, margins in zip(
                self.recorded, zip(*same, strict=True), zip(*new, strict=True), (1, _P90_MARGINS, 0), strict=True
            )
        )
        slot_hours = hours.value if self.record.is_autoscaled else new[0].slot_hours
        return Forecast(mean, p90, slot_hours, outcomes[0].overrun_s - self._same[0].overrun_s)


def recorded_figures(record: Record) -> Figures:
    paid = record.live if record.is_autoscaled else record.size
    return Figures.of(record, Outcome(record.jobs.wait, paid.total(record.covered), 0))


def estimate(recorded: float, replays: list[tuple[float, float]], misfit: float, margins: float) -> Estimate:
    """`replays` has each model's figure with nothing changed, and with the change."""
    values, bounds = [], []
    for same, new in replays:
        explained = min(same / recorded, 1) if recorded else 1
        values.append(_anchored(recorded, same, new, explained))
        bounds += [_anchored(recorded, same, new, power) for power in (explained**2 / 2, min(explained * 2, 1))]
    value = float(np.mean(values))
    change = abs(math.log(value / recorded)) if value and recorded else 0
    share = (_MARGIN + _MARGIN_PER_MISFIT * misfit) * min(change, 2) + _CHANCE + _CHANCE_PER_MISFIT * misfit
    margin = math.exp(share * margins)
    return Estimate(value, min(*values, *bounds) / margin, max(*values, *bounds) * margin)


def _anchored(recorded: float, same: float, new: float, power: float) -> float:
    """What the model leaves unexplained stays as it is where `power` is 0, and changes in step with the rest at 1."""
    if not same:
        return recorded + new
    if recorded < same:
        # Taking the model's excess off could leave less than nothing.
        return max(new + (recorded - same) * (new / same) ** (power if new > same else 1), 0)
    return new + (recorded - same) * float((new / same) ** power)
