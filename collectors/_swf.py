"""The Standard Workload Format of the Parallel Workloads Archive: one job a line, as 18 numbers."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime, timedelta
from itertools import groupby, islice
from typing import Any, NamedTuple

from lifecycle.events import Event

from . import Collector, Context, Option, Record, Refused, Reject, Source, count, find_zone, rfc3339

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
_MAX_PARTS = 25_000  # held in memory at once
_CANCELLED = 5
_FIELDS = 18
# No log spans the 16 years that this is, so a larger submit time counts from 1970.
_UNIX_FROM_S = 500_000_000
_MAX_S = 2**32
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_HEADER = re.compile(r"\s*;+\s*(\w+)\s*:\s*(.*?)\s*$")
_NUMBERS = re.compile(r"^[ \t]*\d+([ \t]+-?\d+(\.\d*)?){17,}[ \t]*$", re.MULTILINE | re.ASCII)


class _Row(NamedTuple):
    """Negative numbers mean unknown."""

    line: Record[str]
    number: int
    submit_s: float
    wait_s: float
    run_s: float
    status: int
    described: dict[str, Any]


def _recognise(source: Source) -> bool:
    return bool(re.search(r"(?mi)^; *(UnixStartTime|MaxProcs) *:", source.head) or _NUMBERS.search(source.head[:8000]))


def _read(sources: Sequence[Source], context: Context) -> Iterator[Event | Reject]:
    for source in sources:
        log = _Log(context)
        for _, group in groupby(context.convert(source.lines(), log.rows), key=lambda row: row.number):
            while rows := list(islice(group, _MAX_PARTS)):
                yield from log.job(rows)
        yield from log.notes


class _Log:
    def __init__(self, context: Context) -> None:
        self.notes: list[Event | Reject] = []
        self._context = context
        self._header: dict[str, str] = {}
        self._start: datetime | None = None
        self._pool = self._cluster = ""
        self._seen: defaultdict[int, int] = defaultdict(int)  # job numbers, a bit each
        self._suspended: dict[int, float] = {}

    def rows(self, line: Record[str]) -> Iterator[_Row]:
        if line.value.lstrip().startswith((";", "#")):
            self._note_header(line.value)
            return
        numbers = _numbers(line.value)
        if self._start is None:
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
            first = self._start + timedelta(seconds=submit_s if self._start == _EPOCH else 0)
            self.notes.append(context.event(kind="pool", id=self._pool, time=first, note="max_slots", value=size[0]))
        else:
            context.remark(f"The header has no MaxProcs. For `why` to answer, add --slots '{self._pool}=N'.")

    def _stated_start(self) -> datetime:
        context, header = self._context, self._header
        try:
            start = context.time(context.options["start_time"]) or context.time(header.get("unixstarttime"))
            if start is None and header.get("starttime"):
                zone = find_zone(header["timezonestring"]) if header.get("timezonestring") else None
                start = context.time(header["starttime"], tz=zone)
        except ValueError as error:
            raise Refused(f"the log's start cannot be read: {error}. Give it with --start-time") from None
        if start is None:
            raise Refused(
                "its times count from the log's start, and no UnixStartTime in its header says when that was. "
                "Give it, or any time if only durations matter: lifecycle import swf --start-time 2020-01-01T00:00 FILE"
            )
        return start

    def _row(self, line: Record[str], numbers: list[float]) -> _Row:
        number, submit_s, wait_s, run_s, allocated, _, _, requested, _, _, status, *labels, preceding, _ = numbers
        attrs = {"cluster": self._cluster}
        for key, label in zip(("user", "group", "application", "queue", "partition"), labels, strict=True):
            if label >= 0:
                attrs[key] = self._header.get(f"{key} {label:.0f}", f"{label:.0f}")
        slots = allocated if allocated > 0 else requested
        described = {
            "pool": self._pool,
            "slots": slots if slots > 0 else None,
            "needs": [f"{preceding:.0f}"] if preceding > 0 else None,
            "attrs": attrs,
        }
        return _Row(line, int(number), submit_s, wait_s, run_s, int(status), described)

    def job(self, rows: list[_Row]) -> Iterator[Event | Reject]:
        """Neighbouring lines with one job number. Where there are parts, the line that sums them up adds nothing."""
        parts = [row for row in rows if row.status in _PARTS]
        wanted = parts or {tuple(row.line.value.split()): row for row in rows}.values()
        records = (Record(row, row.line.place, row.line.number, row.line.data) for row in wanted)
        return self._context.convert(records, self._events)

    def _events(self, record: Record[_Row]) -> Iterator[Event | Reject]:
        assert self._start is not None
        row, described = record.value, record.value.described
        for state, at_s, outcome in self._changes(row):
            time = self._start + timedelta(seconds=at_s)
            yield self._context.event(record, id=row.number, time=time, state=state, outcome=outcome, **described)
            described = {}

    def _changes(self, row: _Row) -> list[tuple[str, float, str | None]]:
        """Each (state, seconds from the log's start, outcome) of a line. Raises ValueError."""
        end, outcome = _ENDINGS[row.status]
        suspended_s = self._suspended.get(row.number) if row.status in _PARTS else None
        block, bit = divmod(row.number, 4096)
        if suspended_s is None and self._seen[block] >> bit & 1:
            raise ValueError(f"the job number '{row.number}' is that of an earlier line")
        since_s = row.submit_s if row.submit_s >= 0 else suspended_s
        if since_s is None:
            raise ValueError("the submit time is unknown")
        start_s = since_s + max(row.wait_s, 0)
        changes: list[tuple[str, float, str | None]] = []
        if row.wait_s >= 0 and suspended_s is None:
            changes.append(("queued", since_s, None))
        if row.status == _CANCELLED and row.run_s <= 0 and changes:
            changes.append((end, start_s, outcome))
        elif row.run_s < 0:
            raise ValueError("the run time is unknown, and so is the end")
        elif suspended_s is not None and (row.wait_s < 0 or start_s <= suspended_s):
            if row.wait_s < 0 or start_s < suspended_s:
                raise ValueError("this part of a preempted job has no start after the end of the part before")
            # With no gap between two parts, the fold would order the resumption before the suspension.
            changes += [("running", start_s + 1e-6, None), (end, start_s + row.run_s, outcome)]
        else:
            changes += [("running", start_s, None), (end, start_s + row.run_s, outcome)]
        if row.wait_s < 0:
            self._context.remark(
                "no wait time, so no queued stage; the run is placed at the submit time", counting="job"
            )
        self._seen[block] |= 1 << bit
        self._suspended.pop(row.number, None)
        if end == "suspended":
            self._suspended[row.number] = start_s + row.run_s
        return changes


def _numbers(text: str) -> list[float]:
    words = text.partition(";")[0].split(maxsplit=_FIELDS)[:_FIELDS]
    if len(words) < _FIELDS:
        raise ValueError(f"the line has {count(len(words), 'field')} where the format has {_FIELDS}")
    try:
        numbers = [float(word) for word in words]
    except ValueError as error:
        raise ValueError(f"{str(error).partition(': ')[2]:.60} is not a number") from None
    if not all(-_MAX_S < number < _MAX_S for number in numbers[1:4]) or not abs(sum(numbers)) < 2**63:
        raise ValueError("a number is out of range")
    if numbers[0] < 0 or not numbers[0].is_integer():
        raise ValueError(f"{words[0]!r} is not a job number")
    if numbers[10] not in _ENDINGS:
        raise ValueError(f"unknown status {words[10]!r}")
    return numbers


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
