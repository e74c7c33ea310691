import contextlib
import threading
from datetime import UTC, datetime

import pytest

from lifecycle._base.retry import clock
from lifecycle._pipeline.spans import Exporter, Selection, exporter
from tests.spans.collector import Collector
from tests.support import START, event

NOW_S = (datetime.now(UTC) - START).total_seconds() // 1 - 3600


def job(id, at_s=NOW_S, **fields):
    """A job that ended within the last hour, unless `at_s` says otherwise."""
    steps = ("queued", "running", "completed")
    return [event(at_s + 10 * number, id, state, **fields) for number, state in enumerate(steps)]


def export(store, **selection):
    sender = Exporter(store)
    sender.export(Selection(**selection), lambda _: None)
    return sender.sent


@contextlib.contextmanager
def daemon(store):
    sender, stop = Exporter(store), threading.Event()
    thread = threading.Thread(target=sender.run, args=(stop,))
    thread.start()
    try:
        yield sender
        assert thread.is_alive()
    finally:
        stop.set()
        thread.join()


def _collector(protocol, monkeypatch):
    server = Collector()
    port, stop = server.serve_grpc() if protocol == "grpc" else server.serve_http()
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", f"http://127.0.0.1:{port}")
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_PROTOCOL", protocol)
    yield server
    stop()


@pytest.fixture
def collector(monkeypatch):
    yield from _collector("http/protobuf", monkeypatch)


@pytest.fixture(params=["http/protobuf", "grpc"])
def either_collector(request, monkeypatch):
    yield from _collector(request.param, monkeypatch)


@pytest.fixture
def hurry(monkeypatch):
    """Shortens the waits, for tests whose subject is not when an attempt becomes due. Gives those asked for."""
    monkeypatch.setattr(exporter, "QUIET_S", 1)
    monkeypatch.setattr(exporter, "_POLL_S", 0.1)
    asked_s = []

    def wait(seconds, stop, wait=clock.wait):
        asked_s.append(seconds)
        return wait(min(seconds, 0.1), stop)

    monkeypatch.setattr(clock, "wait", wait)
    return asked_s
