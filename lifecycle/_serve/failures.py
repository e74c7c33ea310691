"""A failure as an answer: JSON for a program, a page for a person."""

from __future__ import annotations

import logging
import re
from datetime import timedelta
from typing import Any

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response

from lifecycle._ask.lookup import Ambiguous
from lifecycle._base.errors import LifecycleError, NotFound, Unavailable, UsageError
from lifecycle._base.text import parse_duration_s
from lifecycle._present.output import to_json
from lifecycle._store.budget import Abandoned, TooLarge, TooSlow

from .api.wording import as_text
from .pages.links import link
from .pages.rendering import page
from .parameters import time_of

logger = logging.getLogger("lifecycle")

# Nobody receives a 499, which is nginx's number for a client that has left.
_STATUSES = {UsageError: 400, NotFound: 404, TooLarge: 422, Abandoned: 499, Unavailable: 503}
_TITLES = {
    400: "That request cannot be answered",
    404: "Not found",
    409: "Which one?",
    422: "Too much at once",
    503: "No answer just now",
}
_SHORTER = {"Only the last hour": "1h", "Only the last 6 hours": "6h"}
_WITH_PERIOD = ("/", "/pool", "/plan", "/usage", "/waits", "/groups", "/failures")
_HEADERS = {401: {"WWW-Authenticate": "Bearer"}, 503: {"Retry-After": "5"}}


def wants_page(request: Request) -> bool:
    return not re.match(r"/(v1/|static/|(metrics|healthz|openapi\.json)$)", request.scope["path"])


def failure(request: Request, status: int, message: str, **values: Any) -> Response:
    """A refusal is plain JSON even on a page's address, since whoever is refused cannot load our styles."""
    response: Response
    if wants_page(request) and status not in (401, 403) and request.method == "GET":
        title = _TITLES.get(status, "That failed")
        response = page(request, "failure.html", status, title=title, message=message, code=status, **values)
    else:
        response = Response(to_json({"error": as_text(message)}, None) + "\n", status, media_type="application/json")
    response.headers.update(_HEADERS.get(status, {}))
    return response


def answer_error(request: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        message = "nothing is at this address" if error.status_code == 404 else error.detail
        response = failure(request, error.status_code, message)
        response.headers.update(error.headers or {})
        return response
    if isinstance(error, Ambiguous):
        systems = dict.fromkeys(system for system, _, _ in error.candidates)
        choices = {name: link(request.scope["path"], **{**request.query_params, "system": name}) for name in systems}
        return failure(request, 409, error.message, choices=choices)
    assert isinstance(error, LifecycleError)
    status = next((status for kind, status in _STATUSES.items() if isinstance(error, kind)), 500)
    if status == 500:
        logger.warning("%s %s failed: %s", request.method, request.scope["path"], error)
    return failure(request, status, error.message, shorter=_shorter(request, error))


def _shorter(request: Request, error: LifecycleError) -> dict[str, str]:
    """The same page for shorter periods, where one was too much for it."""
    path, asked = request.scope["path"], dict(request.query_params)
    if not isinstance(error, TooLarge | TooSlow) or path not in _WITH_PERIOD:
        return {}
    try:
        end = time_of("until", asked.get("until", "")) or time_of("at", asked.get("at", ""))
    except UsageError:
        return {}
    starts = {name: end - timedelta(seconds=parse_duration_s(age)) if end else age for name, age in _SHORTER.items()}
    return {name: link(path, **asked | {"since": start}) for name, start in starts.items()}
