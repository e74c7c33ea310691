"""Tells which of Slurm's many outputs a file is, and says what to do with those that cannot be read."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable
from itertools import chain, islice
from typing import Any, NamedTuple

from .. import Context, Record, Refused, Source
from . import documents, sinfo, tables
from .resources import CPU_COLUMNS
from .rows import state_of

COMMAND = (
    "SLURM_TIME_FORMAT=%s SLURM_BITSTR_LEN=0 sacct --allusers --duplicates --parsable2 --noconvert "
    "--starttime=now-7days --format=JobID,Cluster,Partition,User,Account,QOS,State,Reason,ExitCode,Submit,Eligible,"
    "Start,End,Elapsed,Suspended,Timelimit,Priority,NCPUS,ReqTRES,AllocTRES,NodeList,JobName > jobs.txt"
)
_COLUMNS = (
    *("JobID", "JobIDRaw", "JobName", "State", "Submit", "Eligible", "Start", "End", "Elapsed", "ElapsedRaw"),
    *("Partition", "NodeList", "NCPUS", "AllocCPUS", "ReqCPUS", "User", "Account", "QOS", "Cluster", "ExitCode"),
)
_KEYS = frozenset(name.lower() for name in _COLUMNS)
_ONLY_IN_SACCT = frozenset(
    {"jobidraw", "jobname", "submit", "eligible", "partition", "nodelist", "ncpus", "alloccpus", "exitcode", "elapsed"}
)
# Headers as people rename them, by the column of sacct that each stands for.
_RENAMED = {
    name: key
    for key, names in {
        "jobid": "job id jobnumber",
        "jobname": "name",
        "user": "username",
        "partition": "queue",
        "state": "status jobstate",
        "submit": "submittime submitted submittedat submissiontime timesubmit",
        "eligible": "eligibletime timeeligible",
        "start": "starttime started startedat timestart",
        "end": "endtime ended endedat finished finishedat timeend",
        "elapsed": "elapsedtime",
        "ncpus": "cpus cores numcpus",
    }.items()
    for name in names.split()
}
_LOG_LINE = re.compile(r"^\s*JobId=\d+ UserId=", re.MULTILINE)
_JSON_JOB = re.compile(r'"(allocation_nodes|derived_exit_code|@submit|@queue_wait)"\s*:|dbv0\.0\.|"sacct"')
_SQUEUE_HEADER = re.compile(r"^\W*(?=.*\bJOBID\b).*(\bST\b|\(REASON\)|\bTIME_L)", re.MULTILINE)
# Tables of ended jobs from other tools have these names too.
_SQUEUE_TIMES = re.compile(r"^\W*(?=.*\bJOBID\b).*\b(SUBMIT|START)_TIME\b", re.MULTILINE)
_TABLE_AS_JSON = re.compile(r'(?s)(?=.*"JobID" *:).*?"(Submit|Eligible|Elapsed|AllocCPUS|NCPUS)" *:')
_SACCT_ERROR = re.compile(r"^sacct: (error|fatal): .*", re.MULTILINE)
_GROUPED_DIGITS = re.compile(r"\d{1,3}([,.' \xa0\u202f]\d{3})+")
_SQUEUE_JSON = re.compile(r'"(job_state|batch_flag)"\s*:')
_QUEUE_ONLY = (
    "it shows the queue at one instant, as squeue and scontrol do, and not the jobs that ended. "
    f"Run `lifecycle watch slurm`, or make the file with: {COMMAND}"
)
_NO_HEADER = (
    "it has no header. Name its columns, as in `lifecycle import slurm --columns JobID,State,Submit,Start,End FILE`, "
    f"or make the file with: {COMMAND}"
)
_NO_ID = f"it is a table from Slurm with no JobID column to tell jobs apart. Make the file with: {COMMAND}"
_NOT_JOBS = f"it is not sacct's list of jobs, a job completion log or sinfo's nodes. Make the file with: {COMMAND}"

Row = dict[str, str]


class Form(NamedTuple):
    records: Iterable[Record[Any]]
    to_rows: Callable[[Any], list[Row] | None]
    """From a record's value to rows with sacct's column names. None where one run of sacct ends and the next begins."""
    only_ended: bool = False


def recognise(source: Source) -> bool:
    head = source.head
    if _is_queue(source):
        return True  # or it would pass for any table of jobs, with forecasts as times
    if is_json(source):
        return bool(_JSON_JOB.search(head) or _TABLE_AS_JSON.match(head))
    if _LOG_LINE.search(head) or _SACCT_ERROR.match(head) or sinfo.find_layout(head):
        return True
    layout = tables.find_layout(head, _COLUMNS)
    keys = set(layout.keys if layout else ())
    # Other schedulers' tables have a job id, a start and an end too, but seldom under these very names.
    if layout and "jobid" in layout.header.lower():
        return bool(keys & _ONLY_IN_SACCT or (keys >= {"state", "end"} and "JobID" in head))
    if len(keys & _ONLY_IN_SACCT) >= 2 and keys.isdisjoint(("job", "id", "jobid")):
        raise Refused(_NO_ID)
    if layout is None and _looks_like_rows(head):
        raise Refused(f"it looks like sacct's output, but {_NO_HEADER}")
    return False


def is_json(source: Source) -> bool:
    return re.match(r"\s*(\{|\[\s*[{\]])", source.head) is not None


def _is_queue(source: Source) -> bool:
    head = source.head
    if is_json(source):
        return _SQUEUE_JSON.search(head) is not None and '"submit_time"' in head and '"tres_req_str"' in head
    if re.search(r"^JobId=\d+ (JobName|ArrayJobId|HetJobId)=", head, re.MULTILINE):
        return True
    if _SQUEUE_HEADER.search(head[:4000]) and not re.search(r"\bELAPSED\b", head):
        return True
    return _SQUEUE_TIMES.search(head[:4000]) is not None and not re.search(r"\b(COMPLETED|FAILED|DONE)\b", head)


def _looks_like_rows(head: str) -> bool:
    lines = head.strip().split("\n")[:20]
    has_state = (any(map(state_of, re.findall(r"\b[A-Z_]{6,}\b", line[:8192]))) for line in lines)
    return 2 * sum(has_state) > len(lines) and re.search(r"\d\d:\d\d|\d{10}", head) is not None


def form_of(source: Source, context: Context, memory: dict[str, Any]) -> Form:
    """For any file but sinfo's. In `memory` goes what one record leaves for the next. Raises Refused."""
    if _is_queue(source):
        raise Refused(_QUEUE_ONLY)
    if failure := _SACCT_ERROR.match(source.head):
        if not re.search(r"(?m)^(?!sacct: ).*\d", source.head):
            raise Refused(_failed(failure[0]))
        context.warn(f"{source.name}: {_failed(failure[0])}.")
    if is_json(source) and _TABLE_AS_JSON.match(source.head):
        raise Refused("it is a table of sacct that was saved as JSON. Import sacct's own file, or save it as CSV")
    if is_json(source):
        return Form(source.json("jobs"), documents.from_json, only_ended='"@submit"' in source.head)
    if _LOG_LINE.search(source.head):
        context.remark("A job completion log has no steps, so it does not show how long a kill took.")
        return Form(documents.log_lines(source.lines()), documents.from_log_line, only_ended=True)
    if _JSON_JOB.search(source.head) and re.search(r"^\{", source.head, re.MULTILINE):
        raise Refused(f"other text comes before its JSON: {source.head.lstrip()[:60]!r}. Remove that")
    return _table(source, context, memory)


