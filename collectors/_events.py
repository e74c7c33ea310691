"""Event lines, as `lifecycle dump` and any program in any language write them."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from lifecycle._wire.rejects import from_line
from lifecycle.events import Event

from . import Collector, Context, Reject, Source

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
        for line, origin in _lines(source):
            yield _renamed(line, origin, context) if context.system_given else from_line(line, origin)


def _lines(source: Source) -> Iterator[tuple[bytes, str]]:
    """Undecoded, so that a reject keeps the very bytes. An array or indented objects, as from jq, are read too."""
    if re.match(r'\s*(\[\s*[{\]]|\{\s*\n\s*")', source.head):
        return ((record.data, record.origin) for record in source.json())
    return ((raw, f"{source._place}, line {number}") for number, raw in source._raw_lines())


def _renamed(line: bytes, origin: str, context: Context) -> Event | Reject:
    """With `--system`, every line goes to that system, whether it names another or none."""
    try:
        fields = json.loads(line.decode())
        item = None if "rejected" in fields else from_line(json.dumps(fields | {"system": context.system}).encode(), "")
    except (ValueError, TypeError, RecursionError):
        item = None
    if item is None:
        item = from_line(line, origin)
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
)
