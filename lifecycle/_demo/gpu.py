"""The GPU pool. A bad image makes workers that claim nothing, so the queue goes on counting cancelled jobs."""

from __future__ import annotations

import itertools
from datetime import timedelta

from .cloud import CloudPool, Task
from .day import HOUR_S, MINUTE_S, Cause, Day, Process

CANCEL_HOUR = 20

_NEW_IMAGE_HOUR = 17.5
_BIG_PUSH_HOUR = 19
_BIG_PUSH_JOBS = 2400
_DEADLINE_S = 3 * HOUR_S
_REFUSE_PUSHES_FROM = 1000
_IDLE_TIMEOUT_S = 5 * MINUTE_S


class GpuPool(CloudPool):
    def __init__(self, day: Day) -> None:
        super().__init__(day, "gpu", max_slots=50)
        self._load = day.dice("gpu load")
        self._image = "v41"
        day.start(self._small_pushes())
        day.start(self._bad_afternoon())

    def _push(self, group: str, jobs: int) -> list[Task]:
        deadline = self.day.now + timedelta(seconds=_DEADLINE_S)
        tasks = []
        for number in range(1, jobs + 1):
            run_s = self._load.about(12 * MINUTE_S)
            tasks.append(self.submit(f"{group}.{number}", run_s, name="render-test", group_id=group, deadline=deadline))
            tasks[-1].void_from_s = self.day.env.now + _DEADLINE_S
        return tasks

    def _small_pushes(self) -> Process:
        for number in itertools.count(1):
            yield self.day.sleep(self._load.uniform(35, 55) * MINUTE_S)
            if len(self.queue) < _REFUSE_PUSHES_FROM:
                self._push(f"gfx-{number}", self._load.randint(4, 10))

    def _bad_afternoon(self) -> Process:
        day = self.day
        yield day.until(_NEW_IMAGE_HOUR)
        self._image = "v42"
        self.notes.change(f"worker image {self._image}", at=day.now)
        yield day.until(_BIG_PUSH_HOUR)
        tasks = self._push("try-all", _BIG_PUSH_JOBS)
        yield day.until(CANCEL_HOUR)
        for task in tasks:
            if not task.claimed:
                task.void_from_s = day.env.now
                task.job.killed(reason="cancelled by its author", at=day.now)

    def _machine(self) -> Process:
        broken = self._image == "v42" and Cause.BROKEN_WORKERS in self.day.causes
        worker = self.request({"image": self._image})
        yield from self.boot(worker, 4 * MINUTE_S)
        if broken:
            # The autoscaler sees a count above zero, and so keeps the machine.
            while self.queue:
                yield self.day.sleep(_IDLE_TIMEOUT_S)
        else:
            yield from self.work(worker, _IDLE_TIMEOUT_S)
        yield from self.shut_down(worker)
