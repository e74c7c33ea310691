"""Three weeks of pushes on a few builders. One commit slows the compiler, one test is flaky, and one builder is bad."""

from __future__ import annotations

import itertools
import math

import simpy

from lifecycle._emit.handles import Job

from .day import DAY_S, HOUR_S, MINUTE_S, Cause, Day, Process

DAYS = 21

_BUILDERS = 6
_BAD_BUILDER = "builder-4"
_FLAKY_JOB = "integration"
_SLOW_COMMIT_DAY = 12
_UPDATE_DAY = 7
_TRIES = 2
# Name: the minutes of each step, and what it needs.
_JOBS: dict[str, tuple[dict[str, float], tuple[str, ...]]] = {
    "lint": ({"": 2}, ()),
    "build": ({"fetch": 1, "compile": 9}, ()),
    "unit": ({"": 5}, ("build",)),
    "integration": ({"": 8}, ("build",)),
    "package": ({"": 3}, ("build",)),
}


class Builds:
    def __init__(self, day: Day) -> None:
        self._day, self._dice, self._tracer = day, day.dice("builds"), day.tracer("builds")
        self._notes = self._tracer.pool("builders").max_slots(_BUILDERS, at=day.now)
        self._free = simpy.Store(day.env)
        for number in range(1, _BUILDERS + 1):
            self._free.put(self._tracer.worker(f"builder-{number}", pool="builders").running(at=day.now).id)
        day.start(self._push())
        day.start(self._update())

    def _update(self) -> Process:
        """It has no effect."""
        yield self._day.until(_UPDATE_DAY * 24)
        self._notes.change("kernel updated", at=self._day.now)

    def _push(self) -> Process:
        day, dice = self._day, self._day.dice("pushes")
        for number in itertools.count(1):
            yield day.sleep(dice.expovariate(1 / HOUR_S) / (0.1 + 0.7 * self._daylight()))
            attrs = {"workflow": "main", "commit": f"{dice.getrandbits(28):07x}", "user": f"dev-{dice.randint(1, 8)}"}
            is_slow = day.env.now >= _SLOW_COMMIT_DAY * DAY_S and Cause.SLOW_COMMIT in day.causes
            runs: dict[str, simpy.Process] = {}
            for name, (_, needs) in _JOBS.items():
                group = f"main-{number}"
                job = self._tracer.job(f"{group}.{name}", pool="builders", name=name, group_id=group, attrs=attrs)
                if needs:
                    job.blocked(needs=[f"{group}.{need}" for need in needs], at=day.now)
                runs[name] = day.start(self._job(job, name, attrs, [runs[need] for need in needs], is_slow))

    def _daylight(self) -> float:
        """From 0 at night to 1 at noon."""
        return (1 - math.cos(self._day.env.now / DAY_S * 2 * math.pi)) / 2

    def _job(self, job: Job, name: str, attrs: dict[str, str], needs: list[simpy.Process], is_slow: bool) -> Process:
        day, dice = self._day, self._dice
        yield day.env.all_of(needs)
        for tried in range(1, _TRIES + 1):
            job.queued(attrs=attrs, at=day.now)
            yield day.sleep(dice.about(5))
            host: str = yield self._free.get()
            for step, minutes in _JOBS[name][0].items():
                job.running(host=host, step=step or None, at=day.now)
                # Everything is slower by day, when the builders' shared disk is busy.
                length_s = dice.about(minutes * MINUTE_S, 0.1) * (1 + 0.2 * self._daylight())
                yield day.sleep(length_s * (1.6 if is_slow and step == "compile" else 1))
            fails = dice.chance(self._failure_rate(name, host))
            job.completed(outcome="failure" if fails else "success", at=day.now)
            self._free.put(host)
            if not fails or tried == _TRIES:
                return
            job = job.retry()

    def _failure_rate(self, name: str, host: str) -> float:
        is_flaky = name == _FLAKY_JOB and Cause.FLAKY_TEST in self._day.causes
        is_bad = host == _BAD_BUILDER and Cause.BAD_HOST in self._day.causes
        return 0.01 + 0.2 * is_flaky + 0.25 * is_bad
