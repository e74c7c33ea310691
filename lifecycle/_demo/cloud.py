"""What the CI system's pools have in common: a queue, workers that claim from it, and an autoscaler."""

from __future__ import annotations

import heapq
import itertools
import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Unpack

import simpy

from lifecycle._emit.handles import Fields, Job, Worker

from .day import MINUTE_S, Day, Process

_SCALE_EVERY_S = MINUTE_S
_REPORT_EVERY_S = 10 * MINUTE_S


@dataclass
class Task:
    job: Job
    run_s: float
    done: simpy.Event
    void_from_s: float = math.inf
    """From when no worker will run it: it is cancelled, or past its deadline."""
    claimed: bool = False


class CloudPool:
    """A subclass says how a machine comes and goes, in `_machine`."""

    scaling_ratio = 1.0
    """The autoscaler keeps this many machines on their way for each job that the queue counts."""

    def __init__(self, day: Day, name: str, max_slots: int) -> None:
        self.day, self.name, self.max_slots = day, name, max_slots
        self.tracer = day.tracer("ci")
        self.dice = day.dice(f"{name} machines")
        self.notes = self.tracer.pool(name).max_slots(max_slots, at=day.now)
        # Only a claim takes an entry out, so one that is void still counts until a worker comes upon it.
        self.queue: list[tuple[int, int, Task]] = []
        self.booting = 0
        self._live = 0
        self._entries, self._machines = itertools.count(), itertools.count(1)
        self._arrival = day.env.event()
        day.start(self._autoscale())
        day.start(self._report_pending())

    def submit(self, id_: str, run_s: float, priority: int = 0, **fields: Unpack[Fields]) -> Task:
        """A new job. The lowest `priority` goes first."""
        return self.enqueue(self.tracer.job(id_, pool=self.name), run_s, priority, **fields)

    def enqueue(self, job: Job, run_s: float, priority: int = 0, **fields: Unpack[Fields]) -> Task:
        fields["at"] = self.day.now
        task = Task(job.queued(**fields), run_s, self.day.env.event())
        heapq.heappush(self.queue, (priority, next(self._entries), task))
        self._arrival.succeed()
        self._arrival = self.day.env.event()
        return task

    def request(self, attrs: Mapping[str, str]) -> Worker:
        worker = self.tracer.worker(f"{self.name}-{next(self._machines)}", pool=self.name, attrs=attrs)
        return worker.requested(at=self.day.now)

    def boot(self, worker: Worker, median_s: float) -> Process:
        yield self.day.sleep(self.dice.about(median_s))
        worker.running(at=self.day.now)
        self.booting -= 1

    def work(self, worker: Worker, idle_timeout_s: float, max_jobs: float = math.inf) -> Process:
        """Run jobs until there has been none for a while, or the worker has run its share."""
        day, jobs = self.day, 0
        while jobs < max_jobs:
            timeout = day.sleep(idle_timeout_s)
            while (task := self._claim()) is None:
                if timeout.processed:
                    return
                yield self._arrival | timeout
            task.job.assigned(host=worker.id, at=day.now)
            yield day.sleep(self.dice.about(20))
            task.job.running(at=day.now)
            yield day.sleep(task.run_s)
            task.job.completed(outcome="failure" if self.dice.chance(0.04) else "success", at=day.now)
            task.done.succeed()
            jobs += 1

    def shut_down(self, worker: Worker) -> Process:
        worker.stopping(at=self.day.now)
        yield self.day.sleep(self.dice.about(45))
        worker.stopped(at=self.day.now)

    def _machine(self) -> Process:
        """One machine's life. It counts as `booting` until this says otherwise, and toward the cap until this ends."""
        raise NotImplementedError

    def _claim(self) -> Task | None:
        while self.queue:
            task = heapq.heappop(self.queue)[-1]
            if self.day.env.now < task.void_from_s:
                task.claimed = True
                return task
        return None

    def _autoscale(self) -> Process:
        while True:
            yield self.day.sleep(_SCALE_EVERY_S)
            wanted = math.ceil(len(self.queue) * self.scaling_ratio) - self.booting
            for _ in range(min(wanted, self.max_slots - self._live)):
                self.booting += 1
                self._live += 1
                self.day.start(self._hold_room())

    def _hold_room(self) -> Process:
        yield from self._machine()
        self._live -= 1

    def _report_pending(self) -> Process:
        yield self.day.sleep(_REPORT_EVERY_S - 1)
        while True:
            self.notes.reported_pending(len(self.queue), at=self.day.now)
            yield self.day.sleep(_REPORT_EVERY_S)
