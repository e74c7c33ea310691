"""What a pool did, as arrays. Times are seconds after the start of the period."""

from __future__ import annotations

import math
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from .steps import Floats, Indices, Mask, Steps

# Where jobs hold more than this share of their time outside the known workers, not all workers report.
_MOST_UNHOSTED = 0.05
_LEAST_REPLACED_WORKERS = 3
_MOST_SIZES = 32


@dataclass(frozen=True)
class Jobs:
    """One entry for each attempt. Texts are hashes, and 0 where there is none."""

    created: Floats
    ready: Floats
    """When it joined the queue."""
    start: Floats
    """When it got its slots, or else left the queue."""
    end: Floats
    run: Floats
    """How long it held its slots. A guess, where it never started or has not ended."""
    started: Mask
    open: Mask
    """It was still waiting or running when the records end."""
    timed: Mask
    """Its whole wait is known, and began in covered time."""
    chosen: Mask
    """The filters select it."""
    slots: Floats
    time_limit: Floats
    priority: Floats
    user: Floats
    account: Floats
    name: Floats
    group: Floats
    host: Floats
    needs: Indices
    """Unlike the rest, one row for each dependency: the job's index, and that of the job that it needs."""

    def __len__(self) -> int:
        return len(self.ready)

    @cached_property
    def wait(self) -> Floats:
        return self.start - self.ready

    @cached_property
    def counted(self) -> Mask:
        """Whose waits the answer is about."""
        return self.timed & self.chosen

    @cached_property
    def largest(self) -> int:
        """The most slots that a job took. One that never started may have asked for more than exist."""
        return int(self.slots[self.started].max(initial=1))

    def take(self, indices: Indices) -> Jobs:
        """These jobs, each at most once, with the dependencies among them."""
        places = np.full(len(self), -1)
        places[indices] = np.arange(len(indices))
        needs = places[self.needs]
        columns = {name: getattr(self, name)[indices] for name in _COLUMNS}
        return Jobs(**columns, needs=needs[(needs >= 0).all(axis=1)])

    def joined(self, other: Jobs) -> Jobs:
        columns = {name: np.concatenate([getattr(self, name), getattr(other, name)]) for name in _COLUMNS}
        return Jobs(**columns, needs=np.concatenate([self.needs, other.needs + len(self)]))


_COLUMNS = [field.name for field in fields(Jobs) if field.name != "needs"]


class Workers(NamedTuple):
    """One entry for each life of a worker, in the order of their coming. What has not happened is infinitely late."""

    host: Floats
    slots: Floats
    requested: Mask
    """Its life began with a request, so its boot time is known."""
    came: Floats
    ready: Floats
    stopping: Floats
    gone: Floats


