"""The attempts that belong together: a group's jobs, and a worker's jobs and resources."""

from __future__ import annotations

import dataclasses
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from lifecycle._ask.coverage import Moment, bind, systems
from lifecycle._ask.history import WAITING, Limit, limit_of
from lifecycle._ask.lookup import Ambiguous, choose, listed, quoted
from lifecycle._base.table import Table
from lifecycle._store import Store, text_set
from lifecycle.fold import Attempt, Stage

from ..asking import SQL, at_of
from .charts import Lane
from .links import entity_link
from .paging import Rows, Source
from .wording import how_measured

_SHOWN = ("id", "attempt", "name", "pool", "state", "outcome", "start_time")
_MOST = 100


@dataclass
class Members:
    attempts: list[tuple[Attempt, Limit]]
    """Those that are shown."""
    total: int
    open: int
    at: datetime | None

    def table(self) -> Table:
        rows = [
            {column: getattr(attempt, column) for column in _SHOWN}
            | {
                "seconds": (limit.time - attempt.start_time).total_seconds() if attempt.stages else None,
                "measured": how_measured(attempt, limit),
            }
            for attempt, limit in self.attempts
        ]
        return Table([*_SHOWN, "seconds", "measured"], rows, {"seconds": "seconds"})

    def lanes(self, marked: Collection[str] = ()) -> list[Lane]:
        """Each has its job's name, and its id too where the name does not tell it from another."""
        bearers = Counter(name for name, _ in {(one.name, one.id) for one, _ in self.attempts})

        def title(name: str, id_: str) -> str:
            if name and bearers[name] == 1:
                return name
            return id_ if name in id_ else f"{name} {id_}"

        return [
            Lane(
                title(one.name, one.id) + (f" #{one.attempt}" if one.attempt > 1 else ""),
                one.stages,
                limit,
                entity_link(one.system, one.kind, one.id, one.attempt, self.at),
                one.id in marked,
            )
            for one, limit in self.attempts
        ]


def members(
    store: Store, moment: Moment, system: str, kind: str, column: str, value: str, first: Collection[str] = ()
) -> Members:
    """The latest to end, and those with an id in `first`, by their start."""
    found = _latest(store, moment, system, kind, column, value, first, _MOST + len(first))
    found.attempts.sort(key=lambda pair: (pair[0].start_time, pair[1].time, pair[0].id, pair[0].attempt))
    return found


def all_members(store: Store, moment: Moment, system: str, kind: str, column: str, value: str) -> Source:
    """The latest to end come first."""

    def rows(most: int) -> Rows:
        found = _latest(store, moment, system, kind, column, value, (), most)
        return Rows(found.table(), found.total, kind)

    return rows


def system_of(store: Store, column: str, value: str, asked: str) -> str | None:
    """The one system in which jobs have this group_id or host. Raises Ambiguous."""
    rows = store.query(SQL["systems_of_members"], {"column": column, "value": value, "system": asked}).rows
    found, noun = [row["system"] for row in rows], column.removesuffix("_id")
    if len(found) > 1:
        message = choose(f"the {noun} {quoted(value)} is in the systems {listed(found)}", "system")
        raise Ambiguous(message, [(system, noun, value) for system in found])
    return found[0] if found else None


def _latest(
    store: Store, moment: Moment, system: str, kind: str, column: str, value: str, first: Collection[str], most: int
) -> Members:
    """Of a host's jobs, only the time that they spent on it."""
    params = {"system": system, "kind": kind, "column": column, "value": value, "limit": most}
    sql, params = bind(store, moment, SQL["members"], params | {"started": column == "host"})
    rows = store.query(sql.replace("$first", text_set(first)), params).rows
    attempts = [_attempt(row, WAITING if column == "host" else ()) for row in rows]
    known = systems(store, moment)
    limited = [(one, limit_of(one, known[system])) for one in attempts]
    total, open_ = (rows[0]["total"], rows[0]["open"]) if rows else (0, 0)
    return Members(limited, total, open_, at_of(moment))


def _attempt(row: dict[str, Any], without: Collection[str]) -> Attempt:
    stages = [
        Stage(stage, step, datetime.fromisoformat(start), datetime.fromisoformat(end) if end else None)
        for stage, step, start, end in zip(
            row["stage_names"], row["stage_steps"], row["stage_starts"], row["stage_ends"], strict=True
        )
        if stage not in without
    ]
    fields = {name: row[name] for name in (*_SHOWN, "system", "kind", "end_time", "approximate", "flags", "deadline")}
    attempt = Attempt(**fields, stages=stages)
    return dataclasses.replace(attempt, start_time=stages[0].start_time) if stages else attempt
