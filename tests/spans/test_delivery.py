"""What counts as delivered, and what happens to the rest."""

import threading

import pytest

from lifecycle._base.errors import Unavailable
from lifecycle._pipeline.spans import Exporter, exporter, unsent_count
from tests.spans.collector import OK, Answer, partly
from tests.spans.conftest import daemon, export, job
from tests.support import event, eventually

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("hurry")]

JSON = (("Content-Type", "application/json"),)
IDS = {f"j{number}" for number in range(20)}
JOBS = [event for id_ in IDS for event in job(id_)]


def test_no_failure_counts_as_a_delivery(embedded, collector):
    embedded.ingest(job("a") + job("b"))
    for answer, message in [
        (Answer(400, b"no thanks", JSON), "answered 400 Bad Request: no thanks"),
        (Answer(401), "answered 401"),
        (Answer(429, headers=(("Retry-After", "soon"),)), "answered 429"),
        (Answer(500, b"\xff"), "answered 500"),
        (Answer(503), "answered 503"),
        (Answer(302, headers=(("Location", "/elsewhere"),)), "redirects are not followed"),
        (Answer(307, headers=(("Location", "/elsewhere"),)), "redirects are not followed"),
        (Answer(200, b"<html>Sign in</html>", (("Content-Type", "text/html"),)), "did not answer in OTLP"),
    ]:
        collector.answer = lambda _, answer=answer: answer
        with pytest.raises(Unavailable, match=message):
            export(embedded)
        assert unsent_count(embedded) == 2
    assert {request.path for request in collector.requests} == {"/v1/traces"}

    collector.answer = lambda _: Answer(200, b'{"partialSuccess": {"errorMessage": "only a warning"}}', JSON)
    assert (export(embedded), unsent_count(embedded)) == (2, 0)


def test_a_partial_success_is_said_and_never_retried(embedded, either_collector, quick_cli):
    either_collector.answer = lambda request: partly(1, "too old") if "7" in request.ids else OK
    embedded.ingest(event for number in range(500) for event in job(number))
    assert "rejected 1 span for good, and kept the rest: too old" in quick_cli("export", status=1).stderr
    assert "Nothing to send" in quick_cli("export").stderr
    assert (len(either_collector.requests), len(either_collector.spans)) == (1, 1500)


def test_the_daemon_says_a_partial_success_and_goes_on(embedded, collector, caplog):
    collector.answer = lambda _: Answer(200, b'{"partialSuccess": {"rejectedSpans": "2", "errorMessage": "old"}}', JSON)
    embedded.ingest(job("first"))
    with daemon(embedded) as sender:
        eventually(lambda: caplog.messages)
        embedded.ingest(job("later"))
        eventually(lambda: sender.sent == 2)
    assert [request.ids for request in collector.requests] == [{"first"}, {"later"}]
    (warning,) = caplog.messages
    assert warning.endswith("rejected 2 spans for good, and kept the rest: old")


@pytest.mark.parametrize("status", [400, 413])
def test_a_refused_request_is_not_repeated_until_export_asks(embedded, either_collector, caplog, status):
    either_collector.answer = lambda request: Answer(status) if "j0" in request.ids else OK
    embedded.ingest(JOBS)
    with daemon(embedded) as sender:
        sender._sweeps[0].every_s = sender._sweeps[0].next_s = 0
        eventually(lambda: sender.sent == 19)
        embedded.ingest(job("later"))
        eventually(lambda: sender.sent == 20)
    asked = [frozenset(request.ids) for request in either_collector.requests]
    assert len(asked) == len(set(asked))
    (warning,) = caplog.messages
    assert "`lifecycle export` tries them again" in warning
    either_collector.answer = lambda _: OK
    assert export(embedded) == 1


@pytest.mark.parametrize("answer", [Answer(400), Answer(503)], ids=["400", "503"])
def test_an_attempt_that_is_always_refused_blocks_no_other(embedded, either_collector, answer):
    either_collector.answer = lambda request: answer if "j0" in request.ids else OK
    embedded.ingest(JOBS)
    with pytest.raises(Unavailable, match=r"Not sent: attempt 1 of the job j0 of ci$"):
        export(embedded)
    assert either_collector.ids == IDS - {"j0"}
    assert unsent_count(embedded) == 1


@pytest.mark.parametrize("status", [429, 500])
def test_the_daemon_carries_on_past_a_failure_and_retries_it(embedded, collector, caplog, status):
    collector.answer = lambda request: Answer(status) if "j0" in request.ids else OK
    embedded.ingest(JOBS)
    with daemon(embedded) as sender:
        eventually(lambda: sender.sent == 19)
        embedded.ingest(job("later"))
        eventually(lambda: sender.sent == 20)
        eventually(lambda: sum(request.ids == {"j0"} for request in collector.requests) >= 3)
        collector.answer = lambda _: OK
        eventually(lambda: sender.sent == 21)
    assert len(collector.spans) == 21 * 3
    (warning,) = caplog.messages
    assert f"answered {status}" in warning


def test_failures_past_what_is_kept_in_memory_are_not_lost(embedded, collector, monkeypatch):
    monkeypatch.setattr(exporter, "_MAX_FAILED", 3)
    collector.answer = lambda _: Answer(503)
    embedded.ingest(JOBS)
    with daemon(embedded) as sender:
        eventually(
            lambda: {id_ for request in collector.requests if len(request.ids) == 1 for id_ in request.ids} == IDS
        )
        collector.answer = lambda _: OK
        eventually(lambda: sender.sent == 20)
    assert collector.ids == IDS


@pytest.mark.parametrize("status", [429, 503])
@pytest.mark.parametrize("jobs", [1, 20])
def test_the_pause_that_a_collector_asks_for_is_kept(embedded, either_collector, hurry, status, jobs):
    waited_s = []

    def answer(_):
        waited_s.append(sum(hurry))
        return OK if len(waited_s) > 1 else Answer(status, headers=(("Retry-After", "30"),))

    either_collector.answer = answer
    embedded.ingest(JOBS[: 3 * jobs])
    assert export(embedded) == jobs
    assert 30 <= waited_s[1] < 31


def test_requests_stay_under_4_mib(embedded, collector):
    attrs = {str(number): "x" * 4000 for number in range(100)}
    steps = [event(n, "huge", "running", step=f"{n:04000}") for n in range(1200)]
    embedded.ingest([*steps, event(1200, "huge", "completed")])
    embedded.ingest(e for id_ in IDS for e in (event(0, id_, "queued", attrs=attrs), event(1, id_, "killed")))
    assert export(embedded) == 21
    assert len({span.span_id for span in collector.spans}) == len(collector.spans) == 1202 + 20 * 2
    assert max(request.size_bytes for request in collector.requests) < 4 * 2**20
    assert len(collector.requests) == len(collector.taken)


def test_flush_raises_in_an_outage_and_keeps_what_was_delivered(embedded, collector, monkeypatch):
    monkeypatch.setattr("lifecycle._pipeline.spans.batches.BATCH_ATTEMPTS", 8)
    collector.answer = lambda _: Answer(503) if collector.taken else OK
    embedded.ingest(JOBS)
    with pytest.raises(Unavailable, match="answered 503"):
        Exporter(embedded).flush(threading.Event())
    assert unsent_count(embedded) == 20 - len(collector.ids) < 20
