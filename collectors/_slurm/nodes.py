"""Nodes as workers, and the size of each partition.

A worker has one pool. That fits a partition whose nodes are in no other. Where partitions share nodes, a CPU that is
busy in one is neither busy nor idle in the other, so their nodes are workers of no pool, and each of those partitions
states as `max_slots` the CPUs that are its to use. Until a pool has a worker, reports take that for its size.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from .ids import node_names

# The first of these rows that a node's state has a word of gives the worker's state. `leaving` is `stopping` while
# the node has jobs, and then `stopped`.
_STATES = (
    ("requested", {"#", "^", "powering_up", "power_up", "pow_up", "reboot_issued"}),
    ("stopped", {"~", "powered_down", "down", "drained", "fail", "future", "futr", "inval", "unknown", "unk", "error"}),
    ("stopping", {"%", "powering_down", "draining", "drng", "failing", "failg"}),
    ("leaving", {"*", "!", "$", "@", "drain", "maint", "maintenance", "not_responding", "invalid_reg"}),
    ("leaving", {"reboot", "boot", "reboot_requested", "power_down", "pow_dn"}),
    ("running", {"allocated", "alloc", "mixed", "mix", "completing", "comp", "idle", "planned", "plnd"}),
    ("running", {"reserved", "resv", "blocked", "block", "perfctrs", "npc"}),
)
_HAS_JOBS = frozenset({"allocated", "alloc", "mixed", "mix", "completing", "comp"})
_SAVING_POWER = frozenset({"idle", "~", "powered_down", "cloud", "dynamic_norm"})

Facts = dict[str, dict[str, Any]]
"""The fields of an event, but for its time, for each node and partition."""


@dataclass
class Node:
    name: str
    state: str
    slurm_state: str
    cpus: int
    idle_cpus: int
    can_boot: bool
    """It is off to save power, and Slurm may start it."""
    reason: str
    partitions: set[str]
    pools: set[str]
    """Its partitions, or the pool of --one-pool."""


def read_nodes(row: Mapping[str, str], one_pool: str | None) -> list[Node]:
    """From a row of sinfo, keyed by `column_key`. Raises ValueError."""
    names = node_names(row.get("nodelist") or row.get("hostnames") or "")
    text = (row.get("statecomplete") or row.get("state", "")).lower()
    words = set(re.findall(r"[a-z_]+|[*~#!%$@^]", text))
    state = next((state for state, marks in _STATES if words & marks), None)
    if state is None or not any(word in marks for word in words if word[0].isalpha() for _, marks in _STATES):
        raise ValueError(f"{text!r:.60} is not a node state of Slurm")
    if state == "leaving":
        state = "stopping" if words & _HAS_JOBS else "stopped"
    counts = re.fullmatch(r"\d+/(\d{1,9})/\d+/(\d{1,9})", row.get("cpusaiot", "")) if len(names) == 1 else None
    cpus = row.get("cpus") or (counts[2] if counts else "")
    if not re.fullmatch(r"[0-9]{1,9}", cpus):
        raise ValueError(f"{cpus!r:.60} is not one node's number of CPUs; run sinfo with --Node")
    reason = "" if row.get("reason", "none").lower() in ("none", "(null)") else row["reason"]
    can_boot = state == "stopped" and words <= _SAVING_POWER
    partitions = {row.get("partition", "").removesuffix("*")} - {""}
    pools = {one_pool} if one_pool else partitions
    idle_cpus = int(counts[1] if counts else cpus)
    return [Node(name, state, text, int(cpus), idle_cpus, can_boot, reason, partitions, pools) for name in names]


def merged(listed: Iterable[Node]) -> list[Node]:
    """sinfo lists a node once for each of its partitions."""
    nodes: dict[str, Node] = {}
    for node in listed:
        first = nodes.setdefault(node.name, node)
        first.partitions, first.pools = first.partitions | node.partitions, first.pools | node.pools
    return list(nodes.values())


def shared_partitions(nodes: Iterable[Node]) -> set[str]:
    return {partition for node in nodes if len(node.pools) > 1 for partition in node.pools}


def _worker_fields(node: Node, shared: set[str], cluster: str) -> dict[str, Any]:
    """All of its event but the time."""
    own = bool(node.pools) and shared.isdisjoint(node.pools)
    return {
        "kind": "worker",
        "id": node.name,
        "state": node.state,
        "pool": min(node.pools) if own else None,
        "slots": node.cpus if own else 0,
        "reason": None if node.state == "running" else node.reason or node.slurm_state,
        "attrs": {"cluster": cluster, "cpus": str(node.cpus), "partitions": ",".join(sorted(node.partitions))},
    }


def partition_sizes(nodes: Iterable[Node], shared: set[str], busy_cpus: Mapping[str, int] | None) -> dict[str, int]:
    """`max_slots` for each partition. `busy_cpus` are those of each partition's own jobs, if they are known."""
    members: dict[str, list[Node]] = {}
    for node in nodes:
        for partition in sorted(node.pools):
            members.setdefault(partition, []).append(node)
    sizes = {}
    for partition, its_nodes in members.items():
        if partition not in shared:
            # A node that is down is not room to grow into.
            sizes[partition] = sum(node.cpus for node in its_nodes if node.state != "stopped" or node.can_boot)
            continue
        running = [node for node in its_nodes if node.state == "running"]
        sizes[partition] = sum(node.cpus for node in running)
        if busy_cpus is not None:
            usable = sum(node.idle_cpus for node in running) + busy_cpus.get(partition, 0)
            sizes[partition] = min(sizes[partition], usable)
    return sizes


def facts(nodes: Iterable[Node], shared: set[str], sizes: Mapping[str, int], cluster: str) -> Facts:
    workers = {f"node {node.name}": _worker_fields(node, shared, cluster) for node in nodes}
    pools = {f"pool {id}": {"kind": "pool", "id": id, "note": "max_slots", "value": size} for id, size in sizes.items()}
    return workers | pools


def changes(said: dict[str, Any], current: Facts, now: float) -> Iterator[dict[str, Any]]:
    """The fields of an event for each fact that is new. `said` keeps the last fact of each, and its time."""
    for key, fact in current.items():
        if fact != said.get(key, [None])[0]:
            said[key] = fact, now
            yield fact | {"time": datetime.fromtimestamp(now, UTC)}
