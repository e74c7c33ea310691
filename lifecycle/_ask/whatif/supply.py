"""Where a replay's slots come from: a fixed pool, or workers that an autoscaler starts and stops."""

from __future__ import annotations

import math
from bisect import bisect_left, bisect_right
from collections import OrderedDict
from dataclasses import dataclass, field
from heapq import heappop, heappush

import numpy as np

from .steps import Steps

INSTANT_S = 1e-4


class FixedPool:
    """Slots that are there whatever the demand."""

    def __init__(self, slots: Steps) -> None:
        self._changes = list(zip(slots.times[::-1].tolist(), slots.values[::-1].tolist(), strict=True))
        self.size = self.free = 0.0
        self.next_s = -math.inf
        """When it next does something by itself."""

    def advance(self, now: float) -> None:
        while self._changes and self._changes[-1][0] <= now:
            size = self._changes.pop()[1]
            self.free += size - self.size
            self.size = size
        self.next_s = self._changes[-1][0] if self._changes else math.inf

    def take(self, job: int, slots: float) -> None:
        self.free -= slots

    def release(self, job: int, slots: float, now: float) -> None:
        self.free += slots


@dataclass(frozen=True)
class Boots:
    """The recorded requests for workers, in order. A replayed worker boots as one did that was requested then."""

    times: list[float]
    seconds: list[float]
    succeeded: list[bool]
    scans: list[float]
    """The instants at which the autoscaler is known to have looked."""


@dataclass(frozen=True)
class Scaler:
    """How an autoscaler and its workers behave. Counts are of workers."""

    boots: Boots = field(compare=False, repr=False)
    slots_each: float
    boot_factor: float = 1
    stop_s: float = 0
    linger_s: float = 0
    """How long a worker stays idle before it stops."""
    scan_s: float = 0
    """How often it looks at the queue; 0 for all the time."""
    ratio: float = 1
    """How many workers it wants for each one that the queue lacks."""
    discount: float = 1
    """How much a worker that is already booting counts against that."""
    most_at_once: float = math.inf
    jobs_each: float = math.inf
    warm: float = 0
    """It never has fewer than this."""
    spare: float = 0
    """It keeps this many idle."""
    headroom: float = 0
    """It also keeps this many idle for each that is in demand."""
    reuses_newest: bool = True
    """A job goes to the worker that became idle last, so that the others time out."""
    stopping_holds_room: bool = True

    def next_scan(self, now: float) -> float:
        if not self.scan_s:
            return now
        scans = self.boots.scans
        place = bisect_right(scans, now)
        last, step_s = scans[max(place - 1, 0)], self.scan_s
        if 0 < place < len(scans):
            step_s = (scans[place] - last) / max(round((scans[place] - last) / step_s), 1)
        return max(last + math.ceil((now - last - INSTANT_S) / step_s) * step_s, now)


