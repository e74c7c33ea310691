"""The answers: why one job waited, and why a pool's jobs did."""

from __future__ import annotations

from datetime import datetime
from typing import Any

import numpy as np

from lifecycle._ask import left_out
from lifecycle._ask.coverage import Moment, Period, bind, microseconds, seconds_in, shared_hosts, systems
from lifecycle._ask.eta import eta_of_attempt
from lifecycle._ask.history import WAITING, history_of, limit_of, note_gap, note_reuse
from lifecycle._ask.lookup import find_entity, find_pool, quoted
from lifecycle._ask.timeline import stage_rows
from lifecycle._base.errors import NotFound, UsageError
from lifecycle._base.filters import Filters
from lifecycle._base.message import Caveat, Param
from lifecycle._base.text import clock
from lifecycle._store import Store
from lifecycle.fold import Attempt

from . import caveats
from .answers import JobWait, PoolWait, Wait
from .causes import split
from .cures import cures
from .holders import holder_key, holders, key_name
from .needs import circle, last_dependency
from .spans import SQL, PoolSpans, Waits, integers, load_spans, merged, sweep

_MOST_POOLS = 20
_LEAST_FOR_OUTLIER = 10
_LEAST_OUTLIER_S = 60


def explain_job(
    store: Store,
    id: str,
    system: str | None = None,
    attempt: int | None = None,
    now: datetime | None = None,
    *,
    at: datetime | None = None,
    by: str | None = None,
) -> JobWait:
    """Why the job's last attempt, or the given one, waited. Raises NotFound or Ambiguous."""
    moment = Moment.of(at, now)
    history = history_of(store, find_entity(store, id, system, "job", moment=moment), moment)
    job = history.attempt(attempt)
    key = holder_key(store, by, job.start_time)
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
        queued=None if "no_start" in job.flags and not queued else seconds_in(queued),
        blocked=seconds_in(blocked),
        stages=stage_rows(job),
        reasons=list(dict.fromkeys(reasons)),
        blocked_by=blocked_by,
        missing_needs=missing_needs,
        circular_needs=circle(store, job, moment),
        waiting=last_stage_waits and limit.by in ("now", "records"),
        until=max((end for _, end in queued + blocked), default=None),
        records_end=last_stage_waits and limit.by == "records",
        as_of=records.as_of,
        by=key_name(key),
        caveats=history.caveats([job], moment) + note_reuse(store, history.entity, moment),
    )
    if answer.stages and history.untimed_end(job):
        answer.stages[-1] |= {"end_time": None, "seconds": None}
    if last_stage_waits and (untimed := history.untimed_end(job)):
        answer.caveats.append(Caveat(f"The wait counts only until the job was last seen: {untimed}."))
    if answer.queued:
        _explain_queued(answer, store, moment, job, queued, key)
    if last_stage_waits:
        answer.caveats += note_gap(store, history, job, records, moment)
    if answer.waiting and job.state == "queued":
        answer.eta = eta_of_attempt(store, job, moment)
    met = Filters(job.system, job.pool, since=queued[0][0], until=queued[-1][1]) if queued else None
    answer.caveats += left_out.at_limit(store, moment, met, [history.entity])
    return answer


def _explain_queued(
    answer: JobWait, store: Store, moment: Moment, job: Attempt, queued: list[Period], key: str
) -> None:
    since, until = queued[0][0], queued[-1][1]
    periods_us = merged([(microseconds(start), microseconds(end)) for start, end in queued])
    own = (job.slots, microseconds(job.start_time), microseconds(job.deadline or until), 0)
    waits = Waits(*integers([(*period, *own) for period in periods_us]).T)
    others = sorted(set(job.attrs.get("waits_in", "").split(",")) - {"", job.pool})[:_MOST_POOLS]
    pools = sweep(store, moment, job.system, {name: [(since, until)] for name in (job.pool, *others)})
    pool = pools[job.pool]
    records = systems(store, moment)[job.system]
    gaps = records.gaps(job.pool, since, until)
    answer.uncovered = _uncovered(gaps)
    _fill(answer, store, moment, pool, waits, (since, until))
    answer.ahead = _ahead(pool, periods_us, microseconds(job.start_time))
    answer.by, answer.held_by = holders(store, moment, job.system, job.pool, periods_us, key)
    answer.other_pools = {other: split(pools[other], waits).causes() for other in others}
    answer.caveats += left_out.pruned([records], since)
    if gaps and gaps[-1][1] > records.pruned and "unknown" in answer.causes:
        answer.caveats.append(caveats.uncovered(gaps, "slots that look free may have been busy"))


