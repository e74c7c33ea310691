"""Who may ask, and what a browser may do with the answer. Every request passes through here before any route."""

from __future__ import annotations

import re

from starlette.datastructures import MutableHeaders
from starlette.requests import Request
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from .auth import Sessions, same_secret
from .config import is_loopback
from .failures import failure, wants_page
from .pages.rendering import login_form

_HEADERS = {
    # Plotly styles its charts inline. No style can reach another host, since every source here is our own.
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self' 'unsafe-inline'; img-src 'self' data:; "
        "connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}
_WEBHOOKS = ("/v1/github", "/v1/gitlab")
_WITHOUT_TOKEN = ("/healthz", "/login", "/logout")
_READS = ("GET", "HEAD")


class Guard:
    def __init__(self, app: ASGIApp, token: str, sessions: Sessions) -> None:
        self._app, self._token, self._sessions = app, token, sessions

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                for name, value in _HEADERS.items():
                    headers.setdefault(name, value)
                # A browser keeps a static file, and asks each time whether it has changed.
                headers["Cache-Control"] = "private, no-cache" if "etag" in headers else "no-store"
            await send(message)

        answer = self._refusal(Request(scope)) or self._app
        await answer(scope, receive, send_with_headers)

    def _refusal(self, request: Request) -> Response | None:
        path = request.scope["path"]
        if _is_from_another_site(request):
            return failure(request, 403, "a page on another site may neither read from this server nor post to it")
        if path in _WEBHOOKS:
            return None
        if not self._token:
            # Any site can point a name of its own at 127.0.0.1, and its pages then count as ours to the browser.
            host = re.sub(r":\d+$", "", request.headers.get("host", "localhost")).strip("[]")
            if is_loopback(host):
                return None
            return failure(request, 403, "without LIFECYCLE_TOKEN this server answers only as localhost or 127.0.0.1")
        if path in _WITHOUT_TOKEN or self._is_authorised(request):
            return None
        if request.method in _READS and wants_page(request):
            query = request.scope["query_string"].decode("latin-1")
            return login_form(path + (f"?{query}" if query else ""))
        return failure(request, 401, "the token is missing or wrong: send the header `Authorization: Bearer TOKEN`")

    def _is_authorised(self, request: Request) -> bool:
        scheme, _, given = request.headers.get("authorization", "").partition(" ")
        if scheme.lower() == "bearer":
            return same_secret(given.strip(), self._token)
        # A browser's session only reads. Writing takes the token itself.
        return request.method in _READS and self._sessions.of(request) is not None


def _is_from_another_site(request: Request) -> bool:
    headers = request.headers
    if site := headers.get("sec-fetch-site"):
        # A link from a ticket is welcome: the page that holds it cannot see what it opens.
        followed_link = request.method in _READS and headers.get("sec-fetch-dest") == "document"
        return site not in ("same-origin", "none") and not followed_link
    # Browsers send Sec-Fetch-Site only to loopback and over HTTPS.
    origin = headers.get("origin")
    return origin is not None and origin.partition("://")[2].lower() != headers.get("host", "").lower()
