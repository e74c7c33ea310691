"""The Windows pool. One scanner visits each machine in turn and does one thing for it per pass.

More machines make a longer pass, and a longer pass keeps each machine booting and stopping for longer.
"""

from __future__ import annotations

import itertools
from collections import Counter

import simpy

from lifecycle._emit.handles import Resource, Worker

from .cloud import CloudPool
from .day import HOUR_S, MINUTE_S, Cause, Day, Process

_BOOT_S = {"east": 4 * MINUTE_S, "north": 5 * MINUTE_S, "west": 9 * MINUTE_S}
_ADDRESS_QUOTA = {"east": 400, "north": 400, "west": 190}
_RUSH_HOUR = 15
_QUIET_JOBS_PER_HOUR, _RUSH_JOBS_PER_HOUR = 15, 330
_JOBS_PER_MACHINE = 2
_TOKEN_LIFE_S = 30 * MINUTE_S


class WindowsPool(CloudPool):
    def __init__(self, day: Day) -> None:
        super().__init__(day, "windows", max_slots=600)
        self._visits: dict[str, simpy.Event] = {}
        self._addresses: Counter[str] = Counter()
        self._pass_began_s = 0.0
        day.start(self._submit_tests())
        day.start(self._scan())

    def _submit_tests(self) -> Process:
        day, dice = self.day, self.day.dice("windows load")
        for push in itertools.count(1):
            jobs = dice.randint(5, 15)
            per_hour = _QUIET_JOBS_PER_HOUR if day.env.now < _RUSH_HOUR * HOUR_S else _RUSH_JOBS_PER_HOUR
            yield day.sleep(dice.about(jobs * HOUR_S / per_hour))
            for number in range(1, jobs + 1):
                self.submit(f"win-{push}.{number}", dice.about(28 * MINUTE_S), name="ui-test", group_id=f"win-{push}")

    def _scan(self) -> Process:
        day = self.day
        visit_s = 5.0 if Cause.SLOW_SCANNER in day.causes else 0.05
        for number in itertools.count(1):
            self._pass_began_s = day.env.now
            scan = self.tracer.loop("worker-scanner", id=f"scan-{number}", pool=self.name).running(at=day.now)
            yield day.sleep(self.dice.about(10))
            for machine in self.dice.sample(list(self._visits), len(self._visits)):
                yield day.sleep(self.dice.uniform(0.5, 1.5) * visit_s)
                visit, self._visits[machine] = self._visits[machine], day.env.event()
                visit.succeed()
            scan.completed(outcome="success", at=day.now)
            yield day.sleep(2 * MINUTE_S)

    def _machine(self) -> Process:
        day, region = self.day, self.dice.choice(list(_BOOT_S))
        worker = self.request({"region": region})
        yield self._visits.setdefault(worker.id, day.env.event())
        if self._addresses[region] >= _ADDRESS_QUOTA[region]:
            self.notes.error("quota of IP addresses is used up", attrs={"region": region}, at=day.now)
            self.booting -= 1
            worker.stopped(outcome="error", reason="no IP address", at=day.now)
        else:
            self._addresses[region] += 1
            nic, address = (
                worker.resource(f"{worker.id}-{name}", name=name).running(at=day.now) for name in ("nic", "ip")
            )
            yield self._visits[worker.id]  # This visit creates the VM.
            yield from self.boot(worker, _BOOT_S[region])
            yield from self.work(worker, 10 * MINUTE_S, _JOBS_PER_MACHINE)
            yield from self._dismantle(worker, nic, address, region)
        del self._visits[worker.id]

    def _dismantle(self, worker: Worker, nic: Resource, address: Resource, region: str) -> Process:
        """The VM's removal is tried until it works. Nobody checks the other two, so a failure there is a leak."""
        day = self.day
        worker.stopping(at=day.now)
        yield self._visits[worker.id]
        while not self._delete(region):
            yield self._visits[worker.id]
        yield self._visits[worker.id]
        if self._delete(region):
            nic.stopped(at=day.now)
        yield self._visits[worker.id]
        if self._delete(region):
            address.stopped(at=day.now)
            self._addresses[region] -= 1
        worker.stopped(at=day.now)

    def _delete(self, region: str) -> bool:
        """The scanner signs in once per pass, so late in a long pass its calls begin to fail."""
        if self.day.env.now - self._pass_began_s > _TOKEN_LIFE_S and self.dice.chance(0.4):
            self.notes.error("delete failed: token expired", attrs={"region": region}, at=self.day.now)
            return False
        return True
