"""From a row with sacct's column names to runs. Every form of file comes through here, and so does the watcher."""

from __future__ import annotations

import re
from functools import lru_cache
from typing import Any

from msgspec.structs import replace

from .. import MAX_SKEW, Context
from .ids import job_id
from .resources import CPU_COLUMNS, resources
from .runs import ENDS, HELD, LIVE, STEP, Run
from .times import RecordTimes

_NO_NODES = frozenset({"none assigned", "(null)", "none"})
_NOTHING = frozenset({"", "None", "(null)", "N/A", "Unknown"})
_ATTRS = ("cluster", "user", "account", "qos", "priority")
# As squeue and sacct's --state abbreviate them.
_CODES = {
    "PD": "PENDING", "R": "RUNNING", "CD": "COMPLETED", "F": "FAILED", "CA": "CANCELLED", "TO": "TIMEOUT",
    "OOM": "OUT_OF_MEMORY", "DL": "DEADLINE", "NF": "NODE_FAIL", "BF": "BOOT_FAIL", "PR": "PREEMPTED", "RQ": "REQUEUED",
}  # fmt: skip
_STATE = re.compile(r"([A-Z_]*)(?: BY ?(\d*))?(\+?)")
_FAILED_WITH = re.compile(r"([1-9]\d*):\d+")
_CANCELLED_BY = re.compile(r"(?i)CANCELLED by (\d+)")
# The clocks of a cluster's hosts may differ by this much. Past it, times in the wrong order are a fault of the record.
_SKEW_S = MAX_SKEW.total_seconds()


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


@lru_cache(maxsize=1024)
def known_state(text: str) -> str:
    """Also abbreviated, or in words. Raises ValueError."""
    if (state := state_of(text) or _CODES.get(text) or state_of(text.replace(" ", "_"))) is None:
        raise ValueError(f"{text!r:.60} is not a job state of Slurm")
    return state


