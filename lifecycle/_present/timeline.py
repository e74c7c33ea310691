"""A Timeline drawn for the terminal: a line per stage, and all of them on one time axis."""

from __future__ import annotations

import math
import shutil
import sys
from collections.abc import Iterator
from datetime import datetime
from typing import NamedTuple

from rich.cells import cell_len, set_cell_size
from rich.console import Console
from rich.text import Text

from lifecycle._ask.lookup import describe, listed
from lifecycle._ask.timeline import Timeline
from lifecycle._base.text import clock, count, current_zone, duration, printable
from lifecycle._base.vocabulary import END_UNKNOWN_FLAGS, FLAGS, TIME_UNKNOWN_NOTE
from lifecycle.events import Event
from lifecycle.fold import Attempt

from .colours import STAGE_COLOURS
from .output import MOST_ROWS, cut_short, for_people, print_notes
from .wording import measured_until

_MOST_NOTES = 30
# The least and the most.
_LABEL_CELLS = (14, 44)
_AXIS_CELLS = (24, 60)


class _Heading(Text):
    """Of an attempt, or of a job that it runs as."""


class _Row(NamedTuple):
    label: str
    start_time: datetime
    end_time: datetime
    length: str = ""
    stage: str = ""
    """Empty for an instant: a note or an end."""
    is_open: bool = False


def print_timeline(timeline: Timeline, *, all_rows: bool = False) -> None:
    """On standard output, in colour where that is a terminal. A long one loses its middle, unless `all_rows`."""
    console, parts = Console(highlight=False, soft_wrap=True), list(_parts(timeline))
    is_cut = not all_rows and len(parts) > MOST_ROWS
    for line in _lines(timeline, _ends(parts) if is_cut else parts):
        if console.color_system:
            with console.capture() as captured:
                console.print(line)
            sys.stdout.write(captured.get())
        else:
            sys.stdout.write(line.plain + "\n")
    sys.stdout.flush()
    if is_cut:
        print_notes([cut_short(f"Only the first and last {MOST_ROWS // 2} of {len(parts):,} lines are shown.")])


def timeline_lines(timeline: Timeline) -> Iterator[Text]:
    return _lines(timeline, list(_parts(timeline)))


def _ends(parts: list[Text | _Row]) -> list[Text | _Row]:
    """The last lines come under the heading of the attempt that they belong to."""
    half = MOST_ROWS // 2
    middle = parts[half:-half]
    heading = [part for part in middle if isinstance(part, _Heading) and isinstance(parts[-half], _Row)][-1:]
    gap = Text(f"  ... {count(len(middle), 'line')} left out", "dim")
    return [*parts[:half], gap, *heading, *parts[-half:]]


def _lines(timeline: Timeline, parts: list[Text | _Row]) -> Iterator[Text]:
    yield Text(describe(timeline.entity), "bold")
    if timeline.attempts:
        yield from (Text(f"  {name:<9}{value}") for name, value in _facts(timeline.attempts[-1], timeline.trace_id))
    rows = [part for part in parts if isinstance(part, _Row)]
    if not rows:
        return
    first, last = timeline.axis
    zone = current_zone()
    days = {time.astimezone(zone).date() for time in (first, *(row.start_time for row in rows))}
    time_format = "%H:%M:%S" if len(days) == 1 else "%Y-%m-%d %H:%M:%S"
    label_cells = min(max(_LABEL_CELLS[0], *(cell_len(row.label) for row in rows)), _LABEL_CELLS[1])
    length_cells = max(len(row.length) for row in rows)
    left_cells = label_cells + len(first.strftime(time_format)) + length_cells + 6
    cells = min(max(shutil.get_terminal_size((100, 25)).columns - left_cells - 2, _AXIS_CELLS[0]), _AXIS_CELLS[1])

    for part in parts:
        if isinstance(part, Text):
            yield part
            continue
        label = part.label
        if cell_len(label) > label_cells:
            yield Text(label)
            label = ""
        start = part.start_time.astimezone(zone)
        left = f"{set_cell_size(label, label_cells)}  {start:{time_format}}  {part.length:>{length_cells}}  "
        yield Text(left) + _bar(part, first, last, cells)
    length = duration((last - first).total_seconds())
    yield Text(f"from {clock(first)}".ljust(left_cells) + "|0" + f"{length}|".rjust(cells - 2, "."), "dim")


def _facts(attempt: Attempt, trace_id: str) -> list[tuple[str, str]]:
    facts = {
        "name": attempt.name,
        "pool": attempt.pool,
        "group": attempt.group_id,
        "slots": attempt.slots if attempt.slots != 1 else None,
        "parent": attempt.parent,
        "needs": listed(attempt.needs),
        "deadline": attempt.deadline,
        "attrs": attempt.attrs,
        "url": attempt.url,
        "trace": trace_id,
    }
    return [(name, for_people(value)) for name, value in facts.items() if value or value == 0]


