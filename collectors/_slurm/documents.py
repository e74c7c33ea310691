"""sacct --json and the job completion logs, as rows with sacct's column names."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from typing import Any

from .. import Record, Refused
from . import sinfo
from .runs import ENDS, LIVE

# What Slurm stores for a number that is not set, or is unlimited.
_UNSET = (2**32 - 2, 2**32 - 1)
_LOG_COLUMNS = {
    "JobId": "jobid",
    "UserId": "user",
    "Name": "jobname",
    "JobState": "state",
    "Partition": "partition",
    "StartTime": "start",
    "EndTime": "end",
    "NodeList": "nodelist",
    "ProcCnt": "ncpus",
    "NodeCnt": "nnodes",
    "TimeLimit": "timelimitraw",
    "Tres": "reqtres",
    "Gres": "reqgres",
    "Account": "account",
    "QOS": "qos",
    "Cluster": "cluster",
    "SubmitTime": "submit",
    "EligibleTime": "eligible",
    "ExitCode": "exitcode",
}
_LOG_KEY = re.compile(
    rf"(?:^| )({'|'.join(_LOG_COLUMNS)}|GroupId|WorkDir|ReservationName|WcKey"
    r"|ArrayJobId|ArrayTaskId|HetJobId|HetJobOffset|DerivedExitCode)="
)
_LOG_NAME = re.compile(r" Name=(.*)(?= JobState=\S+ Partition=)", re.DOTALL)
_MESSAGE_COLUMNS = {
    "job_name": "jobname",
    "state": "state",
    "partition": "partition",
    "nodes": "nodelist",
    "total_cpus": "ncpus",
    "total_nodes": "nnodes",
    "tres_req": "reqtres",
    "tres_alloc": "alloctres",
    "time_limit": "timelimit",
    "priority": "priority",
    "username": "user",
    "account": "account",
    "qos": "qos",
    "cluster": "cluster",
    "exit_code": "exitcode",
}


def log_lines(lines: Iterable[Record[str]]) -> Iterator[Record[str]]:
    """Each record of jobcomp/filetxt, whole again where the job's name has a line break."""
    held = None
    for line in lines:
        if held and " JobState=" not in held.value and not line.value.startswith("JobId=") and len(held.value) < 4096:
            held = Record(f"{held.value}\n{line.value}", held.place, held.number)
            continue
        if held:
            yield held
        held = line
    if held:
        yield held


def from_log_line(line: str) -> list[dict[str, str]]:
    """A line of jobcomp/filetxt. Nothing is quoted, so the job's name is taken out before the rest is split."""
    name = _LOG_NAME.search(line)
    parts = _LOG_KEY.split((line.replace(name[0], "", 1) if name else line).strip())
    fields = dict(zip(parts[1::2], parts[2::2], strict=True))
    if not {"JobId", "JobState", "StartTime", "EndTime"} <= fields.keys():
        raise ValueError("not a line of a job completion log: JobId, JobState, StartTime or EndTime is missing")
    row = {column: fields[key].strip() for key, column in _LOG_COLUMNS.items() if key in fields}
    row["jobname"] = name[1] if name else ""
    row["user"] = row.get("user", "").partition("(")[0]
    row["jobid"] = _id(*map(fields.get, ("JobId", "ArrayJobId", "ArrayTaskId", "HetJobId", "HetJobOffset")))
    return [_completed(row)]


