"""What is wrong with one job, worker or resource, by the rules of the reports that list such things."""

from __future__ import annotations

from datetime import datetime

from lifecycle._ask.coverage import Moment
from lifecycle._ask.lookup import listed
from lifecycle._ask.reports import Filters, run_report
from lifecycle._ask.timeline import Timeline
from lifecycle._base.message import Message, Question
from lifecycle._base.text import count, duration
from lifecycle._store import Store
from lifecycle.fold import Attempt

# As many as the report `kills` looks at.
_LATER_ATTEMPTS = 100


def overlaps(timeline: Timeline) -> list[str]:
    """Where any later attempt ran while an attempt, or the job that it ran as, was still there."""
    found = []
    attempts = timeline.attempts if timeline.entity[1] == "job" else []
    for place, earlier in enumerate(attempts, 1):
        later = attempts[place : place + _LATER_ATTEMPTS]
        runs = [(ran_at, one.attempt) for one in later if _is_retry(one, earlier) and (ran_at := _ran_at(one))]
        parts = [earlier, *timeline.carriers.get(earlier.attempt, [])]
        last = max(parts, key=lambda part: (part.end_time is None, timeline.limit(part).time))
        last_seen = max(part.end_time or timeline.records[part.system].horizon for part in parts)
        if not runs or min(runs)[0] >= last_seen:
            continue
        ran_at, retry = min(runs)
        began, overlap = f"Attempt {retry} began to run", duration((last_seen - ran_at).total_seconds())
        if last.end_time is None:
            found.append(f"{began}, and {overlap} later attempt {earlier.attempt} is not known to be gone.")
        else:
            found.append(
                f"{began} {'at least ' * last.approximate}{overlap} before attempt {earlier.attempt} was really gone."
            )
    return found


def _ran_at(attempt: Attempt) -> datetime | None:
    return next((stage.start_time for stage in attempt.stages if stage.stage == "running"), None)


def _is_retry(later: Attempt, earlier: Attempt) -> bool:
    """An import can give an earlier run a later number."""
    return later.end_time is None or later.end_time > earlier.start_time or "no_start" in earlier.flags


def leaks(store: Store, moment: Moment, timeline: Timeline) -> list[str]:
    """Whether the report `orphans` lists this resource, or any of this worker's."""
    system, kind, id_ = timeline.entity
    column = "id" if kind == "resource" else "parent"
    rows = [row for row in run_report(store, "orphans", Filters(system), moment=moment).rows if row[column] == id_]
    if not rows:
        return []
    age = duration(rows[0]["age"])
    if kind == "worker":
        ids = listed([row["id"] for row in rows])
        told = f"{count(len(rows), 'resource')} outlived this worker, the longest by {age}: {ids}"
    elif rows[0]["worker"] == "stopped":
        told = f"it has outlived its worker by {age}"
    else:
        told = f"it has had no known worker for {age}"
    return [Message(f"Leaked: {told}. All leaks are in ", Question("report", "orphans", {"system": system}), ".")]
