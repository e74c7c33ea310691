"""What deserves a look, each with the page that tells more: what `check` trips on, and what stood out in a period."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import Any, NamedTuple

from lifecycle._ask.check import Finding, run_checks
from lifecycle._ask.reports import REPORTS
from lifecycle._ask.reports.run import new_request, query_text
from lifecycle._ask.why import CAUSES
from lifecycle._ask.why.cures import cures
from lifecycle._base.table import Table
from lifecycle._base.text import duration

from .links import entity_link
from .view import View
from .wording import address_of, time_text

_OVERHEAD = ("provisioning", "starting", "finishing", "killing")
_NOTABLE_SHARE = 0.25
_MOST_ALIKE = 5
_MOST_LONG_WAITS = 6
_JOINED_S = 1800


class Alarm(NamedTuple):
    title: str
    system: str
    pool: str
    problem: str
    href: str
    about_queue: bool = False
    since: datetime | None = None
    """When the pool's backlog began."""
    cures: Sequence[str] = ()
    """Each names the `what-if` that tests a change."""


def tripped(view: View) -> list[Alarm]:
    """Exactly what `lifecycle check` finds at the instant."""
    findings = run_checks(view.store, system=view.system, pool=view.pool, moment=view.instant)
    return [
        Alarm(one.title, one.system, one.pool, one.problem, _page_of(view, one), one.check in ("pending", "starved"))
        for one in findings
    ]


def backlogs_of(view: View) -> Table:
    """One that hovers at the threshold counts once."""
    return view.over("backlogs", join_within_s=_JOINED_S)


def bare_backlogs_of(view: View) -> Table:
    """Without their causes and notes, which take most of the time."""
    report = REPORTS["backlogs"]
    request = new_request(view.store, report, view.filters, view.moment, {"join_within_s": _JOINED_S})
    return dataclasses.replace(report.fetch(request, query_text(request.file)), units=dict(report.units))


def dated(alarms: list[Alarm], backlogs: Table) -> list[Alarm]:
    """Those about a queue get the start of its latest backlog."""
    starts = {(row["system"], row["pool"]): row["start"] for row in backlogs.rows}
    return [one._replace(since=starts.get((one.system, one.pool))) if one.about_queue else one for one in alarms]


def fold_alike(alarms: list[Alarm]) -> tuple[list[Alarm], dict[str, list[Alarm]]]:
    """The first few of each title, and by title the others, so that no kind of trouble buries another."""
    alike: dict[str, list[Alarm]] = {}
    for alarm in alarms:
        alike.setdefault(alarm.title, []).append(alarm)
    first = [alarm for group in alike.values() for alarm in group[:_MOST_ALIKE]]
    return first, {title: group[_MOST_ALIKE:] for title, group in alike.items() if group[_MOST_ALIKE:]}


def long_waits(view: View, backlogs: Table) -> list[Alarm]:
    """For the pools with the longest."""
    of_pool: dict[tuple[str, str], list[dict[str, Any]]] = {}
    for row in sorted(backlogs.rows, key=lambda row: -row["longest_wait"]):
        of_pool.setdefault((row["system"], row["pool"]), []).append(row)
    return [_long_wait(view, rows) for rows in list(of_pool.values())[:_MOST_LONG_WAITS]]


def _long_wait(view: View, backlogs: list[dict[str, Any]]) -> Alarm:
    """Of one pool's backlogs, the worst of which comes first."""
    row = backlogs[0]
    problem = f"a job waited {duration(row['longest_wait'])}"
    problem += f" in the worst of {len(backlogs):,} backlogs, which" if len(backlogs) > 1 else " in a backlog that"
    problem += f" began at {time_text(row['start'])} and "
    problem += f"lasted {duration(row['seconds'])}" if row["end"] else "is not over"
    if row["main_cause"] not in (None, "unknown"):
        problem += f". Main cause: {CAUSES[row['main_cause']]}"
    href = entity_link(row["system"], "job", row["longest_id"], at=view.at)
    causes = {row["main_cause"]: row["cause_share"] or 0, "others": 1 - (row["cause_share"] or 0)}
    until = view.until.replace(microsecond=0)
    tests = cures(view.store, view.moment, row["system"], row["pool"], causes, view.since, until)
    return Alarm("Long wait", row["system"], row["pool"], problem, href, cures=tests)


def overheads(view: View, splits: list[dict[str, Any]]) -> Iterator[Alarm]:
    """The stages in which jobs held a host without running, for a large share of their time."""
    for split in splits:
        shares, place = split["shares"], {"system": split["system"], "pool": split["pool"]}
        for stage in _OVERHEAD:
            if shares.get(stage, 0) >= _NOTABLE_SHARE:
                problem = (
                    f"{stage} took {shares[stage]:.0%} of its jobs' time, and running {shares.get('running', 0):.0%}"
                )
                yield Alarm(
                    f"Slow {stage}", split["system"], split["pool"], problem, view.link("/pool", **place) + "#stages"
                )


def _page_of(view: View, finding: Finding) -> str:
    if finding.check in ("pending", "starved", "miscount", "clogged", "idle"):
        return view.link("/pool", system=finding.system, pool=finding.pool)
    return address_of(finding.question) or view.link("/", system=finding.system, pool="")
