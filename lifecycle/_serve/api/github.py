"""`POST /v1/github`: GitHub's webhooks."""

from __future__ import annotations

import hmac

from fastapi import APIRouter, HTTPException, Request
from fastapi.responses import JSONResponse

from ..auth import same_secret
from ..backend import TheBackend
from ..body import read_body
from .intake import RESPONSES, raw_body, receipt
from .webhook import take_webhook

router = APIRouter()


@router.post("/v1/github", responses=RESPONSES, openapi_extra=raw_body("application/json", "object"))
async def post_github(request: Request, backend: TheBackend) -> JSONResponse:
    """Take a `workflow_job` webhook, signed with LIFECYCLE_GITHUB_SECRET. Other kinds of event are passed over."""
    secret = backend.config.github_secret
    if not secret:
        raise HTTPException(403, "webhooks are off: start the server with LIFECYCLE_GITHUB_SECRET")
    signature = request.headers.get("x-hub-signature-256")
    if signature is None:
        raise HTTPException(401, "the header X-Hub-Signature-256 is missing: give the webhook a secret")
    body = await read_body(request)
    digest = hmac.new(secret.encode(errors="surrogateescape"), body, "sha256").hexdigest()
    if not same_secret(signature, f"sha256={digest}"):
        raise HTTPException(401, "the signature is wrong: the webhook's secret must be LIFECYCLE_GITHUB_SECRET")
    if request.headers.get("x-github-event", "workflow_job") != "workflow_job":
        return receipt(0, [])
    return await take_webhook(backend, "github", backend.config.github_system, body)
