"""A clock on which retries take no time."""

import time

from lifecycle._base.retry import clock


def skip_waits(monkeypatch):
    """Every wait on the retry clock ends at once and moves that clock on. Returns the list of the waits, in seconds."""
    waits = []

    def wait(seconds, stop=None):
        waits.append(seconds)
        time.sleep(0)
        return bool(stop and stop.is_set())

    monkeypatch.setattr(clock, "wait", wait)
    monkeypatch.setattr(clock, "now", lambda: time.monotonic() + sum(max(0, seconds) for seconds in waits))
    return waits
