"""From one row to its events."""

from __future__ import annotations

import re
from datetime import UTC, datetime, timedelta
from typing import Any

from lifecycle._base.text import parse_duration_s, rfc3339
from lifecycle.events import _ENDS, _STATES, Event
from lifecycle.fold import _MAX_SKEW

from .. import Context, Reject, column_key
from . import words
from .attempts import PASS_MARK
from .layout import Layout
from .words import Meaning

_COPIED = ("id", "reason", "name", "pool", "group_id", "host", "url", "parent")
_EMPTY = frozenset({"", "-", "null", "n/a", "#n/a", "nan", "\\n"})
_CLOCK = re.compile(r"(?:(\d{1,5})(?:-| days?,? ))?(\d{1,6}):([0-5]\d):([0-5]\d(?:\.\d+)?)", re.ASCII)
_MAX_REMEMBERED = 50_000
_MAX_DURATION_S = 2**31


class RowReader:
    def __init__(self, layout: Layout, context: Context) -> None:
        self._layout, self._context = layout, context
        self._kind: str = context.options["kind"]
        self._states = _STATES[self._kind]
        self._end = "completed" if "completed" in self._states else "stopped"
        self._meanings = words.meanings(context.options)
        self._constants = dict(context.options["set"])
        self._latest: dict[str, tuple[int, datetime]] = {}

    def events(self, row: dict[str, str]) -> list[Event]:
        """At least one. Raises ValueError: a row is taken whole or not at all."""
        cells = {field: row[key].replace("\xa0", " ") for field, key in self._layout.fields.items()} | self._constants
        cells = {field: cell for field, cell in cells.items() if cell.lower() not in _EMPTY}
        self._context.cluster(cells.get("cluster", ""))
        changes = self._wide(row, cells) if self._layout.wide else self._long(row, cells)
        if self._kind == "loop" and "id" not in cells:
            start = rfc3339(changes[0][1]) if self._layout.wide else ""
            cells["id"] = cells.get("name", "loop")[:900] + PASS_MARK + start
        described = self._described(row, cells)
        events = []
        for means, time in changes:
            ends = means.state in _ENDS
            step = None if ends or self._layout.wide else cells.get("step") or means.step
            outcome = self._outcome(cells) or means.outcome if ends else None
            event = self._context.event(state=means.state, time=time, step=step, outcome=outcome, **described)
            if isinstance(event, Reject):
                raise ValueError(event.cause)
            events.append(event)
        return events

    def _long(self, row: dict[str, str], cells: dict[str, str]) -> list[tuple[Meaning, datetime]]:
        means = self._meaning(cells.get("state", ""))
        order, entity = self._states[means.state].order, cells.get("id", "")
        # The entity's previous row tells which of the two it is, in the hour that a zone has twice.
        earlier_order, earlier = self._latest.get(entity, (order, None))
        time = self._time(row, self._layout.fields["time"], earlier if earlier_order < order else None)
        if time is None:
            raise ValueError("the time is unknown")
        if len(self._latest) > _MAX_REMEMBERED:
            self._latest.clear()
        self._latest[entity] = order, time
        return [(means, time)]

    def _wide(self, row: dict[str, str], cells: dict[str, str]) -> list[tuple[Meaning, datetime]]:
        times = self._times(row, cells)
        now = self._meaning(cells["state"]) if "state" in cells else None
        ends = [state for state in times if state in _ENDS]
        if now and now.state in _ENDS and not ends:
            raise ValueError(f"the state {cells['state']!r:.60} is an end, but the row has no time for it")
        changes = [(Meaning(state), time) for state, time in times.items() if state not in _ENDS]
        if now and now.state not in _ENDS:
            if ends:
                self._context.remark("the state is no end, so the end time was left out", counting="row")
            if now.state not in times:
                self._context.remark(
                    f"{now.state}, but with no time for it, so shown in the state before", counting="row"
                )
        elif ends:
            end = now or (self._meaning(cells["outcome"]) if "outcome" in cells else Meaning(ends[0]))
            end = end._replace(state="killed") if "killed" in ends else end
            gone = max(times[state] for state in ends)
            if any(time - gone > _MAX_SKEW for _, time in changes):
                raise ValueError("it ends before its other times")
            changes.append((end, gone))
        if not changes:
            raise ValueError("the row has no time")
        if "queued" in times and "running" in times and times["queued"] - times["running"] > _MAX_SKEW:
            raise ValueError("it starts before it is queued")
        return changes

    def _times(self, row: dict[str, str], cells: dict[str, str]) -> dict[str, datetime]:
        times: dict[str, datetime] = {}
        previous = None
        for state, key in self._layout.times.items():
            if time := self._time(row, key, previous):
                times[state] = previous = time
        # A duration stands in only for a column that the table lacks: beside an empty end it is the time so far.
        columns = self._layout.times.keys()
        if "duration" in cells and "running" in times and not columns & _ENDS:
            times[self._end] = times["running"] + _duration(cells["duration"])
        elif "duration" in cells and self._end in times and "running" not in columns:
            times["running"] = times[self._end] - _duration(cells["duration"])
        return times

    def _time(self, row: dict[str, str], key: str, after: datetime | None) -> datetime | None:
        try:
            return self._context.time(row[key], after=after, tz=UTC if key.endswith("utc") else None)
        except ValueError as error:
            raise ValueError(f"{self._layout.name(key)}: {error}") from None

    def _meaning(self, word: str) -> Meaning:
        if not word:
            raise ValueError("the state is empty")
        if (means := self._meanings.get(column_key(word))) is None:
            # Not in quotes, so that the summary lists each word.
            raise ValueError(f"unknown state {word:.60}; say what it means with --state WORD=STATE")
        return means

    def _outcome(self, cells: dict[str, str]) -> str | None:
        if "outcome" not in cells:
            return None
        means = self._meaning(cells["outcome"])
        return means.outcome or ("cancellation" if means.state == "killed" else None)

    def _described(self, row: dict[str, str], cells: dict[str, str]) -> dict[str, Any]:
        described: dict[str, Any] = {field: cells[field] for field in _COPIED if field in cells}
        if re.fullmatch(r"\d[.,]\d+E\+\d+", described.get("id", "")):
            raise ValueError(f"the id {cells['id']!r} was rounded by a spreadsheet; save that column as text")
        for field in ("attempt", "slots"):
            if field in cells:
                described[field] = _whole_number(field, cells[field])
        if "needs" in cells:
            described["needs"] = re.findall(r"""[^\s,;|\[\]"']+""", cells["needs"]) or None
        attrs = {name: row[key] for name, key in self._layout.attrs.items()} | {"cluster": cells.get("cluster")}
        return described | {"kind": self._kind, "attrs": attrs, "deadline": self._context.time(cells.get("deadline"))}


