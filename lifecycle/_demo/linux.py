"""The Linux pool. Some requests for machines time out, and a setting holds its growth back until it is changed."""

from __future__ import annotations

import itertools

from .cloud import CloudPool
from .day import MINUTE_S, Cause, Day, Process

CHANGE = "scaling ratio set to 1"

_CHANGE_HOUR = 13
_SLOW_RATIO = 0.05
_REQUEST_TIMEOUT_S = 2 * MINUTE_S
_BACKFILL_PRIORITY = 1


class LinuxPool(CloudPool):
    def __init__(self, day: Day) -> None:
        super().__init__(day, "linux", max_slots=200)
        self._failures = itertools.count()
        if Cause.SLOW_SCALING in day.causes:
            self.scaling_ratio = _SLOW_RATIO
        day.start(self._submit("push", "unit-test", every_s=30 * MINUTE_S, priority=0))
        day.start(self._submit("backfill", "backfill", every_s=70 * MINUTE_S, priority=_BACKFILL_PRIORITY))
        day.start(self._change_setting())

    def _submit(self, prefix: str, name: str, every_s: float, priority: int) -> Process:
        dice = self.day.dice(f"linux {prefix}")
        for group in (f"{prefix}-{number}" for number in itertools.count(1)):
            yield self.day.sleep(dice.about(every_s, 0.3))
            for number in range(1, dice.randint(10, 18) + 1):
                self.submit(f"{group}.{number}", dice.about(14 * MINUTE_S), priority, name=name, group_id=group)

    def _change_setting(self) -> Process:
        yield self.day.until(_CHANGE_HOUR)
        self.scaling_ratio = 1.0
        self.notes.change(CHANGE, at=self.day.now)

    def _machine(self) -> Process:
        attrs = {"region": self.dice.choice(("east", "west"))}
        if self.dice.chance(0.15) and Cause.FAILING_REQUESTS in self.day.causes:
            yield self.day.sleep(_REQUEST_TIMEOUT_S)
            # Numbered, since requests made together fail together, and equal events count once.
            self.notes.error("request for a machine timed out", seq=next(self._failures), attrs=attrs, at=self.day.now)
            self.booting -= 1
            return
        worker = self.request(attrs)
        yield from self.boot(worker, 2.5 * MINUTE_S)
        yield from self.work(worker, 3 * MINUTE_S)
        yield from self.shut_down(worker)
