"""Any report as a table, with a form for its filters and options."""

from datetime import datetime
from typing import Annotated

from fastapi import APIRouter, Request, Response

from lifecycle._ask.coverage import Moment
from lifecycle._ask.reports import REPORTS, Report, find_report, parse_filters, parse_options, run_report
from lifecycle._base.errors import Unavailable, UsageError
from lifecycle._store.budget import TooLarge

from ..asking import at_of
from ..backend import Backend, TheBackend
from ..parameters import NO_PARAMETERS, Selection, meanings, only, report_parameters
from .cells import grid
from .links import link
from .paging import Paged
from .rendering import page

router = APIRouter()


@router.get("/reports", dependencies=[NO_PARAMETERS])
def reports_page(request: Request) -> Response:
    return page(request, "reports.html", reports=REPORTS.values())


class PagedSelection(Selection, Paged):
    pass


def _add_page(report: Report) -> None:
    @router.get(f"/reports/{report.name}")
    def route(
        request: Request,
        backend: TheBackend,
        given: Annotated[PagedSelection, only(report_parameters(report, PagedSelection))],
    ) -> Response:
        return _report_page(request, backend, report, given)


for _report in REPORTS.values():
    _add_page(_report)


@router.get("/reports/{name}")
async def unknown_report(name: str) -> None:
    find_report(name)


def _report_page(request: Request, backend: Backend, report: Report, given: PagedSelection) -> Response:
    # A form also sends its empty fields.
    texts = {
        key: [text for text in given.texts().get(key, ()) if text]
        for key in type(given).model_fields
        if key not in ("page", "tz")
    }
    status, fault, shown, moment, fixed = 200, "", None, None, {}
    try:
        filters, options = parse_filters(texts), parse_options(report, texts)
        moment = Moment.of(options.pop("at", None))
        times = {"since": filters.since, "until": filters.until, **options}
        fixed = {key: time for key, time in times.items() if isinstance(time, datetime)}
        table = run_report(backend.store(), report.name, filters, moment=moment, **options)
        given.check_within(len(table.rows))
        shown = grid(
            table,
            skip=given.rows_before(),
            at=at_of(moment),
            period={"since": given.since or "", "until": given.until or ""},
            jaeger_url=backend.config.jaeger_url,
            system=given.system or "",
            kind=getattr(given, "kind", "") or report.kind,
        )
    except UsageError as error:
        # A report that needs an option opens with its form, and that is no failure.
        status, fault = 400 if any(texts.values()) else 200, error.message
    except TooLarge as error:
        status, fault = 422, error.message
    except Unavailable as error:
        status, fault = 503, error.message
    downloads = {format_: link(f"/v1/reports/{report.name}", **texts, format=format_) for format_ in ("csv", "json")}
    values = {
        "texts": texts,
        "filters": {key: text for key, text in meanings(Selection).items() if key in texts},
        "downloads": downloads,
        "shown": shown,
        "fault": fault,
    }
    return page(request, "report.html", status, moment, fixed, report=report, **values)
