"""How long each group took, and where the time of its critical path went."""

from __future__ import annotations

from collections import Counter
from itertools import groupby
from operator import itemgetter
from typing import Any

from lifecycle._ask.coverage import Records, from_microseconds, microseconds
from lifecycle._base.message import Caveat, Message, Question
from lifecycle._base.table import Table
from lifecycle._base.text import count
from lifecycle._base.vocabulary import STAGES

from . import chain, options, samples, timing
from .model import Report, Request, seconds

_COLUMNS = ("system", "group_id", "name", "start_time", "seconds", "jobs", "failed", "retries", "open", "slot_hours")


def _group(request: Request, records: Records, attempts: list[dict[str, Any]]) -> dict[str, Any]:
    sums, limit = attempts[0], chain.limit(request, records, attempts)
    jobs = chain.seen_jobs(attempts, limit, request.moment.now)
    holding = (row for row in attempts if row["end_us"] is None and row["holding"])
    open_slot_us = sum(max(microseconds(limit) - row["stage_starts_us"][-1], 0) * row["slots"] for row in holding)
    group = {key: sums[key] for key in ("system", "group_id", "jobs", "failed", "retries")} | {
        "name": sums["title"],
        "start_time": from_microseconds(sums["began_us"]),
        "seconds": None,
        "open": sum(any(row["is_open"] for row in job) for job in jobs.values()),
        "slot_hours": round(sums["slot_hours"] + open_slot_us / 3.6e9, 6),
        "inferred": sums["jobs"] > 1 and not sums["has_needs"],
        "_never_ran": len({row["id"] for row in attempts}) - len(jobs),
        "_end_unknown": any(row["end_unknown"] for row in attempts),
        "_stages_us": None,
    }
    if (last := chain.last_job(jobs, set(jobs))) is None:
        return group
    path = chain.by_needs(jobs, last)[0] if sums["has_needs"] else chain.by_times(jobs, last)
    spent: Counter[str] = Counter()
    for part in chain.parts(jobs, path):
        spent.update(part.stages_us)
    length_us = path[-1][1] - sums["began_us"]
    spent["gap"] += length_us - spent.total()
    return group | {"seconds": length_us / 1e6, "_stages_us": spent}


def _finish(request: Request, table: Table) -> None:
    known = request.records
    rows = [
        _group(request, known[system], list(attempts))
        for (system, _), attempts in groupby(table.rows, itemgetter("system", "group_id"))
    ]
    seen = {"queued", "running"}.union(*(+row["_stages_us"] for row in rows if row["_stages_us"]))
    stages = [stage for stage in (*STAGES, "gap") if stage in seen]
    for row in rows:
        spent = row["_stages_us"]
        row.update({stage: None if spent is None else spent[stage] / 1e6 for stage in stages})
    table.columns, table.rows = [*_COLUMNS, *stages, "inferred"], rows
    if rows:
        table.notes += _notes(request, rows)


def _notes(request: Request, rows: list[dict[str, Any]]) -> list[str]:
    def groups(column: str) -> str:
        return count(number, "group") if (number := sum(bool(row[column]) for row in rows)) else ""

    longest = max(rows, key=lambda row: row["seconds"] or 0)
    path = Question("report", "critical-path", {key: longest[key] for key in ("system", "group_id")})
    notes: list[str] = [Message("The stages are those of the critical path. For the longest group's, see ", path, ".")]
    if inferred := groups("inferred"):
        notes.append(f"In {inferred} no job states its needs, so {chain.INFERRED}")
    if unfinished := groups("open"):
        notes.append(Caveat(f"Not over: {unfinished}, whose figures are those so far."))
    notes += samples.never_ran_notes(sum(row["_never_ran"] for row in rows))
    if untimed := groups("_end_unknown"):
        notes.append(Caveat(f"In {untimed} a job ended at an unknown time, so the group may have taken longer."))
    timing.note_horizon(request, (row["system"] for row in rows if row["open"]))
    pools = {(row["system"], "") for row in rows}
    timing.note_period(request, pools, "A group there has only the jobs that were seen.")
    return notes


REPORT = Report(
    "groups",
    "How long does a push or a workflow take?",
    "No group began",
    (options.OUTCOME, options.HOST),
    seconds("seconds", "gap", *STAGES),
    finish=_finish,
)
