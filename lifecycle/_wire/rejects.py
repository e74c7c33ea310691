"""Input that is not a valid event, and the line that carries it through the log, Kafka and dumps."""

from __future__ import annotations

import base64
import json
from dataclasses import dataclass

from pydantic import ValidationError

from lifecycle.events import Event, InvalidEvent, _causes, parse_event

# In base64, and with its origin and cause, this much still fits in one Kafka record.
MAX_KEPT_BYTES = 700_000
_PREFIX = b'{"rejected":'


@dataclass(frozen=True, slots=True)
class Reject:
    """A piece of input that gave no event: its bytes, where it came from, why, and its system if that is known."""

    data: bytes
    origin: str
    cause: str
    system: str = ""


def cause_of(error: ValueError) -> str:
    """One line for a reject's cause. For any pydantic model's error it names each field at fault."""
    return _causes(error) if isinstance(error, ValidationError) else str(error)


def clean_text(text: str, limit: int) -> str:
    """At most `limit` characters that encode as UTF-8: lone surrogates become escapes."""
    return text[:limit].encode(errors="backslashreplace").decode()[:limit]


def bounded(reject: Reject) -> Reject:
    """The reject as it is kept."""
    return Reject(
        reject.data[:MAX_KEPT_BYTES],
        clean_text(reject.origin, 2000),
        clean_text(reject.cause, 2000),
        clean_text(reject.system, 1024),
    )


def to_line(item: Event | Reject) -> bytes:
    """One line, without its newline, that `from_line` reads back."""
    if isinstance(item, Event):
        try:
            return item.canonical()
        except InvalidEvent as error:
            item = oversized(item, error)
    kept = bounded(item)
    fields = {"origin": kept.origin, "cause": kept.cause, "system": kept.system}
    return _PREFIX + json.dumps(fields | {"base64": base64.b64encode(kept.data).decode()}).encode() + b"}"


def oversized(event: Event, error: InvalidEvent) -> Reject:
    data = event.model_dump_json(exclude_none=True).encode()
    return Reject(data, f"{event.kind} {event.id} of {event.system}", str(error), event.system)


def from_line(line: bytes, origin: str) -> Event | Reject:
    """Never raises. A line that carries a reject keeps that reject's own origin and cause."""
    try:
        return parse_event(line)
    except InvalidEvent as error:
        return _carried(line) or Reject(line, origin, str(error), _system_of(line))


def _carried(line: bytes) -> Reject | None:
    if not line.startswith(_PREFIX):
        return None
    try:
        fields = json.loads(line)["rejected"]
        data = base64.b64decode(fields["base64"], validate=True)
        return Reject(data, str(fields["origin"]), str(fields["cause"]), str(fields["system"]))
    except (ValueError, KeyError, TypeError, RecursionError):
        return None


def _system_of(line: bytes) -> str:
    try:
        system = json.loads(line)["system"]
    except (ValueError, KeyError, TypeError, RecursionError):
        return ""
    return system if isinstance(system, str) else ""
