"""What an import did, counted in little memory, and the words that tell it."""

from __future__ import annotations

import re
import shlex
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import get_args

import numpy as np

from lifecycle._base.text import clock, count
from lifecycle._wire.rejects import Reject
from lifecycle.events import Event, Kind

from .collector import Collector
from .context import Context

_MAX_CAUSES = 1000
_CAUSES_SHOWN = 8
_VALUES = re.compile(r"""(?<!\w)'[^']*('|$)|"[^"]*("|$)|\b\d+\b""")


class _Distinct:
    """Counts distinct values by their 64-bit hashes, at 8 bytes each."""

    def __init__(self) -> None:
        self._parts = [np.empty(0, np.int64)]

    def add(self, hashes: set[int]) -> None:
        self._parts.append(np.fromiter(hashes, np.int64, len(hashes)))
        if sum(map(len, self._parts[1:])) > len(self._parts[0]):
            self.count()

    def count(self) -> int:
        merged = np.concatenate(self._parts)
        merged.sort()
        self._parts = [merged[np.append(True, merged[1:] != merged[:-1])] if len(merged) else merged]
        return len(self._parts[0])


@dataclass
class _Cause:
    example: Reject
    count: int = 0


@dataclass
class Summary:
    """Of one format's sources."""

    collector: Collector
    context: Context
    sources: list[str]
    events: int = 0
    rejects: int = 0
    systems: set[str] = field(default_factory=set)
    pool_starts: dict[tuple[str, str], datetime] = field(default_factory=dict)
    """By system and pool, the time of its first event."""
    _period: list[datetime] = field(default_factory=list)
    _entities: defaultdict[str, _Distinct] = field(default_factory=lambda: defaultdict(_Distinct))
    _causes: dict[str, _Cause] = field(default_factory=dict)

    def add_events(self, events: Sequence[Event]) -> None:
        if not events:
            return
        hashes: defaultdict[str, set[int]] = defaultdict(set)
        for event in events:
            hashes[event.kind].add(hash((event.system, event.id)))
        for kind, values in hashes.items():
            self._entities[kind].add(values)
        times = [event.time for event in events] + self._period
        self._period = [min(times), max(times)]
        self.systems.update(event.system for event in events)
        self.events += len(events)

    def add_reject(self, reject: Reject) -> None:
        self.rejects += 1
        key = _VALUES.sub("", reject.cause[:500])
        if key in self._causes or len(self._causes) < _MAX_CAUSES:
            self._causes.setdefault(key, _Cause(Reject(b"", reject.origin, reject.cause[:500]))).count += 1

    def lines(self, destination: str | None) -> Iterator[str]:
        """`destination` is None for a dry run."""
        refused = {name for name, _ in self.context.refusals}
        names = [name for name in self.sources if name not in refused] or self.sources
        if self.events or self.rejects or not refused:
            what = names[0] if len(names) == 1 else count(len(names), "file")
            read = f"Read {what} as {self.collector.name}"
            yield f"{read} into {destination}" if destination else f"{read}; this dry run stored nothing"
            for label, texts in self._rows(bool(destination)):
                for index, text in enumerate(texts):
                    yield f"  {'' if index else label:<13}{text}"
        for name, reason in self.context.refusals:
            first, *rest = reason.split("\n")
            yield from (f"Refused {name}: {first}", *rest)
        if refused and self.events and len(refused) == len(self.sources):
            yield "What was read before that is counted above. Importing it again adds nothing twice."

    def _rows(self, stored: bool) -> Iterator[tuple[str, list[str]]]:
        if self.systems:
            yield "System", [", ".join(sorted(self.systems)[:10]) + (", ..." if len(self.systems) > 10 else "")]
        found = [count(self._entities[kind].count(), kind) for kind in get_args(Kind) if kind in self._entities]
        yield "Found", [", ".join([*(found or ["0 jobs"]), count(self.events, "event")])]
        if self._period:
            yield "Period", [" to ".join(map(clock, self._period))]
        if self.context._times.used_zone:
            chosen = "as --tz says" if self.context.tz_given else "the local zone; --tz names another"
            yield "Time zone", [f"Times with no offset were read in {self.context._times.zone_name}, {chosen}"]
        yield "Rejected", list(self._rejected(stored))
        unusable = f"No record was usable. `lifecycle import {self.collector.name} --help` says what it reads."
        yield "Warning", self.context._trouble.said("warning")
        yield "Note", self.context._trouble.said("note") + [unusable] * (self.rejects > 0 and not self.events)
        if self.events:
            yield "Cannot show", list(self.collector.cannot_show)

    def _rejected(self, stored: bool) -> Iterator[str]:
        kept = ", kept in the table `rejects`" if stored else ""
        yield count(self.rejects, "record") + kept if self.rejects else "nothing"
        shown = sorted(self._causes.values(), key=lambda cause: -cause.count)[:_CAUSES_SHOWN]
        for cause in shown:
            place = f"{cause.example.origin}: {cause.example.cause}"
            yield place if cause.count == 1 else f"{place} (and {cause.count - 1:,} like it)"
        if others := self.rejects - sum(cause.count for cause in shown):
            yield f"and {others:,} for other causes" + (": see `lifecycle report quality`" if stored else "")

    def next_command(self) -> str | None:
        kind = next((kind for kind in ("job", "worker", "resource", "loop") if kind in self._entities), None)
        if kind is None:
            return None
        report = {"job": "latency", "worker": "latency --kind worker", "resource": "orphans", "loop": "loops"}[kind]
        system = f" --system {shlex.quote(min(self.systems))}" if len(self.systems) == 1 else ""
        return f"lifecycle report {report}{system}"
