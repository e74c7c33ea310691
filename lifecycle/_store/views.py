"""Keeping the store's views equal to the files in `schemas/views`."""

from __future__ import annotations

import functools
import graphlib
import hashlib
import json
import re
from importlib import resources
from typing import Any

from lifecycle._base.sql import read_sql

from .database import Database

_PACKAGE = "lifecycle.schemas"
# The first release did not record its views.
_UNRECORDED: dict[str, Any] = {
    "digest": "",
    "release": [],
    "names": [
        "_attempts_at",
        "_attempts_during",
        "_attempts_with_stages",
        "_periods",
        "_pool_figures",
        "_pool_spells",
        "_pools_with",
    ],
}


def update_views(database: Database, recorded: str | None, *, force: bool = False) -> None:
    """Replace the views if the files differ from those that the store has `recorded`, and drop those that are gone.

    A later release's views stay, so that two releases on one server do not undo each other's. So do users' own views.
    """
    files = _files()
    digest = hashlib.sha256(repr(files).encode()).hexdigest()
    stored = json.loads(recorded) if recorded else _UNRECORDED
    if not force and (stored["digest"] == digest or stored["release"] > _release()):
        return

    def record(digest: str, names: set[str]) -> None:
        database.remember("views", json.dumps({"digest": digest, "release": _release(), "names": sorted(names)}))

    # Without a digest until all are in place, so that the next process starts again if this one dies.
    record("", {*stored["names"], *files})
    for name in _in_order(files):
        database.raw(files[name])
    for name in set(stored["names"]) - set(files):
        database.raw("DROP VIEW IF EXISTS {name:Identifier}", {"name": name})
    record(digest, set(files))


@functools.cache
def _files() -> dict[str, str]:
    names = sorted(file.name for file in resources.files(_PACKAGE).joinpath("views").iterdir())
    return {name.removesuffix(".sql"): read_sql(_PACKAGE, f"views/{name}") for name in names if name.endswith(".sql")}


def _in_order(files: dict[str, str]) -> list[str]:
    """Each view after those that it reads. A name without an underscore, like `stages`, could also be a column's."""
    reads = {
        name: set(re.findall(r"\b(?:FROM\s+|JOIN\s+|(?=_))(\w+)", re.sub(r"--.*", "", sql))) & (files.keys() - {name})
        for name, sql in files.items()
    }
    return list(graphlib.TopologicalSorter(reads).static_order())


@functools.cache
def _release() -> list[int]:
    from importlib.metadata import version

    return [int(number) for number in re.findall(r"\d+", version("lifecycle-tracer"))[:3]]
