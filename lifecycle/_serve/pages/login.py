"""Logging a browser in with the token, which travels once, in the body of a form."""

from __future__ import annotations

import re
import time
from urllib.parse import parse_qsl

from fastapi import APIRouter, Request
from fastapi.responses import RedirectResponse, Response

from ..api.intake import read_body
from ..backend import TheBackend
from ..guard import SESSION_S, cookie_name, same_secret, session
from ..rendering import login_form

router = APIRouter(include_in_schema=False)

_MAX_FORM_BYTES = 64 * 1024


@router.post("/login")
async def log_in(request: Request, backend: TheBackend) -> Response:
    form = dict(parse_qsl((await read_body(request, _MAX_FORM_BYTES)).decode(errors="replace")))
    # Only to a page of ours: to a browser, //host and /\host are other sites.
    target = form["next"] if re.fullmatch(r"/([a-z][a-z/-]*)?(\?[!-~]*)?", form.get("next", "")) else "/"
    token = backend.config.token
    if token and not same_secret(form.get("token", "").strip(), token):
        return login_form(target, wrong=True)
    response = RedirectResponse(target, 303)
    if token:
        response.set_cookie(
            cookie_name(token),
            session(token, int(time.time()) + SESSION_S),
            max_age=SESSION_S,
            httponly=True,
            samesite="lax",
            secure=request.headers.get("origin", "").startswith("https:"),
        )
    return response


@router.get("/login")
async def back_to_the_overview() -> Response:
    return RedirectResponse("/", 303)


@router.post("/logout")
async def log_out(backend: TheBackend) -> Response:
    response = RedirectResponse("/", 303)
    response.delete_cookie(cookie_name(backend.config.token))
    return response
