"""Numbers as spreadsheets write them: 1,234.5, 1.234,5, 1 234,5 or 8.0."""

from __future__ import annotations

import math
import re
from collections.abc import Callable

from lifecycle._base.text import parse_duration_s

UNKNOWN = frozenset(["", *r"- -- unknown none (null) null nil n/a #n/a na nan <na> nat \n".split()])  # noqa: SIM905
_SPACED = re.compile(r"(?<=\d)[ '\u2019\xa0\u202f](?=\d{3}(?!\d))", re.ASCII)
_CLOCK = re.compile(r"(?:(\d{1,6})(?:-|\.| days?,? |d ))?(\d{1,6}):([0-5]\d):([0-5]\d(?:[.,]\d{1,9})?)", re.ASCII)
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


def read_number(value: object, decimal_mark: Callable[[], str | None]) -> float | None:
    """`decimal_mark` is asked only about a number that can be read in two ways."""
    text = str(value).strip()
    if text.isascii() and text.isdigit() and len(text) < 20:
        return int(text)
    if text.lower() in UNKNOWN:
        return None
    found = {".": value} if isinstance(value, float) else readings(text)
    if len(set(found.values())) > 1:
        if (mark := decimal_mark()) is None:
            raise ValueError(f"{text!r} is ambiguous: {found['.']:g} or {found[',']:g}; save it with no thousands mark")
        found = {mark: found[mark]}
    if not found or not math.isfinite(number := next(iter(found.values()))):
        raise ValueError(f"{text!r:.60} is not a number")
    return int(number) if number.is_integer() else number


def read_seconds(value: object, decimal_mark: Callable[[], str | None]) -> float | None:
    text = str(value).strip()
    if clock := _CLOCK.fullmatch(text):
        days, hours, minutes, seconds = (float(part.replace(",", ".")) for part in clock.groups("0"))
        return ((days * 24 + hours) * 60 + minutes) * 60 + seconds
    if re.fullmatch(r"\d+:\d\d", text):
        raise ValueError(f"{text!r:.60} may be hours or minutes; write it as h:mm:ss")
    if text[:1].isdigit() and text[-1:].isalpha():
        return parse_duration_s(text)
    return read_number(value, decimal_mark)
