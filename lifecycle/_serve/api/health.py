"""`/healthz`."""

from __future__ import annotations

from fastapi import APIRouter

from lifecycle._base.errors import LifecycleError, Unavailable
from lifecycle._base.settings import DEFAULT_QUERY_MAX_BYTES
from lifecycle._store.budget import Budget

from ..asking import SQL
from ..backend import TheBackend
from .statuses import failures

router = APIRouter()

_TIMEOUT_S = 5


@router.head("/healthz", include_in_schema=False)
@router.get("/healthz", responses=failures(503))
def health(backend: TheBackend) -> dict[str, str]:
    """Whether the store answers. It needs no token, and so tells nothing more."""
    try:
        backend.within(Budget(DEFAULT_QUERY_MAX_BYTES, _TIMEOUT_S)).store().query(SQL["alive"])
    except LifecycleError:
        raise Unavailable("the store does not answer") from None
    return {"status": "ok"}
