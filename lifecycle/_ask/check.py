"""The alarms: thresholds on the reports, for cron, CI and the pages alike."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any, NamedTuple

from lifecycle._base.errors import NotFound, UsageError
from lifecycle._base.filters import NO_START, Filters
from lifecycle._base.message import Question, Value
from lifecycle._base.sql import named_queries
from lifecycle._base.text import clock, count, duration, parse_duration_s
from lifecycle._store import Store

from .coverage import Moment, Records, bind, microseconds, systems
from .lookup import Ambiguous, find_pool, find_system
from .reports import run_report, slo
from .why.causes import split_each
from .why.spans import sweep

_SQL = named_queries("lifecycle.queries", "internal/check.sql")
_Row = dict[str, Any]
# The queue's own figure is a sample, so it miscounts only when it is off by more than this many, and by over half.
_MISCOUNT = 20
# A budget burns fast if the last hour had over this many times the misses that the target allows, and at least so many.
_FAST_BURN, _LEAST_FAST_MISSES = 3, 3
_HOUR_S, _RECENT_S, _DAY_S = 3600, 6 * 3600, 86400


class Promise(NamedTuple):
    """That the share `target` of jobs start within so many seconds."""

    within_s: float
    target: float

    @classmethod
    def parse(cls, text: str) -> Promise:
        within, colon, target = text.partition(":")
        if not colon:
            raise ValueError(f"{text!r} is not a wait and a share, such as 5m:0.95")
        return cls(parse_duration_s(within), slo.parse_target(target))

    def is_burning(self, missed: int, jobs: int, times: int = 1) -> bool:
        return missed > round(times * jobs * (1 - self.target), 6)


@dataclass(frozen=True)
class Thresholds:
    pending: int = 100
    pending_for_s: float = 1800
    starved_for_s: float = 86400
    stuck_for_s: float = 1800.0
    orphaned_for_s: float = 1800
    idle_for_s: float = 600
    idle_share: float = 0.1
    overlap_within_s: float = 86400
    silent_for_s: float = 3600
    slo: tuple[Promise, ...] = ()


@dataclass(frozen=True)
class Finding:
    """One thing that tripped. `question` tells more."""

    check: str
    system: str
    pool: str
    problem: str
    question: Question
    severity: float = 0
    """Ranks the findings of one check: the seconds that it has lasted, or the jobs that are miscounted."""

    @property
    def title(self) -> str:
        return _CHECKS[self.check][0] if self.check in _CHECKS else "No data"


@dataclass
class _Run:
    store: Store
    limits: Thresholds
    system: str
    pool: str
    moment: Moment
    at: datetime | None
    """None for now."""
    records: dict[str, Records]

    def rows(self, report: str, since: datetime | None = None, **options: Any) -> list[_Row]:
        filters = Filters(self.system, self.pool, since=since)
        return run_report(self.store, report, filters, moment=self.moment, **options).rows

    @functools.cached_property
    def queues(self) -> list[_Row]:
        return self.rows("pending")

    @functools.cached_property
    def slots(self) -> dict[tuple[str, str], _Row]:
        return {(row["system"], row["pool"]): row for row in self.rows("capacity")}

    def waited_over(self, seconds: float) -> list[_Row]:
        """The queues whose oldest pending job has waited longer than this."""
        return [row for row in self.queues if row["pending"] and row["oldest"] > seconds]

    def latest(self, system: str, seconds: float) -> tuple[datetime, datetime]:
        """The period of this length that ends at the system's horizon."""
        horizon = self.records[system].horizon
        return _before(horizon, seconds), horizon

    def found(self, check: str, row: _Row, severity: float, problem: str, report: str, **params: Value) -> Finding:
        """About the row's system and pool."""
        system, pool = row["system"], row["pool"]
        if self.records[system].ended and check != "overlap":
            problem += f", when the records end at {clock(self.records[system].horizon)}"
        question = Question("report", report, params | {"at": self.at, "system": system, "pool": pool})
        return Finding(check, system, pool, problem, question, severity)


def _queue(row: _Row) -> str:
    return f"{count(row['pending'], 'job')} pending, the oldest for {duration(row['oldest'])}"


def _pending(run: _Run) -> Iterator[Finding]:
    for row in run.waited_over(run.limits.pending_for_s):
        if row["pending"] > run.limits.pending:
            yield run.found("pending", row, row["oldest"], _queue(row), "pending", by="group_id")


def _starved(run: _Run) -> Iterator[Finding]:
    """However short the queue: it has waited very long, or for a while in which none of the pool's jobs ran."""
    limits = run.limits
    for (system,), rows in _grouped(run.waited_over(min(limits.pending_for_s, limits.starved_for_s)), "system").items():
        since, _ = run.latest(system, limits.pending_for_s)
        query = bind(run.store, run.moment, _SQL["working_pools"], {"system": system, "since": since})
        working = {row["pool"] for row in run.store.query(*query).rows}
        for row in rows:
            if row["pool"] not in working and row["oldest"] > limits.pending_for_s:
                problem = f"{_queue(row)}, and none seen running for {duration(limits.pending_for_s)} or more"
                if not run.records[system].covers_horizon(row["pool"]):
                    problem += " (the records may not have all of the pool's jobs)"
                yield run.found("starved", row, row["oldest"], problem, "pending", by="group_id")
            elif row["oldest"] > limits.starved_for_s:
                yield run.found("starved", row, row["oldest"], _queue(row), "pending", by="group_id")


