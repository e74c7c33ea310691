import uuid

import pytest

from lifecycle._base.errors import Unavailable
from lifecycle._pipeline.spans import unsent_count
from lifecycle.ids import span_id, trace_id
from tests.servers import Jaeger
from tests.servers.fixtures import skip_without_tools
from tests.spans.conftest import NOW_S, daemon, export, job
from tests.support import event, eventually


def point_at(jaeger, protocol, monkeypatch):
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", jaeger.otlp_grpc if protocol == "grpc" else jaeger.otlp_http)
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_PROTOCOL", protocol)
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_COMPRESSION", "gzip")


@pytest.fixture(params=["http/protobuf", "grpc"])
def system(request, jaeger, monkeypatch):
    point_at(jaeger, request.param, monkeypatch)
    return f"ci-{uuid.uuid4().hex}"


def test_retries_share_a_trace_and_sending_again_adds_nothing(store, jaeger, system):
    store.ingest(job("j", system=system, name="büild") + job("j", NOW_S + 15, system=system, attempt=2))
    assert (export(store), export(store), export(store, again=True)) == (2, 0, 2)

    trace = jaeger.trace(trace_id(system, "j"))
    assert {process["serviceName"] for process in trace["processes"].values()} == {system}
    expected = []
    for attempt in (1, 2):
        root = span_id(system, "j", attempt=attempt)
        expected += [(root, "büild", 20e6, [])]
        expected += [(span_id(system, "j", attempt=attempt, stage=s), s, 10e6, [root]) for s in ("queued", "running")]
    assert sorted(expected) == sorted(
        (span["spanID"], span["operationName"], span["duration"], [ref["spanID"] for ref in span["references"]])
        for span in trace["spans"]
    )


def test_a_huge_attempt_arrives_whole(embedded, jaeger, system):
    needs = [f"a-dependency-with-a-long-name-{number}" for number in range(10_000)]
    steps = [event(NOW_S + 1 + n / 1000, "j", "running", step=f"{n:0900}", system=system) for n in range(3000)]
    embedded.ingest([event(NOW_S, "j", "queued", needs=needs, system=system), *steps, job("j", system=system)[-1]])
    assert export(embedded) == 1
    spans = jaeger.trace(trace_id(system, "j"))["spans"]
    assert len(spans) == 3003
    assert max(len(span["references"]) for span in spans) == 10_000


def test_the_port_of_jaegers_pages_is_not_taken_for_a_collector(embedded, jaeger, monkeypatch, hurry):
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", jaeger.url)
    embedded.ingest(job("j"))
    with pytest.raises(Unavailable, match="did not answer in OTLP"):
        export(embedded)
    assert unsent_count(embedded) == 1


@pytest.mark.servers
@pytest.mark.parametrize("protocol", ["http/protobuf", "grpc"])
def test_an_outage_only_delays_spans(embedded, tmp_path, monkeypatch, caplog, hurry, protocol):
    with skip_without_tools(), Jaeger(tmp_path / "jaeger", on_disk=True) as jaeger:
        point_at(jaeger, protocol, monkeypatch)
        with daemon(embedded) as exporter:
            embedded.ingest(job("before"))
            eventually(lambda: exporter.sent == 1)
            jaeger.kill()
            embedded.ingest(event for id_ in "abc" for event in job(id_))
            eventually(lambda: caplog.messages)
            assert unsent_count(embedded) == 3
            jaeger.start()
            eventually(lambda: exporter.sent == 4)
        assert [len(jaeger.trace(trace_id("ci", id_))["spans"]) for id_ in ("before", *"abc")] == [3] * 4
    (warning,) = caplog.messages
    assert "Connection refused" in warning
