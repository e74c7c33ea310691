"""The page of a job, a worker, a resource or a loop's pass."""

from __future__ import annotations

import dataclasses
import itertools
from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta
from typing import Annotated, Any

from fastapi import APIRouter, Request, Response

from lifecycle._ask import left_out
from lifecycle._ask.coverage import Moment, systems
from lifecycle._ask.lookup import known_entity, quoted
from lifecycle._ask.timeline import Timeline, load_timeline, stage_rows
from lifecycle._ask.why import explain_job
from lifecycle._base.errors import NotFound, UsageError
from lifecycle._base.table import Table
from lifecycle._base.text import clock, duration
from lifecycle._base.vocabulary import FLAGS, KINDS_WITH_ATTEMPTS
from lifecycle._store import Store
from lifecycle.fold import Attempt, Stage

from ..asking import SQL, at_of
from ..backend import TheBackend
from ..parameters import OneAttemptById, only
from . import charts
from .charts import Lane
from .links import entity_link, link
from .members import Members, all_members, members, system_of
from .notices import leaks, overlaps
from .paging import WithTables, table_page, whole
from .rendering import page
from .waits import why_for_page
from .wording import how_measured

router = APIRouter()

_MOST_ATTEMPTS = 50
_MOST_BARS = 2000
_MOST_NEEDS = 20
_MOST_OVERLAPS = 5
# The tables of a worker's page: the kind of what they list, and its column that names the worker.
_OF_WORKER = {"jobs": ("job", "host"), "resources": ("resource", "parent")}
_MARGIN = timedelta(minutes=30)


class OneEntity(OneAttemptById, WithTables):
    pass


def entity_page(request: Request, backend: TheBackend, given: Annotated[OneEntity, only(OneEntity)]) -> Response:
    store, kind = backend.store().asking_once(), request.scope["path"].removeprefix("/")
    if not given.id:
        raise UsageError(f"the address names no {kind}: it needs ?id=")
    moment = given.moment()
    at = at_of(moment)
    is_bare_host = kind == "worker" and not known_entity(store, given.id, given.system, kind, moment=moment)
    if is_bare_host and (system := system_of(store, "host", given.id, given.system)):
        return _host_page(request, store, moment, system, given)
    timeline = load_timeline(store, given.id, given.system, kind, moment.now, at=at)
    system, _, id_ = timeline.entity
    of_worker = _OF_WORKER if kind == "worker" else {}
    if given.wants_table:
        tables = {"stages": whole(_stages(timeline)), "events": whole(timeline.event_table())}
        tables |= {name: all_members(store, moment, system, *link_by, id_) for name, link_by in of_worker.items()}
        return table_page(request, given, moment, system, f"{kind.capitalize()} {id_}", tables)
    attempt = timeline.attempt(given.attempt_number()) if timeline.attempts else None
    parts = {name: members(store, moment, system, *link_by, id_) for name, link_by in of_worker.items()}
    if parts:
        began = min((one.start_time for one in timeline.attempts), default=None)
        timeline.notes += _notes_on_members(store, moment, system, parts, began)
    lanes = [*_lanes(timeline, at), *(lane for part in parts.values() for lane in part.lanes())]
    figure, without_steps = _chart(lanes)
    values: dict[str, Any] = {"why": None}
    if attempt is not None:
        values |= _surroundings(store, moment, timeline, attempt)
    if attempt is not None and kind == "job":
        values["why"] = why_for_page(
            explain_job(store, id_, system, attempt.attempt, moment.now, at=at, by=given.by), at
        )
    may_leak = kind == "resource" or (kind == "worker" and parts["resources"].open)
    return page(
        request,
        "entity.html",
        200,
        moment,
        {"system": system},
        timeline=timeline,
        attempt=attempt,
        figure=figure,
        most_attempts=_MOST_ATTEMPTS,
        notices=[*overlaps(timeline)[-_MOST_OVERLAPS:], *(leaks(store, moment, timeline) if may_leak else [])],
        stages=_stages(timeline),
        events=timeline.event_table(),
        without_steps=without_steps,
        members=parts,
        flags=FLAGS,
        **values,
    )


for _kind in KINDS_WITH_ATTEMPTS:
    router.add_api_route(f"/{_kind}", entity_page)


def _host_page(request: Request, store: Store, moment: Moment, system: str, given: OneEntity) -> Response:
    """For a host that jobs name, and that has no events of its own."""
    if given.wants_table:
        tables = {"jobs": all_members(store, moment, system, *_OF_WORKER["jobs"], given.id)}
        return table_page(request, given, moment, system, f"Host {given.id}", tables)
    jobs = members(store, moment, system, *_OF_WORKER["jobs"], given.id)
    if not jobs.total:
        raise NotFound(f"no job had started on the host {quoted(given.id)} by {clock(moment.now)}")
    parts = {"jobs": jobs}
    values = {"figure": _chart(jobs.lanes())[0], "notes": _notes_on_members(store, moment, system, parts, None)}
    return page(
        request, "host.html", 200, moment, {"system": system}, system=system, id=given.id, members=parts, **values
    )


def _notes_on_members(
    store: Store, moment: Moment, system: str, parts: dict[str, Members], began: datetime | None
) -> list[str]:
    shown = {(one.system, one.kind, one.id) for part in parts.values() for one, _ in part.attempts}
    return [*left_out.at_limit(store, moment, None, shown), *left_out.pruned([systems(store, moment)[system]], began)]


def _chart(lanes: list[Lane]) -> tuple[charts.Figure | None, bool]:
    """The timeline, and whether it leaves out steps, of which there are too many."""
    if without_steps := sum(len(lane.stages) for lane in lanes) > _MOST_BARS:
        lanes = [dataclasses.replace(lane, stages=_whole_stages(lane.stages)) for lane in lanes]
    return charts.timeline(lanes) if lanes else None, without_steps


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


def _surroundings(store: Store, moment: Moment, timeline: Timeline, attempt: Attempt) -> dict[str, Any]:
    at, needs = at_of(moment), list(attempt.needs[:_MOST_NEEDS])
    params = {"system": attempt.system, "ids": needs, "at": moment.cutoff}
    stored = {row["id"]: row["name"] for row in store.query(SQL["stored_jobs"], params).rows} if needs else {}
    until = attempt.end_time + _MARGIN if attempt.end_time and attempt.end_time + _MARGIN < timeline.now else None
    period = {"since": attempt.start_time - _MARGIN, "until": until} if attempt.start_time < timeline.now else {}
    limit = timeline.limit(attempt)
    length = duration((limit.time - attempt.start_time).total_seconds())
    return {
        "needs": {id_: stored.get(id_) for id_ in needs},
        "pool_link": link("/pool", system=attempt.system, pool=attempt.pool, at=at, **period),
        "length": f"{length} {how_measured(attempt, limit)}".strip(),
    }
