"""`import slurm`: tell each file's form, bring the records of each job together, and number its runs."""

from __future__ import annotations

import re
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice
from typing import Any

from lifecycle.events import Event

from .. import AttemptNumbers, Context, Record, Refused, Reject, Source
from . import documents, sinfo, tables
from .attempts import number
from .rows import CPU_COLUMNS, STEP, RowReader
from .runs import ENDS, Run, given_up, recorded, to_events
from .spool import open_spool

COMMAND = (
    "SLURM_TIME_FORMAT=%s SLURM_BITSTR_LEN=0 sacct --allusers --duplicates --parsable2 --starttime=now-7days "
    "--format=JobID,Cluster,Partition,User,Account,QOS,State,Reason,ExitCode,"
    "Submit,Eligible,Start,End,Suspended,NCPUS,NodeList,JobName > jobs.txt"
)
_COLUMNS = (
    *("JobID", "JobIDRaw", "JobName", "State", "Submit", "Eligible", "Start", "End", "Elapsed", "ElapsedRaw"),
    *("Partition", "NodeList", "NCPUS", "AllocCPUS", "ReqCPUS", "User", "Account", "QOS", "Cluster", "ExitCode"),
)
_ONLY_IN_SACCT = frozenset(
    {"jobidraw", "jobname", "submit", "eligible", "partition", "nodelist", "ncpus", "alloccpus", "exitcode", "elapsed"}
)
_LOG_LINE = re.compile(r"^\s*JobId=\d+ UserId=", re.MULTILINE)
_JSON_JOB = re.compile(r'"(allocation_nodes|derived_exit_code|@submit|@queue_wait)"\s*:|dbv0\.0\.|"sacct"')
_JOBS_AT_ONCE = 10_000


def recognise(source: Source) -> bool:
    if _is_json(source):
        return _JSON_JOB.search(source.head) is not None
    if _LOG_LINE.search(source.head) or sinfo.find_layout(source.head):
        return True
    layout = tables.find_layout(source.head, _COLUMNS)
    keys = set(layout.keys if layout else ())
    # Other schedulers' tables have a job id, a start and an end too, but seldom under these very names.
    as_slurm_spells = layout is not None and "jobid" in layout.header.lower()
    return as_slurm_spells and bool(keys & _ONLY_IN_SACCT or (keys >= {"state", "end"} and "JobID" in source.head))


def _is_json(source: Source) -> bool:
    return re.match(r"\s*(\{|\[\s*[{\]])", source.head) is not None


def read(sources: Sequence[Source], context: Context) -> Iterator[Event | Reject]:
    """A file that is refused gives no events at all."""
    with open_spool() as spool:
        reader = _JobReader(context)
        for source in sources:
            try:
                if not _is_json(source) and (layout := sinfo.find_layout(source.head)):
                    yield from sinfo.read(source, layout, context)
                elif source.head.strip():
                    spool.add(reader.runs(source))
            except Refused as refusal:
                context.refuse(source, str(refusal))
        jobs = spool.jobs()
        while batch := list(islice(jobs, _JOBS_AT_ONCE)):
            stored = context.stored(runs[0].id for runs in batch)
            for runs in batch:
                numbers = AttemptNumbers(context, stored.pop(runs[0].id, ()))
                yield from _job_events(context, runs, numbers, reader.newest)
        if spool.lone_steps:
            context.remark(f"Steps left out, since their job has no usable record: {spool.lone_steps:,}.")


def _job_events(context: Context, runs: list[Run], numbers: AttemptNumbers, newest: float) -> Iterator[Event | Reject]:
    previous = None
    for run in runs:
        if previous is not None and previous.state == "RESIZING" and run.start in (run.submit, previous.start):
            run.submit, run.start = None, previous.start
        attempt = number(context, run, numbers)
        # A file does not say when it was made, only that this was after all that it records.
        marks = recorded(run, newest if run.reason == "BeginTime" else time.time())
        attempt.last_change_s = max(attempt.last_change_s, *(mark.time for mark in marks), 0)
        if run.state in ENDS and run.end is None and not run.lost:
            context.remark("ended, but has no End time, and stays open until `lifecycle close-lost`", counting="job")
        yield from to_events(context, run, attempt.number, marks)
        previous = run
    latest = max(attempt.first_s for attempt in numbers.known)
    for attempt in numbers.known:
        if attempt.end_s is None and attempt.first_s < latest:
            context.remark("was requeued, but its end is not recorded; use sacct --duplicates", counting="run")
            yield from to_events(context, Run(runs[0].id, ""), attempt.number, [given_up("", attempt.last_change_s)])


