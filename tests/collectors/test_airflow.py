"""`import airflow`. The watcher is tested against a real Airflow, in tests/schedulers."""

import json

import pytest

from lifecycle.collectors import Refused, SourceDown
from lifecycle.collectors._airflow import COLLECTOR

from .feeding import Polls, StandIn, figures, import_in_turn, real_samples
from .helpers import FIXTURES, attempts, collect, stages, text_source

FILES = sorted((FIXTURES / "airflow").iterdir())
STAGES = ("queued", "provisioning", "running")
LOAD = "etl/daily/load", 1


def at(seconds):
    return f"2026-03-02T10:{seconds // 60:02}:{seconds % 60:02}Z"


def load(**changes):
    return json.loads((FIXTURES / "airflow/tries.json").read_text())["task_instances"][-1] | changes


def source(*values):
    return text_source("".join(json.dumps(value) + "\n" for value in values))


def test_tries_and_dependencies():
    events, rejects, context = collect(COLLECTOR, *FILES)
    assert stages(events)["etl/daily/fetch", 1] == [("queued", 20), ("provisioning", 2), ("running", 8)]
    assert stages(events)["etl/daily/fetch", 2] == [
        ("blocked", 60),
        ("queued", 1),
        ("provisioning", 2),
        ("running", 27),
    ]
    job = attempts(events)[LOAD]
    assert (job.name, job.group_id, list(job.needs)) == ("etl.load", "etl/daily", ["etl/daily/fetch"])
    assert (job.attrs["user"], job.attrs["time_limit_s"], rejects, context.remarks) == ("data", "600", [], [])


def test_a_task_that_never_ran_may_be_cleared_and_run():
    skipped = load(state="upstream_failed", try_number=0, scheduled_when=None, start_date=at(31), end_date=at(31))
    assert attempts(collect(COLLECTOR, source(skipped))[0])[LOAD].outcome == "skip"
    events = import_in_turn(COLLECTOR, source(skipped), source(load()))
    assert (attempts(events)[LOAD].outcome, stages(events)[LOAD][-1]) == ("success", ("running", 76))


def test_a_deferred_task_holds_no_slot_meanwhile():
    entry = {"event_log_id": 1, "dag_id": "etl", "run_id": "daily", "task_id": "load", "map_index": -1, "try_number": 1}
    log = [
        entry | {"event": event, "when": at(time)}
        for event, time in [("running", 5), ("deferred", 9), ("running", 125)]
    ]
    events, _, _ = collect(COLLECTOR, source(load(start_date=at(5)), *log))
    lasting = [stage for stage in stages(events)[LOAD] if stage[1]]
    assert lasting == [("running", 4), ("suspended", 112), ("queued", 1), ("provisioning", 3), ("running", 75)]


def test_a_missing_try_is_warned_of_and_a_bad_record_is_a_reject():
    _, rejects, context = collect(COLLECTOR, source(load(try_number=2), load(state="odd"), {"detail": "Forbidden"}))
    assert len(rejects) == 2
    assert "earlier tries are missing" in context.remarks[0]


def test_a_deferred_task_that_fails_ran_though_its_deferral_is_in_an_earlier_poll():
    entry = {"event_log_id": 1, "dag_id": "etl", "run_id": "daily", "task_id": "load", "map_index": -1, "try_number": 1}
    rows = load(state="failed", start_date=at(5)), entry | {"event": "running", "when": at(125)}
    assert stages(collect(COLLECTOR, source(*rows))[0])[LOAD][-2:] == [("provisioning", 3), ("running", 75)]


def test_a_reply_of_airflow_2_is_warned_of():
    assert "as in Airflow 2" in collect(COLLECTOR, source(load(scheduled_when=None)))[2].remarks[0]


def test_the_labels_that_airflow_leaves_in_other_records_do_not_make_them_its_own():
    event = {"time": at(0), "system": "ci", "id": "a", "state": "queued", "attrs": {"dag_run_id": "daily"}}
    assert (COLLECTOR.recognise(source(event)), COLLECTOR.recognise(source(load()))) == (False, True)


