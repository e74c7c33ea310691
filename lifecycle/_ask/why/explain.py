"""The answers: why one job waited, and why a pool's jobs did."""

from __future__ import annotations

from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from typing import Any

import numpy as np

from lifecycle._ask.lookup import events_of, find_attempt, find_entity, find_pool, newest_events
from lifecycle._ask.timeline import stage_rows
from lifecycle._base.errors import UsageError
from lifecycle._base.message import Param
from lifecycle._store import Store
from lifecycle.fold import Attempt, fold

from .causes import split
from .needs import circle, last_dependency
from .spans import EPOCH, SQL, PoolSpans, Waits, integers, load_spans, merged, microseconds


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
    as_of: datetime | None = None
    """The system's newest event."""


@dataclass(kw_only=True)
class JobWait(Wait):
    id: str
    attempt: int
    name: str
    slots: int
    state: str
    approximate: bool
    """The attempt ended while it waited, and the time of that is only a lower bound."""
    stages: list[dict[str, Any]]
    blocked: float
    reasons: list[str]
    """The scheduler's own, as its events `blocked` and `queued` gave them."""
    blocked_by: dict[str, Any] | None
    missing_needs: list[str]
    circular_needs: list[str]


@dataclass(kw_only=True)
class PoolWait(Wait):
    since: datetime | None
    jobs: int = 0
    """The attempts that spent any time queued in the period."""


def explain_job(
    store: Store, id: str, system: str | None = None, attempt: int | None = None, now: datetime | None = None
) -> JobWait:
    """Why the job's last attempt, or the given one, waited. Raises NotFound or Ambiguous."""
    now = now or datetime.now(UTC)
    entity = find_entity(store, id, system, "job")
    events = events_of(store, entity)
    job = find_attempt(entity, fold(events), attempt)
    queued, blocked = _periods(job, "queued", now), _periods(job, "blocked", now)
    blocked_by, missing_needs = last_dependency(store, job)
    reasons = [e.reason for e in events if e.reason and e.attempt == job.attempt and e.state in ("blocked", "queued")]
    answer = JobWait(
        system=job.system,
        pool=job.pool,
        id=job.id,
        attempt=job.attempt,
        name=job.name,
        slots=job.slots,
        state=job.state,
        approximate=job.approximate and bool(job.stages) and job.stages[-1].stage in ("blocked", "queued"),
        queued=None if "no_start" in job.flags and not queued else _seconds(queued),
        blocked=_seconds(blocked),
        stages=stage_rows(job),
        reasons=list(dict.fromkeys(reasons)),
        blocked_by=blocked_by,
        missing_needs=missing_needs,
        circular_needs=circle(store, job),
        waiting=job.end_time is None and job.state in ("blocked", "queued"),
        until=max((end for _, end in queued + blocked), default=None),
        as_of=newest_events(store).get(job.system),
    )
    if answer.queued:
        since, until = queued[0][0], queued[-1][1]
        spans_us = merged([(microseconds(start), microseconds(end)) for start, end in queued])
        own = (job.slots, microseconds(job.start_time), microseconds(job.deadline or until), 0)
        waits = Waits(*integers([(*span, *own) for span in spans_us]).T)
        pool = load_spans(store, job.system, job.pool, since, until)
        _fill(answer, store, pool, waits, since, until)
        answer.ahead = _ahead(pool, spans_us, microseconds(job.start_time))
    return answer


def explain_pool(
    store: Store,
    pool: str,
    system: str | None = None,
    since: datetime | None = None,
    until: datetime | None = None,
    now: datetime | None = None,
) -> PoolWait:
    """The sum of the causes of all the pool's waits, as far as they lie in the period. Raises NotFound or Ambiguous."""
    now = now or datetime.now(UTC)
    start, until = since or EPOCH, min(until or now, now)
    if start >= until:
        raise UsageError(
            "the period is empty: ", Param("since"), " must lie before ", Param("until"), ", and in the past"
        )
    system = find_pool(store, pool, system)
    answer = PoolWait(system=system, pool=pool, since=since, until=until, as_of=newest_events(store).get(system))
    spans = load_spans(store, system, pool, start, until)
    waits = spans.waits
    lengths_us = np.minimum(waits.end_us, spans.until_us) - np.maximum(waits.start_us, spans.since_us)
    waited = np.flatnonzero(lengths_us > 0)
    if len(waited):
        answer.queued = float(lengths_us[waited].sum(dtype=np.float64)) / 1e6
        answer.jobs = len(np.unique(waits.attempt_key[waited]))
        answer.waiting = bool((waits.end_us[waited] >= spans.until_us).any())
        _fill(answer, store, spans, waits, start, until)
        # The start that ends a wait belongs to it here, since the question is who was served.
        periods = zip(waits.start_us[waited].tolist(), (waits.end_us[waited] + 1).tolist(), strict=True)
        answer.ahead = _ahead(spans, merged(sorted(periods)), None)
    return answer


def main_causes(
    store: Store, system: str, pool: str, periods: list[tuple[datetime, datetime]]
) -> list[tuple[str | None, float | None]]:
    """For each period, the largest cause of the pending jobs' waiting, and its share."""
    spans = load_spans(store, system, pool, min(since for since, _ in periods), max(until for _, until in periods))
    parts = split(spans, spans.waits)
    found: list[tuple[str | None, float | None]] = []
    for since, until in periods:
        causes = parts.causes(microseconds(since), microseconds(until))
        causes.pop("expired", None)
        main = next(iter(causes), None)
        found.append((main, causes[main] / sum(causes.values()) if main else None))
    return found


def _periods(job: Attempt, stage: str, now: datetime) -> list[tuple[datetime, datetime]]:
    return [(one.start_time, one.end_time or max(now, one.start_time)) for one in job.stages if one.stage == stage]


def _seconds(periods: list[tuple[datetime, datetime]]) -> float:
    return sum((end - start for start, end in periods), timedelta()).total_seconds()


def _fill(answer: Wait, store: Store, pool: PoolSpans, waits: Waits, since: datetime, until: datetime) -> None:
    parts = split(pool, waits)
    answer.causes, answer.mean_slots = parts.causes(), parts.mean_slots()
    params = {"system": answer.system, "pool": answer.pool, "since": since, "until": until}
    answer.notes = store.query(SQL["pool_notes"], params).rows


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
