"""`POST /v1/events`. It answers only when what it took is durable."""

from __future__ import annotations

import codecs
from typing import Any

from fastapi import APIRouter, HTTPException, Request
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import JSONResponse
from pydantic import BaseModel, Field

from lifecycle._wire.rejects import Reject, bounded, from_line, oversized
from lifecycle.events import Event, InvalidEvent

from ..backend import Backend, TheBackend
from ..body import read_body
from ..parameters import NO_PARAMETERS
from .statuses import Responses, failures

MAX_LINES = 50_000

router = APIRouter(dependencies=[NO_PARAMETERS])


class Rejected(BaseModel):
    line: int | None = Field(description="From 1. Null for a webhook, and for an event past the limit of its entity")
    cause: str


class Receipt(BaseModel):
    accepted: int = Field(description="Events that are now durable, repeats included")
    rejected: list[Rejected] = Field(description="Kept in the table `rejects`")


RESPONSES: Responses = {
    200: {"model": Receipt, "description": "All of it is durable"},
    422: {"model": Receipt, "description": "Some of it was rejected. The rest is durable"},
    **failures(401, 403, 413, 415, 503),
}


def raw_body(media_type: str, schema_type: str) -> dict[str, Any]:
    """Describes a body that the route reads by itself, so as to stop at its limit."""
    return {"requestBody": {"required": True, "content": {media_type: {"schema": {"type": schema_type}}}}}


@router.post("/v1/events", responses=RESPONSES, openapi_extra=raw_body("application/x-ndjson", "string"))
async def post_events(request: Request, backend: TheBackend) -> JSONResponse:
    """Take events, one JSON object a line. Repeats are harmless, so after any doubt send the same body again."""
    body = (await read_body(request)).removeprefix(codecs.BOM_UTF8).removesuffix(b"\n")
    if body.count(b"\n") >= MAX_LINES:
        raise HTTPException(413, f"the body has more than {MAX_LINES:,} lines: send it in parts. Nothing was stored")
    return await run_in_threadpool(_take_lines, backend, body)


def _take_lines(backend: Backend, body: bytes) -> JSONResponse:
    lines = [(number, line.removesuffix(b"\r")) for number, line in enumerate(body.split(b"\n"), 1) if line.strip()]
    return write(backend, [(number, from_line(line, f"POST /v1/events, line {number}")) for number, line in lines])


def write(backend: Backend, items: list[tuple[int | None, Event | Reject]]) -> JSONResponse:
    items = [(line, _fitting(item)) for line, item in items]
    further = backend.sink().write([item for _, item in items])
    rejected = [Rejected(line=line, cause=bounded(item).cause) for line, item in items if isinstance(item, Reject)]
    rejected += [Rejected(line=None, cause=f"{item.origin}: {item.cause}") for item in map(bounded, further)]
    return receipt(len(items) - len(rejected), rejected)


def _fitting(item: Event | Reject) -> Event | Reject:
    """An event can outgrow the limit in its canonical form, and Kafka's sink would not say so."""
    if isinstance(item, Event):
        try:
            item.canonical()
        except InvalidEvent as error:
            return oversized(item, error)
    return item


def receipt(accepted: int, rejected: list[Rejected]) -> JSONResponse:
    return JSONResponse(Receipt(accepted=accepted, rejected=rejected).model_dump(), 422 if rejected else 200)
