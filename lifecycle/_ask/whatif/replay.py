"""Playing jobs through a queue. Here a job is its index."""

from __future__ import annotations

import math
from bisect import bisect_left, insort
from heapq import heappop, heappush
from typing import NamedTuple

import numpy as np

from .fair_share import Usage
from .policy import DAY_S, Policy
from .record import Jobs
from .steps import Floats
from .supply import INSTANT_S, AutoscaledPool, FixedPool

# Like a real scheduler, it looks only so far down the queue. That keeps the cost in step with the number of jobs.
_DEPTH = 400
# A job that first appears this soon after the end of what it needs was submitted because of that end.
_PROMPT_S = 120
# Under fair share a queue is sorted anew after one pass for each so many jobs in it.
_JOBS_A_PASS = 20
_END, _LEAVE, _ARRIVE, _PAUSE = range(4)


class Played(NamedTuple):
    wait: Floats
    last_start_s: float


class Script:
    """Jobs as a policy sees them, ready to be played on any pool."""

    def __init__(self, jobs: Jobs, policy: Policy) -> None:
        # A job that is not timed and did not wait was running already, or was first seen running.
        is_running = ~jobs.timed & (jobs.wait == 0)
        self.handicaps_s: list[float] = np.where(is_running, -np.inf, policy.handicaps_s(jobs)).tolist()
        self.jobs, self.pauses = jobs, policy.pauses
        self.fill = policy.fill if np.ptp(jobs.slots) else "none"
        # The part of the delay that is also a handover is spent on the slots.
        self.setup_s = min(policy.delay_s, policy.handover_s)
        self.unseen_s = policy.delay_s - self.setup_s
        self.slots: list[float] = jobs.slots.tolist()
        self.hold_s: list[float] = (jobs.run + policy.handover_s).tolist()
        limits_s = np.where((jobs.time_limit > 0) & (policy.fill == "backfill"), jobs.time_limit, jobs.run)
        self.expected_s: list[float] = (limits_s + policy.handover_s).tolist()
        self.patience_s: list[float] = np.where(jobs.started, np.inf, jobs.wait).tolist()
        self.fair_share = policy.fair_share
        self.in_turn = policy.order == "arrival" and not policy.fair_share
        self.sharers: list[float] = getattr(jobs, policy.fair_share.owner).tolist() if policy.fair_share else []
        self.owners: list[float] = []
        if policy.limit:
            self.owners, self.counts, self.most = (column.tolist() for column in policy.limit.columns(jobs))
        self.curfew = policy.curfew
        self.under_curfew: list[bool] = policy.curfew.binds(jobs).tolist() if policy.curfew else []
        # So that a replay ends, even where workers boot for longer than the hours between two curfews.
        self.last_curfew_s = float(jobs.ready.max()) + 7 * DAY_S
        self.holds_back = bool(policy.limit or policy.curfew)
        self._link(jobs)
        free = np.flatnonzero(np.array(self.unmet) == 0)
        times = jobs.ready[free] + self.unseen_s * jobs.timed[free]
        order = np.argsort(times, kind="stable")
        self.arrivals: list[int] = free[order].tolist()
        self.arrival_times: list[float] = [*times[order].tolist(), math.inf]

    def _link(self, jobs: Jobs) -> None:
        """A job joins the queue `lag_s` after the last job that it needs has ended, and not before `earliest`."""
        waiting, needed = jobs.needs.T
        self.unmet: list[int] = np.bincount(waiting, minlength=len(jobs)).tolist()
        self.dependants: dict[int, list[int]] = {}
        for job, other in jobs.needs.tolist():
            self.dependants.setdefault(other, []).append(job)
        last_end = np.full(len(jobs), -np.inf)
        np.maximum.at(last_end, waiting, jobs.end[needed])
        lag_s = np.round(jobs.ready - last_end, 4)
        self.was_released = (lag_s >= 0) & (lag_s <= _PROMPT_S) & jobs.timed
        self.queued_early = lag_s < 0
        self.lag_s: list[float] = np.where(self.was_released, lag_s, 0).tolist()
        earliest = np.where(self.was_released, np.where(jobs.created < last_end, jobs.created, -np.inf), jobs.ready)
        self.earliest: list[float] = earliest.tolist()

    def play(self, pool: FixedPool, until_s: float) -> Played:
        """Runs until every job has ended or left, and at least to `until_s`."""
        run = _Run(self, pool)
        run.to_the_end(until_s)
        jobs, start = self.jobs, np.array(run.start)
        ready = np.where(self.queued_early, jobs.ready, run.ready)
        wait = np.minimum(start + self.setup_s - ready, self.patience_s)
        return Played(wait, float(start[jobs.started].max(initial=-np.inf)))


