"""Logs whose records tell a job's story piece by piece: following their files, and going on from what is stored."""

from __future__ import annotations

from collections.abc import Container, Iterable, Iterator
from datetime import datetime
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple, Protocol, TypeVar

from lifecycle.fold import Attempt, fold

from .context import Context
from .records import Record, Refused
from .source import Source

_ASKED_AT_ONCE = 5000


class GrowingLog(NamedTuple):
    source: Source
    lines: Iterator[Record[str]]
    """Those that it has gained."""
    memory: dict[str, Any]
    """This file's part of the watcher's state, to which a collector may add."""


def growing_logs(
    context: Context, state: dict[str, Any], current: Iterable[Path], older: Iterable[Path]
) -> list[GrowingLog]:
    """The files that have changed since the last poll, the one written longest ago first.

    `current` are those being written, of which there must be one. `older` are what rotation may have made of them, and
    count if they were written after `state["since_s"]`, by default the first poll's `current`.

    A file is known by its first line, not by its name or inode. So it makes no difference whether it was renamed,
    copied and truncated, or compressed, or how often that happened while the watcher was down.
    """
    current = set(current)
    statuses = {path: path.stat() for path in current.union(older) if path.is_file()}
    since_s = state.setdefault("since_s", min(path.stat().st_mtime for path in current))
    stats = {path: [status.st_size, status.st_mtime] for path, status in statuses.items()}
    known = state.get("files", {})
    unchanged = {(memory.get("path"), *memory.get("stat", ())): key for key, memory in known.items()}
    by_first_line: dict[str, Path] = {}
    # While a file is being copied or compressed, the original is the whole one.
    for path in sorted(stats, key=lambda path: (path in current, stats[path])):
        if path in current or stats[path][1] > since_s:
            key = unchanged.get((str(path), *stats[path])) or context.source(path).fingerprint()
            by_first_line |= {key: path} if key else {}
    state["files"] = {key: known.get(key, {}) for key in by_first_line}
    logs = []
    for key, path in sorted(by_first_line.items(), key=lambda item: (stats[item[1]][1], item[1] in current, item[1])):
        if (memory := state["files"][key]).get("stat") != stats[path]:
            source = context.source(path)
            logs.append(GrowingLog(source, _new_lines(source, memory, context), memory))
        memory.update(path=str(path), stat=stats[path])
    return logs


def _new_lines(source: Source, memory: dict[str, Any], context: Context) -> Iterator[Record[str]]:
    try:
        yield from source.follow(memory)
    except Refused as error:
        context.remark(f"{source.name} is read again when it changes: {error}")


class _Entry(Protocol):
    @property
    def id(self) -> str: ...
    @property
    def time(self) -> datetime: ...
    @property
    def is_submission(self) -> bool: ...


E = TypeVar("E", bound=_Entry)


def with_stored_attempts(
    entries: Iterable[Record[E]], context: Context, open_ids: Container[str]
) -> Iterator[tuple[Record[E], Attempt | None]]:
    """Each entry, and where its job began in an earlier import, the job's stored attempt as it was just before.

    An entry has the job's `id`, a `time` and `is_submission`. The store is not asked about `open_ids`, which the
    caller knows already. Later events do not count, so a repeated import finds what the first one did.
    """
    entries = iter(entries)
    while chunk := list(islice(entries, _ASKED_AT_ONCE)):
        firsts = {record.value.id: record.value for record in reversed(chunk)}
        stored = context.stored(id for id, entry in firsts.items() if not entry.is_submission and id not in open_ids)
        for record in chunk:
            before = [event for event in stored.pop(record.value.id, ()) if event.time < record.value.time]
            yield record, attempts[-1] if before and (attempts := fold(before)) else None
