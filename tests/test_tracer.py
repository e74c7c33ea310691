import json
import os
import pickle
import subprocess
import sys
from datetime import datetime

import pytest
from opentelemetry.sdk.trace import TracerProvider

from lifecycle import InvalidEvent, Tracer, span_id, testing, trace_id
from lifecycle._base.vocabulary import STATES
from tests.support import at, event


def test_every_state_and_pool_note_has_its_method():
    tracer = Tracer("ci")
    handles = {"job": tracer.job("x"), "worker": tracer.worker("x"), "resource": tracer.resource("x")}
    handles["loop"] = tracer.loop("scan", id="x")
    with testing.capture() as events:
        for kind, handle in handles.items():
            for state in STATES[kind]:
                getattr(handle, state)()
    assert [(e.kind, e.state) for e in events] == [(kind, state) for kind in handles for state in STATES[kind]]

    with testing.capture() as events:
        pool = tracer.pool("linux", attrs={"region": "east"})
        pool.max_slots(600, at=at(0)).reported_pending(3, at=at(0).timestamp())
        pool.error("quota", at="2026-03-02T00:00:00Z", attrs={"zone": 1}).change("v2", at=at(0))
    east = {"kind": "pool", "attrs": {"region": "east"}}
    assert events == [
        event(0, "linux", note="max_slots", value=600, **east),
        event(0, "linux", note="reported_pending", value=3, **east),
        event(0, "linux", note="error", reason="quota", kind="pool", attrs={"region": "east", "zone": "1"}),
        event(0, "linux", note="change", reason="v2", **east),
    ]


def test_a_handle_does_not_undo_what_was_stated_later():
    with testing.capture() as events:
        job = Tracer("ci", source="sched").job(17, pool="linux", name="compile", attrs={"a": 1}, host="h1")
        job.queued(pool=None, attrs={"b": 2}).assigned(pool="gpu").running().completed(outcome="failure")
        job.retry().queued()
    first, second = testing.attempts(events)
    assert (first.id, first.pool, first.attrs, events[0].pool) == ("17", "gpu", {"a": "1", "b": "2"}, "linux")
    assert (second.attempt, second.pool, second.name, second.attrs, second.host) == (
        2,
        "gpu",
        "compile",
        {"a": "1"},
        "",
    )
    assert {each.source for each in events} == {"sched"}


def test_a_resource_belongs_to_its_worker():
    with testing.capture() as events:
        Tracer("ci").worker("vm", pool="linux", slots=8, attrs={"region": "east"}).resource("nic").running(at=at(0))
    assert events == [event(0, "nic", "running", kind="resource", parent="vm", pool="linux", attrs={"region": "east"})]


@pytest.mark.parametrize(
    ("error", "outcome", "reason"),
    [
        (KeyError("k"), "failure", "KeyError: 'k'"),
        (KeyboardInterrupt(), "failure", "KeyboardInterrupt"),
        (SystemExit(0), "success", ""),
        (ValueError("\udc80" + "x" * 10**6), "failure", ("ValueError: \\udc80" + "x" * 1000)[:1000]),
    ],
    ids=range(4),
)
def test_run_and_loop_record_an_exception_and_raise_it_again(error, outcome, reason):
    tracer = Tracer("ci")
    for block in (tracer.job("j").run(), tracer.loop("scan")):
        with testing.capture() as events, pytest.raises(type(error)) as raised, block:
            raise error
        (attempt,) = testing.attempts(events)
        assert (raised.value, attempt.state, attempt.outcome, attempt.reason) == (error, "completed", outcome, reason)


def test_run_leaves_the_end_to_a_block_that_states_one():
    with testing.capture() as events, Tracer("ci").job("j").run() as job:
        job.killed()
    assert [each.state for each in events] == ["running", "killed"]


def test_each_pass_of_a_loop_has_its_own_id():
    with testing.capture() as events:
        for _ in range(2):
            with Tracer("ci").loop("scan"):
                pass
    assert [(a.name, a.outcome) for a in testing.attempts(events)] == [("scan", "success")] * 2


