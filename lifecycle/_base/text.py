"""Times, durations and users' text, as people type and read them."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Iterator
from contextvars import ContextVar
from datetime import UTC, datetime, timedelta, timezone, tzinfo

_UNITS_S = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86400, "w": 604800, "y": 365 * 86400}
_PART = re.compile(r"(\d{1,12}(?:\.\d+)?)\s*(ms|[smhdwy])\s*")
# Control characters, line separators, lone surrogates, and the marks that reorder text on a screen.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_ZONE: ContextVar[tzinfo] = ContextVar("zone", default=UTC)


def parse_zone(text: str) -> tzinfo:
    """An IANA name, or an offset in quarters of an hour."""
    from zoneinfo import ZoneInfo  # Here, so that a scheduler that only emits does not load it.

    text = text.strip()
    if text.upper() in ("UTC", "Z"):
        return UTC
    if offset := re.fullmatch(r"(?:UTC|GMT)?([+-])(0?[0-9]|1[0-3]|14(?!:?[134]))(?::?(00|15|30|45))?", text):
        ahead = timedelta(hours=int(offset[2]), minutes=int(offset[3] or 0))
        return timezone(ahead if offset[1] == "+" else -ahead)
    # The other files among a machine's zones, such as localtime and posix/..., are unknown to ClickHouse.
    with contextlib.suppress(ValueError, KeyError, OSError):
        if text[:1].isupper():
            return ZoneInfo(text)
    raise ValueError(f"{text!r} is not a time zone such as UTC, Europe/Oslo or +02:00")


def current_zone() -> tzinfo:
    return _ZONE.get()


@contextlib.contextmanager
def in_zone(zone: tzinfo) -> Iterator[None]:
    """Within it, and in this thread or task alone, people's times are read and shown in this zone instead of UTC."""
    token = _ZONE.set(zone)
    try:
        yield
    finally:
        _ZONE.reset(token)


def parse_duration_s(text: str) -> float:
    """`90s`, `30m`, `1h30m`, `7d`; a bare number is seconds."""
    text = text.strip()
    if re.fullmatch(r"\d{1,12}(\.\d+)?", text):
        return float(text)
    if not text or _PART.sub("", text):
        raise ValueError(f"{text!r} is not a duration such as 90s, 30m, 1h30m or 7d")
    return sum(float(number) * _UNITS_S[unit] for number, unit in _PART.findall(text))


def parse_time(text: str, now: datetime) -> datetime:
    """An ISO 8601 date or time (in the current zone unless it has an offset), `now`, or a duration before `now`."""
    text = text.strip()
    try:
        if text == "now":
            time = now
        elif text and not _PART.sub("", text):
            time = now - timedelta(seconds=parse_duration_s(text))
        else:
            time = datetime.fromisoformat(text.removesuffix(" UTC").upper())
        zone = time.tzinfo or (UTC if text.endswith(" UTC") else current_zone())
        time = time.replace(tzinfo=zone).astimezone(UTC)
    except (ValueError, OverflowError):
        raise ValueError(f"{text!r} is not a time such as 2026-03-02, 2026-03-02T10:00:00Z or 7d (ago)") from None
    if not 1900 <= time.year < 2200:
        raise ValueError(f"{text!r} lies outside the years 1900 to 2199")
    return time


def duration(seconds: float) -> str:
    """`37m 12s`: the two largest units."""
    if seconds < 0:
        return f"-{duration(-seconds)}"
    if seconds == 0:
        return "0s"
    if seconds < 0.0005:
        return "<1ms"
    if seconds < 0.9995:
        return f"{seconds * 1000:.0f}ms"
    if seconds < 59.95:
        return f"{seconds:.1f}".removesuffix(".0") + "s"
    for large, small, limit in (("m", "s", 3600), ("h", "m", 86400), ("d", "h", None)):
        count = round(seconds / _UNITS_S[small])
        if limit is None or count * _UNITS_S[small] < limit:
            whole, rest = divmod(count, int(_UNITS_S[large] / _UNITS_S[small]))
            return f"{whole}{large} {rest}{small}" if rest else f"{whole}{large}"
    raise AssertionError


def exact_duration(seconds: float) -> str:
    """`30m` or `90.5s`, with nothing rounded, so that `parse_duration_s` reads it back."""
    return f"{seconds // 60:.0f}m" if seconds % 60 == 0 else f"{seconds:.6f}".rstrip("0").rstrip(".") + "s"


def rfc3339(time: datetime) -> str:
    return time.astimezone(UTC).isoformat().replace("+00:00", "Z")


def clock(time: datetime) -> str:
    """A time for people, to the second. It is in the current zone, and `parse_time` reads it back in any."""
    return time.astimezone(current_zone()).isoformat(" ", "seconds").replace("+00:00", "Z")


def count(number: int, noun: str, plural: str | None = None) -> str:
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def printable(text: str) -> str:
    """Text that cannot move a terminal's cursor or break a line: such characters show as escapes."""
    return _UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], text)
