import pytest

from tests.spans.collector import Answer
from tests.spans.conftest import job
from tests.support import event


@pytest.mark.slow
def test_it_sends_the_unsent_of_any_period_at_once(embedded, collector, cli):
    embedded.ingest(job("old", -400 * 86400) + job("no start")[1:] + job("open")[:2])
    assert "Sent 2 attempts to http://127.0.0.1:" in cli("export").stderr
    assert "Nothing to send" in cli("export").stderr
    assert collector.ids == {"old", "no start"}


@pytest.mark.slow
def test_a_selection_is_sent_again(embedded, collector, quick_cli):
    embedded.ingest(job("a", 0, pool="linux", name="x", attrs={"k": "v"}) + job("b", 100, system="hpc", group_id="g"))
    embedded.ingest(event(200, "c", state, kind="worker") for state in ("running", "stopped"))
    # Its row with the pool `linux` is replaced by this one, so it must not be selected.
    embedded.ingest(job("d", 300, pool="linux"))
    embedded.ingest([event(400, "d", note="moved", pool="mac")])
    quick_cli("export")
    for arguments, ids in [
        ("a c", "ac"),
        ("--system hpc", "b"),
        ("--pool linux", "a"),
        ("--name x", "a"),
        ("--group-id g", "b"),
        ("--attr k=v", "a"),
        ("--kind worker", "c"),
        ("--since 2026-03-02T00:01:50Z --until 2026-03-02T00:05:00Z", "bc"),
        ("--all", "abcd"),
    ]:
        collector.taken.clear()
        quick_cli("export", *arguments.split())
        assert collector.ids == set(ids), arguments


def test_an_id_without_an_ended_attempt_is_an_error_and_the_others_are_sent(embedded, collector, quick_cli):
    embedded.ingest(job("a") + job("open")[:2])
    assert "no ended attempt with the id open matches" in quick_cli("export", "a", "open", status=1).stderr
    assert collector.ids == {"a"}
    assert "no ended attempt matches" in quick_cli("export", "--pool", "typo", status=1).stderr


def test_a_failure_is_one_line_after_the_count(embedded, collector, quick_cli, hurry):
    collector.answer = lambda _: Answer(503)
    embedded.ingest(job("a"))
    sent, error = quick_cli("export", status=1).stderr.splitlines()
    assert sent.startswith("Sent 0 of 1 attempt")
    assert "answered 503" in error


def test_without_an_endpoint_it_says_what_to_set(quick_cli):
    assert "set OTEL_EXPORTER_OTLP_ENDPOINT" in quick_cli("export", status=2).stderr
