"""The routes that take events. Each answers only when what it took is durable."""

from __future__ import annotations

import asyncio
import codecs
import hmac
import json
from typing import Any
from urllib.parse import parse_qs

from fastapi import APIRouter, HTTPException, Request
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import JSONResponse
from pydantic import BaseModel, Field
from starlette.requests import ClientDisconnect

from lifecycle._wire.rejects import Reject, bounded, from_line, oversized
from lifecycle.collectors._github import webhook_events
from lifecycle.events import Event, InvalidEvent

from ..backend import Backend, TheBackend
from ..guard import same_secret
from .describing import failures

MAX_BODY_BYTES = 8 * 2**20
MAX_LINES = 50_000
_BODY_TIMEOUT_S = 60

router = APIRouter()


class Rejected(BaseModel):
    line: int | None = Field(description="From 1. Null for a webhook, and for an event past the limit of its entity")
    cause: str


class Receipt(BaseModel):
    accepted: int = Field(description="Events that are now durable, repeats included")
    rejected: list[Rejected] = Field(description="Kept in the table `rejects`")


_RESPONSES: dict[int | str, dict[str, Any]] = {
    200: {"model": Receipt, "description": "All of it is durable"},
    422: {"model": Receipt, "description": "Some of it was rejected. The rest is durable"},
    **failures(401, 403, 413, 415, 503),
}


def _body(media_type: str, schema_type: str) -> dict[str, Any]:
    return {"requestBody": {"required": True, "content": {media_type: {"schema": {"type": schema_type}}}}}


@router.post("/v1/events", responses=_RESPONSES, openapi_extra=_body("application/x-ndjson", "string"))
async def post_events(request: Request, backend: TheBackend) -> JSONResponse:
    """Take events, one JSON object a line. Repeats are harmless, so after any doubt send the same body again."""
    body = (await read_body(request)).removeprefix(codecs.BOM_UTF8).removesuffix(b"\n")
    if body.count(b"\n") >= MAX_LINES:
        raise HTTPException(413, f"the body has more than {MAX_LINES:,} lines: send it in parts. Nothing was stored")
    return await run_in_threadpool(_take_lines, backend, body)


@router.post("/v1/github", responses=_RESPONSES, openapi_extra=_body("application/json", "object") | {"security": []})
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
        return _receipt(0, [])
    return await run_in_threadpool(_take_webhook, backend, body)


async def read_body(request: Request, limit_bytes: int = MAX_BODY_BYTES) -> bytes:
    """Stops reading at the limit, whatever length the request states."""
    if request.headers.get("content-encoding", "identity").lower() != "identity":
        raise HTTPException(415, "the body must not be compressed. Nothing was stored")
    too_large = HTTPException(413, f"the body is over {limit_bytes:,} bytes: send it in parts. Nothing was stored")
    if int(request.headers.get("content-length", 0)) > limit_bytes:
        raise too_large
    body = bytearray()
    try:
        async with asyncio.timeout(_BODY_TIMEOUT_S):
            async for chunk in request.stream():
                body += chunk
                if len(body) > limit_bytes:
                    raise too_large
    except (TimeoutError, ClientDisconnect):
        raise HTTPException(408, f"the body did not arrive within {_BODY_TIMEOUT_S} s. Nothing was stored") from None
    return bytes(body)


def _take_lines(backend: Backend, body: bytes) -> JSONResponse:
    lines = [(number, line.removesuffix(b"\r")) for number, line in enumerate(body.split(b"\n"), 1) if line.strip()]
    return _write(backend, [(number, from_line(line, f"POST /v1/events, line {number}")) for number, line in lines])


def _take_webhook(backend: Backend, body: bytes) -> JSONResponse:
    system, origin = backend.config.github_system, "POST /v1/github"
    try:
        # GitHub's default content type wraps the JSON in a form.
        payload = json.loads(parse_qs(body.decode())["payload"][0] if body.startswith(b"payload=") else body)
    except (ValueError, KeyError, RecursionError):
        return _write(backend, [(None, Reject(body, origin, "the body is not JSON", system))])
    return _write(backend, [(None, item) for item in webhook_events(payload, system=system, origin=origin)])


def _write(backend: Backend, items: list[tuple[int | None, Event | Reject]]) -> JSONResponse:
    items = [(line, _fitting(item)) for line, item in items]
    further = backend.sink().write([item for _, item in items])
    rejected = [Rejected(line=line, cause=bounded(item).cause) for line, item in items if isinstance(item, Reject)]
    rejected += [Rejected(line=None, cause=f"{item.origin}: {item.cause}") for item in map(bounded, further)]
    return _receipt(len(items) - len(rejected), rejected)


def _fitting(item: Event | Reject) -> Event | Reject:
    """An event can outgrow the limit in its canonical form, and Kafka's sink would not say so."""
    if isinstance(item, Event):
        try:
            item.canonical()
        except InvalidEvent as error:
            return oversized(item, error)
    return item


def _receipt(accepted: int, rejected: list[Rejected]) -> JSONResponse:
    return JSONResponse(Receipt(accepted=accepted, rejected=rejected).model_dump(), 422 if rejected else 200)
