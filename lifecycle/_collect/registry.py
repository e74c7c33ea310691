"""The installed collectors, and which of them a file is for."""

from __future__ import annotations

import contextlib
import re
import traceback
from collections.abc import Iterator, Mapping, Sequence
from importlib.metadata import EntryPoint, entry_points
from pathlib import Path

from lifecycle._base.errors import LifecycleError

from .collector import Collector
from .records import Refused
from .source import Source
from .tables import DELIMITERS, split_cells

GROUP = "lifecycle.collectors"
# Any table may look like this one's, so it gets a file only if no other wants it.
_LAST_RESORT = "csv"
_TAR_MARK_AT = 257
_NOT_RECORDS = {
    b"#!/": "it is a script, not a scheduler's records",
    b"PK\x03\x04": "it is a zip archive or a spreadsheet; unpack it, or save it as CSV",
    b"\xd0\xcf\x11\xe0": "it is a spreadsheet or another Office file; save it as CSV",
    b"PAR1\x15": "it is a Parquet file; save it as CSV",
    b"%PDF-": "it is a PDF document, not a scheduler's records",
    b"ustar": "it is a tar archive; unpack it, and name the files",
}


class CollectorFault(LifecycleError):
    """A collector raised what it should not have: its bug, not the user's."""


@contextlib.contextmanager
def faults_named(collector: str) -> Iterator[None]:
    try:
        yield
    except (LifecycleError, OSError):
        raise
    except Exception as error:
        frame = traceback.extract_tb(error.__traceback__)[-1]
        raise CollectorFault(
            f"the collector {collector} failed, which is a bug in it: "
            f"{type(error).__name__}: {error!s:.300} (at {Path(frame.filename).name}:{frame.lineno})"
        ) from error


def names() -> list[str]:
    return sorted(entry_points(group=GROUP).names)


def load(name: str) -> Collector:
    return _load(entry_points(group=GROUP)[name])


def load_all() -> tuple[dict[str, Collector], dict[str, str]]:
    """By name, the collectors, and why each of the others cannot be loaded."""
    loaded, broken = {}, {}
    for entry in sorted(entry_points(group=GROUP), key=lambda entry: entry.name):
        try:
            loaded[entry.name] = _load(entry)
        except CollectorFault as fault:
            broken[entry.name] = str(fault)
    return loaded, broken


def _load(entry: EntryPoint) -> Collector:
    try:
        collector = entry.load()
        if not isinstance(collector, Collector) or collector.name != entry.name:
            raise TypeError(f"{entry.value} is not a Collector named {entry.name!r}")
    except Exception as error:
        raise CollectorFault(f"the collector {entry.name} cannot be loaded: {type(error).__name__}: {error}") from error
    return collector


def sort_out(
    paths: Sequence[str], collectors: Mapping[str, Collector], fallback: Collector | None, encoding: str | None
) -> tuple[dict[str, list[Source]], list[tuple[str, str]]]:
    """The sources by format, and the name and reason of each that has none. `fallback` gets what none recognises."""
    by_format: dict[str, list[Source]] = {}
    refusals = []
    for source in (Source(path, encoding=encoding) for path in dict.fromkeys(paths)):
        try:
            for mark, reason in _NOT_RECORDS.items():
                if source.head and source._start.startswith(mark, _TAR_MARK_AT * (mark == b"ustar")):
                    raise Refused(reason)
            collector = recognise(source, collectors, fallback)
            if collector is None:
                raise Refused(_unrecognised(source, collectors))
            if source.is_folder and not collector.folders:
                raise Refused(f"it is a folder, and {collector.name} reads files; name those, as in {source.name}/*")
            by_format.setdefault(collector.name, []).append(source)
        except (Refused, CollectorFault) as refusal:
            refusals.append((source.name, str(refusal)))
    return by_format, refusals


def _unrecognised(source: Source, collectors: Mapping[str, Collector]) -> str:
    if source.is_folder:
        return f"it is a folder of no known kind; name the files in it, as in {source.name.rstrip('/')}/*"
    if not source.head.strip():
        return "it is empty"
    return (
        f"its format was not recognised (it begins {source.head.lstrip()[:60]!r}). {_likeness(source.head)}"
        f"To hear what a format misses in it: lifecycle import FORMAT FILE, with one of {', '.join(collectors)}"
    )


def _likeness(head: str) -> str:
    lines = [line for line in head.split("\n") if line.strip()][:20]
    if re.match(r"\s*<(!doctype html|html)", head, re.IGNORECASE):
        return "It looks like a web page, such as a login or an error, and not the download. "
    if re.match(r"\s*(\{|\[\s*[{\]])", head):
        return "It looks like JSON of another kind; make a table of it with jq's @csv, or event lines. "
    for mark in DELIMITERS:
        rows = [cells for line in lines if len(cells := split_cells(line, mark)) > 1]
        if 2 * len(rows) > len(lines) and any(re.search(r"\d:\d\d|\d{10}", cell) for cell in rows[0]):
            return "It looks like a table with no header; add a first line that names the columns. "
        if 2 * len(rows) > len(lines):
            return (
                f"It looks like a table with the columns {', '.join(rows[0][:12])[:300]}; say which is which: "
                "lifecycle import csv FILE --column id=COLUMN --column queued=COLUMN --column completed=COLUMN. "
            )
    return ""


def recognise(
    source: Source, collectors: Mapping[str, Collector], fallback: Collector | None = None
) -> Collector | None:
    """Raises Refused if several claim the source. One that fails or refuses counts only if no other claims it."""
    claims, faults = [], []
    for collector in sorted(collectors.values(), key=lambda each: each.name == _LAST_RESORT):
        try:
            with faults_named(collector.name):
                if collector.recognise and (collector.folders or not source.is_folder) and collector.recognise(source):
                    claims.append(collector)
        except (CollectorFault, Refused) as fault:
            faults.append(fault)
    claims = [collector for collector in claims if collector.name != _LAST_RESORT] or claims
    if len(claims) > 1:
        formats = " or ".join(collector.name for collector in claims)
        raise Refused(f"it could be {formats}; name the format: lifecycle import FORMAT FILE")
    if faults and not claims and not fallback:
        raise faults[0]
    return claims[0] if claims else fallback