def _miscount(run: _Run) -> Iterator[Finding]:
    for row in run.queues:
        reported, pending = row["reported"], row["pending"]
        if reported is None or abs(reported - pending) <= max(_MISCOUNT, reported / 2, pending / 2):
            continue
        # Where the records are not all there is, it is our count that may be too low.
        if reported < pending or run.records[row["system"]].covers_horizon(row["pool"]):
            problem = f"the queue says {reported:,.0f} pending; the real count is {pending:,}"
            yield run.found("miscount", row, abs(reported - pending), problem, "pending")


def _clogged(run: _Run) -> Iterator[Finding]:
    for queue in run.waited_over(run.limits.pending_for_s):
        row = run.slots.get((queue["system"], queue["pool"]), {})
        booting, stopping, cap = row.get("booting") or 0, row.get("stopping") or 0, row.get("max_slots")
        if cap and booting + stopping > cap / 2:
            problem = (
                f"jobs wait while slots are not ready: {booting:,.0f} booting, {stopping:,.0f} stopping and "
                f"{row['busy']:,.0f} busy, of at most {cap:,.0f}"
            )
            yield run.found("clogged", row, queue["oldest"], problem, "capacity")


def _stuck(run: _Run) -> Iterator[Finding]:
    # Waiting in the queue is for the checks `pending` and `starved` to judge.
    rows = [row for row in run.rows("stuck", longer_than_s=run.limits.stuck_for_s) if row["stage"] != "queued"]
    for (_, _, kind, stage), group in _grouped(rows, "system", "pool", "kind", "stage").items():
        problem = f"{count(len(group), kind)} stuck in {stage}, {_longest(group, 'age')}"
        limit = timedelta(seconds=run.limits.stuck_for_s)
        yield run.found("stuck", group[0], group[0]["age"], problem, "stuck", stage=stage, longer_than=limit)


def _orphans(run: _Run) -> Iterator[Finding]:
    if not run.store.value(_SQL["any_resource"]):
        return
    limit_s = run.limits.orphaned_for_s
    for (system,), listed in _grouped(run.rows("orphans", longer_than_s=limit_s), "system").items():
        if group := [row for row in listed if row["age"] > limit_s]:
            # The report also lists those whose worker has only just stopped.
            newer = f" ({len(listed):,} with those of the last {duration(limit_s)})" if listed != group else ""
            problem = f"{count(len(group), 'resource')} with no worker{newer}, {_longest(group, 'age')}"
            place = {"system": system, "pool": run.pool}
            yield run.found(
                "orphans", place, group[0]["age"], problem, "orphans", longer_than=timedelta(seconds=limit_s)
            )


def _idle(run: _Run) -> Iterator[Finding]:
    """It takes `why`'s cause idle, so that slots too few for a large job do not count.

    A large pool always has a few workers between two jobs, which is why the cause must also have a share.
    """
    limits = run.limits
    suspects = [
        row for row in run.waited_over(limits.idle_for_s) if run.slots.get((row["system"], row["pool"]), {}).get("idle")
    ]
    splits = {}
    for (system,), rows in _grouped(suspects, "system").items():
        period = run.latest(system, max(limits.idle_for_s, 1))
        splits[system] = dict(split_each(sweep(run.store, run.moment, system, {row["pool"]: [period] for row in rows})))
    for row in suspects:
        parts = splits[row["system"]][row["pool"]]
        causes = parts.causes()
        causes.pop("expired", None)
        if parts.seconds["idle"].all() and causes.get("idle", 0) >= limits.idle_share * sum(causes.values()):
            problem = (
                f"{count(int(parts.slots['idle'][-1]), 'slot')} idle beside {count(row['pending'], 'pending job')}, "
                f"and some have been for the last {duration(limits.idle_for_s)}"
            )
            yield run.found("idle", row, row["oldest"], problem, "capacity")


def _overlap(run: _Run) -> Iterator[Finding]:
    since = _before(run.moment.now, run.limits.overlap_within_s)
    rows = [row for row in run.rows("kills", since) if row["overlap"]]
    for (system,), group in _grouped(rows, "system").items():
        problem = f"{count(len(group), 'killed attempt')} still there when a retry ran, {_longest(group, 'overlap')}"
        place = {"system": system, "pool": run.pool}
        longest_s = max(row["overlap"] for row in group)
        yield run.found("overlap", place, longest_s, problem, "kills", since=since.replace(microsecond=0))