class Airflow(StandIn):
    def __init__(self):
        super().__init__()
        self.lists, self.statuses = {"dagRuns": [{"dag_id": "etl", "dag_run_id": "daily", "state": "running"}]}, {}

    def answer(self, path, query):
        last = path.rpartition("/")[2]
        key = {"taskInstances": "task_instances", "dagRuns": "dag_runs", "eventLogs": "event_logs"}.get(last, last)
        return self.statuses.get(last, 200), json.dumps({key: self.lists.get(last, [])}), {}


@pytest.fixture
def airflow(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with Airflow() as airflow:
        yield airflow


def test_the_tasks_of_a_deleted_run_end_at_an_unknown_time(airflow):
    airflow.lists["taskInstances"] = [load(state="running", end_date=None)]
    polls = Polls(COLLECTOR, url=airflow.url)
    polls.poll()
    assert attempts(polls.events)[LOAD].state == "running"
    airflow.lists.clear()
    polls.poll()
    assert "end_unknown" in attempts(polls.events)[LOAD].flags


def test_a_retry_that_is_called_off_does_not_wait_for_ever(airflow):
    polls = Polls(COLLECTOR, url=airflow.url)
    for state in ("up_for_retry", "failed"):
        airflow.lists["taskInstances"] = [load(state=state, max_tries=1)]
        polls.poll()
    airflow.lists.clear()
    polls.poll()
    assert [job.state for job in attempts(polls.events).values()] == ["completed", "completed"]


def test_a_second_airflow_needs_a_system_of_its_own(airflow):
    airflow.lists["taskInstances"] = [load()]
    other = COLLECTOR.context(url=airflow.url.replace("127.0.0.1", "localhost"))
    other.history = Polls(COLLECTOR, url=airflow.url).poll()
    with pytest.raises(Refused, match="own --system"):
        list(COLLECTOR.watch.poll(other, {}))


@pytest.mark.parametrize(("status", "said"), [(404, "has no /api/v2"), (401, "gave no token")])
def test_a_proxy_that_answers_for_airflow_does_not_end_the_watcher(airflow, monkeypatch, status, said):
    monkeypatch.setenv("AIRFLOW_USERNAME", "reader")
    monkeypatch.setenv("AIRFLOW_PASSWORD", "hunter2")
    airflow.statuses["pools"] = status
    with pytest.raises(SourceDown, match=said):
        Polls(COLLECTOR, url=airflow.url).poll()


def test_recorded_replies(shared_data):
    folder = real_samples(shared_data, "airflow")
    events, rejects, _ = collect(COLLECTOR, folder / "tries.jsonl")
    assert (figures(events, *STAGES), rejects) == ([(11, 3.489), (11, 1.461), (11, 5.791)], [])
    waits_s = [each[0][1] for (id, _), each in stages(events).items() if "shard" in id]
    assert [round(wait_s, 3) for wait_s in waits_s] == [3.572, 9.205, 20.68]
    assert figures(collect(COLLECTOR, folder / "task-instances.json")[0], *STAGES) == [
        (9, 4.249),
        (9, 1.59),
        (9, 6.359),
    ]


def test_all_recorded_replies_together(shared_data):
    events, rejects, _ = collect(COLLECTOR, *real_samples(shared_data, "airflow").glob("*.json*"))
    found = attempts(events)
    assert (len(found), rejects, {job.state for job in found.values()}) == (12, [], {"completed"})
    assert list(found["story/run-1/gather", 1].needs) == [
        f"story/run-1/{n}" for n in ("flaky", "shard", "shard[1]", "shard[2]")
    ]
    sensor = stages(events)["story/run-1/sensor", 1]
    assert [round(sum(seconds for stage, seconds in sensor if stage == name)) for name in ("running", "suspended")] == [
        4,
        13,
    ]