def _table(source: Source, context: Context, memory: dict[str, Any]) -> Form:
    columns, delimiter = context.options["columns"], context.options["delimiter"]
    layout = tables.find_layout(source.head, [*_COLUMNS, *_RENAMED, *(columns or ())], delimiter)
    if layout:
        _rename(layout.keys)
    if layout is None or {"jobid", "jobidraw"}.isdisjoint(layout.keys):
        if not columns:
            raise Refused(_NO_ID if layout else _NO_HEADER if re.match(r"\W*\w.*\d", source.head) else _NOT_JOBS)
        layout = tables.layout_without_header(source.head, columns, delimiter)
    _say_what_is_missing(set(layout.keys), context)
    lines = tables.row_lines(source.lines(), layout, context)
    first_lines = list(islice(lines, 200))
    # pandas makes a float of each id where no step has a name: job 7 becomes 7.0, which is also its first step.
    floats = not any(re.search(r"\.(batch|extern)", line.value) for line in first_lines) and all(
        re.search(r"\d\.\d", line.value) for line in first_lines if line.value.strip() != layout.header
    )
    memory["job"] = ""

    def to_rows(line: str) -> list[Row] | None:
        if line.strip() == layout.header:
            return None
        if line.startswith("sacct: ") and _SACCT_ERROR.match(line):
            raise ValueError(_failed(line))
        if "JobID" in line and (other := tables.find_layout(line, _COLUMNS)) and len(set(other.keys) & _KEYS) > 2:
            raise Refused("a second header, with other columns, begins within it. Import each part by itself")
        row = tables.split(line, layout)
        if layout.columns and any(row.get(key, "").endswith("+") for key in ("partition", "jobname", "user")):
            context.remark("Names that end in + were cut short by sacct; --parsable2 keeps them whole.")
        id = row["jobid"] = _whole_id(row, memory["job"], floats)
        if "." not in id:
            memory["job"] = id
        return [row]

    return Form(chain(first_lines, lines), to_rows)


