from hashlib import sha256

import pytest
from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from opentelemetry.trace import StatusCode

from lifecycle._base.vocabulary import LOST_SOURCE
from lifecycle._pipeline.spans.batches import MAX_REQUEST_BYTES
from lifecycle._pipeline.spans.build import spans_of
from lifecycle.fold import fold
from tests.support import START, event

START_NS = int(START.timestamp()) * 10**9


def digest(*parts, size=8):
    return int.from_bytes(sha256("\0".join(map(str, parts)).encode()).digest()[:size])


def root_of(*events):
    return spans_of(fold(events)[0])[0]


@pytest.mark.parametrize("unknown", [{"note": "time_unknown"}, {"source": LOST_SOURCE}])
def test_spans_that_end_at_an_unknown_time_say_so(unknown):
    events = [event(0, "j", "queued"), event(1, "j", "running", step="a"), event(2, "j", "running", step="b")]

    def marked(end):
        spans = spans_of(fold([*events, end])[0])
        return [span.name for span in spans if span.attributes.get("lifecycle.end_unknown")]

    assert marked(event(3, "j", "completed", approximate=True, **unknown)) == ["job", "running", "b"]
    assert marked(event(3, "j", "completed")) == []


def test_time_suspended_is_in_no_running_span():
    states = [(0, "running"), (10, "suspended"), (100, "running"), (120, "completed")]
    _, *stages = spans_of(fold(event(seconds, "j", state) for seconds, state in states)[0])
    lengths_s = [(span.name, (span.end_time - span.start_time) / 1e9) for span in stages]
    assert lengths_s == [("running", 10), ("suspended", 90), ("running", 20)]


def test_stages_and_steps_nest_with_the_documented_ids():
    (attempt,) = fold(
        event(seconds, "j", state, step=step, attempt=2)
        for seconds, state, step in [
            (0, "queued", None),
            (100, "assigned", "Reset"),
            (101, "assigned", "Verify"),
            (102, "assigned", None),
            (103, "assigned", "Reset"),
            (200, "queued", None),
            (300, "assigned", "Reset"),
            (300.000001, "running", None),
            (400, "completed", None),
        ]
    )
    spans = spans_of(attempt)

    def id_(*place):
        return digest("ci", "job", "j", 2, *place)

    def row(span):
        start_s, length_ns = (span.start_time - START_NS) / 1e9, span.end_time - span.start_time
        return span.name, span.context.span_id, span.parent and span.parent.span_id, start_s, length_ns

    first, second = ("provisioning", 1), ("provisioning", 2)
    assert list(map(row, spans)) == [
        ("job", id_(), None, 0, 400 * 10**9),
        ("queued", id_("queued", 1), id_(), 0, 100 * 10**9),
        ("provisioning", id_(*first), id_(), 100, 100 * 10**9),
        ("Reset", id_(*first, "Reset", 1), id_(*first), 100, 10**9),
        ("Verify", id_(*first, "Verify", 1), id_(*first), 101, 10**9),
        ("Reset", id_(*first, "Reset", 2), id_(*first), 103, 97 * 10**9),
        ("queued", id_("queued", 2), id_(), 200, 100 * 10**9),
        ("provisioning", id_(*second), id_(), 300, 1000),
        ("Reset", id_(*second, "Reset", 1), id_(*second), 300, 1000),
        ("running", id_("running", 1), id_(), 300.000001, 100 * 10**9 - 1000),
    ]
    assert {span.context.trace_id for span in spans} == {digest("ci", "job", "j", size=16)}