def _slo(run: _Run) -> Iterator[Finding]:
    """A job counts at the instant at which it met or missed the promise, so a stalled queue trips before any starts."""
    for promise, system in itertools.product(run.limits.slo, sorted(run.records)):
        starts = {length_s: run.latest(system, length_s)[0] for length_s in (_HOUR_S, _RECENT_S, _DAY_S)}
        params = {"system": system, "pool": run.pool, "since": starts[_DAY_S], "within_s": promise.within_s}
        params["starts_us"] = [microseconds(start) for start in starts.values()]
        for row in run.store.query(*bind(run.store, run.moment, _SQL["promise_kept"], params)).rows:
            counts = dict(zip(starts, zip(row["missed"], row["jobs"], strict=True), strict=True))
            if length_s := _burning_for_s(promise, counts):
                missed, jobs = counts[length_s]
                problem = (
                    f"{missed:,} of {count(jobs, 'job')} in the last {duration(length_s)} missed the promise that "
                    f"{slo.promise(*promise)}"
                )
                within = timedelta(seconds=promise.within_s)
                since = _before(starts[length_s], promise.within_s).replace(microsecond=0)
                yield run.found(
                    "slo", row, missed, problem, "slo", within=within, target=str(promise.target), since=since
                )


def _burning_for_s(promise: Promise, counts: dict[int, tuple[int, int]]) -> int | None:
    """Over which period the budget burns, given the misses and the jobs of each."""
    if counts[_HOUR_S][0] >= _LEAST_FAST_MISSES and promise.is_burning(*counts[_HOUR_S], _FAST_BURN):
        return _HOUR_S
    has_recovered = counts[_RECENT_S][1] and not promise.is_burning(*counts[_RECENT_S])
    return _DAY_S if promise.is_burning(*counts[_DAY_S]) and not has_recovered else None


def _silence(run: _Run) -> Iterator[Finding]:
    for system, records in sorted(run.records.items()):
        silent_s = (run.moment.now - records.as_of).total_seconds()
        # In pruned time, what was heard may be gone.
        if silent_s > run.limits.silent_for_s and run.moment.now >= records.pruned:
            problem = f"nothing heard for {duration(silent_s)}, since {clock(records.as_of)}"
            yield Finding("silence", system, "", problem, Question("status"), silent_s)


# Each check's title and function.
_CHECKS: dict[str, tuple[str, Callable[[_Run], Iterator[Finding]]]] = {
    "pending": ("Backlog", _pending),
    "starved": ("Starved queue", _starved),
    "miscount": ("Queue miscounts", _miscount),
    "clogged": ("Full, not working", _clogged),
    "stuck": ("Stuck", _stuck),
    "orphans": ("Leaked resources", _orphans),
    "idle": ("Idle workers", _idle),
    "overlap": ("Killed, not gone", _overlap),
    "silence": ("Silence", _silence),
    "slo": ("Budget burning", _slo),
}
CHECKS = tuple(_CHECKS)


def run_checks(
    store: Store,
    thresholds: Thresholds | None = None,
    *,
    system: str | None = None,
    pool: str | None = None,
    checks: Collection[str] = CHECKS,
    at: datetime | None = None,
    now: datetime | None = None,
    moment: Moment | None = None,
) -> list[Finding]:
    """What trips now, or at `at`. With nothing to look at that is the finding `no_data`, so none means healthy.

    Of each check's findings the worst comes first.
    A `moment` that is shared with other questions stands in for `at` and `now`.
    """
    if not checks:
        raise UsageError("every check is turned off")
    at = moment.now if moment and moment.is_past else at
    moment = moment or Moment.of(at, now)
    try:
        records = _records(store, moment, system, pool)
    except NotFound as error:
        return [Finding("no_data", system or "", pool or "", str(error), Question("status"))]
    run = _Run(store, thresholds or Thresholds(), system or "", pool or "", moment, at and moment.now, records)
    of_each = (check(run) for name, (_, check) in _CHECKS.items() if name in checks)
    return [finding for found in of_each for finding in sorted(found, key=lambda finding: -finding.severity)]


def _records(store: Store, moment: Moment, system: str | None, pool: str | None) -> dict[str, Records]:
    """Of the systems that are asked about. Raises NotFound if there is none."""
    known = systems(store, moment)
    if system:
        find_system(store, system)
    names = [system] if system else list(known)
    try:
        names = [find_pool(store, pool, system, moment=moment)] if pool else names
    except Ambiguous as several:
        names = [name for name, _, _ in several.candidates]
    if not known.keys() & names:
        raise NotFound(f"no events up to {clock(moment.now)}")
    return {name: known[name] for name in names if name in known}


def _before(time: datetime, seconds: float) -> datetime:
    return time - timedelta(seconds=min(seconds, (time - NO_START).total_seconds()))


def _longest(rows: list[_Row], column: str) -> str:
    worst = max(rows, key=lambda row: row[column])
    return f"the longest {worst['id']} for {duration(worst[column])}"


def _grouped(rows: list[_Row], *columns: str) -> dict[tuple[str, ...], list[_Row]]:
    groups: dict[tuple[str, ...], list[_Row]] = {}
    for row in rows:
        groups.setdefault(tuple(row[column] for column in columns), []).append(row)
    return dict(sorted(groups.items()))
