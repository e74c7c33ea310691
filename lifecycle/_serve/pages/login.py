"""Logging a browser in with the token, which travels once, in the body of a form."""

from __future__ import annotations

import re
from urllib.parse import parse_qsl

from fastapi import APIRouter, Request
from fastapi.responses import RedirectResponse, Response

from ..auth import SESSION_S, same_secret
from ..backend import TheBackend
from ..body import read_body
from .links import address
from .rendering import login_form

router = APIRouter()

_MAX_FORM_BYTES = 64 * 1024


@router.post("/login")
async def log_in(request: Request, backend: TheBackend) -> Response:
    form = dict(parse_qsl((await read_body(request, _MAX_FORM_BYTES)).decode(errors="replace")))
    # Only to a page of ours: to a browser, //host and /\host are other sites.
    target = form["next"] if re.fullmatch(r"/([a-z][a-z/-]*)?(\?[!-~]*)?", form.get("next", "")) else "/"
    token = backend.config.token
    if token and not same_secret(form.get("token", "").strip(), token):
        return login_form(target, wrong=True)
    response = RedirectResponse(address(target), 303)
    if token:
        response.set_cookie(
            backend.sessions.cookie_name,
            backend.sessions.begin(),
            max_age=SESSION_S,
            path=address("/"),
            httponly=True,
            samesite="lax",
            secure=request.headers.get("origin", "").startswith("https:"),
        )
    return response


@router.get("/login")
async def back_to_the_overview() -> Response:
    return RedirectResponse(address("/"), 303)


@router.post("/logout")
def log_out(request: Request, backend: TheBackend) -> Response:
    if backend.config.token and (session := backend.sessions.of(request)):
        backend.sessions.end(session)
    response = RedirectResponse(address("/"), 303)
    response.delete_cookie(backend.sessions.cookie_name, address("/"))
    return response
