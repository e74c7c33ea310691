"""`POST /v1/github`: GitHub's webhooks."""

from __future__ import annotations

import asyncio
import hmac
import json
from datetime import UTC, datetime
from functools import cache
from urllib.parse import parse_qs

from fastapi import APIRouter, HTTPException, Request
from fastapi.responses import JSONResponse

from lifecycle._base.errors import Unavailable
from lifecycle._collect import registry
from lifecycle._collect.records import Record, Refused
from lifecycle._wire.rejects import Reject

from ..auth import same_secret
from ..backend import Backend, TheBackend
from ..body import read_body
from .intake import RESPONSES, raw_body, receipt, write

router = APIRouter()

# GitHub gives up after 10 s, and then shows no cause.
_WRITE_WITHIN_S = 6
_load = cache(registry.load)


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
    try:
        # These threads are not the pages', so no slow page holds a webhook up.
        return await asyncio.wait_for(
            asyncio.to_thread(_take_webhook, backend, body, datetime.now(UTC)), _WRITE_WITHIN_S
        )
    except TimeoutError:
        where = "Kafka" if backend.config.settings.kafka else "the store"
        raise Unavailable(f"{where} did not take the event within {_WRITE_WITHIN_S} s: deliver it again") from None


def _take_webhook(backend: Backend, body: bytes, received: datetime) -> JSONResponse:
    system, origin = backend.config.github_system, "POST /v1/github"
    try:
        # GitHub's default content type wraps the JSON in a form.
        payload = json.loads(parse_qs(body.decode())["payload"][0] if body.startswith(b"payload=") else body)
    except (ValueError, KeyError, RecursionError):
        return write(backend, [(None, Reject(body, origin, "the body is not JSON", system))])
    collector, record = _load("github"), Record(payload, origin)
    context, convert = collector.context(system=system, tz="UTC"), collector.webhook
    assert convert is not None
    try:
        items = [*context.convert([record], lambda record: convert(record, context, received)), *context.rejects]
    except Refused as error:
        items = [context.reject(record, str(error))]
    return write(backend, [(None, item) for item in items])
