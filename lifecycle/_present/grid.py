"""Columns of text laid out for a terminal, a line at a time. rich's own table takes a millisecond for each row."""

from __future__ import annotations

import itertools
import shutil
import sys
from collections.abc import Iterator
from typing import NamedTuple, Self

from rich.cells import cell_len
from rich.console import Console

_TEXT_CELLS = 30
_GAP = "  "


class Column(NamedTuple):
    texts: list[str]
    """The header, then the cells."""
    width: int
    least_width: int
    """Less than `width` for long text, which may wrap between words."""
    right: bool

    @classmethod
    def of(cls, texts: list[str], *, right: bool) -> Self:
        width = max(map(_cells, texts))
        words = (word for text in texts for word in text.split(" "))
        return cls(texts, width, width if width <= _TEXT_CELLS else max(_TEXT_CELLS, max(map(_cells, words))), right)


def grid_lines(columns: list[Column]) -> Iterator[str]:
    """Never cuts a value, since half an id or a number misleads.

    Columns that do not fit the screen go below, each part beside the columns that tell the rows apart.
    """
    screen = shutil.get_terminal_size().columns if sys.stdout.isatty() else sys.maxsize
    for number, part in enumerate([columns] if _least_width(columns) <= screen else _parts(columns, screen)):
        if number:
            yield "\n"
        yield from _lines(part, _widths(part, screen))


def _cells(text: str) -> int:
    return len(text) if text.isascii() else cell_len(text)


def _least_width(columns: list[Column]) -> int:
    return sum(column.least_width + len(_GAP) for column in columns) - len(_GAP)


def _parts(columns: list[Column], screen: int) -> list[list[Column]]:
    keys: list[Column] = []
    for column in columns:
        distinct = len(set(zip(*(key.texts[1:] for key in keys), strict=True))) == len(column.texts) - 1
        if distinct or _least_width([*keys, column]) > screen / 2:
            break
        keys.append(column)
    parts = [list(keys)]
    for column in columns[len(keys) :]:
        if _least_width([*parts[-1], column]) > screen and len(parts[-1]) > len(keys):
            parts.append(list(keys))
        parts[-1].append(column)
    return parts


def _widths(columns: list[Column], screen: int) -> list[int]:
    """The room that is left goes to the columns of long text, in equal shares as far as they need it."""
    widths, room = [column.least_width for column in columns], max(screen - _least_width(columns), 0)
    needs = sorted((column.width - column.least_width, place) for place, column in enumerate(columns))
    for served, (need, place) in enumerate(needs):
        share = min(need, room // (len(needs) - served))
        widths[place] += share
        room -= share
    return widths


def _lines(columns: list[Column], widths: list[int]) -> Iterator[str]:
    rights = [column.right for column in columns]
    wraps = widths != [column.width for column in columns]

    def lines_of(row: tuple[str, ...]) -> Iterator[str]:
        for texts in itertools.zip_longest(*map(_wrapped, row, widths), fillvalue="") if wraps else [row]:
            yield _GAP.join(map(_padded, texts, widths, rights)).rstrip()

    rows, console = zip(*(column.texts for column in columns), strict=True), Console(highlight=False, soft_wrap=True)
    with console.capture() as header:
        console.print("\n".join(lines_of(next(rows))), style="bold", markup=False, emoji=False)
    yield header.get()
    yield ("-" if console.options.ascii_only else "─") * (sum(widths) + len(_GAP) * (len(widths) - 1)) + "\n"
    for row in rows:
        for line in lines_of(row):
            yield line + "\n"


def _padded(text: str, width: int, right: bool) -> str:
    padding = " " * (width - _cells(text))
    return padding + text if right else text + padding


def _wrapped(text: str, width: int) -> list[str]:
    """textwrap counts characters, and some take two cells."""
    if _cells(text) <= width:
        return [text]
    lines: list[list[str]] = []
    room = -1
    for word in text.split(" "):
        if _cells(word) > room:
            lines.append([])
            room = width
        lines[-1].append(word)
        room -= _cells(word) + 1
    return [" ".join(words) for words in lines]
