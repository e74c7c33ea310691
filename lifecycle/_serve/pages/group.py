"""A group's page: a Gantt chart of its jobs, with the critical path marked."""

from __future__ import annotations

from datetime import UTC, datetime
from typing import Annotated

from fastapi import APIRouter, Request, Response

from lifecycle._ask.lookup import Ambiguous, choose, listed, quoted
from lifecycle._ask.reports import Filters, run_report
from lifecycle._base.errors import NotFound, UsageError

from ..asking import SQL
from ..backend import TheBackend
from ..parameters import Parameters, only
from . import charts
from .members import lane, members
from .rendering import page

router = APIRouter()


class OneGroup(Parameters):
    system: str = ""
    group_id: str = ""


@router.get("/group")
def group_page(request: Request, backend: TheBackend, given: Annotated[OneGroup, only(OneGroup)]) -> Response:
    store, group_id, asked = backend.store(), given.group_id, given.system
    if not group_id:
        raise UsageError("the address names no group: it needs ?group_id=")
    systems = [row["system"] for row in store.query(SQL["group_systems"], {"group_id": group_id, "system": asked}).rows]
    if len(systems) > 1:
        message = choose(f"the group {quoted(group_id)} is in the systems {listed(systems)}", "system")
        raise Ambiguous(message, [(system, "group", group_id) for system in systems])
    missing = NotFound(f"there is no group {quoted(group_id)}" + (f" in the system {quoted(asked)}" if asked else ""))
    if not systems:
        raise missing
    now = datetime.now(UTC)
    critical = run_report(store, "critical-path", Filters(systems[0], group_id=group_id), now=now)
    on_path = {row["id"] for row in critical.rows}
    jobs = members(store, systems[0], "job", "group_id", group_id, on_path)
    if not jobs.rows:
        raise missing
    figure = charts.timeline([lane(row, marked=row["id"] in on_path) for row in jobs.rows], now)
    values = {"jobs": jobs, "critical": critical, "figure": figure, "now": now}
    return page(request, "group.html", system=systems[0], group_id=group_id, **values)
