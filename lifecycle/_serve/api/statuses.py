"""What each status of a failure means, for the OpenAPI description."""

from __future__ import annotations

from typing import Any

from pydantic import BaseModel

Responses = dict[int | str, dict[str, Any]]

_MEANINGS: dict[int | str, str] = {
    400: "A parameter is unknown, repeated or wrong",
    401: "The token or signature is missing or wrong",
    403: "The request came from another site, or the route is off",
    404: "Nothing has that id or name",
    409: "Several systems have that id or name",
    413: "The body is too large",
    415: "The body is compressed",
    422: "A query needs more memory than LIFECYCLE_QUERY_MAX_BYTES allows",
    503: "The store or Kafka is down, the answer took too long, or the answer would be stale",
    "default": "Any other failure",
}


class Failure(BaseModel):
    error: str


def failures(*statuses: int) -> Responses:
    return {
        key: {"model": Failure, "description": text} for key, text in _MEANINGS.items() if key in (*statuses, "default")
    }
