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
# A comment, Markdown's fence, the count that psql, mysql and others print below a table, or a label of totals.
_REMARK = re.compile(r"# .*|```|\(?\d+ rows?\b.*|(?P<total>(grand )?totals?|sum):?", re.IGNORECASE)
_DATE = re.compile(r"\d[-/.]\w+[-/.]\d|\d{10}|[A-Za-z] \d")
_AS_TEXT = re.compile(r'^="([^"]*)"$')  # keeps a spreadsheet from reading 007 as a number


class Header(NamedTuple):
    names: list[str]
    delimiter: str


def column_key(name: str) -> str:
    """A column's name without case, spaces or punctuation: `Job ID`, `job_id` and `JobID` all give `jobid`."""
    return _NOT_A_LETTER.sub("", name).casefold() or name.strip()


def split_cells(line: str, delimiter: str) -> list[str]:
    """One line's cells, unquoted and stripped; [] if a quote is left open."""
    try:
        return _cells([line], delimiter) if '"' in line else [cell.strip() for cell in line.split(delimiter)]
    except csv.Error:
        return []


def _cells(lines: Iterable[str], delimiter: str) -> list[str]:
    """The first row's. Takes as many lines as it spans."""
    if len(delimiter) > 1:
        return [cell.strip() for cell in next(iter(lines)).split(delimiter)]
    padding = re.compile(f'" +(?={re.escape(delimiter)}|$)')
    tidy = (f"{line}\n" if '""' in line else padding.sub('"', line) + "\n" for line in lines)
    cells = next(csv.reader(tidy, delimiter=delimiter, skipinitialspace=True, strict=True))
    return [_AS_TEXT.sub(r"\1", cell) if cell[:1] == "=" else cell.strip() for cell in cells]


def find_header(head: str, known: Iterable[str], delimiter: str | None) -> Header | None:
    keys = {column_key(name) for name in known}
    best, most = None, 0
    for line in [line for line in head.split("\n") if line.strip()][:_MAX_TITLE_LINES]:
        for mark in (delimiter,) if delimiter else DELIMITERS:
            names = split_cells(line, mark)
            if (found := len(keys.intersection(map(column_key, names)))) > most:
                best, most = Header(names, mark), found
    return best


def rows(
    lines: Iterator[Record[str]], header: Header, quoted: bool, reject: Callable[[Record[Any], str], None]
) -> Iterator[Record[dict[str, str]]]:
    keys, names = [column_key(name) for name in header.names], set(filter(None, header.names))
    width = _width(keys)
    twice = {key for key, times in Counter(keys).items() if key and times > 1}
    for line in lines:
        if split_cells(line.value, header.delimiter) == header.names:
            break
    else:
        raise Refused("its header cannot be read: it mixes kinds of line ends, or is longer than 64 KiB")
    for line, cells in _split(lines, header.delimiter, quoted, reject):
        if _is_no_record(cells, width):
            continue
        if 2 * len(repeated := names.intersection(cells)) > len(names) and not any(map(_DATE.search, {*cells} - names)):
            # Files were joined, and their columns may be in another order.
            if missing := names - repeated:
                raise Refused(f"another table begins, with no column {min(missing)!r}; give each a file of its own")
            keys = [column_key(name) for name in cells]
            width = _width(keys)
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


def _width(keys: list[str]) -> int:
    return max(index for index, key in enumerate(keys) if key) + 1


def _is_no_record(cells: list[str], width: int) -> bool:
    """An empty row, a rule of dashes, a remark or a row of totals."""
    first = cells[0] if cells[0].strip("-=+") else next((cell for cell in cells if cell.strip("-=+")), "")
    if not (remark := _REMARK.fullmatch(first)):
        return not first
    stands_alone = remark["total"] or len(cells) < width or not any(cells[1:])
    return bool(stands_alone) and width > 1 and not any(_DATE.search(cell) for cell in cells if cell is not first)


def _split(
    lines: Iterator[Record[str]], delimiter: str, quoted: bool, reject: Callable[[Record[Any], str], None]
) -> Iterator[tuple[Record[str], list[str]]]:
    """A quoted cell may span lines. A quote that never closes costs only its own line."""
    again: deque[Record[str]] = deque()

    def following() -> Record[str] | None:
        return again.popleft() if again else next(lines, None)

    def texts(taken: list[Record[str]]) -> Iterator[str]:
        yield taken[0].value
        while len(taken) <= _MAX_LINES_IN_ROW and (line := following()):
            taken.append(line)
            yield line.value

    while line := following():
        if not quoted or '"' not in line.value:
            yield line, list(map(str.strip, line.value.split(delimiter)))
            continue
        taken = [line]
        try:
            cells = _cells(texts(taken), delimiter)
        except csv.Error as error:
            is_open = len(taken) > 1 or "unexpected end" in str(error)
            reject(line, "a quote is not closed" if is_open else f"the row cannot be split: {error}")
            again.extendleft(reversed(taken[1:]))
        else:
            yield Record(line.value, line.place, line.number, b"\n".join(each.data for each in taken)), cells
