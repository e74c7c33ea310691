"""A device lab. Its scheduler's slow tick gets the blame, while the time goes into imaging the devices."""

from __future__ import annotations

import itertools
from collections import deque

from lifecycle._emit.handles import Job

from .day import MINUTE_S, Cause, Day, Process

_DEVICES = 14
_SUITE_TESTS = 20
_SUITE_EVERY_S = 60 * MINUTE_S
_TICK_EVERY_S = 60


class Lab:
    def __init__(self, day: Day) -> None:
        self._day, self._dice, self._tracer = day, day.dice("lab"), day.tracer("lab")
        self._queue: deque[tuple[Job, str]] = deque()
        self._free = deque(f"dut-{number}" for number in range(1, _DEVICES + 1))
        self._images: dict[str, str] = {}
        self._tracer.pool("devices").max_slots(_DEVICES, at=day.now)
        for device in self._free:
            self._tracer.worker(device, pool="devices").running(at=day.now)
        day.start(self._submit_suites())
        day.start(self._schedule())

    def _submit_suites(self) -> Process:
        day = self._day
        for suite in itertools.count(1):
            yield day.sleep(self._dice.about(_SUITE_EVERY_S, 0.3))
            for test in range(1, _SUITE_TESTS + 1):
                name = self._dice.choice(("audio", "camera", "power", "wifi"))
                job = self._tracer.job(f"suite-{suite}.{test}", pool="devices", name=name, group_id=f"suite-{suite}")
                self._queue.append((job.queued(at=day.now), f"build-{suite}"))

    def _schedule(self) -> Process:
        day = self._day
        for number in itertools.count(1):
            tick = self._tracer.loop("host-scheduler", id=f"tick-{number}", pool="devices").running(at=day.now)
            length_s = self._dice.about(18 + 0.3 * len(self._queue))
            yield day.sleep(length_s)
            while self._queue and self._free:
                day.start(self._test(*self._queue.popleft(), self._free.popleft()))
            tick.completed(outcome="success", at=day.now)
            yield day.sleep(max(1, _TICK_EVERY_S - length_s))

    def _test(self, job: Job, image: str, device: str) -> Process:
        day, dice = self._day, self._dice
        steps_s = {"Verifying": 40.0, "Resetting": 70.0}
        if self._images.get(device) != image:
            steps_s["Imaging"] = 22 * MINUTE_S if Cause.SLOW_IMAGING in day.causes else 30
            self._images[device] = image
        for step, median_s in steps_s.items():
            job.assigned(host=device, step=step, at=day.now)
            yield day.sleep(dice.about(median_s))
        job.provisioned(at=day.now)
        yield day.sleep(dice.about(8))
        job.running(at=day.now)
        yield day.sleep(dice.about(7 * MINUTE_S, 0.4))
        job.finishing(at=day.now)
        yield day.sleep(dice.about(35))
        job.completed(outcome="failure" if dice.chance(0.06) else "success", at=day.now)
        self._free.append(device)
