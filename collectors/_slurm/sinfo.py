"""Saved output of sinfo: one snapshot of the nodes, or several in a row as `sinfo --iterate` prints them."""

from __future__ import annotations

import re
from collections.abc import Iterator
from datetime import datetime

from lifecycle.events import Event

from .. import Context, Record, Refused, Reject, Source
from . import tables
from .nodes import Node, add_nodes, changes, facts, partition_sizes, shared_partitions

COMMAND = "{ date +%s; sinfo --all --Node --format='%N|%R|%T|%c|%E'; } > nodes.txt"
_COLUMNS = ("NODELIST", "HOSTNAMES", "PARTITION", "STATE", "CPUS", "NODES", "AVAIL", "REASON", "CPUS(A/I/O/T)")
_SECONDS_OR_CTIME = re.compile(r"\d{9,10}|[A-Za-z]{3} .*\d:\d\d:\d\d.*|\d{4}-\d\d-\d\d[T ][\d:.,+Z -]+")


def find_layout(head: str) -> tables.Layout | None:
    """None unless it is sinfo's."""
    layout = tables.find_layout(head, _COLUMNS)
    keys = set(layout.keys if layout else ())
    is_sinfo = keys & {"nodelist", "hostnames"} and keys & {"state", "statecomplete"}
    return layout if is_sinfo and keys.isdisjoint(("jobid", "jobidraw", "start", "end")) else None


def read(source: Source, layout: tables.Layout, context: Context) -> Iterator[Event | Reject]:
    if "partition" not in layout.keys or {"cpus", "cpusaiot"}.isdisjoint(layout.keys):
        raise Refused(f"it does not give each node's partition and CPUs. Make the file with: {COMMAND}")
    cluster = context.options["cluster"] or ""
    context.cluster(cluster)
    said: dict[str, object] = {}
    for record, time, nodes in _snapshots(source, layout, context):
        shared = shared_partitions(nodes)
        current = facts(nodes, shared, partition_sizes(nodes, shared, None), cluster)
        yield from (context.event(record, **fields) for fields in changes(said, current, time.timestamp()))
        if shared:
            context.remark(
                f"The partitions {', '.join(sorted(shared))} share nodes. CPUs that one of them uses count as idle in "
                "the others, so `idle` is too high there. `lifecycle watch slurm` gets this right."
            )
    context.remark("Each node is taken to stay as sinfo last showed it. Before the first snapshot it is unknown.")


def _snapshots(
    source: Source, layout: tables.Layout, context: Context
) -> Iterator[tuple[Record[str], datetime, list[Node]]]:
    start: Record[str] = Record(context.options["at"] or "", source.name)
    time = _time(start, context, None)
    nodes: dict[str, Node] = {}
    in_table = False
    for line in source.lines():
        text = line.value.strip().strip(layout.delimiter)
        if line.value.strip() == layout.header:
            in_table = True
        elif _SECONDS_OR_CTIME.fullmatch(text):
            if nodes and time:
                yield start, time, list(nodes.values())
            start, nodes = line, {}
            time = _time(Record(text), context, time)
        elif in_table and text:
            if time is None:
                raise Refused(f"it does not say when it was made. Give --at TIME, or make the file with: {COMMAND}")
            try:
                add_nodes(nodes, tables.split(line, layout))
            except ValueError as error:
                source._reject(line, str(error))
    if nodes and time:
        yield start, time, list(nodes.values())


def _time(record: Record[str], context: Context, after: datetime | None) -> datetime | None:
    try:
        return context.time(record.value, after=after)
    except ValueError as error:
        raise Refused(f"the time of a snapshot cannot be read: {error}") from None
