"""Joining what pods, Jobs, nodes and Events tell of each other."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from typing import Any

from lifecycle.events import Event

from .. import TIME_UNKNOWN, Context, Record, Reject
from . import nodes, pods
from .pods import Facts
from .shapes import Job, Node, Notice, Pod

WHOLE_CLUSTER, CONTROL_PLANE, UNLABELLED = "cluster", "control-plane", "unlabelled"
# What a Job's controller does in one go, it does within this time.
_AT_ONCE_S = 5


class Cluster:
    """One import or poll: `see` all the records, and then take the `events`.

    `memory` has facts of `pods` and `jobs` by uid, and of `nodes` by name. A watcher keeps it, and gives its `now`.
    """

    def __init__(self, context: Context, memory: dict[str, Any], now: float | None = None) -> None:
        self._context, self._now = context, now
        self._slot, self._label = context.options["slot"], context.options["pool_label"]
        self._pods, self._jobs, self._nodes = (memory.setdefault(kind, {}) for kind in ("pods", "jobs", "nodes"))
        self._changes: list[Facts] = []
        self._listed: set[str] = set()
        self._open = set(self._pods)

    def see(self, records: Iterable[Record[Any]], kind: str = "") -> None:
        """`kind` is that of a list's items, which do not state it."""

        def take(record: Record[Any]) -> list[None]:
            value = record.value
            if not isinstance(value, dict):
                raise ValueError("not a Kubernetes object")
            deleted, whole = value.get("type") == "DELETED", value.get("object", value)
            if not isinstance(whole, dict):
                raise ValueError("the change has no object")
            if value.get("type") == "ERROR":
                self._context.warn("A watch stream broke off with an error, so later changes are missing from it.")
            elif value.get("type") != "BOOKMARK" and "items" not in whole:
                self._see(whole.get("kind") or kind or _kind_of(whole), whole, deleted)
            return []

        list(self._context.convert(records, take))

    def _see(self, kind: str, value: dict[str, Any], deleted: bool) -> None:
        match kind:
            case "Pod":
                self._see_pod(Pod.read(value, self._context), deleted)
            case "Job":
                self._see_job(Job.read(value, self._context), deleted)
            case "Node":
                self._see_node(Node.read(value, self._context), deleted)
            case "Event":
                self._see_notice(Notice.read(value, self._context))
            case "" | "Status":
                raise ValueError("not a pod, a Job, a node or an Event")
            case _:
                self._context.remark("of a kind that is not used, such as a Service", counting="object")

    def _see_pod(self, pod: Pod, deleted: bool) -> None:
        facts, asked = self._pods.setdefault(pod.metadata.uid, {}), pods.requests(pod.spec)
        self._listed.add(pod.metadata.uid)
        pods.learn(facts, pod, deleted=deleted)
        if (slots := self._slot.fit(asked)) % 1 and "fields" not in facts:
            self._context.warn("asks for part of a slot and counts as all of it; try --slot cpu=100m", counting="pod")
        facts["fields"] = pods.describe(pod, asked) | {"slots": math.ceil(slots)}
        facts["selected"] = pod.spec.node_selector.get(self._label)

    def _see_job(self, job: Job, deleted: bool) -> None:
        meta, status = job.metadata, job.status
        facts = self._jobs.setdefault(meta.uid, {})
        self._listed.add(meta.uid)
        if suspended := status.since("Suspended"):
            _hold(facts, suspended, "Suspended")
        if resumed := status.since("Suspended", "False"):
            # One change of its spec means that it was made suspended.
            if meta.generation == 2:
                _hold(facts, meta.creation_timestamp, "Suspended")
            for hold in facts.get("holds", ()):
                if hold["step"] == "Suspended" and hold["since"] <= resumed:
                    pods.keep_earliest(hold, "until", resumed)
        for condition in filter(None, map(status.find, ("FailureTarget", "Failed"))):
            if condition.reason == "DeadlineExceeded":
                pods.keep_earliest(facts, "timed_out", condition.last_transition_time)
        is_over = deleted or status.find("Complete") or status.find("Failed")
        facts.update(deleted=deleted, has_no_pod=facts.get("has_no_pod", True) and not (status.active or is_over))

    def _see_notice(self, notice: Notice) -> None:
        time, about = notice.first_timestamp or notice.event_time, notice.about
        if about.kind == "Pod" and notice.reason in ("FailedScheduling", "Scheduled"):
            pods.keep_earliest(self._pods.setdefault(about.uid, {}), "first_tried", time)
        elif about.kind == "Job" and notice.reason == "FailedCreate" and time:
            _hold(self._jobs.setdefault(about.uid, {}), time, "FailedCreate")

    def _see_node(self, node: Node, deleted: bool) -> None:
        name = node.metadata.name
        facts = self._nodes.setdefault(name, {})
        self._listed.add(name)
        pool = node.metadata.labels.get(self._label, UNLABELLED) if self._label else WHOLE_CLUSTER
        facts.update(pool=CONTROL_PLANE if nodes.is_control_plane(node) else pool, deleted=deleted)
        slots = math.floor(self._slot.fit(node.status.allocatable)) if node.status.allocatable else None
        if node.spec.unschedulable and not self._now:
            self._context.remark("A file does not tell when a node was cordoned, so such a node counts as running.")
        common = {"kind": "worker", "id": name, "pool": facts["pool"], "slots": slots}
        self._changes += [common | change for change in nodes.changes(node, facts, deleted, self._now)]

    def end_unlisted(self, kind: str, last_seen: float) -> None:
        """After a watcher has listed all objects of a kind: those that it knew, and that were not among them."""
        if kind == "Pod":
            for uid in self._open - self._listed:
                del self._pods[uid]
                end = {"state": "completed", "reason": "deleted while nobody watched", **TIME_UNKNOWN}
                self._changes.append({"id": uid, "time": last_seen} | end)
        known = {"Job": self._jobs, "Node": self._nodes}.get(kind, {})
        for key in known.keys() - self._listed:
            known[key]["deleted"] = True
            if kind == "Node":
                end = {"state": "stopped", "reason": "deleted while nobody watched"}
                self._changes.append({"kind": "worker", "id": key, "time": last_seen} | end)

    def events(self) -> Iterator[Event | Reject]:
        seen = {uid: facts for uid, facts in self._pods.items() if "fields" in facts}
        last_on_node: dict[str | None, float] = {}
        for facts in sorted(seen.values(), key=lambda facts: facts["created"]):
            self._join_job(facts)
            last_on_node[facts.get("node")] = max(facts["last_seen"], last_on_node.get(facts.get("node"), 0))
        for change in self._changes:
            is_undated = change.get("kind") == "worker" and "note" in change
            yield self._event(change | {"time": max(change["time"], last_on_node.get(change["id"], 0) * is_undated)})
        for uid, facts in seen.items():
            fields = self._with_pool(facts)
            yield from (self._event({"id": uid} | fields | change) for change in pods.changes(facts))

    def _join_job(self, facts: Facts) -> None:
        """The pods that a Job makes as soon as it can were held for as long as it was. Call for the oldest first."""
        job, created = self._jobs.get(facts["fields"]["group_id"], {}), facts["created"]
        for hold in sorted(job.get("holds", ()), key=lambda hold: hold["since"], reverse=True):
            if hold["step"] == "FailedCreate" and hold["since"] < created:
                hold.setdefault("until", created)
            if 0 <= created - hold.get("until", math.inf) <= _AT_ONCE_S:
                facts["held"] = hold["since"], hold["step"]
        if abs(facts.get("kill_asked", facts.get("removed", 0)) - job.get("timed_out", math.inf)) <= _AT_ONCE_S:
            ran_out = facts.get("finished", math.inf) >= job["timed_out"]
            facts.update({"stopped_for": "DeadlineExceeded"} if ran_out else {})

    def _with_pool(self, facts: Facts) -> Facts:
        fields: Facts = facts["fields"]
        pool = self._nodes.get(facts.get("node"), {}).get("pool") or facts["selected"]
        if pool or not self._label:
            return fields | {"pool": pool or WHOLE_CLUSTER}
        pools = sorted({node["pool"] for node in self._nodes.values()} - {CONTROL_PLANE})
        if "node" in facts or not pools:
            self._context.warn("its pool is unknown, since the records lack its node", counting="pod")
            return fields
        return fields | {"pool": pools[0], "attrs": fields["attrs"] | {"waits_in": ",".join(pools) * (len(pools) > 1)}}

    def _event(self, change: Facts) -> Event | Reject:
        time = datetime.fromtimestamp(change["time"], UTC)
        return self._context.event(**change | {"time": time, "source": "kubernetes"})

    def remark_on_jobs(self) -> None:
        with_pods = {facts["fields"]["group_id"] for facts in self._pods.values() if "fields" in facts}
        for uid, facts in self._jobs.items():
            if facts.get("has_no_pod") and uid not in with_pods:
                self._context.remark("with no pod in these records, so not counted as pending", counting="Job")

    def forget(self) -> None:
        """Keep in the memory only what the next poll needs."""
        for uid, facts in list(self._pods.items()):
            if pods.has_ended(facts) or not ("fields" in facts or uid in self._open):
                del self._pods[uid]
            else:
                self._pods[uid] = {key: facts[key] for key in pods.LASTING if key in facts}
        for uid, facts in list(self._jobs.items()):
            if facts.get("deleted") or facts.keys().isdisjoint(("holds", "timed_out")):
                del self._jobs[uid]
        for name in [name for name, facts in self._nodes.items() if facts["deleted"]]:
            del self._nodes[name]


def _hold(job: Facts, since: float, step: str) -> None:
    holds = job.setdefault("holds", [])
    if not any((hold["since"], hold["step"]) == (since, step) for hold in holds):
        holds.append({"since": since, "step": step})


def _kind_of(value: dict[str, Any]) -> str:
    """Of an item in a list that was saved from the API itself, and not by kubectl."""
    keys = {key for part in (value, value.get("spec"), value.get("status")) if isinstance(part, dict) for key in part}
    marks = {"containers": "Pod", "backoffLimit": "Job", "nodeInfo": "Node", "involvedObject": "Event"}
    return next((kind for mark, kind in marks.items() if mark in keys), "")