def from_json(job: Any) -> list[dict[str, str]] | None:
    """The rows of a job and its steps, from sacct --json or a message of jobcomp/kafka or /elasticsearch.

    None for the rest of sacct's document, which comes after its jobs.
    """
    keys = job.keys() if isinstance(job, dict) else set()
    if "jobid" in keys:
        return [_from_message(job)]
    if "meta" in keys and keys & {"nodes", "sinfo"}:
        raise Refused(f"sinfo --json is not read. Make the file with: {sinfo.COMMAND}")
    if keys & {"jobs", "meta"}:
        if job.get("errors"):
            raise ValueError(f"sacct failed, so jobs may be missing: {str(job['errors'])!r:.200}")
        return None
    if "job_id" not in keys or not isinstance(job.get("time"), dict):
        raise ValueError("not a job of sacct --json: job_id or time is missing")
    task, tasks = _text(job, "array", "task_id"), _text(job, "array", "task")
    parts = (_text(job, "array", "job_id"), task or (tasks and f"[{tasks}]"))
    id = _id(_text(job, "job_id"), *parts, _text(job, "het", "job_id"), _text(job, "het", "job_offset"))
    row = {
        "jobid": id,
        "jobname": _text(job, "name"),
        "state": _state(_at(job, "state", "current")),
        "reason": _text(job, "state", "reason"),
        "submit": _text(job, "time", "submission"),
        **{name: _text(job, "time", name) for name in ("eligible", "start", "end", "elapsed", "suspended")},
        "timelimitraw": _text(job, "time", "limit"),
        **{name: _text(job, name) for name in ("partition", "cluster", "user", "account", "qos", "priority")},
        "nodelist": _text(job, "nodes"),
        "alloctres": _tres(job, "allocated"),
        "reqtres": _tres(job, "requested"),
        "reqcpus": _text(job, "required", "CPUs"),
        "allocnodes": _text(job, "allocation_nodes"),
        "exitcode": f"{_text(job, 'exit_code', 'return_code')}:0",
        "restarts": _text(job, "restart_cnt"),
    }
    steps = _list(job, "steps") if "[" not in id else []
    times = ({name: _text(step, "time", name) for name in ("start", "end")} for step in steps)
    return [row, *({"jobid": f"{id}.step", **step} for step in times)]


def _from_message(message: dict[str, Any]) -> dict[str, str]:
    row = {column: _text(message, key) for key, column in _MESSAGE_COLUMNS.items() if key in message}
    for column in ("submit", "eligible", "start", "end"):
        time = _text(message, f"@{column}")
        # These are in UTC, and do not say so.
        row[column] = f"{time}Z" if re.fullmatch(r"[\d-]+T[\d:]+", time) else time
    # From 25.05 on, a message may also be sent when a job starts. It has no state.
    if not row.get("state") and row["start"] and not row["end"]:
        row["state"] = "RUNNING"
    keys = ("jobid", "array_job_id", "array_task_id", "het_job_id", "het_job_offset")
    row["jobid"] = _id(*(_text(message, key) for key in keys))
    return _completed(row)


def _completed(row: dict[str, str]) -> dict[str, str]:
    """A completion record is written after a requeue has made the job pending again."""
    if LIVE.get(row.get("state", "").upper()) == "PENDING":
        row["state"] = "REQUEUED"
    return row


def _id(job: str | None, array: str | None, task: str | None, whole: str | None, part: str | None) -> str:
    if array and array != "0" and task and task not in map(str, _UNSET):
        return f"{array}_{task}"
    return f"{whole}+{part or 0}" if whole and whole != "0" else job or ""


def _state(current: Any) -> str:
    """From 23.11 on, a list of the base state and its flags. Text output shows a flag in place of the base state."""
    if not isinstance(current, list):
        return str(current or "")
    flags = [name for name in current[1:] if name in ("REQUEUED", "RESIZING", "REVOKED")]
    states = [name for name in map(str, current) if name in ENDS or name in LIVE]
    return str((flags or states or current or [""])[0])


def _tres(job: dict[str, Any], which: str) -> str:
    """As text output has it: `cpu=8,gres/gpu=1`."""
    named = (("/".join(filter(None, (_text(t, "type"), _text(t, "name")))), t) for t in _list(job, "tres", which))
    return ",".join(f"{name}={_text(tres, 'count')}" for name, tres in named)


def _at(value: Any, *path: str) -> Any:
    for key in path:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def _list(value: Any, *path: str) -> list[Any]:
    found = _at(value, *path)
    return found if isinstance(found, list) else []


def _text(value: Any, *path: str) -> str:
    """Empty for what is missing or not set. From 23.02 on, some numbers are `{set, infinite, number}`."""
    found = _at(value, *path)
    if isinstance(found, dict) and "number" in found:
        found = found["number"] if found.get("set", True) and not found.get("infinite") else None
    if isinstance(found, float) and found.is_integer():
        found = int(found)
    return "" if found is None or found in _UNSET else str(found).strip()
