"""Sort a table's rows into jobs and their attempts.

That needs each id's rows in order of time, whatever their order in the files, so they wait in a temporary database.
"""

from __future__ import annotations

import sqlite3
from bisect import bisect, insort
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from itertools import groupby, pairwise
from operator import itemgetter
from typing import NamedTuple, cast

from lifecycle.events import Event, parse_event

from .. import ENDS, MAX_SKEW, AttemptNumbers, Context, Extent, KnownAttempt, LifecycleError, Record, Reject, rfc3339
from .runs import Row, Run, of_attempts, of_changes, order, scope

PASS_MARK = "@"
"""Ends the id of a loop whose passes have none. Each pass gets its start time after it."""
NO_TIME = datetime(1971, 1, 1, tzinfo=UTC)
"""Stamps an end whose row has no time, until the job's other rows are at hand."""
# Of one id. The store takes no more events than these either.
_MAX_ROWS = 50_000
_MAX_MACHINE_ROWS = 2_000_000
_BYTES_PER_LOOKUP = 4 * 2**20
_LATEST_RETRY = timedelta(days=30)

# A row's events, attempt, file and cells that are left out, and whether its table is wide.
_Saved = tuple[bytes, int | None, int, str, bool]
Packed = tuple[str, bytes, int | None, str]
"""A row's id, its events' lines, its attempt, and its cells that are left out."""


def packed(events: list[Event], number: int | None, others: str) -> Packed:
    """Raises InvalidEvent if one is too large."""
    return events[0].id, b"\n".join([event.canonical() for event in events]), number, others


