"""One line of an accounting log: its time, its values, and what they say of the job."""

from __future__ import annotations

import re
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from typing import Any, NamedTuple

from .. import Context, Record

LINE = re.compile(r"(\d\d)/(\d\d)/(\d{4}) (\d\d):(\d\d):(\d\d);([A-Za-z]);([^;\n]*)(?:;(.*))?", re.ASCII)
# By record type, the value that is the same instant as the line's local stamp.
_STAMPED = {"Q": "qtime", "S": "start", "R": "end", "E": "end"}
_PAIR = re.compile(r"""(?<!\S)([\w.-]{1,100})=(?:"([^"]*)"|'([^']*)'|(\S*))""")
_SIZE = re.compile(r"(\d{1,18})([kmgtp]?)([bw]?)", re.ASCII)
_ZONE_STEP_S = 900  # every zone's offset is a multiple of this
_MAX_HOSTS = 50


class Entry(NamedTuple):
    id: str
    type: str
    time: datetime
    values: dict[str, str]
    message: str

    @property
    def is_submission(self) -> bool:
        return self.type == "Q"


def local_stamp(line: re.Match[str]) -> datetime:
    """As the server's clock showed it, labelled as UTC."""
    month, day, year, hour, minute, second = map(int, line.groups()[:6])
    return datetime(year, month, day, hour, minute, second, tzinfo=UTC)


class Parser:
    """Stamps are local. Lines that also hold Unix times give the offset, which `memory` keeps for the others."""

    def __init__(self, context: Context, memory: dict[str, Any]) -> None:
        self._context, self._memory = context, memory

    def entries(self, record: Record[str]) -> Iterator[Record[Entry]]:
        if not (line := LINE.fullmatch(record.value.strip())):
            raise ValueError("the line is not `MM/DD/YYYY HH:MM:SS;TYPE;ID;...`, as in an accounting log")
        type, id, message = line[7], line[8].strip(), line[9] or ""
        values = {key: double or single or bare for key, double, single, bare in _PAIR.findall(message)}
        if type == "E" and "end" not in values:
            raise ValueError("the record of the job's end has no `end`; is it cut short?")
        stamp, exact = local_stamp(line), self._context.time(values.get(_STAMPED.get(type, "")))
        if exact:
            self._learn(stamp, exact)
        entry = Entry(id, type, exact or self._in_utc(stamp), values, message)
        yield Record(entry, record.place, record.number, record.raw)

    def _learn(self, stamp: datetime, exact: datetime) -> None:
        ahead_s = (stamp - exact).total_seconds()
        offset_s = round(ahead_s / _ZONE_STEP_S) * _ZONE_STEP_S
        if abs(ahead_s - offset_s) <= 60 and abs(offset_s) <= 14 * 3600:
            # A zone that fits is better than the offset: it knows when the clocks change.
            fits = exact.astimezone(self._context.tz).utcoffset() == timedelta(seconds=offset_s)
            self._memory.update(offset_s=None if fits else offset_s, time_s=exact.timestamp())

    def _in_utc(self, stamp: datetime) -> datetime:
        offset_s, latest_s = self._memory.get("offset_s"), self._memory.get("time_s")
        if offset_s is None:
            latest = datetime.fromtimestamp(latest_s - 60, UTC) if latest_s else None
            time = self._context.time(stamp.replace(tzinfo=None), after=latest)
        else:
            time = self._context.time(int(stamp.timestamp()) - offset_s)
        if time is None:
            raise ValueError("the line has no time")
        return time


def hosts(values: dict[str, str]) -> list[str]:
    return list(
        dict.fromkeys(filter(None, (part.partition("/")[0] for part in values.get("exec_host", "").split("+"))))
    )


def describe(entry: Entry, context: Context) -> dict[str, Any]:
    """The descriptive fields that the record states."""
    values, one_pool = entry.values, context.options["one_pool"]

    def asked(name: str, read: Any = context.whole_number) -> Any:
        text = values.get(f"Resource_List.{name}")
        return context.cell(f"Resource_List.{name}", read, text) if text else None

    # PBS turns a request for `nodes` into `select` and totals. Torque keeps it, beside an `ncpus` that may be false.
    nodes, cpus, gpus = ("Resource_List.select" not in values and asked("nodes", _torque_nodes)) or (None, None, None)
    limit_s = asked("walltime", context.seconds)
    attrs = {
        "user": values.get("user"),
        "account": values.get("account") or values.get("project", "").removeprefix("_pbs_project_default"),
        "queue": one_pool and values.get("queue"),
        "time_limit_s": limit_s and round(limit_s),
        "nodes": len(hosts(values)) or nodes or asked("nodect"),
        "gpus": asked("ngpus") or gpus or asked("gpus") or asked("gpu"),
        "memory_mb": asked("mem", _megabytes),
    }
    fields = {
        "name": values.get("jobname"),
        "pool": one_pool or values.get("queue"),
        "group_id": re.sub(r"\[\d+\]", "[]", entry.id) if re.match(r"\d+\[", entry.id) else None,
        "host": ",".join(hosts(values)[:_MAX_HOSTS]),
        "slots": cpus or asked("ncpus") or asked("procs") or _cores(values.get("exec_host", "")),
        "needs": _needs(values.get("depend", "")),
        "attrs": {key: str(value) for key, value in attrs.items() if value},
    }
    return {name: value for name, value in fields.items() if value}


def _torque_nodes(text: str) -> tuple[int, int, int]:
    """Nodes, cores and GPUs, from `2:ppn=8:gpus=1+bignode:ppn=4`."""
    nodes = cpus = gpus = 0
    for first, *properties in (part.split(":") for part in text.partition("#")[0].split("+")):
        each = {key: value for key, _, value in (text.partition("=") for text in properties)}
        count = int(first) if first.isdecimal() else 1
        nodes += count
        cpus += count * int(each.get("ppn", 1))
        gpus += count * int(each.get("gpus", 0))
    return nodes, cpus, gpus


def _cores(exec_host: str) -> int:
    """From `a/0+a/1`, `a/0-3,6` or `a/0*4`."""
    ranges = re.findall(r"[/,](\d{1,6})(?:-(\d{1,6}))?(?:\*(\d{1,6}))?", exec_host, re.ASCII)
    return sum((int(last or first) - int(first) + 1) * int(times or 1) for first, last, times in ranges)


def _megabytes(text: str) -> int:
    if not (size := _SIZE.fullmatch(text.lower())):
        raise ValueError(f"{text!r:.60} is not a size such as 4gb")
    size_bytes = (int(size[1]) << 10 * " kmgtp".index(size[2] or " ")) * (8 if size[3] == "w" else 1)
    return round(size_bytes / 2**20)


def _needs(depend: str) -> list[str]:
    """From `afterok:7.head@head:8.head@head,beforeany:9.head`."""
    lists = (part.split(":")[1:] for part in depend.split(",") if part.startswith("after"))
    return [id.partition("@")[0] for ids in lists for id in ids if re.match(r"\d+[.\[]", id)]
