"""Signs in a table's first rows that its columns were only half understood."""

from __future__ import annotations

from datetime import datetime, timedelta

from .. import ENDS, STATES, Context, Refused, column_key
from . import columns
from .layout import Layout, listed

_Times = dict[str, datetime]


def check(layout: Layout, context: Context) -> None:
    """Raises Refused where the answers would be wrong, and warns where they may be."""
    named = {field for field, _ in context.options["column"]}
    if zones := [name for name in layout.unused if column_key(name) in ("tz", "timezone") and not context.tz_given]:
        context.warn(f"The column {zones[0]} is not read. If times with no offset are in that zone, give --tz.")
    if not layout.wide:
        return
    rows = [_times(layout, row) for row in layout.sample.rows]
    if not named & ENDS and "duration" not in layout.fields:
        _check_ends(layout, rows, context)
    if "queued" in layout.times and not {"running", "duration", "wait"} & {*layout.times, *layout.fields}:
        starts = {
            name: None
            for read, unused in rows
            for name, time in unused.items()
            if any(read.get("queued", time) < time < read[end] for end in ENDS & read.keys())
        }
        if starts and "running" not in named:
            raise Refused(_missing("starts", "running", list(starts)))
        context.warn("No column has the start, so all of a job's time counts as queued; see --column running=")
    has_wait = {"queued", "blocked", "wait"} & {*layout.times, *layout.fields, *named}
    if context.options["kind"] == "job" and not has_wait:
        earlier = {name: None for read, unused in rows for name in unused if unused[name] < min(read.values())}
        if earlier:
            context.warn(f"No job has a wait. If it begins at {listed(list(earlier))}, add --column queued=COLUMN.")
    in_ms = any(layout.sample.has_only(keys[0], r"0|\d{13}") for keys in layout.times.values())
    if in_ms and "duration" in layout.fields and not layout.times.keys() & ENDS:
        name = layout.name(layout.fields["duration"])
        if columns.unit_s(name) is None and layout.sample.has_only(column_key(name), r"\d+"):
            context.warn(f"{name} was read as seconds, though the times are in ms. If it is too, call it duration_ms.")


def _check_ends(layout: Layout, rows: list[tuple[_Times, _Times]], context: Context) -> None:
    end = "completed" if "completed" in STATES[context.options["kind"]] else "stopped"
    has_state = bool({"state", "outcome"} & {*layout.fields, *dict(context.options["set"])})
    if not layout.times.keys() & ENDS:
        if ends := {name: None for _, unused in rows for name in unused}:
            if end == "completed":
                raise Refused(_missing("ends", end, list(ends)))
            context.warn(f"Nothing in the table stops: {_missing('ends', end, list(ends))}")
        elif end == "completed" and not has_state:
            raise Refused(
                f"nothing says whether its jobs have ended; its columns are {listed(layout.header)}. Name one with "
                "--column completed=, duration= or state=COLUMN. If all have ended, add --set state=completed; "
                "if none has, --column completed="
            )
    elif end == "completed" and not has_state:
        beside_an_end = {name for read, unused in rows if end in read for name in unused}
        for read, unused in rows:
            later = [name for name in unused.keys() - beside_an_end if unused[name] > max(read.values())]
            if later and not read.keys() & ENDS:
                own = layout.name(layout.times[end]) if end in layout.times else ""
                raise Refused(
                    f"a row has no end, but a later time in {min(later)}. If that is its end, add "
                    f"--column {end}={own}{'+' * bool(own)}{min(later)}; if not, --column {end}={own}"
                )


def _missing(what: str, state: str, names: list[str]) -> str:
    return (
        f"it has no column of {what}, but times in {listed(names)}. "
        f"Name the {what[:-1]} with --column {state}=COLUMN, or say that there is none with --column {state}="
    )


def _times(layout: Layout, row: dict[str, str]) -> tuple[_Times, _Times]:
    """Those that are read, by state, and those that are left out, by column."""
    cells = {state: " ".join(row[key] for key in keys) for state, keys in layout.times.items()}
    read = {state: time for state, cell in cells.items() if (time := layout.sample.time(cell))}
    unused = {}
    for name in layout.unused if read else ():
        cell = row[column_key(name)]
        # A number that happens to read as a Unix time lies far from the row's other times.
        if (time := layout.sample.time(cell)) and not (
            cell.isdigit() and abs(time - min(read.values())) > timedelta(days=366)
        ):
            unused[name] = time
    return read, unused
