"""Cylc 8: a run folder or its database. The mapping of states is at the top of `job`."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from lifecycle.events import Event

from .. import Collector, Context, Option, Refused, Reject, Source, Watcher
from . import watch
from .run import Run, find_databases

_HINT = "give a run folder, such as ~/cylc-run/NAME/run1, or the file log/db in it"
_OPTIONS = (
    Option("runs-as-system", "The system that holds the Slurm jobs of these tasks.", "NAME", default="slurm"),
    Option("workflow", "The workflow's id, if not the one in its log.", "ID"),
)


def _recognise(source: Source) -> bool:
    if source.path is not None and source.is_folder:
        return bool(find_databases(source.path))
    return source.head.startswith("SQLite format 3") and "task_jobs" in source.head


def _read(sources: Sequence[Source], context: Context) -> Iterator[Event | Reject]:
    found = []
    for source in sources:
        if source.path is None or not (source.is_folder or source.head.startswith("SQLite format 3")):
            context.refuse(source, f"it is not a Cylc run's folder or database on disk; {_HINT}")
        elif databases := find_databases(source.path):
            found += [(source, database) for database in databases]
        else:
            context.refuse(source, f"it holds no Cylc run that has started; {_HINT}")
    if context.options["workflow"] and len(found) > 1:
        raise Refused(f"--workflow names one run, and there are {len(found)}")

    uuids: dict[str, str] = {}
    for source, database in found:
        try:
            run = Run(database, context)
            run.check_is_new_or_same()
            if uuids.setdefault(run.workflow, run.uuid) != run.uuid:
                raise Refused(f"two runs are named {run.workflow!r}; import {database} alone, with --workflow NAME")
        except Refused as error:
            context.refuse(source, str(error))
            continue
        for jobs in run.tasks.values():
            for job in jobs:
                yield from run.events(job)


COLLECTOR = Collector(
    name="cylc",
    summary="Cylc 8 run folders, or their databases",
    help=(
        "Give a run folder (~/cylc-run/NAME/run1), a folder of runs, or a copy of log/db.\n"
        "Nothing in the run is changed. A job's id is WORKFLOW//CYCLE/TASK."
    ),
    read=_read,
    recognise=_recognise,
    cannot_show=(
        "when a killed job was really gone (import or watch Slurm too)",
        "the dependencies of finished tasks, which Cylc forgets",
    ),
    options=_OPTIONS,
    together=True,
    folders=True,
    watch=Watcher(
        poll=watch.poll,
        summary="Cylc 8 runs, through their databases and logs",
        help="Each FOLDER is a run folder or a folder of runs; by default ~/cylc-run. New runs are found too.",
        options=(Option("folder", "A run, or a folder of runs.", "FOLDER", positional=True, multiple=True), *_OPTIONS),
        interval_s=5,
        target=lambda context: ", ".join(map(str, watch.folders(context))),
    ),
)
