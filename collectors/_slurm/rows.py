"""From a row with sacct's column names, whichever form it came in, to runs."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from .. import Context
from .ids import job_id
from .runs import ENDS, LIVE, Run
from .times import RecordTimes, duration_s, length_s

STEP = "step"
"""The state of a run that stands for one of a job's steps."""
_NO_NODES = frozenset({"none assigned", "(null)", "none"})
_NOTHING = frozenset({"", "None", "(null)", "N/A", "Unknown"})
_ATTRS = ("cluster", "user", "account", "qos")
_STATE = re.compile(r"([A-Z_]*)(?: BY ?(\d*))?(\+?)")
_CPUS_IN_TRES = re.compile(r"(?:^|,)cpu=(\d+)(?:,|$)")
_COUNT = re.compile(r"(\d{1,9}(?:\.\d+)?(?:[Ee]\+?0?\d)?)(K?)")
CPU_COLUMNS = ("alloccpus", "ncpus", "alloctres", "reqcpus", "reqtres")
"""What a job was given, and then what it asked for."""
# The clocks of a cluster's hosts may differ by this much. Past it, times in the wrong order are a fault of the record.
_SKEW_S = 60


def state_of(text: str) -> str | None:
    """`CANCELLED by 7` and `OUT_OF_ME+` as keys of ENDS or LIVE. None for what is no state."""
    if text in ENDS or text in LIVE:
        return text or None
    match = _STATE.fullmatch(text.upper().replace(" B+", "+"))
    if match is None or not match[1]:
        return None
    if match[1] in ENDS or match[1] in LIVE:
        return match[1]
    longer = [state for state in (*ENDS, *LIVE) if match[3] and state.startswith(match[1])]
    return longer[0] if len(longer) == 1 else None


class RowReader:
    """Rows are keyed by `column_key`. A column that the source lacks must be absent, not empty."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self._times = RecordTimes(context)

    def runs(self, row: Mapping[str, str], origin: str) -> list[Run]:
        """One run, or one for each task of `7_[1-3]`. Raises ValueError."""
        ids, group, step = job_id(row.get("jobid") or row.get("jobidraw") or "")
        submit, eligible, start, end = self._times.read(row)
        if step:
            return [Run(ids[0], STEP, start=start, end=end)]
        state = state_of(row["state"]) if "state" in row else "" if end else "RUNNING" if start else "PENDING"
        if state is None:
            raise ValueError(f"{row['state']!r:.60} is not a job state of Slurm")
        run = Run("", LIVE.get(state, state), submit, eligible, start, end, knows_eligible="eligible" in row)
        self._settle_times(run, row)
        run.origin = origin
        run.restarts = _count(row.get("restarts", ""))
        run.reason = "" if row.get("reason", "") in _NOTHING else row["reason"]
        run.about = _about(run, row, group)
        if run.about["slots"] is None and not row.keys().isdisjoint(CPU_COLUMNS):
            self._context.remark("has no usable number of CPUs, and counts as one slot", counting="record")
        if len(ids) == 1:
            run.id = ids[0]
            return [run]
        return [replace(run, id=id) for id in ids]

    def _settle_times(self, run: Run, row: Mapping[str, str]) -> None:
        ended = run.state in ENDS
        if ended and ("start" not in row or "end" not in row):
            run_s = length_s(row)
            if run_s is not None and "end" not in row:
                run.end = run.start and run.start + run_s
            elif run_s is not None:
                run.start = run.end and run.end - run_s
            run.lost = "end" not in row and run.end is None
        # A live job's End, and a pending job's Start, are forecasts.
        if not ended and run.state != "COMPLETING":
            run.end = None
        if run.state == "PENDING" or _never_started(run, row):
            run.start, run.end = None, run.end or (run.start if ended else None)
            run.lost &= run.end is None
        # After a resize, Submit and Eligible are the time of the resize.
        if run.start and run.submit and run.start < run.submit - (0 if run.submit == run.eligible else _SKEW_S):
            self._context.remark("started before its Submit, as after a resize: no wait is shown", counting="record")
            run.submit = run.eligible = None
        if not run.first:
            raise ValueError("the job has neither a Submit nor a Start time")
        if run.end is not None and run.end < (run.start or run.first) - _SKEW_S:
            raise ValueError("the job ends before it begins; check --tz and the order of the columns")


def _never_started(run: Run, row: Mapping[str, str]) -> bool:
    """Slurm often gives a job that never had nodes a Start, which equals its End."""
    if nodes := row.get("nodelist"):
        return nodes.lower() in _NO_NODES or (nodes.startswith("None") and nodes.endswith("+"))
    return run.start == run.end and run.state in ("CANCELLED", "DEADLINE", "REVOKED")


def _about(run: Run, row: Mapping[str, str], group: str) -> dict[str, Any]:
    attrs = {name: row[name] for name in _ATTRS if row.get(name, "") not in _NOTHING}
    if run.state in ENDS and run.start is not None:
        # Slurm gives 0 for a job that was killed, and in some versions of --json for every job.
        if code := re.fullmatch(r"([1-9]\d*):\d+", row.get("exitcode", "")):
            attrs["exit_code"] = code[1]
        if suspended_s := duration_s(row.get("suspended", "")):
            attrs["suspended_s"] = str(suspended_s)
    if canceller := re.fullmatch(r"(?i)CANCELLED by (\d+)", row.get("state", "")):
        attrs["cancelled_by_uid"] = canceller[1]
    nodes = row.get("nodelist", "") if run.start is not None else ""
    return {
        "name": row.get("jobname", "")[:1024],
        "pool": row.get("partition"),
        "group_id": group,
        "host": None if nodes.endswith("+") else nodes if len(nodes) <= 4096 else f"{nodes[:4093]}...",
        "slots": _cpus(row),
        "attrs": attrs,
    }


def _cpus(row: Mapping[str, str]) -> int | None:
    for column in CPU_COLUMNS:
        text = row.get(column, "")
        if column.endswith("tres"):
            text = match[1] if (match := _CPUS_IN_TRES.search(text)) else ""
        if cpus := _count(text):
            return cpus
    return None


def _count(text: str) -> int | None:
    """sacct writes 2048 as 2K, unless it is given --noconvert."""
    match = _COUNT.fullmatch(text)
    return round(float(match[1]) * (1024 if match[2] else 1)) if match else None
