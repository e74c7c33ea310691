"""The pages' addresses. Ids go in the query, where a browser leaves their slashes and dots alone."""

from __future__ import annotations

from contextvars import ContextVar
from datetime import datetime
from typing import Any
from urllib.parse import quote, urlencode

from lifecycle._base.text import rfc3339

BASE_PATH = ContextVar("base_path", default="")
"""What the server's addresses begin with, where a proxy serves it under a path."""
ZONE_NAME = ContextVar("zone_name", default="")
"""The page's time zone, which its links pass on. Empty where it and the server's are both UTC."""


def address(path: str, **params: Any) -> str:
    """A parameter that is None or empty is left out."""
    texts = {key: rfc3339(value) if isinstance(value, datetime) else value for key, value in params.items() if value}
    query = urlencode(texts, doseq=True, quote_via=quote, safe=":/", errors="replace")
    return BASE_PATH.get() + (f"{path}?{query}" if query else path)


def link(path: str, **params: Any) -> str:
    """The address of a page or a report, in this page's time zone."""
    return address(path, **params | {"tz": ZONE_NAME.get()})


def entity_link(system: str, kind: str, id: str, attempt: int | None = None, at: datetime | None = None) -> str:
    if kind == "pool":
        return link("/pool", system=system, pool=id, at=at)
    if kind == "group":
        return link("/group", system=system, group_id=id, at=at)
    return link(f"/{kind}", system=system, id=id, attempt=attempt if kind == "job" else None, at=at)


def outside_link(url: str) -> str | None:
    """An event's `url`, if a click on it can only open a web page."""
    return url if url.lower().startswith(("http://", "https://")) else None
