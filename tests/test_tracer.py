import enum
import json
import os
import pickle
import subprocess
import sys
import uuid
from datetime import datetime
from decimal import Decimal
from pathlib import Path

import numpy as np
import pytest
from opentelemetry.sdk.trace import TracerProvider

from lifecycle import InvalidEvent, Tracer, span_id, testing, trace_id
from lifecycle._base.vocabulary import STATES
from tests.support import at, event
from tests.test_emit_and_run import logged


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


class Queue(enum.Enum):
    GPU = "gpu"


def test_none_is_left_out_and_other_values_are_text():
    id = uuid.UUID(int=5)
    attrs = {"branch": None, "log": Path("/a/b"), "gpus": np.int64(2), "spot": np.True_, "price": Decimal("1.5")}
    with testing.capture() as events:
        job = Tracer("ci").job(id, attempt=np.int32(2), attrs=attrs, pool=Queue.GPU, needs=np.array([3, 4]))
        job.queued(at=np.int64(at(0).timestamp()), slots=np.int64(8), attrs={"log": None, "due": at(1)}, seq=None)
        job.retry(group_id=id).completed(at=at(2), reason=OSError("gone"))
        Tracer("ci").worker(np.int64(7)).resource(Path("/dev/sda")).running(at=at(0))
        Tracer("ci").pool(Queue.GPU).max_slots(np.float32(4), at=at(0))
    attrs = {"log": "/a/b", "gpus": "2", "spot": "true", "price": "1.5"}
    both = {"needs": ["3", "4"]}
    assert events == [
        event(0, str(id), "queued", attempt=2, pool="gpu", slots=8, attrs=attrs | {"due": at(1).isoformat()}, **both),
        event(2, str(id), "completed", attempt=3, group_id=str(id), reason="gone", attrs=attrs, **both),
        event(0, "/dev/sda", "running", kind="resource", parent="7"),
        event(0, "gpu", kind="pool", note="max_slots", value=4),
    ]
    assert job.env({})["LIFECYCLE_ID"] == job.id == str(id)


@pytest.mark.parametrize(
    "bad",
    [
        {"slots": -1},
        {"poool": "x"},
        {"name": "x" * 5000},
        {"source": object()},
        {"deadline": "soon"},
        {"needs": [f"{number:01000}" for number in range(1100)]},
        {"attrs": {"kept": 1, "nested": {"a": 1}}},
    ],
    ids=lambda bad: next(iter(bad)),
)
def test_a_bad_field_on_a_handle_costs_only_that_field(home, bad):
    tracer = Tracer("ci")
    with tracer.job("j", pool="linux", **{"attrs": {"kept": 1}} | bad).queued().run() as job:
        pass
    job.retry().queued()
    tracer.worker("w", pool="linux", **bad).running()
    items = logged(home)
    with pytest.warns(UserWarning, match="the event was emitted without that"):
        first, second, worker = testing.attempts(items)
    assert ([stage.stage for stage in first.stages], first.outcome) == (["queued", "running"], "success")
    assert (first.pool, first.attrs, second.state, worker.pool) == ("linux", {"kept": "1"}, "queued", "linux")
    assert tracer.rejected == len(items) - 5 >= 2


def test_an_end_survives_a_bad_detail_but_no_event_gets_a_guessed_time_or_attempt(home):
    job = Tracer("ci").job("j")
    job.queued(atempt=2).running(at="noon").completed(outcome="ok", needs=iter([uuid.uuid4()]), host="h")
    *rejects, end = logged(home)
    assert [reject.cause.partition(":")[0] for reject in rejects] == ["atempt", "time", "needs"]
    assert (end.state, end.outcome, end.needs, end.host) == ("completed", None, None, "h")


def test_jobs_whose_id_is_missing_do_not_become_one_job(home):
    for missing in (None, "", float("nan"), np.float64("nan")):
        Tracer("ci").job(missing).queued()
    assert [reject.cause.partition(":")[0] for reject in logged(home)] == ["id"] * 4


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


def test_handles_that_the_first_release_pickled_still_work():
    old = pickle.loads((Path(__file__).parent / "fixtures" / "pickles" / "handles-0.1.pickle").read_bytes())
    with testing.capture() as events:
        with old["job"].run(), old["loop"]:
            old["job"].killing().retry().queued()
        old["worker"].running()
        old["resource"].running()
        old["pool"].max_slots(4)
        old["tracer"].job("new").queued()
    assert [(a.id, a.attempt, a.state, a.pool, a.parent) for a in testing.attempts(events)] == [
        ("j", 2, "killed", "linux", ""),
        ("j", 3, "queued", "linux", ""),
        ("new", 1, "queued", "", ""),
        ("l", 1, "completed", "", ""),
        ("r", 1, "running", "", "w"),
        ("w", 1, "running", "linux", ""),
    ]
    assert ({each.source for each in events}, events[0].runs_as.id, len(events)) == ({"scheduler"}, "5", 10)
    # Outside the capture it writes to its own home, which is one that cannot exist.
    old["job"].completed()
    assert old["tracer"].dropped == 1


def test_importing_and_emitting_load_nothing_heavy():
    code = "import sys, lifecycle.testing; lifecycle.Tracer('ci').job('j').queued(); print(*sys.modules)"
    loaded = {
        name.partition(".")[0] for name in subprocess.check_output([sys.executable, "-c", code], text=True).split()
    }
    assert "pydantic" in loaded
    assert not loaded & {"kafka", "chdb", "clickhouse_connect", "opentelemetry", "click", "rich", "tenacity", "asyncio"}
