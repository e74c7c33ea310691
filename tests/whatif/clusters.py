"""Simulated schedulers of a fixed cluster."""

import math
import random
from collections import Counter
from dataclasses import dataclass

from .simulation import Simulation
from .workloads import DAY_S, HOUR_S


@dataclass(frozen=True)
class Rules:
    order: str = "fifo"
    """A method of Cluster."""
    reservations: float = 1
    """How many jobs that do not fit are promised a start. With 0, whatever fits starts."""
    strict: bool = False
    """No job passes one that does not fit."""
    tick_s: float = 0
    user_slots: float = math.inf
    user_jobs: float = math.inf
    starts_a_pass: float = math.inf
    cleanup_s: float = 0
    """How long slots stay taken after a job, which the record does not show."""
    maintenance_s: float = 0
    """Each week ends with this long in which no job may start."""
    wide_at_night: bool = False
    """Jobs of over 16 slots start only from 18:00 to 06:00."""
    kept_for_small: int = 0
    """Slots that jobs of over 4 slots must leave free."""


class Cluster(Simulation):
    def __init__(self, jobs, rules, size):
        super().__init__(jobs, size)
        self.rules, self.running, self.dice = rules, {}, random.Random(1)
        self.usage, self.decayed_at = Counter(), 0
        self.env.process(self._schedule())

    def slot_hours(self, until):
        return self.size * until / HOUR_S

    def fifo(self, job):
        return 0

    def priority(self, job):
        return -job.priority

    def widest(self, job):
        return -job.slots

    def shortest(self, job):
        return job.limit or job.run

    def fair_share(self, job):
        return self.usage[job.user]

    def lottery(self, job):
        return self.dice.random()

    def expansion(self, job):
        return -(self.env.now - self.queued_at[job]) / (job.limit or job.run)

    def fewest_running(self, job):
        return sum(other.slots for other in self.running if other.user == job.user)

    def aged_priority(self, job):
        return self.queued_at[job] - 2 * HOUR_S * job.priority

    def least_work(self, job):
        return job.slots * (job.limit or job.run)

    def multifactor(self, job):
        age = min((self.env.now - self.queued_at[job]) / DAY_S, 1)
        share = 2 ** (-8 * self.usage[job.user] / (self.usage.total() or 1))
        return -(2 * age + 2 * share + job.slots / self.size + job.priority / 4)

    def _schedule(self):
        env, tick_s = self.env, self.rules.tick_s
        while True:
            if not self.queue or not tick_s:
                yield self.changed
            yield env.timeout(tick_s - env.now % tick_s if tick_s else 0)
            self._charge()
            if self.size > sum(job.slots for job in self.running):
                self._pass()

    def _charge(self):
        elapsed_s, self.decayed_at = self.env.now - self.decayed_at, self.env.now
        for user in self.usage:
            self.usage[user] *= 0.5 ** (elapsed_s / (3 * DAY_S))
        for job in self.running:
            self.usage[job.user] += job.slots * elapsed_s

    def _pass(self):
        rules, now = self.rules, self.env.now
        free = self.size - sum(job.slots for job in self.running)
        # The changes in the number of free slots that are planned.
        plan = Counter({now: free})
        for job, began in self.running.items():
            plan[max(began + (job.limit or job.run) + rules.cleanup_s, now + 1)] += job.slots
        promised = starts = 0
        for job in sorted(self.queue, key=getattr(self, rules.order)):
            may_promise = promised < rules.reservations
            if not free or starts >= rules.starts_a_pass:
                return
            if (job.slots > free and not may_promise and not rules.strict) or not self._is_allowed(job):
                continue
            length_s = (job.limit or job.run) + rules.cleanup_s
            begin = _earliest(plan, job.slots, length_s)
            if begin == now:
                self.queue.remove(job)
                self.running[job] = now
                self.env.process(self._hold(job))
                free, starts = free - job.slots, starts + 1
            elif rules.strict:
                return
            elif may_promise:
                promised += 1
            else:
                continue
            plan[begin] -= job.slots
            plan[begin + length_s] += job.slots

    def _is_allowed(self, job):
        rules, now = self.rules, self.env.now
        if now % (7 * DAY_S) > 7 * DAY_S - rules.maintenance_s:
            return False
        if rules.wide_at_night and job.slots > 16 and 6 * HOUR_S <= now % DAY_S < 18 * HOUR_S:
            return False
        held_by_large = sum(other.slots for other in self.running if other.slots > 4)
        if (
            rules.kept_for_small
            and job.slots > 4
            and held_by_large
            and held_by_large + job.slots > self.size - rules.kept_for_small
        ):
            return False
        own = [other.slots for other in self.running if other.user == job.user]
        return not own or (len(own) < rules.user_jobs and sum(own) + job.slots <= rules.user_slots)

    def _hold(self, job):
        yield from self.execute(job)
        yield self.env.timeout(self.rules.cleanup_s)
        del self.running[job]
        self.wake()


def _earliest(plan, slots, length_s):
    free, begin = 0, None
    for time in sorted(plan):
        if begin is not None and time >= begin + length_s:
            break
        free += plan[time]
        begin = None if free < slots else time if begin is None else begin
    return begin
