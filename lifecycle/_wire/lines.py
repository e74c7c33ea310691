"""Writing and reading an event's line without making an Event, which would cost twice as much.

No rule is stated here. Both directions are built from Event's own fields and checks, so a new rule applies by itself.
"""

from __future__ import annotations

import functools
from datetime import UTC, datetime
from typing import Annotated, Any, NotRequired

from pydantic import Field, GetPydanticSchema, TypeAdapter, with_config
from pydantic_core import SchemaSerializer, core_schema
from typing_extensions import TypedDict

from lifecycle._base.vocabulary import MAX_EVENT_BYTES
from lifecycle.events import Event, InvalidEvent, _check_across_fields, parse_event
from lifecycle.fold import _Fact

from .rejects import Reject, cause_of

Item = Event | _Fact | Reject
"""What a batch holds."""


def _adapter(*, with_defaults: bool, **replaced: Any) -> TypeAdapter[dict[str, Any]]:
    """Validates each field as Event does, but gives a dict of only the stated fields, and defaults if asked."""
    types: dict[str, Any] = {}
    for name, field in Event.model_fields.items():
        rule: Any = field.rebuild_annotation()
        if not field.is_required():
            filled = with_defaults and field.default is not None
            rule = NotRequired[Annotated[rule, Field(default=field.default)] if filled else rule]
        types[name] = replaced.get(name, rule)
    fields = with_config(Event.model_config | {"cache_strings": "keys"})(TypedDict("Fields", types))  # type: ignore[operator]
    return TypeAdapter(fields)


_TIME: Any = Event.model_fields["time"].rebuild_annotation()
_NOW = Field(default_factory=functools.partial(datetime.now, UTC))
_validate = _adapter(with_defaults=False, time=NotRequired[Annotated[_TIME, _NOW]]).validator.validate_python
_dump = SchemaSerializer(core_schema.any_schema()).to_json


def line_of(fields: dict[str, Any]) -> bytes:
    """The event's line, with no defaults filled in and no newline. With no `time`, it is now. Raises InvalidEvent."""
    try:
        line = _dump(_check_across_fields(_validate(fields)))
    except ValueError as error:
        raise InvalidEvent(cause_of(error)) from None
    # The limit is on the canonical form, which is a little longer.
    return line if len(line) < MAX_EVENT_BYTES // 2 else parse_event(line).canonical()


def _with_shortcut(source: Any, rule_of: Any) -> core_schema.CoreSchema:
    """Event's rule for a time runs in Python. Nearly all times are in UTC and far from its limits, and can skip it."""
    usual = core_schema.str_schema(pattern=r"^20[0-8][0-9]-[0-9]{2}-[0-9]{2}T[0-9]{2}(:[0-9]{2}){2}(\.[0-9]+)?Z$")
    return core_schema.union_schema(
        [core_schema.no_info_after_validator_function(datetime.fromisoformat, usual), rule_of(source)],
        mode="left_to_right",
        serialization=core_schema.simple_ser_schema("datetime"),
    )


@functools.cache
def _reader() -> tuple[Any, Any, bool]:
    """Made on first use, since a scheduler never reads."""
    adapter = _adapter(with_defaults=True, time=Annotated[_TIME, GetPydanticSchema(_with_shortcut)])
    # pydantic gives the fields in the model's order, which is the canonical one, but does not promise to.
    probe = adapter.validate_json(b'{"time":"2000-01-01T00:00:00Z","system":"s","state":"queued","id":"i"}')
    return adapter.validator.validate_json, adapter.serializer.to_json, list(probe) == sorted(probe)


def fact_of(line: bytes, *, is_canonical: bool = False) -> _Fact | None:
    """What the fold needs of a line. None if it is invalid or has a note: `from_line` gives its Reject or its Event.

    A line `is_canonical` if it comes from the store, and so has passed here before.
    """
    if len(line) > MAX_EVENT_BYTES:
        return None
    validate, dump, in_order = _reader()
    try:
        fields = validate(line)
        if fields.get("note"):
            return None
        if not is_canonical:
            _check_across_fields(fields)
            line = dump(fields if in_order else dict(sorted(fields.items())), exclude_none=True)
    except ValueError:
        return None
    return _Fact(fields, line) if len(line) <= MAX_EVENT_BYTES else None


def compact(item: Event | Reject) -> Item:
    """An event as its fact, which takes far less memory. One that gives the fold nothing stays as it is."""
    if isinstance(item, Reject) or item.kind == "pool":
        return item
    try:
        return _Fact.of(item, item.canonical())
    except InvalidEvent:
        return item
