"""For the tests of a program that uses a Tracer."""

from __future__ import annotations

import contextlib
from collections.abc import Iterable, Iterator

from ._emit.tracer import captures
from .events import Event
from .fold import Attempt, fold

__all__ = ["attempts", "capture"]


@contextlib.contextmanager
def capture() -> Iterator[list[Event]]:
    """In the block this process's tracers append to the list instead of the log, and an invalid event raises."""
    captures.append([])
    try:
        yield captures[-1]
    finally:
        captures.pop()


def attempts(events: Iterable[Event]) -> list[Attempt]:
    """Fold the events of any number of entities. The result is ordered by system, kind, id and attempt."""
    entities: dict[tuple[str, str, str], list[Event]] = {}
    for event in events:
        entities.setdefault((event.system, event.kind, event.id), []).append(event)
    return [attempt for entity in sorted(entities) for attempt in fold(entities[entity])]
