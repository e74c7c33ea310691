"""A Table as text: for a terminal, or as JSON, CSV or Markdown. Users' text stays text in each."""

from __future__ import annotations

import csv
import dataclasses
import itertools
import json
import re
import sys
from collections.abc import Iterator, Sequence
from datetime import datetime
from types import SimpleNamespace
from typing import Any

import click

from lifecycle._base.message import Caveat, Param
from lifecycle._base.table import Table, Unit
from lifecycle._base.text import clock, current_zone, duration, in_zone, printable, rfc3339

from .wording import with_flags

MOST_ROWS = 1000
"""Of a table in the terminal, unless all are asked for."""

_BAR_CELLS = 10
_PIECES_A_WRITE = 500
_NESTED = (list, tuple, dict)
_AS_JSON = (bool, *_NESTED)
_WITHIN_LINES = re.compile("[^\t\r\n]+")
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r", "\n")
_MARKDOWN = re.compile(r"[\\`*|<>\[\]&~]|(?<![^\W_])_|_(?![^\W_])")


def print_table(table: Table, format_: str, *, all_rows: bool = False) -> None:
    """The rows on standard output, the notes on standard error. Only the format `table` is ever cut."""
    if format_ == "parquet":
        click.echo(as_bytes(table, format_), nl=False)
        print_notes(table.notes)
        return
    if format_ == "table" and not all_rows and len(table.rows) > MOST_ROWS:
        cut = cut_short(f"Only the first {MOST_ROWS:,} of {len(table.rows):,} rows are shown.")
        table = dataclasses.replace(table, rows=table.rows[:MOST_ROWS], notes=[*table.notes, cut])
    pieces = _FORMATS[format_](table)
    with in_zone(table.tz or current_zone()):
        while text := "".join(itertools.islice(pieces, _PIECES_A_WRITE)):
            sys.stdout.write(text)
    sys.stdout.flush()
    print_notes(table.notes)


def cut_short(what_is_shown: str) -> Caveat:
    return Caveat(f"{what_is_shown} For all, add ", Param("all_rows"), " or ", Param("format", "csv"), ".")


def print_notes(notes: Sequence[str]) -> None:
    """On standard error. Routine notes are dim; caveats come last, where the eye is, and begin with "Warning"."""
    for note in sorted(notes, key=lambda note: isinstance(note, Caveat)):
        text = printable(with_flags(note))
        label = click.style("Warning:", fg="yellow", bold=True)
        click.echo(f"{label} {text}" if isinstance(note, Caveat) else click.style(text, dim=True), err=True)


def render(table: Table, format_: str) -> str:
    with in_zone(table.tz or current_zone()):
        return "".join(_FORMATS[format_](table))


def as_bytes(table: Table, format_: str) -> bytes:
    """A file in any format, `parquet` too."""
    if format_ != "parquet":
        return render(table, format_).encode()
    from .columns import to_parquet

    return to_parquet(table)


def to_json(value: Any, indent: int | None = 2) -> str:
    """JSON with times in RFC 3339. It is ASCII, so no character in it can act on a terminal."""
    return json.dumps(value, default=rfc3339, indent=indent, allow_nan=False)


def for_people(value: Any, unit: Unit | None = None) -> str:
    """One cell as people read it. Unknown is a dash, never zero."""
    if value is None:
        return "-"
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, datetime):
        return clock(value)
    if isinstance(value, int | float):
        if unit == "seconds":
            return duration(value)
        if unit == "share":
            return f"{value:.1%}"
        if isinstance(value, int):
            return f"{value:,}" if abs(value) >= 10_000 else str(value)
        return f"{value:.3g}" if abs(value) < 1 else f"{value:,.2f}".rstrip("0").rstrip(".")
    if isinstance(value, list | tuple):
        return ", ".join(for_people(item, unit) for item in value)
    if isinstance(value, dict):
        return ", ".join(f"{printable(str(key))}={for_people(item, unit)}" for key, item in value.items())
    return printable(str(value))


def escape_markdown(text: str) -> str:
    return _MARKDOWN.sub(lambda mark: "\\" + mark[0], text)


def bar(share: float, cells: int = _BAR_CELLS) -> str:
    """A bar of exactly `cells` characters, filled to `share`."""
    if "utf" not in (sys.stdout.encoding or "").lower():
        return ("#" * round(min(max(share, 0), 1) * cells)).ljust(cells)
    full, eighths = divmod(round(min(max(share, 0), 1) * cells * 8), 8)
    return ("█" * full + ("", *"▏▎▍▌▋▊▉")[eighths]).ljust(cells)


def _is_numeric(table: Table, column: str) -> bool:
    return all(
        row[column] is None or (isinstance(row[column], int | float) and not isinstance(row[column], bool))
        for row in table.rows
    )


def _for_terminal(table: Table) -> Iterator[str]:
    from .grid import Column, grid_lines  # It imports rich, which no other format needs.

    def column(name: str) -> Column:
        unit = table.units.get(name)
        texts = (for_people(row[name], unit) for row in table.rows)
        if unit == "share":
            texts = (f"{text:>6} {bar(row[name] or 0)}" for text, row in zip(texts, table.rows, strict=True))
        return Column.of([printable(name), *texts], right=_is_numeric(table, name) and unit != "share")

    if table.rows:
        yield from grid_lines([column(name) for name in table.columns])


def _as_json(table: Table) -> Iterator[str]:
    """What `to_json` gives for the rows. Indenting is slow, so for a flat row the separator stands in for it."""
    flat = json.JSONEncoder(default=rfc3339, allow_nan=False, separators=(",\n    ", ": "))
    for number, row in enumerate(table.rows):
        values = {column: row[column] for column in table.columns}
        yield ",\n" if number else "[\n"
        if not any(isinstance(value, _NESTED) for value in values.values()):
            yield f"  {{\n    {flat.encode(values)[1:-1]}\n  }}"
        else:
            yield to_json([values])[2:-2]
    yield "\n]\n" if table.rows else "[]\n"


def _as_csv(table: Table) -> Iterator[str]:
    def cell(value: Any) -> Any:
        if isinstance(value, str):
            # The apostrophe keeps a spreadsheet from running the text as a formula.
            lead = "'" if value.startswith(_FORMULA_STARTS) else ""
            return lead + (value if value.isprintable() else _WITHIN_LINES.sub(lambda part: printable(part[0]), value))
        if isinstance(value, datetime):
            return rfc3339(value)
        return to_json(value, indent=None) if isinstance(value, _AS_JSON) else value

    # `writerow` returns what `write` does.
    writer = csv.writer(SimpleNamespace(write=str), lineterminator="\n")
    yield writer.writerow([cell(column) for column in table.columns])
    for row in table.rows:
        yield writer.writerow([cell(row[column]) for column in table.columns])


def _as_markdown(table: Table) -> Iterator[str]:
    def line(texts: list[str]) -> str:
        return "| " + " | ".join(map(escape_markdown, texts)) + " |\n"

    yield line([printable(column) for column in table.columns])
    yield "|" + "|".join("--:" if _is_numeric(table, column) else "---" for column in table.columns) + "|\n"
    for row in table.rows:
        yield line([for_people(row[column], table.units.get(column)) for column in table.columns])


_FORMATS = {"table": _for_terminal, "json": _as_json, "csv": _as_csv, "markdown": _as_markdown}
