"""The Standard Workload Format of the Parallel Workloads Archive: one job a line, as 18 numbers."""

from __future__ import annotations

import math
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from functools import lru_cache
from itertools import groupby, islice
from operator import attrgetter
from typing import Any

import msgspec

from lifecycle.events import Event

from . import (
    TIME_UNKNOWN,
    Collector,
    Context,
    Option,
    Record,
    Refused,
    Reject,
    Source,
    count,
    find_zone,
    rfc3339,
    split_cells,
)

# Status: the state and the outcome with which a line ends.
_ENDINGS = {
    -1: ("completed", None),
    0: ("completed", "failure"),
    1: ("completed", "success"),
    2: ("suspended", None),
    3: ("completed", "success"),
    4: ("completed", "failure"),
    5: ("killed", "cancellation"),
}
_PARTS = (2, 3, 4)  # one run of a job that was preempted
_TIME_UNKNOWN = {**TIME_UNKNOWN, "source": "swf"}
_MAX_PARTS = 25_000  # held in memory at once
_CANCELLED = 5
_FIELDS = (
    *("job number", "submit time", "wait time", "run time", "processors allocated", "CPU time", "memory used"),
    *("processors requested", "time requested", "memory requested", "status", "user", "group", "application"),
    *("queue", "partition", "preceding job", "think time"),
)
_LABELS = _FIELDS[11:16]
# No log is 16 years long, so a larger submit time counts from 1970.
_UNIX_FROM_S = 500_000_000
_MAX_S = 2**32
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_HEADER = re.compile(r"\s*;+\s*(\w+)\s*:\s*(.*?)\s*$")
_NUMBERS = re.compile(r"^[ \t]*\d+(\.0)?([ \t]+-?\d+(\.\d*)?){17,}[ \t]*$", re.MULTILINE | re.ASCII)


class _Row(msgspec.Struct, gc=False):
    """Negative numbers mean unknown."""

    line: Record[str]
    number: int
    submit_s: float
    wait_s: float
    run_s: float
    status: int
    slots: float
    described: dict[str, Any]


def _recognise(source: Source) -> bool:
    return bool(re.search(r"(?mi)^; *(UnixStartTime|MaxProcs) *:", source.head) or _NUMBERS.search(source.head[:8000]))


def _read(sources: Sequence[Source], context: Context) -> Iterator[Event | Reject]:
    for source in sources:
        log = _Log(context)
        for _, group in groupby(context.convert(source.lines(), log.rows), key=attrgetter("number")):
            while rows := list(islice(group, _MAX_PARTS)):
                yield from log.job(rows)
        log.state_period()


