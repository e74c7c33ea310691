"""Reading a request's body, within limits."""

from __future__ import annotations

import asyncio

from fastapi import HTTPException, Request
from starlette.requests import ClientDisconnect

MAX_BODY_BYTES = 8 * 2**20
_BODY_TIMEOUT_S = 60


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
