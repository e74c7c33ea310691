"""The logs of the scheduler and the host scheduler."""

from __future__ import annotations

import heapq
import re
from collections.abc import Iterable, Iterator
from datetime import datetime, timedelta
from typing import Any

from .. import Context, Record
from .entries import Change, entering

_ENTRY = (
    r"(?:HQE: (?P<id>\d+), for job: (?P<job>\d+) and host: (?P<host>no host|\S+) has status:"
    r"|(?P<old_host>no host|[^\s/]+)/(?P<old_job>\d+) \((?P<old_id>\d+)\) )"
    r"(?P<status>\w+)(?: \[(?P<flags>[\w,]*)\])?"
)
_CHANGED = re.compile(rf"{_ENTRY} -> (?P<new>.*)")
_LOOKS_CHANGED = re.compile(r"HQE: \d.* -> | \(\d+\) \w+ (\[[\w,]*\] )?-> ")
_ASSIGNED = re.compile(rf"Assigning host (?P<dut>\S+) to entry {_ENTRY}")
_ABORTING = re.compile(rf"Aborting {_ENTRY}")
_SCHEDULED = re.compile(r"(.*)/(\w+)/\w+ \(job (\d+), entry (\d+)\) scheduled on (\S+), status=Queued")
# The first and the last line of a pass, by the loop's name. The scheduler logs its own only with tick_debug.
_TICK_BEGINS = {
    "Calling new tick.": "host-scheduler",
    "New tick": "scheduler",
    "Calling new tick, starting garbage_collection().": "scheduler",
}
_TICK_ENDS = {
    "Calling email_manager.": "host-scheduler",
    "Starting django.db.reset_queries": "scheduler",
    "Calling django.db.reset_queries().": "scheduler",
}
_LINE = re.compile(r"\s*(?P<time>[^|]*?) +(?:DEBUG|INFO|WARNI|WARNING|ERROR|CRITI) *\|(?:[^|]*:\d+\|)? ?(?P<text>.*)")
_COLOUR = re.compile(r"\x1b\[[\d;]*m")
_LONGEST_LINE = 2000
_YEARLESS = re.compile(r"(\d\d?)/(\d\d?) +(\d\d:\d\d:\d\d(?:[.,]\d+)?)")
_STARTED_IN_NAME = re.compile(r"\.log\.(\d{4}-\d\d-\d\d)-\d\d\.\d\d\.\d\d")
_DISORDER = timedelta(seconds=5)  # between threads that share a log


def looks_like_log(head: str) -> bool:
    if re.search(r"HQE:\s\d+,\sfor\sjob:\s\d+", head):
        return True
    return bool(re.search(r"(?m)^\d\d/\d\d [\d:.]+ [A-Z ]{5}\| *(monitor_db|host_scheduler|scheduler_\w+):\d+\|", head))


def day_in_name(name: str) -> datetime | None:
    """The scheduler names its log for the moment it started."""
    match = _STARTED_IN_NAME.search(name)
    try:
        return datetime.fromisoformat(match[1]) if match else None
    except ValueError:
        return None


def in_order(logs: Iterable[Iterable[Change]]) -> Iterator[Change]:
    """Several logs as one, since an entry gets its DUT in one and its statuses in another."""
    return heapq.merge(*logs, key=lambda item: item.time)


class LogReader:
    """One file. Its lines have no year: the first is in the year up to `no_later_than`, and the rest follow on.

    `memory` holds JSON values, and lets a watcher go on where it left off.
    """

    def __init__(self, context: Context, no_later_than: datetime, memory: dict[str, Any]) -> None:
        self._context, self._no_later_than, self._memory = context, no_later_than.replace(tzinfo=None), memory
        self.year_given: int | None = None
        """The year of the first line that had none."""

    def changes(self, lines: Iterable[Record[str]]) -> Iterator[Change]:
        return self._context.convert(lines, self._convert)

    def _convert(self, line: Record[str]) -> Iterator[Change]:
        # As copied from a terminal or a web page, it may hold colours and other kinds of space.
        text = " ".join(_COLOUR.sub("", line.value[:_LONGEST_LINE]).split())
        if parts := _LINE.match(text):
            yield from self._of_line(line, parts["time"], parts["text"])
        elif _LOOKS_CHANGED.search(text):
            raise ValueError("the line does not begin with a time and a level, as the scheduler's log does")

    def _of_line(self, line: Record[str], stamp: str, text: str) -> Iterator[Change]:
        if text in _TICK_BEGINS:
            self._memory["tick"] = [_TICK_BEGINS[text], self._time(stamp).isoformat()]
        elif text in _TICK_ENDS and self._memory.get("tick", [""])[0] == _TICK_ENDS[text]:
            # Both at the end, so that a pass cut short by a restart does not stay open.
            name, began = self._memory.pop("tick")
            loop = {"kind": "loop", "id": f"{name}@{began}", "name": name}
            ended = self._time(stamp)
            yield Change(datetime.fromisoformat(began), line, loop | {"state": "running"})
            yield Change(ended, line, loop | {"state": "completed"})
        elif fields := _entry_fields(text):
            yield Change(self._time(stamp), line, fields)
        elif _LOOKS_CHANGED.search(text):
            raise ValueError("a change of status in an unknown form")

    def _time(self, stamp: str) -> datetime:
        previous = datetime.fromisoformat(self._memory["time"]) if "time" in self._memory else None
        if yearless := _YEARLESS.fullmatch(stamp):
            month, day = int(yearless[1]), int(yearless[2])
            # A line may be a little out of order, but not by a month.
            last = previous + timedelta(days=335) if previous else self._no_later_than
            year = last.year - ((month, day) > (last.month, last.day))
            self.year_given = self.year_given or year
            stamp = f"{year}-{month:02d}-{day:02d} {yearless[3]}"
        time = self._context.time(stamp, after=previous - _DISORDER if previous else None)
        if time is None:
            raise ValueError("the line has no time")
        self._memory["time"] = time.isoformat()
        return time


def _entry_fields(text: str) -> dict[str, Any] | None:
    """The log states no pool or group: the tables know them better, and the last value stated would win."""
    if match := _CHANGED.fullmatch(text):
        fields = entering(match["new"])
        if "aborted" in (match["flags"] or "") and fields["state"] == "finishing":
            fields["state"] = "killing"
    elif match := _ASSIGNED.fullmatch(text):
        fields = {"state": "assigned", "host": match["dut"]}
    elif match := _ABORTING.fullmatch(text):
        fields = {"state": "killing", "step": match["status"]}
    elif match := _SCHEDULED.fullmatch(text):
        name, label, job, entry, dut = match.groups()
        attrs = {"job_id": job, "meta_host": None if label == "None" else label}
        return {"id": entry, "state": "assigned", "name": name, "host": dut, "attrs": attrs}
    else:
        return None
    host = match["host"] or match["old_host"]
    return {
        "id": match["id"] or match["old_id"],
        "host": None if host == "no host" else host,
        "attrs": {"job_id": match["job"] or match["old_job"]},
    } | fields
