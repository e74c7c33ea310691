"""The event: one fact about a job, worker, resource, loop or pool, as one line of JSON."""

from __future__ import annotations

from datetime import UTC, datetime
from typing import Annotated, Literal, Self, TypeVar

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    GetPydanticSchema,
    ValidationError,
    WithJsonSchema,
    model_validator,
)
from pydantic_core import core_schema

from ._base.vocabulary import (
    COUNT_NOTES,
    EARLIEST,
    ENDS,
    LATEST,
    MAX_ATTRS,
    MAX_EVENT_BYTES,
    MAX_KEY,
    MAX_LABEL,
    MAX_NEEDS,
    MAX_TEXT,
    STATES,
    TOO_LARGE,
    Kind,
    Outcome,
    State,
)

__all__ = ["Event", "InvalidEvent", "Kind", "Outcome", "RunsAs", "State", "parse_event"]

_STATES, _ENDS, _MAX_EVENT_BYTES, _TOO_LARGE = STATES, ENDS, MAX_EVENT_BYTES, TOO_LARGE
_RFC3339 = r"^[0-9]{4}-[0-9]{2}-[0-9]{2}[Tt ][0-9]{2}:[0-9]{2}:[0-9]{2}(\.[0-9]+)?([Zz]|[+-][0-9]{2}:[0-9]{2})$"


def _instant_schema(*_: object) -> core_schema.CoreSchema:
    """pydantic's own datetime would take a bare number or date. It matches the pattern faster than `re` does."""
    text_or_datetime = core_schema.union_schema(
        [
            core_schema.str_schema(pattern=_RFC3339, strict=True, to_upper=True),
            core_schema.is_instance_schema(datetime),
        ],
        mode="left_to_right",
        custom_error_type="instant",
        custom_error_message="must be an RFC 3339 time with an offset, such as 2026-03-02T10:03:00Z",
    )
    return core_schema.no_info_after_validator_function(
        _in_utc, text_or_datetime, serialization=core_schema.simple_ser_schema("datetime")
    )


def _in_utc(value: str | datetime) -> datetime:
    if isinstance(value, str):
        value = datetime.fromisoformat(value)
    elif value.tzinfo is not UTC and value.utcoffset() is None:
        raise ValueError("has no time zone; use datetime.now(UTC), or .astimezone() for a local time")
    if not EARLIEST <= value < LATEST:
        raise ValueError("must lie in the years 1971 to 2099")
    return value if value.tzinfo is UTC else value.astimezone(UTC)


def _boolean_as_text(value: object) -> object:
    return str(value).lower() if isinstance(value, bool) else value


def _by_key(attrs: dict[str, str]) -> dict[str, str]:
    return dict(sorted(attrs.items()))


def _whole_as_int(value: float) -> float:
    return int(value) if value == int(value) else value


_Instant = Annotated[
    datetime, GetPydanticSchema(_instant_schema), WithJsonSchema({"type": "string", "format": "date-time"})
]
# NUL separates the parts of a trace's key, so no part may hold one.
_NO_NUL = r"^[^\x00]*$"
_Key = Annotated[str, Field(min_length=1, max_length=MAX_KEY, pattern=_NO_NUL)]
_Label = Annotated[str, Field(max_length=MAX_LABEL)]
_Text = Annotated[str, Field(max_length=MAX_TEXT)]
_Attempt = Annotated[int, Field(ge=1, le=2**31 - 1)]
_Value = Annotated[
    Annotated[int, Field(ge=-(2**53), le=2**53)] | Annotated[float, Field(ge=-(2**53), le=2**53, allow_inf_nan=False)],
    AfterValidator(_whole_as_int),
]
_Attrs = Annotated[
    dict[_Key, Annotated[_Text, BeforeValidator(_boolean_as_text)]],
    Field(max_length=MAX_ATTRS),
    AfterValidator(_by_key),
]
_Line = TypeVar("_Line", bound=bytes | str)
_CONFIG = ConfigDict(frozen=True, extra="forbid", coerce_numbers_to_str=True)


class InvalidEvent(ValueError):
    """An event breaks the format. The message names each field at fault and the cause."""


class RunsAs(BaseModel):
    """The job that carries an attempt in another scheduler."""

    model_config = _CONFIG

    attempt: _Attempt | None = None
    id: _Key
    system: _Key


