"""A group's page: a Gantt chart of its jobs, with the critical path marked."""

from __future__ import annotations

from typing import Annotated

from fastapi import APIRouter, Request, Response

from lifecycle._ask.lookup import Ambiguous, choose, listed, pruned_aside, quoted
from lifecycle._ask.reports import Filters, run_report
from lifecycle._base.errors import NotFound, UsageError
from lifecycle._base.text import clock

from ..asking import SQL
from ..backend import TheBackend
from ..parameters import AsOf, only
from . import charts
from .members import members
from .rendering import page
from .wording import MEASURED

router = APIRouter()


class OneGroup(AsOf):
    system: str = ""
    group_id: str = ""


@router.get("/group")
def group_page(request: Request, backend: TheBackend, given: Annotated[OneGroup, only(OneGroup)]) -> Response:
    store, group_id, asked = backend.store().asking_once(), given.group_id, given.system
    if not group_id:
        raise UsageError("the address names no group: it needs ?group_id=")
    systems = [row["system"] for row in store.query(SQL["group_systems"], {"group_id": group_id, "system": asked}).rows]
    if len(systems) > 1:
        message = choose(f"the group {quoted(group_id)} is in the systems {listed(systems)}", "system")
        raise Ambiguous(message, [(system, "group", group_id) for system in systems])
    if not systems:
        where = f" in the system {quoted(asked)}" if asked else ""
        raise NotFound(f"there is no group {quoted(group_id)}{where}{pruned_aside(store, asked)}")
    system, moment = systems[0], given.moment()
    critical = run_report(store, "critical-path", Filters(system, group_id=group_id), moment=moment)
    on_path = {row["id"] for row in critical.rows}
    jobs = members(store, moment, system, "job", "group_id", group_id, on_path)
    if not jobs.total:
        raise NotFound(f"the group {quoted(group_id)} had no job by {clock(moment.now)}")
    # The length is the report's, which leaves out the jobs that never ran.
    span = (critical.rows[0]["_began"], critical.rows[0]["_ended"]) if critical.rows else None
    still = [MEASURED[limit.by] for job, limit in jobs.attempts if job.id in on_path and limit.by in ("now", "records")]
    figure = charts.timeline(jobs.lanes(on_path), span)
    values = {"jobs": jobs, "critical": critical, "span": span, "measured": min(still, default="took")}
    place = {"system": system, "group_id": group_id}
    return page(request, "group.html", 200, moment, place, figure=figure, **place, **values)
