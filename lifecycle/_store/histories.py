"""Reading entities' whole histories, and writing their attempts."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator
from itertools import chain, groupby
from operator import attrgetter

from lifecycle._base.errors import LifecycleError, Unavailable
from lifecycle._wire.lines import fact_of
from lifecycle.events import Event, InvalidEvent, parse_event
from lifecycle.fold import _Fact

from .connection import QueryError
from .database import SQL, Database, text_set

Entity = tuple[str, str, str]
"""system, kind, id"""
Facts = dict[Entity, dict[bytes, _Fact]]
"""Events by their entities and canonical lines."""

_MOST_BYTES = 100_000_000
_TOO_MUCH = 396


def read_lines(database: Database, entities: Collection[Entity]) -> Iterator[bytes]:
    """The distinct lines that `entity_filter` matches, an entity at a time, in bounded memory.

    The first query, which is nearly always the only one, has been answered when this returns.
    """
    if not entities:
        return iter(())
    try:
        sql = entity_filter(SQL["history"], entities).replace("$most_bytes", str(_MOST_BYTES * (len(entities) > 1)))
        output = database.raw(sql, format_="TabSeparatedRaw")
    except QueryError as error:
        if error.code != _TOO_MUCH or len(entities) == 1:
            raise
        # Cut along whole systems, kinds or ids, so that no line is matched by both halves.
        part = next(part for part in (2, 0, 1) if len({entity[part] for entity in entities}) > 1)
        values = sorted({entity[part] for entity in entities})
        middle = values[len(values) // 2]
        halves = [[entity for entity in entities if (entity[part] < middle) == low] for low in (True, False)]
        return chain.from_iterable(read_lines(database, half) for half in halves)
    return chain.from_iterable(dict.fromkeys(answer.split(b"\n")[:-1]) for answer in [output])


def read_histories(database: Database, entities: Collection[Entity]) -> Iterator[tuple[Entity, list[Event]]]:
    events = (_parse_stored(line, database) for line in read_lines(database, entities))
    for entity, history in groupby(events, attrgetter("system", "kind", "id")):
        if entity in entities:
            yield entity, list(history)


def whole_histories(
    database: Database, inserted: Facts, stored: Iterable[bytes]
) -> Iterator[tuple[Entity, dict[bytes, _Fact]]]:
    """Each entity's events that were just inserted, which are not parsed again, with its other `stored` ones.

    This uses `inserted` up. It raises Unavailable if any of them is not among those stored.
    """
    unseen = set(chain.from_iterable(inserted.values()))

    def others() -> Iterator[_Fact]:
        for line in stored:
            if line in unseen:
                unseen.remove(line)
            else:
                yield stored_fact(line, database)

    for entity, facts in groupby(others(), attrgetter("entity")):
        if entity in inserted:
            yield entity, inserted.pop(entity) | {fact.line: fact for fact in facts}
    if unseen:
        raise Unavailable(f"{database.name} did not return events that it had just accepted: is a replica behind?")
    while inserted:
        entity, own = inserted.popitem()
        if own:
            yield entity, own


def entity_filter(sql: str, entities: Collection[Entity]) -> str:
    """Fill in `$entities`. It also matches other combinations of these systems, kinds and ids."""
    systems, kinds, ids = (text_set(set(part)) for part in zip(*entities, strict=True))
    return sql.replace("$entities", f"kind IN {kinds} AND id IN {ids} AND system IN {systems}")


def stored_fact(line: bytes, database: Database) -> _Fact:
    return fact_of(line, is_canonical=True) or _Fact.of(_parse_stored(line, database), line)


def _parse_stored(line: bytes, database: Database) -> Event:
    try:
        return parse_event(line)
    except InvalidEvent as error:
        raise LifecycleError(f"{database.name} holds an event that cannot be read ({error}): {line[:200]!r}") from None
