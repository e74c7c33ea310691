"""The records of an event log: `005 (12.000.000) 2026-03-02 10:00:00 Job terminated.`, details, and `...`."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime, timedelta
from typing import Any, NamedTuple

from .. import Context, Record, Refused, Source

HEADER = re.compile(
    r"(?P<code>\d{3}) \((?P<cluster>-?\d{1,10})\.(?P<proc>-?\d{1,10})\.-?\d+\) "
    r"(?P<time>(?:\d{4}-\d\d-\d\d[ T]|\d\d/\d\d )\d\d:\d\d:\d\d\S*) ?",
    re.ASCII,
)
_NO_OP_PROC = 2**31 - 1
_MAX_LINES = 1000
_DISORDER = timedelta(seconds=5)  # between the daemons that share a log
_TRANSFERS = {
    "Entered queue to transfer input": "input",
    "Started transferring input": "input",
    "Entered queue to transfer output": "output",
    "Started transferring output": "output",
    "Finished transferring output": "output done",
}


class Entry(NamedTuple):
    id: str
    code: str
    """The event's number, and for a file transfer which part of it: `005`, `040 input`."""
    time: datetime
    text: str

    @property
    def is_submission(self) -> bool:
        return self.code == "000"

    def find(self, *patterns: str) -> str | None:
        """The group of the first pattern that matches."""
        return next((found[1] for each in patterns if (found := re.search(each, self.text, re.MULTILINE))), None)


class LogReader:
    """One file. `memory` holds JSON values, and lets a watcher go on where it left off."""

    def __init__(self, context: Context, source: Source, memory: dict[str, Any]) -> None:
        self._context, self._source, self._memory = context, source, memory

    def entries(self, lines: Iterable[Record[str]]) -> Iterator[Record[Entry]]:
        return self._context.convert(self._records(lines), self._entry)

    def finish(self) -> Iterator[Record[Entry]]:
        """At the end of a file that will not grow. Rejects a record that was cut short."""
        return self._context.convert(self._take_record(), self._entry)

    def _records(self, lines: Iterable[Record[str]]) -> Iterator[Record[str]]:
        for line in lines:
            if not (text := line.value.strip()):
                continue
            if HEADER.match(text):
                yield from self._take_record()
            record = self._memory.setdefault("record", {"place": line.place, "number": line.number, "lines": []})
            record["lines"].append(text)
            if text == "..." or len(record["lines"]) >= _MAX_LINES:
                yield from self._take_record()

    def _take_record(self) -> Iterator[Record[str]]:
        if record := self._memory.pop("record", None):
            yield Record("\n".join(record["lines"]), record["place"], record["number"])

    def _entry(self, record: Record[str]) -> Iterator[Record[Entry]]:
        if not (header := HEADER.match(record.value)):
            raise ValueError("it does not begin like `000 (12.000.000) 2026-03-02 10:00:00`, as an event does")
        if not record.value.endswith("\n..."):
            raise ValueError("the event is cut short: it has no last line `...`")
        code, text, time = header["code"], record.value[header.end() : -4], self._time(header["time"])
        if int(header["cluster"]) <= 0 or int(header["proc"]) in (-1, _NO_OP_PROC):
            if code == "000":
                self._context.remark("a no-op of DAGMan, so no job", counting="node")
            return
        if code == "040":
            code += next((f" {part}" for words, part in _TRANSFERS.items() if text.startswith(words)), "")
        entry = Entry(f"{int(header['cluster'])}.{int(header['proc'])}", code, time, text)
        if code == "000":
            self._context.cluster(host_in(entry) or "")
        if exact := self._context.cell("The time in UTC", self._context.time, entry.find(r"own accord at (\S+Z)")):
            self._check_zone(time, exact)
        yield Record(entry, record.place, record.number, record.data)

    def _check_zone(self, time: datetime, exact: datetime) -> None:
        """The job's exit, in UTC, comes before the transfer of its output. So only a round difference is a zone's."""
        ahead_s = (time - exact).total_seconds()
        if abs(ahead_s) > 60 and abs(ahead_s - (round_s := round(ahead_s / 1800) * 1800)) <= 60:
            offset = (time.astimezone(self._context.tz).utcoffset() or timedelta()) + timedelta(seconds=round_s)
            said = f"its stamp and its time in UTC suggest that the log's zone is UTC{offset / timedelta(hours=1):+g}"
            self._context.warn(f"{said}. If so, forget the system, and give that zone as --tz", counting="job")

    def _time(self, stamp: str) -> datetime:
        previous = datetime.fromisoformat(self._memory["time"]) if "time" in self._memory else None
        if stamp[2] == "/":
            # A record may be a little out of order, but not by a month.
            last = previous + timedelta(days=335) if previous else self._latest_start()
            year = last.year - (stamp[:5] > f"{last:%m/%d}")
            stamp = f"{year}-{stamp.replace('/', '-')}"
        if (time := self._context.time(stamp, after=previous and previous - _DISORDER)) is None:
            raise ValueError("the event has no time")
        self._memory["time"] = time.isoformat()
        return time

    def _latest_start(self) -> datetime:
        """For a log whose times have no year."""
        if year := self._context.options["year"]:
            return datetime(year, 12, 31, tzinfo=UTC)
        if not (self._source.path and self._source.path.is_file()):
            raise Refused("its times have no year; give that of the first with --year")
        self._context.warn("Times with no year were placed in the year before their file last changed. See --year.")
        return datetime.fromtimestamp(self._source.path.stat().st_mtime, UTC) + timedelta(days=1)


def host_in(entry: Entry) -> str | None:
    """The name or else the address of the machine that a job came from or went to."""
    return entry.find(r"^SlotName: \S*@(\S+)", r"host: <\S*?[?&]alias=([^&>\s]+)", r"host: <(\[[^]]+\]|[^:>\s]+)")
