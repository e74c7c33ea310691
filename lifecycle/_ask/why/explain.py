"""The answers: why one job waited, and why a pool's jobs did."""

from __future__ import annotations

from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Any

import numpy as np

from lifecycle._ask.coverage import Moment, bind, gaps, microseconds, shared_hosts, systems
from lifecycle._ask.history import WAITING, history_of, limit_of
from lifecycle._ask.lookup import find_entity, find_pool, listed, quoted
from lifecycle._ask.timeline import stage_rows
from lifecycle._base.errors import NotFound, UsageError
from lifecycle._base.message import Caveat, Param, Question
from lifecycle._base.text import clock, duration
from lifecycle._store import Store
from lifecycle.fold import Attempt

from .causes import split
from .needs import circle, last_dependency
from .spans import SQL, PoolSpans, Waits, integers, load_spans, merged

_Period = tuple[datetime, datetime]
_MOST_POOLS = 20


@dataclass(kw_only=True)
class Wait:
    """What both answers have. The fields of each are those of its JSON object."""

    system: str
    pool: str
    queued: float | None = 0.0
    """Seconds. None where the job was first seen when it had its host."""
    causes: dict[str, float] = field(default_factory=dict)
    """Seconds, largest first, of the causes that have any."""
    mean_slots: dict[str, float] = field(default_factory=dict)
    ahead: list[dict[str, Any]] = field(default_factory=list)
    """group_id, jobs and slots of what started in the pool meanwhile, most jobs first."""
    notes: list[dict[str, Any]] = field(default_factory=list)
    """time, note and reason of the pool's errors and changes meanwhile."""
    waiting: bool = False
    """The wait goes on, and was counted up to `until`."""
    until: datetime | None = None
    records_end: bool = False
    """`until` is where the system's records end, and nothing is known after it."""
    as_of: datetime | None = None
    """When the system was last heard of."""
    uncovered: list[dict[str, datetime]] = field(default_factory=list)
    """since and until of each period meanwhile for which the records do not have all of the pool's jobs."""
    shares_hosts: list[str] = field(default_factory=list)
    """The other pools that run on its hosts."""
    caveats: list[str] = field(default_factory=list)


@dataclass(kw_only=True)
class JobWait(Wait):
    id: str
    attempt: int
    name: str
    slots: int
    state: str
    approximate: bool
    """The attempt ended while it waited, and the time of that is only a lower bound."""
    expired: bool
    """It was still waiting at its deadline and has no end, so the wait was counted up to the deadline."""
    stages: list[dict[str, Any]]
    blocked: float
    reasons: list[str]
    """The scheduler's own, as its events `blocked` and `queued` gave them."""
    blocked_by: dict[str, Any] | None
    missing_needs: list[str]
    circular_needs: list[str]
    other_pools: dict[str, dict[str, float]] = field(default_factory=dict)
    """Where it waited for any of several pools: the causes in each of the others."""


@dataclass(kw_only=True)
class PoolWait(Wait):
    since: datetime | None
    jobs: int = 0
    """The attempts that spent any time queued in the period."""
    longest: list[dict[str, Any]] = field(default_factory=list)
    """id, attempt, name, group_id, state and `waited` of those that waited longest, in the period or outside it."""


