"""What the routes of webhooks share: from a body whose sender is known, through its collector, to the sink."""

from __future__ import annotations

import asyncio
import json
from datetime import UTC, datetime
from functools import cache
from urllib.parse import parse_qs

from fastapi.responses import JSONResponse

from lifecycle._base.errors import Unavailable
from lifecycle._collect import registry
from lifecycle._collect.records import Record, Refused
from lifecycle._wire.rejects import Reject

from ..backend import Backend
from .intake import write

# GitHub and GitLab give up after 10 s, and then show no cause.
_WRITE_WITHIN_S = 6
_load = cache(registry.load)


async def take_webhook(backend: Backend, collector_name: str, system: str, body: bytes) -> JSONResponse:
    try:
        # These threads are not the pages', so no slow page holds a webhook up.
        return await asyncio.wait_for(
            asyncio.to_thread(_take, backend, collector_name, system, body, datetime.now(UTC)), _WRITE_WITHIN_S
        )
    except TimeoutError:
        where = "Kafka" if backend.config.settings.kafka else "the store"
        raise Unavailable(f"{where} did not take the event within {_WRITE_WITHIN_S} s: deliver it again") from None


def _take(backend: Backend, collector_name: str, system: str, body: bytes, received: datetime) -> JSONResponse:
    origin = f"POST /v1/{collector_name}"
    try:
        # GitHub's default content type wraps the JSON in a form.
        payload = json.loads(parse_qs(body.decode())["payload"][0] if body.startswith(b"payload=") else body)
    except (ValueError, KeyError, RecursionError):
        return write(backend, [(None, Reject(body, origin, "the body is not JSON", system))])
    collector, record = _load(collector_name), Record(payload, origin)
    context, convert = collector.context(system=system, tz="UTC"), collector.webhook
    assert convert is not None
    try:
        items = [*context.convert([record], lambda record: convert(record, context, received)), *context.rejects]
    except Refused as error:
        items = [context.reject(record, str(error))]
    return write(backend, [(None, item) for item in items])
