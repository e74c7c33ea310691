"""sacct --json and the job completion logs, as rows with sacct's column names."""

from __future__ import annotations

import re
from typing import Any

from .. import Refused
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
    "Tres": "reqtres",
    "Account": "account",
    "QOS": "qos",
    "Cluster": "cluster",
    "SubmitTime": "submit",
    "EligibleTime": "eligible",
    "ExitCode": "exitcode",
}
_LOG_KEY = re.compile(
    rf"(?:^| )({'|'.join(_LOG_COLUMNS)}|GroupId|TimeLimit|NodeCnt|WorkDir|ReservationName|Gres|WcKey"
    r"|ArrayJobId|ArrayTaskId|HetJobId|HetJobOffset|DerivedExitCode)="
)
_LOG_NAME = re.compile(r" Name=(.*)(?= JobState=\S+ Partition=)")
_MESSAGE_COLUMNS = {
    "job_name": "jobname",
    "state": "state",
    "partition": "partition",
    "nodes": "nodelist",
    "total_cpus": "ncpus",
    "tres_req": "reqtres",
    "username": "user",
    "account": "account",
    "qos": "qos",
    "cluster": "cluster",
    "exit_code": "exitcode",
}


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


def from_json(job: Any) -> list[dict[str, str]]:
    """The rows of a job and its steps, from sacct --json or a message of jobcomp/kafka or /elasticsearch."""
    keys = job.keys() if isinstance(job, dict) else set()
    if "jobid" in keys:
        return [_from_message(job)]
    if "meta" in keys and keys & {"nodes", "sinfo"}:
        raise Refused(f"sinfo --json is not read. Make the file with: {sinfo.COMMAND}")
    if keys & {"jobs", "meta"}:  # the rest of the document, after its jobs
        if job.get("errors"):
            raise ValueError(f"sacct failed, so jobs may be missing: {str(job['errors'])!r:.200}")
        return []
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
        **{name: _text(job, "time", name) for name in ("eligible", "start", "end", "suspended")},
        **{name: _text(job, name) for name in ("partition", "cluster", "user", "account", "qos")},
        "nodelist": _text(job, "nodes"),
        "alloccpus": _allocated_cpus(job),
        "reqcpus": _text(job, "required", "CPUs"),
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


def _allocated_cpus(job: dict[str, Any]) -> str:
    return next((_text(tres, "count") for tres in _list(job, "tres", "allocated") if _at(tres, "type") == "cpu"), "")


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
