"""What the record suggests about the scheduler: its delays, pauses and curfews, and what one owner may run."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from .policy import DAY_S, Curfew, Limit
from .record import Record
from .steps import Floats, Mask

_LEAST_CASES = 3
# Instants that are this close are one.
_ROUNDING_S = 1e-5
# A limit is worth a replay if it would explain this share of the waiting.
_LEAST_EXPLAINED = 0.03
_LEAST_JOBS_AT_LIMIT = 20
_SHORTEST_PAUSE_S = 300
# A curfew keeps this far from the starts around it, which may all have one time of day.
_MOMENT_S = 1e-3
_SHORTEST_CURFEW_S, _LEAST_JOBS_IN_CURFEW, _LEAST_CURFEWS = 3 * 3600, 15, 5


def delays_s(record: Record) -> list[float]:
    """How long a job waited that found room and nobody before it. The likeliest value comes first."""
    jobs = record.jobs
    is_first = np.diff(jobs.ready, prepend=-np.inf) > 0
    earlier = jobs.ready - _ROUNDING_S
    has_room = record.free.at(earlier) >= record.queued.at(earlier) + jobs.slots
    is_clear = jobs.timed & jobs.started & has_room
    groups = is_clear & is_first & (record.queued.at(earlier) == 0), is_clear
    medians_s = [max(float(np.median(jobs.wait[one])), 0) for one in groups if one.sum() >= _LEAST_CASES]
    if record.is_autoscaled and len(medians_s) > 1:
        # Where workers poll, the first job of a burst is taken at once, and the usual delay lies between the two.
        medians_s.append(float(np.sqrt(medians_s[0] * medians_s[1])))
    return [*dict.fromkeys([*medians_s, 0.0])]


def handovers_s(record: Record) -> list[float]:
    """How long it took from slots coming free to the start of a job that had lacked them."""
    jobs = record.jobs.take(np.flatnonzero(record.jobs.started))
    jobs = jobs.take(np.argsort(jobs.start, kind="stable"))
    ends = np.concatenate([jobs.start + jobs.run, record.workers.ready])
    ends = ends[ends <= jobs.start.max(initial=-np.inf)]
    following = np.searchsorted(jobs.start, ends - _ROUNDING_S)
    had_lacked = (jobs.ready[following] < ends) & (record.free.at(ends - _ROUNDING_S) < jobs.slots[following])
    gaps_s = np.maximum(jobs.start[following] - ends, 0)[had_lacked]
    if len(gaps_s) < _LEAST_CASES:
        return [0.0]
    return [*dict.fromkeys([float(np.median(gaps_s)), float(np.quantile(gaps_s, 0.1))])]


def pauses(record: Record, delay_s: float) -> tuple[tuple[float, float], ...]:
    """Long spells in which nothing started though any job would have fitted, and that no job's end closed."""
    jobs, prompt_s = record.jobs, 3 * delay_s + 1
    order = np.flatnonzero(jobs.started)[np.argsort(jobs.start[jobs.started], kind="stable")]
    starts, waits = np.append(jobs.start[order], record.until), np.append(jobs.wait[order], np.inf)
    # From the first instant since the start before it at which all fitted.
    fitting = np.append(record.all_fit.times[record.all_fit.values > 0], np.inf)
    since = fitting[np.searchsorted(fitting, np.append(-np.inf, starts[:-1]))]
    freed = np.sort(np.concatenate([[-np.inf], jobs.start[order] + jobs.run[order], record.workers.ready]))
    is_unprompted = (starts - freed[np.searchsorted(freed, starts + _ROUNDING_S) - 1] > prompt_s) & (waits > prompt_s)
    is_pause = is_unprompted & (starts - since > max(_SHORTEST_PAUSE_S, 3 * prompt_s))
    return tuple(zip(since[is_pause].tolist(), (starts[is_pause] - delay_s).tolist(), strict=True))


def curfews(record: Record) -> Iterator[Curfew]:
    """For size and for time limit: the hours in which, day after day, jobs above some value came but never started."""
    jobs = record.jobs.take(np.flatnonzero(record.jobs.started & record.jobs.timed))
    by_time_of_day = np.argsort(jobs.start % DAY_S)
    starts, ready = jobs.start[by_time_of_day] % DAY_S, jobs.ready[by_time_of_day]
    for measure in ("slots", "time_limit"):
        values, found = getattr(jobs, measure)[by_time_of_day], {}
        for least in np.unique(np.quantile(np.unique(values), np.linspace(0, 1, 64), method="lower"))[1:].tolist():
            own = starts[values >= least]
            gaps_s = np.diff(own, append=own[0] + DAY_S)
            from_s, length_s = float(own[gaps_s.argmax()]), float(gaps_s.max())
            days, into_s = np.divmod(ready[values >= least] - from_s, DAY_S)
            days = days[into_s < length_s]
            is_usual = len(days) >= _LEAST_JOBS_IN_CURFEW and len(np.unique(days)) >= _LEAST_CURFEWS
            if length_s >= _SHORTEST_CURFEW_S and is_usual:
                found[Curfew(measure, least, from_s + _MOMENT_S, length_s - 2 * _MOMENT_S)] = len(days)
        if found:
            yield max(found, key=found.__getitem__)


