"""Kubernetes, with synthetic records and a stand-in. tests/schedulers has the watcher against a real control plane."""

import json

import pytest

from lifecycle.collectors import Refused, SourceDown
from lifecycle.collectors._kubernetes import COLLECTOR
from lifecycle.collectors._kubernetes.slots import parse_slot

from .feeding import Polls, StandIn, figures, import_in_turn, real_samples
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


def disrupted(reason, seconds):
    condition = {"type": "DisruptionTarget", "status": "True", "reason": reason, "lastTransitionTime": at(seconds)}
    return [*pod()["status"]["conditions"], condition]


@pytest.mark.parametrize(("drained", "outcome"), [(370, "cancellation"), (900, "success")])
def test_a_drain_cancels_only_a_pod_that_has_not_finished(drained, outcome):
    evicted = pod(conditions=disrupted("EvictionByEvictionAPI", drained))
    assert attempts(import_in_turn(COLLECTOR, source(pod()), source(evicted)))["pod-1", 1].outcome == outcome


def test_an_init_containers_end_is_the_pods_only_if_it_failed():
    def ended(exit_code, main, **status):
        init = [{"state": {"terminated": {"exitCode": exit_code, "startedAt": at(71), "finishedAt": at(74)}}}]
        last = pod(phase="Failed", initContainerStatuses=init, containerStatuses=[{"state": main}], **status)
        return attempts(collect(COLLECTOR, source(last))[0])["pod-1", 1]

    lost = ended(0, {"running": {"startedAt": at(75)}}, conditions=disrupted("DeletionByPodGC", 900))
    assert (lost.outcome, list(lost.flags)) == ("error", ["end_unknown"])
    failed = ended(1, {"waiting": {}})
    assert (failed.outcome, f"{failed.end_time:%T}", list(failed.flags)) == ("failure", "10:01:14", [])


def test_a_sidecar_that_is_stopped_is_no_reason_for_a_success():
    sidecar = [{"state": {"terminated": {"exitCode": 143, "startedAt": at(71), "finishedAt": at(376)}}}]
    job = attempts(collect(COLLECTOR, source(pod(initContainerStatuses=sidecar)))[0])["pod-1", 1]
    assert (job.outcome, job.reason) == ("success", "")


class Server(StandIn):
    """`changes` are those of pods. Like a server that runs out of time, it sends at most one in a watch."""

    def __init__(self):
        super().__init__()
        self.version, self.pods, self.changes, self.expired, self.reply = 1, [], [], {}, None

    def change(self, value):
        self.version += 1
        value["metadata"]["resourceVersion"] = str(self.version)
        self.changes.append({"type": "MODIFIED", "object": value})

    def answer(self, path, query):
        kind, current = path.rpartition("/")[2], {"metadata": {"resourceVersion": str(self.version)}}
        if self.reply is not None:
            return 200, self.reply, {}
        if "watch" not in query:
            return 200, json.dumps(current | {"items": self.pods * (kind == "pods")}), {}
        since = int(query["resourceVersion"][0])
        changes = self.changes[since - 1 :] * (kind == "pods")
        if since == self.expired.get(kind):
            changes = [{"type": "ERROR", "object": {"code": 410}}]
        if "allowWatchBookmarks" in query and int(query["timeoutSeconds"][0]) > 2:
            changes.append({"type": "BOOKMARK", "object": current})
        return 200, "".join(json.dumps(each, ensure_ascii=False) + "\n" for each in changes[:1]), {}


@pytest.fixture
def server(monkeypatch, tmp_path):
    def watching(token="hunter2", **options):
        """After its first poll."""
        config = {
            "current-context": "it",
            "clusters": [{"name": "it", "cluster": {"server": server.url}}],
            "contexts": [{"name": "it", "context": {"cluster": "it", "user": "it"}}],
            "users": [{"name": "it", "user": {"token": token}}],
        }
        (file := tmp_path / "kubeconfig").write_text(json.dumps(config))
        polls = Polls(COLLECTOR, kubeconfig=str(file), **options)
        polls.poll()
        return polls

    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with Server() as server:
        server.watching = watching
        yield server


def test_a_poll_reads_all_changes_before_it_covers_their_time(server):
    polls = server.watching()
    for uid in "abc":
        server.change(pod({"uid": uid, "annotations": {"note": "a line break to Unicode: \x85"}}))
    polls.poll()
    assert ([id for id, _ in attempts(polls.events)], len(polls.context.periods)) == (["a", "b", "c"], 1)
    assert attempts(polls.events)["a", 1].attrs["cluster"] == server.url.removeprefix("http://")


def test_a_pod_that_vanishes_in_the_poll_that_first_saw_it_is_ended(server):
    polls = server.watching()
    server.change(pod(phase="Running", containerStatuses=[{"state": {"running": {"startedAt": at(75)}}}]))
    server.version, server.expired = 9, {"pods": 2}
    polls.poll()
    assert ("end_unknown" in attempts(polls.events)["pod-1", 1].flags, polls.context.periods) == (True, [])
    assert json.loads(polls.state)["pods"] == {}


def test_lost_changes_of_nodes_are_a_gap_too(server):
    polls = server.watching()
    server.version, server.expired = 9, {"nodes": 1}
    polls.poll()
    assert polls.context.periods == []


@pytest.mark.parametrize("all_jobs", [False, True])
def test_a_quiet_namespace_keeps_up_and_is_covered_only_if_it_has_all_jobs(server, all_jobs):
    polls, server.version = server.watching(namespace="ml", all_jobs=all_jobs), 9
    polls.poll()
    assert (json.loads(polls.state)["versions"]["Pod"], len(polls.context.periods)) == (9, all_jobs)


@pytest.mark.parametrize("reply", ["", "<html>", "[]", '{"items": 3}', '{"items": [], "metadata": {}}'])
def test_a_reply_of_another_kind_is_tried_again(server, reply):
    server.reply = reply
    with pytest.raises(SourceDown, match="api/v1/events: the reply is not"):
        server.watching()


def test_a_token_that_cannot_be_sent_is_not_shown(server):
    with pytest.raises(Refused, match="line break") as refusal:
        server.watching(token="hunter2\n")
    assert "hunter2" not in str(refusal.value)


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
