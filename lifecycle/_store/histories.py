"""Reading entities' whole histories, and writing their attempts."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from typing import NamedTuple

from pydantic_core import to_json

from .._errors import LifecycleError
from ..events import Event, InvalidEvent, parse_event
from ..fold import _REVISION, Attempt
from .connection import QueryError
from .database import SQL, Database, text_set

Entity = tuple[str, str, str]
"""system, kind, id"""

_TOO_MUCH = 396
ATTEMPT_COLUMNS = (  # noqa: SIM905
    "system kind id attempt version name pool group_id host slots state outcome reason start_time end_time approximate "
    "flags deadline needs parent runs_as url attrs stage_names stage_steps stage_starts"
).split()


class History(NamedTuple):
    entity: Entity
    events: list[Event]
    """Distinct, and by time."""
    size_bytes: int


def read_lines(database: Database, entities: Collection[Entity]) -> Iterator[bytes]:
    """The distinct lines that `entity_filter` matches, an entity at a time, in bounded memory."""
    if not entities:
        return
    try:
        output = database.raw(entity_filter(SQL["history"], entities), format_="TabSeparatedRaw")
    except QueryError as error:
        if error.code != _TOO_MUCH or len(entities) == 1:
            raise
        # Cut along whole systems, kinds or ids, so that no line is matched by both halves.
        part = next(part for part in (2, 0, 1) if len({entity[part] for entity in entities}) > 1)
        values = sorted({entity[part] for entity in entities})
        middle = values[len(values) // 2]
        yield from read_lines(database, [entity for entity in entities if entity[part] < middle])
        yield from read_lines(database, [entity for entity in entities if entity[part] >= middle])
    else:
        yield from dict.fromkeys(output.split(b"\n")[:-1])


def read_histories(database: Database, entities: Collection[Entity], parsed: dict[bytes, Event]) -> Iterator[History]:
    """The history of each entity that has one. A line in `parsed` is taken from there instead of parsed again."""
    current: Entity | None = None
    events: list[Event] = []
    size_bytes = 0
    for line in read_lines(database, entities):
        event = parsed.pop(line, None) or _parse_stored(line, database)
        entity = (event.system, event.kind, event.id)
        if entity != current:
            if current is not None and current in entities:
                yield History(current, events, size_bytes)
            current, events, size_bytes = entity, [], 0
        events.append(event)
        size_bytes += len(line)
    if current is not None and current in entities:
        yield History(current, events, size_bytes)


def entity_filter(sql: str, entities: Collection[Entity]) -> str:
    """Fill in `$entities`. It also matches other combinations of these systems, kinds and ids."""
    systems, kinds, ids = (text_set(set(part)) for part in zip(*entities, strict=True))
    return sql.replace("$entities", f"kind IN {kinds} AND id IN {ids} AND system IN {systems}")


def _parse_stored(line: bytes, database: Database) -> Event:
    try:
        return parse_event(line)
    except InvalidEvent as error:
        raise LifecycleError(f"{database.name} holds an event that cannot be read ({error}): {line[:200]!r}") from None


def attempt_row(attempt: Attempt, event_count: int) -> bytes:
    """The attempt as a JSON array, in the order of ATTEMPT_COLUMNS."""
    a, stages = attempt, attempt.stages
    return to_json((
        a.system, a.kind, a.id, a.attempt, _REVISION << 32 | event_count,
        a.name, a.pool, a.group_id, a.host, a.slots, a.state, a.outcome, a.reason,
        a.start_time, a.end_time, a.approximate, a.flags, a.deadline, a.needs, a.parent,
        a.runs_as, a.url, a.attrs,
        [stage.stage for stage in stages], [stage.step for stage in stages], [stage.start_time for stage in stages],
    ))  # fmt: skip