class Numbering:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._database = sqlite3.connect("")  # on disk once it outgrows its cache, and gone when closed
        self._database.execute("CREATE TABLE rows (id TEXT, events, number, file, others, is_wide)")
        self._extents: list[Extent] = []

    def close(self) -> None:
        self._database.close()

    @contextmanager
    def one_file(self) -> Iterator[None]:
        """If the file is refused half-way, none of its rows count."""
        self._extents.append(Extent())
        with _disk_faults(), self._database:
            yield

    def add(self, rows: Iterable[Packed], *, is_wide: bool) -> None:
        file = len(self._extents) - 1
        values = ((id, lines, number, file, others, is_wide) for id, lines, number, others in rows)
        self._database.executemany("INSERT INTO rows VALUES (?, ?, ?, ?, ?, ?)", values)

    def events(self) -> Iterator[Event | Reject]:
        batch: dict[str, list[_Saved]] = {}
        size_bytes = 0
        most = _MAX_MACHINE_ROWS if self._context.options["kind"] in ("worker", "resource") else _MAX_ROWS
        with _disk_faults():
            rows = self._database.execute("SELECT * FROM rows ORDER BY id, rowid")
            for id, group in groupby(rows, key=itemgetter(0)):
                distinct: dict[_Saved, None] = {}
                for row in group:
                    if len(distinct) < most or row[1:] in distinct or self._is_many_passes(id):
                        distinct[row[1:]] = None
                    else:
                        cause = f"its id has more rows than the limit of {most:,}; is that column the id?"
                        yield self._context.reject(Record(row[1], f"the rows of {id}"), cause)
                batch[id] = list(distinct)
                for saved in distinct:
                    size_bytes += len(saved[0]) + len(saved[3])
                if size_bytes >= _BYTES_PER_LOOKUP:
                    yield from self._of_batch(batch)
                    batch, size_bytes = {}, 0
        yield from self._of_batch(batch)
        for extent in self._extents if self._context.options["kind"] == "job" else ():
            extent.state(self._context)

    def _is_many_passes(self, id: str) -> bool:
        return id.endswith(PASS_MARK) and self._context.options["kind"] == "loop"

    def _stored(self, ids: Iterable[str]) -> dict[str, list[list[Event]]]:
        """For each id, the stored events of each job that has had it: `ID`, `ID~2` and so on."""
        jobs: dict[str, list[list[Event]]] = {id: [] for id in ids}
        wanted, asked = list(jobs), 0
        while wanted:
            places = range(asked, asked := 2 * asked + 2)
            names = {_job_id(id, place): id for id in wanted for place in places}
            found = self._context.stored(names, kind=self._context.options["kind"])
            for name, id in names.items() if found else ():
                if name in found and name == _job_id(id, len(jobs[id])):
                    jobs[id].append([event for event in found[name] if event.state])
            wanted = [id for id in wanted if len(jobs[id]) == asked]
        return jobs

    def _of_batch(self, batch: dict[str, list[_Saved]]) -> Iterator[Event | Reject]:
        for id, stored in self._stored(batch).items():
            if not stored and not self._is_many_passes(id) and (events := self._as_they_are(batch[id])):
                for file in {saved[2] for saved in batch[id]}:
                    self._extents[file].add(events[0].time, events[-1].time if events[-1].state in ENDS else None)
                yield from events
                continue
            rows = [Row(list(map(parse_event, saved[0].split(b"\n"))), *saved[1:]) for saved in batch[id]]
            attempts = [
                list(events)
                for job in stored
                for _, events in groupby(sorted(job, key=lambda event: event.attempt), key=lambda event: event.attempt)
            ]
            if any(row.events[0].time == NO_TIME for row in rows):
                yield from self._stamp_ends(id, rows, attempts)
            runs = (of_attempts if all(row.is_wide for row in rows) else of_changes)(rows, attempts, self._context)
            if self._is_many_passes(id):
                for events in (run.events for run in runs):
                    yield from (event.model_copy(update={"id": id + rfc3339(events[0].time)}) for event in events)
                continue
            jobs = _Jobs(id, stored, attempts, self._context)
            for new, run in sorted(((_Try.of(run.events, run.number), run) for run in runs), key=_in_order):
                for file in {row.file for row in run.rows}:
                    self._extents[file].add(new.first, new.end)
                yield from jobs.events(run, new)

    def _stamp_ends(self, id: str, rows: list[Row], stored: list[list[Event]]) -> Iterator[Reject]:
        """Gives each end that has no time that of the job's row before it, or takes it out of `rows`."""
        times = [row.events[0].time for row in rows if row.events[0].time != NO_TIME]
        if times != sorted(times) or (rows[0].events[0].time == NO_TIME and len(set(times)) < 2):
            rows.reverse()  # the newest come first, or there is no order
            times.reverse()
        known = times or [event.time for events in stored for event in events if not event.approximate]
        last = None if times and times == sorted(times) else max(known, default=None)
        for row in list(rows):
            if (event := row.events[0]).time != NO_TIME:
                last = max(last or event.time, event.time)
            elif last:
                self._context.remark("ended, with no time for it, so its last stage has no length", counting="row")
                row.events[0] = event.model_copy(update={"time": last})
            else:
                rows.remove(row)
                cause = "it ends with no time, and no row before that has one"
                yield self._context.reject(Record({"id": id, "state": event.state}, f"the rows of {id}"), cause)

    def _as_they_are(self, rows: list[_Saved]) -> list[Event]:
        """Most ids have one attempt, whose events go from state to state in order. Those need no sorting out."""
        read = self._context.light_event_from
        events = cast("list[Event]", [read(line, "") for row in rows for line in row[0].split(b"\n")])
        if events[0].time == NO_TIME or (len(rows) > 1 and (any(row[4] for row in rows) or scope(events))):
            return []
        for before, after in pairwise(events):
            in_order = before.time <= after.time and order(before) < order(after) and before.state not in ENDS
            if not in_order or before.attempt != after.attempt:
                return []
        return events


class _Try(NamedTuple):
    first: datetime
    started: datetime | None
    end: datetime | None
    ending: str
    """`killed`, or else the outcome."""
    scope: str
    labels: tuple[str | None, ...]
    id: str
    number: int | None

    @classmethod
    def of(cls, events: list[Event], number: int | None) -> _Try:
        end = next((event for event in events if event.state in ENDS), None)
        labels = (
            next(filter(None, (e.name for e in events)), None),
            next(filter(None, (e.group_id for e in events)), None),
            next(filter(None, (e.attrs.get("user") for e in events if e.attrs)), None),
        )
        first = min(event.time for event in events)
        ending = "" if end is None else "killed" if end.state == "killed" else end.outcome or ""
        started = min((event.time for event in events if event.state == "running"), default=None)
        return cls(first, started, end.time if end else None, ending, scope(events), labels, events[0].id, number)


