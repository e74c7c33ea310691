"""From an ended attempt to its spans. No clock, no I/O: Jaeger merges a span sent twice only if both are identical."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from datetime import UTC, datetime, timedelta
from itertools import groupby
from typing import Any, TypeVar

from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import Event as SpanEvent
from opentelemetry.sdk.trace import ReadableSpan
from opentelemetry.sdk.util.instrumentation import InstrumentationScope
from opentelemetry.trace import Link, SpanContext, Status, StatusCode, TraceFlags

from lifecycle._base.text import rfc3339
from lifecycle.events import Event
from lifecycle.fold import Attempt, Stage
from lifecycle.ids import span_id, trace_id

T = TypeVar("T")
Attributes = dict[str, str | int | float | bool]

# No version, here or in the resource: an upgrade must not change a span.
_SCOPE = InstrumentationScope("lifecycle")
_SAMPLED = TraceFlags(TraceFlags.SAMPLED)
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_FAULTS = ("failure", "error", "timeout")

# A span cannot be split over requests, so these keep the largest one below a request's limit.
_MAX_TEXT_CHARS = 4096
_ATTRS_BYTES = 500_000
_NOTES_BYTES = 500_000
_LINKS_BYTES = 2_500_000
# Upper bounds of what the encoding adds to an attribute's text, and to a note's or link's attributes.
_ATTRIBUTE_OVERHEAD_BYTES = 16
_ITEM_OVERHEAD_BYTES = 40


def spans_of(attempt: Attempt) -> list[ReadableSpan]:
    """The attempt's own span, then each stage's, followed by its steps'. Raises ValueError while it is open."""
    resource = Resource({"service.name": attempt.system})
    shared = _attributes({"lifecycle.id": attempt.id, "lifecycle.attempt": attempt.attempt})
    shared |= _attributes({"lifecycle.kind": attempt.kind, "lifecycle.pool": attempt.pool})

    def context(**place: Any) -> SpanContext:
        return _context(attempt.system, attempt.kind, attempt.id, attempt.attempt, **place)

    def span(name: str, context: SpanContext, start: datetime, end: datetime | None, **fields: Any) -> ReadableSpan:
        if end is None:
            raise ValueError("an open attempt has no spans yet")
        fields |= {"start_time": _nanoseconds(start), "end_time": _nanoseconds(end)}
        return ReadableSpan(name, context, resource=resource, instrumentation_scope=_SCOPE, **fields)

    # A span must end somewhere. Where nobody knows when the attempt did, those that end with it say so.
    unknown: Attributes = {"lifecycle.end_unknown": True} if {"end_unknown", "lost"} & set(attempt.flags) else {}

    def if_last(row: Stage) -> Attributes:
        return unknown if row is attempt.stages[-1] else {}

    root = context()
    # Not the id: a back end indexes each distinct span name.
    name = attempt.name or attempt.kind
    spans = [span(name, root, attempt.start_time, attempt.end_time, **_root(attempt, shared | unknown))]
    entries: Counter[str] = Counter()
    for stage, run in groupby(attempt.stages, lambda row: row.stage):
        rows = list(run)
        entries[stage] += 1
        parent = context(stage=stage, entry=entries[stage])
        attributes = shared | {"lifecycle.stage": stage}
        of_stage = attributes | if_last(rows[-1])
        spans.append(span(stage, parent, rows[0].start_time, rows[-1].end_time, parent=root, attributes=of_stage))
        steps: Counter[str] = Counter()
        for row in rows:
            if row.step:
                steps[row.step] += 1
                own = context(stage=stage, entry=entries[stage], step=row.step, step_entry=steps[row.step])
                with_step = attributes | {"lifecycle.step": row.step} | if_last(row)
                spans.append(span(row.step, own, row.start_time, row.end_time, parent=parent, attributes=with_step))
    return spans


