"""One run of a workflow: its database and its logs, joined."""

from __future__ import annotations

import os
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from itertools import islice
from pathlib import Path

from lifecycle.events import Event

from .. import Context, Refused, Reject
from .database import Key, Recent, read_database
from .job import End, Job, job_events, task_id
from .logs import SchedulerLog, TaskLog, read_contact, read_job_files, read_scheduler_log

_MAX_DEPTH = 5  # Cylc's own limit on a workflow's id, and the run's name
# A new task reaches the table task_pool a moment after task_states.
_POOL_DELAY = timedelta(seconds=30)


def find_databases(path: Path) -> list[Path]:
    """The database that `path` is or holds, or those of all the runs below it."""
    found = {database.resolve(): database for database in _search(path, _MAX_DEPTH)}
    return sorted(found.values())


def _search(path: Path, depth: int) -> Iterator[Path]:
    if os.path.isfile(path):
        # Reading the scheduler's private copy can make it stop.
        yield path.parent.parent / "log" / "db" if path.parent.name == ".service" else path
    elif path.name == "log" and os.path.isfile(path / "db"):
        yield path / "db"
    elif os.path.isfile(path / "log" / "db"):
        yield path / "log" / "db"
    elif depth and not os.path.exists(path / "flow.cylc"):
        for child in path.glob("[!.]*/"):
            if child.name not in ("runN", "_cylc-install"):
                yield from _search(child, depth - 1)


class Run:
    """Raises Refused. The database is read first, so the logs are never older than it."""

    def __init__(self, database: Path, context: Context, recent: Recent | None = None) -> None:
        self.folder = database.parent.parent if database.parent.name == "log" else None
        self._context = context
        self._database = read_database(database, context, recent)
        self._log = read_scheduler_log(self.folder, context) if self.folder else SchedulerLog()
        self._user = read_contact(self.folder, context).get("CYLC_WORKFLOW_OWNER", "") if self.folder else ""
        self.uuid = self._database.params.get("uuid_str", "")
        self.workflow = context.options.get("workflow") or self._log.workflow or self._name_from(database)
        for key, task in self._log.tasks.items():
            if key not in self._database.settled:
                self._add_log(key, task)
        self.tasks = {key: [jobs[n] for n in sorted(jobs) if n > 0] for key, jobs in self._database.jobs.items()}
        for key, jobs in self.tasks.items():
            if jobs:
                self._add_pool(key, jobs[-1])
        if self.tasks and not self._log.tasks:
            context.remark(
                f"{self.workflow} has no scheduler log of Cylc 8.3 or later, so time in Cylc's own queues counts as "
                "blocked, and a kill's request may be missing."
            )

    def check_is_new_or_same(self) -> None:
        """Refuse a run whose name an earlier run had, as after `cylc clean`: their jobs would merge."""
        stored = self._context.stored(task_id(self.workflow, *key) for key in islice(self.tasks, 1000))
        others = {(event.attrs or {}).get("run_uuid") for events in stored.values() for event in events}
        if others - {None} and self.uuid not in others:
            raise Refused(
                f"the system {self._context.system!r} holds another run named {self.workflow!r}, and their jobs would "
                "merge. Give this one a name of its own with --workflow NAME, or another --system"
            )

    def is_recent(self, key: Key, since: datetime) -> bool:
        """Whether reading with `Recent` would find this task. Ask before its events are made."""
        status, unfinished = self._database.statuses.get(key), not all(job.end for job in self.tasks[key])
        return unfinished or key in self._database.pool or status is None or status.updated >= since

    def events(self, job: Job) -> Iterator[Event | Reject]:
        if self.folder and job.runner != "skip" and job.preparing:
            read_job_files(job, self.folder, self._context)
        job.user = self._user
        attrs = {"run_uuid": self.uuid, "cylc_version": self._version_of(job)}
        yield from job_events(job, self.workflow, attrs, self._context)

    def _name_from(self, database: Path) -> str:
        parts = database.resolve().parts
        if self.folder and "cylc-run" in parts[:-3]:
            return "/".join(parts[parts.index("cylc-run") + 1 : -2])
        name = f"run-{self.uuid[:8]}"
        self._context.remark(f"A database does not hold its workflow's name, so this is {name}. --workflow names it.")
        return name

    def _version_of(self, job: Job) -> str:
        """A workflow may be restarted under another version, and the database has only the last."""
        began = job.preparing or job.latest
        known = [version for since, version in self._log.versions if began and since <= began]
        if known:
            return known[-1]
        if self._database.params.get("n_restart", "") in ("", "0"):
            return self._database.params.get("cylc_version", "")
        self._context.remark("older than the oldest log of a restarted run, so without cylc_version", counting="job")
        return ""

    def _add_log(self, key: Key, task: TaskLog) -> None:
        waits = dict(task.waits)
        if task.unnumbered:
            since = task.unnumbered[0][0]
            jobs = self._database.jobs.get(key, {}).values()
            before = [job.number for job in jobs if job.preparing and job.preparing < since]
            waits[max([task.last_number, *before]) + 1] = task.unnumbered
        for number, moments in waits.items():
            job = self._database.job(key, number)
            job.waits, job.needs = list(moments), task.needs
            if moments and moments[-1][1] == "preparing":
                job.preparing = job.waits.pop()[0]
            if number in task.implied_starts and job.ends and job.starts == [job.ends[0].time]:
                job.starts, job.start_unknown = [], True
        for number, time in task.kill_requests.items():
            self._database.job(key, number).killed_at(time)

    def _add_pool(self, key: Key, job: Job) -> None:
        """A task's prerequisites, and its end if it left the workflow while it waited for this submission."""
        job.needs = self._database.needs.get(key, job.needs)
        status, latest = self._database.statuses.get(key), job.latest
        if job.record or status is None or latest is None:
            return
        removed = self._log.tasks[key].removed if key in self._log.tasks else None
        if status.status in ("expired", "succeeded", "failed") and status.submit_number < job.number:
            if status.updated >= latest and (job.number == 1 or key not in self._database.pool):
                reason = "expired" if status.status == "expired" else f"set to {status.status}"
                job.ends.append(End(status.updated, "no job", reason))
        elif key not in self._database.pool and datetime.now(UTC) - latest > _POOL_DELAY:
            how = "no job" if removed and removed >= latest else "dropped"
            job.ends.append(End(max(latest, removed or latest), how, "removed from the workflow"))