class _Jobs:
    """The jobs that have had one id."""

    def __init__(self, id: str, stored: list[list[Event]], attempts: list[list[Event]], context: Context) -> None:
        self._id, self._context = id, context
        self._numbers = {_job_id(id, place): AttemptNumbers(context, events) for place, events in enumerate(stored)}
        self._taken = {(events[0].id, events[0].attempt) for events in attempts}
        self._tries: defaultdict[str, list[_Try]] = defaultdict(list)
        """By scope, oldest first."""
        for known in (_Try.of(events, events[0].attempt) for events in attempts):
            insort(self._tries[known.scope], known, key=_first)

    def events(self, run: Run, new: _Try) -> Iterator[Event]:
        """A run that is stored keeps its id and number. Give the others oldest first."""
        id, number = (run.stored[-1].id, run.stored[-1].attempt) if run.stored else self._place(new)
        steps: defaultdict[tuple[datetime, str | None], dict[str | None, int]] = defaultdict(dict)
        for event in (event for row in run.rows for event in row.events):
            # Steps that share a time keep the order of their rows.
            same_time = steps[event.time, event.state]
            seq = event.seq or same_time.setdefault(event.step, len(same_time))
            if id != self._id:
                attrs = dict(sorted(((event.attrs or {}) | {"reused_id": self._id}).items()))
                event = event.model_copy(update={"id": id, "attrs": attrs})
            same = (number, seq) == (event.attempt, event.seq)
            yield event if same else event.model_copy(update={"attempt": number, "seq": seq})

    def _place(self, new: _Try) -> tuple[str, int]:
        tries = self._tries[new.scope]
        index = bisect(tries, new.first, key=_first)
        neighbour = tries[max(index - 1, 0)] if tries else None
        if neighbour and (neighbour.id, new.number) not in self._taken and _is_retry(neighbour, new):
            id = neighbour.id
        else:
            id = _job_id(self._id, len(self._numbers))
            self._numbers[id] = AttemptNumbers(self._context)
            if id != self._id:
                self._context.warn(
                    "has the id of another job, so is stored as ID~2, ID~3 and so on. If more columns make up the id, "
                    "name them: --column id=COLUMN+COLUMN",
                    counting="job",
                )
        number = new.number or self._numbers[id].add(new.first.timestamp()).number
        if new.number:
            self._numbers[id].known.append(KnownAttempt(number, new.first.timestamp()))
        self._taken.add((id, number))
        tries.insert(index, new._replace(id=id, number=number))
        return id, number


def _is_retry(known: _Try, new: _Try) -> bool:
    """Whether the two are attempts of one job. After a success that takes a higher number in the table."""
    earlier, later = (known, new) if known.first <= new.first else (new, known)
    if new.scope:
        return True
    if later.first - (earlier.end or earlier.first) > _LATEST_RETRY:
        return False
    if new.number:
        # Attempts may all carry the time at which the job was created.
        return earlier.first == later.first or (earlier.number or 0) < (later.number or 0)
    if "killed" not in (known.ending, new.ending) and _overlap(known, new) > MAX_SKEW:  # but a kill may linger
        return False
    same_labels = all(a == b or not (a and b) for a, b in zip(known.labels, new.labels, strict=True))
    return same_labels and earlier.ending != "success"


def _overlap(one: _Try, other: _Try) -> timedelta:
    """How long both were seen to run."""
    if one.started and one.end and other.started and other.end:
        return min(one.end, other.end) - max(one.started, other.started)
    return timedelta()


def _in_order(pair: tuple[_Try, Run]) -> tuple[datetime, bool, datetime]:
    """Attempts may all carry the time at which the job was created."""
    return pair[0].first, not pair[0].started, pair[0].started or pair[0].first


def _first(known: _Try) -> datetime:
    return known.first


def _job_id(id: str, place: int) -> str:
    return f"{id}~{place + 1}" if place else id


@contextmanager
def _disk_faults() -> Iterator[None]:
    try:
        yield
    except sqlite3.OperationalError as error:
        raise LifecycleError(f"the table cannot be sorted in the temporary folder (TMPDIR): {error}") from None