class AutoscaledPool(FixedPool):
    def __init__(self, cap: Steps, scaler: Scaler, now: float, ready_times: list[float]) -> None:
        """`ready_times` has one entry for each worker that is there at the start."""
        self._cap, self._scaler = FixedPool(cap), scaler
        self._cap.advance(now)
        self.free, self.next_s = 0.0, now
        self._came: list[float] = []
        self._gone: list[float] = []
        self._jobs_left: list[float] = []
        self._in_use: list[float] = []
        self._booting: list[tuple[float, int, bool]] = []
        self._stopping: list[float] = []
        self._idle_since: OrderedDict[int, float] = OrderedDict()
        self._partly_free: dict[int, None] = {}
        self._placed: dict[int, list[tuple[int, float]]] = {}
        self._running = 0
        self._scan_due_s, self._scanned_s = math.inf, -math.inf
        self._boot_place = self._boots_taken = 0
        self._most = int(self._cap.size // scaler.slots_each)
        missing = math.ceil(max(scaler.warm, scaler.spare)) - len(ready_times)
        for ready_s in sorted([*ready_times, *[now] * missing])[: self._most]:
            self._add(now, ready_s, True)

    def paid(self) -> Steps:
        """The slots of the workers that were booting, running or stopping."""
        return Steps.of(np.array(self._came), np.array(self._gone), self._scaler.slots_each)

    def advance(self, now: float) -> None:
        if self._cap.next_s <= now:
            self._cap.advance(now)
            self._most = int(self._cap.size // self._scaler.slots_each)
        while self._stopping and self._stopping[0] <= now:
            heappop(self._stopping)
        while self._booting and self._booting[0][0] <= now:
            _, worker, succeeded = heappop(self._booting)
            if succeeded:
                self._running += 1
                self.free += self._scaler.slots_each
                self._idle_since[worker] = now
            else:
                self._gone[worker] = now

    def take(self, job: int, slots: float) -> None:
        each, in_use, jobs_left, parts = self._scaler.slots_each, self._in_use, self._jobs_left, []
        self.free -= slots
        while slots:
            if self._partly_free:
                worker = self._partly_free.popitem()[0]
            else:
                worker = self._idle_since.popitem(self._scaler.reuses_newest)[0]
            if (part := each - in_use[worker]) > slots:
                part = slots
            in_use[worker] = used = in_use[worker] + part
            jobs_left[worker] = left = jobs_left[worker] - 1.0
            if left <= 0.0:
                self.free -= each - used
            elif used < each:
                self._partly_free[worker] = None
            parts.append((worker, part))
            slots -= part
        self._placed[job] = parts

    def release(self, job: int, slots: float, now: float) -> None:
        for worker, part in self._placed.pop(job):
            self._in_use[worker] = used = self._in_use[worker] - part
            if self._jobs_left[worker] <= 0.0:
                if not used:
                    self._stop(worker, now)
                continue
            self.free += part
            if used:
                self._partly_free[worker] = None
            else:
                self._partly_free.pop(worker, None)
                self._idle_since[worker] = now

    def react(self, now: float, queued: float) -> None:
        """Called once the jobs that can start have done so. `queued` is the slots that the rest want."""
        scaler, booting, stopping = self._scaler, self._booting, self._stopping
        spare = scaler.spare
        if scaler.headroom:
            spare += scaler.headroom * (self._running + (queued - self.free) / scaler.slots_each)
        next_s = self._stop_idle(now, spare) if self._idle_since and not queued else math.inf
        room = 0
        if queued or spare or scaler.warm:
            room = self._most - self._running - len(booting) - len(stopping) * scaler.stopping_holds_room
        if room > 0 and (wanted := self._wanted(queued, spare)) > 1e-9:
            if self._scan_due_s == math.inf:
                self._scan_due_s = scaler.next_scan(max(now, self._scanned_s + scaler.scan_s / 2))
            if self._scan_due_s <= now:
                self._request(now, int(min(math.ceil(wanted - 1e-9), room, scaler.most_at_once)))
                self._scanned_s = now
                self._scan_due_s = scaler.next_scan(now + scaler.scan_s / 2) if scaler.scan_s else math.inf
            if self._scan_due_s < next_s:
                next_s = self._scan_due_s
        else:
            self._scan_due_s = math.inf
        # This runs at every event, where comparing is much quicker than calling min.
        if booting and booting[0][0] < next_s:
            next_s = booting[0][0]
        if stopping and stopping[0] < next_s:
            next_s = stopping[0]
        self.next_s = next_s if next_s < self._cap.next_s else self._cap.next_s

    def _wanted(self, queued: float, spare: float) -> float:
        scaler, booting = self._scaler, len(self._booting)
        lacking = (queued - self.free) / scaler.slots_each
        wanted = (lacking * scaler.ratio if lacking > 0 else lacking) + spare - booting * scaler.discount
        return max(wanted, scaler.warm - self._running - booting) if scaler.warm else wanted

    def _stop_idle(self, now: float, spare: float) -> float:
        """Returns when the next worker will have been idle for too long."""
        scaler, idle_since = self._scaler, self._idle_since
        while idle_since and self._running > scaler.warm and self.free / scaler.slots_each - 1.0 >= spare:
            worker = next(iter(idle_since))
            if (due_s := idle_since[worker] + scaler.linger_s) > now:
                return due_s
            del idle_since[worker]
            self.free -= scaler.slots_each
            self._stop(worker, now)
        return math.inf

    def _request(self, now: float, count: int) -> None:
        boots = self._scaler.boots
        place = bisect_left(boots.times, now - INSTANT_S)
        if place != self._boot_place:
            self._boot_place, self._boots_taken = place, 0
        for _ in range(count):
            like = (place + self._boots_taken) % len(boots.times)
            self._boots_taken += 1
            boot_s = max(boots.seconds[like] * self._scaler.boot_factor, INSTANT_S)
            self._add(now, now + boot_s, boots.succeeded[like])

    def _add(self, now: float, ready_s: float, succeeds: bool) -> None:
        heappush(self._booting, (ready_s, len(self._came), succeeds))
        self._came.append(now)
        self._gone.append(math.inf)
        self._jobs_left.append(self._scaler.jobs_each)
        self._in_use.append(0.0)

    def _stop(self, worker: int, now: float) -> None:
        self._running -= 1
        self._gone[worker] = now + self._scaler.stop_s
        if self._scaler.stop_s:
            heappush(self._stopping, self._gone[worker])
