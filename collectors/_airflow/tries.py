"""From one snapshot of a try to its changes of state."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import Any

from .. import TIME_UNKNOWN
from .shapes import LogEntry, Try

# Airflow's states, and ours. Its `queued` holds a slot of the pool, and waits for the executor.
STATES = {
    None: "blocked",
    "scheduled": "queued",
    "queued": "assigned",
    "running": "running",
    "deferred": "suspended",
    "up_for_reschedule": "suspended",
    "awaiting_input": "suspended",
    "restarting": "killing",
}
# The states that end a try, and its outcome.
OUTCOMES = {
    "success": "success",
    "failed": "failure",
    "up_for_retry": "failure",
    "skipped": "skip",
    "upstream_failed": "skip",
    "removed": "skip",
}
SUSPENSIONS = [theirs for theirs, ours in STATES.items() if theirs and ours == "suspended"]

Change = dict[str, Any]


def changes(row: Try, log: Sequence[LogEntry], run_queued: datetime | None) -> Iterator[Change]:
    """`log` has this try's entries of the event log, oldest first."""
    if run_queued and row.try_number <= 1 and not (row.state is None and row.try_number):
        # Clearing a task moves its run's queued_at, perhaps to after the other tasks.
        times = [row.scheduled_when, row.start_date, *(entry.when for entry in log)]
        if all(time is None or run_queued <= time for time in times):
            yield {"time": run_queued, "state": "blocked"}
    if row.state is None:  # once it is cleared, its times are those of the try before
        return
    began = row.scheduled_when or row.queued_when
    if row.state in ("upstream_failed", "removed") or (row.state in OUTCOMES and not (row.try_number and began)):
        # It never ran. Should it be cleared and run after all, an approximate end gives way.
        if time := row.end_date or row.start_date:
            yield _end(row) | {"time": time, "approximate": True}
    elif began:
        yield from _suspensions(log, began)
        yield from _latest_run(row, began, log)


def _suspensions(log: Sequence[LogEntry], began: datetime) -> Iterator[Change]:
    """A sensor that is rescheduled keeps only the times of its last poke, but the event log has the others."""
    if any(entry.event in SUSPENSIONS for entry in log):
        if log[0].event == "running" and log[0].when < began:
            # Its wait is lost. Without these, the start would pass for skew beside the later wait.
            yield from ({"time": log[0].when, "state": state} for state in ("queued", "assigned"))
        for entry in log:
            yield {"time": entry.when, "state": STATES[entry.event], "step": entry.event * (entry.event != "running")}


def _latest_run(row: Try, began: datetime, log: Sequence[LogEntry]) -> Iterator[Change]:
    # Times before `began` are left from an earlier try or poke.
    queued, start, end = (t if t and t >= began else None for t in (row.queued_when, row.start_date, row.end_date))
    if row.scheduled_when:
        yield {"time": row.scheduled_when, "state": "queued"}
    if queued:
        yield {"time": queued, "state": "assigned"}
    if not start and row.state in ("running", *SUSPENSIONS, *OUTCOMES):  # a deferred task keeps its first start_date
        start = next((entry.when for entry in log if entry.event == "running" and entry.when >= began), None)
    if not start and row.state in ("running", *SUSPENSIONS, "success"):
        start = queued
    # A try that fails before it starts is given its end as its start.
    if start and (start != end or row.state == "success"):
        yield {"time": start, "state": "running", "host": row.hostname}
    last = end or start or queued or began
    if row.state in OUTCOMES:
        yield _end(row) | {"time": last, **({} if end else TIME_UNKNOWN)}
    elif row.state == "restarting":
        yield {"time": last, "state": "killing", "approximate": True}
    elif row.state in SUSPENSIONS and not any(entry.event == row.state and entry.when >= last for entry in log):
        yield {"time": last, "state": "suspended", "step": row.state, "approximate": not end}


def _end(row: Try) -> Change:
    reason = row.state if row.state in ("upstream_failed", "removed") else None
    return {"state": "completed", "outcome": OUTCOMES[row.state or ""], "reason": reason}
