"""`watch autotest`: follow logs across rotation."""

from __future__ import annotations

import glob
import os
import re
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

from lifecycle.events import Event

from .. import Context, GrowingLog, Refused, Reject, SourceDown, growing_logs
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
    # Files older than the first poll's are history, which `import` reads.
    changed = growing_logs(
        context, state, current, {path.resolve() for log in logs(context) for path in _rotations(log)}
    )
    first_times = state.setdefault("first_times", {})
    for item in in_order(_news(log, context) for log in changed):
        yield from change_events(item, first_times, context)
    state["first_times"] = dict(list(first_times.items())[-_MAX_OPEN_ENTRIES:])


def _rotations(log: Path) -> Iterator[Path]:
    """`scheduler.latest` is a link to the newest `scheduler.log.DATE`; logrotate adds endings to a name."""
    stem = re.sub(r"\.latest$|\.log\.\d{4}-[\d.-]+$", ".log", log.name)
    for folder in {log.parent, log.resolve().parent}:
        yield from folder.glob(f"{glob.escape(stem)}*")


def _news(log: GrowingLog, context: Context) -> Iterator[Change]:
    written = datetime.fromtimestamp(os.path.getmtime(log.source.name), UTC)
    return LogReader(context, written + timedelta(days=1), log.memory).changes(log.lines)
