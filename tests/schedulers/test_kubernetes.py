"""`watch kubernetes` against a real control plane, with the rights that the example's manifest gives it."""

import time
from datetime import datetime

import pytest

from lifecycle._base.settings import load_settings
from lifecycle._store import open_store
from tests.conftest import ROOT

from .control_plane import JOBS, PODS, now, running_control_plane

pytestmark = pytest.mark.schedulers


@pytest.fixture(scope="module")
def plane(tmp_path_factory):
    with running_control_plane(tmp_path_factory.mktemp("kubernetes")) as plane:
        plane.apply(ROOT / "examples/kubernetes/watcher.yaml")
        account = plane.call("POST", "api/v1/namespaces/lifecycle/serviceaccounts/watcher/token", {"spec": {}})
        plane.reader = plane.kubeconfig("reader", account["status"]["token"])
        yield plane


def test_stages_match_what_happened(plane, cli, ask, home):
    def watch():
        """A new command each time, so each poll but the first follows a restart."""
        return cli("watch", "kubernetes", "--kubeconfig", plane.reader, "--once")

    def stored(id):
        with open_store(load_settings(home=home)) as store:
            [row] = store.query("SELECT * FROM attempts WHERE id = {id:String}", {"id": id}).rows
            stages = store.query("SELECT * FROM stages WHERE id = {id:String} ORDER BY position", {"id": id}).rows
        return row | {"stages": {stage["stage"]: stage["start_time"] for stage in stages}}

    plane.add_job("too-big", cpus=8)
    plane.add_job("held", suspend=True)
    too_big = plane.await_pod("too-big", bound=False)
    watch()
    plane.add_node("node-1", cpus=2)
    plane.add_job("retry", backoffLimit=1)
    first = plane.await_pod("retry")
    started = plane.start(first)
    time.sleep(1)
    failed = plane.finish(first, started, 1)

    # All of this pod's life passes between two polls.
    plane.add_job("deleted", backoffLimit=0)
    deleted = plane.await_pod("deleted")
    deleted_start, before = plane.start(deleted), now()
    plane.call("DELETE", f"{PODS}/{deleted['name']}?gracePeriodSeconds=20")
    after = now()
    time.sleep(2)
    gone = plane.finish(deleted, deleted_start, 143)
    plane.remove(deleted)

    made = plane.call("PATCH", f"{JOBS}/held", {"spec": {"suspend": False}})["metadata"]["creationTimestamp"]
    held, second = plane.await_pod("held"), plane.await_pod("retry")
    plane.start(held)
    succeeded = plane.finish(second, plane.start(second), 0)
    assert "not covered" not in watch().stderr

    job = stored(first["uid"])
    assert job["stages"]["queued"] == datetime.fromisoformat(first["creationTimestamp"])
    assert (job["stages"]["running"], job["end_time"], job["outcome"], job["host"]) == (
        started,
        failed,
        "failure",
        "node-1",
    )
    again = stored(second["uid"])
    assert (again["group_id"], again["end_time"], again["outcome"]) == (job["group_id"], succeeded, "success")
    job = stored(deleted["uid"])
    assert before <= job["stages"]["killing"] <= after
    assert (job["state"], job["outcome"], job["end_time"]) == ("killed", "cancellation", gone)
    assert stored(held["uid"])["stages"]["blocked"] == datetime.fromisoformat(made)
    assert stored(too_big["uid"])["state"] == "queued"
    assert [(row["pool"], row["pending"]) for row in ask("report", "pending")] == [("cluster", 1)]
    assert (stored("node-1")["state"], stored("node-1")["slots"]) == ("running", 2)

    plane.remove(held)
    plane.call("DELETE", "api/v1/nodes/node-1")
    plane.expire_watches()
    assert "that time is not covered" in watch().stderr
    assert "end_unknown" in stored(held["uid"])["flags"]
    assert (stored("node-1")["state"], stored(too_big["uid"])["state"]) == ("stopped", "queued")


def test_a_refused_token_is_named_and_not_shown(plane, cli):
    wrong = plane.kubeconfig("stranger", "hunter2")
    said = cli("watch", "kubernetes", "--kubeconfig", wrong, "--once", status=1).stderr
    assert "HTTP 401; it needs the rights" in said
    assert "hunter2" not in said