def unusable(record: Record) -> list[float]:
    """The slots of a fixed pool that stayed free even at its fullest."""
    least = record.free.quantile(record.covered, 0)
    return [least] if least and not record.is_autoscaled else []


def limits(record: Record) -> list[Limit | None]:
    """The most that an owner ever ran at once, where jobs waited beside free slots while their owner was at that.

    The likeliest comes first, and None is among them unless a limit is beyond doubt.
    """
    jobs = record.jobs
    midway = jobs.ready + jobs.wait / 2
    # An autoscaler does not start workers for jobs that a limit holds back.
    room = record.size.at(midway) - record.held.at(midway) if record.is_autoscaled else record.free.at(midway)
    could_start = (jobs.wait > 0) & (room >= jobs.slots)
    least_s = max(_LEAST_EXPLAINED * jobs.wait.sum(), 1e-9)
    sure: dict[tuple[str, float], Limit] = {}
    possible: list[Limit] = []
    # The widest comes first, since the narrower ones stop at its limit too.
    for owner in ("account", "user", "group", "name", "pool") if could_start.any() else ():
        for unit in ("slots", "jobs") if np.ptp(jobs.slots) else ("slots",):
            limit = Limit(owner, unit, np.inf)
            owners, counts, _ = limit.columns(jobs)
            if not owners.any() or (owner != "pool" and not np.ptp(owners)):
                continue
            peaks, reached, wanted = _levels(record, owners, counts, midway)
            is_stopped = could_start & (owners != 0) & (wanted > counts)
            most = float(peaks[owners != 0].max())
            at_most = is_stopped & (wanted > most)
            # One just below the pool's size explains little of the record, and much of what a larger pool would do.
            if owner != "pool" and min(at_most.sum(), (reached[owners != 0] == most).sum()) >= _LEAST_JOBS_AT_LIMIT:
                sure.setdefault((unit, most), limit._replace(most=most))
            elif jobs.wait[at_most].sum() >= least_s:
                possible.append(limit._replace(most=most))
            only, at_own = _own_limits(owners, peaks, is_stopped, is_stopped & (wanted > peaks))
            if any(own < most for _, own in only) and jobs.wait[at_own].sum() >= least_s:
                possible.append(limit._replace(only=only))
    # An account also stops where all of its users are at their limits, so the lowest is the likeliest.
    return [*sorted(sure.values(), key=lambda limit: limit.most), *possible] if sure else [None, *possible]


def _levels(record: Record, owners: Floats, counts: Floats, times: Floats) -> tuple[Floats, Floats, Floats]:
    """For each job, what its owner ran: at most, once the job had started, and had the job started at its time."""
    jobs = record.jobs
    places = np.unique(owners, return_inverse=True)[1]
    running = counts * jobs.started
    # Ends come first among events of one instant, then starts, then the times asked about.
    order = np.lexsort((np.concatenate([jobs.start + jobs.run - _ROUNDING_S, jobs.start, times]), np.tile(places, 3)))
    levels = np.empty(3 * len(jobs))
    levels[order] = np.concatenate([-running, running, np.zeros(len(jobs))])[order].cumsum()
    _, at_start, at_time = levels.reshape(3, -1)
    peaks = np.ones(places.max() + 1)
    # A job that is larger than the limit may have been let through alone.
    reached = np.where(jobs.started & (at_start > counts), at_start, 0)
    np.maximum.at(peaks, places, reached)
    return peaks[places], reached, at_time + counts


def _own_limits(
    owners: Floats, peaks: Floats, is_stopped: Mask, at_peak: Mask
) -> tuple[tuple[tuple[float, float], ...], Mask]:
    """The owners whose jobs, when they waited beside free slots, nearly always did so at the owner's own peak."""
    names, firsts, places = np.unique(owners, return_index=True, return_inverse=True)
    cases = np.bincount(places, at_peak)
    has_own = (cases >= _LEAST_JOBS_AT_LIMIT) & (cases >= 0.7 * np.bincount(places, is_stopped))
    return tuple(zip(names[has_own].tolist(), peaks[firsts][has_own].tolist(), strict=True)), has_own[places] & at_peak
