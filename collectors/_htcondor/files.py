"""`import htcondor` and `watch htcondor`."""

from __future__ import annotations

import contextlib
import glob
import math
import re
import time
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import msgspec

from .. import Context, Extent, Items, Record, Refused, Source, SourceDown, growing_logs, with_stored_attempts
from . import history
from .jobs import SAME_MOMENT_S, Job, Jobs
from .records import HEADER, Entry, LogReader

_OF_HISTORY = re.compile(r'^\s*GlobalJobId\s*=\s*"|"GlobalJobId"\s*:', re.MULTILINE)
_HISTORY_FILE = re.compile(r"history(\.[\d.T]*\d)?(\.(gz|bz2|xz|zst))?")


def recognise(source: Source) -> bool:
    if source.is_folder:
        return any(map(recognise, _history_files(source)[:3]))
    if '"EventTypeNumber"' in source.head and not _first_header(source):
        raise Refused("it is an HTCondor event log in JSON or XML; only the default format, plain text, is read")
    return bool(_first_header(source) or _OF_HISTORY.search(source.head))


def _first_header(source: Source) -> re.Match[str] | None:
    return next(filter(None, (HEADER.match(line.strip()) for line in source.head.split("\n", 100)[:100])), None)


def _history_files(folder: Source) -> list[Source]:
    paths = sorted(folder.path.glob("history*")) if folder.path else []
    return [folder.child(path) for path in paths if _HISTORY_FILE.fullmatch(path.name)]


def read(sources: Sequence[Source], context: Context) -> Items:
    logs, histories = [], []
    for source in sources:
        header = None
        with contextlib.suppress(Refused):  # it is refused again when it is read
            header = _first_header(source)
        if header:
            logs.append((header["time"], source))
        else:
            histories.append(source)
    if logs and histories:
        context.warn("A job that is both in an event log and in history counts twice. Give each kind its own --system.")
    for source in histories:
        with context.reading(source):
            yield from _history_events(source, context)
    in_order = [source for _, source in sorted(logs, key=lambda log: log[0])]
    yield from _log_events(_entries(in_order, context), {}, context, math.inf)


def _history_events(source: Source, context: Context) -> Items:
    extent, owners = Extent(), set()

    def convert(record: Record[Any]) -> Items:
        ad = history.Ad(record.value, context)
        about = ad.description()
        yield from (context.event(record, **about | change) for change in ad.changes())
        extent.add(ad.submitted, ad.end)
        owners.add(ad.owner)

    files = _history_files(source) if source.is_folder else [source]
    while files:  # each keeps its head in memory, and there may be one for each job
        yield from context.convert(history.ads(files.pop(), context), convert)
    if len(owners) > 1:
        extent.state(context)
        context.remark("A history has one submit host's jobs. If others share the pool, import theirs too.")


def _entries(sources: Iterable[Source], context: Context) -> Iterator[Record[Entry]]:
    for source in sources:
        reader = LogReader(context, source, {})
        with context.reading(source):
            yield from reader.entries(source.lines())
            yield from reader.finish()


def _log_events(entries: Iterable[Record[Entry]], open_jobs: dict[str, Job], context: Context, until_s: float) -> Items:
    jobs = Jobs(context, open_jobs)
    for record, stored in with_stored_attempts(entries, context, open_jobs):
        if stored and (stored.end_time is None or stored.approximate):
            open_jobs[stored.id] = Job.of_stored(stored)
        yield from context.convert([record], jobs.events)
    yield from jobs.requeue(until_s)


def poll(context: Context, state: dict[str, Any]) -> Items:
    paths = [Path(log) for log in context.options["log"]]
    if folders := [path for path in paths if path.is_dir()]:
        raise Refused(f"{folders[0]} is a folder; name the event log in it")
    if not (current := [path for path in paths if path.is_file()]):
        raise SourceDown(f"there is no file {' or '.join(map(str, paths))}")
    rotated = [each for path in paths for each in path.parent.glob(f"{glob.escape(path.name)}.*")]
    open_jobs, known = msgspec.convert(state.get("jobs", {}), dict[str, Job]), set(state.get("files", ()))
    logs = growing_logs(context, state, current, filter(_is_rotation, rotated))
    for source in (log.source for log in logs if "offset" not in log.memory):
        if not _first_header(source):
            raise Refused(f"{source.name} is not an event log in plain text; for history, use `lifecycle import`")
    entries = (entry for log in logs for entry in LogReader(context, log.source, log.memory).entries(log.lines))
    yield from _log_events(entries, open_jobs, context, time.time() - SAME_MOMENT_S)
    state["jobs"] = msgspec.to_builtins(open_jobs)
    if context.options["all_jobs"]:
        # If every file is new, others may have come and gone since the last poll.
        context.covers(None if known.isdisjoint(state["files"]) else context.last_poll)


def _is_rotation(path: Path) -> bool:
    return bool(re.search(r"\.(old|\d[\dT-]*)(\.(gz|bz2|xz|zst))?$", path.name))