class Event(BaseModel):
    """One change of state, or one note. Format version 1."""

    model_config = _CONFIG

    # The fields stand in alphabetical order, which makes a plain dump the canonical form.
    approximate: bool = Field(default=False, description="The time is only a lower bound")
    attempt: _Attempt = Field(default=1, description="A retry is the same id with the next number")
    attrs: _Attrs | None = Field(default=None, description="Text keys and values")
    deadline: _Instant | None = Field(default=None, description="When the scheduler gives the job up")
    group_id: _Label | None = Field(default=None, description="The push, suite or workflow")
    host: _Label | None = Field(default=None, description="The worker or device")
    id: _Key = Field(description="The entity's id within its system and kind")
    kind: Kind = "job"
    name: _Label | None = Field(default=None, description="What it is")
    needs: Annotated[tuple[_Key, ...], Field(max_length=MAX_NEEDS)] | None = Field(
        default=None, description="Ids of the jobs that it depends on"
    )
    note: Annotated[str, Field(min_length=1, max_length=MAX_LABEL)] | None = Field(
        default=None, description="A fact that changes no state"
    )
    outcome: Outcome | None = None
    parent: _Label | None = Field(default=None, description="For a resource, its worker's id")
    pool: _Label | None = Field(default=None, description="The queue or pool")
    reason: _Text | None = None
    runs_as: RunsAs | None = None
    seq: int = Field(default=0, ge=-(2**63), lt=2**63, description="Orders steps that share a timestamp")
    slots: Annotated[int, Field(ge=0, le=2**31 - 1)] | None = Field(
        default=None, description="What a job takes or a worker offers"
    )
    source: _Label | None = Field(default=None, description="The component that reported it")
    state: State | None = None
    step: _Label | None = Field(default=None, description="The scheduler's own name for this part of the state")
    system: _Key = Field(description="The scheduler or cluster")
    time: _Instant = Field(description="When it happened")
    url: _Text | None = Field(default=None, description="The entity's own page")
    v: Literal[1] = Field(default=1, description="Format version")
    value: _Value | None = Field(default=None, description="The note's number")

    @model_validator(mode="after")
    def _fits_its_kind(self) -> Self:
        _check_across_fields(self)
        return self

    def canonical(self) -> bytes:
        """The line that identifies this event, without a newline. Raises InvalidEvent if it is too large."""
        return _check_size(_dump(self, exclude_none=True))

    def __hash__(self) -> int:
        return hash((self.system, self.kind, self.id, self.time, self.state, self.note))

    def __lt__(self, other: Event) -> bool:
        """Orders by canonical form: the last resort between events that nothing else separates."""
        return _dump(self, exclude_none=True) < _dump(other, exclude_none=True)


_dump = Event.__pydantic_serializer__.to_json
_validator = Event.__pydantic_validator__


def _check_across_fields(event: Event) -> None:
    """The rules that concern more than one field."""
    if event.state is not None:
        if event.state not in STATES[event.kind]:
            states = ", ".join(STATES[event.kind]) or "none, only notes"
            raise ValueError(f"state: a {event.kind} cannot be {event.state} (its states: {states})")
    elif event.note is None:
        raise ValueError("needs a state or a note")
    elif event.kind == "pool" and event.note in COUNT_NOTES and (event.value is None or event.value < 0):
        raise ValueError(f"value: the note {event.note} needs a value of 0 or more")


def _check_size(line: _Line) -> _Line:
    if len(line) > MAX_EVENT_BYTES:
        raise InvalidEvent(TOO_LARGE)
    return line


def parse_event(data: bytes | str | dict[str, object]) -> Event:
    """Read one line of JSON, or a dict of fields. Raises InvalidEvent."""
    try:
        if isinstance(data, dict):
            event: Event = _validator.validate_python(data)
        else:
            event = _validator.validate_json(_check_size(data))
    except ValidationError as error:
        raise InvalidEvent(_causes(error)) from None
    return event


def _causes(error: ValidationError) -> str:
    causes = []
    for fault in error.errors(include_url=False)[:5]:
        place = ".".join(str(part)[:60] for part in fault["loc"] if not str(part).startswith("constrained-"))
        cause = fault["msg"].removeprefix("Value error, ").replace("Input should", "should")
        if fault["type"] == "extra_forbidden":
            cause = "unknown field"
        elif fault["type"] == "missing":
            cause = "missing"
        elif fault["type"] == "string_pattern_mismatch":
            cause = "holds a NUL character"
        elif place:
            value = fault["input"]
            cause += f" (got {value.isoformat() if isinstance(value, datetime) else value!r:.60})"
        causes.append(f"{place}: {cause}" if place else cause)
    return "; ".join(dict.fromkeys(causes))
