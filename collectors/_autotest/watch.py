"""`watch autotest`: follow logs across rotation.

A file is known by its first line, not by its name or inode. So it makes no difference whether it was renamed, copied
and truncated, or compressed, or how often that happened while the watcher was down.
"""

from __future__ import annotations

import glob
import os
import re
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

from lifecycle.events import Event

from .. import Context, Refused, Reject, SourceDown
from .entries import Change, change_events
from .log import LogReader, in_order

_MAX_OPEN_ENTRIES = 100_000  # Stopped is never logged, so some stay open for ever


def logs(context: Context) -> list[Path]:
    return sorted({Path(os.path.abspath(log)) for log in context.options["log"]})


def poll(context: Context, state: dict[str, Any]) -> Iterator[Event | Reject]:
    if folders := [log for log in logs(context) if log.is_dir()]:
        raise Refused(f"{folders[0]} is a folder; name the log in it, such as scheduler.latest")
    current = {log.resolve() for log in logs(context) if log.is_file()}
    if not current:
        raise SourceDown(f"there is no file {' or '.join(map(str, logs(context)))}")
    # So a poll states no covered period: the entries that wait are missing.
    context.remark("The log has no entry's creation. For the wait for a DUT, import the queue entries too.")
    # Older files are history, which `import` reads.
    since_s = state.setdefault("since_s", min(path.stat().st_mtime for path in current))
    kin = {path.resolve() for log in logs(context) for path in _rotations(log) if path.is_file()}
    by_first_line: dict[str, Path] = {}
    # While a file is being copied or compressed, the original is the whole one.
    for path in sorted(current | kin, key=lambda path: (path in current, path.stat().st_size)):
        if (path in current or path.stat().st_mtime > since_s) and (key := context.source(path).fingerprint()):
            by_first_line[key] = path

    known = state.get("files", {})
    state["files"] = {key: known.get(key, {}) for key in by_first_line}
    first_times = state.setdefault("first_times", {})
    for item in in_order(_news(path, state["files"][key], context) for key, path in by_first_line.items()):
        yield from change_events(item, first_times, context)
    state["first_times"] = dict(list(first_times.items())[-_MAX_OPEN_ENTRIES:])


def _rotations(log: Path) -> Iterator[Path]:
    """`scheduler.latest` is a link to the newest `scheduler.log.DATE`; logrotate adds endings to a name."""
    stem = re.sub(r"\.latest$|\.log\.\d{4}-[\d.-]+$", ".log", log.name)
    for folder in {log.parent, log.resolve().parent}:
        yield from folder.glob(f"{glob.escape(stem)}*")


def _news(path: Path, memory: dict[str, Any], context: Context) -> Iterator[Change]:
    status = path.stat()
    if memory.get("stat") != [status.st_size, status.st_mtime]:
        reader = LogReader(context, datetime.fromtimestamp(status.st_mtime, UTC) + timedelta(days=1), memory)
        try:
            yield from reader.changes(context.source(path).follow(memory))
        except Refused as error:
            context.remark(f"{path} is read again when it changes: {error}")
        memory["stat"] = [status.st_size, status.st_mtime]
