"""The application: its routes, and the status of each kind of failure."""

from __future__ import annotations

import logging
from importlib.metadata import version

from fastapi import FastAPI, Request, Response
from fastapi.responses import JSONResponse
from starlette.exceptions import HTTPException

from lifecycle._ask.lookup import Ambiguous
from lifecycle._base.errors import LifecycleError, NotFound, Unavailable, UsageError

from . import assets
from .api import intake, metrics
from .api import reading as api
from .api.describing import openapi
from .backend import Backend
from .guard import Guard
from .links import link
from .pages import entity, group, login, overview, pool, reports, search
from .rendering import failure

logger = logging.getLogger("lifecycle")

_STATUSES = {UsageError: 400, NotFound: 404, Unavailable: 503}


def create_app(backend: Backend) -> FastAPI:
    # FastAPI's own pages for the description load their scripts from the internet.
    app = FastAPI(title="lifecycle", version=version("lifecycle-tracer"), openapi_url=None, redirect_slashes=False)
    app.state.backend = backend
    # A missing Plotly stops the start, and not the first page.
    assets.asset_link("plotly.min.js")
    for module in (api, intake, metrics, assets, login, overview, pool, entity, group, reports, search):
        app.include_router(module.router)

    @app.get("/openapi.json", include_in_schema=False)
    async def description() -> JSONResponse:
        return JSONResponse(openapi(app, bool(backend.config.token)))

    for kind in (LifecycleError, HTTPException):
        app.add_exception_handler(kind, _answer_failure)
    app.add_middleware(Guard, token=backend.config.token)
    return app


def _answer_failure(request: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        response = failure(
            request, error.status_code, "nothing is at this address" if error.status_code == 404 else error.detail
        )
        response.headers.update(error.headers or {})
        return response
    if isinstance(error, Ambiguous):
        systems = dict.fromkeys(system for system, _, _ in error.candidates)
        choices = {name: link(request.scope["path"], **{**request.query_params, "system": name}) for name in systems}
        return failure(request, 409, str(error).replace("--system", "the parameter system"), choices=choices)
    status = next((status for kind, status in _STATUSES.items() if isinstance(error, kind)), 500)
    if status == 500:
        logger.warning("%s %s failed: %s", request.method, request.scope["path"], error)
    return failure(request, status, str(error))
