"""Exports of the front end's tables. They hold only each row's latest times, in whole seconds."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime
from functools import partial
from typing import Any, NamedTuple

from .. import ENDS, TIME_UNKNOWN, Context, Extent, Record, Refused, Source, column_key
from .entries import SPECIAL_TASKS, Change, entering

GOOD_FILE = (
    "mysql --batch -e 'SELECT e.*, j.created_on, j.name, j.owner, j.priority, j.max_runtime_mins, j.parent_job_id "
    "FROM afe_host_queue_entries e JOIN afe_jobs j ON j.id = e.job_id' DATABASE > entries.tsv"
)
# Each table, by the columns that tell it.
_TABLES = {
    "tasks": ("task", "time_requested", "time_started", "queue_entry_id"),
    "entries": ("id", "job_id", "status"),
    "aborts": ("queue_entry_id", "aborted_on"),
    "jobs": ("id", "name", "created_on"),
}
_COLUMNS = sorted({column for columns in _TABLES.values() for column in columns} | {"started_on", "finished_on"})
_OWN_COLUMNS = {"metahost", "executionsubdir", "queueentryid", "synchcount", "controltype", "parentjobid"}
_FLAGS = {"1": True, "true": True, "t": True, "yes": True, "0": False, "false": False, "f": False, "no": False}
_NUMBERS = {"id", "jobid", "metahost", "parentjobid", "queueentryid", "priority", "success", "isaborted"}

Row = Record[dict[str, str]]


class _Stay(NamedTuple):
    group: str | None
    owner: str | None
    created: datetime
    end: datetime | None


def table_of(source: Source) -> str | None:
    keys = set(map(column_key, source.columns(_COLUMNS)))
    return next((table for table, columns in _TABLES.items() if keys >= set(map(column_key, columns))), None)


def looks_like_table(source: Source) -> bool:
    keys = set(map(column_key, source.columns(_COLUMNS)))
    return bool(table_of(source) and (keys & _OWN_COLUMNS or keys >= {"jobid", "startedon", "finishedon"}))


@dataclass
class Tables:
    """The rows of one import, joined by the entry's id."""

    context: Context
    entries: dict[str, list[Row]] = field(default_factory=dict)
    tasks: dict[str, dict[str, Row]] = field(default_factory=dict)
    aborts: dict[str, Row] = field(default_factory=dict)
    jobs: dict[str, dict[str, str]] = field(default_factory=dict)
    _by_file: dict[str, list[_Stay]] = field(default_factory=dict)

    def add(self, source: Source, table: str) -> None:
        keys = set(map(column_key, source.columns(_COLUMNS)))
        if table == "entries" and not keys & {"createdon", "startedon"}:
            raise Refused(f"it has neither created_on nor started_on. Make a good one with: {GOOD_FILE}")
        if table == "entries" and "finishedon" not in keys:
            self.context.warn(f"{source.name} has no column finished_on, so only a log can tell how long entries ran.")
        # mysql quotes nothing, and a job's name may hold a quote.
        header = next((line for line in source.head.split("\n") if line.count("\t") >= 2), '"')
        for row in source.rows(_COLUMNS, quoted='"' in header):
            cells = {key: cell for key, cell in row.value.items() if cell.upper() not in ("", "NULL", "\\N")}
            row.value = cells = {key: self._plain(cell) if key in _NUMBERS else cell for key, cell in cells.items()}
            if table == "entries":
                self.entries.setdefault(cells.get("id", ""), []).append(row)
            elif table == "jobs":
                kept = ("name", "createdon", "parentjobid", "owner", "priority", "maxruntimemins")
                self.jobs[cells.get("id", "")] = {key: cells[key] for key in kept if key in cells}
            elif table == "aborts":
                self.aborts[cells.get("queueentryid", "")] = row
            elif "queueentryid" in cells:
                key = cells.get("id") or f"{cells.get('task')} {cells.get('timerequested')}"
                tasks = self.tasks.setdefault(cells["queueentryid"], {})
                if len(cells) >= len(tasks.get(key, row).value):  # of two snapshots, the later has more
                    tasks[key] = row
            else:
                self.context.remark("for a DUT alone, not for a queue entry; left out", counting="special task")

    def _plain(self, cell: str) -> str:
        """pandas writes 12.0, and a spreadsheet 1,200. But its 1.2E+11 has lost digits."""
        with suppress(ValueError):
            if (number := self.context.whole_number(cell)) is not None and number < 10**11:
                return str(number)
        return cell

    def changes(self, logged: dict[str, datetime]) -> Iterator[Change]:
        """Each entry's in order of time. `logged` has the time of each entry's last line in the logs."""
        if not self.entries and (self.jobs or self.aborts):
            self.context.remark("Jobs and aborts are used only together with the queue entries.")
        timeless = [id for id, rows in self.entries.items() if any("finishedon" not in row.value for row in rows)]
        stored = self.context.stored(timeless)
        prepared: list[datetime] = []
        for id in self.entries | self.tasks:
            changes = list(self._of_tasks(list(self.tasks.get(id, {}).values())))
            prepared += [change.time for change in changes]
            known = [event.time for event in stored.get(id, ()) if event.state] + ([logged[id]] if id in logged else [])
            of_entry = partial(self._of_entry, known + [change.time for change in changes])
            changes += self.context.convert(self.entries.get(id, ()), of_entry)
            if id not in self.tasks and id not in logged and any(row.value.get("hostid") for row in self.entries[id]):
                self.context.remark("no special tasks or log here, so preparing the DUT is `queued`", counting="job")
            for change in sorted(changes, key=lambda change: change.time):
                yield change._replace(fields={"id": id} | change.fields)
        if prepared:
            self._state_periods(prepared)

    def _state_periods(self, prepared: list[datetime]) -> None:
        """Only while special tasks were `prepared`: without them, a DUT that is being prepared would look idle."""
        first, last = min(prepared), max(prepared)
        for stays in self._by_file.values():
            groups, owners = {stay.group for stay in stays}, {stay.owner for stay in stays}
            if len(groups) == 1 or (len(owners) == 1 and None not in owners):
                continue  # one suite's or one user's entries are a sample
            extent = Extent()
            for stay in stays:
                if first <= (stay.end or last) and stay.created <= last:
                    extent.add(stay.created, stay.end)
            extent.state(self.context)

    def _time(self, cells: dict[str, str], column: str, after: datetime | None = None) -> datetime | None:
        return self.context.cell(column, self.context.time, cells.get(column_key(column)), after=after)

    def _of_entry(self, known: list[datetime], row: Row) -> list[Change]:
        cells = self.jobs.get(row.value.get("jobid", ""), {}) | row.value
        if not re.fullmatch("[0-9]+", cells.get("id", "")):
            raise ValueError(f"the id {cells.get('id', '')!r:.60} is not a whole number")
        if cells.get("jobid") != (job := self.entries[cells["id"]][0].value.get("jobid")):
            raise ValueError(f"the id is also that of an entry of job {job!r:.60}; give each database its own --system")
        # An odd status costs only the outcome.
        now = self.context.cell("status", entering, cells.get("status", ""))
        now = now or {"state": "completed" if "finishedon" in cells else "", "step": None, "outcome": None}
        if now["step"] == "Template":
            self.context.remark("a template, which never runs; left out", counting="row")
            return []
        abort = self.aborts[cells["id"]].value if cells["id"] in self.aborts else cells
        created = self._time(cells, "created_on")
        started = self._time(cells, "started_on", created)
        finished = self._time(cells, "finished_on", started or created)
        aborted = self._time(abort, "aborted_on", started or created)
        if not (created or started or finished or aborted or known):
            raise ValueError("the entry has no time")
        if created and started and started < created:
            said = "started_on is before created_on, so the time queued is unknown; are they in the same time zone?"
            self.context.warn(said, counting="job")
            created = None
        elif not created:
            self.context.remark("no created_on, so the time queued is unknown; add afe_jobs", counting="job")
        if started and finished and finished < started:
            self.context.warn("finished_on is before started_on, so the end's time is unknown", counting="job")
            finished = None
        limit_min = self.context.cell("max_runtime_mins", self.context.whole_number, cells.get("maxruntimemins"))
        described = {
            "name": cells.get("name"),
            "pool": cells.get("pool") or cells.get("metahost"),
            "group_id": cells.get("parentjobid") or cells.get("jobid"),
            "attrs": {
                "job_id": cells.get("jobid"),
                "meta_host": cells.get("metahost"),
                "user": cells.get("owner"),
                "priority": cells.get("priority"),
                "time_limit_s": 60 * limit_min if limit_min else None,
            },
        }
        steps: list[tuple[datetime | None, dict[str, Any]]] = [
            (created, entering("Queued")),
            # Cut to the second, so that it gives way to the log's.
            (started, entering("Running") | {"approximate": True, "host": cells.get("hostname")}),
            (aborted if not (aborted and finished and aborted > finished) else None, {"state": "killing"}),
        ]
        end, has_ended = None, now["state"] in ENDS
        if not has_ended and not started and not known and now["state"] in ("running", "finishing"):
            self.context.warn(f"{now['step']}, but with no started_on, so it counts as queued", counting="job")
        if has_ended and finished and (started or not created):
            steps.append((end := finished, now))
        elif has_ended:
            # Only an entry that ran gets started_on and finished_on.
            self.context.remark("the table lacks its start or its end; only the log may have them", counting="job")
            end = max(filter(None, [created, started, finished, aborted, *known]))
            steps.append((end, {**now, **TIME_UNKNOWN}))
        if created:
            stay = _Stay(cells.get("parentjobid") or cells.get("jobid"), cells.get("owner"), created, end)
            self._by_file.setdefault(row.place, []).append(stay)
        return [Change(time, row, described | fields) for time, fields in steps if time]

    def _of_tasks(self, rows: list[Row]) -> Iterator[Change]:
        ready: list[Change] = []
        last_request: datetime | None = None
        for change in self.context.convert(rows, self._of_task):
            if change.fields.get("state") == "provisioned":
                ready.append(change)
                continue
            if change.fields.get("state") == "assigned":
                last_request = max(change.time, last_request or change.time)
            yield change
        # The DUT is ready only when no task of the entry is left.
        unfinished = any("timefinished" not in row.value and row.value.get("task") != "Repair" for row in rows)
        if ready and not unfinished:
            last = max(ready, key=lambda change: change.time)
            if last_request is None or last.time >= last_request:
                yield last

    def _of_task(self, row: Row) -> list[Change]:
        cells = row.value
        if (task := cells.get("task", "").capitalize()) not in SPECIAL_TASKS:
            raise ValueError(f"unknown special task {cells.get('task', '')!r:.60}")
        requested = self._time(cells, "time_requested")
        started = self._time(cells, "time_started", requested)
        finished = self._time(cells, "time_finished", started or requested)
        if (status := SPECIAL_TASKS[task]) is None:
            return [Change(requested, row, {"note": task})] if requested else []
        rough = {"approximate": True, "host": cells.get("hostname")}
        steps = [(requested, rough | {"state": "assigned"}), (started, rough | entering(status))]
        if finished and "success" in cells and not _flag(cells, "isaborted"):
            # A failure puts the entry back in the queue.
            steps.append((finished, rough | entering("Pending") if _flag(cells, "success") else entering("Queued")))
        return [Change(time, row, fields) for time, fields in steps if time]


def _flag(cells: dict[str, str], column: str) -> bool:
    if (text := cells.get(column, "0").lower()) not in _FLAGS:
        raise ValueError(f"{text!r:.60} is neither 1 nor 0")
    return _FLAGS[text]
