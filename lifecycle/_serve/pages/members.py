"""The attempts that belong together: a group's jobs, and a worker's jobs and resources."""

from __future__ import annotations

from collections.abc import Collection
from datetime import datetime
from typing import Any

from lifecycle._base.table import Table
from lifecycle._store import Store, text_set
from lifecycle.fold import Stage

from ..asking import SQL
from .charts import Lane
from .links import entity_link

_COLUMNS = ["id", "attempt", "name", "pool", "state", "outcome", "start_time", "seconds"]
_MOST = 100


def members(store: Store, system: str, kind: str, column: str, value: str, first: Collection[str] = ()) -> Table:
    """The latest to end, and those with an id in `first`, by their start. Each row has the `total` of all."""
    params = {"system": system, "kind": kind, "column": column, "value": value, "limit": _MOST + len(first)}
    rows = store.query(SQL["members"].replace("$first", text_set(first)), params).rows
    rows.sort(key=lambda row: (row["start_time"], row["end_time"] is None, row["end_time"], row["id"], row["attempt"]))
    return Table(_COLUMNS, rows, {"seconds": "seconds"})


def lane(row: dict[str, Any], *, marked: bool = False) -> Lane:
    stages = [
        Stage(stage, step, datetime.fromisoformat(start), datetime.fromisoformat(end) if end else None)
        for stage, step, start, end in zip(
            row["stage_names"], row["stage_steps"], row["stage_starts"], row["stage_ends"], strict=True
        )
    ]
    name = row["id"] + (f" #{row['attempt']}" if row["attempt"] > 1 else "")
    return Lane(
        name, stages, row["end_time"], entity_link(row["system"], row["kind"], row["id"], row["attempt"]), marked
    )