class _Log:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._header: dict[str, str] = {}
        self._label = lru_cache(maxsize=4096)(self._name_of)
        self._start: datetime | None = None
        self._pool = self._cluster = ""
        self._seen: defaultdict[int, int] = defaultdict(int)  # job numbers, a bit each
        self._uses: dict[int, int] = {}  # by job number, how many jobs have had it, if more than one
        self._suspended: dict[int, float] = {}
        self._size = math.inf
        self._first_number = -1
        self._first_submit_s = self._first_end_s = math.inf
        self._last_submit_s = self._newest_s = -math.inf

    def rows(self, line: Record[str]) -> Iterator[_Row]:
        if line.value.lstrip().startswith((";", "#")):
            self._note_header(line.value)
            return
        numbers = _numbers(self._context, line.value)
        if self._start is None:
            self._first_number = int(numbers[0])
            self._begin(numbers[1])
        yield self._row(line, numbers)

    def _note_header(self, text: str) -> None:
        if not (match := _HEADER.match(text[:2000])):
            return
        key, value = match[1].lower(), match[2]
        if key == "unixstarttime" and self._start is not None and value != self._header.get(key):
            raise Refused("a second log, with job numbers of its own, begins within it; import each with its --system")
        if key in ("queue", "partition") and len(words := value.split()) >= 2:
            key, value = f"{key} {words[0]}", words[1]
        self._header.setdefault(key, value)
        self._label.cache_clear()

    def _name_of(self, key: str, label: float) -> str:
        return self._header.get(f"{key} {label:.0f}", f"{label:.0f}")

    def _begin(self, submit_s: float) -> None:
        """At the first job, when the header is complete."""
        context, header = self._context, self._header
        self._start = _EPOCH if submit_s >= _UNIX_FROM_S else self._stated_start()
        self._pool = context.options["pool"] or header.get("computer") or "machine"
        # Every log numbers its jobs from 1, so even two of one machine must stay apart.
        since = "" if self._start == _EPOCH else f"from {rfc3339(self._start)}"
        self._cluster = ", ".join(filter(None, (header.get("installation"), header.get("computer"), since)))
        context.cluster(self._cluster)
        if size := re.match(r"[1-9]\d{0,8}\b(?![.,]\d)", header.get("maxprocs", "")):
            self._size = int(size[0])
            context.size(self._pool, self._size)
        else:
            context.remark(f"The header has no MaxProcs. For `why` to answer, add --slots '{self._pool}=N'.")

    def _stated_start(self) -> datetime:
        context, header = self._context, self._header
        try:
            start = context.time(context.options["start_time"]) or context.time(header.get("unixstarttime"))
            start = start or self._header_time("starttime")
        except ValueError as error:
            raise Refused(f"the log's start cannot be read: {error}. Give it with --start-time") from None
        if start is None:
            raise Refused(
                "its times count from the log's start, and no UnixStartTime in its header says when that was. "
                "Give it, or any time if only durations matter: lifecycle import swf --start-time 2020-01-01T00:00 FILE"
            )
        return start

    def _header_time(self, key: str) -> datetime | None:
        zone = self._header.get("timezonestring")
        return (
            self._context.time(self._header[key], tz=find_zone(zone) if zone else None) if key in self._header else None
        )

    def _row(self, line: Record[str], numbers: list[float]) -> _Row:
        number, submit_s, wait_s, run_s, allocated, _, _, requested, limit_s, memory_kb, status = numbers[:11]
        *labels, preceding, _ = numbers[11:]
        attrs: dict[str, Any] = {"cluster": self._cluster} if self._cluster else {}
        for key, label in zip(_LABELS, labels, strict=True):
            if label >= 0:
                attrs[key] = self._label(key, label)
        slots = allocated if allocated > 0 else requested
        if allocated > self._size:
            self._context.warn("has more processors than the header's MaxProcs; check --slots", counting="job")
        if limit_s > 0:
            attrs["time_limit_s"] = str(round(limit_s))
        if memory_kb > 0 and slots > 0:
            attrs["memory_mb"] = str(round(memory_kb * slots / 1024))
        described = {"pool": self._pool, "needs": [f"{preceding:.0f}"] if preceding > 0 else None, "attrs": attrs}
        return _Row(line, int(number), submit_s, wait_s, run_s, int(status), slots, described)

    def job(self, rows: list[_Row]) -> Iterator[Event | Reject]:
        """Neighbouring lines with one job number. Where there are parts, the line that sums them up adds nothing."""
        if parts := [row for row in rows if row.status in _PARTS]:
            rows = self._with_one_size(parts)
        elif len(rows) > 1:
            rows = list({tuple(row.line.value.split()): row for row in rows}.values())
        records = [Record(row, row.line.place, row.line.number, row.line.raw) for row in rows]
        return self._context.convert(records, self._events)

    def _with_one_size(self, parts: list[_Row]) -> list[_Row]:
        """An attempt has one size. The mean keeps its processor-hours right."""
        known = [part for part in parts if part.slots > 0 and part.run_s > 0]
        if len({part.slots for part in known}) < 2:
            return parts
        self._context.remark("changed its size, and has its mean number of processors throughout", counting="job")
        mean = round(sum(part.slots * part.run_s for part in known) / sum(part.run_s for part in known))
        return [msgspec.structs.replace(part, slots=mean) for part in parts]

    def _events(self, record: Record[_Row]) -> Iterator[Event | Reject]:
        row = record.value
        suspended_s = self._suspended.get(row.number) if row.status in _PARTS else None
        changes = _changes(row, suspended_s)
        if suspended_s is None:
            self._begin_job(row)
        id = str(row.number)
        slots = None if row.slots <= 0 else row.slots if row.slots % 1 or row.slots >= 2**31 else int(row.slots)
        described: dict[str, Any] = {**row.described, "slots": slots}
        if use := self._uses.get(row.number):
            id, described["attrs"]["reused_id"] = f"{id}~{use}", id
        for at_s, fields in changes:
            yield self._context.light_event(
                record, {"system": self._context.system, "id": id, "time": self._time(at_s), **fields, **described}
            )
            described = {}
        self._newest_s = max(self._newest_s, at_s)
        self._suspended.pop(row.number, None)
        if fields["state"] == "suspended":
            self._suspended[row.number] = at_s
        elif "note" in fields:
            self._context.remark("no run time, so it ended at an unknown time", counting="job")
        else:
            self._first_end_s = min(self._first_end_s, at_s)
        if row.wait_s < 0:
            self._context.remark(
                "no wait time, so no queued stage; the run is placed at its submit time", counting="job"
            )

    def _begin_job(self, row: _Row) -> None:
        """A log is sorted by submit time, so a line that repeats an earlier one is never the newest."""
        block, bit = divmod(row.number, 4096)
        if self._seen[block] >> bit & 1:
            if row.status in _PARTS or row.submit_s <= self._last_submit_s:
                raise ValueError(f"the job number '{row.number}' is that of an earlier line")
            self._uses[row.number] = self._uses.get(row.number, 1) + 1
            self._context.warn("has the number of an earlier job, and is stored as NUMBER~2 and so on", counting="job")
        self._seen[block] |= 1 << bit
        self._first_submit_s = min(self._first_submit_s, row.submit_s)
        self._last_submit_s = max(self._last_submit_s, row.submit_s)

    def _time(self, at_s: float) -> datetime:
        assert self._start is not None
        return self._start + timedelta(0, at_s)

    def state_period(self) -> None:
        """A log that was cut lacks the jobs before its first line, or those submitted after its last."""
        since_s = self._first_submit_s if self._first_number <= 1 else self._first_end_s
        if since_s >= self._newest_s:
            return
        until = self._time(self._newest_s)
        with suppress(ValueError):
            end = self._header_time("endtime")
            until = self._time(self._last_submit_s) if end and end > until + timedelta(hours=1) else until
        if self._time(since_s) < until:
            self._context.covers(self._time(since_s), until)


