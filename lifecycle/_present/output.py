"""A Table as text: for a terminal, or as JSON, CSV or Markdown. Users' text stays text in each."""

from __future__ import annotations

import csv
import io
import json
import re
import shutil
import sys
from collections.abc import Sequence
from datetime import datetime
from typing import Any, NamedTuple

import click

from lifecycle._base.message import Caveat
from lifecycle._base.table import Table, Unit
from lifecycle._base.text import clock, duration, printable, rfc3339

from .wording import with_flags

_BAR_CELLS = 10
_TEXT_CELLS = 30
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


def escape_markdown(text: str) -> str:
    return _MARKDOWN.sub(r"\\\g<0>", text)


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


class _Column(NamedTuple):
    texts: list[str]
    """The header, then the cells."""
    width: int
    least_width: int
    """Less than `width` for long text, which may wrap between words."""
    right: bool


def _column(table: Table, name: str) -> _Column:
    from rich.cells import cell_len

    unit = table.units.get(name)
    texts = [for_people(row[name], unit) for row in table.rows]
    if unit == "share":
        texts = [f"{text:>6} {bar(row[name] or 0)}" for text, row in zip(texts, table.rows, strict=True)]
    texts.insert(0, printable(name))
    width = max(map(cell_len, texts))
    least_width = width if width <= _TEXT_CELLS else max(_TEXT_CELLS, *map(cell_len, " ".join(texts).split(" ")))
    return _Column(texts, width, least_width, _is_numeric(table, name) and unit != "share")


def _least_width(columns: list[_Column]) -> int:
    return sum(column.least_width + 2 for column in columns) - 2


def _for_terminal(table: Table) -> str:
    """Never cuts a value, since half an id or a number misleads.

    Columns that do not fit the screen go below, each part beside the columns that tell the rows apart.
    """
    if not table.rows:
        return ""
    columns = [_column(table, name) for name in table.columns]
    screen = shutil.get_terminal_size().columns if sys.stdout.isatty() else sys.maxsize
    keys: list[_Column] = []
    for column in columns:
        distinct = len(set(zip(*(key.texts[1:] for key in keys), strict=True))) == len(table.rows)
        if distinct or _least_width([*keys, column]) > screen / 2:
            break
        keys.append(column)
    parts = [list(keys)]
    for column in columns[len(keys) :]:
        if _least_width([*parts[-1], column]) > screen and len(parts[-1]) > len(keys):
            parts.append(list(keys))
        parts[-1].append(column)
    return "\n".join(_grid(part, max(screen, _least_width(part))) for part in parts)


def _grid(columns: list[_Column], screen: int) -> str:
    from rich import box
    from rich.console import Console
    from rich.table import Table as Grid
    from rich.text import Text

    grid = Grid(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, 1, 0, 0), header_style="bold")
    for texts, width, least_width, right in columns:
        size: dict[str, Any] = {"min_width": least_width} if least_width < width else {"width": width, "no_wrap": True}
        grid.add_column(Text(texts[0]), justify="right" if right else "left", overflow="fold", **size)
    for row in zip(*(column.texts[1:] for column in columns), strict=True):
        grid.add_row(*map(Text, row))
    console = Console(width=screen, height=25, highlight=False)
    with console.capture() as captured:
        console.print(grid, crop=False)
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
        return "| " + " | ".join(map(escape_markdown, texts)) + " |\n"

    rule = "|" + "|".join("--:" if _is_numeric(table, column) else "---" for column in table.columns) + "|\n"
    rows = [line([for_people(row[column], table.units.get(column)) for column in table.columns]) for row in table.rows]
    return "".join([line([printable(column) for column in table.columns]), rule, *rows])