class _JobReader:
    def __init__(self, context: Context) -> None:
        self.newest = 0.0
        """The latest time at which something had happened to any job."""
        self._context = context
        self._rows = RowReader(context)
        self._job, self._is_wanted = "", True

    def runs(self, source: Source) -> Iterator[Run]:
        records, to_rows = _form(source, self._context)
        self._job, self._is_wanted = "", True
        return self._context.convert(records, lambda record: self._runs(to_rows(record.value), record.origin))

    def _runs(self, rows: Iterable[dict[str, str]], origin: str) -> Iterator[Run]:
        for row in rows:
            id = row["jobid"] = _whole_id(row, self._job)
            if "." not in id:
                self._job, self._is_wanted = id, self._takes_cluster(row)
            for run in self._rows.runs(row, origin) if self._is_wanted else ():
                if run.state != STEP:
                    self.newest = max(self.newest, run.first, run.start or 0, run.end or 0)
                yield run

    def _takes_cluster(self, row: dict[str, str]) -> bool:
        wanted = self._context.options["cluster"]
        cluster = row["cluster"] = row.get("cluster") or wanted or ""
        if wanted not in (None, cluster):
            self._context.remark(f"not of the cluster {wanted}, and left out", counting="record")
            return False
        try:
            self._context.cluster(cluster)
        except Refused as refusal:
            raise Refused(f"{refusal}, as in --cluster {cluster} --system {cluster}") from None
        return True


def _form(source: Source, context: Context) -> tuple[Iterable[Record[Any]], Callable[[Any], list[dict[str, str]]]]:
    """The file's records, and the function that turns one into rows with sacct's column names."""
    if _is_json(source):
        return source.json("jobs"), documents.from_json
    if _LOG_LINE.search(source.head):
        context.remark("A job completion log has no steps, so it does not show how long a kill took.")
        return source.lines(), documents.from_log_line
    if _JSON_JOB.search(source.head) and re.search(r"^\{", source.head, re.MULTILINE):
        raise Refused(f"other text comes before its JSON: {source.head.lstrip()[:60]!r}. Remove that")
    columns, delimiter = context.options["columns"], context.options["delimiter"]
    layout = tables.find_layout(source.head, [*_COLUMNS, *(columns or ())], delimiter)
    if layout is None or {"jobid", "jobidraw"}.isdisjoint(layout.keys):
        if not columns:
            raise Refused(
                "it has no header with a JobID column. Name its columns, as in --columns JobID,State,Submit,Start,"
                f"End, or make the file with: {COMMAND}"
            )
        layout = tables.layout_without_header(source.head, columns, delimiter)
    for remark in _shortcomings(set(layout.keys)):
        context.remark(remark)

    def to_rows(line: str) -> list[dict[str, str]]:
        row = tables.split(line, layout)
        if layout.columns and any(row.get(key, "").endswith("+") for key in ("partition", "jobname", "user")):
            context.remark("Names that end in + were cut short by sacct; --parsable2 keeps them whole.")
        return [row]

    return tables.row_lines(source.lines(), layout), to_rows


def _whole_id(row: dict[str, str], previous_job: str) -> str:
    """Gives a step its suffix back: fixed width cuts `1234567_100.batch` short, and a spreadsheet makes `7.0` a 7."""
    id = row.get("jobid") or row.get("jobidraw") or ""
    if id == f"{previous_job}+" and row.get("jobname") in ("batch", "extern"):
        return f"{previous_job}.{row['jobname']}"
    # Every job has a partition and a user, and no step does.
    return f"{id}.0" if id == previous_job and row.get("partition", row.get("user")) == "" else id


def _shortcomings(keys: set[str]) -> Iterator[str]:
    """What a table with these columns cannot show. Raises Refused if it shows no duration at all."""
    has_length = not keys.isdisjoint(("elapsed", "elapsedraw"))
    if not (keys >= {"submit", "start"} or len(keys & {"start", "end"}) + has_length >= 2):
        missing = ", ".join(name for name in ("Submit", "Start", "End") if name.lower() not in keys)
        raise Refused(f"it has no usable times (it lacks {missing}). Make the file with: {COMMAND}")
    if "submit" not in keys:
        yield "With no Submit column, the wait is unknown."
    elif "eligible" not in keys:
        yield "With no Eligible column, `queued` includes holds and the wait for dependencies."
    if "end" not in keys and not has_length:
        yield "With no End column, the time spent running is unknown."
    if "state" not in keys:
        yield "With no State column, outcomes and kills are unknown."
    if "jobid" not in keys:
        yield "With no JobID column, array tasks go by their raw ids, which other imports and `watch` do not use."
    if keys.isdisjoint(CPU_COLUMNS):
        yield "With no NCPUS column, every job counts as one slot."
    if "cluster" not in keys:
        yield "With no Cluster column, nothing tells clusters apart: give each its own --system."
