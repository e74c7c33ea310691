"""The same kind of demand, but more or less of it."""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from .policy import DAY_S
from .record import Jobs, Record
from .steps import Indices

_GOLDEN = (math.sqrt(5) - 1) / 2


def with_load(record: Record, load: float) -> Record:
    """Less load leaves groups of jobs out. More adds copies of them at other times, whole days away if it can."""
    jobs = record.jobs
    groups = _groups(jobs)
    if load < 1:
        return replace(record, jobs=jobs.take(np.flatnonzero(~jobs.timed | _share(jobs, groups, load))))
    firsts = np.full(len(jobs), np.inf)
    np.minimum.at(firsts, groups, jobs.ready)
    length_s = record.until - record.since
    for copy in range(1, math.ceil(load)):
        shift_s = copy * _GOLDEN % 1 * length_s
        unit_s = next((unit_s for unit_s in (7 * DAY_S, DAY_S) if length_s >= 4 * load * unit_s), 1e-3)
        shift_s = max(round(shift_s / unit_s), 1) * unit_s
        # What would land past the end goes round to the beginning.
        moves_s = np.where(firsts[groups] + shift_s < record.until, shift_s, shift_s - length_s // unit_s * unit_s)
        times = {name: getattr(record.jobs, name) + moves_s for name in ("created", "ready", "start", "end")}
        moved = replace(record.jobs, **times, group=record.jobs.group * (1 + copy * _GOLDEN))
        picked = record.jobs.timed & _share(record.jobs, groups, min(load - copy, 1))
        jobs = jobs.joined(moved.take(np.flatnonzero(picked & (record.covered.at(moved.ready) > 0))))
    return replace(record, jobs=jobs)


def _groups(jobs: Jobs) -> Indices:
    """For each job, the first job of its group. One with no group is alone."""
    _, firsts, places = np.unique(jobs.group, return_index=True, return_inverse=True)
    return np.where(jobs.group == 0, np.arange(len(jobs)), firsts[places])


def _share(jobs: Jobs, groups: Indices, share: float) -> np.ndarray[tuple[int], np.dtype[np.bool_]]:
    """Groups picked evenly from the smallest to the largest, so that they have that share of the work too."""
    names, places = np.unique(groups, return_inverse=True)
    by_work = np.argsort(np.bincount(places, jobs.slots * jobs.run), kind="stable")
    picked = np.empty(len(names), bool)
    picked[by_work] = np.diff(np.floor(np.arange(len(names) + 1) * share + 0.5)) > 0
    return picked[places]