def explain_pool(
    store: Store,
    pool: str,
    system: str | None = None,
    since: datetime | None = None,
    until: datetime | None = None,
    now: datetime | None = None,
    *,
    at: datetime | None = None,
    moment: Moment | None = None,
    by: str | None = None,
) -> PoolWait:
    """The sum of the causes of all the pool's waits, as far as they lie in the period. Raises NotFound or Ambiguous."""
    moment = moment or Moment.of(at, now)
    if since and since >= min(until or moment.now, moment.now):
        raise UsageError(
            "the period is empty: ", Param("since"), " must lie before ", Param("until"), ", and in the past"
        )
    system = find_pool(store, pool, system, moment=moment)
    records, key = systems(store, moment).get(system), holder_key(store, by, since)
    if records is None:
        raise NotFound(f"the system {quoted(system)} has no event up to {clock(moment.now)}")
    start = since or records.first_event
    end = min(until or (records.period_end if start < records.period_end else records.horizon), records.horizon)
    answer = PoolWait(system=system, pool=pool, since=since, until=end, as_of=records.as_of, by=key_name(key))
    answer.records_end = records.ended and end == records.horizon
    if start >= end:
        answer.queued, answer.until, answer.records_end = None, until, False
        answer.caveats.append(
            Caveat(f"The records of {system} run from {clock(records.first_event)} to {clock(records.horizon)}.")
        )
        return answer
    spans = load_spans(store, moment, system, pool, start, end)
    waits = spans.waits
    lengths_us = np.minimum(waits.end_us, spans.until_us) - np.maximum(waits.start_us, spans.since_us)
    waited = np.flatnonzero(lengths_us > 0)
    if len(waited):
        answer.queued = float(lengths_us[waited].sum(dtype=np.float64)) / 1e6
        answer.jobs = len(np.unique(waits.attempt_key[waited]))
        answer.waiting = bool((waits.end_us[waited] >= spans.until_us).any())
        _fill(answer, store, moment, spans, waits, (start, end))
        # The start that ends a wait belongs to it here, since the question is who was served.
        periods = zip(waits.start_us[waited].tolist(), (waits.end_us[waited] + 1).tolist(), strict=True)
        answer.ahead = _ahead(spans, merged(sorted(periods)), None)
        inside = np.clip([waits.start_us[waited], waits.end_us[waited]], spans.since_us, spans.until_us).tolist()
        periods_us = merged(sorted(zip(*inside, strict=True)))
        answer.by, answer.held_by = holders(store, moment, system, pool, periods_us, key)
        params = {"system": system, "pool": pool, "since": start, "until": end, "horizon": records.horizon}
        answer.longest = store.query(*bind(store, moment, SQL["longest"], params)).rows
        for row in answer.longest:
            share = row.pop("in_period") / answer.queued
            if share > 0.5 and answer.jobs >= _LEAST_FOR_OUTLIER and row["waited"] >= _LEAST_OUTLIER_S:
                answer.caveats.append(caveats.outlier(system, row["id"], share))
    if gaps := records.gaps(pool, start, end):
        answer.uncovered = _uncovered(gaps)
    answer.caveats += left_out.pruned([records], since)
    if gaps and gaps[-1][1] > records.pruned:
        answer.caveats.append(
            caveats.uncovered(gaps, "waits may be missing, and slots that look free may have been busy")
        )
    filters = Filters(system, pool, since=since, until=until)
    answer.caveats += left_out.notes(store, moment, filters)
    return answer


def _periods(job: Attempt, stage: str, limit: datetime) -> list[Period]:
    return [(one.start_time, one.end_time or limit) for one in job.stages if one.stage == stage]


def _uncovered(gaps: list[Period]) -> list[dict[str, datetime]]:
    return [{"since": since, "until": until} for since, until in gaps]


def _fill(answer: Wait, store: Store, moment: Moment, pool: PoolSpans, waits: Waits, period: Period) -> None:
    """The causes, the pool's notes, and what to do about a cause that is curable or unknown."""
    parts = split(pool, waits)
    answer.causes, answer.mean_slots = parts.causes(), parts.mean_slots()
    answer.what_if = cures(store, moment, answer.system, answer.pool, answer.causes, *period)
    params = {"system": answer.system, "pool": answer.pool, "since": period[0], "until": period[1]}
    answer.notes = store.query(SQL["pool_notes"], params).rows
    if pool.spells.shares_hosts.any():
        answer.shares_hosts = shared_hosts(store, moment, answer.system, *period).get(answer.pool, [])
    if answer.causes.keys() & {"idle", "too_few"}:
        answer.caveats += caveats.unknown_ends(store, moment, answer.system, answer.pool, period)
    pruned_us = microseconds(systems(store, moment)[answer.system].pruned)
    unknown = (parts.seconds["unknown"] > 0) & (parts.times_us[:-1] >= pruned_us)
    if (unknown & ~parts.sized).any():
        answer.caveats.append(caveats.no_size(answer.pool))
    if (unknown & parts.sized).any() and answer.shares_hosts:
        answer.caveats.append(caveats.shared_hosts(answer.shares_hosts))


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
