"""A fact: an event's fields in a plain struct, which msgspec reads, checks and writes several times faster than Event.

No rule is stated here: the struct's types are derived from Event's. It takes only values that Event would keep as they
are. All else, be it valid or not, is left to Event, which alone converts values and words errors.
"""

from __future__ import annotations

import itertools
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Annotated, Any, Literal

import msgspec

from ._base.vocabulary import EARLIEST, LATEST, MAX_EVENT_BYTES, STATES
from .events import _NO_NUL, Event, _boolean_as_text, _by_key, _check_across_fields, _in_utc, _whole_as_int

NOT_PLAIN = (ValueError, TypeError, OverflowError, RecursionError)
"""What msgspec and `settle` raise where Event must decide. msgspec reads a value whole before `_Nothing` refuses it."""

_NOTE_RANK = 6
# The limit is on the canonical line, which is a little longer than a brief one.
_SURELY_FITS = MAX_EVENT_BYTES // 2
_BOUNDS = {"ge", "le", "min_length", "max_length"}
# `settle` applies the first. The others change neither a text nor a whole number.
_HARMLESS = (_by_key, _boolean_as_text, _whole_as_int)
_encode = msgspec.json.Encoder().encode


class _Nothing:
    """No input is of this type."""


def _type_of(schema: Any) -> Any:
    """The msgspec type for a part of Event's schema. A rule that is not known here takes nothing."""
    rules = {key: value for key, value in schema.items() if key != "metadata"}
    base: Any
    match rules.pop("type"):
        case "nullable":
            inner = _type_of(rules["schema"])
            return None if inner is _Nothing else inner | None
        case "function-after" if rules["function"]["function"] is _in_utc:
            return Annotated[datetime, msgspec.Meta(tz=True)]
        case "function-after" | "function-before" if rules["function"]["function"] in _HARMLESS:
            return _type_of(rules["schema"])
        case "union":
            return _type_of(rules["choices"][0])
        case "literal":
            return Literal[tuple(rules["expected"])]
        case "dict":
            base = dict[_type_of(rules.pop("keys_schema")), _type_of(rules.pop("values_schema"))]  # type: ignore[misc]
        case "tuple" if rules.pop("variadic_item_index") == 0:
            base = tuple[_type_of(rules.pop("items_schema")[0]), ...]  # type: ignore[misc]
        case "bool" | "int" | "str" as name:
            base = {"bool": bool, "int": int, "str": str}[name]
        case _:
            return _Nothing
    if rules.get("pattern") == _NO_NUL:
        del rules["pattern"]  # `settle` looks for NUL once in the whole line.
    if "lt" in rules:
        rules["le"] = rules.pop("lt") - 1
    return Annotated[base, msgspec.Meta(**rules)] if rules.keys() <= _BOUNDS else _Nothing


def _struct(name: str, *, spells_defaults: bool, more: tuple[str, ...] = ()) -> Any:
    """`more` are fields that no input may have."""
    schema: Any = Event.__pydantic_core_schema__
    while "fields" not in schema:
        schema = schema["schema"]
    fields: list[Any] = []
    for key, field in schema["fields"].items():
        rule = field["schema"]
        if rule["type"] != "default":
            fields.append((key, _type_of(rule)))
            continue
        default = rule["default"]
        if spells_defaults and default is not None:
            # msgspec leaves a default out of the line unless it comes from a factory.
            default = msgspec.field(default_factory=itertools.repeat(default).__next__)
        fields.append((key, _type_of(rule["schema"]), default))
    fields += [(key, _Nothing, None) for key in more]
    return msgspec.defstruct(
        name, fields, kw_only=True, omit_defaults=True, forbid_unknown_fields=True, gc=False, eq=False
    )


Brief = _struct("Brief", spells_defaults=False)
"""Its line leaves out the defaults, which saves an emitter time and room in its log."""

if TYPE_CHECKING:

    class _Fields(Event):
        line: bytes
        """The canonical one."""
        rank: int
        place: int
        """Of the state, in its kind's table."""
        stage: str | None
        state: str  # type: ignore[assignment]
        step: str

else:
    _Fields = _struct("_Fields", spells_defaults=True, more=("line", "rank", "place", "stage"))


class _Fact(_Fields):
    """Has Event's fields, and what the fold orders by. `state` and `step` are empty where Event's are None."""

    @property
    def entity(self) -> tuple[str, str, str]:
        return self.system, self.kind, self.id

    def canonical(self) -> bytes:
        return self.line

    @classmethod
    def of(cls, event: Event, line: bytes) -> _Fact:
        return placed(cls(**event.__dict__), line)


def settle(fact: _Fact, given: dict[str, Any] | None = None) -> bytes:
    """Apply the rules that msgspec's types do not hold, and give its line. Raises one of NOT_PLAIN.

    `given` are the fields that it was converted from, if it was not read from a line.
    """
    time = fact.time
    if given and (time is not given["time"] or (fact.deadline and fact.deadline is not given["deadline"])):
        raise ValueError("msgspec has read a time from text, of which it takes more spellings than Event")
    if time.tzinfo is not UTC or not EARLIEST <= time < LATEST:
        fact.time = _in_utc(time)
    if fact.deadline:
        fact.deadline = _in_utc(fact.deadline)
    if fact.attrs and len(fact.attrs) > 1:
        fact.attrs = _by_key(fact.attrs)
    _check_across_fields(fact)
    line = _encode(fact)
    # 92 is the backslash, which few lines have and is far quicker to look for.
    if len(line) > _SURELY_FITS or (92 in line and b"\\u0000" in line):
        raise ValueError("it may be too large, or holds a NUL, which only some fields may")
    return line


def placed(fact: _Fact, line: bytes) -> _Fact:
    """Fill in what the fold orders by."""
    fact.line = line
    if fact.state:
        fact.rank, fact.place, fact.stage = STATES[fact.kind][fact.state]
    else:
        fact.state, fact.rank, fact.place = "", _NOTE_RANK, 0
    fact.step = fact.step or ""
    return fact
