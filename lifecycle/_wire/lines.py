"""Between lines, dicts of fields and facts, without making an Event where the input is plain."""

from __future__ import annotations

from typing import Annotated, Any

import msgspec
from msgspec import convert

from lifecycle._base.vocabulary import MAX_EVENT_BYTES
from lifecycle._facts import NOT_PLAIN, Brief, _Fact, placed, settle
from lifecycle.events import _RFC3339, Event, InvalidEvent, parse_event

from .rejects import Reject

Item = Event | _Fact | Reject
"""What a batch holds."""

# msgspec takes more spellings of a time than Event does, and rounds a seventh decimal that Event drops.
_Spelling = Annotated[str, msgspec.Meta(pattern=rf"^(?!.{{20}}[0-9]{{7}}){_RFC3339}")]
_Times = msgspec.defstruct("_Times", [("time", _Spelling), ("deadline", _Spelling | None, None)], gc=False)
_check_spelling = msgspec.json.Decoder(_Times).decode
_decode = msgspec.json.Decoder(_Fact).decode


def line_of(fields: dict[str, Any]) -> bytes:
    """The event's line, with no newline, and as a rule without its defaults. Raises InvalidEvent."""
    try:
        return settle(convert(fields, Brief), fields)
    except NOT_PLAIN:
        return parse_event(fields).canonical()


def item_of(fields: dict[str, Any]) -> _Fact | Event:
    """What `compact(parse_event(fields))` gives. Raises InvalidEvent.

    It is quick where each value has its field's own type: datetimes for times, and text for ids and in `attrs`.
    """
    try:
        fact = convert(fields, _Fact)
        if fact.kind != "pool":
            return placed(fact, settle(fact, fields))
    except NOT_PLAIN:
        pass
    return _compact(parse_event(fields))


def fact_of(line: bytes, *, is_canonical: bool = False) -> _Fact | None:
    """None if the line is invalid, unusual or a pool's: `from_line` gives its Reject or its Event.

    A line `is_canonical` if it comes from the store, and so has passed here before.
    """
    if len(line) > MAX_EVENT_BYTES:
        return None
    try:
        fact = _decode(line)
        if not is_canonical and (canonical := settle(fact)) != line:
            _check_spelling(line)
            line = canonical
    except NOT_PLAIN:
        return None
    return None if fact.kind == "pool" else placed(fact, line)


def compact(item: Item) -> Item:
    """An event as its fact, which takes far less memory. One that gives the fold nothing stays as it is."""
    return _compact(item) if isinstance(item, Event) else item


def _compact(event: Event) -> _Fact | Event:
    try:
        return event if event.kind == "pool" else _Fact.of(event, event.canonical())
    except InvalidEvent:
        return event