@dataclass(frozen=True)
class Record:
    jobs: Jobs
    workers: Workers
    size: Steps
    covered: Steps
    """1 where all of the pool's jobs are known, and 0 elsewhere."""

    @property
    def since(self) -> float:
        return float(self.covered.times[1])

    @property
    def until(self) -> float:
        return float(self.covered.times[-1])

    @cached_property
    def covered_s(self) -> float:
        return self.covered.total(self.covered)

    @cached_property
    def last_size(self) -> int:
        """The last size above zero."""
        sizes = self.size.spells(self.covered)[0]
        return int(sizes[sizes > 0][-1])

    @cached_property
    def held(self) -> Steps:
        return Steps.of(self.jobs.start, self.jobs.start + self.jobs.run, self.jobs.slots * self.jobs.started)

    @cached_property
    def queued(self) -> Steps:
        return Steps.of(self.jobs.ready, self.jobs.start, self.jobs.slots)

    @cached_property
    def demand(self) -> Steps:
        """The slots that would be held if no job waited. Jobs that were cancelled in the queue are left out."""
        jobs = self.jobs
        return Steps.of(jobs.ready, jobs.ready + jobs.run, jobs.slots * (jobs.started | jobs.open))

    @cached_property
    def live(self) -> Steps:
        """The slots of the workers that are booting, running or stopping."""
        return Steps.of(self.workers.came, self.workers.gone, self.workers.slots)

    @cached_property
    def up(self) -> Steps:
        """The slots that could take jobs: those of the running workers, or where they are not known, the size."""
        return self._running if self._has_workers else self.size

    @cached_property
    def free(self) -> Steps:
        return self.up.combined(self.held, lambda up, held: np.maximum(up - held, 0))

    @cached_property
    def all_fit(self) -> Steps:
        """1 while jobs were queued and enough slots were free for the largest of them."""
        jobs, times = self.jobs, np.union1d(self.queued.times, self.free.times)
        free, fits = self.free.at(times), self.queued.at(times) > 0
        joins, leaves = np.searchsorted(times, jobs.ready), np.searchsorted(times, jobs.start)
        sizes = np.unique(jobs.slots)
        for size in sizes[:: math.ceil(len(sizes) / _MOST_SIZES)]:
            joined, left = (np.bincount(one[jobs.slots >= size], minlength=len(times)) for one in (joins, leaves))
            fits &= (free >= size) | ((joined - left).cumsum() == 0)
        return Steps(times, fits.astype(float))

    @cached_property
    def is_autoscaled(self) -> bool:
        """Whether workers were requested after others had gone."""
        workers = self.workers
        booted = workers.requested & (workers.ready < np.inf) & (workers.came > workers.gone.min(initial=np.inf))
        return self._has_workers and int(booted.sum()) >= _LEAST_REPLACED_WORKERS

    @cached_property
    def scales_unseen(self) -> bool:
        """Whether its workers seem to follow the demand, though none is ever reported as requested."""
        workers = self.workers
        if self.is_autoscaled or (workers.came > workers.gone.min(initial=np.inf)).sum() < _LEAST_REPLACED_WORKERS:
            return False
        return self.live.total(self.covered) < 0.7 * self.size.total(self.covered)

    @cached_property
    def _running(self) -> Steps:
        workers = self.workers
        running = Steps.of(workers.ready, workers.stopping, workers.slots)
        if workers.requested[0] or workers.came[0] <= self.since:
            return running
        # As in `capacity`: until the first worker is heard of, the whole size counts as up.
        unheard = Steps(np.array([-np.inf, workers.came[0]]), np.array([1.0, 0.0]))
        return running.combined(unheard.combined(self.size, np.multiply), np.add)

    @cached_property
    def _has_workers(self) -> bool:
        return len(self.workers.came) > 0 and self.share_held_beyond(self._running) <= _MOST_UNHOSTED

    def share_held_beyond(self, slots: Steps) -> float:
        beyond = self.held.combined(slots, lambda held, there: np.maximum(held - there, 0))
        return beyond.total(self.covered) / max(self.held.total(self.covered), 1e-9)

    def within(self, since: ArrayLike = -np.inf, until: ArrayLike = np.inf) -> Record:
        """Only what was there in covered time, and between these instants, or these pairs of them.

        A job that came earlier joins the queue when that time begins, with what was left of it, and is not timed.
        """
        windows = Steps.of(np.atleast_1d(since), np.atleast_1d(until))
        both = self.covered.combined(windows, np.minimum)
        changes = np.flatnonzero(np.diff(both.values, prepend=-1))
        covered = Steps(both.times[changes], both.values[changes])
        starts, ends, jobs = covered.times[1::2], covered.times[2::2], self.jobs
        ready = np.maximum(jobs.ready, np.append(starts, np.inf)[np.searchsorted(ends, jobs.ready, "left")])
        is_inside = ready == jobs.ready
        start = np.maximum(jobs.start, ready)
        run = jobs.run - (start - jobs.start)
        kept = is_inside | (ready < jobs.start) | (jobs.started & (run > 0))
        jobs = replace(jobs, ready=ready, start=start, run=run, timed=jobs.timed & is_inside)
        return replace(self, jobs=jobs.take(np.flatnonzero(kept)), covered=covered)
