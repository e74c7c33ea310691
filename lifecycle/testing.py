"""For the tests of a program that uses a Tracer."""

from __future__ import annotations

import contextlib
import warnings
from collections.abc import Iterable, Iterator

from ._emit.capture import opened
from ._wire.rejects import Reject
from .events import Event
from .fold import Attempt, fold

__all__ = ["attempts", "capture"]


@contextlib.contextmanager
def capture() -> Iterator[list[Event]]:
    """In the block, tracers append to the list instead of the log, and an invalid event raises InvalidEvent.

    The events of child processes are in the list when the block ends, which is also when an invalid one raises.
    """
    with opened() as events:
        yield events


def attempts(events: Iterable[Event | Reject]) -> list[Attempt]:
    """Fold the events of any number of entities. The result is ordered by system, kind, id and attempt.

    A collector's Reject is left out, with a warning that gives its cause.
    """
    entities: dict[tuple[str, str, str], list[Event]] = {}
    for event in events:
        if isinstance(event, Reject):
            warnings.warn(f"a reject is in no attempt: {event.origin}: {event.cause}", stacklevel=2)
        else:
            entities.setdefault((event.system, event.kind, event.id), []).append(event)
    return [attempt for entity in sorted(entities) for attempt in fold(entities[entity])]
