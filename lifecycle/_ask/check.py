"""Thresholds on the reports, for cron, CI and the overview page."""

from __future__ import annotations

import functools
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Any

from lifecycle._base.errors import NotFound, UsageError
from lifecycle._base.message import Question, Value
from lifecycle._base.sql import named_queries
from lifecycle._base.text import clock, count, duration
from lifecycle._store import Store

from .lookup import Ambiguous, find_pool, listed, newest_events, quoted
from .reports import Filters, run_report
from .why.causes import split
from .why.spans import EPOCH, load_spans

_SQL = named_queries("lifecycle.queries", "internal/check.sql")
_Rows = list[dict[str, Any]]


@dataclass(frozen=True)
class Thresholds:
    pending: int = 100
    pending_for_s: float = 1800
    stuck_for_s: float = 1800
    orphaned_for_s: float = 1800
    idle_for_s: float = 600
    idle_share: float = 0.1
    overlap_within_s: float = 86400
    silent_for_s: float = 3600


@dataclass(frozen=True)
class Finding:
    """One thing that tripped. `question` tells more."""

    check: str
    system: str
    pool: str
    problem: str
    question: Question

    @property
    def command(self) -> str:
        from lifecycle._present.wording import command_line

        return command_line(self.question)


@dataclass
class _Run:
    store: Store
    limits: Thresholds
    system: str
    pool: str
    at: datetime
    asked_at: datetime | None
    """None for now."""

    def rows(self, report: str, since: datetime | None = None, **options: Any) -> _Rows:
        filters = Filters(self.system, self.pool, since=since)
        return run_report(self.store, report, filters, now=self.at, **options).rows

    @functools.cached_property
    def pending(self) -> _Rows:
        return [row for row in self.rows("pending") if row["pending"]]

    def ago(self, seconds: float) -> datetime:
        return self.at - timedelta(seconds=min(seconds, (self.at - EPOCH).total_seconds()))

    def finding(self, check: str, place: tuple[str, str], problem: str, report: str, **params: Value) -> Finding:
        system, pool = place
        question = Question("report", report, params | {"at": self.asked_at, "system": system, "pool": pool})
        return Finding(check, system, pool, problem, question)


def _pending(run: _Run) -> Iterator[Finding]:
    for row in run.pending:
        if row["pending"] > run.limits.pending and row["oldest"] > run.limits.pending_for_s:
            problem = f"{count(row['pending'], 'job')} pending, the oldest for {duration(row['oldest'])}"
            place = (row["system"], row["pool"])
            yield run.finding("pending", place, problem, "pending", by="group_id")


def _stuck(run: _Run) -> Iterator[Finding]:
    # Waiting in the queue is for the check `pending` to judge, which also asks how many wait.
    rows = [row for row in run.rows("stuck", longer_than_s=run.limits.stuck_for_s) if row["stage"] != "queued"]
    for (system, pool, kind, stage), group in _grouped(rows, "system", "pool", "kind", "stage").items():
        worst = max(group, key=lambda row: row["age"])
        problem = f"{count(len(group), kind)} stuck in {stage}, the longest {worst['id']} for {duration(worst['age'])}"
        limit = timedelta(seconds=run.limits.stuck_for_s)
        yield run.finding("stuck", (system, pool), problem, "stuck", stage=stage, longer_than=limit)


def _orphans(run: _Run) -> Iterator[Finding]:
    limit_s = run.limits.orphaned_for_s
    rows = [row for row in run.rows("orphans", longer_than_s=limit_s) if row["age"] > limit_s]
    for (system,), group in _grouped(rows, "system").items():
        worst = max(group, key=lambda row: row["age"])
        problem = (
            f"{count(len(group), 'resource')} with no worker, the longest {worst['id']} for {duration(worst['age'])}"
        )
        yield run.finding("orphans", (system, run.pool), problem, "orphans", longer_than=timedelta(seconds=limit_s))


def _idle(run: _Run) -> Iterator[Finding]:
    """It takes `why`'s cause idle, so that slots too few for a large job do not count.

    A large pool always has a few workers between two jobs, which is why the cause must also have a share.
    """
    limits = run.limits
    since = run.ago(max(limits.idle_for_s, 1))
    for row in run.pending:
        if row["oldest"] <= limits.idle_for_s:
            continue
        spans = load_spans(run.store, row["system"], row["pool"], since, run.at)
        parts = split(spans, spans.waits)
        causes = parts.causes()
        causes.pop("expired", None)
        if parts.seconds["idle"].all() and causes.get("idle", 0) >= limits.idle_share * sum(causes.values()):
            problem = (
                f"{count(int(parts.slots['idle'][-1]), 'slot')} idle beside {count(row['pending'], 'pending job')}, "
                f"and some have been for the last {duration(limits.idle_for_s)}"
            )
            yield run.finding("idle", (row["system"], row["pool"]), problem, "capacity")


def _overlap(run: _Run) -> Iterator[Finding]:
    since = run.ago(run.limits.overlap_within_s)
    rows = [row for row in run.rows("kills", since) if row["overlap"]]
    for (system,), group in _grouped(rows, "system").items():
        worst = max(group, key=lambda row: row["overlap"])
        problem = (
            f"{count(len(group), 'killed attempt')} still there when a retry ran, "
            f"the longest {worst['id']} for {duration(worst['overlap'])}"
        )
        yield run.finding("overlap", (system, run.pool), problem, "kills", since=since.replace(microsecond=0))


def _silence(run: _Run) -> Iterator[Finding]:
    since = run.ago(run.limits.silent_for_s)
    for row in run.store.query(_SQL["last_heard"], {"system": run.system, "at": run.at}).rows:
        heard = row["heard"]
        if heard and heard < since and row["goes_on"]:
            heard = run.store.value(_SQL["last_heard_exactly"], {"system": row["system"], "at": run.at})
        if heard is None:
            problem = f"all its events are stamped after {clock(run.at)}"
        elif heard < since:
            problem = f"no event for {duration((run.at - heard).total_seconds())}, since {clock(heard)}"
        else:
            continue
        yield Finding("silence", row["system"], "", problem, Question("status"))


_CHECKS: dict[str, Callable[[_Run], Iterator[Finding]]] = {
    "pending": _pending,
    "stuck": _stuck,
    "orphans": _orphans,
    "idle": _idle,
    "overlap": _overlap,
    "silence": _silence,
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
) -> list[Finding]:
    """What trips now, or at `at`. With nothing to look at that is the finding `no_data`, so none means healthy."""
    if not checks:
        raise UsageError("every check is turned off")
    if missing := _missing(store, system, pool):
        return [Finding("no_data", system or "", pool or "", missing, Question("status"))]
    run = _Run(store, thresholds or Thresholds(), system or "", pool or "", at or datetime.now(UTC), at)
    return [finding for name, check in _CHECKS.items() if name in checks for finding in check(run)]


def _missing(store: Store, system: str | None, pool: str | None) -> str:
    systems = list(newest_events(store))
    if not systems:
        return "the store holds no events"
    if system and system not in systems:
        return f"there is no system {quoted(system)}. The systems are: {listed(systems)}"
    try:
        if pool:
            find_pool(store, pool, system)
    except NotFound as error:
        return str(error)
    except Ambiguous:
        return ""
    return ""


def _grouped(rows: _Rows, *columns: str) -> dict[tuple[str, ...], _Rows]:
    groups: dict[tuple[str, ...], _Rows] = {}
    for row in rows:
        groups.setdefault(tuple(row[column] for column in columns), []).append(row)
    return dict(sorted(groups.items()))