def _root(attempt: Attempt, shared: Attributes) -> dict[str, Any]:
    """What only the attempt's own span has."""
    all_attrs = [_attributes({f"lifecycle.attrs.{key}": value}) for key, value in sorted(attempt.attrs.items())]
    attrs, attrs_omitted = _fitting(all_attrs, _size_bytes, _ATTRS_BYTES)
    notes, notes_omitted = _fitting(
        map(_note, attempt.notes), lambda note: len(note.name.encode()) + _size_bytes(note.attributes), _NOTES_BYTES
    )
    links, links_omitted = _fitting(_links(attempt), lambda link: _size_bytes(link.attributes), _LINKS_BYTES)
    failed = attempt.outcome in _FAULTS
    described = {
        **_conventions(attempt),
        "error.type": attempt.outcome if failed else None,
        "lifecycle.state": attempt.state,
        "lifecycle.reason": attempt.reason,
        "lifecycle.slots": attempt.slots,
        "lifecycle.deadline": attempt.deadline and rfc3339(attempt.deadline),
        "lifecycle.parent": attempt.parent,
        "lifecycle.approximate": attempt.approximate or None,
        "lifecycle.flags": ",".join(attempt.flags),
        "lifecycle.omitted.attrs": attrs_omitted or None,
        "lifecycle.omitted.notes": notes_omitted or None,
        "lifecycle.omitted.links": links_omitted or None,
    }
    return {
        "attributes": shared | _attributes(described) | {key: value for attr in attrs for key, value in attr.items()},
        "events": notes,
        "links": links,
        "status": Status(StatusCode.ERROR, _cut(attempt.reason or attempt.outcome)) if failed else Status(),
    }


def _conventions(attempt: Attempt) -> dict[str, str]:
    """The fields for which OpenTelemetry's CI/CD conventions have a name, where the kind has one."""
    fields = {name: getattr(attempt, name) for name in ("id", "name", "group_id", "host", "outcome", "url")}
    names = _CONVENTIONS.get(attempt.kind, {})
    return {names.get(name, f"lifecycle.{name}"): value for name, value in fields.items()}


_CONVENTIONS = {
    "job": {
        "id": "cicd.pipeline.task.run.id",
        "name": "cicd.pipeline.task.name",
        "group_id": "cicd.pipeline.run.id",
        "host": "cicd.worker.id",
        "outcome": "cicd.pipeline.task.run.result",
        "url": "cicd.pipeline.task.run.url.full",
    },
    "worker": {"id": "cicd.worker.id", "name": "cicd.worker.name", "url": "cicd.worker.url.full"},
}


def _note(event: Event) -> SpanEvent:
    fields = {f"lifecycle.{name}": getattr(event, name) for name in ("value", "reason", "source")}
    return SpanEvent(event.note or "", _attributes(fields), _nanoseconds(event.time))


def _links(attempt: Attempt) -> Iterator[Link]:
    """An event names no attempt of a dependency or a worker, so those links lead to the first, in the same trace."""

    def link(relation: str, system: str, kind: str, id: str, number: int = 1) -> Link:
        return Link(_context(system, kind, id, number), {"lifecycle.link": relation, "lifecycle.id": id})

    if worker := {"job": attempt.host, "resource": attempt.parent}.get(attempt.kind):
        yield link("worker", attempt.system, "worker", worker)
    if carrier := attempt.runs_as:
        yield link("runs_as", carrier.system, "job", carrier.id, carrier.attempt or 1)
    for need in dict.fromkeys(attempt.needs):
        yield link("needs", attempt.system, "job", need)


def _context(system: str, kind: str, id: str, attempt: int, **place: Any) -> SpanContext:
    trace, span = trace_id(system, id, kind=kind), span_id(system, id, kind=kind, attempt=attempt, **place)
    return SpanContext(int(trace, 16), int(span, 16), is_remote=False, trace_flags=_SAMPLED)


def _attributes(fields: Mapping[str, Any]) -> Attributes:
    """The fields that are stated."""
    stated = ((key, value) for key, value in fields.items() if value is not None and value != "")
    return {key: _cut(value) if isinstance(value, str) else value for key, value in stated}


def _cut(text: str) -> str:
    return text if len(text) <= _MAX_TEXT_CHARS else text[: _MAX_TEXT_CHARS - 1] + "…"


def _fitting(items: Iterable[T], size_bytes: Callable[[T], int], room_bytes: int) -> tuple[list[T], int]:
    """The first items that fit, and the number of the others."""
    kept, omitted = [], 0
    for item in items:
        room_bytes -= size_bytes(item) + _ITEM_OVERHEAD_BYTES
        if room_bytes >= 0:
            kept.append(item)
        else:
            omitted += 1
    return kept, omitted


def _size_bytes(attributes: Mapping[str, object] | None) -> int:
    return sum(len(f"{key}{value}".encode()) + _ATTRIBUTE_OVERHEAD_BYTES for key, value in (attributes or {}).items())


def _nanoseconds(time: datetime) -> int:
    return (time - _EPOCH) // timedelta(microseconds=1) * 1000
