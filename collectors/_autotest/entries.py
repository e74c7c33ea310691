"""A host queue entry is a job. Its id is the entry's, and its statuses are the steps."""

from __future__ import annotations

from collections.abc import Iterator
from datetime import datetime
from typing import Any, NamedTuple

from lifecycle.events import Event

from .. import Context, Record, Reject

# An entry's status: its state, and its outcome. Getting a DUT changes no status; it is `assigned`, with no step.
STATES = {
    "Queued": ("queued", None),
    "Cleaning": ("assigned", None),
    "Verifying": ("assigned", None),
    "Resetting": ("assigned", None),
    "Provisioning": ("assigned", None),
    "Pending": ("provisioned", None),
    "Starting": ("provisioned", None),
    "Running": ("running", None),
    "Gathering": ("finishing", None),
    "Parsing": ("finishing", None),
    "Completed": ("completed", "success"),
    "Failed": ("completed", "failure"),
    "Template": ("completed", "skip"),
    "Aborted": ("killed", "cancellation"),
    "Stopped": ("killed", "cancellation"),
    # Only in older versions.
    "Waiting": ("provisioned", None),
    "Archiving": ("finishing", None),
}
# A special task, and its entry's status meanwhile. During a Repair the entry is back in the queue.
SPECIAL_TASKS = {
    "Cleanup": "Cleaning",
    "Verify": "Verifying",
    "Reset": "Resetting",
    "Provision": "Provisioning",
    "Repair": None,
}


class Change(NamedTuple):
    time: datetime
    record: Record[Any]
    fields: dict[str, Any]


def entering(status: str) -> dict[str, Any]:
    """The fields of an event for a status. Raises ValueError."""
    if (known := status.capitalize()) not in STATES:
        raise ValueError(f"unknown status {status!r:.60}")
    state, outcome = STATES[known]
    return {"state": state, "step": known, "outcome": outcome}


def change_events(change: Change, first_times: dict[str, str], context: Context) -> Iterator[Event | Reject]:
    """`first_times` remembers when each unfinished entry was first seen. Its changes must come in order of time."""
    time, record, fields = change
    if "kind" not in fields and "state" in fields:
        first = min(time, datetime.fromisoformat(first_times.get(fields["id"]) or time.isoformat()))
        first_times[fields["id"]] = first.isoformat()
        if fields["state"] == "queued" and first < time:
            # A requeue. Were it the entry's first `queued`, the fold would take the minute before it for clock skew.
            yield context.event(record, id=fields["id"], time=first, source="autotest", **entering("Queued"))
        elif fields.get("outcome"):
            del first_times[fields["id"]]
    yield context.event(record, time=time, **{"source": "autotest", **fields})
