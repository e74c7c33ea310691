"""What the snapshots of a pod tell, and its events.

blocked      A Job that was suspended or could make no pod; a scheduling gate
queued       creationTimestamp
assigned     The condition PodScheduled
provisioned  The condition Initialized, if there are init containers
running      The first container's startedAt
killing      deletionTimestamp less its grace period
An end       The last container's finishedAt
"""

from __future__ import annotations

import math
import re
from collections import Counter
from collections.abc import Iterator
from fractions import Fraction
from typing import Any

from .. import TIME_UNKNOWN
from .shapes import Metadata, Pod, PodSpec, PodStatus

# Why a pod was stopped, and the outcome. A reason that is not here is a fault of its node.
OUTCOMES = {
    "DeadlineExceeded": "timeout",
    "PreemptionByScheduler": "cancellation",
    "EvictionByEvictionAPI": "cancellation",
}
# Of two ends with one time, the lower number stands: a later snapshot may no longer show that the pod was killed.
_END_SEQ = {"timeout": -3, "error": -2, "cancellation": -1}
_SERVICES = ("ReplicaSet", "DaemonSet", "StatefulSet", "Node")
_ENDED = ("Succeeded", "Failed")

Facts = dict[str, Any]
"""Of one pod. Times are Unix seconds, and what is not known is None or missing."""
LASTING = ("last_seen", "was_gated", "first_tried", "started", "kill_asked")
"""The facts that a later snapshot may have lost."""


def learn(facts: Facts, pod: Pod, *, deleted: bool) -> None:
    """Snapshots may come in any order: each fact is either the same in all, or its earliest value stands."""
    meta, spec, status = pod.metadata, pod.spec, pod.status
    if status.phase not in (*_ENDED, "Pending", "Running", "Unknown"):
        raise ValueError(f"unknown phase {status.phase!r:.40}")
    containers, grace_s = status.container_statuses, meta.deletion_grace_period_seconds
    unfit = status.find("PodScheduled", "False")
    # Only the last two runs of a container are kept.
    lost_a_start = any(len(each.starts) <= each.restart_count > 0 for each in containers)
    starts = [time for each in containers for time in each.starts]
    ends = [run.finished_at or 0 for run in status.ended_runs]
    found = {
        "created": meta.creation_timestamp,
        "was_gated" if spec.scheduling_gates else "is_free": True,
        "unfit": unfit and not spec.scheduling_gates and (unfit.message or unfit.reason),
        "node": spec.node_name,
        "initialised": spec.init_containers and status.since("Initialized"),
        "has_run": bool(starts) or lost_a_start or status.phase in ("Running", "Succeeded"),
        # The final deletion writes its own time there, with no grace.
        "removed": not grace_s and meta.deletion_timestamp,
        "deleted": deleted,
    }
    found |= _how_it_ended(status) if status.phase in _ENDED else {}
    facts.update({key: value for key, value in found.items() if value})
    keep_earliest(facts, "started", None if lost_a_start else min(starts, default=None))
    if spec.node_name:
        keep_earliest(facts, "bound", status.since("PodScheduled") or meta.creation_timestamp)
    if meta.deletion_timestamp and grace_s:
        keep_earliest(facts, "kill_asked", meta.deletion_timestamp - grace_s)
    times = [each.last_transition_time or 0 for each in status.conditions or ()]
    facts["last_seen"] = max(facts.get("last_seen", 0), meta.creation_timestamp, *times, *starts, *ends)


def _how_it_ended(status: PodStatus) -> Facts:
    ends = [run.finished_at or 0 for run in status.ended_runs]
    states = [each.state for each in status.container_statuses]
    failed = next((run for run in status.ended_runs if run.exit_code and status.phase == "Failed"), None)
    # A pod whose node was lost fails with its containers as they were, so the last end may be an init container's.
    is_dated = all(state.terminated or (failed and not state.running) for state in states)
    finished = max(ends) if is_dated and ends and all(ends) else None
    # A drain marks the pods that have finished too.
    disruption = status.find("DisruptionTarget")
    is_disrupted = disruption and (disruption.last_transition_time or 0) <= (finished or math.inf)
    return {
        "phase": status.phase,
        "finished": finished,
        "failure": failed and f"{failed.reason or 'Error'}, exit code {failed.exit_code}",
        "stopped_for": disruption.reason if disruption and is_disrupted else status.reason,
    }


def keep_earliest(facts: Facts, key: str, time: float | None) -> None:
    if time is not None:
        facts[key] = min(time, facts.get(key, time))


def has_ended(facts: Facts) -> bool:
    return not facts.keys().isdisjoint(("phase", "removed", "deleted"))


