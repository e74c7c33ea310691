"""Joining what pods, Jobs, nodes and Events tell of each other."""

from __future__ import annotations

import math
from collections.abc import Iterable
from datetime import UTC, datetime
from typing import Any

from lifecycle.events import Event

from .. import TIME_UNKNOWN, Context, Items, Record, Reject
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

    def __init__(self, context: Context, memory: dict[str, Any], now: float | None = None, server: str = "") -> None:
        self._context, self._now, self._server = context, now, server
        self._slot, self._label = context.options["slot"], context.options["pool_label"]
        self._pods, self._jobs, self._nodes = (memory.setdefault(kind, {}) for kind in ("pods", "jobs", "nodes"))
        self._changes: list[Facts] = []
        self._listed: set[str] = set()

    def see(self, records: Iterable[Record[Any]], kind: str = "") -> None:
        """`kind` is that of a list's items, which do not state it."""
        self._context.take(records, lambda value: self._see(value, kind))

    def see_all(self, records: Iterable[Record[Any]], kind: str, last_poll: float) -> None:
        """A watcher's list of all objects of a kind. Those that it knew, and that are not among them, are gone."""
        self._listed.clear()
        self.see(records, kind)
        known = {"Pod": self._pods, "Job": self._jobs, "Node": self._nodes}.get(kind, {})
        gone = {"time": last_poll, "reason": "deleted while nobody watched"}
        for key in known.keys() - self._listed:
            facts = known[key]
            if kind == "Node" and not facts["deleted"]:
                self._changes.append(gone | {"kind": "worker", "id": key, "state": "stopped"})
            elif kind == "Pod" and "last_seen" in facts and not pods.has_ended(facts):
                time = max(last_poll, facts["last_seen"], facts.get("kill_asked", 0))
                self._changes.append(gone | {"id": key, "state": "completed", "time": time, **TIME_UNKNOWN})
            facts["vanished" if kind == "Pod" else "deleted"] = True

    def _see(self, value: Any, kind: str) -> None:
        if not isinstance(value, dict) or not isinstance(whole := value.get("object", value), dict):
            raise ValueError("not a Kubernetes object, nor a change of one")
        change = value.get("type")
        if change == "ERROR":
            self._context.warn("A watch stream broke off with an error, so later changes are missing from it.")
        if change in ("ERROR", "BOOKMARK") or "items" in whole:
            return
        match whole.get("kind") or kind or _kind_of(whole):
            case "Pod":
                self._see_pod(Pod.read(whole, self._context), change == "DELETED")
            case "Job":
                self._see_job(Job.read(whole, self._context), change == "DELETED")
            case "Node":
                self._see_node(Node.read(whole, self._context), change == "DELETED")
            case "Event":
                self._see_notice(Notice.read(whole, self._context))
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

    def events(self) -> Items:
        seen = {uid: facts for uid, facts in self._pods.items() if "fields" in facts}
        last_on_node: dict[str | None, float] = {}
        for facts in sorted(seen.values(), key=lambda facts: facts["created"]):
            self._join_job(facts)
            last_on_node[facts.get("node")] = max(facts["last_seen"], last_on_node.get(facts.get("node"), 0))
        for change in self._changes:
            if "note" in change:  # a node that was deleted at an unknown time was there as long as its pods
                change["time"] = max(change["time"], last_on_node.get(change["id"], 0))
            yield self._event(change)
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
        deleted, timed_out = facts.get("kill_asked", facts.get("removed", 0)), job.get("timed_out", math.inf)
        if abs(deleted - timed_out) <= _AT_ONCE_S and facts.get("finished", math.inf) >= timed_out:
            facts["stopped_for"] = "DeadlineExceeded"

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
        time, attrs = datetime.fromtimestamp(change["time"], UTC), change.get("attrs", {}) | {"cluster": self._server}
        return self._context.event(**change | {"time": time, "attrs": attrs, "source": "kubernetes"})

    def remark_on_jobs(self) -> None:
        with_pods = {facts["fields"]["group_id"] for facts in self._pods.values() if "fields" in facts}
        for uid, facts in self._jobs.items():
            if facts.get("has_no_pod") and uid not in with_pods:
                self._context.remark("with no pod in these records, so not counted as pending", counting="Job")

    def forget(self) -> None:
        """Keep in the memory only what the next poll needs."""
        for uid, facts in list(self._pods.items()):
            if pods.has_ended(facts) or "vanished" in facts or "last_seen" not in facts:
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
