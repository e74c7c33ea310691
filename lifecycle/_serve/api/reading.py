"""The routes that programs read."""

from __future__ import annotations

from collections.abc import Callable
from datetime import UTC, datetime

from fastapi import APIRouter, Request
from fastapi.responses import JSONResponse, Response

from lifecycle._ask.lookup import listed, quoted
from lifecycle._ask.reports import REPORTS, Report, find_report
from lifecycle._ask.timeline import load_timeline
from lifecycle._ask.why import explain_job
from lifecycle._base.errors import LifecycleError, NotFound, Unavailable, UsageError
from lifecycle._base.table import Table
from lifecycle._base.text import clock, duration, parse_duration_s
from lifecycle._present.output import render, to_json
from lifecycle._present.why import as_json
from lifecycle._store import Store

from ..asking import SQL, Texts, activity, attempt_number, last, report_from, texts_of
from ..backend import TheBackend
from .describing import failures, parameters, report_help

router = APIRouter()

_HEALTH_TIMEOUT_S = 5
_MOST_NOTE_BYTES = 3000
_MEDIA_TYPES = {"json": "application/json", "csv": "text/csv", "markdown": "text/markdown"}
_FORMAT_HELP = {"format": "json (the default), csv or markdown"}
_PENDING_HELP = report_help(REPORTS["pending"]) | _FORMAT_HELP
_PENDING_HELP["max_age"] = "Answer 503 if a system that the answer covers has been silent for longer, such as 5m"
_JOB_HELP = {
    "id": "The job's id",
    "system": "Needed where several systems have the id",
    "attempt": "The attempt that `why` explains; by default the last",
}
_JOB_FAILURES = failures(400, 401, 404, 409, 503)


@router.head("/healthz", include_in_schema=False)
@router.get("/healthz", responses=failures(503), openapi_extra={"security": []})
def health(backend: TheBackend) -> JSONResponse:
    """Whether the store answers. It needs no token, and so tells nothing more."""
    try:
        backend.store(_HEALTH_TIMEOUT_S).query(SQL["alive"])
    except LifecycleError:
        raise Unavailable("the store does not answer") from None
    return JSONResponse({"status": "ok"})


@router.get(
    "/v1/pending",
    responses=failures(400, 401, 404, 503),
    openapi_extra=parameters(_PENDING_HELP, repeated=("attr", "by")),
)
def pending(request: Request, backend: TheBackend) -> Response:
    """The rows of the report `pending`. With `max_age`, an answer of no rows really means that nothing waits."""
    texts, store = texts_of(request, _PENDING_HELP), backend.store()
    if "max_age" in texts:
        # Before the count, so that the count includes the event that vouches for it.
        _require_news(store, last(texts, "system"), last(texts, "pool"), last(texts, "max_age"))
    return _table_response(report_from(store, REPORTS["pending"], texts), "pending", texts)


@router.get("/v1/reports", responses=failures(401))
async def reports() -> JSONResponse:
    """Each report's name, question and parameters."""
    return JSONResponse(
        [{"name": one.name, "question": one.question, "parameters": report_help(one)} for one in REPORTS.values()]
    )


def _report_route(report: Report) -> Callable[[Request, TheBackend], Response]:
    def route(request: Request, backend: TheBackend) -> Response:
        texts = texts_of(request, report_help(report) | _FORMAT_HELP)
        return _table_response(report_from(backend.store(), report, texts), report.name, texts)

    return route


for _report in REPORTS.values():
    router.add_api_route(
        f"/v1/reports/{_report.name}",
        _report_route(_report),
        name=f"report_{_report.name.replace('-', '_')}",
        description=_report.question,
        responses=failures(400, 401, 503),
        openapi_extra=parameters(
            report_help(_report) | _FORMAT_HELP,
            repeated=("attr", *(option.key for option in _report.options if option.multiple)),
        ),
    )


@router.get("/v1/reports/{name}", include_in_schema=False)
async def unknown_report(name: str) -> None:
    find_report(name)


@router.get("/v1/jobs", responses=_JOB_FAILURES, openapi_extra=parameters(_JOB_HELP))
def job_by_parameter(request: Request, backend: TheBackend) -> Response:
    """The same as `/v1/jobs/{id}`, also for ids that clients and proxies would change in a path, such as `a/../b`."""
    texts = texts_of(request, _JOB_HELP)
    return _job_response(backend.store(), last(texts, "id"), texts)


@router.get("/v1/jobs/{id:path}", responses=_JOB_FAILURES, openapi_extra=parameters(_JOB_HELP, in_path="id"))
def job(request: Request, backend: TheBackend) -> Response:
    """A job's attempts, as `show` gives them, and why it waited, as `why` does."""
    id_ = request.scope["path"].removeprefix("/v1/jobs/")
    return _job_response(backend.store(), id_, texts_of(request, ("system", "attempt")))


def _job_response(store: Store, id_: str, texts: Texts) -> Response:
    if not id_:
        raise UsageError("name a job: /v1/jobs/ID, or /v1/jobs?id=ID")
    number = attempt_number(texts)
    timeline = load_timeline(store, id_, last(texts, "system"), "job")
    system = timeline.entity[0]
    why = as_json(explain_job(store, id_, system, number, timeline.now)) if timeline.attempts else None
    answer = {"system": system, "id": id_, "trace_id": timeline.trace_id, "attempts": timeline.as_json(), "why": why}
    return Response(to_json(answer) + "\n", media_type="application/json")


def _require_news(store: Store, system: str, pool: str, max_age: str) -> None:
    """Raises unless every system that could add to the count has been heard from lately."""
    try:
        max_age_s = parse_duration_s(max_age)
    except ValueError as error:
        raise UsageError(f"max_age: {error}") from None
    now = datetime.now(UTC)
    newest = {name: times[1] for name, times in activity(store, now).items()}
    names = [system] if system else list(newest)
    if not names:
        raise Unavailable("no system has been heard from")
    has_pool = [name for name in names if not pool or store.value(SQL["has_pool"], {"system": name, "pool": pool})]
    for name in has_pool or names:
        if name not in newest:
            raise Unavailable(f"the system {quoted(name)} has not been heard from")
        if (silent_s := (now - newest[name]).total_seconds()) > max_age_s:
            raise Unavailable(
                f"the system {quoted(name)} has been silent for {duration(silent_s)}, since {clock(newest[name])}, "
                f"which is over max_age ({duration(max_age_s)})"
            )
    if not has_pool:
        raise NotFound(f"no event of {listed(names)} names the pool {quoted(pool)}")


def _table_response(table: Table, name: str, texts: Texts) -> Response:
    format_ = last(texts, "format") or "json"
    if format_ not in _MEDIA_TYPES:
        raise UsageError(f"format: {quoted(format_)} is not one of {', '.join(_MEDIA_TYPES)}")
    headers = {"Content-Disposition": f'attachment; filename="{name}.csv"'} if format_ == "csv" else {}
    # Proxies refuse an answer whose headers are large.
    notes = [note[:400] for note in table.notes[:20]]
    while len(to_json(notes, None)) > _MOST_NOTE_BYTES:
        notes.pop()
    if notes:
        headers["Lifecycle-Notes"] = to_json(notes, None)
    return Response(render(table, format_), headers=headers, media_type=_MEDIA_TYPES[format_])
