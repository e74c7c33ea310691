"""How far the records go, for every answer alike. The views do the work, and docs/coverage.md gives the rules."""

from __future__ import annotations

import functools
import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from typing import TYPE_CHECKING, Any, NamedTuple

from lifecycle._base.filters import Filters
from lifecycle._base.sql import inline_views, named_queries
from lifecycle._base.vocabulary import MAX_SKEW

if TYPE_CHECKING:
    from lifecycle._store import Database
    from lifecycle.events import Event

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
WHOLE_SYSTEM = "*"

_SQL = named_queries("lifecycle.queries", "internal/coverage.sql")
# A watcher's records end at its last poll. That is worth saying only once the next one is overdue.
_POLL_OVERDUE = timedelta(minutes=5)
# More facts than this take longer to send back than to work out again.
_MOST_FACTS = 2000

Period = tuple[datetime, datetime]


class _Snapshot(NamedTuple):
    systems: list[list[Any]]
    """The rows of the view `_systems`."""
    any_later: bool
    """Whether any event is stamped after the cutoff."""
    any_changed: bool
    """Whether such an event has changed the fold's view of the cutoff."""
    any_worker: bool
    any_large: bool


@dataclass(frozen=True)
class Moment:
    """When an answer is given. Nothing is measured past `now`, and only the events up to `cutoff` have happened.

    It remembers how far the records went when first asked, so make a new one for each answer or page.
    """

    now: datetime
    cutoff: datetime
    snapshots: dict[str, _Snapshot] = field(default_factory=dict, compare=False, repr=False)
    scope: Filters | None = field(default=None, compare=False)
    """For a page, whose store asks once: the system, pool and period in which most of its counts of slots lie."""

    @classmethod
    def of(cls, at: datetime | None = None, now: datetime | None = None) -> Moment:
        """The instant `at`, or else the present, when a clock that runs a little fast is still believed."""
        now = now or datetime.now(UTC)
        return cls(at, at) if at and at <= now else cls(now, now + MAX_SKEW)

    @property
    def is_past(self) -> bool:
        return self.cutoff == self.now

    def happened(self, events: Iterable[Event]) -> list[Event]:
        return [event for event in events if event.time <= self.cutoff]


@dataclass(frozen=True)
class Records:
    """How far one system is known."""

    system: str
    first_event: datetime
    as_of: datetime
    """Its last sign of life: the later of its newest event and the end of what it has stated."""
    horizon: datetime
    """What open stages are measured to: the end of what it has stated, or now if it is live."""
    ended: bool
    """The horizon lies well before now, so an answer should say "when the records end"."""
    period_end: datetime
    """Where a period with no end of its own ends: the horizon, or `as_of` if it has been silent for a day."""
    covered: dict[str, list[Period]]
    """By pool, and under WHOLE_SYSTEM. It may reach into pruned time, so ask `gaps` or `covers_horizon`."""
    pruned: datetime = EPOCH
    """What was over before this has been removed."""

    def gaps(self, pool: str, since: datetime, until: datetime) -> list[Period]:
        """The parts of a period for which some of the pool's jobs may be missing.

        An empty pool is the whole system. That is also covered where each pool is that has periods of its own.
        """
        return merged(gap for periods in self._periods(pool) for gap in _outside(periods, since, until))

    def covers_horizon(self, pool: str) -> bool:
        """Whether all of the pool's jobs are known at the last instant."""
        return all(any(start <= self.horizon <= end for start, end in periods) for periods in self._periods(pool))

    def _periods(self, pool: str) -> list[list[Period]]:
        pools = [pool] if pool else self.covered.keys() - {WHOLE_SYSTEM} or [WHOLE_SYSTEM]
        stated = ([*self.covered.get(WHOLE_SYSTEM, []), *self.covered.get(name, [])] for name in pools)
        return [[(max(start, self.pruned), end) for start, end in each if end >= self.pruned] for each in stated]


def systems(store: Database, moment: Moment) -> dict[str, Records]:
    """Each system that had an event by then, in order of name."""
    found = {}
    for system, *times_us, periods in _snapshot(store, moment).systems:
        first_event, as_of, horizon, period_end, pruned = map(from_microseconds, times_us)
        covered: dict[str, list[Period]] = {}
        for pool, from_us, to_us in periods:
            covered.setdefault(pool, []).append((from_microseconds(from_us), min(from_microseconds(to_us), horizon)))
        ended = horizon < moment.now - _POLL_OVERDUE
        found[system] = Records(system, first_event, as_of, horizon, ended, period_end, covered, pruned)
    return found


