"""A Cylc workflow on Slurm. Cylc calls a task killed once scancel returns, while Slurm may hold the job for minutes."""

from __future__ import annotations

import itertools

from lifecycle._emit.handles import Job

from .day import MINUTE_S, Cause, Day, Process

UPGRADE = "Slurm upgraded"

_UPGRADE_HOUR = 12
_CYCLES = 23
_MEMBERS = 4
_CORES = 32


class Forecast:
    def __init__(self, day: Day) -> None:
        self._day, self._dice = day, day.dice("forecast")
        self._cylc, self._slurm = day.tracer("cylc"), day.tracer("slurm")
        self._job_ids = itertools.count(7001)
        self._holding_files: set[str] = set()
        self._partition = self._slurm.pool("compute").max_slots((_MEMBERS + 1) * _CORES, at=day.now)
        day.start(self._cycle())
        day.start(self._upgrade())

    def _upgrade(self) -> Process:
        """It has no effect on kills."""
        yield self._day.until(_UPGRADE_HOUR)
        self._partition.change(UPGRADE, at=self._day.now)

    def _cycle(self) -> Process:
        for cycle in range(1, _CYCLES + 1):
            yield self._day.until(cycle - 0.75)
            hung = self._dice.randint(1, _MEMBERS) if self._dice.chance(0.7) else None
            for member in range(1, _MEMBERS + 1):
                name = f"model_{member}"
                task = self._cylc.job(f"{cycle}/{name}", pool="forecast", name=name, group_id=f"cycle-{cycle}")
                self._day.start(self._attempt(task, name, hangs=member == hung))

    def _attempt(self, task: Job, name: str, hangs: bool = False) -> Process:
        day, dice = self._day, self._dice
        job = self._slurm.job(next(self._job_ids), pool="compute", name=name, slots=_CORES).queued(at=day.now)
        task.queued(runs_as={"system": "slurm", "id": job.id}, at=day.now)
        yield day.sleep(dice.about(15))
        for handle in (job, task):
            handle.running(at=day.now)
        if hangs:
            yield day.sleep(dice.about(35 * MINUTE_S, 0.1))
            yield from self._kill(task, job)
            yield day.sleep(dice.uniform(30, 90))
        elif task.id in self._holding_files:
            yield day.sleep(dice.about(20))
            for handle in (job, task):
                handle.completed(outcome="failure", reason="restart file is locked", at=day.now)
            yield day.sleep(dice.uniform(5, 10) * MINUTE_S)
        else:
            yield day.sleep(dice.about(20 * MINUTE_S, 0.1))
            for handle in (job, task):
                handle.completed(outcome="success", at=day.now)
            return
        day.start(self._attempt(task.retry(), name))

    def _kill(self, task: Job, job: Job) -> Process:
        day = self._day
        task.killing(at=day.now)
        yield day.sleep(self._dice.about(1))
        job.killing(step="COMPLETING", at=day.now)
        task.killed(reason="killed by the operator", at=day.now)
        day.start(self._die(task, job))

    def _die(self, task: Job, job: Job) -> Process:
        self._holding_files.add(task.id)
        yield self._day.sleep(self._dice.about(5 * MINUTE_S if Cause.SLOW_KILL in self._day.causes else 2, 0.1))
        self._holding_files.remove(task.id)
        job.killed(at=self._day.now)