def explain_job(
    store: Store,
    id: str,
    system: str | None = None,
    attempt: int | None = None,
    now: datetime | None = None,
    *,
    at: datetime | None = None,
) -> JobWait:
    """Why the job's last attempt, or the given one, waited. Raises NotFound or Ambiguous."""
    moment = Moment.of(at, now)
    history = history_of(store, find_entity(store, id, system, "job"), moment)
    job = history.attempt(attempt)
    records = systems(store, moment)[job.system]
    limit = limit_of(job, records)
    queued, blocked = _periods(job, "queued", limit.time), _periods(job, "blocked", limit.time)
    last_stage_waits = bool(job.stages) and job.stages[-1].stage in WAITING
    blocked_by, missing_needs = last_dependency(store, job, moment)
    reasons = [e.reason for e in history.events if e.reason and e.attempt == job.attempt and e.state in WAITING]
    answer = JobWait(
        system=job.system,
        pool=job.pool,
        id=job.id,
        attempt=job.attempt,
        name=job.name,
        slots=job.slots,
        state=job.state,
        approximate=last_stage_waits and (job.approximate or bool(history.untimed_end(job))),
        expired=limit.by == "deadline",
        queued=None if "no_start" in job.flags and not queued else _seconds(queued),
        blocked=_seconds(blocked),
        stages=stage_rows(job),
        reasons=list(dict.fromkeys(reasons)),
        blocked_by=blocked_by,
        missing_needs=missing_needs,
        circular_needs=circle(store, job, moment),
        waiting=last_stage_waits and limit.by in ("now", "records"),
        until=max((end for _, end in queued + blocked), default=None),
        records_end=last_stage_waits and limit.by == "records",
        as_of=records.as_of,
        caveats=history.caveats([job], moment),
    )
    if last_stage_waits and (untimed := history.untimed_end(job)):
        answer.caveats.append(Caveat(f"The wait counts only until the job was last seen: {untimed}."))
    if answer.queued:
        _explain_queued(answer, store, moment, job, queued)
    return answer


def _explain_queued(answer: JobWait, store: Store, moment: Moment, job: Attempt, queued: list[_Period]) -> None:
    since, until = queued[0][0], queued[-1][1]
    periods_us = merged([(microseconds(start), microseconds(end)) for start, end in queued])
    own = (job.slots, microseconds(job.start_time), microseconds(job.deadline or until), 0)
    waits = Waits(*integers([(*period, *own) for period in periods_us]).T)
    pool = load_spans(store, moment, job.system, job.pool, since, until)
    _note_coverage(answer, store, moment, since, until)
    _fill(answer, store, pool, waits, since, until)
    answer.ahead = _ahead(pool, periods_us, microseconds(job.start_time))
    for other in sorted(set(job.attrs.get("waits_in", "").split(",")) - {"", job.pool})[:_MOST_POOLS]:
        answer.other_pools[other] = split(load_spans(store, moment, job.system, other, since, until), waits).causes()
    if "unknown" in answer.causes:
        answer.caveats += _uncovered(answer, "slots that look free may have been busy")


def explain_pool(
    store: Store,
    pool: str,
    system: str | None = None,
    since: datetime | None = None,
    until: datetime | None = None,
    now: datetime | None = None,
    *,
    at: datetime | None = None,
) -> PoolWait:
    """The sum of the causes of all the pool's waits, as far as they lie in the period. Raises NotFound or Ambiguous."""
    moment = Moment.of(at, now)
    if since and since >= min(until or moment.now, moment.now):
        raise UsageError(
            "the period is empty: ", Param("since"), " must lie before ", Param("until"), ", and in the past"
        )
    system = find_pool(store, pool, system)
    records = systems(store, moment).get(system)
    if records is None:
        raise NotFound(f"the system {quoted(system)} has no event up to {clock(moment.now)}")
    start = since or records.first_event
    end = min(until or (records.period_end if start < records.period_end else records.horizon), records.horizon)
    answer = PoolWait(system=system, pool=pool, since=since, until=end, as_of=records.as_of)
    answer.records_end = records.ended and end == records.horizon
    if start >= end:
        answer.queued, answer.until, answer.records_end = None, until, False
        answer.caveats.append(
            Caveat(f"The records of {system} run from {clock(records.first_event)} to {clock(records.horizon)}.")
        )
        return answer
    _note_coverage(answer, store, moment, start, end)
    spans = load_spans(store, moment, system, pool, start, end)
    waits = spans.waits
    lengths_us = np.minimum(waits.end_us, spans.until_us) - np.maximum(waits.start_us, spans.since_us)
    waited = np.flatnonzero(lengths_us > 0)
    if len(waited):
        answer.queued = float(lengths_us[waited].sum(dtype=np.float64)) / 1e6
        answer.jobs = len(np.unique(waits.attempt_key[waited]))
        answer.waiting = bool((waits.end_us[waited] >= spans.until_us).any())
        _fill(answer, store, spans, waits, start, end)
        # The start that ends a wait belongs to it here, since the question is who was served.
        periods = zip(waits.start_us[waited].tolist(), (waits.end_us[waited] + 1).tolist(), strict=True)
        answer.ahead = _ahead(spans, merged(sorted(periods)), None)
        params = {"system": system, "pool": pool, "since": start, "until": end, "horizon": records.horizon}
        answer.longest = store.query(*bind(store, moment, SQL["longest"], params)).rows
    answer.caveats += _uncovered(answer, "waits may be missing, and slots that look free may have been busy")
    return answer