def _changes(row: _Row, suspended_s: float | None) -> list[tuple[float, dict[str, Any]]]:
    """Each change of state: its seconds from the log's start, and its event's fields. Raises ValueError."""
    state, outcome = _ENDINGS[row.status]
    end = {"state": state, "outcome": outcome}
    since_s = row.submit_s if row.submit_s >= 0 else suspended_s
    if since_s is None:
        raise ValueError("the submit time is unknown")
    start_s = since_s + max(row.wait_s, 0)
    queued = [(since_s, {"state": "queued"})] if row.wait_s >= 0 and suspended_s is None else []
    if row.status == _CANCELLED and row.run_s <= 0:
        if queued:
            return [*queued, (start_s, end)]
        if row.run_s < 0 and suspended_s is None:  # nothing says that it ran
            return [(since_s, {"state": "queued"}), (since_s, {**end, **_TIME_UNKNOWN})]
    if suspended_s is not None and (row.wait_s < 0 or start_s < suspended_s):
        raise ValueError("this part of a preempted job has no start after the end of the part before")
    # With no gap between two parts, the fold would order the resumption before the suspension.
    running_s = start_s + 1e-6 * (start_s == suspended_s)
    if row.run_s < 0:
        end = {**end, "state": "killed" if row.status == _CANCELLED else "completed", **_TIME_UNKNOWN}
    return [*queued, (running_s, {"state": "running"}), (max(running_s, start_s + row.run_s), end)]


def _numbers(context: Context, text: str) -> list[float]:
    """A field that cannot be read is said, and counts as unknown."""
    words = text.partition(";")[0].split(maxsplit=len(_FIELDS))[: len(_FIELDS)]
    for delimiter in ";,|" if len(words) < len(_FIELDS) or words[0].endswith(",") else ():  # saved as a table
        if text.count(delimiter) >= len(_FIELDS) - 1:
            words = split_cells(text, delimiter)[: len(_FIELDS)]
            break
    if len(words) < len(_FIELDS):
        raise ValueError(f"the line has {count(len(words), 'field')} where the format has {len(_FIELDS)}")
    try:
        numbers = list(map(float, words))
    except ValueError:
        numbers = [math.nan]
    if not math.hypot(*numbers) < _MAX_S or numbers[10] not in _ENDINGS:
        numbers = [_number(context, field, word) for field, word in zip(_FIELDS, words, strict=True)]
    if numbers[0] < 0 or numbers[0] % 1:
        raise ValueError(f"{words[0]!r:.60} is not a job number")
    return numbers


def _number(context: Context, field: str, word: str) -> float:
    try:
        number = context.number(word)
        if number is not None and field.endswith(" time") and abs(number) >= _MAX_S:
            raise ValueError(f"{word!r:.60} is out of range")
        if field == "status" and number not in (None, *_ENDINGS):
            raise ValueError(f"{word!r:.60} is not a status from -1 to 5")
    except ValueError:
        if field in _FIELDS[:2]:
            raise
        context.warn(f"the {field} could not be read, and counts as unknown", counting="line")
        number = None
    return -1 if number is None else number


COLLECTOR = Collector(
    name="swf",
    summary="Logs in the Standard Workload Format",
    help="The machine is one pool, whose size is the header's MaxProcs. The queue is the attribute `queue`.",
    cannot_show=(
        "time blocked by dependencies or holds, which counts as queued",
        "provisioning, clean-up and how long a kill took",
        "nodes that were down, which look idle",
    ),
    options=(
        Option("pool", "The pool's name, by default the header's Computer", metavar="NAME"),
        Option("start-time", "When the log began, where its header does not say", metavar="TIME"),
    ),
    recognise=_recognise,
    read=_read,
)