def test_env_lets_the_job_speak_for_itself(embedded, quick_cli, home, monkeypatch):
    monkeypatch.delenv("LIFECYCLE_HOME")
    job = Tracer("ci", home=home).job("j", attempt=3)
    assert job.env({}) == {
        "LIFECYCLE_SYSTEM": "ci",
        "LIFECYCLE_ID": "j",
        "LIFECYCLE_ATTEMPT": "3",
        "TRACEPARENT": f"00-{trace_id('ci', 'j')}-{span_id('ci', 'j', attempt=3, stage='running')}-01",
    }
    assert job.env()["PATH"] == os.environ["PATH"]
    child = "from lifecycle import Tracer as T; T().job().running(); T('ci').job('j').finishing()"
    child += "; T('ci').job('other').queued(); T('lab').job('j').queued()"
    subprocess.run([sys.executable, "-c", child], env=job.env(), check=True)
    subprocess.run([sys.executable, "-m", "lifecycle", "emit", "completed"], env=job.env(), check=True)
    found = quick_cli("sql", "SELECT system, id, attempt FROM events ORDER BY time", "--format", "csv", "--home", home)
    assert found.stdout.split()[1:] == ["ci,j,3", "ci,j,3", "ci,other,1", "lab,j,1", "ci,j,3"]


def test_own_spans_nest_under_a_stage():
    otel = TracerProvider().get_tracer("test")
    with Tracer("ci").job("j", attempt=2).spans_under("provisioning"):
        inside = otel.start_span("flash")
    assert f"{inside.context.trace_id:032x}" == trace_id("ci", "j")
    assert f"{inside.parent.span_id:016x}" == span_id("ci", "j", attempt=2, stage="provisioning")
    assert otel.start_span("after").parent is None


class Hostile:
    def __repr__(self):
        raise RuntimeError("no repr")


def test_a_bad_event_never_raises_is_logged_once_and_is_kept(quick_cli, caplog):
    tracer = Tracer("ci")
    naive = datetime(2026, 3, 2)  # noqa: DTZ001
    bad = [{"atempt": 2}, {"at": naive}, {"at": 1e30}, {"name": Hostile()}, {"attrs": {1j: 2}}, {"name": "\udc80"}]
    job = tracer.job("j", pool="linux")
    for fields in bad:
        job.queued(**fields)
    job.running()
    assert (tracer.rejected, tracer.dropped) == (len(bad), 0)
    assert len(caplog.records) == 1
    assert "test_tracer.py" in caplog.text
    assert "atempt: unknown field" in caplog.text

    rows = json.loads(quick_cli("sql", "SELECT * FROM rejects", "--format", "json").stdout)
    assert len(rows) == len(bad)
    assert all("test_tracer.py:" in row["origin"] and json.loads(row["bytes"])["id"] == "j" for row in rows)
    assert quick_cli("sql", "SELECT pool FROM attempts", "--format", "csv").stdout == "pool\nlinux\n"


def test_strict_raises(tmp_path):
    with pytest.raises(InvalidEvent, match="atempt"):
        Tracer("ci", strict=True).job("j").queued(atempt=2)
    with pytest.raises(ValueError, match="LIFECYCLE_TOPIC"):
        Tracer("ci", topic="no spaces", strict=True)
    (tmp_path / "file").touch()
    with pytest.raises(OSError, match="cannot be written"):
        Tracer("ci", home=tmp_path / "file", strict=True).job("j").queued()


def test_bad_settings_and_a_bad_home_do_not_harm_the_host(tmp_path, monkeypatch, caplog):
    monkeypatch.setenv("LIFECYCLE_KAFKA_OPTIONS", '{"sasl_plain_password": "hunter2"')
    monkeypatch.setenv("LIFECYCLE_LOG_MAX_BYTES", "lots")
    (tmp_path / "file").touch()
    tracer = Tracer("ci", home=tmp_path / "file")
    tracer.job("j").queued().running()
    assert tracer.dropped == 2
    assert "LIFECYCLE_KAFKA_OPTIONS" in caplog.text
    assert "hunter2" not in caplog.text


def test_a_handle_can_be_sent_to_another_process():
    job = pickle.loads(pickle.dumps(Tracer("ci").job("j", attempt=2, pool="linux")))
    with testing.capture() as events:
        job.queued(at=at(0))
    assert events == [event(0, "j", "queued", attempt=2, pool="linux")]


def test_importing_and_emitting_load_nothing_heavy():
    code = "import sys, lifecycle.testing; lifecycle.Tracer('ci').job('j').queued(); print(*sys.modules)"
    loaded = {
        name.partition(".")[0] for name in subprocess.check_output([sys.executable, "-c", code], text=True).split()
    }
    assert "pydantic" in loaded
    assert not loaded & {"kafka", "chdb", "clickhouse_connect", "opentelemetry", "click", "rich"}
