"""`import kubernetes`. The watcher is tested against a real control plane, in tests/schedulers."""

import json

import pytest

from lifecycle.collectors._kubernetes import COLLECTOR
from lifecycle.collectors._kubernetes.slots import parse_slot

from .feeding import figures, import_in_turn, real_samples
from .helpers import FIXTURES, attempts, collect, stages, text_source

FILES = sorted((FIXTURES / "kubernetes").iterdir())
STAGES = ("queued", "provisioning", "running", "killing")


def at(seconds):
    return f"2026-03-02T10:{seconds // 60:02}:{seconds % 60:02}Z"


def pod(metadata=None, spec=None, **status):
    """Its last snapshot in the fixture, changed."""
    last = json.loads((FIXTURES / "kubernetes/pods.jsonl").read_text().splitlines()[-1])["object"]
    changes = {"metadata": metadata or {}, "spec": spec or {}, "status": status}
    return last | {part: last[part] | fields for part, fields in changes.items()}


def source(*values):
    return text_source("".join(json.dumps(value) + "\n" for value in values))


def by_pod(events):
    return {each.attrs["pod"]: each for each in attempts(events).values()}


def test_a_pod_and_its_node():
    events, rejects, _ = collect(COLLECTOR, *FILES)
    assert stages(events)["pod-1", 1] == [("blocked", 10), ("queued", 60), ("provisioning", 5), ("running", 300)]
    job = attempts(events)["pod-1", 1]
    assert (job.name, job.group_id, job.host, job.slots, job.outcome) == ("train", "job-1", "node-1", 2, "success")
    assert (job.attrs["gpus"], job.attrs["memory_mb"], job.attrs["account"], rejects) == ("1", "4096", "ml", [])
    assert stages(events, "worker")["node-1", 1] == [("booting", 48), ("running", None)]


@pytest.mark.parametrize(
    ("slot", "of_pod", "of_node"), [("cpu", 2, 7), ("cpu=100m", 20, 79), ("nvidia.com/gpu", 1, 4), ("pods", 1, 0)]
)
def test_options_choose_the_slot_and_the_pool(slot, of_pod, of_node):
    events, _, _ = collect(COLLECTOR, *FILES, slot=parse_slot(slot), pool_label="pool")
    job, node = attempts(events)["pod-1", 1], attempts(events, "worker")["node-1", 1]
    assert (job.slots, node.slots, job.pool, node.pool) == (of_pod, of_node, "gpu", "gpu")


def test_slots_are_counted_as_the_scheduler_does():
    def asking(cpu, **more):
        return {"resources": {"requests": {"cpu": cpu}}, **more}

    spec = {"initContainers": [asking("1", restartPolicy="Always"), asking("4")], "overhead": {"cpu": "250m"}}
    events, _, context = collect(COLLECTOR, source(pod(spec=spec)))
    assert attempts(events)["pod-1", 1].slots == 6
    assert "part of a slot" in context.remarks[0]


def test_a_kill_stands_though_a_later_import_no_longer_shows_it():
    ended = [{"state": {"terminated": {"exitCode": 143, "startedAt": at(75), "finishedAt": at(104)}}}]
    asked = pod(
        {"deletionTimestamp": at(130), "deletionGracePeriodSeconds": 30}, phase="Failed", containerStatuses=ended
    )
    final = asked | {"metadata": asked["metadata"] | {"deletionTimestamp": at(105), "deletionGracePeriodSeconds": 0}}
    job = attempts(import_in_turn(COLLECTOR, source(asked), source(final)))["pod-1", 1]
    assert (job.state, job.outcome, job.stages[-1].stage, job.stages[-1].seconds) == (
        "killed",
        "cancellation",
        "killing",
        4,
    )


def test_a_pod_that_is_deleted_while_it_waits():
    removed = {"deletionTimestamp": at(50), "deletionGracePeriodSeconds": 0}
    events, _, _ = collect(
        COLLECTOR, source(pod(removed, {"nodeName": None}, phase="Pending", conditions=[], containerStatuses=[]))
    )
    assert (stages(events)["pod-1", 1], attempts(events)["pod-1", 1].outcome) == ([("queued", 40)], "cancellation")


def test_an_old_node_that_was_ready_again_lately_did_not_boot_for_months():
    node = json.loads(FILES[0].read_text())["items"][0]
    node["metadata"]["creationTimestamp"] = "2025-11-01T00:00:00Z"
    assert stages(collect(COLLECTOR, source(node))[0], "worker")["node-1", 1] == [("running", None)]


def test_bad_records_are_rejects():
    events, rejects, _ = collect(COLLECTOR, source(pod(phase="Odd"), {"kind": "Pod"}, [3], pod({"uid": "pod-2"})))
    assert (list(attempts(events)), len(rejects)) == ([("pod-2", 1)], 3)


def test_recorded_story(shared_data):
    folder = real_samples(shared_data, "kubernetes")
    assert figures(collect(COLLECTOR, folder / "get-3-end.json")[0], *STAGES[:3]) == [(9, 17), (9, 3.778), (9, 4.889)]
    alone, _, _ = collect(COLLECTOR, folder / "watch-pods.jsonl")
    assert figures(alone, *STAGES) == [(11, 13.909), (11, 3.545), (11, 4.818), (2, 4)]

    events, rejects, context = collect(COLLECTOR, *folder.glob("watch-*"), *folder.glob("get-*"))
    assert (figures(events, "queued"), rejects) == ([(11, 12.808)], [])
    jobs = {
        name.rpartition("-")[0]: job
        for name, job in by_pod(events).items()
        if job.outcome != "success" or job.name != "deleted"
    }
    blocked = {name: round(job.stages[0].seconds, 1) for name, job in jobs.items() if job.stages[0].stage == "blocked"}
    assert blocked == {"gated": 12.1, "suspended": 55, "over-quota": 31}
    assert (jobs["deadline"].outcome, jobs["deleted"].outcome, jobs["too-big"].state) == (
        "timeout",
        "cancellation",
        "queued",
    )
    assert not any(job.flags for job in jobs.values())
    assert stages(events, "worker")["node-1", 1][0] == ("booting", 3)
    assert "broke off" in context.remarks[0]


def test_real_kubelets(shared_data):
    jobs = by_pod(collect(COLLECTOR, real_samples(shared_data, "kubernetes") / "real-kubelet-pods.json")[0])
    finished, evicted = jobs["hello-1584492660-d2c6p"], jobs["prometheus-operator-5c5784bc5f-4h65z"]
    assert (finished.name, finished.state, finished.outcome) == ("hello", "completed", "success")
    assert (evicted.reason, "end_unknown" in evicted.flags) == ("Evicted", True)
    restarted = jobs["pod-liveness-kill-137"]
    assert (restarted.state, f"{restarted.stages[-1].start_time:%T}") == ("running", "18:53:15")
    assert [stage.seconds for stage in jobs["pod-native-sidecar"].stages] == [0, 11, 21, None]
