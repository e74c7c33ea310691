"""How long a group took, and the chain of jobs that ended it: for `critical-path` and `groups` alike.

Attempts are rows as in queries/critical-path.sql. Times are in microseconds since 1970.
"""

from __future__ import annotations

from bisect import bisect_right
from collections import Counter
from datetime import datetime
from itertools import pairwise
from typing import Any, NamedTuple

from lifecycle._ask.coverage import Records, from_microseconds, microseconds
from lifecycle._base.vocabulary import MAX_SKEW

from .explain import SQL
from .model import Request

_SKEW_US = int(MAX_SKEW.total_seconds() * 1e6)
INFERRED = "the path is inferred from the times: a job is taken to need the one that ended last before it was queued."

Job = list[dict[str, Any]]
"""The rows of one job's attempts, in order."""
Chain = list[tuple[str, int]]
"""The ids of its jobs from first to last, each with the end of its part."""


class Part(NamedTuple):
    """A job's part of a chain."""

    id: str
    length_us: int
    stages_us: Counter[str]
    """With `gap` for the time in no attempt."""


def end_us(job: Job) -> int:
    return int(max(attempt["end_us"] for attempt in job))


def needs(job: Job) -> set[str]:
    return {need for attempt in job for need in attempt["needs"]}


def limit(request: Request, records: Records, attempts: list[dict[str, Any]]) -> datetime:
    """What open jobs are measured to. Neither a later sample nor a silent system's last event is about this group."""
    newest = from_microseconds(max(row["end_us"] or row["stage_starts_us"][-1] for row in attempts))
    pools = {row["pool"] for row in attempts if row["end_us"] is None}
    if not pools or records.period_end < records.horizon:
        return newest
    if any(map(records.covers_horizon, pools)):
        return records.period_end
    [row] = request.query(SQL["sample_end"], system=records.system, time=newest).rows
    return min(from_microseconds(row["end_us"]), records.period_end) if row["end_us"] else records.period_end


def seen_jobs(attempts: list[dict[str, Any]], limit: datetime, now: datetime) -> dict[str, Job]:
    """The jobs in which something was seen to happen, each attempt with an end."""
    jobs: dict[str, Job] = {}
    limit_us = microseconds(limit)
    for row in attempts:
        if (seen_us := _seen_end_us(row, limit_us, limit < now)) is not None:
            jobs.setdefault(row["id"], []).append(row | {"end_us": seen_us, "is_open": row["end_us"] is None})
    return jobs


def _seen_end_us(row: dict[str, Any], limit_us: int, records_ended: bool) -> int | None:
    """Up to when an attempt lengthens its group. None if it only waited, until it expired or the records ended."""
    is_open, deadline_us = row["end_us"] is None, row["deadline_us"]
    seen_us: int = limit_us if is_open else row["end_us"]
    waits = row["stage_names"][-1:] in (["blocked"], ["queued"])
    expired = waits and deadline_us is not None and deadline_us <= seen_us
    if not row["started"] and (expired or (waits and is_open and records_ended)):
        return None
    if row["end_unknown"] or (is_open and waits and (expired or records_ended)):
        seen_us = 0
    return max([seen_us, *row["stage_starts_us"][-1:]])


def last_job(jobs: dict[str, Job], among: set[str]) -> str | None:
    """Of several that ended at once, or are all still open, one that none of the others needs."""
    ends = {id_: end_us(job) for id_, job in jobs.items() if id_ in among}
    latest_us = max(ends.values(), default=0)
    tied = [id_ for id_, ended_us in ends.items() if ended_us == latest_us]
    needed = {need for id_ in tied for need in needs(jobs[id_]) - {id_}}
    return min(tied, key=lambda id_: (id_ in needed, not needs(jobs[id_]), id_), default=None)


def by_needs(jobs: dict[str, Job], last: str) -> tuple[Chain, bool]:
    """Back from `last`, each time to the dependency that ended last; and whether that met a circle."""
    chain, circular = {last: end_us(jobs[last])}, False
    while True:
        known = {need for need in needs(jobs[last]) if need in jobs}
        circular |= any(need in chain for need in known)
        started_us = _started_us(jobs[last], chain[last])
        released = [(_release(jobs[need], started_us), end_us(jobs[need]), need) for need in known if need not in chain]
        if not released:
            return list(reversed(chain.items())), circular
        (_, released_us), _, last = max(released)
        chain[last] = released_us


def _started_us(job: Job, until_us: int) -> int:
    """When the last attempt that began by `until_us` stopped waiting."""
    for attempt in [attempt for attempt in job if attempt["start_us"] <= until_us][-1:]:
        for stage, start_us in zip(attempt["stage_names"], attempt["stage_starts_us"], strict=True):
            if stage not in ("blocked", "queued"):
                return int(min(start_us, until_us))
    return until_us


def _release(need: Job, started_us: int) -> tuple[bool, int]:
    """Whether, and when, `need` ended before a job started. A rerun that ended later did not hold that job up."""
    ends_us = [attempt["end_us"] for attempt in need if attempt["end_us"] <= started_us + _SKEW_US]
    return bool(ends_us), min(max(ends_us, default=started_us), started_us)


def by_times(jobs: dict[str, Job], last: str) -> Chain:
    """Back from `last`, each time to the job that ended last by the time that this one was ready to run."""
    ends = sorted((row["end_us"], id_) for id_, job in jobs.items() for row in job if row["ready_us"] < row["end_us"])
    chain = [(last, end_us(jobs[last]))]
    while earlier := bisect_right(ends, min(row["ready_us"] for row in jobs[last]), key=lambda end: end[0]):
        ended_us, last = ends[earlier - 1]
        chain.append((last, ended_us))
    return chain[::-1]


def parts(jobs: dict[str, Job], chain: Chain) -> list[Part]:
    """Each job counts from the end of the one before it."""
    found = []
    first_us = min(chain[0][1], *(row["start_us"] for row in jobs[chain[0][0]]))
    for (_, from_us), (id_, to_us) in pairwise([("", first_us), *chain]):
        spent = _stages_us(jobs[id_], from_us, to_us)
        if gap_us := to_us - from_us - spent.total():
            spent["gap"] = gap_us
        found.append(Part(id_, to_us - from_us, spent))
    return found


def _stages_us(job: Job, from_us: int, to_us: int) -> Counter[str]:
    """The job's time in each stage within its part. Where a retry overlaps the attempt before it, the retry counts."""
    spent: Counter[str] = Counter()
    for attempt in reversed(job):
        bounds = pairwise([*attempt["stage_starts_us"], attempt["end_us"]])
        for stage, (entered_us, left_us) in zip(attempt["stage_names"], bounds, strict=True):
            spent[stage] += max(0, min(left_us, to_us) - max(entered_us, from_us))
        to_us = min(to_us, attempt["start_us"])
    return spent
