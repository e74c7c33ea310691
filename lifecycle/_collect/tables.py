"""Delimited tables as spreadsheets and people save them."""

from __future__ import annotations

import csv
import re
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

from lifecycle._base.text import count

from .records import Record, Refused

DELIMITERS = (",", ";", "\t", "|")
_MAX_TITLE_LINES = 50
_MAX_LINES_IN_ROW = 100
_NOT_A_LETTER = re.compile(r"[\W_]+")


class Header(NamedTuple):
    names: list[str]
    delimiter: str


def column_key(name: str) -> str:
    """A column's name without case, spaces or punctuation: `Job ID`, `job_id` and `JobID` all give `jobid`."""
    return _NOT_A_LETTER.sub("", name).casefold() or name.strip()


def _cells(text: str, delimiter: str, quoted: bool = True) -> list[str]:
    """Raises csv.Error while a quote is open."""
    if quoted and '"' in text and len(delimiter) == 1:
        text = re.sub(f'" +(?={re.escape(delimiter)}|$)', '"', text) if text.count('""') == 0 else text
        cells = next(csv.reader([text], delimiter=delimiter, skipinitialspace=True, strict=True))
    else:
        cells = text.split(delimiter)
    return [cell.strip() for cell in cells]


def split_cells(line: str, delimiter: str) -> list[str]:
    """One line's cells, unquoted and stripped; [] if a quote is left open."""
    return _names(line, delimiter)


def _names(line: str, delimiter: str) -> list[str]:
    try:
        return _cells(line, delimiter)
    except csv.Error:
        return []


def find_header(head: str, known: Iterable[str], delimiter: str | None) -> Header | None:
    keys = {column_key(name) for name in known}
    best, most = None, 0
    for line in [line for line in head.split("\n") if line.strip()][:_MAX_TITLE_LINES]:
        for mark in (delimiter,) if delimiter else DELIMITERS:
            names = _names(line, mark)
            if (found := len(keys.intersection(map(column_key, names)))) > most:
                best, most = Header(names, mark), found
    return best


def rows(
    lines: Iterator[Record[str]], header: Header, quoted: bool, reject: Callable[[Record[Any], str], None]
) -> Iterator[Record[dict[str, str]]]:
    keys = [column_key(name) for name in header.names]
    width = max(index for index, key in enumerate(keys) if key) + 1
    twice = {key for key, times in Counter(keys).items() if key and times > 1}
    for line in lines:
        if _names(line.value, header.delimiter) == header.names:
            break
    else:
        raise Refused("its header cannot be read: it mixes kinds of line ends, or is longer than 64 KiB")
    for line, cells in _split(lines, header.delimiter, quoted, reject):
        if not any(cell.strip("-=+") for cell in cells) or cells[:width] == header.names[:width]:
            continue
        if len(cells) < width or any(cells[len(keys) :]):
            reject(line, f"the row has {count(len(cells), 'cell')} where the header has {width}")
            continue
        row = dict(zip(keys, cells, strict=False))
        if twice and (
            clash := [key for key, cell in zip(keys, cells, strict=False) if key in twice and row[key] != cell]
        ):
            reject(line, f"the header has the column {clash[0]!r} twice, and the row's two values differ")
            continue
        row.pop("", None)
        yield Record(row, line.place, line.number, line.raw)


def _split(
    lines: Iterator[Record[str]], delimiter: str, quoted: bool, reject: Callable[[Record[Any], str], None]
) -> Iterator[tuple[Record[str], list[str]]]:
    """A quoted cell may span lines. A quote that never closes costs only its own line."""
    ahead: deque[Record[str]] = deque()
    while line := ahead.popleft() if ahead else next(lines, None):
        joined, taken = line, 0
        while True:
            try:
                cells = _cells(joined.value, delimiter, quoted)
            except csv.Error as error:
                is_open = "unexpected end" in str(error) and taken < _MAX_LINES_IN_ROW
                if is_open and taken == len(ahead) and (following := next(lines, None)):
                    ahead.append(following)
                if not is_open or taken == len(ahead):
                    reject(line, "a quote is not closed" if is_open or taken else f"the row cannot be split: {error}")
                    break
                more, taken = ahead[taken], taken + 1
                joined = Record(
                    f"{joined.value}\n{more.value}", line.place, line.number, joined.data + b"\n" + more.data
                )
            else:
                for _ in range(taken):
                    ahead.popleft()
                yield joined, cells
                break
