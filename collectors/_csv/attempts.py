"""Number the attempts of a table that does not.

That needs each job's rows in order of time, whatever their order in the files, so they wait in a temporary database.
"""

from __future__ import annotations

import sqlite3
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from itertools import groupby

from lifecycle._base.errors import LifecycleError
from lifecycle._base.text import rfc3339
from lifecycle.events import _ENDS, _STATES, Event, parse_event

from .. import Context, Record, Reject

PASS_MARK = "@"
"""Ends the id of a loop whose passes have none. Each pass gets its start time after it."""
_MAX_ROWS = 50_000  # of one id; the store takes no more events than this either
_BYTES_PER_LOOKUP = 4 * 2**20
_ORDER = {state: meaning.order for state, meaning in _STATES["job"].items()}

_Row = tuple[str, bool, bytes]  # the id, whether the row is a whole attempt, its events
_Run = list[Event]


class Numbering:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._database = sqlite3.connect("")  # on disk once it outgrows its cache, and gone when closed
        self._database.execute("CREATE TABLE rows (id TEXT, whole INTEGER, events BLOB)")

    def close(self) -> None:
        self._database.close()

    @contextmanager
    def one_file(self) -> Iterator[None]:
        """If the file is refused half-way, none of its rows count."""
        with _disk_faults(), self._database:
            yield

    def add(self, events: list[Event], *, whole_attempt: bool) -> None:
        """Raises InvalidEvent if one is too large."""
        lines = b"\n".join(event.canonical() for event in events)
        self._database.execute("INSERT INTO rows VALUES (?, ?, ?)", (events[0].id, whole_attempt, lines))

    def events(self) -> Iterator[Event | Reject]:
        batch: dict[str, list[_Row]] = {}
        size_bytes = 0
        with _disk_faults():
            rows = self._database.execute("SELECT id, whole, events FROM rows ORDER BY id, rowid")
            for id, group in groupby(rows, key=lambda row: row[0]):
                distinct: dict[_Row, None] = {}
                for row in group:
                    if len(distinct) < _MAX_ROWS or row in distinct or self._is_many_passes(id):
                        distinct[row] = None
                    else:
                        cause = f"its id has more rows than the limit of {_MAX_ROWS:,}; is that column the id?"
                        yield self._context.reject(Record(row[2], f"the rows of {id}"), cause)
                batch[id] = list(distinct)
                size_bytes += sum(len(lines) for _, _, lines in distinct)
                if size_bytes >= _BYTES_PER_LOOKUP:
                    yield from self._of_batch(batch)
                    batch, size_bytes = {}, 0
        yield from self._of_batch(batch)

    def _is_many_passes(self, id: str) -> bool:
        return id.endswith(PASS_MARK) and self._context.options["kind"] == "loop"

    def _of_batch(self, batch: dict[str, list[_Row]]) -> Iterator[Event]:
        stored = self._context.stored(batch, kind=self._context.options["kind"])
        for id, group in batch.items():
            parsed = [[parse_event(line) for line in lines.split(b"\n")] for _, _, lines in group]
            known = [event for event in stored.get(id, []) if event.state]
            runs = _runs_of_rows(parsed, known) if all(whole for _, whole, _ in group) else _runs(parsed, known)
            if self._is_many_passes(id):
                yield from (e.model_copy(update={"id": id + rfc3339(run[0].time)}) for run in runs for e in run)
            else:
                yield from self._numbered(runs, known)

    def _numbered(self, runs: list[_Run], known: list[Event]) -> Iterator[Event]:
        """A run keeps the number that any of its events has in the store. The others take the next ones."""
        stored = set(map(id, known))
        highest = max((event.attempt for event in known), default=0)
        for run in runs:
            number = max((event.attempt for event in run if id(event) in stored), default=0)
            if not number:
                number = highest = highest + 1
                if known and run[0].time < known[0].time:
                    self._context.remark("numbered after a later one that was imported first", counting="attempt")
            steps: defaultdict[tuple[datetime, str | None], dict[str | None, int]] = defaultdict(dict)
            for event in run:
                if id(event) not in stored:
                    # Steps that share a time keep the order of their rows.
                    same_time = steps[event.time, event.state]
                    seq = same_time.setdefault(event.step, len(same_time))
                    yield event if (number, seq) == (1, 0) else event.model_copy(update={"attempt": number, "seq": seq})


@contextmanager
def _disk_faults() -> Iterator[None]:
    try:
        yield
    except sqlite3.OperationalError as error:
        raise LifecycleError(f"the table cannot be sorted in the temporary folder (TMPDIR): {error}") from None


def _order(event: Event) -> int:
    return _ORDER[event.state or ""]


def _runs(rows: list[_Run], known: list[Event]) -> list[_Run]:
    """Split a job's changes of state wherever, after an end, it queues or begins as it did the time before."""
    timeline = sorted([event for row in rows for event in row] + known, key=lambda event: (event.time, _order(event)))
    runs: list[_Run] = [[]]
    ended, reached = False, -1
    for _, group in groupby(timeline, key=lambda event: event.time):
        instant = list(group)
        if reached >= 0 and not ended and instant[-1].state in _ENDS:
            # The end and the retry share a time. What the open run has been through belongs to the retry.
            instant.sort(key=lambda event: _order(event) <= reached)
        for event in instant:
            if ended and event.state not in _ENDS and _order(event) <= max(_ORDER["queued"], _order(runs[-1][0])):
                runs.append([])
                ended, reached = False, -1
            runs[-1].append(event)
            ended, reached = ended or event.state in _ENDS, max(reached, _order(event))
    return runs


def _runs_of_rows(rows: list[_Run], known: list[Event]) -> list[_Run]:
    """Each row of a wide table is a run, or another snapshot of one if some time is the same and none differs."""
    stored: defaultdict[int, _Run] = defaultdict(list)
    for event in known:
        stored[event.attempt].append(event)
    runs: list[_Run] = []
    by_fact: defaultdict[tuple[str, datetime], list[tuple[_Run, dict[str, datetime]]]] = defaultdict(list)
    for row in [*stored.values(), *sorted(rows, key=lambda row: [event.time for event in row])]:
        facts = {"end" if event.state in _ENDS else event.state or "": event.time for event in row}
        candidates = (pair for fact in reversed(facts.items()) for pair in by_fact[fact][-10:])
        agreeing = (pair for pair in candidates if all(pair[1].get(state, at) == at for state, at in facts.items()))
        run, times = next(agreeing, ([], {}))
        if not run:
            runs.append(run)
        for fact in facts.items() - times.items():
            by_fact[fact].append((run, times))
        run += row
        times |= facts
    return runs
