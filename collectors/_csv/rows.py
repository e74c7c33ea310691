"""From one row to its events. A cell that cannot be read costs only what depends on it."""

from __future__ import annotations

import re
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from typing import Any

from lifecycle.events import Event

from .. import ENDS, MAX_SKEW, STATES, TIME_UNKNOWN, Context, Reject, column_key, rfc3339
from . import columns, words
from .attempts import NO_TIME, PASS_MARK
from .layout import EMPTY, Layout
from .words import Meaning

_COPIED = frozenset({"id", "reason", "name", "pool", "group_id", "host", "url", "parent"})
_NO_VALUE = EMPTY | {"na", "nat", "none"}  # but a pool may be called NA
_MAX_REMEMBERED = 50_000
_MAX_COUNT = 2**31 - 1

Cells = dict[str, str]
Fields = dict[str, Any]


class RowReader:
    def __init__(self, layout: Layout, context: Context) -> None:
        self._layout, self._context = layout, context
        self._kind: str = context.options["kind"]
        self._states = STATES[self._kind]
        self._end = "completed" if "completed" in self._states else "stopped"
        self._meanings = words.meanings(context.options)
        given = dict(context.options["set"])
        self._constants = {field: value for field, value in given.items() if value.lower() not in EMPTY}
        self._keys = layout.fields | layout.times
        self._names = {field: layout.name(keys) for field, keys in self._keys.items()}
        self._units_s = {field: columns.unit_s(self._names.get(field, "")) or 1 for field in ("duration", "wait")}
        self._zones = {field: columns.zone(name) for field, name in self._names.items()}
        self._borrow_day = {state for state in layout.times if layout.shares_day(state)}
        # Each field with its column, unless it joins several, and the cells that say nothing.
        self._columns = [
            (field, keys[0] * (len(keys) == 1), EMPTY if field in _COPIED else _NO_VALUE - self._meanings.keys())
            for field, keys in self._keys.items()
            if field not in given
        ]
        # pandas writes 17 as 17.0 in a column that has a gap.
        ids = [key for field in ("id", "needs", "parent", "group_id") for key in layout.fields.get(field, ())]
        self._floats = [key for key in (*ids, *layout.run) if layout.sample.has_only(key, r"\d+\.0")]
        self._first_attempt = 0 if layout.counts_from_zero else 1
        self._latest: dict[str, tuple[int, datetime]] = {}

    def events(self, row: dict[str, str]) -> tuple[list[Event], int | None]:
        """At least one event, and the attempt's number if the row states it. Raises ValueError."""
        if self._floats:
            row = row | {key: row[key].removesuffix(".0") for key in self._floats}
        cells = {
            field: cell
            for field, key, empty in self._columns
            if (cell := (row[key] if key else self._joined(row, field)).replace("\xa0", " ")).lower() not in empty
        }
        cells |= self._constants
        if "cluster" in cells:
            self._context.cluster(cells["cluster"])
        changes = self._wide(cells) if self._layout.wide else self._long(cells)
        if self._kind == "loop" and "id" not in cells:
            start = rfc3339(changes[0]["time"]) if self._layout.wide else ""
            cells["id"] = cells.get("name", "loop")[:900] + PASS_MARK + start
        described, number = self._described(row, cells), None
        if "attempt" in cells and (stated := self._cell(cells, "attempt", self._count)) is not None:
            number = described["attempt"] = stated + 1 - self._first_attempt or None
        events = []
        for change in changes:
            event = self._context.light_event(None, described | change)
            if isinstance(event, Reject):
                raise ValueError(event.cause)
            events.append(event)
        return events, number

    def _joined(self, row: dict[str, str], field: str) -> str:
        parts = [row[key] for key in self._keys[field]]
        if field != "time" and field not in self._states:
            return "/".join(parts)
        if field in self._borrow_day and parts[-1].lower() in _NO_VALUE:
            return ""
        return " ".join(part for part in parts if part.lower() not in _NO_VALUE)

    def _long(self, cells: Cells) -> list[Fields]:
        means = self._meaning(cells.get("state", ""))
        order, entity = self._states[means.state].order, cells.get("id", "")
        # The entity's previous row tells which of the two it is, in the hour that a zone has twice.
        earlier_order, earlier = self._latest.get(entity, (order, None))
        after = earlier if earlier_order < order else None
        if means.state in ENDS and self._end == "completed":
            time = self._cell(cells, "time", self._time, "time", after)
            result = self._cell(cells, "outcome", self._meaning)
            change: Fields = {"outcome": _outcome(result) or means.outcome}
            if time is None:
                return [{"time": NO_TIME, "state": means.state, "source": "csv", **change, **TIME_UNKNOWN}]
        elif (time := self._time(cells.get("time", ""), "time", after)) is None:
            raise ValueError("the time is unknown")
        else:
            change = {"outcome": means.outcome} if means.state in ENDS else {"step": cells.get("step") or means.step}
        if len(self._latest) > _MAX_REMEMBERED:
            self._latest.clear()
        self._latest[entity] = order, time
        return [{"time": time, "state": means.state, **change}]

    def _wide(self, cells: Cells) -> list[Fields]:
        now, result = self._cell(cells, "state", self._meaning), self._cell(cells, "outcome", self._meaning)
        times, odd = self._times(cells)
        said = now or (result if result and result.state in ENDS else None)
        ended = said.state in ENDS if said else bool((times.keys() | odd) & ENDS)
        # Beside an empty end, a duration is the time so far.
        if not said and "duration" in cells and not self._layout.times.keys() & ENDS:
            ended = "running" in times or "wait" in cells
        waiting = bool(said and self._states[said.state].rank == 0)
        ends = {state: times.pop(state) for state in ENDS & times.keys()}
        if ends and not ended:
            self._context.remark("the state is no end, so the end time was left out", counting="row")
        gone = max(ends.values(), default=None) if ended else None
        if not waiting and ("wait" in cells or "duration" in cells):
            gone = self._use_lengths(cells, times, gone, ended)
        self._drop_late_waits(times)

        if now and now.state == "blocked" and times.keys() == {"queued"}:
            times = {"blocked": times["queued"]}
        elif now and not ended and now.state not in times:
            self._context.remark(f"{now.state}, but with no time for it, so shown in the state before", counting="row")
        changes: list[Fields] = [{"time": times[state], "state": state} for state in self._states if state in times]
        if (
            "blocked" in times
            and "queued" in times
            and "blocked" not in self._layout.times
            and times["blocked"] < times["queued"]
        ):
            changes[0]["seq"] = 1  # it outlasts a `queued` that an earlier snapshot gave that time
        if not changes and not gone:
            raise ValueError("the row has no time that can be read")
        if ended:
            outcome = _outcome(result) or (said.outcome if said else None)
            end = {"state": "killed" if "killed" in ends else said.state if said else self._end, "outcome": outcome}
            end["reason"] = cells.get("reason") or (None if now else cells.get("state"))
            ran_unseen = "running" in odd or (outcome == "success" and "running" in self._layout.times)
            changes.append(end | self._end_time(times, gone, ran_unseen and "running" not in times))
        return changes

    def _times(self, cells: Cells) -> tuple[dict[str, datetime], set[str]]:
        """By state, and the states whose cell cannot be read."""
        times: dict[str, datetime] = {}
        odd: set[str] = set()
        before: datetime | None = None
        for state in self._layout.times:
            if state not in cells:
                continue
            time = self._context.cell(self._names[state], self._time_of, cells[state], state, before, odd)
            if time:
                times[state] = before = time
        return times, odd

    def _time_of(self, text: str, state: str, before: datetime | None, odd: set[str]) -> datetime | None:
        try:
            time = self._context.time(text, after=before, tz=self._zones[state])
        except ValueError:
            odd.add(state)
            raise
        if time and before and state in self._borrow_day and before - time > MAX_SKEW:
            self._context.remark("earlier in the day than the time before it, so read as the next day", counting="time")
            return (time.astimezone(self._zones[state] or self._context.tz) + timedelta(days=1)).astimezone(UTC)
        return time

    def _use_lengths(
        self, cells: Cells, times: dict[str, datetime], gone: datetime | None, ended: bool
    ) -> datetime | None:
        """A length stands in for a time that is missing, and is checked against those that are not. Gives the end."""
        context, queued = self._context, times.get("queued")
        wait = self._length(cells, "wait", needed=not (queued and "running" in times)) if self._kind == "job" else None
        duration = self._length(cells, "duration", needed=not (gone and "running" in times)) if ended else None
        if (
            "running" not in times
            and gone
            and duration is not None
            and (duration or "running" not in self._layout.times)
        ):
            times["running"] = gone - duration
        elif (
            "running" not in times
            and queued
            and wait is not None
            and ("running" in cells or "running" not in self._layout.times)
        ):
            times["running"] = queued + wait
        if not (started := times.get("running")):
            return gone

        if wait is not None and not queued:
            times["queued"] = started - wait
        elif wait is not None and queued:
            extra_s, within_s = (started - wait - queued).total_seconds(), max(2, self._units_s["wait"])
            if extra_s > within_s and not re.search("queue", self._keys["queued"][-1]):
                # The job existed for a while before it was allowed to run.
                times.setdefault("blocked", queued)
                times["queued"] = started - wait
                said = f"blocked until the wait in {self._names.get('wait')} began; --column wait= leaves that out"
                context.warn(said, counting="row")
            else:
                self._check("wait", wait, started - queued)
        if duration is not None and gone and not (queued and abs(gone - queued - duration) <= MAX_SKEW):
            self._check("duration", duration, gone - started)
        if duration is not None and (not gone or started - gone > MAX_SKEW):
            return started + duration
        return gone

    def _check(self, field: str, stated: timedelta, computed: timedelta) -> None:
        what, within_s = f"{self._names.get(field, field)} and the row's times", max(60, self._units_s[field])
        advice = "The times were used"
        self._context.cross_check(
            what, stated.total_seconds(), computed.total_seconds(), within=within_s, advice=advice
        )

    def _drop_late_waits(self, times: dict[str, datetime]) -> None:
        for state in ("blocked", "queued", "requested"):
            if state in times and "running" in times and times[state] - times["running"] > MAX_SKEW:
                self._context.warn(f"it starts before it is {state}, so that time was left out", counting="row")
                del times[state]

    def _end_time(self, times: dict[str, datetime], gone: datetime | None, ran_unseen: bool) -> Fields:
        last = max(filter(None, [*times.values(), gone]))
        if not gone:
            self._context.remark("ended, with no time for it, so its last stage has no length", counting="row")
        elif last - gone > MAX_SKEW:
            self._context.warn("it ends before its other times, so its last stage has no length", counting="row")
        elif ran_unseen and times:
            self._context.remark("ran, with no time for the start, so its wait has no length", counting="row")
        else:
            return {"time": gone}
        return {"time": last, "source": "csv", **TIME_UNKNOWN}

    def _cell(self, cells: Cells, field: str, read: Any, *more: Any) -> Any:
        return self._context.cell(self._names.get(field, field), read, cells[field], *more) if field in cells else None

    def _time(self, text: str, field: str, after: datetime | None = None) -> datetime | None:
        return self._context.time(text, after=after, tz=self._zones.get(field))

    def _length(self, cells: Cells, field: str, *, needed: bool) -> timedelta | None:
        def read(text: str) -> timedelta | None:
            if (seconds := self._context.seconds(text)) is None:
                return None
            seconds *= 1 if ":" in text or text[-1].isalpha() else self._units_s[field]
            if not 0 <= seconds <= _MAX_COUNT:
                raise ValueError(f"{text!r:.60} is out of range")
            return timedelta(seconds=seconds)

        length: timedelta | None = None
        if needed:
            length = self._cell(cells, field, read)
        elif field in cells:
            with suppress(ValueError):
                length = read(cells[field])
        return length

    def _count(self, text: str) -> int | None:
        if (number := self._context.whole_number(text)) is not None and number >= _MAX_COUNT:
            raise ValueError(f"{text!r:.60} is out of range")
        return number

    def _meaning(self, word: str) -> Meaning:
        if not word:
            raise ValueError("the state is empty")
        if (means := self._meanings.get(word) or self._meanings.get(column_key(word))) is None:
            # Not in quotes, so that the summary lists each word.
            raise ValueError(f"unknown state {word:.60}; say what it means with --state WORD=STATE")
        return means

    def _attr(self, name: str, key: str, text: str) -> str:
        """Those that answers compute with become plain numbers. A cell that is none, such as a list of nodes, stays."""
        if name in columns.ATTRS and text.lower() in EMPTY:
            return ""
        with suppress(ValueError):
            if name == "time_limit_s":
                return self._time_limit_s(key, text)
            if name in columns.COUNTED_ATTRS:
                return "" if (number := self._context.number(text)) is None else str(number)
        if name in ("gpus", "memory_mb"):
            self._context.warn(f"its {name} is not a plain number, so no answer counts it", counting="row")
        return "" if name == "time_limit_s" else text

    def _time_limit_s(self, key: str, text: str) -> str:
        """Raises ValueError for what is no length, such as UNLIMITED."""
        unit_s = 1 if ":" in text or text[-1].isalpha() else columns.limit_unit_s(key)
        if unit_s is None:
            said = "its time limit has no unit, and was left out; name the column time_limit_s or time_limit_min"
            self._context.remark(said, counting="row")
        limit_s = round((self._context.seconds(text) or 0) * (unit_s or 0))
        return str(limit_s) if limit_s > 0 else ""

    def _described(self, row: dict[str, str], cells: Cells) -> Fields:
        layout = self._layout
        described: Fields = {field: cells[field] for field in cells.keys() & _COPIED}
        described["system"], described["kind"] = self._context.system, self._kind
        if "E+" in cells.get("id", "") and re.fullmatch(r"\d[.,]\d+E\+\d+", cells["id"]):
            raise ValueError(f"the id {cells['id']!r} was rounded by a spreadsheet; save that column as text")
        if "needs" in cells:
            described["needs"] = re.findall(r"""[^\s,;|\[\]"']+""", cells["needs"]) or None
        if layout.attrs or layout.run or "cluster" in cells:
            attrs = {name: self._attr(name, key, row[key]) for name, key in layout.attrs.items()}
            attrs["cluster"] = cells.get("cluster", "")
            # Taskcluster's small `run_id` counts attempts, and Airflow's `map_index` is -1 where there is none.
            run = [row[key] for key in layout.run if not (key == "runid" and re.fullmatch(r"\d\d?", row[key]))]
            attrs.setdefault("run", "/".join(cell for cell in run if cell.lower() not in EMPTY and cell != "-1"))
            described["attrs"] = {name: value for name, value in attrs.items() if value} or None
        if "deadline" in cells:
            described["deadline"] = self._cell(cells, "deadline", self._time, "deadline")
        if "slots" in cells:
            described["slots"] = self._cell(cells, "slots", self._count)
        if "slots" in self._keys and described.get("slots") is None and layout.wide and self._kind == "job":
            self._context.remark(f"no number in {self._names['slots']}, so counted as 1 slot", counting="row")
        return described


def _outcome(result: Meaning | None) -> str | None:
    return result.outcome or ("cancellation" if result.state == "killed" else None) if result else None
