"""Learning how a pool behaves. The record suggests values for each setting, and replays choose among them."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from .learn_queue import curfews, delays_s, handovers_s, limits, pauses, unusable
from .learn_scaler import Choices, scaler_choices
from .model import Model, Outcome
from .policy import ORDERS, FairShare, Policy
from .record import Jobs, Record
from .scenario import Scenario

_SAMPLE_JOBS = 4000
# A setting is changed only if that takes this share off the error, so that chance does not add rules.
_LEAST_GAIN = 0.03
# A model with more than this many times the best one's error is no rival to it.
_RIVAL = 1.5
# Below this error there is nothing left to learn.
_EXACT = 0.003
_HALF_LIVES_S = (3600, 86400, 7 * 86400)
# The mean counts for little, since an order that starves some jobs can match it by chance.
_MEAN_WEIGHT = 0.1


def learn(record: Record, most: int) -> list[Model]:
    """The model that fits best, then the rivals that fit about as well."""
    search = _Search(_busiest(record))
    delays, handovers, quotas = delays_s(record), handovers_s(record), limits(record)
    policy = Policy(limit=quotas[0], delay_s=delays[0], handover_s=handovers[0])
    scaler, scaler_settings = scaler_choices(record) if record.is_autoscaled else (None, [])
    search.consider([Model(policy, scaler)], least_gain=0)
    orders, fills = _orders(search.record.jobs), _fills(record)
    policy_settings: Choices = [
        [{"limit": limit} for limit in quotas] + [{"unusable": slots} for slots in unusable(record)],
        [{"pauses": one} for one in ((), pauses(record, delays[0]))],
        [{"delay_s": delay_s, "handover_s": handover_s} for delay_s in delays for handover_s in {*handovers, delay_s}],
        [{"curfew": curfew} for curfew in (None, *curfews(record))],
        [{"fill": fill} for fill in fills],
        orders,
        # The right order can look wrong while the wrong jobs may pass, so the two are also tried together.
        [order | {"fill": fill} for order in orders for fill in fills[:2]],
    ]
    for _ in range(2):
        for choices in scaler_settings:
            search.vary("scaler", choices)
        for choices in policy_settings:
            search.vary("policy", choices)
    if search.best.policy.order != "arrival":
        long_s = float(np.quantile(search.record.jobs.wait, 0.9))
        search.vary("policy", [{"ageing_s": long_s * factor} for factor in (0.5, 2)])
    return list(search.finalists())[:most]


def error(record: Record, outcome: Outcome) -> float:
    """From 0 up: how far a replay is from the record, job by job, in the mean, and in what is paid for."""
    timed = record.jobs.timed
    recorded, replayed = record.jobs.wait[timed], outcome.wait[timed]
    found = apart(np.sqrt(recorded), np.sqrt(replayed)) + apart(recorded.sum(), replayed.sum()) * _MEAN_WEIGHT
    return found + (apart(record.live.total(record.covered), outcome.paid_s) if record.is_autoscaled else 0)


def apart(one: Any, other: Any) -> float:
    return float(np.abs(one - other).sum() / max((one + other).sum() if np.ndim(one) else one + other, 1e-9))


class _Search:
    def __init__(self, record: Record) -> None:
        self.record = record
        self.best = Model(Policy())
        self._best_error = math.inf
        self._errors: dict[Model, float] = {}

    def vary(self, part: str, choices: Iterable[dict[str, Any]]) -> None:
        if self._best_error < _EXACT:
            return
        settings = getattr(self.best, part)
        self.consider([replace(self.best, **{part: replace(settings, **choice)}) for choice in choices], _LEAST_GAIN)

    def consider(self, models: list[Model], least_gain: float) -> None:
        for model in models:
            if model not in self._errors:
                self._errors[model] = error(self.record, model.play(self.record, Scenario()))
        best = min(models, key=self._errors.__getitem__, default=None)
        if best and self._errors[best] < self._best_error * (1 - least_gain):
            self.best, self._best_error = best, self._errors[best]

    def finalists(self) -> Iterator[Model]:
        seen: set[object] = set()
        for model in [self.best, *sorted(self._errors, key=self._errors.__getitem__)]:
            # Most settings that make no difference to the record make none to a forecast. A limit does.
            mark = self._errors[model], model.policy.limit
            # One that differs only in its delays would say the same again.
            rules = replace(model, policy=replace(model.policy, delay_s=0, handover_s=0))
            if seen.isdisjoint((mark, rules)) and self._errors[model] <= _RIVAL * self._best_error:
                seen.update((mark, rules))
                yield model


def _busiest(record: Record) -> Record:
    """The stretch of a long record in which jobs waited most."""
    jobs = record.jobs.take(np.flatnonzero(record.jobs.timed))
    if len(jobs) <= _SAMPLE_JOBS:
        return record
    waited = np.sqrt(jobs.wait).cumsum()
    first = int(np.argmax(waited[_SAMPLE_JOBS:] - waited[:-_SAMPLE_JOBS]))
    return record.within(jobs.ready[first], jobs.ready[first + _SAMPLE_JOBS] + 1)


def _fills(record: Record) -> list[str]:
    if not np.ptp(record.jobs.slots):
        return []
    return ["backfill", "any", "none", *(["backfill_exact"] if record.jobs.time_limit.any() else [])]


def _orders(jobs: Jobs) -> list[dict[str, Any]]:
    orders = [order for order, keys in ORDERS.items() if order == "arrival" or np.ptp(keys(jobs))]
    shares = [
        FairShare(owner, half_life_s)
        for owner in ("user", "account")
        for half_life_s in _HALF_LIVES_S
        if np.ptp(getattr(jobs, owner))
    ]
    return [
        *({"order": order, "fair_share": None} for order in orders),
        *({"order": "arrival", "fair_share": share} for share in shares),
    ]