def _parts(timeline: Timeline) -> Iterator[Text | _Row]:
    for attempt in timeline.attempts:
        yield Text()
        yield _Heading(f"attempt {attempt.attempt}: {_summary(timeline, attempt)}", "bold")
        if attempt.pool != timeline.attempts[-1].pool:
            yield Text(f"  in the pool {printable(attempt.pool) or '(none)'}")
        yield from _rows(timeline, attempt, "  ")
        if attempt.runs_as:
            job = describe((attempt.runs_as.system, "job", attempt.runs_as.id))
            carriers = timeline.carriers[attempt.attempt]
            if not carriers:
                number = f", attempt {attempt.runs_as.attempt}" if attempt.runs_as.attempt else ""
                yield Text(f"  runs as {job}{number}, of which nothing is known yet")
            for carrier in carriers:
                yield _Heading(f"  runs as {job}, attempt {carrier.attempt}: {_summary(timeline, carrier)}")
                yield from _rows(timeline, carrier, "    ")
    if notes := timeline.loose_notes:
        yield Text()
        yield from (_note_row(note, "  ") for note in notes[-_MOST_NOTES:])
        yield from _left_out(notes, "  ")


def _summary(timeline: Timeline, attempt: Attempt) -> str:
    if attempt.seconds is None:
        limit = timeline.limit(attempt)
        length = duration((limit.time - attempt.start_time).total_seconds())
        text = f"still {attempt.stages[-1].stage} after {length}{measured_until(limit.by, limit.time)}"
    else:
        text = attempt.state + (f" ({attempt.outcome})" if attempt.outcome else "")
        if attempt.stages:
            text += f" after {'at least ' if attempt.approximate else ''}{duration(attempt.seconds)}"
    text += f", on {attempt.host}" if attempt.host else ""
    return printable(text + (f": {attempt.reason}" if attempt.reason else ""))


def _rows(timeline: Timeline, attempt: Attempt, indent: str) -> Iterator[Text | _Row]:
    rows = []
    limit, untimed = timeline.limit(attempt), timeline.history(attempt).untimed_end(attempt)
    for stage in attempt.stages:
        end_time = stage.end_time or limit.time
        is_open = stage.end_time is None
        length = duration((end_time - stage.start_time).total_seconds())
        if is_open:
            length += " so far"
        elif untimed and stage is attempt.stages[-1]:
            length += " or more"
        label = indent + stage.stage + (f": {printable(stage.step)}" if stage.step else "")
        rows.append(_Row(label, stage.start_time, end_time, length, stage.stage, is_open))
    notes = [note for note in attempt.notes if not (note.state and note.note == TIME_UNKNOWN_NOTE)]
    rows += [_note_row(note, indent) for note in notes[-_MOST_NOTES:]]
    if attempt.end_time:
        label = indent + attempt.state + (", then or later" if attempt.approximate else "")
        rows.append(_Row(label, attempt.end_time, attempt.end_time))
    yield from sorted(rows, key=lambda row: row.start_time)
    yield from _left_out(notes, indent)
    for flag in attempt.flags:
        meaning = untimed if flag in END_UNKNOWN_FLAGS else FLAGS[flag]
        yield Text(printable(f"{indent}flag {flag}: {meaning}"))


def _left_out(notes: list[Event], indent: str) -> Iterator[Text]:
    if len(notes) > _MOST_NOTES:
        yield Text(f"{indent}and {count(len(notes) - _MOST_NOTES, 'earlier note')}, which --events lists")


def _note_row(note: Event, indent: str) -> _Row:
    value = "" if note.value is None else f" = {note.value}"
    reason = f": {note.reason}" if note.reason else ""
    until = f" until {note.attrs['until']}" if note.kind == "pool" and note.attrs and "until" in note.attrs else ""
    return _Row(printable(f"{indent}note {note.note}{value}{until}{reason}"), note.time, note.time)


def _bar(row: _Row, first: datetime, last: datetime, cells: int) -> Text:
    """A stage shorter than half a cell is a thin line, so that it neither vanishes nor looks long."""
    block, thin, instant = "█▏•" if "utf" in (sys.stdout.encoding or "").lower() else "#|*"
    scale = cells / ((last - first).total_seconds() or math.inf)
    start, end = (round((time - first).total_seconds() * scale) for time in (row.start_time, row.end_time))
    start = min(start, cells - 1)
    if not row.stage:
        return Text(" " * start + instant)
    short = (row.end_time - row.start_time).total_seconds() * scale < 0.5
    drawn = (thin if short else block * max(end - start, 1)) + (">" if row.is_open else "")
    return Text.assemble(" " * start, (drawn, STAGE_COLOURS[row.stage]))