def main_causes(
    store: Store, moment: Moment, system: str, pool: str, periods: list[_Period]
) -> list[tuple[str | None, float | None]]:
    """For each period, the largest cause of the pending jobs' waiting, and its share."""
    spans = load_spans(
        store, moment, system, pool, min(since for since, _ in periods), max(until for _, until in periods)
    )
    parts = split(spans, spans.waits)
    found: list[tuple[str | None, float | None]] = []
    for since, until in periods:
        causes = parts.causes(microseconds(since), microseconds(until))
        causes.pop("expired", None)
        main = next(iter(causes), None)
        found.append((main, causes[main] / sum(causes.values()) if main else None))
    return found


def _periods(job: Attempt, stage: str, limit: datetime) -> list[_Period]:
    return [(one.start_time, one.end_time or limit) for one in job.stages if one.stage == stage]


def _seconds(periods: list[_Period]) -> float:
    return sum((end - start for start, end in periods), timedelta()).total_seconds()


def _fill(answer: Wait, store: Store, pool: PoolSpans, waits: Waits, since: datetime, until: datetime) -> None:
    parts = split(pool, waits)
    answer.causes, answer.mean_slots = parts.causes(), parts.mean_slots()
    params = {"system": answer.system, "pool": answer.pool, "since": since, "until": until}
    answer.notes = store.query(SQL["pool_notes"], params).rows
    if parts.seconds["unknown"][parts.sized].any() and answer.shares_hosts:
        answer.caveats.append(
            Caveat(
                f"The pool shares hosts with {listed(answer.shares_hosts)}, so slots that look free may have been "
                "busy there. To treat a Slurm machine as one pool, import it with ",
                Question("import", "slurm", {"one_pool": "NAME"}),
                ".",
            )
        )
    if parts.seconds["unknown"][~parts.sized].any():
        answer.caveats.append(
            Caveat(
                "Where the pool had reported neither a worker nor max_slots, nothing shows whether it was full. "
                "State its size with a max_slots note, or with ",
                Question("import", params={"slots": "POOL=N"}),
                ".",
            )
        )


def _note_coverage(answer: Wait, store: Store, moment: Moment, since: datetime, until: datetime) -> None:
    missing = gaps(store, moment, answer.system, answer.pool, since, until)
    answer.uncovered = [{"since": start, "until": end} for start, end in missing]
    answer.shares_hosts = shared_hosts(store, moment, answer.system, since, until).get(answer.pool, [])


def _uncovered(answer: Wait, consequence: str) -> list[str]:
    periods = [(gap["since"], gap["until"]) for gap in answer.uncovered]
    if not periods:
        return []
    when = listed([f"{clock(since)} to {clock(until)}" for since, until in periods], 3)
    return [
        Caveat(
            f"For {duration(_seconds(periods))} ({when}) the records may not have all of the pool's jobs, so "
            f"{consequence}. Import that period too or, if a file has all of it, say so with ",
            Question("import", params={"covers": "FROM..TO"}),
            ".",
        )
    ]


def _ahead(pool: PoolSpans, periods_us: list[tuple[int, int]], began_us: int | None) -> list[dict[str, Any]]:
    """The groups whose jobs started in these periods. `came_later` counts their jobs that began after `began_us`."""
    starts = pool.starts
    inside = np.searchsorted(integers(periods_us).ravel(), starts.time_us, "right") % 2 == 1
    groups: dict[str, dict[str, Any]] = {}
    for index in np.flatnonzero(inside & (starts.time_us >= pool.since_us)).tolist():
        group = groups.setdefault(starts.group_id[index], {"group_id": starts.group_id[index], "jobs": 0, "slots": 0})
        group["jobs"] += 1
        group["slots"] += int(starts.slots[index])
        if began_us is not None:
            group["came_later"] = group.get("came_later", 0) + int(starts.began_us[index] > began_us)
    return sorted(groups.values(), key=lambda group: (-group["jobs"], group["group_id"]))
