"""`POST /v1/github`: GitHub's webhooks."""

from __future__ import annotations

import hmac
import json
from urllib.parse import parse_qs

from fastapi import APIRouter, HTTPException, Request
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import JSONResponse

from lifecycle._wire.rejects import Reject
from lifecycle.collectors._github import webhook_events

from ..auth import same_secret
from ..backend import Backend, TheBackend
from ..body import read_body
from .intake import RESPONSES, raw_body, receipt, write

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
    return await run_in_threadpool(_take_webhook, backend, body)


def _take_webhook(backend: Backend, body: bytes) -> JSONResponse:
    system, origin = backend.config.github_system, "POST /v1/github"
    try:
        # GitHub's default content type wraps the JSON in a form.
        payload = json.loads(parse_qs(body.decode())["payload"][0] if body.startswith(b"payload=") else body)
    except (ValueError, KeyError, RecursionError):
        return write(backend, [(None, Reject(body, origin, "the body is not JSON", system))])
    return write(backend, [(None, item) for item in webhook_events(payload, system=system, origin=origin)])
