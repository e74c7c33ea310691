"""The routes that programs read."""

from typing import Annotated

from fastapi import APIRouter, Path, Request
from fastapi.responses import Response
from pydantic import BaseModel, Field

from lifecycle._ask.coverage import Moment, systems
from lifecycle._ask.eta_question import ETA
from lifecycle._ask.lookup import listed, quoted
from lifecycle._ask.reports import REPORTS, Report, find_report
from lifecycle._ask.summary import OPTIONS as SUMMARY_OPTIONS
from lifecycle._ask.whatif import WHAT_IF
from lifecycle._base.errors import NotFound, Unavailable, UsageError
from lifecycle._base.message import Caveat
from lifecycle._base.table import Table
from lifecycle._base.text import clock, duration, parse_duration_s
from lifecycle._base.values import as_texts
from lifecycle._present import eta as forecast
from lifecycle._present.output import as_bytes, to_json
from lifecycle._present.summary import FORMATS
from lifecycle._present.summary import as_text as summary_text
from lifecycle._present.why import as_json
from lifecycle._store import Store

from ..asking import SQL, at_of
from ..backend import Backend, TheBackend
from ..parameters import (
    NO_PARAMETERS,
    OneAttempt,
    OneAttemptById,
    Selection,
    meanings,
    only,
    report_parameters,
    time_of,
)
from .statuses import failures
from .wording import as_text

router = APIRouter()

_MOST_NOTE_BYTES = 3000
_MEDIA_TYPES = {
    "json": "application/json",
    "csv": "text/csv",
    "markdown": "text/markdown",
    "parquet": "application/vnd.apache.parquet",
}
_JOB_FAILURES = failures(400, 401, 404, 409, 422, 503)


class Download(Selection):
    format: str = Field("json", description="json (the default), csv, markdown or parquet")


class FreshDownload(Download):
    max_age: str | None = Field(
        None, description="Answer 503 if a system that the answer covers has been silent for longer, such as 5m"
    )


class SummaryDownload(Selection):
    format: str = Field("json", description="json (the default), html or markdown")


_SUMMARY_PARAMETERS = report_parameters(Report("summary", "", options=SUMMARY_OPTIONS), SummaryDownload)


class OfOneJob(Download):
    id: str | None = Field(None, description="A waiting job's id. Without it, the filters describe a new job")


class ReportDescription(BaseModel):
    name: str
    question: str
    parameters: dict[str, str]


@router.get("/v1/pending", responses=failures(400, 401, 404, 422, 503))
def pending(
    backend: TheBackend, given: Annotated[FreshDownload, only(report_parameters(REPORTS["pending"], FreshDownload))]
) -> Response:
    """The rows of the report `pending`. With `max_age`, an answer of no rows really means that nothing waits."""
    if given.max_age is not None:
        # Before the count, so that the count includes the event that vouches for it.
        times = (time_of(key, getattr(given, key) or "") for key in ("at", "until"))
        instant = min(filter(None, times), default=None)
        _require_news(backend.store(), Moment.of(instant), given.system or "", given.pool or "", given.max_age)
    return _report_response(backend, REPORTS["pending"], given)


@router.get("/v1/reports", responses=failures(401), dependencies=[NO_PARAMETERS])
def reports() -> list[ReportDescription]:
    """Each report's name, question and parameters."""
    return [
        ReportDescription(name=name, question=report.question, parameters=meanings(report_parameters(report)))
        for name, report in REPORTS.items()
    ]


def _add_route(report: Report) -> None:
    name = f"report_{report.name.replace('-', '_')}"

    @router.get(
        f"/v1/reports/{report.name}", name=name, description=report.question, responses=failures(400, 401, 422, 503)
    )
    def route(backend: TheBackend, given: Annotated[Download, only(report_parameters(report, Download))]) -> Response:
        return _report_response(backend, report, given)


for _report in REPORTS.values():
    _add_route(_report)


@router.get("/v1/reports/{name}", include_in_schema=False)
async def unknown_report(name: str) -> None:
    find_report(name)


@router.get("/v1/summary", responses=failures(400, 401, 422, 503))
def summary(backend: TheBackend, given: Annotated[SummaryDownload, only(_SUMMARY_PARAMETERS)]) -> Response:
    """A period's load, waits, usage, failures, regressions and incidents, each beside the period before."""
    if given.format not in FORMATS:
        raise UsageError(f"format: {quoted(given.format)} is not one of {', '.join(FORMATS)}")
    answer = backend.questions().summary(given.texts("format"))
    headers = _notes_header(backend, answer.notes)
    answer.notes[:0] = backend.caveats()  # The page is read without its headers.
    return Response(
        summary_text(answer, given.format), headers=headers, media_type=_MEDIA_TYPES.get(given.format, "text/html")
    )


@router.get("/v1/jobs", responses=_JOB_FAILURES)
def job_by_parameter(backend: TheBackend, given: Annotated[OneAttemptById, only(OneAttemptById)]) -> Response:
    """The same as `/v1/jobs/{id}`, also for ids that clients and proxies would change in a path, such as `a/../b`."""
    return _job_response(backend, given.id, given)