def _whole_number(field: str, text: str) -> int:
    digits = re.sub(r"(?<=\d)[ \u202f'](?=\d{3})", "", text)
    if re.fullmatch(r"\+?[1-9]\d{0,2}[.,]\d{3}", digits):
        raise ValueError(f"{field}: {text!r} is ambiguous: the mark may stand for thousands or decimals; leave it out")
    if re.fullmatch(r"\+?\d{1,10}([.,]\d{1,12})?([eE]\+?0?\d)?", digits):
        number = float(digits.replace(",", "."))
        if number.is_integer():
            return int(number)
    raise ValueError(f"{field}: {text!r:.60} is not a whole number")


def _duration(text: str) -> timedelta:
    if clock := _CLOCK.fullmatch(text):
        seconds = sum(
            float(part or 0) * unit_s for part, unit_s in zip(clock.groups(), (86400, 3600, 60, 1), strict=True)
        )
    elif re.fullmatch(r"[1-9]\d{0,2},\d{3}", text):
        raise ValueError(f"the duration {text!r} is ambiguous: its comma may mark thousands or decimals")
    else:
        seconds = parse_duration_s(text.replace(",", ".")[:80])
    if seconds > _MAX_DURATION_S:
        raise ValueError(f"the duration {text!r:.60} is out of range")
    return timedelta(seconds=seconds)