def any_later(store: Database, moment: Moment) -> bool:
    """Whether the store has an event that had not happened by then."""
    return _snapshot(store, moment).any_later


def any_large(store: Database, moment: Moment) -> bool:
    """Whether any entity has come near the limit on one history."""
    return _snapshot(store, moment).any_large


def bind(store: Database, moment: Moment, sql: str, params: Mapping[str, Any]) -> tuple[str, dict[str, Any]]:
    """One of the package's queries and its parameters, to be run at a moment: `store.query(*bind(...))`.

    It adds `at` and `now`, and spares ClickHouse the views whose result is known already.
    """
    known = _snapshot(store, moment)
    added = {"at": moment.cutoff, "now": moment.now, "known_systems": json.dumps(known.systems)}
    facts = _known_pool_facts(store, moment, params) if "_pool_spells(" in sql else None
    sql = _inlined(sql, known.any_later, known.any_changed, known.any_worker, facts is not None)
    return sql.replace("$facts", facts) if facts else sql, {**params, **added}


def shared_hosts(
    store: Database, moment: Moment, system: str, since: datetime, until: datetime
) -> dict[str, list[str]]:
    """The pools for which no idle slots are claimed in a period, each with those that have one of its hosts too."""
    params = {"system": system, "since": since, "until": until}
    return {row["pool"]: row["others"] for row in store.query(*bind(store, moment, _SQL["shared_hosts"], params)).rows}


def merged(periods: Iterable[Period]) -> list[Period]:
    """The same time, as periods in order that do not touch."""
    found: list[Period] = []
    for start, end in sorted(periods):
        if found and start <= found[-1][1]:
            found[-1] = found[-1][0], max(found[-1][1], end)
        else:
            found.append((start, end))
    return found


def seconds_in(periods: Iterable[Period]) -> float:
    return sum((end - start for start, end in periods), timedelta()).total_seconds()


def _outside(periods: list[Period], since: datetime, until: datetime) -> list[Period]:
    """The time from `since` to `until` that lies in none of the periods."""
    found = []
    for start, end in sorted([*periods, (until, until)]):
        if start < end or start == until:
            found += [(since, min(start, until))] if since < min(start, until) else []
            since = max(since, end)
    return found


def _snapshot(store: Database, moment: Moment) -> _Snapshot:
    if store.name not in moment.snapshots:
        params = {"at": moment.cutoff, "now": moment.now}
        row = store.query(inline_views(_SQL["snapshot"], {}), params).rows[0]
        later = bool(row["any_later"])
        changed = later and bool(store.value(_SQL["any_changed"], params))
        moment.snapshots[store.name] = _Snapshot(
            row["systems"], later, changed, bool(row["any_worker"]), bool(row["any_large"])
        )
    return moment.snapshots[store.name]


def _known_pool_facts(store: Database, moment: Moment, params: Mapping[str, Any]) -> str | None:
    """Those of the moment's scope as SQL, if they hold for `params`. They take half the time of a count of slots."""
    from lifecycle._store import text_set  # Here, so that a command's help does not load the store.

    if moment.scope is None:
        return None
    scope = moment.scope.params()
    is_inside = scope["since"] <= params["since"] and params["until"] <= scope["until"]
    if not (is_inside and all(scope[key] in ("", params[key]) for key in ("system", "pool"))):
        return None
    [row] = store.query(*bind(store, moment, _SQL["pool_facts"], scope)).rows
    # Hosts that are shared in a period may not be in a part of it.
    if row["any_sharing"] and any(scope[key] != params[key] for key in ("since", "until")):
        return None
    return text_set(row["facts"]) if len(row["facts"]) <= _MOST_FACTS else None


@functools.cache
def _inlined(sql: str, any_later: bool, any_changed: bool, any_worker: bool, knows_facts: bool) -> str:
    stand_ins = {"_systems": f"({_SQL['known_systems']})"}
    if knows_facts:
        stand_ins["_pool_facts"] = f"({_SQL['known_pool_facts']})"
    if not any_later:
        stand_ins["_attempts_as_of"] = "_attempts_with_stages"
    if not any_changed:
        stand_ins["_attempts_as_folded"] = f"({_SQL['none_changed']})"
    if not any_worker:
        stand_ins |= {view: f"({_SQL[f'no{view}']})" for view in ("_host_lives", "_first_workers")}
    return inline_views(sql, stand_ins)


def microseconds(time: datetime) -> int:
    return (time - EPOCH) // timedelta(microseconds=1)


def from_microseconds(time_us: int) -> datetime:
    return EPOCH + timedelta(microseconds=time_us)