class RowReader:
    """Rows are keyed by `column_key`. A column that the source lacks must be absent, not empty.

    A cell that cannot be read is said, and its row is then read as if it had no such column.
    """

    def __init__(self, context: Context) -> None:
        self._context = context
        self._times = RecordTimes(context)

    def runs(self, row: dict[str, str], origin: str) -> list[Run]:
        """One run, or one for each task of `7_[1-3]`. Raises ValueError."""
        get, length_s = row.get, self._times.length_s
        ids, group, step = job_id(get("jobid") or get("jobidraw") or "")
        wait_s = length_s("Planned", text) if not step and (text := get("planned") or get("reserved")) else None
        suspended_s = (length_s("Suspended", text) or 0) if (text := get("suspended")) else 0
        elapsed_s = length_s("Elapsed", text) if (text := get("elapsedraw") or get("elapsed")) else None
        run_s = None if elapsed_s is None else elapsed_s + suspended_s  # Elapsed leaves out the time suspended
        submit, eligible, start, end = self._times.read(row, wait_s, run_s)
        if step:
            return [Run(ids[0], STEP, None, None, start, end)]
        state = self._context.cell("State", known_state, row["state"]) if "state" in row else None
        if state is None:
            state = "" if end or (start and "end" not in row) else "RUNNING" if start else "PENDING"
        # A held job's Eligible is only when it would have been.
        run = Run(ids[0], LIVE.get(state, state), submit, None if state in HELD else eligible, start, end)
        run.knows_eligible = "eligible" in row or state in HELD
        self._settle_times(run, row, run_s)
        self._cross_check(run, row, wait_s, run_s, suspended_s)
        run.origin = origin
        if restarts := get("restarts"):
            run.restarts = self._context.cell("Restarts", self._context.whole_number, restarts)
        if (reason := get("reason", "")) not in _NOTHING:
            run.reason = reason
        run.about = self._about(run, row, group)
        return [run] if len(ids) == 1 else [replace(run, id=id) for id in ids]

    def _settle_times(self, run: Run, row: dict[str, str], run_s: float | None) -> None:
        ended = run.state in ENDS
        if ended and run.start is None and row.get("nodelist") and not _never_started(run, row):
            row.pop("start", None)  # it had nodes, so it did start
        if ended and run.end and run.end < (run.start or run.first) - _SKEW_S:
            self._context.cell("End", _ends_too_early, row.pop("end"))
            run.end = None
        if ended and run_s is not None and "end" not in row:
            run.end = run.start and run.start + run_s
        elif ended and run_s is not None and "start" not in row:
            run.start = run.end and run.end - run_s
        # A live job's End, and a pending job's Start, are forecasts.
        if not ended and run.state not in ("COMPLETING", "RESIZING"):
            run.has_forecast, run.end = run.end is not None, None
        if run.state == "PENDING" or _never_started(run, row):
            run.start, run.end = None, run.end or (run.start if ended else None)
        elif run.start is None and ("start" not in row or run.state == "RUNNING"):
            if not ended:
                raise ValueError("the job is running, and its Start is not known")
            run.end = None  # or its run would count as waiting
        run.lost = ended and run.end is None
        # After a resize, Submit and Eligible are the time of the resize.
        if run.start and run.submit and run.start < run.submit - (0 if run.submit == run.eligible else _SKEW_S):
            self._context.remark("started before its Submit, as after a resize: no wait is shown", counting="record")
            run.submit = run.eligible = None
        if not run.first:
            raise ValueError("the job has neither a Submit nor a Start time")
        if run.end is not None and run.end < (run.start or run.first) - _SKEW_S:
            raise ValueError("the job ends before it begins; check --tz and the order of the columns")

    def _cross_check(
        self, run: Run, row: dict[str, str], wait_s: float | None, run_s: float | None, suspended_s: float
    ) -> None:
        check = self._context.cross_check
        if wait_s is not None and run.start and run.eligible and run.eligible <= run.start:
            check("Planned and Start less Eligible", wait_s, run.start - run.eligible)
        if (run_s is None and not suspended_s) or not (run.start and run.end and run.state in ENDS):
            return
        advice = "" if "suspended" in row else "If jobs were suspended, add the column Suspended"
        check("Elapsed and End less Start", run_s, run.end - run.start, advice=advice)
        if suspended_s <= 0:
            return
        if suspended_s > run.end - run.start:
            self._context.warn("Suspended is longer than the run, and was left out", counting="record")
        else:
            run.suspended_s = suspended_s

    def _about(self, run: Run, row: dict[str, str], group: str | None) -> dict[str, Any]:
        get, length_s = row.get, self._times.length_s
        cpus, counts = resources(self._context, row)
        attrs = {**counts}
        for name in _ATTRS:
            if name in row and row[name] not in _NOTHING:
                attrs[name] = row[name]
        if "priority" in attrs:
            attrs["priority"] = attrs["priority"].removesuffix(".0")
        if cpus is None and not row.keys().isdisjoint(CPU_COLUMNS):
            self._context.remark("has no usable number of CPUs, and counts as one slot", counting="record")
        minutes = length_s("TimelimitRaw", text) if (text := get("timelimitraw")) else None
        if limit_s := 60 * minutes if minutes else length_s("Timelimit", text) if (text := get("timelimit")) else None:
            attrs["time_limit_s"] = str(round(limit_s))
        # Slurm gives 0 for a job that was killed, and in some versions of --json for every job.
        if run.state in ENDS and run.start and (code := _FAILED_WITH.fullmatch(get("exitcode", ""))):
            attrs["exit_code"] = code[1]
        if run.suspended_s:
            attrs["suspended_s"] = str(round(run.suspended_s))
        if run.state == "CANCELLED" and (canceller := _CANCELLED_BY.fullmatch(row["state"])):
            attrs["cancelled_by_uid"] = canceller[1]
        pool = get("partition", "")
        if "," in pool:
            partitions = [name for name in re.split(r" *, *", pool) if name] or [""]
            # Once the job has started, Slurm lists that partition first.
            partitions = partitions[:1] if run.start else sorted(set(partitions))
            pool = ",".join(partitions)
        if one_pool := self._context.options["one_pool"]:
            attrs["partition"], pool = pool, one_pool
        elif "," in pool:
            attrs["waits_in"], pool = pool, pool.partition(",")[0]
        nodes = get("nodelist", "") if run.start is not None else ""
        host = "" if nodes.endswith("+") else nodes if len(nodes) <= 4096 else f"{nodes[:4093]}..."
        return {
            "name": get("jobname", "")[:1024] or None,
            "pool": pool or None,
            "group_id": group,
            "host": host or None,
            "slots": cpus,
            "attrs": attrs,
        }


def _ends_too_early(text: str) -> None:
    raise ValueError(f"{text!r:.60} is before the job began; check --tz and the order of the columns")


def _never_started(run: Run, row: dict[str, str]) -> bool:
    """Slurm often gives a job that never had nodes a Start, which equals its End."""
    if nodes := row.get("nodelist"):
        return nodes.lower() in _NO_NODES or (nodes.startswith("None") and nodes.endswith("+"))
    return run.start == run.end and run.state in ("CANCELLED", "DEADLINE", "REVOKED")
