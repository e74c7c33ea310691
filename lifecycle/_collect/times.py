"""Times as schedulers and spreadsheets write them. Nothing is guessed in silence."""

from __future__ import annotations

import contextlib
import re
import warnings
from collections.abc import Callable, Iterable
from datetime import UTC, date, datetime, timedelta, tzinfo
from decimal import Decimal
from functools import lru_cache, partial
from zoneinfo import ZoneInfo

from .numbers import UNKNOWN
from .records import Refused

DATE_ORDERS = ("dmy", "mdy", "ymd")
_UNKNOWN_DAYS = (
    *("1970-01-01", "1969-12-31", "2106-02-06", "2106-02-07"),  # zero and 2^32 - 2 seconds, in any zone
    *("0001-01-01", "0000-00-00", "1899-12-30", "1900-01-01", "9999-12-31"),  # "none" in databases and spreadsheets
)
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_FIRST_S, _LAST_S = 365 * 86400, 4102444800  # 1971 to 2099
_ISO = re.compile(r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d(:\d\d([.,]\d+)?)?(Z|[+-]\d\d(:?\d\d)?)?", re.ASCII)
_NUMBER = re.compile(r"-?\d{1,20}([.,]\d{1,20})?", re.ASCII)
_ROUNDED = re.compile(r"\d[.,]\d{1,8}[eE]\+?\d\d?", re.ASCII)
_GROUPED = re.compile(r"\d{1,3}([,. '\u2019\xa0\u202f])\d{3}(\1\d{3}){1,5}", re.ASCII)
_COMPACT = re.compile(r"(19|20)\d{6}(T?\d{4}|T?\d{6})(Z|[+-]\d\d(:?\d\d)?)?", re.ASCII)
_NUMERIC_DATE = re.compile(r"(?<![\d:.])(\d{1,4})([-/.]) ?(\d{1,2})\2 ?(\d{1,4})(?![\d:])\.?", re.ASCII)
_CLOCK = re.compile(r"\d:\d\d", re.ASCII)
_DOTTED_CLOCK = re.compile(r"(?<=\d )\d\d?\.\d\d(\.\d\d)?$", re.ASCII)  # as in Finland and Denmark
# dateutil reads GMT+2 as POSIX does, two hours behind. People mean ahead.
_NAMED_OFFSET = re.compile(r"(?:UTC|GMT) ?(?=[+-]\d)")
_DEFAULTS = (datetime(2000, 1, 1), datetime(2004, 3, 3))  # noqa: DTZ001


def find_zone(name: str | None) -> tzinfo:
    """A zone by its IANA name or offset; the local one for None. Raises ValueError."""
    if name is None or name.lower() == "local":
        return _local_zone()
    if name.upper() in ("UTC", "Z"):
        return UTC
    with contextlib.suppress(ValueError, KeyError, OSError):
        offset = re.fullmatch(r"(?:UTC|GMT)?([+-]\d\d(?::?\d\d)?)", name)
        zone = datetime.fromisoformat(f"2000-01-01T00:00{offset[1]}").tzinfo if offset else ZoneInfo(name)
        if zone is not None:
            return zone
    raise ValueError(f"{name!r} is not a time zone such as UTC, Europe/Oslo or +02:00")


def _local_zone() -> tzinfo:
    import tzlocal
    from dateutil import tz

    with warnings.catch_warnings(), contextlib.suppress(ValueError, LookupError, OSError):
        warnings.simplefilter("ignore")
        return tzlocal.reload_localzone()
    return tz.tzlocal()  # TZ holds a POSIX rule, which only the C library reads


class TimeReader:
    def __init__(self, zone: tzinfo, date_order: str | None, remark: Callable[..., None]) -> None:
        if date_order not in (None, *DATE_ORDERS):
            raise ValueError(f"{date_order!r} is not one of {', '.join(DATE_ORDERS)}")
        self.zone = zone
        self.used_zone = False
        self._given_order = date_order
        self._seen_order: str | None = None
        self._look_ahead: Callable[[], Iterable[str]] = tuple
        self._remark = remark
        self._steady_day = lru_cache(maxsize=1024)(partial(_steady_day, zone))

    @property
    def zone_name(self) -> str:
        return str(self.zone) if isinstance(self.zone, ZoneInfo) else datetime.now(self.zone).tzname() or "local time"

    def next_file(self, look_ahead: Callable[[], Iterable[str]] = tuple) -> None:
        """One file's order of day and month says nothing about the next one's. `look_ahead` gives its lines."""
        self._seen_order, self._look_ahead = None, look_ahead

    def read(
        self, value: object, after: datetime | None, near: datetime | None, zone: tzinfo | None
    ) -> datetime | None:
        if value is None:
            return None
        time = value if isinstance(value, datetime) else self._parse(str(value).strip(), zone or self.zone)
        if time is None:
            return None
        if not 1971 <= time.year < 2100:
            if time.date().isoformat() in _UNKNOWN_DAYS:
                return None
            raise ValueError(f"the time {str(value)!r:.60} lies outside the years 1971 to 2099")
        if time.tzinfo is not None:
            return time.astimezone(UTC)
        if zone is None:
            zone, self.used_zone = self.zone, True
        if zone is self.zone and (midnight := self._steady_day(time.toordinal())):
            return midnight[1] + (time - midnight[0])
        first = time.replace(tzinfo=zone).astimezone(UTC)
        second = time.replace(tzinfo=zone, fold=1).astimezone(UTC)
        if first == second:
            return first
        if first > second:
            raise ValueError(
                f"the time {str(value)!r:.60} does not exist in {zone}, whose clocks skipped it; check --tz"
            )
        if near is not None:
            return min(first, second, key=lambda reading: abs(reading - near))
        if after is not None and first < after:
            return second
        self._remark(
            f"in the hour that {zone} had twice when its clocks went back; read as the first, so perhaps an hour early",
            counting="time",
        )
        return first

    def _parse(self, text: str, zone: tzinfo) -> datetime | None:
        if text.startswith(_UNKNOWN_DAYS):
            return None
        try:
            if _ISO.fullmatch(text):
                return datetime.fromisoformat(text)
            if _COMPACT.fullmatch(text):
                return datetime.fromisoformat(f"{text[:8]}T{text[8:].removeprefix('T')}")
        except ValueError:
            raise ValueError(f"{text!r:.60} is not a valid time") from None
        if text.lower() in UNKNOWN:
            return None
        if _NUMBER.fullmatch(text):
            return _unix_time(text)
        if _ROUNDED.fullmatch(text):
            raise ValueError(
                f"{text!r:.60} was rounded by a spreadsheet; import the original, or format it as a number"
            )
        if _GROUPED.fullmatch(text):
            return _unix_time(re.sub(r"\D", "", text))
        text = _DOTTED_CLOCK.sub(lambda clock: clock[0].replace(".", ":"), text)
        if len(text) > 80 or not _CLOCK.search(text):
            raise ValueError(f"{text!r:.60} is not a date with a time of day, such as 2026-03-02 10:03:00")
        return self._spelled_out(text, zone)

    def _spelled_out(self, text: str, zone: tzinfo) -> datetime:
        from dateutil import parser  # not at the top, since Cylc's event handler must load on a plain install

        plain = _NAMED_OFFSET.sub("", " ".join(text.split()))
        if numeric := _NUMERIC_DATE.search(plain):
            plain = plain.replace(numeric[0], self._date(numeric, text).isoformat(), 1)
        elif not re.search(r"(?<![\d+-])\d{4}(?!\d)|-(19|20)\d\d[ T]|\d-[A-Za-z]{3}-\d\d ", plain):
            raise ValueError(f"{text!r:.60} is not a time with a full date, such as 2026-03-02 10:03:00")
        names: list[str] = []

        def zone_of(name: str | None, offset_s: int | None) -> int | None:
            if name and offset_s is None:
                names.append(name)
            return offset_s

        try:
            # What the text leaves out comes from the default, and so shows as a difference.
            time, other = (parser.parse(plain, default=day, tzinfos=zone_of) for day in _DEFAULTS)
            time.utcoffset()
        except (ValueError, ArithmeticError):
            raise ValueError(f"{text!r:.60} is not a time such as 2026-03-02 10:03:00") from None
        if time != other:
            raise ValueError(f"{text!r:.60} is not a time with a full date, such as 2026-03-02 10:03:00")
        return _in_named_zone(time, names[0], zone, text) if names else time

    def _date(self, match: re.Match[str], text: str) -> date:
        orders = self._orders(match)
        readings = _readings(match, orders)
        if len(orders) > 1 and len(readings) == 1:
            if self._seen_order not in (None, *readings):
                raise Refused(f"{text!r:.60} has day and month in another order than other dates; give --date-order")
            (self._seen_order,) = readings
        days = sorted(set(readings.values()))
        if len(days) > 1 and self._seen_order is None:
            self._seen_order = self._order_in_any_row(set(readings))
        if self._seen_order in readings:
            return readings[self._seen_order]
        if len(days) > 1:
            raise Refused(
                f"the date in {text!r:.60} is ambiguous: {' or '.join(map(str, days))}. "
                f"Say which with {' or '.join(f'--date-order {order}' for order in readings)}"
            )
        if not days:
            raise ValueError(f"{text!r:.60} holds no valid date in the order {' or '.join(orders)}")
        return days[0]

    def _orders(self, match: re.Match[str]) -> list[str]:
        if len(match[1]) == 4:
            return ["ymd"]
        if self._given_order:
            return [self._given_order]
        if match[2] == ".":
            return ["dmy"]  # no country writes the month first with full stops
        return ["dmy", "mdy", "ymd"] if match[2] == "-" and len(match[4]) == 2 else ["dmy", "mdy"]

    def _order_in_any_row(self, possible: set[str]) -> str | None:
        for line in self._look_ahead():
            for match in _NUMERIC_DATE.finditer(line):
                if len(orders := self._orders(match)) > 1 and _CLOCK.search(line, match.end(), match.end() + 8):
                    possible &= _readings(match, orders).keys() or possible
                    if len(possible) < 2:
                        return min(possible, default=None)
        return None


def _steady_day(zone: tzinfo, ordinal: int) -> tuple[datetime, datetime] | None:
    """The day's start on the zone's clocks and in UTC, unless they change within a day of it."""
    midnight = datetime.fromordinal(ordinal)
    offsets = {(midnight + timedelta(days)).replace(tzinfo=zone).utcoffset() for days in (-1, 0, 1, 2)}
    return (midnight, midnight.replace(tzinfo=zone).astimezone(UTC)) if len(offsets) == 1 else None


def _in_named_zone(time: datetime, name: str, zone: tzinfo, text: str) -> datetime:
    """CST and IST each name several zones, so an abbreviation counts only where it is that of `zone`."""
    for fold in (0, 1):
        if (local := time.replace(tzinfo=zone, fold=fold)).tzname() == name:
            return local
    raise ValueError(f"{text!r:.60} names the zone {name}, which is not {zone}; give its full name with --tz")


def _readings(match: re.Match[str], orders: Iterable[str]) -> dict[str, date]:
    return {order: day for order in orders if (day := _in_order((match[1], match[3], match[4]), order))}


@lru_cache(maxsize=1024)
def _in_order(parts: tuple[str, str, str], order: str) -> date | None:
    year, month, day = (parts[order.index(letter)] for letter in "ymd")
    with contextlib.suppress(ValueError):
        return datetime.strptime(f"{year} {month} {day}", "%y %m %d" if len(year) == 2 else "%Y %m %d").date()  # noqa: DTZ007
    return None


def _unix_time(text: str) -> datetime | None:
    number = int(text) if text.isdigit() else Decimal(text.replace(",", "."))
    if number in (0, -1, 2**32 - 2, 2**32 - 1):
        return None
    # From 1971 to 2099 the four units' ranges do not overlap.
    for per_second in (1, 10**3, 10**6, 10**9):
        if _FIRST_S * per_second <= number < _LAST_S * per_second:
            return _EPOCH + timedelta(microseconds=int(number * 10**6 // per_second))
    if 25_934 <= number < 73_051:
        raise ValueError(f"{text!r} looks like a spreadsheet's count of days; format it as yyyy-mm-dd hh:mm:ss")
    raise ValueError(f"{text!r} is not a Unix time in the years 1971 to 2099")
