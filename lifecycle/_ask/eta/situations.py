"""The situation that each job of a window was in when it had waited for some time. Nothing later enters it.

All jobs are looked at after the same wait, so the instants are in the jobs' order. Whatever lasts for a while then
counts for one unbroken range of jobs, and running sums give every situation at once.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from .past import NEVER_US, Flags, Floats, Integers, Past, Spans

_MILLISECOND_US = 1000


@dataclass(frozen=True)
class Situations:
    """Each array has a value for each wait of the window. All are as they were just before `time_us`."""

    waits: Spans
    time_us: Integers
    is_example: Flags
    """The job was still waiting then, and all of the pool's jobs are known."""
    size: Integers
    """The pool's `max_slots`, or else the most slots that it had had in the window."""
    size_is_stated: Flags
    short_slots: Integers
    """How many more slots this job and those ahead of it wanted than the pool had room for."""
    clearing_s: Floats
    """How long the pool would take to free that many, if it served its jobs in order."""
    fits: Flags
    free_slots: Integers
    lacking_slots: Integers
    """Like `short_slots`, but of the slots that were up."""
    booting_slots: Integers
    run_s: Floats
    """How long the job was expected to run."""
    user_ahead: Integers
    user_ahead_s: Floats
    """The work of the user's jobs that were ahead, in seconds of the whole pool."""
    user_slots: Integers
    user_wait_s: Floats
    """The mean of the user's last three waits."""


def situations(window: Past, since_us: int, waited_us: int) -> Situations:
    waits, holds = window.waits, window.holds
    time_us = waits.start_us + waited_us
    time_ms = (time_us - since_us) // _MILLISECOND_US
    count = len(time_us)

    slots = window.slots.before(time_us)
    most = np.maximum.accumulate(np.append(0, window.slots.busy_slots + np.maximum(window.slots.free_slots, 0)))
    size = np.where(slots.cap < 0, most[np.searchsorted(window.slots.time_us, time_us)], slots.cap)
    room = np.maximum(size - slots.busy_slots, 0)
    free = np.where(slots.free_slots < 0, room, slots.free_slots)

    # For which jobs each other one was ahead in the queue, or was running.
    behind = np.arange(count) + 1, np.searchsorted(time_us, waits.end_us, "right")
    beside = np.searchsorted(time_us, holds.start_us, "right"), np.searchsorted(time_us, holds.end_us, "right")
    run_ms = _expected_run_ms(holds, waits)
    due_ms = (holds.start_us - since_us) // _MILLISECOND_US + _expected_run_ms(holds, holds)
    not_due = beside[0], np.minimum(beside[1], np.searchsorted(time_ms, due_ms))

    slots_ahead = _sums(count, *behind, waits.slots)
    work_ms = _sums(count, *behind, waits.slots * run_ms)
    work_ms += _sums(count, *not_due, holds.slots * due_ms) - time_ms * _sums(count, *not_due, holds.slots)
    short = np.maximum(slots_ahead + waits.slots - room, 0)
    part_to_clear = np.minimum(short / np.maximum(slots_ahead + slots.busy_slots, 1), 1)

    served = waits.only(waits.served)
    user_wait_ms = _mean_of_last(3, served.user, served, waits.user, time_us)
    return Situations(
        waits=waits,
        time_us=time_us,
        is_example=(waits.start_us >= since_us) & (waits.end_us >= time_us) & window.covered(time_us),
        size=size,
        size_is_stated=slots.cap >= 0,
        short_slots=short,
        clearing_s=part_to_clear * work_ms / 1000 / np.maximum(size, 1),
        fits=waits.slots <= free,
        free_slots=free,
        lacking_slots=np.maximum(slots_ahead + waits.slots - free, 0),
        booting_slots=slots.booting_slots,
        run_s=run_ms / 1000,
        user_ahead=_own_sums(waits.user, waits.user, *behind, np.ones_like(waits.slots)),
        user_ahead_s=_own_sums(waits.user, waits.user, *behind, waits.slots * run_ms) / 1000 / np.maximum(size, 1),
        user_slots=_own_sums(waits.user, holds.user, *beside, holds.slots),
        user_wait_s=np.maximum(user_wait_ms, 0) / 1000,
    )


def _sums(count: int, first: Integers, last: Integers, amounts: Integers) -> Integers:
    """For each of `count` places, the sum of the amounts whose range from `first` up to `last` holds it."""
    steps, real = np.zeros(count + 1, np.int64), first < last
    np.add.at(steps, first[real], amounts[real])
    np.subtract.at(steps, last[real], amounts[real])
    return np.cumsum(steps[:-1])


def _own_sums(users: Integers, owners: Integers, first: Integers, last: Integers, amounts: Integers) -> Integers:
    """Like `_sums`, where an amount counts only at the places whose user is its owner."""
    count = len(users)
    order = np.argsort(users, kind="stable")
    places = users[order] * (count + 1) + order
    first, last = (np.searchsorted(places, owners * (count + 1) + bound) for bound in (first, last))
    return _sums(count, first, last, amounts)[np.argsort(order)]


def _expected_run_ms(holds: Spans, jobs: Spans) -> Integers:
    """Going by the runs that had ended when each span began: the last of its name, else of its user, else of anyone."""

    def with_limit(labels: Integers, spans: Spans) -> Integers:
        return (labels << 25) + spans.limit_s

    expected = np.maximum(_mean_of_last(200, 0 * holds.user, holds, 0 * jobs.user, jobs.start_us), 0)
    for most, theirs, own, stated in (
        (20, holds.user, jobs.user, jobs.user),
        (5, with_limit(holds.user, holds), with_limit(jobs.user, jobs), jobs.user),
        (5, with_limit(holds.name, holds), with_limit(jobs.name, jobs), jobs.name),
    ):
        alike = _mean_of_last(most, theirs, holds, own, jobs.start_us)
        expected = np.where((alike >= 0) & (stated > 0), alike, expected)
    return np.where(jobs.limit_s > 0, np.minimum(expected, jobs.limit_s * 1000), expected)


def _mean_of_last(most: int, kinds: Integers, spans: Spans, asked_kinds: Integers, asked_us: Integers) -> Integers:
    """The mean length in milliseconds of the last spans of a kind that had ended before each time; -1 if none had."""
    # Complex numbers sort by their real part first, so these are the ends of one kind after another.
    ends = kinds + 1j * spans.end_us
    order = np.argsort(ends, kind="stable")
    lengths_ms = np.where(spans.end_us < NEVER_US, spans.end_us - spans.start_us, 0) // _MILLISECOND_US
    so_far = np.append(0, np.cumsum(lengths_ms[order]))
    last = np.searchsorted(ends[order], asked_kinds + 1j * asked_us)
    first = np.maximum(np.searchsorted(ends[order], asked_kinds + 0j), last - most)
    return np.where(first < last, (so_far[last] - so_far[first]) // np.maximum(last - first, 1), -1)
