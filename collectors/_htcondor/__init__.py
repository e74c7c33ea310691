"""HTCondor's event logs and history. The mappings of states are at the top of `jobs` and `history`."""

from __future__ import annotations

import os

from .. import Collector, Option, Watcher
from . import files


def _year(text: str) -> int:
    if not (text.isdecimal() and 1971 <= int(text) < 2100):
        raise ValueError(f"{text!r} is not a year such as 2019")
    return int(text)


_POOL = Option("one-pool", "The name of the pool that the jobs run in.", "NAME", default="condor")

COLLECTOR = Collector(
    name="htcondor",
    summary="HTCondor: job event logs, and `condor_history -long` or `-json`",
    help="Event logs show every attempt and hold, and history shows owners. Give one system only one of the two.",
    read=files.read,
    recognise=files.recognise,
    cannot_show=(
        "the wait for a DAG node's parents, since DAGMan submits it only then",
        "when a removal was asked for",
        "from an event log: owners, priorities, time limits, and a job's cores before it starts",
        "from history: holds, jobs that have not ended, and the runs between a job's first and last",
        "that a job was imported both from an event log and from history (in one system it counts twice)",
        "machines; give the pool's size with --slots",
    ),
    options=[_POOL, Option("year", "The year of each log's first record, if it has none.", "YEAR", parse=_year)],
    together=True,
    folders=True,
    watch=Watcher(
        poll=files.poll,
        summary="HTCondor's event logs, as they grow",
        help="Name a job's or a DAG's log, or the submit host's own: $(condor_config_val EVENT_LOG).",
        options=[
            Option("log", "A log to follow.", positional=True, multiple=True, required=True, parse=os.path.abspath),
            _POOL,
            Option("all-jobs", "The logs hold all the pool's jobs, so idle time may be claimed.", flag=True),
        ],
        interval_s=10,
        target=lambda context: " ".join(sorted(context.options["log"])),
    ),
)
