"""`lifecycle serve` as a process, and a client for it."""

import functools
import os
import sys
from datetime import UTC, datetime, timedelta

import httpx

from lifecycle.events import Event
from tests.servers.process import HOST, Server, free_port

TOKEN = "a-token-for-the-tests"
SECRET = "a-secret-for-the-tests"
# With markup for a page, for a chart's labels and for a URL.
ODD = """<img src=x onerror="alert(1)"><a href='/x'>a</a> &amp; %{x} ../?#//1"""


class Serve(Server):
    def __init__(self, folder, *flags, home=None, **variables):
        super().__init__(folder)
        self.port, self.flags = free_port(), flags
        self.url = f"http://{HOST}:{self.port}"
        self.home = home or self.folder / "home"
        inherited = {name: value for name, value in os.environ.items() if not name.startswith(("LIFECYCLE_", "OTEL_"))}
        self.environment = inherited | {"LIFECYCLE_HOME": str(self.home)} | variables
        client = httpx.Client(base_url=self.url, trust_env=False, timeout=120, limits=httpx.Limits(keepalive_expiry=1))
        self.get, self.post, self.request = client.get, client.post, client.request

    def command(self):
        return [sys.executable, "-m", "lifecycle", "serve", "--port", str(self.port), *self.flags]

    def ready(self):
        return "Serving on" in self.log.read_text()

    def send(self, *events):
        answer = self.post("/v1/events", content=lines(*events))
        assert answer.json() == {"accepted": len(events), "rejected": []}


def lines(*events):
    return b"".join(event.canonical() + b"\n" for event in events)


@functools.cache
def _now_of(system):
    return datetime.now(UTC)


def ago(seconds, system, id, state=None, **fields):
    """An event of the recent past. Those of a system count from one instant, so the times between them are exact."""
    return Event(time=_now_of(system) - timedelta(seconds=seconds), system=system, id=id, state=state, **fields)
