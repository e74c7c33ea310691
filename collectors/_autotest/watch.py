"""`watch autotest`: follow logs across rotation.

A file is known by its first line, not by its name or inode. So it makes no difference whether it was renamed, copied
and truncated, or compressed, or how often that happened while the watcher was down.
"""

from __future__ import annotations

import glob
import gzip
import hashlib
import os
import re
import zlib
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from io import BufferedIOBase
from pathlib import Path
from typing import Any

from lifecycle._collect.bytes import MAX_LINE_BYTES, decode
from lifecycle.events import Event

from .. import Context, Record, Refused, Reject, SourceDown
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
    context.remark("The log has no entry's creation. For the wait for a DUT, import the queue entries too.")
    # Older files are history, which `import` reads.
    since_s = state.setdefault("since_s", min(path.stat().st_mtime for path in current))
    kin = {path.resolve() for log in logs(context) for path in _rotations(log) if path.is_file()}
    by_first_line: dict[str, Path] = {}
    # While a file is being copied or compressed, the original is the whole one.
    for path in sorted(current | kin, key=lambda path: (path in current, path.stat().st_size)):
        if (path in current or path.stat().st_mtime > since_s) and (key := _first_line_key(path)):
            by_first_line[key] = path

    known = state.get("files", {})
    state["files"] = {key: known.get(key, {}) for key in by_first_line}
    first_times = state.setdefault("first_times", {})
    for item in in_order(_news(path, state["files"][key], context) for key, path in by_first_line.items()):
        if isinstance(item, Change):
            yield from change_events(item, first_times, context)
        else:
            yield item
    state["first_times"] = dict(list(first_times.items())[-_MAX_OPEN_ENTRIES:])


def _rotations(log: Path) -> Iterator[Path]:
    """`scheduler.latest` is a link to the newest `scheduler.log.DATE`; logrotate adds endings to a name."""
    stem = re.sub(r"\.latest$|\.log\.\d{4}-[\d.-]+$", ".log", log.name)
    for folder in {log.parent, log.resolve().parent}:
        yield from folder.glob(f"{glob.escape(stem)}*")


def _open(path: Path) -> BufferedIOBase:
    return gzip.open(path) if path.suffix == ".gz" else path.open("rb")


def _first_line_key(path: Path) -> str | None:
    try:
        with _open(path) as file:
            line = file.readline(4096)
    except (EOFError, zlib.error, gzip.BadGzipFile):
        return None
    return hashlib.sha256(line).hexdigest()[:16] if line.endswith(b"\n") or len(line) == 4096 else None


def _news(path: Path, memory: dict[str, Any], context: Context) -> Iterator[Change | Reject]:
    status = path.stat()
    if memory.get("stat") != [status.st_size, status.st_mtime]:
        written = datetime.fromtimestamp(status.st_mtime, UTC)
        try:
            yield from LogReader(context, written + timedelta(days=1), memory).changes(_lines(path, memory))
        except (EOFError, zlib.error, gzip.BadGzipFile):
            context.remark(f"{path} is cut short; it is read again when it changes.")
        memory["stat"] = [status.st_size, status.st_mtime]


def _lines(path: Path, memory: dict[str, Any]) -> Iterator[Record[str]]:
    """A last line with no end is still being written, and waits."""
    with _open(path) as file:
        file.seek(memory.setdefault("offset", 0))
        while (line := file.readline(MAX_LINE_BYTES)).endswith(b"\n") or len(line) == MAX_LINE_BYTES:
            memory["offset"] += len(line)
            memory["line"] = memory.get("line", 0) + 1
            raw = line.rstrip(b"\r\n")
            yield Record(decode(raw), f"{path}, line", memory["line"], raw)
