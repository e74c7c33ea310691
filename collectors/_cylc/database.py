"""A run's public database, `log/db`."""

from __future__ import annotations

import sqlite3
from collections.abc import Callable, Container, Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any, NamedTuple

from .. import Context, Record, Refused
from .job import End, Job, end_of

Key = tuple[str, str]  # cycle, name

_ENDING_EVENTS = ("succeeded", "failed", "retry", "submission failed", "submission retry")
_STATUSES = ("waiting", "expired", "preparing", "submit-failed", "submitted", "running", "failed", "succeeded")
# A job's own message reaches the scheduler within this time. News that took longer came from a poll.
_MESSAGE_DELAY = timedelta(seconds=3)


class Status(NamedTuple):
    updated: datetime
    status: str
    submit_number: int


class Recent(NamedTuple):
    """The tasks that a watcher still needs, so that a poll of a long run stays cheap."""

    since: datetime
    unfinished: set[Key]


@dataclass
class Database:
    params: dict[str, str] = field(default_factory=dict)
    jobs: dict[Key, dict[int, Job]] = field(default_factory=dict)
    statuses: dict[Key, Status] = field(default_factory=dict)
    pool: set[Key] = field(default_factory=set)
    needs: dict[Key, list[str]] = field(default_factory=dict)
    settled: set[Key] = field(default_factory=set)
    """The tasks that were left out."""

    def job(self, key: Key, number: int) -> Job:
        jobs = self.jobs.setdefault(key, {})
        if number not in jobs:
            jobs[number] = Job(*key, number)
        return jobs[number]


def read_database(path: Path, context: Context, recent: Recent | None = None) -> Database:
    """Raises Refused. Works on a copy in memory, because the scheduler cannot write while anyone reads."""
    try:
        with closing(sqlite3.connect(":memory:")) as copy:
            with closing(sqlite3.connect(f"{path.absolute().as_uri()}?mode=ro", uri=True, timeout=5)) as original:
                original.execute("BEGIN")
                original.execute("SELECT count(*) FROM sqlite_master")  # unlike backup(), gives up on a lock
                original.backup(copy)
            copy.row_factory = sqlite3.Row
            return _Reader(copy, path, context).read(recent)
    except KeyError as error:
        raise Refused(f"{path} is not the database of a Cylc 8 run: it has no column {error}") from None
    except sqlite3.Error as error:
        if "no such table" in str(error):
            raise Refused(f"{path} is not the database of a Cylc 8 run ({error})") from None
        hint = "; if it is packed, unpack it" if "not a database" in str(error) else ""
        raise Refused(f"{path} cannot be read: {error}{hint}") from None


