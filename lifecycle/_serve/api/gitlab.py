"""`POST /v1/gitlab`: GitLab's webhooks."""

from __future__ import annotations

from fastapi import APIRouter, HTTPException, Request
from fastapi.responses import JSONResponse

from ..auth import same_secret
from ..backend import TheBackend
from ..body import read_body
from .intake import RESPONSES, raw_body, receipt
from .webhook import take_webhook

router = APIRouter()


@router.post("/v1/gitlab", responses=RESPONSES, openapi_extra=raw_body("application/json", "object"))
async def post_gitlab(request: Request, backend: TheBackend) -> JSONResponse:
    """Take a job's or a pipeline's webhook, whose secret token is LIFECYCLE_GITLAB_SECRET. Others are passed over."""
    if not backend.config.gitlab_secret:
        raise HTTPException(403, "GitLab's webhooks are off: start the server with LIFECYCLE_GITLAB_SECRET")
    if not same_secret(request.headers.get("x-gitlab-token", ""), backend.config.gitlab_secret):
        raise HTTPException(401, "X-Gitlab-Token is missing or wrong: the secret token must be LIFECYCLE_GITLAB_SECRET")
    if request.headers.get("x-gitlab-event", "Job Hook") not in ("Job Hook", "Pipeline Hook"):
        return receipt(0, [])
    return await take_webhook(backend, "gitlab", backend.config.gitlab_system, await read_body(request))
