"""Failures by job and by host, and what they and the regressions add to the overview."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Annotated

from fastapi import APIRouter, Request, Response

from lifecycle._base.table import Table
from lifecycle._base.text import count, duration

from ..backend import TheBackend
from ..parameters import only
from . import topic_charts
from .findings import Alarm, fold_alike
from .links import entity_link
from .topics import Topic, has_several_systems, regressions_of, slowed, title_of, topic_page, topic_view
from .view import View, side_by_side
from .wording import time_text

router = APIRouter()

_MOST_BARS = 12
# A job is a finding if it was flaky so often, and in such a share of its attempts.
_FLAKY_TIMES, _FLAKY_SHARE = 3, 0.02


@router.get("/failures")
def failures_page(request: Request, backend: TheBackend, given: Annotated[Topic, only(Topic)]) -> Response:
    view = topic_view(backend, given)
    found = side_by_side(name=lambda: view.over("failures"), host=lambda: view.over("failures", by=["host"]))
    found["host"].rows = [row for row in found["host"].rows if row["host"]]
    figures = {}
    for key, table in found.items():
        failing, with_system = [row for row in table.rows if row["failed"]][:_MOST_BARS], has_several_systems(table)
        bars = {title_of(row, key, with_system=with_system): row for row in failing}
        figures[key] = topic_charts.failures(bars) if bars else None
    return topic_page(request, "failures.html", view, jobs=found["name"], hosts=found["host"], figures=figures)


@router.get("/findings")
def findings_page(request: Request, backend: TheBackend, given: Annotated[Topic, only(Topic)]) -> Response:
    """The overview loads its first panel, which takes too long to make that page wait for it."""
    view = topic_view(backend, given, hindsight=False)
    regressions, jobs, hosts = side_by_side(
        regressions=lambda: regressions_of(view),
        jobs=lambda: view.over("failures"),
        hosts=lambda: view.over("failures", by=["host"]),
    ).values()
    alarms, folded = fold_alike([*_slower(view, regressions), *_suspect(view, hosts), *_flaky(view, jobs, hosts)])
    return topic_page(request, "findings.html", view, alarms=alarms, folded=folded, regressions=regressions)


def _slower(view: View, regressions: Table) -> Iterator[Alarm]:
    for row in regressions.rows:
        problem = (
            f"{slowed(row)}: the median went from {duration(row['p50_before'])} to {duration(row['p50_after'])} "
            f"at {time_text(row['since'].replace(microsecond=0))}"
        )
        problem += f", near the change “{row['change']}”" if row["change"] else ""
        problem += f", at the commit {row['commit']}" if row["commit"] else ""
        href = view.link("/findings", system=row["system"]) + "#regressions"
        yield Alarm("Regression", row["system"], row["pool"], problem, href)


def _suspect(view: View, hosts: Table) -> Iterator[Alarm]:
    for row in hosts.rows:
        if row["suspect"]:
            problem = (
                f"{row['failed']:,} of {count(row['attempts'], 'attempt')} failed on {row['host']}, "
                f"where its mix of jobs explains {row['expected']:,.1f}"
            )
            href = entity_link(row["system"], "worker", row["host"], at=view.at)
            yield Alarm("Suspect host", row["system"], "", problem, href)


def _flaky(view: View, jobs: Table, hosts: Table) -> Iterator[Alarm]:
    """A bad host makes every job look flaky, so what ran on a suspect is left out."""
    suspects = [row["host"] for row in hosts.rows if row["suspect"]]
    rows = view.over("failures", host=suspects).rows if suspects else []
    on_suspects = {(row["system"], row["name"]): row for row in rows}
    found = []
    for row in jobs.rows:
        there = on_suspects.get((row["system"], row["name"]), {})
        flaky, attempts = (row[column] - there.get(column, 0) for column in ("flaky", "attempts"))
        if row["name"] and flaky >= max(_FLAKY_TIMES, _FLAKY_SHARE * attempts):
            problem = f"{row['name']} failed and then passed {flaky:,} times in {count(attempts, 'attempt')}"
            found.append((flaky, row["system"], problem + " on hosts that are no suspects" * bool(there)))
    for _, system, problem in sorted(found, reverse=True):
        yield Alarm("Flaky job", system, "", problem, view.link("/failures", system=system))
