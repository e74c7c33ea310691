"""Which of one id's rows and stored events tell of the same run of a job."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from itertools import groupby, zip_longest
from typing import NamedTuple

from lifecycle.events import Event

from .. import ENDS, MAX_SKEW, STATES, Context

_ORDER = {state: meaning.order for state, meaning in STATES["job"].items()}
_CANDIDATES = 10
_WIDER_ID = "If they are several, name all the id's columns, as in --column id=ID"

Times = dict[str, set[datetime]]


class Row(NamedTuple):
    events: list[Event]
    number: int | None
    """The attempt's, if the table states it."""
    file: int
    others: str
    """The cells of a wide table that are left out, each as `column=cell` and a NUL."""
    is_wide: bool


@dataclass
class Run:
    rows: list[Row] = field(default_factory=list)
    stored: list[Event] = field(default_factory=list)

    @property
    def events(self) -> list[Event]:
        return [*self.stored, *(event for row in self.rows for event in row.events)]

    @property
    def number(self) -> int | None:
        return self.stored[-1].attempt if self.stored else self.rows[0].number


def scope(events: Iterable[Event]) -> str:
    """The workflow run or build that a job belongs to, where the table says."""
    return next((event.attrs["run"] for event in events if event.attrs and "run" in event.attrs), "")


def of_changes(rows: list[Row], stored: list[list[Event]], context: Context) -> list[Run]:
    """For a long table. Rows that state different attempts or scopes are never one run."""
    scoped = all(scope(row.events) for row in rows)
    parts: defaultdict[tuple[str, int | None], list[Row]] = defaultdict(list)
    numbered = all(row.number for row in rows)
    for row in rows:
        parts[scope(row.events) if scoped else "", row.number if numbered else None].append(row)
    by_scope: defaultdict[str, list[Event]] = defaultdict(list)
    for events in stored:
        by_scope[scope(events) if scoped else ""] += events
    runs = []
    for (name, number), part in parts.items():
        # An earlier import may not have read the attempt's column.
        times = {(row.events[0].time, row.events[0].state) for row in part}
        near = by_scope[name] or by_scope[""]
        numbers = {event.attempt for event in near if (event.time, event.state) in times} or {number or 0}
        runs += _split(part, [event for event in near if number is None or event.attempt in numbers])
    for run in runs:
        ends = {row.events[0].time for row in run.rows if row.events[0].state in ENDS}
        if len(ends) > 1 and len({row.events[0].time for row in run.rows if row.events[0].state == "running"}) > 1:
            context.warn(f"starts twice and ends twice, but counts as one job. {_WIDER_ID}+COLUMN", counting="id")
    return [run for run in runs if run.rows]


def _split(rows: list[Row], stored: list[Event]) -> list[Run]:
    """A new run begins wherever, after an end, the job queues or begins as it did the time before."""
    timeline: list[tuple[Event, Row | None]] = [(event, row) for row in rows for event in row.events]
    timeline += [(event, None) for event in stored]
    timeline.sort(key=lambda pair: (pair[0].time, order(pair[0])))
    runs, ended, began, reached = [Run()], False, order(timeline[0][0]), -1
    for _, group in groupby(timeline, key=lambda pair: pair[0].time):
        instant = list(group)
        if reached >= 0 and not ended and instant[-1][0].state in ENDS:
            # The end and the retry share a time. What the open run has been through belongs to the retry.
            instant.sort(key=lambda pair: order(pair[0]) <= reached)
        for event, row in instant:
            if ended and event.state not in ENDS and order(event) <= max(_ORDER["queued"], began):
                runs.append(Run())
                ended, began, reached = False, order(event), -1
            if row:
                runs[-1].rows.append(row._replace(events=[event]))
            else:
                runs[-1].stored.append(event)
            ended, reached = ended or event.state in ENDS, max(reached, order(event))
    return runs


def of_attempts(rows: list[Row], stored: list[list[Event]], context: Context) -> list[Run]:
    """For a wide table. Each row is a run, or another snapshot of one."""
    runs: list[tuple[Run, Times]] = []
    index: defaultdict[tuple[str, object], list[tuple[Run, Times]]] = defaultdict(list)
    rows = sorted(rows, key=lambda row: ([event.time for event in row.events], _name(row.events)))
    for new in [*(Run(stored=events) for events in stored), *(Run([row]) for row in rows)]:
        times = _times(new.events)
        keys: list[tuple[str, object]] = [(name, time) for name in reversed(times) for time in times[name]]
        keys += [(scope(new.events), new.number)] if new.number else []
        candidates = (pair for key in keys for pair in index[key][-_CANDIDATES:] if new.rows)
        agreeing = (pair for pair in candidates if _agree(new, times, *pair))
        if same := min(agreeing, key=lambda pair: _name(pair[0].events) != _name(new.events), default=None):
            if same[0].rows:
                _doubt_sameness(new.rows[0], same[0].rows[-1], context)
            same[0].rows += new.rows
            for name in times:
                same[1].setdefault(name, set()).update(times[name])
        else:
            runs.append(same := (new, times))
        for key in keys:
            index[key].append(same)

    # A run that began at the same instant as one that is stored, and that no row tells of, is that one corrected.
    starts = {
        (scope(run.stored), start)
        for run, times in runs
        for start in times.get("running", ())
        if not run.rows and times.get("end") != {start}
    }
    kept = []
    for run, times in runs:
        if (
            run.rows
            and not run.stored
            and any((name, start) in starts for name in ("", scope(run.events)) for start in times.get("running", ()))
        ):
            said = "is stored with another end, which stands. To replace it, `lifecycle forget` the system first"
            context.warn(said, counting="row")
        elif run.rows:
            kept.append(run)
    return kept


def _name(events: list[Event]) -> str:
    return next((event.name for event in events if event.name), "")


def _doubt_sameness(new: Row, old: Row, context: Context) -> None:
    if new.file == old.file and new.others != old.others:
        pairs = zip_longest(new.others.split("\0"), old.others.split("\0"), fillvalue="")
        column = next(ours for ours, theirs in pairs if ours != theirs).partition("=")[0]
        said = f"has another row's id and times, so the two count as one job. {_WIDER_ID}+{column[:40]}"
        context.warn(said, counting="row")


def _times(events: list[Event]) -> Times:
    times: Times = {}
    for event in events:
        if not event.approximate:
            name = "end" if event.state in ENDS else "wait" if order(event) <= _ORDER["queued"] else event.state
            times.setdefault(name or "", set()).add(event.time)
    return times


def _agree(new: Run, new_times: Times, old: Run, old_times: Times) -> bool:
    """Whether no time differs. With one attempt number that is enough, even if a spreadsheet rounded them."""
    if len({scope(new.events), scope(old.stored or old.rows[0].events)} - {""}) > 1:
        return False
    names = {_name(row.events) for row in (*new.rows, *old.rows[-1:]) if row.file == new.rows[0].file}
    if len(names - {""}) > 1:
        return False  # between two files, a job may have been renamed
    within = MAX_SKEW if new.number and new.number == old.number else timedelta()
    both = new_times.keys() & old_times.keys()
    shared = {name for name in both if any(abs(a - b) <= within for a in new_times[name] for b in old_times[name])}
    if new.number and old.number and new.number != old.number and not (old.stored and "running" in shared):
        return False  # unless an earlier import did not read the attempt's column
    return both - shared <= ({"wait"} if "running" in shared else set())


def order(event: Event) -> int:
    return _ORDER[event.state or ""]
