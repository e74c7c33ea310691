"""The simulated day: its clock, its dice, and which causes of trouble are switched on."""

from __future__ import annotations

import enum
import math
import random
from collections.abc import Callable, Collection, Generator
from datetime import datetime, timedelta
from typing import Any

import simpy

from lifecycle._emit.tracer import Tracer

MINUTE_S = 60
HOUR_S = 3600
DAY_S = 24 * HOUR_S

Process = Generator[simpy.Event, Any, None]


class Cause(enum.Enum):
    """What is planted. The incidents follow from these, and no report is told of them."""

    SLOW_IMAGING = enum.auto()
    BROKEN_WORKERS = enum.auto()
    SLOW_SCANNER = enum.auto()
    FAILING_REQUESTS = enum.auto()
    SLOW_SCALING = enum.auto()
    SLOW_KILL = enum.auto()
    SLOW_COMMIT = enum.auto()
    FLAKY_TEST = enum.auto()
    BAD_HOST = enum.auto()


class Day:
    """Simulated time runs in seconds, from 0 to `length_s`, which is `end`."""

    def __init__(
        self,
        end: datetime,
        seed: int,
        causes: Collection[Cause],
        tracer: Callable[[str], Tracer],
        length_s: float = DAY_S,
    ) -> None:
        self.env = simpy.Environment()
        self.causes = causes
        self.tracer = tracer
        self._length_s = length_s
        self._start = end - timedelta(seconds=length_s)
        self._seed = seed

    @property
    def now(self) -> datetime:
        return self._start + timedelta(seconds=round(self.env.now, 3))

    def run(self) -> None:
        self.env.run(until=self._length_s)

    def dice(self, purpose: str) -> Dice:
        """A stream of its own for each purpose, so that switching one cause off leaves the other incidents alone."""
        return Dice(f"{self._seed}/{purpose}")

    def start(self, process: Process) -> simpy.Process:
        return self.env.process(process)

    def sleep(self, length_s: float) -> simpy.Event:
        return self.env.timeout(length_s)

    def until(self, hour: float) -> simpy.Event:
        return self.env.timeout(max(0.0, hour * HOUR_S - self.env.now))


class Dice(random.Random):
    def about(self, median: float, spread: float = 0.25) -> float:
        """A length of time: log-normal, so never negative and sometimes long."""
        return self.lognormvariate(math.log(median), spread)

    def chance(self, probability: float) -> bool:
        return self.random() < probability
