"""A model of a pool, and playing a record through it with something changed."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from .policy import Policy
from .record import Record
from .replay import Script
from .scenario import Scenario
from .steps import Floats, Steps
from .supply import AutoscaledPool, FixedPool, Scaler


class Outcome(NamedTuple):
    wait: Floats
    """Of each job."""
    paid_s: float
    """Slots times seconds, in covered time."""
    overrun_s: float
    """How long after the period's end the last job starts."""


@dataclass(frozen=True)
class Model:
    policy: Policy
    scaler: Scaler | None = None

    def play(self, record: Record, scenario: Scenario) -> Outcome:
        size = record.size if scenario.max_slots is None else Steps.constant(scenario.max_slots)
        pool = self._autoscaled(record, size, scenario, self.scaler) if self.scaler else self._fixed(record, size)
        played = Script(record.jobs, self.policy).play(pool, record.until)
        paid = pool.paid() if isinstance(pool, AutoscaledPool) else size
        return Outcome(played.wait, paid.total(record.covered), max(played.last_start_s - record.until, 0))

    def _fixed(self, record: Record, size: Steps) -> FixedPool:
        if record.up is not record.size and not record.scales_unseen:
            # The same share of the pool is down as was then.
            share_up = record.up.combined(record.size, lambda up, whole: np.minimum(up / np.maximum(whole, 1), 1))
            size = size.combined(share_up, lambda slots, share: np.round(slots * share))
        usable = Steps(size.times, np.maximum(size.values - self.policy.unusable, 0))
        return FixedPool(_lasting(record, usable, record.jobs.largest))

    def _autoscaled(self, record: Record, cap: Steps, scenario: Scenario, scaler: Scaler) -> AutoscaledPool:
        if scenario.boot_time_s is not None:
            scaler = _booting_in(scaler, scenario.boot_time_s)
        if scenario.warm is not None:
            scaler = replace(scaler, warm=scenario.warm)
        if scenario.spare is not None:
            scaler = replace(scaler, spare=scenario.spare)
        workers, now = record.workers, record.since
        had_come = np.where(workers.requested, workers.came < now, workers.came <= now)
        is_there = had_come & (now < workers.stopping) & (workers.ready < np.inf)
        least = np.ceil(record.jobs.largest / scaler.slots_each) * scaler.slots_each
        return AutoscaledPool(
            _lasting(record, cap, least), scaler, now, np.maximum(workers.ready[is_there], now).tolist()
        )


def typical_boot_s(scaler: Scaler) -> float:
    return float(np.median(np.array(scaler.boots.seconds)[scaler.boots.succeeded]))


def _booting_in(scaler: Scaler, boot_s: float) -> Scaler:
    """Boots vary as they did, around a new median."""
    if typical_s := typical_boot_s(scaler):
        return replace(scaler, boot_factor=boot_s / typical_s)
    return replace(scaler, boots=replace(scaler.boots, seconds=[boot_s] * len(scaler.boots.seconds)))


def _lasting(record: Record, slots: Steps, least: float) -> Steps:
    """The slots in the period. After it there are as many as usual, and enough for any job, so that a replay ends."""
    inside = (slots.times > record.since) & (slots.times < record.until)
    after = max(slots.quantile(record.covered, 0.5), slots.before(record.until), least)
    return Steps(
        np.array([-np.inf, *slots.times[inside], record.until]),
        np.array([slots.at(record.since), *slots.values[inside], after]),
    )
