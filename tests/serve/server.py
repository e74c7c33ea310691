"""`lifecycle serve`, in this process or as one of its own, and a client for it."""

import functools
import os
import sys
import threading
from datetime import UTC, datetime, timedelta

import httpx

from lifecycle._base.settings import load_settings
from lifecycle._serve.config import Config
from lifecycle._serve.run import serve
from lifecycle.events import Event
from tests.servers.process import HOST, Server, free_port, listens
from tests.support import eventually

TOKEN = "a-token-for-the-tests"
SECRET = "a-secret-for-the-tests"
# With markup for a page, for a chart's labels and for a URL.
ODD = """<img src=x onerror="alert(1)"><a href='/x'>a</a> &amp; %{x} ../?#//1"""


class _Client:
    def __init__(self):
        self.port = free_port()
        self.url = f"http://{HOST}:{self.port}"
        limits = httpx.Limits(keepalive_expiry=1)
        client = httpx.Client(base_url=self.url, trust_env=False, timeout=120, limits=limits)
        self.get, self.post, self.request = client.get, client.post, client.request

    def send(self, *events):
        answer = self.post("/v1/events", content=lines(*events))
        assert answer.json() == {"accepted": len(events), "rejected": []}


def config(home, **changes):
    texts = {"host": HOST, "token": "", "github_secret": "", "github_system": "github", "jaeger_url": ""}
    others = {"port": 0, "query_timeout_s": 120, "export": False, "consume": False}
    others["settings"] = load_settings(home=home, kafka="", clickhouse="")
    return Config(**texts | others | changes)


class ServeHere(_Client):
    """In a thread, which costs no start-up and shares the embedded store with `quick_cli`."""

    def __init__(self, home, **changes):
        super().__init__()
        self.home, self._stop = home, threading.Event()
        self._thread = threading.Thread(target=serve, args=(config(home, port=self.port, **changes), self._stop))

    def __enter__(self):
        self._thread.start()
        eventually(lambda: listens(self.port) and self.get("/healthz").status_code == 200)
        return self

    def __exit__(self, *_):
        self._stop.set()
        self._thread.join()


class Serve(Server, _Client):
    """As a process: for flags, signals, the log and outages."""

    def __init__(self, folder, *flags, home=None, **variables):
        Server.__init__(self, folder)
        _Client.__init__(self)
        self.flags, self.home = flags, home or self.folder / "home"
        inherited = {name: value for name, value in os.environ.items() if not name.startswith(("LIFECYCLE_", "OTEL_"))}
        self.environment = inherited | {"LIFECYCLE_HOME": str(self.home)} | variables

    def command(self):
        return [sys.executable, "-m", "lifecycle", "serve", "--port", str(self.port), *self.flags]

    def ready(self):
        return "Serving on" in self.log.read_text()


def lines(*events):
    return b"".join(event.canonical() + b"\n" for event in events)


@functools.cache
def _now_of(system):
    return datetime.now(UTC)


def ago(seconds, system, id, state=None, **fields):
    """An event of the recent past. Those of a system count from one instant, so the times between them are exact."""
    return Event(time=_now_of(system) - timedelta(seconds=seconds), system=system, id=id, state=state, **fields)
