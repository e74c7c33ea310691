"""The application: the API, the pages and their files, behind the guard."""

from __future__ import annotations

from importlib.metadata import version

from fastapi import Depends, FastAPI
from fastapi.security import HTTPBearer
from starlette.exceptions import HTTPException
from starlette.middleware.gzip import GZipMiddleware
from starlette.staticfiles import StaticFiles

from lifecycle._base.errors import LifecycleError

from .api import github, gitlab, health, intake, metrics, reading
from .backend import Backend
from .failures import answer_error
from .guard import Guard
from .pages import entity, failing, group, group_times, login, overview, plan, pool, reports, search, usage, wait_times
from .surroundings import InZone, UnderPath

# All scripts and styles come from this server, so the pages work with no internet.
_STATIC = [("lifecycle._serve.pages", "static"), ("plotly", "package_data")]


def create_app(backend: Backend) -> FastAPI:
    # FastAPI's own pages for the description load their scripts from the internet.
    app = FastAPI(
        title="lifecycle", version=version("lifecycle-tracer"), docs_url=None, redoc_url=None, redirect_slashes=False
    )
    app.state.backend = backend
    # The guard enforces the token. This only puts it in the description.
    token = [Depends(HTTPBearer(scheme_name="token", auto_error=False))] if backend.config.token else []
    for module in (reading, intake, metrics):
        app.include_router(module.router, dependencies=token)
    for module in (health, github, gitlab):
        app.include_router(module.router)
    for module in (
        login,
        overview,
        pool,
        plan,
        entity,
        group,
        usage,
        wait_times,
        group_times,
        failing,
        reports,
        search,
    ):
        app.include_router(module.router, include_in_schema=False)
    app.mount("/static", GZipMiddleware(StaticFiles(packages=[*_STATIC]), compresslevel=4))
    for kind in (LifecycleError, HTTPException):
        app.add_exception_handler(kind, answer_error)
    app.add_middleware(InZone, default=backend.config.tz)
    app.add_middleware(Guard, token=backend.config.token, sessions=backend.sessions)
    if base_path := backend.config.base_path:
        app.servers = [{"url": base_path}]
        app.add_middleware(UnderPath, base_path=base_path)
    return app
