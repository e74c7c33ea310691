"""The names of columns that need no option. They are compared as `column_key`s, without spaces or punctuation."""

from __future__ import annotations

import re
from datetime import timedelta, timezone
from functools import cache

from .. import STATES, column_key

_UNITS_S = {
    **dict.fromkeys(("ms", "millis", "milliseconds"), 0.001),
    **dict.fromkeys(("s", "sec", "secs", "seconds"), 1),
    **dict.fromkeys(("min", "mins", "minutes"), 60),
    **dict.fromkeys(("h", "hr", "hrs", "hours"), 3600),
    "days": 86400,
}
# A field, and its other names in order of preference.
FIELDS = {
    "id": "{kind}_id {kind} task_id build_id run_id instance_id {kind}_number {kind}_no",
    "state": "status {kind}_state {kind}_status event",
    "time": "timestamp ts datetime event_time at when time_utc timestamp_utc",
    "duration": "",
    "wait": "",
    "attempt": "try_number try attempt_number run_attempt",
    "step": "",
    "outcome": "result conclusion",
    "reason": "",
    "name": "{kind}_name",
    "pool": "queue partition queue_name pool_name",
    "group_id": "",
    "host": "hostname node node_name",
    "url": "",
    "slots": "cpus cores ncpus num_cpus cpu_count number_of_cpus pool_slots",
    "deadline": "",
    "needs": "depends_on dependencies",
    "parent": "parent_id",
    "cluster": "system",
}
# The attributes that reports understand, likewise.
ATTRS = {
    "user": "user_name owner actor submitted_by user_id",
    "account": "account_name",
    "commit": "sha commit_sha head_sha git_sha git_commit commit_id commit_hash revision",
    "branch": "ref head_branch git_branch branch_name",
    "workflow": "dag_id workflow_name",
    "priority": "priority_weight",
    "gpus": "ngpus num_gpus gpu_count number_of_gpus",
    "nodes": "nnodes num_nodes node_count number_of_nodes",
    "memory_mb": "mem_mb memory_mib",
    "time_limit_s": " ".join(f"time_limit_{unit}" for unit in (*_UNITS_S, "")),
}
COUNTED_ATTRS = ("gpus", "nodes", "memory_mb")
# Columns that tell apart the jobs which share an id, as Airflow's tasks do in each run.
RUN_COLUMNS = (
    "dag_id",
    "run_id",
    "dag_run_id",
    "execution_date",
    "build_id",
    "pipeline_id",
    "workflow_id",
    "map_index",
    "array_index",
    "array_task_id",
)

# The columns with a state's time, beside the state's own name.
_JOB_TIMES = {
    "queued": "enqueued submitted submit submission created creation queue_time",
    "running": "started start begin began",
    "completed": "ended end finished finish completion complete done stopped stop terminated",
    "killed": "cancelled canceled",
}
_MACHINE_TIMES = {"stopped": "terminated deleted removed ended end stop termination deletion"}
TIMES = {
    "job": _JOB_TIMES,
    "loop": _JOB_TIMES,
    "worker": _MACHINE_TIMES | {"requested": "created creation launched launch", "running": "started start ready"},
    "resource": _MACHINE_TIMES | {"running": "started start created creation"},
}
_ENDINGS = ("", "at", "on", "time", "timestamp", "ts", "date", "datetime", "dttm", "dt")
_UNIT = "|".join(_UNITS_S)
_LENGTHS = {
    field: re.compile(rf"(?:job|task)?(?:{names}|{with_unit}(?=(?:{_UNIT})$))(?:in)?({_UNIT}|hh?mmss)?")
    for field, names, with_unit in (
        ("duration", "duration|elapsed(?:time)?|(?:run|running|execution)(?:time|duration)", "(?:running|run(?!s$))"),
        (
            "wait",
            "(?:queue|queued|wait|waiting|queuewait)(?:time|duration)|(?:queue)?wait|waited|timeinqueue",
            "queue(?!s$)d?",
        ),
    )
}


def names(field: str, kind: str) -> list[str]:
    return [column_key(name) for name in (field, *(FIELDS | ATTRS).get(field, "").format(kind=kind).split())]


@cache
def _time_patterns(kind: str) -> dict[str, tuple[list[str], re.Pattern[str]]]:
    patterns = {}
    for state in STATES[kind]:
        words = [column_key(word) for word in (state, *TIMES[kind].get(state, "").split())]
        before = r"(?:job|task|build|run)?(?:(?:time|date|datetime)(?:of)?)?"
        pattern = (
            rf"({before})({'|'.join(words)})({'|'.join(_ENDINGS)})(?:(?:utc|gmt)\d*|local(?:time)?|epoch|unix|ms)?"
        )
        patterns[state] = words, re.compile(pattern)
    return patterns


def time_columns(state: str, kind: str, keys: list[str]) -> list[str]:
    """Those whose names say that they hold this state's time, the likeliest first."""
    words, pattern = _time_patterns(kind)[state]
    matches = filter(None, map(pattern.fullmatch, keys))
    ranked = sorted(matches, key=lambda m: (m[1] not in ("", "time"), words.index(m[2]), _ENDINGS.index(m[3])))
    return [match[0] for match in ranked]


def length_columns(field: str, keys: list[str]) -> list[str]:
    return sorted(filter(_LENGTHS[field].fullmatch, keys), key=lambda key: not key.startswith(field))


def unit_s(name: str) -> float | None:
    """The unit of a column of lengths, if its name ends in one."""
    units = [match[1] for pattern in _LENGTHS.values() if (match := pattern.fullmatch(column_key(name)))]
    units += re.findall(r"[a-z]+", name.lower())[1:][-1:]
    return next((_UNITS_S[unit] for unit in units if unit in _UNITS_S), None)


def limit_unit_s(key: str) -> float | None:
    """The unit of a column of time limits. Schedulers differ, so `time_limit` has none; `--attr` names seconds."""
    return None if key == "timelimit" else _UNITS_S.get(key.removeprefix("timelimit"), 1)


def zone(name: str) -> timezone | None:
    """Of a column of times whose name ends in UTC or in an offset such as UTC+2."""
    if match := re.search(r"(?:utc|gmt) ?(?:([+-])(1[0-4]|0?\d)(?::?([0-5]\d))?)?\W*$", name.lower()):
        sign, hours, minutes = match.groups("0")
        return timezone(timedelta(hours=int(hours), minutes=int(minutes)) * (-1 if sign == "-" else 1))
    return None
