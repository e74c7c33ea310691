"""The chain of dependencies that made a group end when it did."""

from __future__ import annotations

from collections import Counter
from datetime import datetime
from itertools import pairwise
from typing import Any

from lifecycle._ask.coverage import from_microseconds, microseconds
from lifecycle._base.errors import UsageError
from lifecycle._base.message import Caveat, Param
from lifecycle._base.table import Table
from lifecycle._base.text import clock, count, duration
from lifecycle._base.vocabulary import MAX_SKEW, STAGES

from .explain import SQL, listing, values
from .model import Report, Request, seconds

_SKEW_US = int(MAX_SKEW.total_seconds() * 1e6)

# The rows of one job's attempts, in order.
_Job = list[dict[str, Any]]


def _prepare(request: Request) -> None:
    if not request.filters.group_id:
        groups = values(request, "values", column="group_id", key="", wanted="", of_pools=False)
        if len(groups) > 1:
            raise UsageError(
                "critical-path is about one group: give ", Param("group_id"), f". The largest: {listing(groups)}"
            )
        # No group has the name NUL, while the empty name would make a group of all the jobs that have none.
        request.params["group_id"] = groups[0] if groups else "\0"


def _end_us(job: _Job) -> int:
    return int(max(attempt["end_us"] for attempt in job))


def _needs(job: _Job) -> set[str]:
    return {need for attempt in job for need in attempt["needs"]}


def _last_job(jobs: dict[str, _Job]) -> str | None:
    """Of several that ended at once, or are all still open, one that none of the others needs."""
    ends = {id_: _end_us(job) for id_, job in jobs.items() if any(attempt["may_end"] for attempt in job)}
    latest_us = max(ends.values(), default=0)
    tied = [id_ for id_, end_us in ends.items() if end_us == latest_us]
    needed = {need for id_ in tied for need in _needs(jobs[id_]) - {id_}}
    return min(tied, key=lambda id_: (id_ in needed, not _needs(jobs[id_]), id_), default=None)


def _started_us(job: _Job, end_us: int) -> int:
    """When the last attempt that began by `end_us` stopped waiting."""
    for attempt in [attempt for attempt in job if attempt["start_us"] <= end_us][-1:]:
        for stage, start_us in zip(attempt["stage_names"], attempt["stage_starts_us"], strict=True):
            if stage not in ("blocked", "queued"):
                return int(min(start_us, end_us))
    return end_us


def _release(need: _Job, started_us: int) -> tuple[bool, int]:
    """Whether, and when, `need` ended before a job started. A rerun that ended later did not hold that job up."""
    ends_us = [attempt["end_us"] for attempt in need if attempt["end_us"] <= started_us + _SKEW_US]
    return bool(ends_us), min(max(ends_us, default=started_us), started_us)


def _walk(jobs: dict[str, _Job], last: str) -> tuple[list[tuple[str, int]], bool]:
    """The chain's jobs from first to last, each with the end of its part; and whether it met a circle."""
    chain, circular = {last: _end_us(jobs[last])}, False
    while True:
        known = _needs(jobs[last]) & jobs.keys()
        circular |= not known.isdisjoint(chain)
        started_us = _started_us(jobs[last], chain[last])
        released = [(_release(jobs[need], started_us), _end_us(jobs[need]), need) for need in known - chain.keys()]
        if not released:
            return list(reversed(chain.items())), circular
        (_, end_us), _, last = max(released)
        chain[last] = end_us


def _stages_us(job: _Job, start_us: int, end_us: int) -> Counter[str]:
    """The job's time in each stage within its part. Where a retry overlaps the attempt before it, the retry counts."""
    spent: Counter[str] = Counter()
    for attempt in reversed(job):
        bounds = pairwise([*attempt["stage_starts_us"], attempt["end_us"]])
        for stage, (entered_us, left_us) in zip(attempt["stage_names"], bounds, strict=True):
            spent[stage] += max(0, min(left_us, end_us) - max(entered_us, start_us))
        end_us = min(end_us, attempt["start_us"])
    return spent


def _seen_end_us(row: dict[str, Any], limit_us: int, records_ended: bool) -> int | None:
    """Up to when an attempt lengthens its group. None if it only waited, until it expired or the records ended."""
    is_open, deadline_us = row["end_us"] is None, row["deadline_us"]
    end_us: int = limit_us if is_open else row["end_us"]
    waits = row["stage_names"][-1:] in (["blocked"], ["queued"])
    expired = waits and deadline_us is not None and deadline_us <= end_us
    if not row["started"] and (expired or (waits and is_open and records_ended)):
        return None
    if row["end_unknown"] or (is_open and waits and (expired or records_ended)):
        end_us = 0
    return max([end_us, *row["stage_starts_us"][-1:]])