def _failed(message: str) -> str:
    return f"sacct reported an error, so jobs may be missing: {message.strip()!r:.200}"


def _rename(keys: list[str]) -> None:
    for index, key in enumerate(keys):
        if _RENAMED.get(key, key) not in keys:
            keys[index] = _RENAMED[key]


def _whole_id(row: Row, previous_job: str, floats: bool) -> str:
    """Fixed width cuts `1234567_100.batch` short, a spreadsheet makes 7 of `7.0` and `1,234` of 1234, and pandas
    makes `7.0` of 7.
    """
    id = row.get("jobid") or row.get("jobidraw") or ""
    if id.isdigit() and id != previous_job:
        return id
    if id[-1:] == "+" and id[:-1] == previous_job and row.get("jobname") in ("batch", "extern"):
        return f"{previous_job}.{row['jobname']}"
    # Every job has a partition and a user, and no step does.
    owner = row.get("partition", row.get("user"))
    if _GROUPED_DIGITS.fullmatch(id) and (owner or "." not in id):
        return id if id.startswith(f"{previous_job}.") and id.count(".") == 1 else re.sub(r"\D", "", id)
    if id.endswith((".0", ",0")) and (owner or (owner is None and floats)) and id[:-2].isdigit():
        return id[:-2] if owner or id[:-2] != previous_job else id
    return f"{id}.0" if id == previous_job and owner == "" else id


def _say_what_is_missing(keys: set[str], context: Context) -> None:
    """Raises Refused if a table with these columns shows no duration at all."""
    has_length = not keys.isdisjoint(("elapsed", "elapsedraw"))
    if not (keys >= {"submit", "start"} or len(keys & {"start", "end"}) + has_length >= 2):
        missing = ", ".join(name for name in ("Submit", "Start", "End") if name.lower() not in keys)
        raise Refused(f"it has no usable times (it lacks {missing}). Make the file with: {COMMAND}")
    if "end" not in keys and not has_length:
        context.warn("With no End column, the time spent running is unknown.")
    if keys.isdisjoint(CPU_COLUMNS):
        context.remark("With no NCPUS column, every job counts as one slot.")
    for key, remark in _WITHOUT.items():
        if key not in keys and (key != "eligible" or "submit" in keys):
            context.remark(remark)


_WITHOUT = {
    "submit": "With no Submit column, the wait is unknown.",
    "eligible": "With no Eligible column, `queued` includes holds and the wait for dependencies.",
    "user": "With no User column, nothing shows whether these are all users' jobs, as idle time needs (--allusers).",
    "state": "With no State column, outcomes and kills are unknown.",
    "jobid": "With no JobID column, array tasks go by their raw ids, which other imports and `watch` do not use.",
    "cluster": "With no Cluster column, nothing tells clusters apart: give each its own --system.",
}
