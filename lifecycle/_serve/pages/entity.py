"""The page of a job, a worker, a resource or a loop's pass."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from datetime import timedelta
from typing import Annotated, Any

from fastapi import APIRouter, Request, Response

from lifecycle._ask.lookup import find_attempt
from lifecycle._ask.timeline import Timeline, load_timeline
from lifecycle._ask.why import explain_job
from lifecycle._base.errors import UsageError
from lifecycle._base.text import duration
from lifecycle._base.vocabulary import FLAGS, KINDS_WITH_ATTEMPTS
from lifecycle._store import Store, text_set
from lifecycle.fold import Attempt

from ..asking import SQL
from ..backend import TheBackend
from ..parameters import OneAttemptById, only
from . import charts
from .charts import Lane
from .links import entity_link, link
from .members import lane, members
from .rendering import page
from .waits import why_for_page

router = APIRouter()

_MOST_ATTEMPTS = 50
_MARGIN = timedelta(minutes=30)


def entity_page(
    request: Request, backend: TheBackend, given: Annotated[OneAttemptById, only(OneAttemptById)]
) -> Response:
    store, kind = backend.store(), request.scope["path"].removeprefix("/")
    if not given.id:
        raise UsageError(f"the address names no {kind}: it needs ?id=")
    timeline = load_timeline(store, given.id, given.system, kind)
    system, _, id_ = timeline.entity
    attempt = find_attempt(timeline.entity, timeline.attempts, given.attempt_number()) if timeline.attempts else None
    parts = {
        title: members(store, system, of_kind, column, id_)
        for title, of_kind, column in (("Jobs", "job", "host"), ("Resources", "resource", "parent"))
        if kind == "worker"
    }
    lanes = [*_lanes(timeline), *(lane(row) for table in parts.values() for row in table.rows)]
    values: dict[str, Any] = {"why": None}
    if attempt is not None:
        values |= _surroundings(store, timeline, attempt)
    if attempt is not None and kind == "job":
        values["why"] = why_for_page(explain_job(store, id_, system, attempt.attempt, timeline.now))
    return page(
        request,
        "entity.html",
        timeline=timeline,
        attempt=attempt,
        figure=charts.timeline(lanes, timeline.now) if lanes else None,
        most_attempts=_MOST_ATTEMPTS,
        overlaps=list(_overlaps(timeline)),
        stages=timeline.stage_table(),
        events=timeline.event_table(),
        members=parts,
        flags=FLAGS,
        **values,
    )


for _kind in KINDS_WITH_ATTEMPTS:
    router.add_api_route(f"/{_kind}", entity_page)


def _lanes(timeline: Timeline) -> Iterator[Lane]:
    for attempt in timeline.attempts[-_MOST_ATTEMPTS:]:
        alone = attempt.kind != "job" and len(timeline.attempts) == 1
        yield Lane(f"this {attempt.kind}" if alone else f"attempt {attempt.attempt}", attempt.stages, attempt.end_time)
        for job in timeline.carriers.get(attempt.attempt, []):
            href = entity_link(job.system, job.kind, job.id, job.attempt)
            yield Lane(f"as {job.system} {job.id}", job.stages, job.end_time, href)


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


def _surroundings(store: Store, timeline: Timeline, attempt: Attempt) -> dict[str, Any]:
    known = store.query(SQL["workers"].replace("$ids", text_set([attempt.host])), {"system": attempt.system}).rows
    until = attempt.end_time + _MARGIN if attempt.end_time and attempt.end_time + _MARGIN < timeline.now else None
    period = {"since": attempt.start_time - _MARGIN, "until": until} if attempt.start_time < timeline.now else {}
    return {
        "host_is_known": bool(known),
        "pool_link": link("/pool", system=attempt.system, pool=attempt.pool, **period),
    }