class _Run:
    def __init__(self, script: Script, pool: FixedPool) -> None:
        self.script, self.pool = script, pool
        self.ready: list[float] = script.jobs.ready.tolist()
        self.start = [math.inf] * len(script.slots)
        self.unmet = script.unmet.copy()
        self.events = sorted(
            (time, _PAUSE, step) for pause in script.pauses for time, step in zip(pause, (1, -1), strict=True)
        )
        """A heap of (time, what happens, the job)."""
        self.pauses = 0
        self.turns = [(0.0, 0.0, 0)] * len(script.slots)
        self.turn = self.turns.__getitem__
        self.queue: list[int] = []
        """Sorted by `turn`, as are the lists in `over_limit`."""
        self.queued_slots = 0.0
        self.usage = Usage(script.fair_share.half_life_s) if script.fair_share else None
        self.unsorted_passes = 0
        self.backfills = script.fill.startswith("backfill")
        self.expected_ends: list[tuple[float, int]] = []
        self.used: dict[float, float] = dict.fromkeys(script.owners, 0.0)
        self.over_limit: dict[float, list[int]] = {owner: [] for owner in self.used}

    def to_the_end(self, until_s: float) -> None:
        script, pool, events, queue = self.script, self.pool, self.events, self.queue
        arrivals, times, arrived, never = script.arrivals, script.arrival_times, 0, math.inf
        handlers = self._end, self._leave, self._arrive, self._pause
        slots, in_turn, react = script.slots, script.in_turn, isinstance(pool, AutoscaledPool) and pool.react
        while True:
            now = times[arrived]
            if events and events[0][0] < now:
                now = events[0][0]
            if now == never and (pool.next_s == never or (pool.next_s > until_s and not queue)):
                return
            # Where only jobs have come, none of those that were passed over before can start.
            only_new: list[int] | None = []
            if pool.next_s <= now:
                now, only_new = pool.next_s, None
                pool.advance(now)
            while events and events[0][0] <= now:
                _, what, job = heappop(events)
                handlers[what](job, now)
                only_new = None
            while times[arrived] <= now:
                job = arrivals[arrived]
                arrived += 1
                may_skip_queue = not (queue or self.pauses or script.holds_back) and (in_turn or times[arrived] > now)
                if may_skip_queue and slots[job] <= pool.free:
                    self._start(job, now)
                    continue
                self._arrive(job, now)
                if only_new is not None:
                    only_new.append(job)
            if queue and pool.free > 0.0 and not self.pauses:
                self._serve(now, only_new)
            if react:
                react(now, self.queued_slots)

    def _serve(self, now: float, only_new: list[int] | None) -> None:
        script, pool, queue, slots = self.script, self.pool, self.queue, self.script.slots
        if (self.usage and self._sort_anew(now)) or (only_new and queue[0] in only_new):
            only_new = None
        while queue:
            job = queue[0]
            if script.holds_back and self._held_back(job, now):
                only_new = None
            elif slots[job] <= pool.free:
                del queue[0]
                self.queued_slots -= slots[job]
                self._start(job, now)
            else:
                break
        free = pool.free
        if len(queue) < 2 or free <= 0 or script.fill == "none":
            return
        fitting = [
            job for job in (sorted(only_new, key=self.turn) if only_new else queue[1:_DEPTH]) if slots[job] <= free
        ]
        if not fitting:
            return
        window_s, left_over = self._reservation(queue[0], now) if self.backfills else (math.inf, 0.0)
        expected_s = script.expected_s
        for job in fitting:
            is_short = expected_s[job] <= window_s
            if (is_short or slots[job] <= left_over) and slots[job] <= pool.free:
                if script.holds_back and self._held_back(job, now):
                    continue
                left_over -= 0 if is_short else slots[job]
                self._remove(queue, job)
                self.queued_slots -= slots[job]
                self._start(job, now)
                if pool.free <= 0:
                    return

    def _sort_anew(self, now: float) -> bool:
        self.unsorted_passes += 1
        if is_due := self.unsorted_passes * _JOBS_A_PASS >= len(self.queue) > 1:
            assert self.usage
            sharers, turns = self.script.sharers, self.turns
            usage = {owner: self.usage.of(owner, now) for owner in {sharers[job] for job in self.queue}}
            for job in self.queue:
                turns[job] = usage[sharers[job]], turns[job][1], job
            self.queue.sort(key=self.turn)
            self.unsorted_passes = 0
        return is_due

    def _reservation(self, job: int, now: float) -> tuple[float, float]:
        """In how long the job is expected to fit, and how many slots it will leave over."""
        slots = self.script.slots
        left_over = self.pool.free - slots[job]
        for end_s, other in self.expected_ends:
            left_over += slots[other]
            if left_over >= 0:
                return end_s - now, left_over
        return math.inf, 0.0

    def _arrive(self, job: int, now: float) -> None:
        usage = self.usage.of(self.script.sharers[job], now) if self.usage else 0.0
        self.turns[job] = turn = usage, self.ready[job] + self.script.handicaps_s[job], job
        if self.queue and turn < self.turns[self.queue[-1]]:
            insort(self.queue, job, key=self.turn)
        else:
            self.queue.append(job)
        self.queued_slots += self.script.slots[job]
        if (patience_s := self.script.patience_s[job]) < math.inf:
            heappush(self.events, (max(self.ready[job] + patience_s, now + 1e-6), _LEAVE, job))

    def _pause(self, step: int, now: float) -> None:
        self.pauses += step

    def _start(self, job: int, now: float) -> None:
        script = self.script
        self.pool.take(job, script.slots[job])
        self.start[job] = now
        if self.usage:
            self.usage.add(script.sharers[job], script.slots[job], now)
        heappush(self.events, (now + script.hold_s[job], _END, job))
        if self.backfills:
            insort(self.expected_ends, (now + script.expected_s[job], job))
        if script.owners:
            self.used[script.owners[job]] += script.counts[job]

    def _end(self, job: int, now: float) -> None:
        script = self.script
        self.pool.release(job, script.slots[job], now)
        if self.usage:
            self.usage.add(script.sharers[job], -script.slots[job], now)
        if self.backfills:
            del self.expected_ends[bisect_left(self.expected_ends, (self.start[job] + script.expected_s[job], job))]
        if script.owners:
            self.used[script.owners[job]] -= script.counts[job]
            self._readmit(script.owners[job])
        if job in script.dependants:
            self._release_dependants(job, now)

    def _leave(self, job: int, now: float) -> None:
        """A job that never started in the record gives up after as long as it waited there."""
        script = self.script
        if self.start[job] < math.inf:
            return
        if self._remove(self.queue, job):
            self.queued_slots -= script.slots[job]
        if script.owners:
            self._remove(self.over_limit[script.owners[job]], job)
            self._readmit(script.owners[job])
        self._release_dependants(job, now)

    def _release_dependants(self, job: int, now: float) -> None:
        script = self.script
        for other in script.dependants.get(job, ()):
            self.unmet[other] -= 1
            if not self.unmet[other]:
                self.ready[other] = max(now + script.lag_s[other], script.earliest[other])
                heappush(self.events, (self.ready[other] + script.unseen_s, _ARRIVE, other))

    def _held_back(self, job: int, now: float) -> bool:
        """Takes the job out of the queue, if it is under a curfew or its owner is at the limit."""
        script = self.script
        curfew = script.curfew if now < script.last_curfew_s else None
        if curfew and script.under_curfew[job] and (left_s := curfew.left_s(now)) > INSTANT_S:
            heappush(self.events, (now + left_s, _ARRIVE, job))
        elif script.owners and (used := self.used[script.owners[job]]) and used + script.counts[job] > script.most[job]:
            insort(self.over_limit[script.owners[job]], job, key=self.turn)
        else:
            return False
        self._remove(self.queue, job)
        self.queued_slots -= script.slots[job]
        return True

    def _readmit(self, owner: float) -> None:
        script, held, used = self.script, self.over_limit[owner], self.used[owner]
        for job in held[:_DEPTH]:
            if used >= script.most[job]:
                return
            if not used or used + script.counts[job] <= script.most[job]:
                used += script.counts[job]
                self._remove(held, job)
                insort(self.queue, job, key=self.turn)
                self.queued_slots += script.slots[job]

    def _remove(self, jobs: list[int], job: int) -> bool:
        place = bisect_left(jobs, self.turns[job], key=self.turn)
        if found := place < len(jobs) and jobs[place] == job:
            del jobs[place]
        return found