def _limit(request: Request, attempts: list[dict[str, Any]]) -> datetime:
    """What open jobs are measured to. Neither a later sample nor a silent system's last event is about this group."""
    records = request.records[attempts[0]["system"]]
    newest = from_microseconds(max(row["end_us"] or row["stage_starts_us"][-1] for row in attempts))
    if records.period_end < records.horizon:
        return newest
    if any(records.covers_horizon(row["pool"]) for row in attempts if row["end_us"] is None):
        return records.period_end
    [row] = request.query(SQL["sample_end"], system=records.system, time=newest).rows
    return min(from_microseconds(row["end_us"]), records.period_end) if row["end_us"] else records.period_end


def _jobs(request: Request, attempts: list[dict[str, Any]]) -> dict[str, _Job]:
    """The jobs in which something was seen to happen, each attempt with an end."""
    jobs: dict[str, _Job] = {}
    limit = _limit(request, attempts) if attempts else request.moment.now
    for row in attempts:
        if (end_us := _seen_end_us(row, microseconds(limit), limit < request.moment.now)) is not None:
            jobs.setdefault(row["id"], []).append(
                row | {"end_us": end_us, "is_open": row["end_us"] is None, "limit_us": microseconds(limit)}
            )
    return jobs


def _finish(request: Request, table: Table) -> None:
    if len(systems := sorted({row["system"] for row in table.rows})) > 1:
        raise UsageError(
            f"that group is in {count(len(systems), 'system')} ({listing(systems)}): give ", Param("system")
        )
    attempts, jobs = table.rows, _jobs(request, table.rows)
    last = _last_job(jobs)
    table.columns, table.rows = ["system", "id", "name", "pool", "seconds", "share"], []
    never_ran = sorted({row["id"] for row in attempts} - jobs.keys())
    if never_ran:
        request.notes.append(
            Caveat(
                f"Left out: {count(len(never_ran), 'job')} that never ran before expiring or before the records end "
                f"({listing(never_ran)})."
            )
        )
    if last is None:
        return
    chain, circular = _walk(jobs, last)
    began_us, ended_us = min(row["start_us"] for row in attempts), max(map(_end_us, jobs.values()))
    request.looks_back_to = from_microseconds(began_us)
    length_us, span = (
        ended_us - began_us,
        {"_began": from_microseconds(began_us), "_ended": from_microseconds(ended_us)},
    )
    first_us = min(chain[0][1], *(row["start_us"] for row in jobs[chain[0][0]]))
    for (_, start_us), (id_, end_us) in pairwise([("", first_us), *chain]):
        spent = _stages_us(jobs[id_], start_us, end_us)
        if gap_us := end_us - start_us - spent.total():
            spent["gap"] = gap_us
        share = (end_us - start_us) / length_us if length_us else None
        part = {"seconds": (end_us - start_us) / 1e6, "share": share}
        table.rows.append(jobs[id_][-1] | part | span | {stage: us / 1e6 for stage, us in spent.items()})
    stages = [stage for stage in (*STAGES, "gap") if any(stage in row for row in table.rows)]
    table.columns[4:4] = stages
    table.rows = [dict.fromkeys(stages) | row for row in table.rows]
    table.notes.append(
        f"The group of {count(len(jobs) + len(never_ran), 'job')} took {duration(length_us / 1e6)}. "
        "Each job counts from the end of the one before it."
    )
    table.notes += _warnings(request, jobs, never_ran, [id_ for id_, _ in chain], circular)


def _warnings(
    request: Request, jobs: dict[str, _Job], never_ran: list[str], chain: list[str], circular: bool
) -> list[str]:
    notes: list[str] = []
    if missing := sorted({need for id_ in chain for need in _needs(jobs[id_])} - {*jobs, *never_ran}):
        notes.append(
            Caveat(
                f"Part of the graph is missing: the chain needs {count(len(missing), 'job')} that the group does not "
                f"have ({listing(missing)}), so the true chain may differ."
            )
        )
    if circular:
        notes.append("The dependencies are circular. Each job is on the chain once.")
    if len(jobs) > 1 and not any(map(_needs, jobs.values())):
        notes.append("No job of the group states its needs, so the chain is only the job that ended last.")
    if untimed := sum(any(row["end_unknown"] for row in job) for job in jobs.values()):
        notes.append(Caveat(f"{count(untimed, 'job')} ended at an unknown time, so the group may have taken longer."))
    if unfinished := sum(any(row["is_open"] for row in job) for job in jobs.values()):
        records = request.records[jobs[chain[0]][0]["system"]]
        limit = from_microseconds(jobs[chain[0]][0]["limit_us"])
        if records.period_end < records.horizon:
            when = f"up to its last event, at {clock(limit)}, since the system has gone silent"
        elif records.ended or limit < records.period_end:
            when = f"when the records end, at {clock(limit)}"
        else:
            when = "so far"
        notes.append(f"The group is not over: {count(unfinished, 'job')} still open, with the times {when}.")
    return notes


REPORT = Report(
    "critical-path",
    "Which chain of jobs made a group end when it did?",
    "No job of a group was found",
    units=seconds("seconds", "gap", *STAGES) | {"share": "share"},
    hidden=("_began", "_ended"),
    prepare=_prepare,
    finish=_finish,
)
