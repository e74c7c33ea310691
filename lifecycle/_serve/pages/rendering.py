"""Templates into pages."""

from __future__ import annotations

from typing import Any

import jinja2
from markupsafe import Markup
from starlette.requests import Request
from starlette.responses import HTMLResponse

from lifecycle._base.message import Caveat
from lifecycle._base.text import clock, count, duration, printable
from lifecycle._present.colours import CAUSE_COLOURS, SLOT_COLOURS, STAGE_COLOURS
from lifecycle._present.output import for_people, to_json

from .cells import grid
from .links import entity_link, link, outside_link
from .wording import as_html, as_sentence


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
    sentence=as_sentence,
    words=as_html,
)
_TEMPLATES.tests.update(caveat=lambda note: isinstance(note, Caveat))


def page(request: Request, template: str, status: int = 200, /, **values: Any) -> HTMLResponse:
    config = request.app.state.backend.config
    shared = {"path": request.scope["path"], "has_token": bool(config.token), "jaeger_url": config.jaeger_url}
    return HTMLResponse(_TEMPLATES.get_template(template).render(shared | values), status)


def login_form(target: str, *, wrong: bool = False) -> HTMLResponse:
    text = _TEMPLATES.get_template("login.html").render(target=target, wrong=wrong)
    return HTMLResponse(text, 401, {"WWW-Authenticate": "Bearer"})
