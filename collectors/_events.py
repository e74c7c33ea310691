"""Event lines, as `lifecycle dump` and any program in any language write them."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from lifecycle.events import Event

from . import Collector, Context, Reject, Source, read_event_line

_KEYS = ("system", "id", "time", "state|note")


def _recognise(source: Source) -> bool:
    head = source.head.lstrip()
    if head.startswith('{"rejected":'):
        return True
    flat_objects = re.findall(r"\{[^{}]*\}", re.sub(r'"(attrs|runs_as)"\s*:\s*\{[^{}]*\}', "", head[:20_000]))
    return head.startswith(("{", "[")) and any(
        all(re.search(rf'"({key})"\s*:', text) for key in _KEYS) for text in flat_objects[:20] or [head]
    )


def _read(sources: Sequence[Source], context: Context) -> Iterator[Event | Reject]:
    for source in sources:
        # An array or indented objects, as from jq, are read too.
        is_document = re.match(r'\s*(\[\s*[{\]]|\{\s*\n\s*")', source.head)
        for record in source.json() if is_document else source.lines():
            line, origin = record.data, record.origin
            yield _renamed(line, origin, context) if context.system_given else context.light_event_from(line, origin)


def _renamed(line: bytes, origin: str, context: Context) -> Event | Reject:
    """With `--system`, every line goes to that system, whether it names another or none."""
    try:
        fields = json.loads(line.decode())
        item = (
            None
            if "rejected" in fields
            else read_event_line(json.dumps(fields | {"system": context.system}).encode(), "")
        )
    except (ValueError, TypeError, RecursionError):
        item = None
    if item is None:
        item = read_event_line(line, origin)
        return replace(item, system=context.system) if isinstance(item, Reject) else item
    if isinstance(item, Reject):
        return Reject(line, origin, item.cause, context.system)
    if fields.get("system", context.system) != context.system:
        context.remark(f"moved from the system {fields['system']!r:.80} to {context.system!r}", counting="event")
    return item


COLLECTOR = Collector(
    name="events",
    summary="Event lines, as `lifecycle dump` writes them",
    help=(
        "One JSON object a line:\n\n"
        '  {"time":"2026-03-02T10:03:00Z","system":"ci","id":"build-17","state":"queued","pool":"linux"}\n\n'
        "Each line names its own system; --system puts them all into that one instead.\n"
        "The lines that `lifecycle dump --rejects` adds are restored as rejects."
    ),
    recognise=_recognise,
    read=_read,
    states_period=False,
)
