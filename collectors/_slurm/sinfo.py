"""Saved output of sinfo: one snapshot of the nodes, or several in a row as `sinfo --iterate` prints them."""

from __future__ import annotations

import re
from collections.abc import Iterator
from datetime import datetime

from lifecycle.events import Event

from .. import Context, Record, Refused, Reject, Source
from . import tables
from .coverage import state_sharing
from .nodes import changes, facts, merged, partition_sizes, read_nodes, shared_partitions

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
    cluster, one_pool = context.options["cluster"] or "", context.options["one_pool"]
    context.cluster(cluster)
    said: dict[str, object] = {}
    for time, lines in _snapshots(source, layout, context):
        nodes = merged(context.convert(lines, lambda line: read_nodes(tables.split(line.value, layout), one_pool)))
        shared = shared_partitions(nodes)
        current = facts(nodes, shared, partition_sizes(nodes, shared, None), cluster)
        yield from (context.event(lines[0], **fields) for fields in changes(said, current, time.timestamp()))
        state_sharing(context, [node.pools for node in nodes])
    context.remark("Each node is taken to stay as sinfo last showed it. Before the first snapshot it is unknown.")


def _snapshots(source: Source, layout: tables.Layout, context: Context) -> Iterator[tuple[datetime, list[Record[str]]]]:
    time = _time(context.options["at"] or "", context, None)
    lines: list[Record[str]] = []
    in_table = False
    for line in source.lines():
        text = line.value.strip().strip(layout.delimiter)
        if line.value.strip() == layout.header:
            in_table = True
        elif _SECONDS_OR_CTIME.fullmatch(text):
            if lines and time:
                yield time, lines
            time, lines = _time(text, context, time), []
        elif in_table and text:
            if time is None:
                raise Refused(f"it does not say when it was made. Give --at TIME, or make the file with: {COMMAND}")
            lines.append(line)
    if lines and time:
        yield time, lines


def _time(text: str, context: Context, after: datetime | None) -> datetime | None:
    try:
        return context.time(text, after=after)
    except ValueError as error:
        raise Refused(f"the time of a snapshot cannot be read: {error}") from None
