"""A Table as text: for a terminal, or as JSON, CSV or Markdown. Users' text stays text in each."""

from __future__ import annotations

import csv
import io
import json
import re
import shutil
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Literal

import click

from lifecycle._base.message import Caveat
from lifecycle._base.table import Table, Unit
from lifecycle._base.text import clock, duration, printable, rfc3339

from .wording import with_flags

_BAR_CELLS = 10
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r", "\n")
_MARKDOWN = re.compile(r"[\\`*|<>\[\]&~]|(?<![^\W_])_|_(?![^\W_])")


def print_table(table: Table, format_: str) -> None:
    """The rows on standard output, the notes on standard error."""
    sys.stdout.write(render(table, format_))
    sys.stdout.flush()
    print_notes(table.notes)


def print_notes(notes: Sequence[str]) -> None:
    """On standard error. Routine notes are dim; caveats come last, where the eye is, and begin with "Warning"."""
    for note in sorted(notes, key=lambda note: isinstance(note, Caveat)):
        text = printable(with_flags(note))
        label = click.style("Warning:", fg="yellow", bold=True)
        click.echo(f"{label} {text}" if isinstance(note, Caveat) else click.style(text, dim=True), err=True)


def render(table: Table, format_: str) -> str:
    return {"table": _for_terminal, "json": _as_json, "csv": _as_csv, "markdown": _as_markdown}[format_](table)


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


def bar(share: float, cells: int = _BAR_CELLS) -> str:
    """A bar of exactly `cells` characters, filled to `share`."""
    if "utf" not in (sys.stdout.encoding or "").lower():
        return ("#" * round(min(max(share, 0), 1) * cells)).ljust(cells)
    full, eighths = divmod(round(min(max(share, 0), 1) * cells * 8), 8)
    return ("█" * full + ("", *"▏▎▍▌▋▊▉")[eighths]).ljust(cells)


def _numeric(table: Table) -> list[bool]:
    def is_number(value: Any) -> bool:
        return value is None or (isinstance(value, int | float) and not isinstance(value, bool))

    return [all(is_number(row[column]) for row in table.rows) for column in table.columns]


def _for_terminal(table: Table) -> str:
    """Never cuts a value, since half an id or a number misleads.

    On a narrow screen long text wraps, and then further columns go below, each part beside the columns that name a row.
    """
    from rich.cells import cell_len

    if not table.rows:
        return ""

    def cell(value: Any, unit: Unit | None) -> str:
        text = for_people(value, unit)
        return f"{text:>6} {bar(value if isinstance(value, int | float) else 0)}" if unit == "share" else text

    columns = []
    for name, numeric in zip(table.columns, _numeric(table), strict=True):
        unit = table.units.get(name)
        texts = [printable(name), *(cell(row[name], unit) for row in table.rows)]
        columns.append(_Column(texts, max(map(cell_len, texts)), numeric and unit != "share"))

    screen = shutil.get_terminal_size().columns if sys.stdout.isatty() else sys.maxsize
    for column in sorted(columns, key=lambda column: -column.width):
        longest_word = max((cell_len(word) for text in column.texts for word in text.split()), default=0)
        column.width -= max(0, min(_width(columns) - screen, column.width - max(30, longest_word)))
    keys: list[_Column] = []
    for column in columns:
        distinct = len(set(zip(*(key.texts[1:] for key in keys), strict=True))) == len(table.rows)
        if distinct or _width([*keys, column]) > screen / 2:
            break
        keys.append(column)
    parts = [list(keys)]
    for column in columns[len(keys) :]:
        if _width([*parts[-1], column]) > screen and len(parts[-1]) > len(keys):
            parts.append(list(keys))
        parts[-1].append(column)
    return "\n".join(map(_grid, parts))


@dataclass
class _Column:
    texts: list[str]
    """The header, then the cells."""
    width: int
    right: bool


def _width(columns: list[_Column]) -> int:
    return sum(column.width + 2 for column in columns) - 2


def _grid(columns: list[_Column]) -> str:
    from rich import box
    from rich.console import Console
    from rich.table import Table as Grid
    from rich.text import Text

    grid = Grid(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, 1, 0, 0), header_style="bold")
    for column in columns:
        justify: Literal["right", "left"] = "right" if column.right else "left"
        grid.add_column(Text(column.texts[0]), justify=justify, width=column.width, overflow="fold")
    for row in zip(*(column.texts[1:] for column in columns), strict=True):
        grid.add_row(*map(Text, row))
    console = Console(width=_width(columns) + len(columns) + 2, height=25, highlight=False)
    with console.capture() as captured:
        console.print(grid)
    return "".join(line.rstrip() + "\n" for line in captured.get().splitlines())


def _as_json(table: Table) -> str:
    return to_json([{column: row[column] for column in table.columns} for row in table.rows]) + "\n"


def _as_csv(table: Table) -> str:
    def cell(value: Any) -> Any:
        if isinstance(value, datetime):
            return rfc3339(value)
        if isinstance(value, bool | list | tuple | dict):
            return to_json(value, indent=None)
        if isinstance(value, str):
            # The apostrophe keeps a spreadsheet from running the text as a formula.
            lead = "'" if value.startswith(_FORMULA_STARTS) else ""
            return lead + "".join(
                part if part in "\t\r\n" else printable(part) for part in re.split("([\t\r\n])", value)
            )
        return value

    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow([cell(column) for column in table.columns])
    writer.writerows([cell(row[column]) for column in table.columns] for row in table.rows)
    return text.getvalue()


def _as_markdown(table: Table) -> str:
    def line(texts: list[str]) -> str:
        return "| " + " | ".join(_MARKDOWN.sub(r"\\\g<0>", text) for text in texts) + " |\n"

    rule = "|" + "|".join("--:" if numeric else "---" for numeric in _numeric(table)) + "|\n"
    rows = [line([for_people(row[column], table.units.get(column)) for column in table.columns]) for row in table.rows]
    return "".join([line([printable(column) for column in table.columns]), rule, *rows])
