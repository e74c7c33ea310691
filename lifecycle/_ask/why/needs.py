"""Which dependency held a job back."""

from __future__ import annotations

from collections.abc import Collection
from datetime import datetime
from typing import Any

from lifecycle._store import Store, text_set
from lifecycle.fold import Attempt

from .spans import SQL

_Row = dict[str, Any]
_MAX_DEPTH = 50


def last_dependency(store: Store, attempt: Attempt) -> tuple[_Row | None, list[str]]:
    """The dependency that ended last, or that a job still blocked is waiting for; and those with no known state."""
    still_blocked = attempt.end_time is None and attempt.state == "blocked"
    released = next((stage.start_time for stage in attempt.stages if stage.stage != "blocked"), attempt.end_time)
    found = _attempts(store, attempt.system, attempt.needs, None if still_blocked else released)
    missing = [id for id in dict.fromkeys(attempt.needs) if id not in found]
    ended = [row for row in found.values() if row["end_time"] and row["id"] != attempt.id]
    unfinished = [row for row in found.values() if not row["end_time"]]
    if unfinished and (still_blocked or not ended):
        last = min(unfinished, key=lambda row: row["start_time"])
    elif ended:
        last = max(ended, key=lambda row: row["end_time"])
    else:
        return None, missing
    return {name: last[name] for name in ("id", "attempt", "name", "state", "outcome", "end_time")}, missing


def circle(store: Store, attempt: Attempt) -> list[str]:
    """For a job still blocked, the ids on a chain of blocked dependencies that leads back to it, if there is one."""
    if attempt.end_time is not None or attempt.state != "blocked":
        return []
    chains = {need: [attempt.id, need] for need in attempt.needs}
    seen = set(chains)
    for _ in range(_MAX_DEPTH):
        if attempt.id in chains:
            return chains[attempt.id]
        rows = _attempts(store, attempt.system, chains, None).values()
        chains = {
            need: [*chains[row["id"]], need]
            for row in rows
            if row["state"] == "blocked"
            for need in row["needs"]
            if need not in seen
        }
        seen.update(chains)
    return []


def _attempts(store: Store, system: str, ids: Collection[str], released: datetime | None) -> dict[str, _Row]:
    """Each job's last attempt. One that began only after the release held nobody back, unless it is the first."""
    rows = store.query(SQL["needed"].replace("$ids", text_set(ids)), {"system": system}).rows if ids else []
    found: dict[str, _Row] = {}
    for row in rows:
        if row["id"] not in found or released is None or row["start_time"] <= released:
            found[row["id"]] = row
    return found
