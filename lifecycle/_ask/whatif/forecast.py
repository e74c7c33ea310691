"""From replays to a forecast. A replay is never quite right, so only the change in it is applied to the record."""

from __future__ import annotations

import functools
import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from lifecycle._base.forks import on_several_cores

from .learn import apart, learn
from .load import with_load
from .model import Model, Outcome
from .record import Record
from .scenario import Scenario

# Up to three models are played, as long as together they have no more jobs than this.
_JOBS_FOR_ALL_MODELS = 150_000
# A shorter replay is not worth a copy of the process.
_JOBS_FOR_CORES = 20_000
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


class _Replay(NamedTuple):
    figures: Figures
    overrun_s: float
    misfit: float


class Forecaster:
    def __init__(self, record: Record) -> None:
        self.record = record
        self.models = learn(record, most=min(max(_JOBS_FOR_ALL_MODELS // len(record.jobs), 1), 3))
        self.recorded = recorded_figures(record)
        self.loaded = functools.lru_cache(1)(self._loaded)
        self._replays: dict[tuple[Model, Scenario], _Replay] = {}

    @property
    def replayed(self) -> Figures:
        return self._replays_of(Scenario())[0].figures

    @property
    def misfit(self) -> float:
        """From 0, where the replay gives each job its recorded wait, to 1."""
        return self._replays_of(Scenario())[0].misfit

    def replay(self, scenarios: Iterable[Scenario]) -> None:
        """Asking for several at once is quicker than one forecast after another. The pool must fit every job."""
        wanted = dict.fromkeys((model, one) for one in (Scenario(), *scenarios) for model in self.models)
        missing = [key for key in wanted if key not in self._replays]
        works = [functools.partial(self._play, *key) for key in missing]
        found = on_several_cores(works) if len(self.record.jobs) >= _JOBS_FOR_CORES else (work() for work in works)
        self._replays.update(zip(missing, found, strict=True))

    def forecast(self, scenario: Scenario) -> Forecast:
        new, same = self._replays_of(scenario), self._replays_of(Scenario())
        mean, p90, hours = (
            estimate(
                self.recorded[place],
                [(before.figures[place], after.figures[place]) for before, after in zip(same, new, strict=True)],
                self.misfit,
                margins,
            )
            for place, margins in enumerate((1, _P90_MARGINS, 0))
        )
        slot_hours = hours.value if self.record.is_autoscaled else new[0].figures.slot_hours
        return Forecast(mean, p90, slot_hours, new[0].overrun_s - same[0].overrun_s)

    def least_mean(self, ample_size: int) -> float:
        """The mean wait in a pool that is never full. It has no long backlogs, so parts of a long record will do."""
        record, model = self.record, self.models[0]
        ready = record.jobs.ready[record.jobs.counted]
        if len(ready) <= 2 * _PARTS * _JOBS_A_PART:
            return self.forecast(Scenario(ample_size)).mean.value
        firsts = np.linspace(0, len(ready) - _JOBS_A_PART - 1, _PARTS).astype(int)
        parts = record.within(ready[firsts], ready[firsts + _JOBS_A_PART] + 1)
        new = Figures.of(parts, model.play(parts, Scenario(ample_size)))
        return estimate(self.recorded.mean, [(self.replayed.mean, new.mean)], self.misfit, 0).value

    def _loaded(self, load: float | None) -> Record:
        return self.record if load is None else with_load(self.record, load)

    def _replays_of(self, scenario: Scenario) -> list[_Replay]:
        self.replay([scenario])
        return [self._replays[model, scenario] for model in self.models]

    def _play(self, model: Model, scenario: Scenario) -> _Replay:
        record = self.loaded(scenario.load)
        outcome = model.play(record, scenario)
        waits, replayed = record.jobs.wait[record.jobs.counted], outcome.wait[record.jobs.counted]
        return _Replay(Figures.of(record, outcome), outcome.overrun_s, apart(waits, replayed))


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
