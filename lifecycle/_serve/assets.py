"""The scripts, styles and icon. All come from this server, so the pages work with no internet."""

from __future__ import annotations

import functools
import gzip
import hashlib
from importlib import resources

from fastapi import APIRouter, Request, Response

from lifecycle._base.errors import NotFound

router = APIRouter(include_in_schema=False)

# Name: its package, its folder there, and its media type.
_ASSETS = {
    "plotly.min.js": ("plotly", "package_data", "text/javascript"),
    "charts.js": (__package__, "static", "text/javascript"),
    "style.css": (__package__, "static", "text/css"),
    "icon.svg": (__package__, "static", "image/svg+xml"),
}


@functools.cache
def asset_link(name: str) -> str:
    """It changes with the file, so browsers may keep the file for ever."""
    return f"/static/{name}?v={hashlib.sha256(_content(name)).hexdigest()[:12]}"


@router.get("/static/{name}")
def asset(request: Request, name: str) -> Response:
    if name not in _ASSETS:
        raise NotFound("there is no such file")
    headers = {"Cache-Control": "private, max-age=31536000, immutable", "Vary": "Accept-Encoding"}
    if "gzip" in request.headers.get("accept-encoding", ""):
        return Response(_packed(name), 200, headers | {"Content-Encoding": "gzip"}, _ASSETS[name][2])
    return Response(_content(name), 200, headers, _ASSETS[name][2])


def _content(name: str) -> bytes:
    package, folder, _ = _ASSETS[name]
    return (resources.files(package) / folder / name).read_bytes()


@functools.cache
def _packed(name: str) -> bytes:
    return gzip.compress(_content(name), 6)
