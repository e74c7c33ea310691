"""The system and the period that a page shows. Both come from its URL, and the default period is one that has data."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Any

from lifecycle._ask.lookup import listed, quoted
from lifecycle._ask.reports import Filters, parse_filters, run_report
from lifecycle._base.errors import NotFound, UsageError
from lifecycle._base.table import Table
from lifecycle._store import Store

from ..asking import activity
from ..parameters import Parameters
from .links import link

_DAY = timedelta(days=1)
_OLD_LOG_PERIOD = timedelta(days=30)
_SECOND = timedelta(seconds=1)
_PRESETS = {"1h": timedelta(hours=1), "6h": timedelta(hours=6), "24h": _DAY, "7d": 7 * _DAY, "30d": 30 * _DAY}
_BUCKETS_S = (1, 5, 15, 30, 60, 120, 300, 600, 1800, 3600, 7200, 21600, 43200, 86400, 7 * 86400, 28 * 86400)
_QUERIES_AT_ONCE = 4


class Period(Parameters):
    system: str = ""
    since: str = ""
    until: str = ""


@dataclass
class View:
    """Figures about one instant are about `until`."""

    store: Store
    system: str
    pool: str
    since: datetime
    until: datetime
    now: datetime
    period: dict[str, str]
    """`since` and `until` as the URL gave them, for links to pass on."""
    systems: dict[str, tuple[datetime, datetime]]
    """Each system's first and newest event."""

    @property
    def is_live(self) -> bool:
        return self.until == self.now

    @property
    def filters(self) -> Filters:
        return Filters(self.system, self.pool, since=self.since, until=self.until)

    @property
    def shown(self) -> dict[str, tuple[datetime, datetime]]:
        return {name: times for name, times in self.systems.items() if self.system in ("", name)}

    def over(self, report: str, **options: Any) -> Table:
        """A report on the period."""
        return run_report(self.store, report, self.filters, now=self.now, **options)

    def at_end(self, report: str, **options: Any) -> Table:
        """A report on the period's last instant."""
        filters = dataclasses.replace(self.filters, since=None, until=None)
        return run_report(self.store, report, filters, now=self.now, at=self.until, **options)

    def bucket_s(self, most: int) -> int:
        length_s = (self.until - self.since).total_seconds()
        return next((size_s for size_s in _BUCKETS_S if length_s / size_s <= most), _BUCKETS_S[-1])

    def link(self, path: str, **params: Any) -> str:
        """To another page about the same things."""
        return link(path, **{"system": self.system, "pool": self.pool, **self.period, **params})

    def fixed_link(self, path: str, **params: Any) -> str:
        """The same, with times that mean the same tomorrow."""
        return self.link(path, **{"since": self.since, "until": self.until, **params})

    def report_link(self, report: str, *, instant: bool = False, **params: Any) -> str:
        times = {"since": None, "until": None, "at": None if self.is_live else self.until} if instant else {}
        return self.fixed_link(f"/reports/{report}", **times | params)

    def presets(self, path: str) -> dict[str, str]:
        """Periods that end now, or where an old log does."""
        end = _default_end(self.shown, self.now)
        until = None if end == self.now else end
        links = {
            name: self.link(path, since=end - length if until else name, until=until)
            for name, length in _PRESETS.items()
        }
        return links | {"all": self.link(path, since=_first(self.shown, end), until=until)}


def side_by_side(**questions: Callable[[], Any]) -> dict[str, Any]:
    """The answer to each, asked in threads. After a failure, those not yet begun are dropped."""
    with ThreadPoolExecutor(_QUERIES_AT_ONCE) as executor:
        return dict(zip(questions, executor.map(lambda ask: ask(), questions.values()), strict=True))


def read_view(store: Store, given: Period, system: str, pool: str = "") -> View:
    period = {key: text.strip() for key, text in (("since", given.since), ("until", given.until)) if text.strip()}
    asked = parse_filters({key: [text] for key, text in period.items()})
    now = datetime.now(UTC)
    view = View(store, system, pool, now, now, now, period, activity(store, now))
    if system and not view.shown:
        raise NotFound(f"there is no system {quoted(system)}. The systems are: {listed(list(view.systems)) or 'none'}")
    end = _default_end(view.shown, now)
    view.until = min(asked.until, now) if asked.until else now if asked.since and asked.since >= end else end
    earliest = view.until - (_DAY if end == now else _OLD_LOG_PERIOD)
    first = _first(view.shown, view.until)
    view.since = (asked.since or (first if earliest < first < view.until else earliest)).replace(microsecond=0)
    if view.since >= view.until:
        raise UsageError("the period is empty: it must begin before it ends, and in the past")
    return view


def _first(systems: dict[str, tuple[datetime, datetime]], default: datetime) -> datetime:
    return min((first for first, _ in systems.values()), default=default).replace(microsecond=0)


def _default_end(systems: dict[str, tuple[datetime, datetime]], now: datetime) -> datetime:
    """Now, or just after the newest event if all have been silent for a day."""
    newest = max((newest for _, newest in systems.values()), default=now)
    return now if newest > now - _DAY else newest.replace(microsecond=0) + _SECOND
