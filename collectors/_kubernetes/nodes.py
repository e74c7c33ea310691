"""What a snapshot of a node adds to the earlier ones.

requested  creationTimestamp
running    The condition Ready becomes true
stopping   It is cordoned
stopped    Ready is no longer true, or the node is deleted
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from .. import TIME_UNKNOWN
from .shapes import Node

# Ready keeps only its last change. One that comes later than this after the creation is not the end of the boot.
_LONGEST_BOOT_S = 1800


def is_control_plane(node: Node) -> bool:
    return any(taint.get("key") == "node-role.kubernetes.io/control-plane" for taint in node.spec.taints)


def changes(node: Node, facts: dict[str, Any], deleted: bool, now: float | None) -> Iterator[dict[str, Any]]:
    """Only a watcher has a `now`, which dates what has no time of its own. `facts` are updated."""
    created, ready = node.metadata.creation_timestamp, node.status.find("Ready", None)
    changed = (ready and ready.last_transition_time) or created
    is_ready, is_young = ready is not None and ready.status == "True", changed - created <= _LONGEST_BOOT_S
    was_ready, was_cordoned = facts.get("ready") == node.metadata.uid, facts.get("cordoned", False)
    if is_young and (is_ready or not was_ready):
        yield {"time": created, "state": "requested"}
    if is_ready:
        facts["ready"] = node.metadata.uid
        yield {"time": changed, "state": "running"}
    elif ready and (was_ready or not is_young or ready.status == "Unknown"):
        yield {"time": changed, "state": "stopped", "reason": ready.reason}
    if now and is_ready:
        # A cordoned node that was away is `running` again by the event above.
        if node.spec.unschedulable and was_cordoned != changed:
            yield {"time": max(now, changed), "state": "stopping", "step": "cordoned"}
        elif was_cordoned and not node.spec.unschedulable:
            yield {"time": max(now, changed), "state": "running"}
        facts["cordoned"] = node.spec.unschedulable and changed
    if deleted:
        yield {"time": max(now or 0, changed), "state": "stopped", "reason": "deleted", **({} if now else TIME_UNKNOWN)}
