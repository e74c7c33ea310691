"""What an import or a watcher has to say about its input, counted in little memory."""

from __future__ import annotations

from collections import Counter, defaultdict
from dataclasses import dataclass
from typing import Any, Literal

from lifecycle._base.text import count

from .records import Record

_MAX_REMARKS = 100

Level = Literal["note", "warning"]


@dataclass
class Remark:
    level: Level
    text: str
    counting: str | None
    example: str
    times: int = 0

    def __str__(self) -> str:
        text = f"{count(self.times, self.counting)}: {self.text}" if self.counting else self.text
        return f"{text} ({'first at ' * (self.times > 1)}{self.example})" if self.example else text


class Trouble:
    def __init__(self) -> None:
        self.remarks: dict[tuple[str | None, str], Remark] = {}
        self.good_cells: defaultdict[str, int] = defaultdict(int)
        self.odd_cells: Counter[str] = Counter()
        self._last_odd: dict[str, Record[Any] | None] = {}

    def odd(self, column: str, cause: str, record: Record[Any] | None) -> None:
        """A record counts once, however many of its events have the field."""
        if record is None or self._last_odd.get(column) is not record:
            self._last_odd[column] = record
            example = f"{record.origin}: {cause}" if record else cause
            self.add("warning", f"{column} could not be read; the rest was kept", "record", example[:500])

    def add(self, level: Level, text: str, counting: str | None = None, example: str = "", times: int = 1) -> None:
        """Notes cannot crowd out a warning."""
        key = counting, text
        if key not in self.remarks and len(self.remarks) < _MAX_REMARKS * (2 if level == "warning" else 1):
            self.remarks[key] = Remark(level, text, counting, example)
        if key in self.remarks:
            self.remarks[key].times += times

    def count_afresh(self) -> None:
        for remark in self.remarks.values():
            remark.times = 0
        self.good_cells.clear()
        self.odd_cells.clear()

    def take(self, later: Trouble) -> None:
        """Add what was said about later records."""
        for remark in later.remarks.values():
            if remark.times:
                self.add(remark.level, remark.text, remark.counting, remark.example, remark.times)
        for column, cells in later.good_cells.items():
            self.good_cells[column] += cells
        self.odd_cells.update(later.odd_cells)

    def said(self, level: Level) -> list[str]:
        return [str(remark) for remark in self.remarks.values() if remark.level == level]

    def unreadable_columns(self) -> list[str]:
        """Those in which odd cells are the rule, so that the file was not understood."""
        return [column for column, odd in self.odd_cells.items() if odd > max(1, self.good_cells[column])]
