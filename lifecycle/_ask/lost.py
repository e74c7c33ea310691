"""Attempts whose end seems lost, and the approximate ends that close them."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta

from lifecycle._base.errors import LifecycleError
from lifecycle._base.message import Caveat
from lifecycle._base.settings import Settings
from lifecycle._base.sql import named_queries
from lifecycle._base.table import Table
from lifecycle._base.text import count
from lifecycle._base.vocabulary import LOST_SOURCE
from lifecycle._pipeline.sink import open_sink
from lifecycle._store import Entity, Store, text_set
from lifecycle.events import Event
from lifecycle.fold import Attempt

from . import left_out
from .coverage import Moment, bind, systems
from .history import histories
from .lookup import find_pool, find_system, listed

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
    """One for each row of `table`."""
    table: Table


def find_lost(
    store: Store,
    older_than_s: float,
    system: str | None = None,
    pool: str | None = None,
    kind: str | None = None,
    now: datetime | None = None,
) -> Lost:
    """The open attempts last seen more than `older_than_s` before their system's horizon. Raises NotFound."""
    moment = Moment.of(None, now)
    if system:
        find_system(store, system)
    if pool:
        system = find_pool(store, pool, system)

    columns = ["system", "kind", "id", "attempt", "pool", "stage", "last_seen", "silent"]
    lost = Lost([], Table(columns, [], {"silent": "seconds"}))
    known = {name: records for name, records in systems(store, moment).items() if name == (system or name)}
    silent: list[tuple[Attempt, Event]] = []
    for name, records in known.items():
        cutoff = records.horizon - timedelta(seconds=min(older_than_s, _CENTURIES_S))
        for one in [kind] if kind else _DEFAULT_KINDS:
            silent += _silent(store, moment, (name, one, pool or ""), cutoff)
    for attempt, end in sorted(silent, key=lambda found: (found[1].time, found[1])):
        values = (end.system, end.kind, end.id, end.attempt, attempt.pool, attempt.stages[-1].stage, end.time)
        silent_s = (known[end.system].horizon - end.time).total_seconds()
        lost.table.rows.append(dict(zip(columns, (*values, silent_s), strict=True)))
        lost.ends.append(end)
    lost.table.notes += left_out.at_limit(store, moment, None, {(end.system, end.kind, end.id) for end in lost.ends})
    if ended := [name for name, records in known.items() if records.ended]:
        lost.table.notes.append(f"For {listed(ended)}, silence counts only up to the end of the records.")
    if imported := sorted({end.system for end in lost.ends}.intersection(ended)):
        lost.table.notes.append(
            Caveat(
                f"An import has no event for what goes on unchanged. So those of {listed(imported)} may really have "
                "been waiting or running when the records end, and closing them would hide that."
            )
        )
    return lost


def close_lost(settings: Settings, lost: Lost) -> None:
    """Append the ends. Doing so twice changes nothing."""
    with open_sink(settings, journal_as="close-lost") as sink:
        batches = (lost.ends[start : start + _BATCH] for start in range(0, len(lost.ends), _BATCH))
        rejects = [reject for batch in batches for reject in sink.write(batch)]
    if rejects:
        raise LifecycleError(
            f"{count(len(rejects), 'end')} of {len(lost.ends):,} could not be stored. "
            f"The first is of {rejects[0].origin}: {rejects[0].cause}"
        )


def _silent(
    store: Store, moment: Moment, place: tuple[str, str, str], cutoff: datetime
) -> Iterator[tuple[Attempt, Event]]:
    """Each open attempt of a system, kind and pool that was last seen before the cutoff, with an end for it."""
    system, kind, pool = place
    params = {"system": system, "kind": kind, "pool": pool, "cutoff": cutoff}
    rows = store.query(*bind(store, moment, _SQL["open_attempts"], params)).rows
    numbers: dict[Entity, set[int]] = {}
    for row in rows:
        numbers.setdefault((system, kind, row["id"]), set()).add(row["attempt"])
    last_work: dict[Entity, datetime] = {}
    if kind == "worker" and rows:
        sql, bound = bind(store, moment, _SQL["last_work"], params)
        worked = store.query(sql.replace("$hosts", text_set({row["id"] for row in rows})), bound).rows
        last_work = {(system, kind, row["host"]): row["last_seen"] for row in worked}

    entities = list(numbers)
    for start in range(0, len(entities), _BATCH):
        for history in histories(store, entities[start : start + _BATCH], moment):
            for attempt in history.attempts:
                if attempt.end_time is not None or attempt.attempt not in numbers[history.entity]:
                    continue
                last_seen = history.last_seen(attempt)
                if attempt is history.attempts[-1]:
                    last_seen = max(last_seen, last_work.get(history.entity, last_seen))
                if last_seen < cutoff:
                    yield attempt, _end(attempt, last_seen)


def _end(attempt: Attempt, time: datetime) -> Event:
    """It states no outcome, and is `completed` because `killed` would imply one."""
    state = "stopped" if attempt.kind in ("worker", "resource") else "completed"
    entity = {"system": attempt.system, "kind": attempt.kind, "id": attempt.id, "attempt": attempt.attempt}
    return Event.model_validate(
        entity | {"time": time, "state": state, "approximate": True, "source": LOST_SOURCE, "seq": _LAST_SEQ}
    )
