"""Which dependency held a job back."""

from __future__ import annotations

from collections.abc import Collection
from datetime import datetime
from typing import Any

from lifecycle._ask.coverage import Moment, bind
from lifecycle._store import Store, text_set
from lifecycle.fold import Attempt

from .spans import SQL

_Row = dict[str, Any]


def last_dependency(store: Store, attempt: Attempt, moment: Moment) -> tuple[_Row | None, list[str]]:
    """The dependency that ended last, or that a job still blocked is waiting for; and those with no known state."""
    still_blocked = attempt.end_time is None and attempt.state == "blocked"
    released = next((stage.start_time for stage in attempt.stages if stage.stage != "blocked"), attempt.end_time)
    found = _attempts(store, attempt.system, attempt.needs, moment, None if still_blocked else released)
    missing = [id for id in dict.fromkeys(attempt.needs) if id not in found]
    ended = [row for row in found.values() if row["end_time"] and row["id"] != attempt.id]
    unfinished = [row for row in found.values() if not row["end_time"]]
    if unfinished and (still_blocked or not ended):
        last = min(unfinished, key=lambda row: row["start_time"])
    elif ended:
        last = max(ended, key=lambda row: row["end_time"])
    else:
        return None, missing
    return {
        name: last[name] for name in ("id", "attempt", "name", "state", "outcome", "end_time", "approximate")
    }, missing


def circle(store: Store, attempt: Attempt, moment: Moment) -> list[str]:
    """For a job still blocked, the ids on the shortest chain of blocked dependencies that leads back to it, if any."""
    if attempt.end_time is not None or attempt.state != "blocked" or not attempt.needs:
        return []
    rows = store.query(*bind(store, moment, SQL["blocked"], {"system": attempt.system})).rows
    needs = {row["id"]: row["needed"] for row in rows} | {attempt.id: attempt.needs}
    needed_by: dict[str, str] = {}
    reached = [attempt.id]
    for id in reached:
        for need in needs.get(id, ()):
            if need not in needed_by:
                needed_by[need] = id
                reached.append(need)
    if attempt.id not in needed_by:
        return []
    chain = [attempt.id, needed_by[attempt.id]]
    while chain[-1] != attempt.id:
        chain.append(needed_by[chain[-1]])
    return chain[::-1]


def _attempts(
    store: Store, system: str, ids: Collection[str], moment: Moment, released: datetime | None
) -> dict[str, _Row]:
    """Each job's last attempt. One that began only after the release held nobody back, unless it is the first."""
    sql, params = bind(store, moment, SQL["needed"], {"system": system})
    rows = store.query(sql.replace("$ids", text_set(ids)), params).rows if ids else []
    found: dict[str, _Row] = {}
    for row in rows:
        if row["id"] not in found or released is None or row["start_time"] <= released:
            found[row["id"]] = row
    return found
