"""The system and the period that a page shows. Both come from its URL, and the default period is one that has data."""

from __future__ import annotations

import contextvars
import dataclasses
import functools
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any, Literal

from lifecycle._ask.coverage import EPOCH, Moment, Records, merged, systems
from lifecycle._ask.lookup import find_system, quoted
from lifecycle._ask.reports import run_report
from lifecycle._base.errors import NotFound, UsageError
from lifecycle._base.filters import Filters
from lifecycle._base.message import Message, Param, Question
from lifecycle._base.table import Table
from lifecycle._base.text import clock, current_zone
from lifecycle._store import Store

from ..asking import SQL, at_of
from ..parameters import AsOf, time_of
from .charts import Axis
from .links import link
from .wording import time_text

_DAY = timedelta(days=1)
# The default period of an old log is the first of these that has no more jobs than this, and else a day.
_OLD_LOG_PERIODS = (30 * _DAY, 7 * _DAY)
_MOST_JOBS = 100_000
_PRESETS = {"1h": timedelta(hours=1), "6h": timedelta(hours=6), "24h": _DAY, "7d": 7 * _DAY, "30d": 30 * _DAY}
_BUCKETS_S = (1, 5, 15, 30, 60, 120, 300, 600, 1800, 3600, 7200, 21600, 43200, 86400, 7 * 86400, 28 * 86400)
_QUERIES_AT_ONCE = 4


class Period(AsOf):
    system: str = ""
    since: str = ""
    until: str = ""


@dataclass
class View:
    store: Store
    moment: Moment
    """Figures about the period know all that had happened by then."""
    instant: Moment
    """What figures about one instant are about: the URL's `until`, else the moment."""
    filters: Filters
    """With no `until` in the URL it has none, so that each system's period ends where the reports end it."""
    since: datetime
    until: datetime
    """Where the charts end."""
    period: dict[str, str]
    """`since`, `until` and `at` as the URL gave them, for links to pass on."""
    systems: dict[str, Records]
    is_poolless: bool = False
    """Whether the page is about the jobs that name no pool. To a report, an empty pool means any."""

    @property
    def system(self) -> str:
        return self.filters.system

    @property
    def pool(self) -> str:
        return self.filters.pool

    @property
    def shown(self) -> list[Records]:
        return [records for name, records in self.systems.items() if self.system in ("", name)]

    @property
    def at(self) -> datetime | None:
        return at_of(self.moment)

    @property
    def fixed(self) -> dict[str, Any]:
        """The parameters of a permanent link, other than `at`."""
        return {"system": self.system, "since": self.since, "until": self.filters.until}

    @property
    def weeks_back(self) -> datetime:
        """From when regressions are searched for, which show only beside some weeks of history."""
        return min(self.since, max(_whole(self.until - 28 * _DAY), _first(self.shown, self.since)))

    @property
    def has_ended(self) -> bool:
        """Whether the records of all that is shown end before the instant."""
        return all(self.records_end(records.system) for records in self.shown)

    @property
    def when(self) -> str:
        """The instant, in words."""
        if self.has_ended:
            return "when the records end"
        return f"at {time_text(self.instant.now)}" if at_of(self.instant) else "now"

    @functools.cached_property
    def _at_instant(self) -> dict[str, Records]:
        return systems(self.store, self.instant)

    def records_end(self, system: str) -> datetime | None:
        """Where the system's records end, if that is before the instant, whose figures are then those of that end."""
        records = self._at_instant.get(system)
        return records.horizon if records and records.ended else None

    def is_covered(self, system: str, pool: str) -> bool:
        """Whether the records have all of the pool's jobs at the instant."""
        records = self._at_instant.get(system)
        return bool(records and records.covers_horizon(pool))

    def axis(self, system: str, pool: str) -> Axis:
        records = self.systems[system]
        # The period begins on a whole second, which may be just before the first event.
        gaps = [gap for gap in records.gaps(pool, self.since, self.until) if gap[1] - gap[0] >= timedelta(seconds=1)]
        return Axis(self.since, self.until, min(self.until, records.horizon), gaps)

    def wide_axis(self, names: Iterable[str]) -> Axis:
        """For a chart of several systems. The time before one's first event is no gap in another's figures."""
        gaps = [
            gap for name in names for gap in self.axis(name, self.pool).gaps if gap[1] > self.systems[name].first_event
        ]
        return Axis(self.since, self.until, self.until, merged(gaps))

    def over(self, report: str, **options: Any) -> Table:
        """A report on the period."""
        table = run_report(self.store, report, self.filters, moment=self.moment, **options)
        place: dict[str, Any] = {
            "system": self.system,
            "pool": self.pool,
            "since": self.since,
            "until": self.filters.until,
        }
        if not self.is_poolless:  # no report's page shows those jobs alone
            table.notes = [_with_report(note, Question("report", report, place)) for note in table.notes]
        return table

    def over_if_any(self, what: Literal["workers", "loops", "steps"], report: str, **options: Any) -> Table:
        """Like `over`, but with no rows or notes where the period has none of `what`. That is quick to find out."""
        [has] = self.store.query(SQL["may_have"], self.filters.params() | {"until": self.until}).rows
        return self.over(report, **options) if has[what] else Table([], [])

    def at_end(self, report: str, **options: Any) -> Table:
        """A report on the instant."""
        filters = dataclasses.replace(self.filters, since=None, until=None)
        return run_report(self.store, report, filters, moment=self.instant, **options)

    def bucket_s(self, most: int) -> int:
        length_s = (self.until - self.since).total_seconds()
        return next((size_s for size_s in _BUCKETS_S if length_s / size_s <= most), _BUCKETS_S[-1])

    def link(self, path: str, **params: Any) -> str:
        """To another page about the same things."""
        return link(path, **{"system": self.system, "pool": self.pool, **self.period, **params})

    def report_link(self, report: str, *, instant: bool = False, **params: Any) -> str | None:
        """To the report behind a figure of `over`, or of `at_end`, if there is one that shows the same jobs."""
        if self.is_poolless and "pool" not in params:
            return None
        times = {"since": self.since, "until": self.filters.until, "at": self.at}
        if instant:
            times = {"since": None, "until": None, "at": at_of(self.instant)}
        return self.link(f"/reports/{report}", **times | params)

    @property
    def summary_link(self) -> str:
        return self.link(
            "/v1/summary", since=self.since, until=self.until.replace(microsecond=0), at=self.at, format="html"
        )

    def presets(self, path: str, **kept: Any) -> dict[str, str]:
        """Periods that end now, or where an old log does."""
        end = _default_end(self.shown, self.moment.now)
        is_now = self.at is None and end > self.moment.now - timedelta(minutes=5)
        starts: dict[str, Any] = {name: name if is_now else _whole(end - length) for name, length in _PRESETS.items()}
        starts["all"] = _first(self.shown, end)
        return {name: self.link(path, since=since, until=None, **kept) for name, since in starts.items()}


