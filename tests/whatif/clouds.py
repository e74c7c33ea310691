"""Simulated autoscalers, with workers that boot, claim jobs of one slot, linger and stop."""

import itertools
import math
import random
from dataclasses import dataclass

from .simulation import Simulation
from .workloads import HOUR_S


@dataclass(frozen=True)
class Scaling:
    boot_s: float = 180
    boot_spread: float = 0.2
    stop_s: float = 30
    linger_s: float = 300
    scan_s: float = 60
    scan_spread: float = 0
    warm: int = 0
    """The fewest workers."""
    spare: int = 0
    """Idle workers beyond the demand."""
    ratio: float = 1
    counts_booting: bool = True
    most_a_scan: float = math.inf
    utilisation: float = 1
    """It wants so many workers that this share of them is busy."""
    jobs_each: float = math.inf
    slots_each: int = 1
    poll_s: float = 0
    """How often an idle worker asks for a job. With 0, a job goes at once to the oldest worker that has room."""
    stops_at_scan: bool = False
    failing: float = 0
    by_priority: bool = False
    names_hosts: bool = True


@dataclass(eq=False)
class Machine:
    id: str
    came: float
    state: str = "booting"
    jobs: int = 0
    taken: int = 0
    idle_from: float = 0
    gone: float = math.inf


class Cloud(Simulation):
    def __init__(self, jobs, scaling, size):
        super().__init__(jobs, size)
        self.scaling, self.dice = scaling, random.Random(1)
        self.all, self.live, self.numbers = [], [], itertools.count()
        self.env.process(self._scan())
        if not scaling.poll_s:
            self.env.process(self._dispatch())

    def slot_hours(self, until):
        seconds = sum(max(min(machine.gone, until) - machine.came, 0) for machine in self.all)
        return seconds * self.scaling.slots_each / HOUR_S

    def _count(self, state):
        return sum(machine.state == state for machine in self.live)

    def _room(self, machine):
        is_usable = machine.state == "running" and machine.taken < self.scaling.jobs_each
        return self.scaling.slots_each - machine.jobs if is_usable else 0

    def _scan(self):
        scaling, each = self.scaling, self.scaling.slots_each
        while True:
            if scaling.stops_at_scan:
                for machine in self.live:
                    self._retire_if_idle(machine)
            booting, running = self._count("booting"), self._count("running")
            lacking = (len(self.queue) - sum(map(self._room, self.live))) / each
            wanted = math.ceil(lacking * scaling.ratio if lacking > 0 else lacking) + scaling.spare
            if scaling.utilisation < 1:
                wanted = self._desired() - running
            wanted = max(wanted - booting * scaling.counts_booting, scaling.warm - running - booting)
            for _ in range(min(wanted, self.size // each - len(self.live), scaling.most_a_scan)):
                machine = Machine(f"vm-{next(self.numbers)}", self.env.now)
                self.all.append(machine)
                self.live.append(machine)
                self.env.process(self._boot(machine))
            yield self.env.timeout(scaling.scan_s * (1 + self.dice.uniform(-1, 1) * scaling.scan_spread))

    def _desired(self):
        demand = len(self.queue) + sum(machine.jobs for machine in self.live)
        return math.ceil(demand / self.scaling.slots_each / self.scaling.utilisation)

    def _boot(self, machine):
        scaling = self.scaling
        self.note("worker", machine.id, state="requested", pool="main", slots=scaling.slots_each)
        yield self.env.timeout(scaling.boot_s * self.dice.lognormvariate(0, scaling.boot_spread))
        if self.dice.random() < scaling.failing:
            self._retire(machine)
            return
        machine.state = "running"
        self.note("worker", machine.id, state="running")
        self.env.process(self._rest(machine))
        while scaling.poll_s and machine.state == "running":
            self._claim(machine)
            yield self.env.timeout(scaling.poll_s * self.dice.uniform(0.8, 1.2))

    def _dispatch(self):
        while True:
            yield self.changed
            for machine in self.live:
                self._claim(machine)

    def _claim(self, machine):
        while self.queue and self._room(machine):
            job = max(self.queue, key=lambda job: job.priority) if self.scaling.by_priority else self.queue[0]
            self.queue.remove(job)
            machine.jobs, machine.taken = machine.jobs + 1, machine.taken + 1
            self.env.process(self._work(machine, job))

    def _work(self, machine, job):
        yield from self.execute(job, machine.id if self.scaling.names_hosts else None)
        machine.jobs -= 1
        if not machine.jobs and machine.taken >= self.scaling.jobs_each:
            self._retire(machine)
        else:
            yield from self._rest(machine)

    def _rest(self, machine):
        machine.idle_from = since = self.env.now
        self.wake()
        while not self.scaling.stops_at_scan and machine.state == "running" and machine.idle_from == since:
            yield self.env.timeout(self.scaling.linger_s)
            if machine.jobs:
                return
            self._retire_if_idle(machine)

    def _retire_if_idle(self, machine):
        scaling = self.scaling
        if machine.state != "running" or machine.jobs or self.env.now < machine.idle_from + scaling.linger_s - 1e-6:
            return
        idle = sum(other.state == "running" and not other.jobs for other in self.live)
        least = max(scaling.warm, self._desired() if scaling.utilisation < 1 else 0)
        if self._count("running") > least and idle > scaling.spare:
            self._retire(machine)

    def _retire(self, machine):
        machine.state = "stopping"
        self.note("worker", machine.id, state="stopping")
        self.env.process(self._stop(machine))

    def _stop(self, machine):
        yield self.env.timeout(self.scaling.stop_s)
        self.note("worker", machine.id, state="stopped")
        machine.gone = self.env.now
        self.live.remove(machine)