@router.get("/v1/jobs/{id:path}", responses=_JOB_FAILURES)
def job(
    request: Request,
    backend: TheBackend,
    id: Annotated[str, Path(description="The job's id")],
    given: Annotated[OneAttempt, only(OneAttempt)],
) -> Response:
    """A job's attempts, as `show` gives them, and why it waited, as `why` does."""
    # The router drops a line break at the end of `id`, which would name another job.
    return _job_response(backend, request.scope["path"].removeprefix("/v1/jobs/"), given)


@router.get("/v1/eta", responses=_JOB_FAILURES)
def eta(backend: TheBackend, given: Annotated[OfOneJob, only(report_parameters(ETA, OfOneJob))]) -> Response:
    """When a job will start, as `eta` gives it: one object, or the rows of a backtest."""
    format_ = _format_of(given)
    answer = backend.questions().eta(given.id, given.texts("format", "id"))
    table = answer if isinstance(answer, Table) else forecast.as_table(answer)
    if format_ == "json" and not isinstance(answer, Table):
        body = to_json(forecast.as_json(answer, as_text)).encode() + b"\n"
    else:
        body = as_bytes(table, format_)
    return Response(body, headers=_notes_header(backend, table.notes), media_type=_MEDIA_TYPES[format_])


@router.get("/v1/what-if", responses=_JOB_FAILURES)
def what_if(backend: TheBackend, given: Annotated[Download, only(report_parameters(WHAT_IF, Download))]) -> Response:
    """A pool's wait with something changed: the rows of `what-if`. Its sentence is among the first of the notes."""
    format_ = _format_of(given)
    answer = backend.questions().what_if(given.texts("format"))
    answer.table.notes.insert(0, Caveat(answer.sentence))
    return _table_response(backend, answer.table, WHAT_IF.name, format_)


def _job_response(backend: Backend, id_: str, given: OneAttempt) -> Response:
    if not id_:
        raise UsageError("name a job: /v1/jobs/ID, or /v1/jobs?id=ID")
    questions, attempt, at = backend.questions(), given.attempt_number(), at_of(given.moment())
    timeline = questions.show(id_, as_texts({"system": given.system, "kind": "job", "at": at}))
    system = timeline.entity[0]
    texts = as_texts({"system": system, "attempt": attempt, "at": at, "by": given.by or None})
    why = as_json(questions.why(id_, texts)) if timeline.attempts else None
    answer = {"system": system, "id": id_, "trace_id": timeline.trace_id, "attempts": timeline.as_json(), "why": why}
    return Response(
        to_json(answer) + "\n", headers=_notes_header(backend, timeline.notes), media_type="application/json"
    )


def _require_news(store: Store, moment: Moment, system: str, pool: str, max_age: str) -> None:
    """Raises unless every system that could add to the count has been heard from lately."""
    try:
        max_age_s = parse_duration_s(max_age)
    except ValueError as error:
        raise UsageError(f"max_age: {error}") from None
    newest = {name: records.as_of for name, records in systems(store, moment).items()}
    names = [system] if system else list(newest)
    if not names:
        raise Unavailable("no system has been heard from")
    has_pool = [name for name in names if not pool or store.value(SQL["has_pool"], {"system": name, "pool": pool})]
    for name in has_pool or names:
        if name not in newest:
            raise Unavailable(f"the system {quoted(name)} has not been heard from")
        if (silent_s := (moment.now - newest[name]).total_seconds()) > max_age_s:
            raise Unavailable(
                f"the system {quoted(name)} has been silent for {duration(silent_s)}, since {clock(newest[name])}, "
                f"which is over max_age ({duration(max_age_s)})"
            )
    if not has_pool:
        raise NotFound(f"no event of {listed(names)} names the pool {quoted(pool)}")


def _format_of(given: Download) -> str:
    format_ = given.format or "json"
    if format_ not in _MEDIA_TYPES:
        raise UsageError(f"format: {quoted(format_)} is not one of {', '.join(_MEDIA_TYPES)}")
    return format_


def _report_response(backend: Backend, report: Report, given: Download) -> Response:
    format_ = _format_of(given)
    table = backend.questions().report(report.name, given.texts("format", "max_age"))
    return _table_response(backend, table, report.name, format_)


def _table_response(backend: Backend, table: Table, name: str, format_: str) -> Response:
    is_file = format_ in ("csv", "parquet")
    headers = {"Content-Disposition": f'attachment; filename="{name}.{format_}"'} if is_file else {}
    return Response(
        as_bytes(table, format_),
        headers=headers | _notes_header(backend, table.notes),
        media_type=_MEDIA_TYPES[format_],
    )


def _notes_header(backend: Backend, notes: list[str]) -> dict[str, str]:
    """Proxies refuse an answer whose headers are large, so it is cut, and what matters most comes first."""
    notes = sorted([*backend.caveats(), *notes], key=lambda note: not isinstance(note, Caveat))
    texts = [as_text(note)[:400] for note in notes[:20]]
    while len(to_json(texts, None)) > _MOST_NOTE_BYTES:
        texts.pop()
    return {"Lifecycle-Notes": to_json(texts, None)} if texts else {}
