"""The times of one record, read together, since each helps to place the others when the clocks go back."""

from __future__ import annotations

import itertools
import re
from collections.abc import Mapping
from datetime import UTC, datetime, timedelta
from functools import lru_cache

from .. import Context

_COLUMNS = ("submit", "eligible", "start", "end")
_EARLY = datetime(1971, 1, 1, tzinfo=UTC)
_LATE = datetime(2100, 1, 1, tzinfo=UTC)
_DURATION = re.compile(r"(?:(\d{1,6})-)?(?:(\d{1,6}):)?(\d{1,2}):(\d\d)(?:\.\d+)?", re.ASCII)
_DAY_S = 86400

Times = tuple[float | None, ...]


def duration_s(text: str) -> int | None:
    """`[D-][HH:]MM:SS`, or seconds. None for anything else, such as INVALID."""
    if match := _DURATION.fullmatch(text):
        days, hours, minutes, seconds = (int(part or 0) for part in match.groups())
        return ((days * 24 + hours) * 60 + minutes) * 60 + seconds
    return int(text) if text.isascii() and text.isdigit() and len(text) < 11 else None


def length_s(row: Mapping[str, str]) -> int | None:
    """From Start to End. Slurm's Elapsed leaves out the time suspended."""
    elapsed_s = duration_s(row.get("elapsedraw") or row.get("elapsed") or "")
    return None if elapsed_s is None else elapsed_s + (duration_s(row.get("suspended", "")) or 0)


class RecordTimes:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._clocks_go_back = lru_cache(maxsize=4096)(self._go_back_near)

    def read(self, row: Mapping[str, str]) -> Times:
        """Submit, Eligible, Start and End, in seconds since 1970. Raises ValueError."""
        read = {text: self._read(text, _EARLY) for text in dict.fromkeys(row.get(name, "") for name in _COLUMNS)}
        times = tuple(read[row.get(name, "")] for name in _COLUMNS)
        if any(time is not None and self._clocks_go_back(int(time // _DAY_S)) for time in read.values()):
            return self._best_reading(row, times)
        return times

    def _read(self, text: str, near: datetime) -> float | None:
        if text.endswith("+"):
            raise ValueError(f"the time {text!r:.60} is cut short; run sacct with --parsable2")
        time = self._context.time(text, near=near) if text else None
        return None if time is None else time.timestamp()

    def _go_back_near(self, day: int) -> bool:
        before, after = (datetime.fromtimestamp((day + n) * _DAY_S, self._context.tz).utcoffset() for n in (-1, 2))
        return (after or timedelta()) < (before or timedelta())

    def _best_reading(self, row: Mapping[str, str], early: Times) -> Times:
        late = [self._read(row.get(name, ""), _LATE) for name in _COLUMNS]
        readings = list(itertools.product(*(dict.fromkeys(pair) for pair in zip(early, late, strict=True))))
        run_s, wait_s = length_s(row), duration_s(row.get("planned") or row.get("reserved") or "")

        def faults(times: Times) -> int:
            known = [time for time in times if time is not None]
            _, eligible, start, end = times
            pairs = ((eligible, start, wait_s), (start, end, run_s))
            wrong = sum(abs(b - a - apart_s) > 60 for a, b, apart_s in pairs if a and b and apart_s is not None)
            # Times that are written alike are far more often the same time than exactly an hour apart.
            split = len(set(known)) > len({time for time in early if time is not None})
            return 2 * (wrong + (known != sorted(known))) + split

        fewest = min(map(faults, readings))
        best = [times for times in readings if faults(times) == fewest]
        if len(best) > 1:
            self._context.remark(
                f"has a time in the hour that {self._context.tz} had twice when its clocks went back; read as the "
                "first, so perhaps an hour early. SLURM_TIME_FORMAT=%s leaves no doubt",
                counting="record",
            )
        return best[0]
