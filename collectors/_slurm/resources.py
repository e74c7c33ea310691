"""What a job was given, or else what it asked for: CPUs, GPUs, nodes and memory."""

from __future__ import annotations

import re
from collections.abc import Mapping
from functools import lru_cache

from .. import Context

CPU_COLUMNS = ("alloccpus", "ncpus", "alloctres", "reqcpus", "reqtres")
_IN_TRES = re.compile(r"(?:^|,)(cpu|node|mem|gres/gpu)(:[^=,]*)?=(\d{1,15}(?:\.\d+)?)([KMGTP]?)(?=,|$)", re.ASCII)
# Before 20.11, a site that did not count GPUs as TRES had them only in the columns AllocGRES and ReqGRES.
_IN_GRES = re.compile(r"(?:^|,)(?:PER_([A-Z]+):)?gpu(?::[^:,]*[A-Za-z][^:,]*)?(?::(\d{1,6}))?(?=,|$)", re.ASCII)
_REQUESTED_MEMORY = re.compile(r"(\d{1,15}(?:\.\d+)?)([KMGTP]?)([cn]?)", re.ASCII)


def resources(context: Context, row: Mapping[str, str]) -> tuple[int | None, Mapping[str, str]]:
    """The number of CPUs, and the attributes `gpus`, `nodes` and `memory_mb` where they are known."""
    get, cell = row.get, context.cell
    alloctres, reqtres = get("alloctres", ""), get("reqtres", "")
    given, asked = _tres(alloctres), _tres(reqtres)
    cpus = (
        ((text := get("alloccpus")) and cell("AllocCPUS", _count, context, text))
        or ((text := get("ncpus")) and cell("NCPUS", _count, context, text))
        or given.get("cpu")
        or ((text := get("reqcpus")) and cell("ReqCPUS", _count, context, text))
        or asked.get("cpu")
    )
    nodes = (
        given.get("node")
        or ((text := get("allocnodes")) and cell("AllocNodes", _count, context, text))
        or ((text := get("nnodes")) and cell("NNodes", _count, context, text))
        or asked.get("node")
        or ((text := get("reqnodes")) and cell("ReqNodes", _count, context, text))
        or 0
    )
    return cpus, _attrs(alloctres, reqtres, get("allocgres", ""), get("reqgres", ""), get("reqmem", ""), cpus, nodes)


@lru_cache(maxsize=4096)
def _attrs(
    alloctres: str, reqtres: str, allocgres: str, reqgres: str, reqmem: str, cpus: int | None, nodes: int
) -> Mapping[str, str]:
    tres = _tres(reqtres) | _tres(alloctres)
    memory_mb = tres.get("mem")
    if not memory_mb and (stated := _REQUESTED_MEMORY.fullmatch(reqmem)):
        # Before 21.08, c and n say whether it is for each CPU or for each node.
        memory_mb = _megabytes(stated[1], stated[2]) * ({"c": cpus, "n": nodes, "": 1}[stated[3]] or 0)
    gpus = tres.get("gres/gpu") or _gpus(allocgres, 1) or _gpus(reqgres, nodes)
    attrs = {"gpus": gpus, "nodes": nodes, "memory_mb": memory_mb}
    return {name: str(value) for name, value in attrs.items() if value}


def _gpus(gres: str, nodes: int) -> int:
    """From `gpu:v100:2`, which is for each of `nodes`. 0 if it is for each task or socket, which nothing counts."""
    times = {"": nodes, "NODE": nodes, "JOB": 1}
    return sum(int(number or 1) * times.get(per, 0) for per, number in _IN_GRES.findall(gres))


def _count(context: Context, text: str) -> int | None:
    """sacct writes 2048 as 2K, unless it is given --noconvert. Of a range of nodes, the least counts."""
    if text.isascii() and text.isdigit():
        return int(text)
    if text.endswith("K"):
        return round((context.number(text[:-1]) or 0) * 1024)
    return context.whole_number(text.partition("-")[0] or text)


def _megabytes(number: str, unit: str) -> int:
    return round(float(number) * 2.0 ** (10 * "KMGTP".index(unit or "M") - 10))


@lru_cache(maxsize=4096)
def _tres(text: str) -> dict[str, int]:
    """From `cpu=8,mem=16G,gres/gpu:a100=2`. GPUs are added up over their types unless their total is there too."""
    totals: dict[str, int] = {}
    by_type: dict[str, int] = {}
    for name, kind, number, unit in _IN_TRES.findall(text):
        value = _megabytes(number, unit) if name == "mem" else round(float(number) * (1024 if unit else 1))
        if kind:
            by_type[name] = by_type.get(name, 0) + value
        else:
            totals[name] = value
    return by_type | totals
