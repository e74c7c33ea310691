"""The installed collectors, and which of them a file is for."""

from __future__ import annotations

import contextlib
import traceback
from collections.abc import Iterator, Mapping
from importlib.metadata import EntryPoint, entry_points
from pathlib import Path

from lifecycle._base.errors import LifecycleError

from .collector import Collector
from .records import Refused
from .source import Source

GROUP = "lifecycle.collectors"
# Any table may look like this one's, so it gets a file only if no other wants it.
_LAST_RESORT = "csv"
_NOT_RECORDS = {
    "#!/": "it is a script, not a scheduler's records",
    "PK\x03\x04": "it is a zip archive or a spreadsheet; unpack it, or save it as CSV",
    "BZh9": "it is packed with bzip2; pipe it through bunzip2",
    "\xfd7zXZ": "it is packed with xz; pipe it through unxz",
    "(\xb5/\xfd": "it is packed with zstd; pipe it through unzstd",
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


def check_usable(source: Source) -> None:
    """Raises Refused for what no collector could read."""
    for mark, reason in _NOT_RECORDS.items():
        if source.head.startswith(mark):
            raise Refused(reason)


def recognise(source: Source, collectors: Mapping[str, Collector]) -> Collector | None:
    """Raises Refused if several claim the source. One that fails or refuses counts only if no other claims it."""
    claims, faults = [], []
    for collector in collectors.values():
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
    if faults and not claims:
        raise faults[0]
    return claims[0] if claims else None
