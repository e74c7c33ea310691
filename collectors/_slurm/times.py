"""The times of one record, read together, since each helps to place the others when the clocks go back."""

from __future__ import annotations

import itertools
import re
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from functools import lru_cache

from .. import Context

_COLUMNS = (("submit", "Submit"), ("eligible", "Eligible"), ("start", "Start"), ("end", "End"))
_EARLY = datetime(1971, 1, 1, tzinfo=UTC)
_LATE = datetime(2100, 1, 1, tzinfo=UTC)
_NO_LENGTH = frozenset({"invalid", "unlimited", "partition_limit", "not_set"})
_FRACTION = re.compile(r"\d+[.,]\d*[1-9]\d*")
_DAY_S = 86400

Times = Sequence[float | None]


class RecordTimes:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._read_length = lru_cache(maxsize=2**14)(self._length)
        self._read_time = lru_cache(maxsize=64)(self._seconds)  # a job's steps repeat its times
        self._clocks_go_back = lru_cache(maxsize=4096)(self._go_back_near)

    def length_s(self, column: str, text: str) -> float | None:
        """Slurm's `[D-][HH:]MM:SS`, or seconds."""
        return self._context.cell(column, self._read_length, text)

    def _length(self, text: str) -> float | None:
        if text.lower() in _NO_LENGTH:
            return None
        if _FRACTION.fullmatch(text):
            raise ValueError(f"{text!r:.60} looks like a spreadsheet's part of a day; format it as [h]:mm:ss")
        return self._context.seconds(f"0:{text.zfill(5)}" if text.count(":") == 1 else text)

    def read(self, row: dict[str, str], wait_s: float | None, run_s: float | None) -> Times:
        """Submit, Eligible, Start and End, in seconds since 1970. A cell that is no time is taken out of the row.

        `wait_s` and `run_s` are the lengths that the record states from Eligible to Start, and from Start to End.
        """
        times: list[float | None] = []
        previous: str | None = None
        time: float | None = None
        in_doubt = False
        for key, column in _COLUMNS:
            text = row.get(key)
            if text != previous:
                previous, time = text, self._context.cell(column, self._read_time, text) if text else 0
                if time and self._clocks_go_back(time // _DAY_S):
                    in_doubt = True
            if time is None and text:
                del row[key]
            times.append(time or None)
        return self._best_reading(row, times, wait_s, run_s) if in_doubt else times

    def _seconds(self, text: str, near: datetime = _EARLY) -> float:
        """0 if it is unknown."""
        if len(text) == 10 and text[0] == "1" and text.isascii() and text.isdigit():
            return float(text)
        if text.endswith("+"):
            raise ValueError(f"the time {text!r:.60} is cut short; run sacct with --parsable2")
        time = self._context.time(text, near=near)
        if time and text.count(":") == 1:
            self._context.warn(
                "Times have no seconds, as when a spreadsheet has saved them, so each wait and run may be up to a "
                "minute off. Import sacct's own file if that matters."
            )
        return time.timestamp() if time else 0

    def _go_back_near(self, day: float) -> bool:
        before, after = (datetime.fromtimestamp((day + n) * _DAY_S, self._context.tz).utcoffset() for n in (-1, 2))
        return (after or timedelta()) < (before or timedelta())

    def _best_reading(
        self, row: dict[str, str], early: list[float | None], wait_s: float | None, run_s: float | None
    ) -> Times:
        late = [self._seconds(row.get(key, ""), _LATE) or None for key, _ in _COLUMNS]
        readings = list(itertools.product(*(dict.fromkeys(pair) for pair in zip(early, late, strict=True))))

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
