"""The page of a job, a worker, a resource or a loop's pass."""

from __future__ import annotations

import dataclasses
import itertools
from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta
from typing import Annotated, Any

from fastapi import APIRouter, Request, Response

from lifecycle._ask import left_out
from lifecycle._ask.timeline import Timeline, load_timeline, stage_rows
from lifecycle._ask.why import explain_job
from lifecycle._base.errors import UsageError
from lifecycle._base.message import Question
from lifecycle._base.table import Table
from lifecycle._base.text import duration
from lifecycle._base.vocabulary import FLAGS, KINDS_WITH_ATTEMPTS
from lifecycle._present.wording import command_line
from lifecycle._store import Store
from lifecycle.fold import Attempt, Stage

from ..asking import SQL, at_of
from ..backend import TheBackend
from ..parameters import OneAttemptById, only
from . import charts
from .charts import Lane
from .links import entity_link, link
from .members import members
from .rendering import page
from .waits import why_for_page
from .wording import how_measured

router = APIRouter()

_MOST_ATTEMPTS = 50
_MOST_BARS = 2000
_MARGIN = timedelta(minutes=30)


def entity_page(
    request: Request, backend: TheBackend, given: Annotated[OneAttemptById, only(OneAttemptById)]
) -> Response:
    store, kind = backend.store().asking_once(), request.scope["path"].removeprefix("/")
    if not given.id:
        raise UsageError(f"the address names no {kind}: it needs ?id=")
    moment = given.moment()
    at = at_of(moment)
    timeline = load_timeline(store, given.id, given.system, kind, moment.now, at=at)
    system, _, id_ = timeline.entity
    attempt = timeline.attempt(given.attempt_number()) if timeline.attempts else None
    parts = {
        title: members(store, moment, system, of_kind, column, id_)
        for title, of_kind, column in (("Jobs", "job", "host"), ("Resources", "resource", "parent"))
        if kind == "worker"
    }
    if parts:
        shown = {(one.system, one.kind, one.id) for part in parts.values() for one, _ in part.attempts}
        began = min((one.start_time for one in timeline.attempts), default=None)
        timeline.notes += left_out.at_limit(store, moment, None, shown)
        timeline.notes += left_out.pruned([timeline.records[system]], began)
    lanes = [*_lanes(timeline, at), *(lane for part in parts.values() for lane in part.lanes())]
    if without_steps := sum(len(lane.stages) for lane in lanes) > _MOST_BARS:
        lanes = [dataclasses.replace(lane, stages=_whole_stages(lane.stages)) for lane in lanes]
    show = Question("show", id_, {"system": system, "kind": None if kind == "job" else kind, "at": at, "format": "csv"})
    values: dict[str, Any] = {"why": None}
    if attempt is not None:
        values |= _surroundings(store, timeline, attempt, at)
    if attempt is not None and kind == "job":
        values["why"] = why_for_page(explain_job(store, id_, system, attempt.attempt, moment.now, at=at), at)
    return page(
        request,
        "entity.html",
        200,
        moment,
        {"system": system},
        timeline=timeline,
        attempt=attempt,
        figure=charts.timeline(lanes) if lanes else None,
        most_attempts=_MOST_ATTEMPTS,
        overlaps=list(_overlaps(timeline)),
        stages=_stages(timeline),
        events=timeline.event_table(),
        without_steps=without_steps,
        all_stages=command_line(show),
        all_events=command_line(show).replace(" show ", " show --events ", 1),
        members=parts,
        flags=FLAGS,
        **values,
    )


for _kind in KINDS_WITH_ATTEMPTS:
    router.add_api_route(f"/{_kind}", entity_page)


def _lanes(timeline: Timeline, at: datetime | None) -> Iterator[Lane]:
    for attempt in timeline.attempts[-_MOST_ATTEMPTS:]:
        alone = attempt.kind != "job" and len(timeline.attempts) == 1
        name = f"this {attempt.kind}" if alone else f"attempt {attempt.attempt}"
        yield Lane(name, attempt.stages, timeline.limit(attempt))
        for job in timeline.carriers.get(attempt.attempt, []):
            href = entity_link(job.system, job.kind, job.id, job.attempt, at)
            yield Lane(f"as {job.system} {job.id}", job.stages, timeline.limit(job), href)


def _whole_stages(steps: Sequence[Stage]) -> list[Stage]:
    runs = [list(run) for _, run in itertools.groupby(steps, lambda step: step.stage)]
    return [Stage(run[0].stage, "", run[0].start_time, run[-1].end_time) for run in runs]


def _stages(timeline: Timeline) -> Table:
    """Each attempt's stages, and those of the jobs that it ran as. An open one has its length up to its limit."""
    rows = []
    for attempt in timeline.attempts:
        for one in (attempt, *timeline.carriers.get(attempt.attempt, [])):
            limit = timeline.limit(one)
            whose = {
                "attempt": attempt.attempt if len(timeline.attempts) > 1 else None,
                "runs_as": "" if one is attempt else f"{one.system} {one.id}",
            }
            for row in stage_rows(one):
                seconds = ((row["end_time"] or limit.time) - row["start_time"]).total_seconds()
                measured = how_measured(one, limit) if row["position"] == len(one.stages) else ""
                rows.append(whose | row | {"seconds": seconds, "measured": measured})
    columns = ["attempt", "runs_as", "stage", "step", "seconds", "measured", "start_time", "end_time"]
    return Table(columns, rows, {"seconds": "seconds"})


def _overlaps(timeline: Timeline) -> Iterator[str]:
    """Where a retry ran while the attempt before it, or the job that that ran as, was still there."""
    for earlier, retry in itertools.pairwise(timeline.attempts):
        ran_at = next((stage.start_time for stage in retry.stages if stage.stage == "running"), None)
        if ran_at is None or retry.kind != "job":
            continue
        parts = [earlier, *timeline.carriers.get(earlier.attempt, [])]
        ends = [part.end_time for part in parts if part.end_time]
        began = f"Attempt {retry.attempt} began to run"
        if len(ends) < len(parts):
            yield f"{began}, and attempt {earlier.attempt} is not known to be gone."
        elif ran_at < max(ends):
            early = "at least " * any(part.approximate for part in parts) + duration(
                (max(ends) - ran_at).total_seconds()
            )
            yield f"{began} {early} before attempt {earlier.attempt} was really gone."


def _surroundings(store: Store, timeline: Timeline, attempt: Attempt, at: datetime | None) -> dict[str, Any]:
    known = store.value(SQL["is_worker"], {"system": attempt.system, "id": attempt.host})
    until = attempt.end_time + _MARGIN if attempt.end_time and attempt.end_time + _MARGIN < timeline.now else None
    period = {"since": attempt.start_time - _MARGIN, "until": until} if attempt.start_time < timeline.now else {}
    limit = timeline.limit(attempt)
    length = duration((limit.time - attempt.start_time).total_seconds())
    return {
        "host_is_known": bool(known),
        "pool_link": link("/pool", system=attempt.system, pool=attempt.pool, at=at, **period),
        "length": f"{length} {how_measured(attempt, limit)}".strip(),
    }
