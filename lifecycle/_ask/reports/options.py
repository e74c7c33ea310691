"""The options that several reports share, and reading options and filters from text."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from datetime import UTC, datetime, tzinfo
from typing import Any

from lifecycle._base.errors import UsageError
from lifecycle._base.filters import Filters
from lifecycle._base.message import Param
from lifecycle._base.option import Option
from lifecycle._base.text import current_zone, in_zone, parse_duration_s, parse_time, parse_zone
from lifecycle._base.vocabulary import KINDS_WITH_ATTEMPTS, OUTCOMES, STAGES

from .buckets import Length, Months
from .model import Report, keyword

CALENDAR_KEYS = ("hour", "day", "week", "month", "weekday", "hour_of_day")
ATTEMPT_COLUMNS = (
    *("system", "pool", "name", "group_id", "host", "slots", "size", "attempt", "outcome", "reason"),
    *CALENDAR_KEYS,
)
FILTER_KEYS = ("system", "pool", "name", "group_id", "attr", "since", "until", "tz")


def time(text: str) -> datetime:
    return parse_time(text, datetime.now(UTC))


def one_of(*choices: str) -> Callable[[str], str]:
    def parse(text: str) -> str:
        if text not in choices:
            raise ValueError(f"{text!r} is not one of {', '.join(choices)}")
        return text

    return parse


def switch(text: str) -> bool:
    return one_of("true", "false", "1", "0", "")(text.lower()) not in ("false", "0")


def positive_int(text: str) -> int:
    if not re.fullmatch(r"[0-9]{1,9}", text) or int(text) == 0:
        raise ValueError(f"{text!r} is not a whole number from 1 to 999999999")
    return int(text)


def bucket_length(text: str) -> Length:
    if months := re.fullmatch(r"\s*([0-9]{1,12})\s*mo\s*", text):
        if not 1 <= int(months[1]) <= 1200:
            raise ValueError(f"{text!r} is not from 1mo to 1200mo")
        return Months(int(months[1]))
    length_s = parse_duration_s(text)
    if not 1 <= length_s <= 100 * 365 * 86400 or length_s % 1:
        raise ValueError(f"{text!r} is not a whole number of seconds from 1s to 100y")
    return int(length_s)


def price(text: str) -> float:
    try:
        value = float(text)
    except ValueError:
        value = math.nan
    if not 0 <= value < 1e12:
        raise ValueError(f"{text!r} is not a price such as 0.53")
    return value


def comma_list(text: str) -> list[str]:
    items = [item.strip() for item in text.split(",")]
    if not all(items):
        raise ValueError(f"{text!r} has an empty name in it")
    return items


def some_of(*choices: str) -> Callable[[str], list[str]]:
    return lambda text: [one_of(*choices)(item) for item in comma_list(text)]


def by(columns: Sequence[str], text: str = "Split by") -> Option:
    return names("by", f"{text} {', '.join(columns)} or a key of attrs; may be repeated", "KEY")


def names(name: str, text: str, metavar: str, parse: Callable[[str], list[str]] = comma_list) -> Option:
    return Option(name, text, metavar, (), parse, multiple=True)


def every(text: str) -> Option:
    return Option("every", f"{text}. Such as 15m, 1d, 1w or 1mo", "DURATION", 0, bucket_length)


def kind(default: str, *more: str) -> Option:
    kinds = (*KINDS_WITH_ATTEMPTS, *more)
    return Option("kind", f"{', '.join(kinds)}; by default {default or 'all'}", "KIND", default, one_of(*kinds))


def longer_than(text: str) -> Option:
    return Option("longer-than", f"{text}; by default 30m", "DURATION", 1800.0, parse_duration_s)


AT = Option("at", "Answer as it was then: a time, or 2h for two hours ago", "TIME", parse=time)
SORT = Option("sort", "Order the rows by this column, the largest first", "COLUMN")
LIMIT = Option("limit", "Only the first N rows", "N", parse=positive_int)
OUTCOME = names("outcome", f"Only the attempts that ended so: {', '.join(OUTCOMES)}", "OUTCOME", some_of(*OUTCOMES))
# Not split at commas, which a list of Slurm's nodes holds.
HOST = names("host", "Only the attempts on this host; may be repeated", "HOST", lambda text: [text])
STAGE = names("stage", "Only the rows of this stage, or total; may be repeated", "STAGE", some_of(*STAGES, "total"))
PRICE = Option("price", "What one slot costs for one hour", "NUMBER", parse=price)
MERGE_POOLS = Option("merge-pools", "Add the pools of each system up", default=False, parse=switch, flag=True)
STARTED = Option(
    "started", "Leave out the attempts that never got past waiting", default=False, parse=switch, flag=True
)


def with_shared_options(report: Report) -> Report:
    """Those of every report. One that takes its limit in its query keeps its own."""
    own = {option.name for option in report.options}
    return replace(report, options=(AT, *report.options, *(one for one in (SORT, LIMIT) if one.name not in own)))


def parse_options(report: Report, texts: Mapping[str, Sequence[str]]) -> dict[str, Any]:
    """The keywords for `run_report`, from texts under each option's `key`, and `tz`. Other keys are left alone."""
    values: dict[str, Any] = {}
    for option in report.options:
        with in_zone(_zone(texts)):
            parsed = [_parse(option.key, option.parse, text) for text in texts.get(option.key, ())]
        if parsed:
            values[keyword(option)] = [item for items in parsed for item in items] if option.multiple else parsed[-1]
    return values


def parse_filters(texts: Mapping[str, Sequence[str]]) -> Filters:
    """Filters, from texts under FILTER_KEYS. Other keys are left alone."""
    last = {key: texts[key][-1] if texts.get(key) else "" for key in FILTER_KEYS}
    attrs: dict[str, str] = {}
    for text in texts.get("attr", ()):
        key, equals, value = text.partition("=")
        if not key or not equals:
            raise UsageError(Param("attr"), f": {text!r} is not KEY=VALUE")
        if attrs.setdefault(key, value) != value:
            raise UsageError(Param("attr"), f": {key!r} is given two values, and nothing can have both")
    with in_zone(zone := _zone(texts)):
        since, until = (_parse(key, time, last[key]) if last[key] else None for key in ("since", "until"))
    return Filters(last["system"], last["pool"], last["name"], last["group_id"], attrs, since, until, zone)


def _zone(texts: Mapping[str, Sequence[str]]) -> tzinfo:
    text = texts["tz"][-1] if texts.get("tz") else ""
    zone: tzinfo = _parse("tz", parse_zone, text) if text else current_zone()
    return zone


def _parse(key: str, parse: Callable[[str], Any], text: str) -> Any:
    try:
        return parse(text)
    except ValueError as error:
        raise UsageError(Param(key), f": {error}") from None
