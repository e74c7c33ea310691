"""Attempts whose end seems lost, and the approximate ends that close them."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from lifecycle._base.errors import LifecycleError, NotFound
from lifecycle._base.message import Caveat, Question
from lifecycle._base.settings import Settings
from lifecycle._base.sql import named_queries
from lifecycle._base.table import Table
from lifecycle._base.text import count
from lifecycle._base.vocabulary import LOST_SOURCE
from lifecycle._pipeline.sink import open_sink
from lifecycle._store import Entity, Store, text_set
from lifecycle.events import Event
from lifecycle.fold import Attempt, fold

from .lookup import describe, find_pool, listed, newest_events, quoted

_SQL = named_queries("lifecycle.queries", "internal/lost.sql")
# A resource that outlives its worker in silence is an orphan, and closing it would hide the leak.
_DEFAULT_KINDS = ("job", "worker", "loop")
_BATCH = 5000
# Of two approximate ends at one time the lower seq closes the attempt, and that must be the scheduler's.
_LAST_SEQ = 2**53 - 1
_CENTURIES_S = 200 * 365 * 86400


@dataclass
class Lost:
    ends: list[Event]
    """One for each row of `table`. Each is known to close its attempt."""
    table: Table


def find_lost(
    store: Store,
    older_than_s: float,
    system: str | None = None,
    pool: str | None = None,
    kind: str | None = None,
    now: datetime | None = None,
) -> Lost:
    """The open attempts that were last seen more than `older_than_s` ago. Raises NotFound for a system or pool."""
    now = now or datetime.now(UTC)
    cutoff = now - timedelta(seconds=min(older_than_s, _CENTURIES_S))
    if system and system not in (systems := newest_events(store)):
        raise NotFound(f"there is no system {quoted(system)}. The systems are: {listed(list(systems)) or 'none yet'}")
    if pool:
        system = find_pool(store, pool, system)

    columns = ["system", "kind", "id", "attempt", "pool", "stage", "last_seen", "silent"]
    lost = Lost([], Table(columns, [], {"silent": "seconds"}))
    beyond_help = []
    params = {"system": system or "", "pool": pool or "", "cutoff": cutoff}
    silent = [found for one in ([kind] if kind else _DEFAULT_KINDS) for found in _silent(store, one, params, cutoff)]
    for attempt, end, closes in sorted(silent, key=lambda found: (found[1].time, found[1])):
        if closes:
            values = (end.system, end.kind, end.id, end.attempt, attempt.pool, attempt.stages[-1].stage, end.time)
            lost.table.rows.append(dict(zip(columns, (*values, (now - end.time).total_seconds()), strict=True)))
            lost.ends.append(end)
        else:
            beyond_help.append(describe((end.system, end.kind, end.id)))
    if beyond_help:
        lost.table.notes.append(
            Caveat(
                f"Left open, because they had stopped once and come back: {listed(beyond_help)}. End each with ",
                Question("emit", "stopped", {"kind": "KIND"}),
                " and its id.",
            )
        )
    return lost


def close_lost(settings: Settings, lost: Lost) -> None:
    """Append the ends. Doing so twice changes nothing."""
    with open_sink(settings) as sink:
        batches = (lost.ends[start : start + _BATCH] for start in range(0, len(lost.ends), _BATCH))
        rejects = [reject for batch in batches for reject in sink.write(batch)]
    if rejects:
        raise LifecycleError(
            f"{count(len(rejects), 'end')} of {len(lost.ends):,} could not be stored. "
            f"The first is of {rejects[0].origin}: {rejects[0].cause}"
        )


def _silent(
    store: Store, kind: str, params: dict[str, object], cutoff: datetime
) -> Iterator[tuple[Attempt, Event, bool]]:
    """Each open attempt that was last seen before the cutoff, its end, and whether the fold takes that end."""
    rows = store.query(_SQL["open_attempts"], params | {"kind": kind}).rows
    numbers: dict[Entity, set[int]] = {}
    for row in rows:
        numbers.setdefault((row["system"], kind, row["id"]), set()).add(row["attempt"])
    last_work: dict[Entity, datetime] = {}
    if kind == "worker" and rows:
        worked = store.query(_SQL["last_work"].replace("$hosts", text_set({row["id"] for row in rows})), params).rows
        last_work = {(row["system"], kind, row["host"]): row["last_seen"] for row in worked}

    entities = list(numbers)
    for start in range(0, len(entities), _BATCH):
        for entity, events in store.histories(entities[start : start + _BATCH]):
            attempts = fold(events)
            for attempt in attempts:
                if attempt.end_time is not None or attempt.attempt not in numbers[entity]:
                    continue
                own = [event for event in events if event.attempt == attempt.attempt]
                last_seen = own[-1].time
                if attempt is attempts[-1]:
                    last_seen = max(last_seen, last_work.get(entity, last_seen))
                if last_seen < cutoff:
                    end = _end(attempt, last_seen)
                    yield attempt, end, fold([*own, end])[0].end_time is not None


def _end(attempt: Attempt, time: datetime) -> Event:
    """It states no outcome, and is `completed` because `killed` would imply one."""
    state = "stopped" if attempt.kind in ("worker", "resource") else "completed"
    entity = {"system": attempt.system, "kind": attempt.kind, "id": attempt.id, "attempt": attempt.attempt}
    return Event.model_validate(
        entity | {"time": time, "state": state, "approximate": True, "source": LOST_SOURCE, "seq": _LAST_SEQ}
    )
