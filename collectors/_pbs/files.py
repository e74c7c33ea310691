"""`import pbs` and `watch pbs`: which files, in which order, and the period that they cover."""

from __future__ import annotations

import contextlib
import heapq
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from datetime import UTC, datetime, timedelta
from itertools import groupby
from operator import itemgetter
from pathlib import Path
from typing import Any

import msgspec

from .. import Context, Items, Record, Refused, Source, SourceDown, growing_logs, with_stored_attempts
from .jobs import Job, Jobs
from .records import LINE, Entry, Parser, hosts

_DAY_FILE = re.compile(r"\d{8}(\.(gz|bz2|xz|zst))?")
_FIRST_READ = timedelta(days=7)
_GAP_S = 86400  # a day's file is missing, or nothing happened


class Log(msgspec.Struct):
    """What the records so far have left to know. A watcher keeps it in its state."""

    jobs: dict[str, Job] = {}
    clock: dict[str, Any] = {}
    spans: list[list[float]] = []
    """The first and last time of each run of records with no gap."""
    longest_run_s: float | None = None
    has_starts: bool = False
    users: set[str] = set()
    """Two at most."""

    def events(self, lines: Iterable[Record[str]], context: Context) -> Items:
        jobs, pools_by_host = Jobs(context, self.jobs), defaultdict[str, set[str]](set)
        entries = context.convert(lines, Parser(context, self.clock).entries)
        for record, stored in with_stored_attempts(entries, context, self.jobs):
            if stored:
                self.jobs[stored.id] = Job.of_stored(stored)
            yield from context.convert([record], jobs.events)
            self._measure(entry := record.value)
            for host in hosts(entry.values) if "queue" in entry.values and not context.options["one_pool"] else ():
                pools_by_host[host].add(entry.values["queue"])
        yield from jobs.open_events(self.spans[-1][1] if self.spans else 0)
        for pools in pools_by_host.values():
            context.shares_hosts(pools)

    def _measure(self, entry: Entry) -> None:
        time_s, start = entry.time.timestamp(), entry.values.get("start", "")
        if not self.spans or time_s > self.spans[-1][1] + _GAP_S:
            self.spans.append([time_s, time_s])
        self.spans[-1][1] = max(time_s, self.spans[-1][1])
        self.has_starts |= entry.type == "S"
        if entry.type == "E" and "[]" not in entry.id and re.fullmatch(r"\d{9,10}", start):
            self.longest_run_s = max(time_s - int(start), self.longest_run_s or 0)
        if len(self.users) < 2 and "user" in entry.values:
            self.users.add(entry.values["user"])

    def has_all_jobs(self, since_s: float, until_s: float) -> bool:
        """A job that ran from before the records until after them is in none. That is unlikely if they are long."""
        return self.longest_run_s is not None and until_s - since_s > 2 * self.longest_run_s


def recognise(source: Source) -> bool:
    if source.is_folder:
        return any(map(recognise, _day_files(source)[-3:]))
    lines = [line for line in source.head.split("\n")[:20] if line.strip()]
    if lines and re.match(r"\d\d/\d\d/\d{4} [\d:.]+;[0-9a-f]{2,4};(PBS_Server|Server@)", lines[0]):
        raise Refused("it is the log of a PBS server; import its accounting logs, in server_priv/accounting")
    return any(LINE.match(line.strip()) for line in lines[:5])


def _days(folder: Path) -> list[Path]:
    return sorted(path for path in folder.iterdir() if _DAY_FILE.fullmatch(path.name))


def _day_files(folder: Source) -> list[Source]:
    try:
        return [folder.child(path.name) for path in _days(Path(folder.name))]
    except OSError as error:
        raise Refused(f"it cannot be read: {error.strerror}") from None


def read(sources: Sequence[Source], context: Context) -> Items:
    log, files = Log(), (file for source in sources for file in (_day_files(source) if source.is_folder else [source]))
    yield from log.events(_lines(files, log, context), context)
    if len(log.spans) > 1:
        context.warn(
            "The records have gaps of over a day. If files are missing, jobs that ended in them may stay open."
        )
    for since_s, until_s in log.spans if len(log.users) > 1 else ():
        if log.has_all_jobs(since_s, until_s):
            # With only the E records, the jobs that were still running are missing.
            until_s -= 0 if log.has_starts else log.longest_run_s or 0
            context.covers(datetime.fromtimestamp(since_s, UTC), datetime.fromtimestamp(until_s, UTC))


def _lines(files: Iterable[Source], log: Log, context: Context) -> Iterator[Record[str]]:
    """Day by day. Files may overlap, so a line that another file has given is left out."""
    # Only the streams refer to the files, so that each is let go, with its head, once it is read.
    streams = [_dated_lines(file, number, log, context) for number, file in enumerate(sorted(files, key=_first_stamp))]
    for _, lines in groupby(heapq.merge(*streams, key=itemgetter(0)), key=itemgetter(0)):
        first_in: dict[int, int] = {}
        for _, number, line in lines:
            if line and first_in.setdefault(hash(line.value), number) == number:
                yield line


def _dated_lines(
    file: Source, number: int, log: Log, context: Context
) -> Iterator[tuple[str, int, Record[str] | None]]:
    day = _first_stamp(file)[:8]
    yield day, number, None  # so that the file is not opened before its day
    with context.reading(file):
        _learn_offset(file, log, context)
        for line in file.lines():
            day = "".join(found.group(3, 1, 2)) if (found := LINE.match(line.value)) else day
            yield day, number, line


def _first_stamp(file: Source) -> str:
    if file.path and _DAY_FILE.fullmatch(file.path.name):
        return file.path.name[:8]
    with contextlib.suppress(Refused):
        if line := LINE.search(file.head):
            return "".join(line.group(3, 1, 2, 4, 5, 6))
    return ""


def _learn_offset(source: Source, log: Log, context: Context) -> None:
    """A log may begin with lines that have only their local stamp."""
    for line in source.head.split("\n")[:-1]:
        if not log.clock and "time=" in line:
            with contextlib.suppress(ValueError):
                list(Parser(context, log.clock).entries(Record(line)))


def poll(context: Context, state: dict[str, Any]) -> Items:
    folder, now = Path(context.options["folder"]), datetime.now(UTC)
    if folder.is_file():
        raise Refused(f"{folder} is a file; name its folder, since each day has a new one")
    if not (days := _days(folder)):
        raise SourceDown(f"{folder} has no accounting log, which is named like 20260302")
    state.setdefault("since_s", (context.options["since"] or now - _FIRST_READ).timestamp())
    log, known = msgspec.convert(state.get("log", {}), Log), set(state.get("files", ()))
    changed = sorted(growing_logs(context, state, days[-1:], days), key=lambda file: file.source.name)
    if known.isdisjoint(state["files"]):  # the files in between may be gone too
        log.spans = []
    for file in changed[:1]:
        _learn_offset(file.source, log, context)
    yield from log.events((line for file in changed for line in file.lines), context)
    state["log"] = msgspec.to_builtins(log)
    if not log.spans:
        return
    first, last = (datetime.fromtimestamp(time_s, UTC) for time_s in (log.spans[0][0], log.spans[-1][1]))
    if is_silent := (now - last).total_seconds() > _GAP_S:  # it may be a copy that is no longer kept up
        context.warn(f"{folder} has had no record for over a day. That time counts as covered only once one follows.")
    until = last if is_silent else now
    if log.has_all_jobs(first.timestamp(), until.timestamp()):
        context.covers(max(first, context.last_poll or first), until)