def _with_report(note: str, report: Question) -> str:
    """A report's note may name an option that this page lacks, and then says where it is."""
    if not isinstance(note, Message):
        return note
    foreign = [part for part in note.parts if isinstance(part, Param) and part.name not in Period.model_fields]
    return type(note)(*(Message(part, " in ", report) if part in foreign else part for part in note.parts))


def side_by_side(**questions: Callable[[], Any]) -> dict[str, Any]:
    """The answer to each, asked in threads. After a failure, those not yet begun are dropped."""
    context = contextvars.copy_context()
    with ThreadPoolExecutor(_QUERIES_AT_ONCE) as executor:
        return dict(zip(questions, executor.map(lambda ask: context.copy().run(ask), questions.values()), strict=True))


def read_view(
    store: Store, given: Period, system: str, pool: str = "", *, hindsight: bool, usual: timedelta | None = None
) -> View:
    """Without `hindsight`, nothing that happened after the URL's `until` counts. `usual` is the default period."""
    period = {key: text.strip() for key in ("since", "until", "at") if (text := getattr(given, key)).strip()}
    moment, since, until = given.moment(), time_of("since", given.since), time_of("until", given.until)
    until = until if until and until <= moment.now else None
    instant = Moment.of(until) if until else moment
    moment = moment if hindsight else instant
    known = systems(store, moment)
    shown = [records for name, records in known.items() if system in ("", name)]
    if system and not shown:
        find_system(store, system)
        raise NotFound(f"the system {quoted(system)} has no event up to {clock(moment.now)}")
    end = until or _default_end(shown, moment.now)
    end = moment.now if since and since >= end and not until else end
    if not since:
        is_live = _default_end(shown, moment.now) > moment.now - _DAY
        earliest = end - (usual or (_DAY if is_live else _old_log_period(store, system, end)))
        since = first if earliest < (first := _first(shown, end)) < end else earliest
    if (since := _whole(since)) >= end:
        raise UsageError("the period is empty: it must begin before it ends, and in the past")
    filters = Filters(system, pool, since=since, until=until, tz=current_zone())
    instant = dataclasses.replace(instant, scope=Filters(system, pool, since=since))
    moment = dataclasses.replace(moment, scope=filters) if hindsight and until else instant
    return View(store, moment, instant, filters, since, end, period, known)


def _old_log_period(store: Store, system: str, end: datetime) -> timedelta:
    for length in _OLD_LOG_PERIODS:
        params = {"system": system, "since": max(end - length, EPOCH), "until": end, "jobs": _MOST_JOBS}
        if not store.value(SQL["is_crowded"], params):
            return length
    return _DAY


def _whole(time: datetime) -> datetime:
    return time.replace(microsecond=0)


def _first(shown: list[Records], default: datetime) -> datetime:
    return _whole(min((records.first_event for records in shown), default=default))


def _default_end(shown: list[Records], now: datetime) -> datetime:
    return max((records.period_end for records in shown), default=now)
