"""Starting, stopping, outages, and the work that `serve` does beside answering."""

import json
import uuid

import pytest

from lifecycle import Tracer
from lifecycle._store.embedded import ENGINE
from lifecycle.ids import trace_id
from tests.chaos.disk import fill, small_disk
from tests.servers import ClickHouse
from tests.support import eventually

from .pages import caveats
from .server import SECRET, TOKEN, Serve, ServeHere, ago, lines


@pytest.mark.servers
def test_it_starts_and_stays_up_while_the_store_is_down(tmp_path):
    store = ClickHouse(tmp_path / "clickhouse")
    with Serve(tmp_path / "serve", LIFECYCLE_CLICKHOUSE=store.url("outage")) as server:
        tracer = Tracer("ci", home=server.home, strict=True)
        for outage in (1, 2):
            tracer.job(f"logged-{outage}").queued()
            posted = ago(1, "ci", f"posted-{outage}", "queued")
            refused = [server.get(path) for path in ("/healthz", "/", "/v1/pending", "/metrics", "/reports/latency")]
            refused.append(server.post("/v1/events", content=lines(posted)))
            assert [answer.status_code for answer in refused] == [503] * 6
            assert store.password not in "".join(answer.text for answer in refused) + server.log.read_text()
            with store:
                eventually(lambda: server.get("/healthz").status_code == 200)
                server.send(posted)
                eventually(lambda count=2 * outage: server.get("/v1/pending").json()[0]["pending"] == count)
                page = "/" if outage == 1 else "/pool?system=ci"
                assert [server.get(path).status_code for path in (page, "/job?id=posted-1", "/metrics")] == [200] * 3


@pytest.mark.slow
def test_what_was_answered_survives_a_kill(tmp_path, quick_cli):
    with Serve(tmp_path) as server:
        assert "No events yet" in server.get("/").text
        assert server.get("/v1/pending?max_age=1h").status_code == 503
        server.send(ago(1, "ci", "a", "queued"))
    assert json.loads(quick_cli("show", "a", "--format", "json", "--home", server.home).stdout)[0]["state"] == "queued"


@pytest.mark.slow
def test_it_takes_its_flags_and_secrets_and_logs_no_secret(tmp_path):
    variables = {"LIFECYCLE_TOKEN": TOKEN, "LIFECYCLE_GITHUB_SECRET": SECRET}
    with Serve(tmp_path, "--jaeger-url", "http://127.0.0.1:16686/", **variables) as server:
        assert server.get(f"/?token={TOKEN}").status_code == 401
        assert server.post("/v1/github").status_code == 401
        bearer = {"Authorization": f"Bearer {TOKEN}"}
        server.post("/v1/events", content=lines(ago(1, "ci", "a", "queued")), headers=bearer)
        server.post("/login", data={"token": TOKEN})
        assert f'href="http://127.0.0.1:16686/trace/{trace_id("ci", "a")}"' in server.get("/job?id=a").text
    assert TOKEN not in server.log.read_text()
    assert SECRET not in server.log.read_text()


def test_with_kafka_it_posts_there_and_consumes_only_when_asked(tmp_path, kafka):
    variables = {"LIFECYCLE_KAFKA": kafka.bootstrap, "LIFECYCLE_TOPIC": f"test-{uuid.uuid4().hex}"}
    with Serve(tmp_path / "plain", **variables) as plain:
        plain.send(ago(1, "ci", "a", "queued"))
        with Serve(tmp_path / "consuming", "--consume", **variables) as consuming:
            eventually(lambda: consuming.get("/v1/pending").json())
            assert "lifecycle_consumer_lag_records" in consuming.get("/metrics").text
        assert plain.get("/v1/pending").json() == []
        assert "lifecycle_consumer_lag_records" not in plain.get("/metrics").text


def test_it_sends_spans_and_stops_on_sigterm(tmp_path, jaeger):
    system = f"serve-{uuid.uuid4().hex}"
    with Serve(tmp_path, OTEL_EXPORTER_OTLP_ENDPOINT=jaeger.otlp_http) as server:
        server.send(ago(9, system, "a", "queued"), ago(8, system, "a", "completed"))
        assert jaeger.wait_for_trace(trace_id(system, "a"), spans=2)
        server._process.terminate()
        assert server._process.wait(60) == 0


@pytest.mark.slow
def test_a_taken_port_and_a_wrong_url_are_one_line_errors(server, cli):
    assert f"cannot listen on 127.0.0.1, port {server.port}" in cli("serve", "--port", server.port, status=1).stderr
    assert "must look like http" in cli("serve", "--port", 0, "--clickhouse", "nonsense", status=2).stderr


@pytest.mark.slow
def test_pages_and_routes_answer_on_a_full_disk_and_say_what_is_left_out(home, quick_cli):
    home.mkdir()
    with small_disk(home, "8m") as mounted:
        if not mounted:
            pytest.skip("mounting a tmpfs is not allowed here")
        quick_cli("emit", "queued", "stored", "--system", "ci", "--pool", "p", "--group-id", "g")
        quick_cli("report", "pending")
        quick_cli("emit", "queued", "logged", "--system", "ci", "--pool", "p")
        fill(home / "ballast")
        with ServeHere(home) as server:
            eventually(lambda: "lifecycle_consumer_healthy 0" in server.get("/metrics").text)
            for path in ("/", "/pool?pool=p", "/job?id=stored", "/group?group_id=g", "/reports/latency"):
                assert "The newest events may be left out" in caveats(server.get(path))[0], path
            for path in ("/v1/pending", "/v1/jobs/stored"):
                assert "The newest events may be left out" in server.get(path).headers["lifecycle-notes"], path
            refused = server.post("/v1/events", content=lines(ago(1, "ci", "posted", "queued", pool="p")))
            assert (refused.status_code, "is full: free some space" in refused.text) == (503, True)
            assert server.get("/v1/pending").json()[0]["pending"] == 1
            (home / "ballast").unlink()
            eventually(lambda: "left out" not in server.get("/v1/pending").headers.get("lifecycle-notes", ""))
            assert server.get("/v1/pending").json()[0]["pending"] == 2
        ENGINE.release()
