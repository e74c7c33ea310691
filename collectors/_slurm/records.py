"""Slurm may have several records of one run: from before and after a resize, or from each cluster of a federation."""

from __future__ import annotations

import math
from itertools import pairwise

from msgspec.structs import replace

from .runs import Run

# The record after a resize may begin this much later than the one before it ends.
_RESIZE_S = 5


def one_per_run(records: list[Run]) -> list[Run]:
    """The runs of one job id, oldest first."""
    if len(records) == 1 and records[0].state != "RESIZING":
        return records
    groups: list[list[Run]] = []
    reach, ran_until = 0.0, math.inf
    for record in sorted(records, key=lambda record: (record.first, record.start or 0, record.end or math.inf)):
        if record.first <= reach and record.start and record.start >= ran_until:
            # It ran again under the same Submit time, so its wait began when the run before it ended.
            record = replace(record, submit=ran_until, eligible=max(record.eligible or 0, ran_until))
            groups.append([])
        elif record.first > reach:
            groups.append([])
        if not groups[-1]:
            ran_until = math.inf
        groups[-1].append(record)
        reach = max(reach, record.first)
        if record.state == "RESIZING":
            reach = max(reach, (record.end or 0) + _RESIZE_S)
        elif record.start and record.end and record.end > record.start:
            ran_until = record.end
    return [_as_one(group) for group in groups]


def _as_one(records: list[Run]) -> Run:
    """The record that really ran, and of those the one that knows most."""
    parts = {record.end: record for record in records if record.state == "RESIZING"}
    run = max(records, key=_knowledge)
    gone = max(record.gone or 0 for record in records) or None
    run = replace(run, gone=gone, exports=tuple({index for record in records for index in record.exports}))
    if not parts:
        return run
    first = min(parts.values(), key=lambda part: part.end or math.inf)
    run = replace(run, submit=first.submit, eligible=first.eligible, start=first.start, reason=first.reason)
    run.end = None if run.state == "RESIZING" else run.end
    ends = sorted(end for end in parts if end)
    sizes = [record.about["slots"] or 1 for record in (*(parts[end] for end in ends), run)]
    slots = max(sizes)
    if run.start and run.end and ends and run.start <= ends[0] <= ends[-1] < run.end:
        lengths_s = [until - since for since, until in pairwise([run.start, *ends, run.end])]
        slots = round(sum(size * s for size, s in zip(sizes, lengths_s, strict=True)) / sum(lengths_s))
    if len(set(sizes)) > 1:
        attrs = run.about["attrs"] | {"resized": ",".join(map(str, sizes))[:1024]}
        run.about = run.about | {"slots": slots, "attrs": attrs}
    return run


def _knowledge(run: Run) -> tuple[bool | float, ...]:
    has_ended = run.end is not None and run.state != "RESIZING"
    return run.state != "REVOKED", run.start is not None, has_ended, run.first, run.start or 0, run.end or 0, run.lost
