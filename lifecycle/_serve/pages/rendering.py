"""Templates into pages."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from functools import partial
from typing import Any

import jinja2
from markupsafe import Markup
from starlette.requests import Request
from starlette.responses import HTMLResponse

from lifecycle._ask.coverage import Moment
from lifecycle._base.message import Caveat
from lifecycle._base.text import count, current_zone, duration, printable
from lifecycle._present.colours import CAUSE_COLOURS, SLOT_COLOURS, STAGE_COLOURS
from lifecycle._present.output import for_people, to_json

from ..asking import at_of
from .cells import grid
from .links import ZONE_NAME, address, entity_link, link, outside_link
from .wording import as_html, as_sentence, time_text, wall_clock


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
    address=address,
    zone=current_zone,
    zone_name=ZONE_NAME.get,
    plain_link=link,
    count=count,
    outside_link=outside_link,
    CAUSE_COLOURS=CAUSE_COLOURS,
    SLOT_COLOURS=SLOT_COLOURS,
    STAGE_COLOURS=STAGE_COLOURS,
)
_TEMPLATES.filters.update(
    duration=duration,
    people=for_people,
    json=lambda value: to_json(value, None),
    time=time_text,
    wall_clock=wall_clock,
    sentence=as_sentence,
    words=jinja2.pass_context(lambda context, message: as_html(message, context.get("at"))),
)
_TEMPLATES.tests.update(caveat=lambda note: isinstance(note, Caveat))


def page(
    request: Request,
    template: str,
    status: int = 200,
    moment: Moment | None = None,
    fixed: Mapping[str, Any] | None = None,
    /,
    **values: Any,
) -> HTMLResponse:
    """A page about a past `moment` passes that on in its links.

    `fixed` are the parameters that a permanent link needs, as they mean the same on any later day.
    """
    backend, path = request.app.state.backend, request.scope["path"]
    at = at_of(moment) if moment else None
    asked = {key: request.query_params.getlist(key) for key in request.query_params}
    shared = {
        "path": path,
        "asked": asked,
        "has_token": bool(backend.config.token),
        "jaeger_url": backend.config.jaeger_url,
        "troubles": backend.caveats() if moment else [],
        "at": at,
        "permanent_link": moment and link(path, **{**asked, "at": moment.now, **(fixed or {})}),
        "here": lambda **changes: link(path, **asked | changes),
        "unsaid": partial(_unsaid, set()),
        **{function.__name__: partial(function, at=at) for function in (link, entity_link, grid)},
    }
    return HTMLResponse(_TEMPLATES.get_template(template).render(shared | values), status)


def _unsaid(said: set[str], notes: Iterable[str]) -> list[str]:
    """A page says each note once, where it first applies."""
    fresh = [note for note in dict.fromkeys(notes) if note not in said]
    said.update(fresh)
    return fresh


def login_form(target: str, *, wrong: bool = False) -> HTMLResponse:
    text = _TEMPLATES.get_template("login.html").render(target=target, wrong=wrong)
    return HTMLResponse(text, 401, {"WWW-Authenticate": "Bearer"})
