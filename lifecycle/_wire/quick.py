"""A shorter way from a line to the fold, for the plain changes of state that nearly all lines are.

It applies the model's own rule for each field but makes no Event, which would carry every unstated field too.
Whatever it is not sure of, it leaves to `parse_event`.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from datetime import datetime
from typing import Annotated, Any, NotRequired

from pydantic import Field, GetPydanticSchema
from pydantic_core import core_schema

from lifecycle._base.vocabulary import MAX_EVENT_BYTES, STATES
from lifecycle.events import Event, _adapter
from lifecycle.fold import _Fact

# Times in UTC, well inside the years that are allowed, need none of the model's checks.
_UTC_TIME = core_schema.no_info_after_validator_function(
    datetime.fromisoformat,
    core_schema.str_schema(pattern=r"^(19[89]|20[0-9])[0-9]-[0-9]{2}-[0-9]{2}T[0-9]{2}(:[0-9]{2}){2}(\.[0-9]+)?Z$"),
    serialization=core_schema.simple_ser_schema("datetime"),
)


@functools.cache
def _codec() -> tuple[Callable[[bytes], dict[str, Any]], Callable[..., bytes]] | None:
    types: dict[str, Any] = {}
    for name, field in Event.model_fields.items():
        rule: Any = field.rebuild_annotation()
        if not field.is_required():
            rule = NotRequired[rule if field.default is None else Annotated[rule, Field(default=field.default)]]
        types[name] = rule
    types["time"] = Annotated[datetime, GetPydanticSchema(lambda *_: _UTC_TIME)]
    adapter = _adapter(types)
    validate, dump = adapter.validator.validate_json, adapter.serializer.to_json
    # pydantic gives the fields in the model's order, which is the canonical one, but does not promise to.
    probe = validate(b'{"time":"2000-01-01T00:00:00Z","system":"s","state":"queued","pool":"p","id":"i"}')
    return (validate, dump) if list(probe) == sorted(probe) else None


def quick_fact(line: bytes, *, is_canonical: bool = False) -> _Fact | None:
    """The same as the fact of `parse_event(line)`, or None."""
    if len(line) > MAX_EVENT_BYTES or (codec := _codec()) is None:
        return None
    validate, dump = codec
    try:
        fields = validate(line)
    except ValueError:
        return None
    if fields.get("state") not in STATES[fields["kind"]] or "note" in fields:
        return None
    if not is_canonical:
        line = dump(fields, exclude_none=True)
    return _Fact(fields, line) if len(line) <= MAX_EVENT_BYTES else None
