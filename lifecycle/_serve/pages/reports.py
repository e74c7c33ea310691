"""Any report as a table, with a form for its filters and options."""

from __future__ import annotations

from fastapi import APIRouter, Request, Response

from lifecycle._ask.reports import REPORTS, find_report
from lifecycle._base.errors import Unavailable, UsageError

from ..api.describing import FILTER_HELP, report_help
from ..asking import last, report_from, texts_of
from ..backend import TheBackend
from ..links import link
from ..rendering import page
from .cells import grid

router = APIRouter(include_in_schema=False)


@router.get("/reports")
def reports_page(request: Request) -> Response:
    return page(request, "reports.html", reports=REPORTS.values())


@router.get("/reports/{name}")
def report_page(request: Request, backend: TheBackend, name: str) -> Response:
    report, given = find_report(name), texts_of(request)
    # A form also sends its empty fields.
    texts = {key: [text for text in given.get(key, ()) if text] for key in report_help(report)}
    status, fault, shown = 200, "", None
    try:
        shown = grid(
            report_from(backend.store(), report, texts),
            period={key: last(texts, key) for key in ("since", "until")},
            jaeger_url=backend.config.jaeger_url,
            system=last(texts, "system"),
            kind=last(texts, "kind") or report.kind,
        )
    except UsageError as error:
        # A report that needs an option opens with its form, and that is no failure.
        status, fault = 400 if any(texts.values()) else 200, str(error)
    except Unavailable as error:
        status, fault = 503, str(error)
    downloads = {format_: link(f"/v1/reports/{name}", **texts, format=format_) for format_ in ("csv", "json")}
    values = {"texts": texts, "filters": FILTER_HELP, "downloads": downloads, "shown": shown, "fault": fault}
    return page(request, "report.html", status, report=report, **values)