def test_the_root_span_describes_the_attempt(monkeypatch):
    monkeypatch.setenv("OTEL_RESOURCE_ATTRIBUTES", "host.name=exporter-1")
    monkeypatch.setenv("OTEL_SERVICE_NAME", "consumer")
    root = root_of(
        event(
            0, "j", "queued", name="compile", pool="linux", group_id="push-9", needs=["a", "b", "a"], url="http://ci/j"
        ),
        event(
            1, "j", "running", host="vm-1", attrs={"region": "east"}, runs_as={"system": "slurm", "id": 7, "attempt": 3}
        ),
        event(2, "j", note="checkpoint", value=0, reason="half way"),
        event(3, "j", "completed", outcome="timeout", reason="too slow"),
    )
    assert root.name == "compile"
    assert dict(root.resource.attributes) == {"service.name": "ci"}
    assert dict(root.attributes) == {
        "cicd.pipeline.run.id": "push-9",
        "cicd.pipeline.task.name": "compile",
        "cicd.pipeline.task.run.id": "j",
        "cicd.pipeline.task.run.result": "timeout",
        "cicd.pipeline.task.run.url.full": "http://ci/j",
        "cicd.worker.id": "vm-1",
        "error.type": "timeout",
        "lifecycle.attempt": 1,
        "lifecycle.attrs.region": "east",
        "lifecycle.id": "j",
        "lifecycle.kind": "job",
        "lifecycle.pool": "linux",
        "lifecycle.reason": "too slow",
        "lifecycle.slots": 1,
        "lifecycle.state": "completed",
    }
    assert (root.status.status_code, root.status.description) == (StatusCode.ERROR, "too slow")
    assert [(note.name, note.timestamp - START_NS, dict(note.attributes)) for note in root.events] == [
        ("checkpoint", 2 * 10**9, {"lifecycle.value": 0, "lifecycle.reason": "half way"})
    ]
    assert [
        (link.attributes["lifecycle.link"], link.context.trace_id, link.context.span_id) for link in root.links
    ] == [
        (relation, digest(*key, size=16), digest(*key, number))
        for relation, key, number in [
            ("worker", ("ci", "worker", "vm-1"), 1),
            ("runs_as", ("slurm", "job", "7"), 3),
            ("needs", ("ci", "job", "a"), 1),
            ("needs", ("ci", "job", "b"), 1),
        ]
    ]


def test_a_killed_job_is_no_error():
    root = root_of(event(0, "j", "queued"), event(1, "j", "killed"))
    assert root.attributes["cicd.pipeline.task.run.result"] == "cancellation"
    assert root.status.status_code == StatusCode.UNSET


def test_a_resource_links_to_its_worker():
    worker = root_of(*(event(0, "vm-1", state, kind="worker") for state in ("running", "stopped")))
    nic = root_of(*(event(0, "nic-1", state, kind="resource", parent="vm-1") for state in ("running", "stopped")))
    assert worker.attributes["cicd.worker.id"] == "vm-1"
    assert [link.context for link in nic.links] == [worker.context]


def test_an_open_attempt_has_no_spans():
    with pytest.raises(ValueError, match="open attempt"):
        root_of(event(0, "j", "queued"))


@pytest.mark.parametrize("text", ["", "\N{ROCKET}" * 1000], ids=["many", "long"])
def test_the_largest_span_fits_in_a_request_and_says_what_it_leaves_out(text):
    (attempt,) = fold(
        [event(0, "j", "queued"), event(1, "j", "completed", outcome="error", reason="\N{ROCKET}" * 65_536)]
    )
    size = 1000 if text else 30_000
    attempt.needs = tuple(f"{number}{text}" for number in range(size))
    attempt.attrs = dict.fromkeys(attempt.needs, text * 60 or "x")
    attempt.notes = [event(0, "j", note=need, reason=text, value=0.5) for need in attempt.needs]
    root = spans_of(attempt)[0]
    assert encode_spans([root]).ByteSize() < MAX_REQUEST_BYTES
    assert 0 < len(root.links) == size - root.attributes["lifecycle.omitted.links"]
    assert 0 < len(root.events) == size - root.attributes["lifecycle.omitted.notes"]
    kept = sum(key.startswith("lifecycle.attrs.") for key in root.attributes)
    assert 0 < kept == size - root.attributes["lifecycle.omitted.attrs"]