class _Reader:
    def __init__(self, connection: sqlite3.Connection, path: Path, context: Context) -> None:
        self._connection, self._path, self._context = connection, path, context
        self._found = Database()
        self._learned: dict[tuple[Key, int], dict[str, datetime]] = {}

    def read(self, recent: Recent | None) -> Database:
        found = self._found
        found.params = {row.value["key"]: str(row.value["value"] or "") for row in self._rows("workflow_params")}
        found.pool = {_key(row.value) for row in self._rows("task_pool")}
        for row in self._rows("task_prerequisites"):
            if row.value["prereq_cycle"] != "xtrigger":
                need = f"{row.value['prereq_cycle']}/{row.value['prereq_name']}"
                found.needs[_key(row.value)] = sorted({*found.needs.get(_key(row.value), ()), need})
        if recent:
            found.settled = self._settled(recent)
        for table, take in (("task_events", self._event), ("task_jobs", self._job), ("task_states", self._state)):
            take_each(self._context, self._rows(table, found.settled), take)
        return found

    def _settled(self, recent: Recent) -> set[Key]:
        old: set[Key] = set()
        wanted = self._found.pool | recent.unfinished
        for row in self._rows("task_states"):
            try:
                updated = self._context.time(row.value["time_updated"] or row.value["time_created"])
            except ValueError:
                updated = None
            (old if updated and updated < recent.since else wanted).add(_key(row.value))
        return old - wanted

    def _rows(self, table: str, without: Container[Key] = ()) -> Iterator[Record[dict[str, Any]]]:
        place = f"{self._path}, {table} row"
        for number, row in enumerate(self._connection.execute(f"SELECT * FROM {table}"), 1):
            if not without or _key(row) not in without:
                yield Record(dict(row), place, number)

    def _time(self, row: dict[str, Any], column: str) -> datetime | None:
        return self._context.cell(column, self._context.time, row[column])

    def _event(self, record: Record[dict[str, Any]]) -> None:
        """These times are when the scheduler learned of things."""
        row = record.value
        if row["event"] in ("submitted", "started", *_ENDING_EVENTS) and (time := self._context.time(row["time"])):
            learned = self._learned.setdefault((_key(row), _number(row)), {})
            if row["event"] in ("failed", "retry") and "ended" not in learned:
                learned["failed"] = time
            learned.setdefault("ended" if row["event"] in _ENDING_EVENTS else row["event"], time)
            if row["event"].endswith("retry"):
                self._found.job(_key(row), _number(row) + 1).blocked = time

    def _job(self, record: Record[dict[str, Any]]) -> None:
        row = record.value
        prepared, submitted, started, ended = (
            self._time(row, column) for column in ("time_submit", "time_submit_exit", "time_run", "time_run_exit")
        )
        for column in ("submit_status", "run_status"):
            row[column] = self._context.cell(column, _one_of, (None, 0, 1), row[column])
        learned = self._learned.get((_key(row), _number(row)), {})
        job = self._found.job(_key(row), _number(row))
        job.record, job.preparing, job.learned_end = record, prepared, learned.get("ended")
        job.platform, job.runner, job.runner_id = (
            str(row[column] or "") for column in ("platform_name", "job_runner_name", "job_id")
        )
        if job.runner == "skip":
            job.ends += [End(ended, "skipped", "run mode skip")] if ended else []
        elif row["submit_status"] == 1 and not started:
            # The column then holds the time of the failure, or of the submission if the job vanished from its queue.
            job.submitted = learned.get("submitted")
            if failed := (job.submitted and job.learned_end) or submitted:
                job.ends.append(End(failed, "submit-failed", "submission failed"))
        else:
            job.submitted = submitted
            polled = started and learned.get("started", started) - started > _MESSAGE_DELAY
            job.start_unknown = bool((ended or row["time_run"]) and (not started or (started == ended and polled)))
            job.starts = [started] if started and not job.start_unknown else []
            if row["run_status"] == 0 and "failed" in learned:
                # `cylc set` has written over the job's own end.
                job.ends.append(end_of(learned["failed"], str(row["run_signal"] or "")))
            elif row["run_status"] is None:
                job.ends += [End(ended, "ended")] if ended else []
            else:
                status = str(row["run_signal"] or "") if row["run_status"] else "SUCCEEDED"
                job.ends += [end_of(ended, status)] if ended else []
                job.untimed_end = None if ended else status

    def _state(self, record: Record[dict[str, Any]]) -> None:
        """A task has a row for each flow, with only its latest status."""
        row = record.value
        self._context.cell("status", _one_of, _STATUSES, row["status"])
        created, updated = self._time(row, "time_created"), self._time(row, "time_updated")
        if created:
            status = Status(updated or created, str(row["status"]), _number(row))
            self._found.statuses[_key(row)] = max(status, self._found.statuses.get(_key(row), status))
            first = self._found.job(_key(row), 1)
            first.blocked = min(created, first.blocked or created)


def take_each(context: Context, records: Iterable[Record[Any]], take: Callable[[Record[Any]], None]) -> None:
    """For records that give no event of their own. One that raises ValueError becomes a reject."""

    def convert(record: Record[Any]) -> tuple[()]:
        take(record)
        return ()

    list(context.convert(records, convert))


def _one_of(known: Container[object], value: object) -> object:
    if value not in known:
        raise ValueError(f"unknown value {value!r:.60}")
    return value


def _key(row: dict[str, Any] | sqlite3.Row) -> Key:
    return str(row["cycle"]), str(row["name"])


def _number(row: dict[str, Any]) -> int:
    if not isinstance(number := row["submit_num"] or 0, int):
        raise ValueError(f"the submit number {number!r} is not a whole number")
    return number
