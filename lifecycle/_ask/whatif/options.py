"""The options of `what-if`, for the command line, the HTTP API and Python alike."""

from __future__ import annotations

import math
import re
from collections.abc import Callable
from typing import TypeVar

from lifecycle._ask.reports import REPORTS, Report
from lifecycle._ask.reports.options import AT, comma_list
from lifecycle._base.option import Option
from lifecycle._base.text import parse_duration_s

from .scenario import Target

_Value = TypeVar("_Value")
_MOST_WORKERS = 100_000
_LONGEST_BOOT_S = 86400


def _whole(least: int, most: int) -> Callable[[str], int]:
    def parse(text: str) -> int:
        if not re.fullmatch(r"[0-9]{1,9}", text) or not least <= int(text) <= most:
            raise ValueError(f"{text!r} is not a whole number from {least} to {most}")
        return int(text)

    return parse


def _size(text: str) -> int:
    if re.fullmatch(r"0[0-9]{2}", text):
        raise ValueError("a comma separates sizes, so write a thousand as 1000")
    return _whole(1, 999_999_999)(text)


def _boot_time_s(text: str) -> float:
    if (seconds := parse_duration_s(text)) > _LONGEST_BOOT_S:
        raise ValueError(f"{text!r} is longer than a day")
    return seconds


def _load(text: str) -> float:
    try:
        load = float(text)
    except ValueError:
        load = math.nan
    if not 0.1 <= load <= 10:
        raise ValueError(f"{text!r} is not a factor from 0.1 to 10, such as 1.3 for 30% more jobs")
    return load


def _target(text: str) -> Target:
    figure, equals, wait = text.partition("=")
    if not equals or figure.strip() not in ("mean", "p90"):
        raise ValueError(f"{text!r} is not a target such as p90=5m or mean=90s")
    return Target(figure.strip(), parse_duration_s(wait))


def _values(name: str, text: str, metavar: str, parse: Callable[[str], _Value]) -> Option:
    return Option(name, text, metavar, (), lambda given: [parse(one) for one in comma_list(given)], multiple=True)


_OPTIONS = (
    _values("max-slots", "The pool's size; several as 600,700,800", "N", _size),
    _values("boot-time", "The median time from a worker's request until it runs", "DURATION", _boot_time_s),
    _values("warm", "Never have fewer workers than this, busy or idle", "N", _whole(0, _MOST_WORKERS)),
    _values("spare", "Keep this many idle workers on top of the busy ones", "N", _whole(0, _MOST_WORKERS)),
    _values("load", "This many times the recorded jobs, such as 1.3", "FACTOR", _load),
    Option("target", "Find the smallest size that meets p90=5m or mean=90s", "FIGURE=WAIT", parse=_target),
    next(option for option in REPORTS["idle"].options if option.name == "price"),
    AT,
)
WHAT_IF = Report("what-if", "What would the wait be with another size, boot time or load?", options=_OPTIONS)
"""Declared like a report, so that its flags and its route follow from this. It has no query of its own."""