def requests(spec: PodSpec) -> dict[str, Fraction]:
    """As the scheduler counts them: init containers run one by one, but those that restart stay beside the rest."""
    sidecars, most = Counter[str](), Counter[str]()
    for container in spec.init_containers:
        most |= (together := sidecars + _counter(container.resources.requests))
        sidecars = together if container.restart_policy == "Always" else sidecars
    most |= sum((_counter(container.resources.requests) for container in spec.containers), sidecars)
    total = _counter({**most, **spec.resources.requests, "pods": 1}) + _counter(spec.overhead)
    return {resource: Fraction(amount) for resource, amount in total.items()}


def _counter(amounts: dict[str, Any]) -> Counter[str]:
    return Counter(amounts)


def describe(pod: Pod, asked: dict[str, Fraction]) -> Facts:
    meta, owner = pod.metadata, next(iter(pod.metadata.owner_references), None)
    is_batch = owner is not None and owner.kind not in _SERVICES
    return {
        "name": _work(meta),
        "group_id": owner.uid if owner and is_batch else None,
        "attrs": {
            "pod": meta.name,
            "namespace": meta.namespace,
            "account": meta.namespace,
            "owner": owner and f"{owner.kind}/{owner.name}",
            "priority": pod.spec.priority,
            "time_limit_s": pod.spec.active_deadline_seconds,
            "gpus": int(sum(amount for resource, amount in asked.items() if resource.endswith("/gpu"))) or None,
            "memory_mb": round(asked.get("memory", 0) / 2**20) or None,
        },
    }


def _work(meta: Metadata) -> str:
    """A name that the pods of the same work share: the owner's, without what a Deployment or a CronJob adds to it."""
    match meta.owner_references:
        case [owner, *_] if owner.kind == "ReplicaSet":
            return owner.name.removesuffix(f"-{meta.labels.get('pod-template-hash')}")
        case [owner, *_] if owner.kind != "Node":
            return re.sub(r"-\d{8,10}$", "", owner.name)
    return meta.name


def changes(facts: Facts) -> Iterator[Facts]:
    yield from _waiting(facts)
    if bound := facts.get("bound"):
        yield {"time": bound, "state": "assigned", "host": facts["node"]}
    if initialised := facts.get("initialised"):
        # A node that restarts runs the init containers again.
        yield {"time": min(initialised, facts.get("started", math.inf)), "state": "provisioned"}
    if "started" in facts:
        yield {"time": facts["started"], "state": "running"}
    elif "has_run" in facts:
        yield {"time": initialised or bound or facts["created"], "state": "running", "approximate": True}
    # Deleting a pod that has finished is no kill.
    is_killed = "kill_asked" in facts and facts["kill_asked"] <= facts.get("finished", facts["kill_asked"])
    if is_killed:
        yield {"time": facts["kill_asked"], "state": "killing"}
    if has_ended(facts):
        yield _end(facts, is_killed)


def _waiting(facts: Facts) -> Iterator[Facts]:
    created, queued = facts["created"], {"state": "queued", "reason": facts.get("unfit")}
    if "held" in facts:
        yield {"time": facts["held"][0], "state": "blocked", "step": facts["held"][1]}
    is_dated = "was_gated" in facts and "is_free" in facts and "first_tried" in facts
    if "was_gated" in facts:
        # Once its end is known, it comes after the `queued` that other snapshots give for the pod's creation.
        yield {"time": created, "state": "blocked", "step": "SchedulingGated", "seq": int(is_dated)}
    if is_dated:
        yield queued | {"time": min(facts["first_tried"], facts.get("bound", facts["first_tried"])), "seq": 2}
    elif "is_free" in facts:
        yield queued | {"time": created}


def _end(facts: Facts, is_killed: bool) -> Facts:
    end: Facts
    if reason := facts.get("stopped_for"):
        end = {"state": "killed", "outcome": OUTCOMES.get(reason, "error"), "reason": reason}
    elif is_killed or "phase" not in facts or "bound" not in facts:
        end = {"state": "killed", "outcome": "cancellation", "reason": "deleted"}
    else:
        outcome = "success" if facts["phase"] == "Succeeded" else "failure"
        end = {"state": "completed", "outcome": outcome, "reason": facts.get("failure")}
    end["seq"] = _END_SEQ.get(end["outcome"], 0)
    if "finished" in facts:
        return end | {"time": facts["finished"]}
    last_seen = max(facts["last_seen"], facts.get("kill_asked", 0))
    if "removed" in facts and ("bound" not in facts or "phase" not in facts):
        # A pod that was deleted by force may still be running on its node.
        return end | {"time": max(facts["removed"], last_seen), "approximate": "bound" in facts}
    return end | {"time": last_seen, **TIME_UNKNOWN}
