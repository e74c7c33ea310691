"""`watch cylc`: read the runs that have changed, and yield what is new."""

from __future__ import annotations

import hashlib
import os
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from lifecycle._rejects import to_line
from lifecycle.events import Event

from .. import Context, Refused, Reject, SourceDown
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
        context.remark(f"Left out for now: {fault}")
    for gone in state.keys() - set(map(str, databases)):
        del state[gone]


def _news(database: Path, context: Context, state: dict[str, Any]) -> Iterator[Event | Reject]:
    files = [database, *scheduler_logs(database.parent.parent)[-1:], *map(Path, state.get("open", ()))]
    changed_s = max(_modified_s(file) for file in files)
    read_s = time.time()
    if state.get("changed_s") != changed_s:
        noticed_s = read_s
    elif state["read_s"] - (noticed_s := state["noticed_s"]) > _QUIET_S:
        return

    run = Run(database, context)
    if state.get("uuid") != run.uuid:
        run.check_is_new_or_same()
        state.clear()
    written, kept, open_files = set(state.get("written", ())), [], []
    times_s = {job.latest.timestamp() for jobs in run.tasks.values() for job in jobs if job.latest}
    settled_s = max(times_s, default=0) - _SETTLING_S
    for reject in run.rejects:
        kept.append(_digest(reject))
        if kept[-1] not in written:
            yield reject
    was_open = set(state.get("open", ()))
    for job in (job for jobs in run.tasks.values() for job in jobs):
        status_file = str(job_folder(database.parent.parent, job) / "job.status")
        last_s = job.latest.timestamp() if job.latest and job.ends else float("inf")
        if not job.ends:
            open_files.append(status_file)
        if last_s >= state.get("settled_s", 0) or status_file in was_open:
            for item in run.events(job):
                digest = _digest(item)
                if last_s >= settled_s:
                    kept.append(digest)
                if digest not in written:
                    yield item
    state.update(uuid=run.uuid, written=kept, open=open_files, settled_s=settled_s)
    state.update(changed_s=changed_s, noticed_s=noticed_s, read_s=read_s)


def _digest(item: Event | Reject) -> str:
    return hashlib.blake2b(to_line(item), digest_size=8).hexdigest()


def _modified_s(path: Path) -> float:
    try:
        return path.stat().st_mtime
    except OSError:
        return 0
