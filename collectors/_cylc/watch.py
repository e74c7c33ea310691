"""`watch cylc`: read the runs that have changed, and yield what is new."""

from __future__ import annotations

import hashlib
import os
import time
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from lifecycle.events import Event

from .. import Context, Refused, Reject, SourceDown
from .database import Recent
from .job import Job
from .logs import job_folder, scheduler_logs
from .run import Run, find_databases

# A finished task is read again for this long, because its files may arrive late from a remote host.
_SETTLING_S = 600
# A run is read again for this long after its files last changed: file times are coarse, and lag on NFS.
_QUIET_S = 90


def folders(context: Context) -> list[Path]:
    return [Path(os.path.abspath(folder)) for folder in context.options["folder"] or [Path.home() / "cylc-run"]]


def poll(context: Context, state: dict[str, Any]) -> Iterator[Event | Reject]:
    databases = [database for folder in folders(context) for database in find_databases(folder)]
    if not databases:
        raise SourceDown(f"no Cylc run has started in {', '.join(map(str, folders(context)))}: there is no log/db")
    if context.options["workflow"] and len(databases) > 1:
        raise Refused(f"--workflow names one run, and there are {len(databases)}")
    faults = []
    for database in databases:
        try:
            yield from _news(database, context, state.setdefault(str(database), {}))
        except Refused as error:
            faults.append(str(error))
    if len(faults) == len(databases):
        raise SourceDown(faults[0])
    for fault in faults:
        context.warn(f"Left out for now: {fault}")
    # One run is only a sample of what its platforms do.
    if not faults and not any(
        path in (db, db.parent, db.parent.parent) for path in folders(context) for db in databases
    ):
        context.covers()
    for gone in state.keys() - set(map(str, databases)):
        del state[gone]


def _news(database: Path, context: Context, state: dict[str, Any]) -> Iterator[Event | Reject]:
    folder, unfinished = database.parent.parent, [Job(*job) for job in state.get("unfinished", ())]
    status_files = [job_folder(folder, job) / "job.status" for job in unfinished]
    changed_s = max(_modified_s(file) for file in [database, *scheduler_logs(folder)[-1:], *status_files])
    read_s = time.time()
    if state.get("changed_s") != changed_s:
        noticed_s = read_s
    elif state["read_s"] - (noticed_s := state["noticed_s"]) > _QUIET_S:
        return

    since_s = state.get("since_s", 0)
    recent = Recent(datetime.fromtimestamp(since_s, UTC), {(job.cycle, job.name) for job in unfinished})
    run = Run(database, context, recent)
    if state.get("uuid") != run.uuid:
        run.check_is_new_or_same()
        if since_s:  # another run has taken the folder
            run, since_s = Run(database, context), 0
    jobs = [job for task in run.tasks.values() for job in task]
    since_s = max([since_s, *(job.latest.timestamp() - _SETTLING_S for job in jobs if job.latest)])
    progress = {"uuid": run.uuid, "since_s": since_s, "changed_s": changed_s, "noticed_s": noticed_s, "read_s": read_s}
    progress["unfinished"] = [[job.cycle, job.name, job.number] for job in jobs if not job.end]

    # The command forgets what was written once a poll passes a run over, so each run keeps a list of its own.
    written, kept = set(state.get("written", ())), []
    for key, task in run.tasks.items():
        read_again = run.is_recent(key, datetime.fromtimestamp(since_s, UTC))
        for item in (item for job in task for item in run.events(job)):
            line = item.canonical() if isinstance(item, Event) else item.data
            if (digest := hashlib.blake2b(line, digest_size=8).hexdigest()) not in written:
                yield item
            if read_again:
                kept.append(digest)
    state.update(progress, written=kept)


def _modified_s(path: Path) -> float:
    try:
        return path.stat().st_mtime
    except OSError:
        return 0
