"""Templates into pages, and failures into a page or JSON."""

from __future__ import annotations

import re
from typing import Any

import jinja2
from markupsafe import Markup
from starlette.requests import Request
from starlette.responses import HTMLResponse, Response

from lifecycle._base.text import clock, count, duration, printable
from lifecycle._present.colours import CAUSE_COLOURS, SLOT_COLOURS, STAGE_COLOURS
from lifecycle._present.output import for_people, to_json

from .assets import asset_link
from .links import entity_link, link, outside_link
from .pages.cells import grid

_CHALLENGE = {"WWW-Authenticate": "Bearer"}
_TITLES = {
    400: "That request cannot be answered",
    404: "Not found",
    409: "Which one?",
    503: "No answer just now",
}


def _as_text(value: Any) -> Any:
    """Applies to all that a template prints, so that no character of a user's can reorder the text around it."""
    return printable(value) if isinstance(value, str) and not isinstance(value, Markup) else value


_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader(__package__),
    autoescape=True,
    finalize=_as_text,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.globals.update(
    asset_link=asset_link,
    count=count,
    entity_link=entity_link,
    grid=grid,
    link=link,
    outside_link=outside_link,
    CAUSE_COLOURS=CAUSE_COLOURS,
    SLOT_COLOURS=SLOT_COLOURS,
    STAGE_COLOURS=STAGE_COLOURS,
)
_TEMPLATES.filters.update(
    duration=duration,
    people=for_people,
    json=lambda value: to_json(value, None),
    utc=lambda time: clock(time).replace("Z", " UTC"),
    sentence=lambda text: text[:1].upper() + text[1:] + ("" if text.endswith((".", "?")) else "."),
)


def page(request: Request, template: str, status: int = 200, /, **values: Any) -> HTMLResponse:
    config = request.app.state.backend.config
    shared = {"path": request.scope["path"], "has_token": bool(config.token), "jaeger_url": config.jaeger_url}
    return HTMLResponse(_TEMPLATES.get_template(template).render(shared | values), status)


def login_form(target: str, *, wrong: bool = False) -> HTMLResponse:
    return HTMLResponse(_TEMPLATES.get_template("login.html").render(target=target, wrong=wrong), 401, _CHALLENGE)


def wants_page(request: Request) -> bool:
    return not re.match(r"/(v1/|static/|(metrics|healthz|openapi\.json)$)", request.scope["path"])


def failure(request: Request, status: int, message: str, **values: Any) -> Response:
    """A refusal is plain JSON even on a page's address, since whoever is refused cannot load our styles."""
    response: Response
    if wants_page(request) and status not in (401, 403) and request.method == "GET":
        title = _TITLES.get(status, "That failed")
        response = page(request, "failure.html", status, title=title, message=message, code=status, **values)
    else:
        response = Response(to_json({"error": message}, None) + "\n", status, media_type="application/json")
    response.headers.update({401: _CHALLENGE, 503: {"Retry-After": "5"}}.get(status, {}))
    return response
