"""A group's page: a Gantt chart of its jobs, with the critical path marked."""

from __future__ import annotations

from typing import Annotated

from fastapi import APIRouter, Request, Response

from lifecycle._ask.lookup import pruned_aside, quoted
from lifecycle._ask.reports import Filters, run_report
from lifecycle._base.errors import NotFound, UsageError
from lifecycle._base.text import clock, current_zone

from ..backend import TheBackend
from ..parameters import AsOf, only
from . import charts
from .members import all_members, members, system_of
from .paging import WithTables, table_page
from .rendering import page
from .wording import MEASURED

router = APIRouter()


class OneGroup(AsOf, WithTables):
    system: str = ""
    group_id: str = ""


@router.get("/group")
def group_page(request: Request, backend: TheBackend, given: Annotated[OneGroup, only(OneGroup)]) -> Response:
    store, group_id, moment = backend.store().asking_once(), given.group_id, given.moment()
    if not group_id:
        raise UsageError("the address names no group: it needs ?group_id=")
    if (system := system_of(store, "group_id", group_id, given.system)) is None:
        where = f" in the system {quoted(given.system)}" if given.system else ""
        raise NotFound(f"there is no group {quoted(group_id)}{where}{pruned_aside(store, given.system)}")
    if given.wants_table:
        tables = {"jobs": all_members(store, moment, system, "job", "group_id", group_id)}
        return table_page(request, given, moment, system, f"Group {group_id}", tables)
    critical = run_report(store, "critical-path", Filters(system, group_id=group_id, tz=current_zone()), moment=moment)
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
