"""Slurm: its accounting records, completion logs and nodes, saved or live."""

from __future__ import annotations

import re

from .. import Collector, Option, Watcher
from . import forms, importing, sinfo, watching


def _columns(text: str) -> tuple[str, ...]:
    """As given to `sacct --format`, where a name may carry a width: `JobName%30`."""
    names = tuple(name.partition("%")[0] for name in re.split(r"[,|\s]+", text.strip()) if name)
    if len(names) < 2:
        raise ValueError(f"{text!r} is not a list of sacct's columns, such as JobID,State,Submit,Start,End")
    return names


def _delimiter(text: str) -> str:
    return "\t" if text in (r"\t", "tab") else text


_ONE_POOL = Option("one-pool", "Treat the machine as one pool, for partitions that share nodes.", "NAME")

COLLECTOR = Collector(
    name="slurm",
    summary="Slurm: sacct in any form, job completion logs, sinfo",
    help=f"Jobs:\n  {forms.COMMAND}\n\nNodes:\n  {sinfo.COMMAND}",
    read=importing.read,
    recognise=forms.recognise,
    together=True,
    cannot_show=(
        "when prologs ended (they count as running)",
        "when a job really left its nodes (an Epilog may follow its last step); `watch slurm` sees that",
        "which jobs a job depended on, or when it was suspended",
        "nodes that were down or reserved, which look idle, and jobs that waited for memory or GPUs beside free CPUs",
        "jobs that never became eligible, unless sacct was given their ids",
    ),
    options=(
        Option("columns", "The columns of a file with no header.", "A,B,C", parse=_columns),
        Option("delimiter", "What separates the cells, if it is not found.", "TEXT", parse=_delimiter),
        Option("cluster", "Take only this cluster's records, and those that name none.", "NAME"),
        Option("at", "When sinfo was run, if its output does not begin with the time.", "TIME"),
        _ONE_POOL,
    ),
    watch=Watcher(
        poll=watching.poll,
        summary="Slurm: polls squeue, sacct and sinfo, as any user may",
        options=(
            Option("user", "Only this user's jobs. May be repeated.", "NAME", multiple=True),
            Option("cluster", "Ask this cluster instead of the local one.", "NAME"),
            _ONE_POOL,
        ),
        target=lambda context: " ".join([context.options["cluster"] or "", *sorted(context.options["user"])]).strip(),
    ),
)
