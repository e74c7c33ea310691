"""The parts of the OpenAPI description that FastAPI cannot read from the routes' signatures."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from fastapi import FastAPI
from pydantic import BaseModel

from lifecycle._ask.reports import Report

FILTER_HELP = {
    "system": "Only this system",
    "pool": "Only this pool",
    "name": "Only this name",
    "group_id": "Only this group",
    "attr": "KEY=VALUE; may be repeated",
    "since": "A time, or how long ago, such as 7d",
    "until": "A time, or how long ago",
}
_MEANINGS = {
    400: "A parameter is unknown or wrong",
    401: "The token or signature is missing or wrong",
    403: "The request came from another site, or the route is off",
    404: "Nothing has that id or name",
    409: "Several systems have that id or name",
    413: "The body is too large",
    415: "The body is compressed",
    503: "The store or Kafka is down, a query took too long, or the answer would be stale",
}


class Failure(BaseModel):
    error: str


def failures(*statuses: int) -> dict[int | str, dict[str, Any]]:
    return {status: {"model": Failure, "description": _MEANINGS[status]} for status in statuses}


def report_help(report: Report) -> dict[str, str]:
    """Each parameter that the report takes in a URL, and what it means."""
    return FILTER_HELP | {option.key: option.help for option in report.options}


def parameters(helps: Mapping[str, str], in_path: str = "", repeated: tuple[str, ...] = ()) -> dict[str, Any]:
    text = {"type": "string"}
    return {
        "parameters": [
            {
                "name": name,
                "in": "path" if name == in_path else "query",
                "required": name == in_path,
                "description": description,
                "schema": {"type": "array", "items": text} if name in repeated else text,
            }
            for name, description in helps.items()
        ]
    }


def openapi(app: FastAPI, needs_token: bool) -> dict[str, Any]:
    description = app.openapi()
    description["components"]["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}}
    description["security"] = [{"token": []}] if needs_token else []
    return description
