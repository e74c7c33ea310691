"""Numbers as spreadsheets write them: 1,234.5, 1.234,5, 1 234,5 or 8.0."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from datetime import timedelta
from functools import cache
from itertools import islice

from pydantic import TypeAdapter, ValidationError

from lifecycle._base.text import parse_duration_s

from .tables import split_cells
from .trouble import Trouble

UNKNOWN = frozenset(["", *r"- -- unknown none (null) null nil n/a #n/a na nan <na> nat \n".split()])  # noqa: SIM905
_ENOUGH = 100
_SPACED = re.compile(r"(?<=\d)[ '\u2019\xa0\u202f](?=\d{3}(?!\d))", re.ASCII)
_CLOCK = re.compile(r"(?:(\d{1,6})(?:-|\.| days?,? |d ))?(\d{1,6}):([0-5]\d):([0-5]\d(?:[.,]\d{1,9})?)", re.ASCII)
_UNIT_WORD = re.compile(r"(?<=\d) ?(day|hour|hr|minute|min|second|sec)s?\b,?", re.IGNORECASE)
# By decimal mark. Indians group digits in twos above the thousands.
_FORMS = {
    mark: re.compile(
        rf"[+-]?(\d*|[1-9]\d{{0,2}}([{other}]\d\d\d?)*[{other}]\d{{3}})([{mark}]\d*)?([eE][+-]?\d+)?", re.ASCII
    )
    for mark, other in (".,", ",.")
}


def readings(text: str) -> dict[str, float]:
    """The number's value, by each decimal mark with which it can be read."""
    text = _SPACED.sub("", text)
    if len(text) > 40 or not re.match(r"[+-]?[.,]?\d", text, re.ASCII):
        return {}
    return {
        mark: float(text.replace(other, "").replace(mark, "."))
        for mark, other in (".,", ",.")
        if _FORMS[mark].fullmatch(text)
    }


@cache
def _iso_length() -> TypeAdapter[timedelta]:
    return TypeAdapter(timedelta)


class NumberReader:
    def __init__(self, trouble: Trouble) -> None:
        self._trouble = trouble
        self.next_file(tuple, "")

    def next_file(self, look_ahead: Callable[[], Iterable[str]], delimiter: str) -> None:
        self._look_ahead, self._delimiter = look_ahead, delimiter
        self._marks: set[str] | None = None

    def number(self, value: object, *, whole: bool = False) -> float | None:
        text = str(value).strip()
        if text.isascii() and text.isdigit() and len(text) < 20:
            return int(text)
        if text.lower() in UNKNOWN:
            return None
        found = {".": value} if isinstance(value, float) else readings(text)
        numbers = {mark: number for mark, number in found.items() if math.isfinite(number)}
        if whole:
            numbers = {mark: number for mark, number in numbers.items() if number.is_integer() and number >= 0}
        if not numbers:
            raise ValueError(f"{text!r:.60} is not a {'whole number of 0 or more' if whole else 'number'}")
        number = numbers[self._mark_of(text, numbers)] if len(set(numbers.values())) > 1 else max(numbers.values())
        return int(number) if number.is_integer() else number

    def seconds(self, value: object) -> float | None:
        text = str(value).strip()
        if clock := _CLOCK.fullmatch(text):
            days, hours, minutes, seconds = clock.groups("0")
            return ((int(days) * 24 + int(hours)) * 60 + int(minutes)) * 60 + float(seconds.replace(",", "."))
        if re.fullmatch(r"\d+:\d\d", text):
            raise ValueError(f"{text!r:.60} may be hours or minutes; write it as h:mm:ss")
        if re.match(r"PT?\d", text):
            with suppress(ValidationError):
                return _iso_length().validate_python(text).total_seconds()
        if text[:1].isdigit() and text[-1:].isalpha():
            return parse_duration_s(_UNIT_WORD.sub(lambda word: word[1][0].lower(), text))
        return self.number(value)

    def _mark_of(self, text: str, numbers: dict[str, float]) -> str:
        """The decimal mark of a number such as 3.725, from the file's numbers that can be read in only one way."""
        if self._marks is None:
            cells = (cell for line in self._look_ahead() for cell in self._cells(line) if "." in cell or "," in cell)
            self._marks = set(islice((min(found) for cell in cells if len(found := readings(cell)) == 1), _ENOUGH))
        if self._marks == {","}:
            self._trouble.add("note", "Other numbers have decimal commas, so 1.234 was read as 1234.")
        if len(self._marks) == 1:
            return min(self._marks)
        if "," in text or (self._marks and self._delimiter != ","):
            either = " or ".join(f"{number:g}" for number in sorted(numbers.values()))
            raise ValueError(f"{text!r} is ambiguous: {either}. Save numbers with a decimal point and no other mark")
        if self._delimiter == ";":
            self._trouble.add("warning", "A full stop, as in 1.234, was read as a decimal point, not as thousands.")
        return "."

    def _cells(self, line: str) -> list[str]:
        return split_cells(line, self._delimiter) if self._delimiter else re.split(r'[\s;|"]+', line)
