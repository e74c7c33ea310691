"""A group's page: a Gantt chart of its jobs, with the critical path marked."""

from __future__ import annotations

from datetime import UTC, datetime

from fastapi import APIRouter, Request, Response

from lifecycle._ask.lookup import Ambiguous, listed, quoted
from lifecycle._ask.reports import Filters, run_report
from lifecycle._base.errors import NotFound, UsageError

from ..asking import SQL, last, texts_of
from ..backend import TheBackend
from ..rendering import page
from . import charts
from .members import lane, members

router = APIRouter(include_in_schema=False)


@router.get("/group")
def group_page(request: Request, backend: TheBackend) -> Response:
    texts, store = texts_of(request), backend.store()
    group_id, asked = last(texts, "group_id"), last(texts, "system")
    if not group_id:
        raise UsageError("the address names no group: it needs ?group_id=")
    systems = [row["system"] for row in store.query(SQL["group_systems"], {"group_id": group_id, "system": asked}).rows]
    if len(systems) > 1:
        message = f"the group {quoted(group_id)} is in the systems {listed(systems)}: choose one with --system"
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
