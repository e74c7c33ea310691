"""What holds for a whole request: the path under which it is served, and the time zone of its page."""

from __future__ import annotations

from datetime import UTC, tzinfo
from urllib.parse import urlencode

from starlette.requests import Request
from starlette.types import ASGIApp, Receive, Scope, Send

from lifecycle._base.text import in_zone, parse_zone

from .failures import failure, wants_page
from .pages.links import BASE_PATH, ZONE_NAME


class UnderPath:
    """Links begin with the path. Requests may, as some proxies pass it on and others take it off."""

    def __init__(self, app: ASGIApp, base_path: str) -> None:
        self._app, self._base_path = app, base_path

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if f"{scope['path']}/".startswith(f"{self._base_path}/"):
            scope = {**scope, "path": scope["path"].removeprefix(self._base_path) or "/"}
        BASE_PATH.set(self._base_path)
        await self._app(scope, receive, send)


class InZone:
    """Takes `tz` out of any page's address, and answers in that zone, else in the server's. Programs get UTC."""

    def __init__(self, app: ASGIApp, default: tzinfo) -> None:
        self._app, self._default = app, default

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request, app, zone, name = Request(scope), self._app, self._default, ""
        if wants_page(request):
            try:
                zone = parse_zone(text) if (text := request.query_params.get("tz")) else zone
            except ValueError as error:
                app = failure(request, 400, f"tz: {error}")
            others = [(key, value) for key, value in request.query_params.multi_items() if key != "tz"]
            scope = {**scope, "query_string": urlencode(others).encode()}
            name = "" if zone == self._default == UTC else str(zone)
        ZONE_NAME.set(name)
        with in_zone(zone if name else UTC):
            await app(scope, receive, send)
