"""The kit's HTTP client, against servers on loopback that give scripted replies."""

import gzip
import json
import logging
import threading
import time
from contextlib import ExitStack
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from lifecycle._collect import http
from lifecycle.collectors import Context, Http, Refused, RequestFailed, SourceDown


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.requests.append((self.path, self.headers, body))
        status, value, headers = self.server.replies.pop(0)
        self.send_response(status)
        for name, text in headers.items():
            self.send_header(name, text)
        self.end_headers()
        self.wfile.write(value if isinstance(value, bytes) else json.dumps(value).encode())

    def do_POST(self):
        self.do_GET()

    def log_message(self, *_):
        pass


@pytest.fixture
def serve(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with ExitStack() as exits:

        def start(*replies):
            server = exits.enter_context(HTTPServer(("127.0.0.1", 0), Handler))
            server.url, server.replies, server.requests = f"http://127.0.0.1:{server.server_port}", list(replies), []
            threading.Thread(target=server.serve_forever, args=(0.01,)).start()
            exits.callback(server.shutdown)
            return server

        yield start


@pytest.fixture
def context():
    context = Context("test", tz="UTC")
    context.pauses_s = []
    context.pause = context.pauses_s.append
    return context


def token(method, url):
    return {"Private-Token": "hunter2"}


def test_faults_that_may_pass_are_tried_again_with_growing_pauses(serve, context):
    replies = [(500, {}, {}), (503, {}, {}), (429, {}, {"Retry-After": "7"}), (200, [1], {})]
    server = serve(*replies, (502, {}, {}), (200, [2], {}))
    with Http(server.url, context) as client:
        assert [client.get("jobs").value, client.get("jobs").value] == [[1], [2]]
    assert context.pauses_s == [0.5, 1, 7, 0.5]


@pytest.mark.parametrize(
    ("status", "headers", "kind", "rest_s", "requests"),
    [
        (404, {}, RequestFailed, 0, 1),
        (403, {}, RequestFailed, 0, 1),
        (500, {}, RequestFailed, 0, http.TRIES),
        (503, {}, SourceDown, 0, http.TRIES),
        (429, {}, SourceDown, 60, http.TRIES),
        (429, {"Retry-After": "soon"}, SourceDown, 60, http.TRIES),
        (429, {"Retry-After": "300"}, SourceDown, 300, 1),
        (403, {"Retry-After": "90"}, SourceDown, 90, 1),
        (403, {"x-ratelimit-remaining": "0", "x-ratelimit-reset": "{in_900_s}"}, SourceDown, 900, 1),
        (429, {"RateLimit-Remaining": "0", "RateLimit-Reset": "{in_900_s}"}, SourceDown, 900, 1),
    ],
)
def test_what_each_failure_raises(serve, context, monkeypatch, status, headers, kind, rest_s, requests):
    now_s = int(time.time())
    monkeypatch.setattr(time, "time", lambda: now_s)
    headers = {name: text.format(in_900_s=now_s + 900) for name, text in headers.items()}
    server = serve(*[(status, {}, headers)] * http.TRIES)
    with Http(server.url, context) as client, pytest.raises(SourceDown, match=f"/jobs: HTTP {status}") as raised:
        client.get("jobs")
    assert (type(raised.value), raised.value.retry_after_s, len(server.requests)) == (kind, rest_s, requests)


def test_pages_by_link_and_by_token_and_in_a_circle(serve, context):
    server = serve((200, [1], {"Link": '</v1/jobs?page=2>; rel="next"'}), (200, [2], {}))
    with Http(f"{server.url}/v1/", context) as client:
        assert [page.value for page in client.pages("jobs", {"all": 1})] == [[1], [2]]
        assert [path for path, _, _ in server.requests] == ["/v1/jobs?all=1", "/v1/jobs?page=2"]

        server.replies = [(200, {"cursor": "a"}, {}), (200, {}, {})]
        assert len(list(client.pages("jobs", {"limit": 5}, following=dict, method="POST"))) == 2
        assert json.loads(server.requests[-1][2]) == {"limit": 5, "cursor": "a"}

        server.replies = [(200, {"cursor": "a"}, {})] * 2
        with pytest.raises(RequestFailed, match="circle"):
            list(client.pages("jobs", following=dict))


def test_an_unchanged_page_comes_from_the_poll_before(serve, context):
    first = (200, [1], {"ETag": '"x"', "Link": '</jobs?page=2>; rel="next"'})
    server = serve(first, (200, [2], {"ETag": '"y"'}), (304, b"", {}), (200, [3], {}))
    polls = []
    for _ in range(2):
        with Http(server.url, context) as client:
            polls.append([page.value for page in client.pages("jobs")])
    assert polls == [[[1], [2]], [[1], [3]]]
    assert [headers["If-None-Match"] for _, headers, _ in server.requests] == [None, None, '"x"', '"y"']


def test_credentials_stay_with_their_server_and_out_of_logs(serve, context, caplog):
    caplog.set_level(logging.DEBUG)
    other = serve((200, "elsewhere", {}))
    away = (302, b"", {"Location": f"{other.url}/jobs"})
    server = serve((302, b"", {"Location": "/moved"}), (200, [], {"Link": f'<{other.url}/2>; rel="next"'}), away, away)
    with Http(server.url, context, credentials=token) as client:
        for ask in (lambda: list(client.pages("jobs")), lambda: client.get("jobs")):
            with pytest.raises(RequestFailed, match="another server") as raised:
                ask()
            assert "hunter2" not in str(raised.value) + caplog.text
    assert [headers["Private-Token"] for _, headers, _ in server.requests] == ["hunter2"] * 3
    assert other.requests == []
    with Http(server.url, context) as client:
        assert client.get("jobs").value == "elsewhere"


def test_a_token_with_a_line_break_is_not_repeated(serve, context):
    client = Http(serve().url, context, credentials=lambda *_: {"Authorization": "Bearer hunter2\n"})
    with client, pytest.raises(Refused, match="line break") as raised:
        client.get("jobs")
    assert "hunter2" not in str(raised.value)


def test_replies_that_cannot_be_used(serve, context, monkeypatch):
    monkeypatch.setattr(http, "MAX_REPLY_BYTES", 2**20)
    large = (200, gzip.compress(b" " * 2**21), {"Content-Encoding": "gzip"})
    server = serve(large, (200, b"<html>", {}), (200, b"[1", {"Content-Length": "9"}))
    with Http(server.url, context) as client:
        for cause in ("over the limit of 1 MiB", "not JSON", "IncompleteRead"):
            with pytest.raises(SourceDown, match=cause):
                client.get("jobs")
