"""The chain of dependencies that made a group end when it did."""

from __future__ import annotations

from datetime import datetime

from lifecycle._ask.coverage import Records, from_microseconds
from lifecycle._base.errors import UsageError
from lifecycle._base.message import Caveat, Param
from lifecycle._base.table import Table
from lifecycle._base.text import clock, count, duration
from lifecycle._base.vocabulary import STAGES

from . import chain
from .explain import listing, values
from .model import Report, Request, seconds


def _prepare(request: Request) -> None:
    if not request.filters.group_id:
        groups = values(request, "values", column="group_id", key="", wanted="", of_pools=False)
        if len(groups) > 1:
            raise UsageError(
                "critical-path is about one group: give ", Param("group_id"), f". The largest: {listing(groups)}"
            )
        # No group has the name NUL, while the empty name would make a group of all the jobs that have none.
        request.params["group_id"] = groups[0] if groups else "\0"


def _finish(request: Request, table: Table) -> None:
    if len(systems := sorted({row["system"] for row in table.rows})) > 1:
        raise UsageError(
            f"that group is in {count(len(systems), 'system')} ({listing(systems)}): give ", Param("system")
        )
    attempts = table.rows
    table.columns, table.rows = ["system", "id", "name", "pool", "seconds", "share"], []
    if not attempts:
        return
    records = request.records[systems[0]]
    limit = chain.limit(request, records, attempts)
    jobs = chain.seen_jobs(attempts, limit, request.moment.now)
    last = chain.last_job(jobs, {id_ for id_, job in jobs.items() if any(row["may_end"] for row in job)})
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
    has_needs = any(row["needs"] for row in attempts)
    path, circular = chain.by_needs(jobs, last) if has_needs else (chain.by_times(jobs, last), False)
    began_us, ended_us = min(row["start_us"] for row in attempts), max(map(chain.end_us, jobs.values()))
    request.looks_back_to = from_microseconds(began_us)
    length_us = ended_us - began_us
    span = {"_began": from_microseconds(began_us), "_ended": from_microseconds(ended_us)}
    for part in chain.parts(jobs, path):
        figures = {"seconds": part.length_us / 1e6, "share": part.length_us / length_us if length_us else None}
        table.rows.append(jobs[part.id][-1] | figures | span | {name: us / 1e6 for name, us in part.stages_us.items()})
    stages = [stage for stage in (*STAGES, "gap") if any(stage in row for row in table.rows)]
    table.columns[4:4] = stages
    table.rows = [dict.fromkeys(stages) | row for row in table.rows]
    table.notes.append(
        f"The group of {count(len(jobs) + len(never_ran), 'job')} took {duration(length_us / 1e6)}. "
        "Each job counts from the end of the one before it."
    )
    if missing := sorted({need for id_, _ in path for need in chain.needs(jobs[id_])} - {*jobs, *never_ran}):
        table.notes.append(
            Caveat(
                f"Part of the graph is missing: the chain needs {count(len(missing), 'job')} that the group does not "
                f"have ({listing(missing)}), so the true chain may differ."
            )
        )
    if circular:
        table.notes.append("The dependencies are circular. Each job is on the chain once.")
    if len(jobs) > 1 and not has_needs:
        table.notes.append(f"No job of the group states its needs, so {chain.INFERRED}")
    table.notes += _unfinished(jobs, records, limit)


def _unfinished(jobs: dict[str, chain.Job], records: Records, limit: datetime) -> list[str]:
    notes: list[str] = []
    if untimed := sum(any(row["end_unknown"] for row in job) for job in jobs.values()):
        notes.append(Caveat(f"{count(untimed, 'job')} ended at an unknown time, so the group may have taken longer."))
    if unfinished := sum(any(row["is_open"] for row in job) for job in jobs.values()):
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
