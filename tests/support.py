"""Small helpers that many tests share."""

import time
from datetime import UTC, datetime, timedelta

from lifecycle.events import Event

START = datetime(2026, 3, 2, tzinfo=UTC)


def at(seconds):
    return START + timedelta(seconds=seconds)


def event(seconds, id, state=None, *, system="ci", **fields):
    return Event(time=at(seconds), system=system, id=id, state=state, **fields)


def tables(store):
    """Everything that the public views hold, in a fixed order."""
    orders = {
        "events": "line",
        "attempts": "system, kind, id, attempt",
        "stages": "system, kind, id, attempt, position",
    }
    return {name: store.query(f"SELECT * FROM {name} ORDER BY {order}").rows for name, order in orders.items()}


def eventually(check, timeout_s=90):
    """The first true result of `check`. The limit only ends a test that has failed; it measures nothing."""
    deadline = time.monotonic() + timeout_s
    while not (result := check()):
        assert time.monotonic() < deadline, f"still false after {timeout_s} s"
        time.sleep(0.1)
    return result
