"""Feed a collector as its users do: an import at a time, a poll at a time, and with real records."""

import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.parse import parse_qs, urlsplit

import pytest

from lifecycle.collectors import Reject
from lifecycle.events import Event

from .helpers import stages


class StandIn(HTTPServer):
    """An API on loopback. A subclass's `answer(path, query)` gives a status, a body and headers."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url, self.requests = f"http://127.0.0.1:{self.server_port}", []

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self._answer(parse_qs(urlsplit(self.path).query))

    def do_POST(self):
        self._answer(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))

    def _answer(self, query):
        path = urlsplit(self.path).path
        self.server.requests.append((path, query, self.headers))
        status, body, headers = self.server.answer(path, query)
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body.encode())

    def log_message(self, *_):
        pass


def figures(events, *names):
    """The count and the mean, in seconds, of each of these stages that has ended."""
    lengths = [stage for each in stages(events).values() for stage in each if stage[1] is not None]
    found = [[seconds for stage, seconds in lengths if stage == name] for name in names]
    return [(len(each), round(sum(each) / max(len(each), 1), 3)) for each in found]


class Polls:
    """A watcher that is restarted before each poll, so that only its saved state carries over."""

    def __init__(self, collector, tz="UTC", **options):
        self.collector, self.options = collector, {"tz": tz, **options}
        self.state, self.events, self.rejects, self.last_poll = "{}", [], [], None

    def poll(self):
        """Gives this poll's events."""
        self.context, state = self.collector.context(**self.options), json.loads(self.state)
        self.context.last_poll = self.last_poll
        items = [*self.collector.watch.poll(self.context, state), *self.context.rejects]
        self.state = json.dumps(state)
        self.rejects += [item for item in items if isinstance(item, Reject)]
        self.events += (events := [item for item in items if isinstance(item, Event)])
        return events


def import_in_turn(collector, *sources, tz="UTC", **options):
    """The events of one import for each source, into one store."""
    history = []
    for source in sources:
        context = collector.context(tz=tz, **options)
        context.history = list(history)
        history += collector.collect(source, context=context)
    return history


def real_samples(shared_data, system):
    """They are in a folder beside LIFECYCLE_TEST_DATA."""
    if not (folder := shared_data.parent / "samples" / system).is_dir():
        pytest.skip(f"no real records of {system} here")
    return folder
