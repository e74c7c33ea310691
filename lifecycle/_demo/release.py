"""One push whose jobs depend on each other, across two pools."""

from __future__ import annotations

from collections.abc import Mapping

import simpy

from .cloud import CloudPool
from .day import MINUTE_S, Day, Process

GROUP = "release"

_PUSH_HOUR = 17
# Name: pool, minutes of work, and what it needs.
_JOBS = {
    "checkout": ("linux", 2, ()),
    "lint": ("linux", 5, ("checkout",)),
    "build": ("linux", 18, ("checkout",)),
    "test-linux": ("linux", 20, ("build",)),
    "test-windows": ("windows", 25, ("build",)),
    "publish": ("linux", 3, ("lint", "test-linux", "test-windows")),
}


def push_release(day: Day, pools: Mapping[str, CloudPool]) -> Process:
    dice = day.dice("release")
    runs: dict[str, simpy.Process] = {}

    def run(name: str, pool: CloudPool, run_s: float, needs: tuple[str, ...]) -> Process:
        job = pool.tracer.job(f"{GROUP}.{name}", pool=pool.name, name=name, group_id=GROUP)
        if needs:
            job.blocked(needs=[f"{GROUP}.{need}" for need in needs], at=day.now)
            yield day.env.all_of([runs[need] for need in needs])
        yield pool.enqueue(job, run_s).done

    yield day.until(_PUSH_HOUR)
    for name, (pool, minutes, needs) in _JOBS.items():
        runs[name] = day.start(run(name, pools[pool], dice.about(minutes * MINUTE_S, 0.1), needs))
