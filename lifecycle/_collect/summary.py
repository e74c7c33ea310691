"""What an import did, counted in little memory, and the words that tell it."""

from __future__ import annotations

import re
import shlex
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from itertools import groupby
from operator import attrgetter
from typing import get_args

import numpy as np

from lifecycle._base.text import clock, count
from lifecycle._base.vocabulary import ENDS, MAX_SKEW
from lifecycle._facts import _Fact
from lifecycle._wire.lines import Item
from lifecycle._wire.rejects import Reject
from lifecycle.events import Event, Kind, parse_event
from lifecycle.fold import fold

from . import periods
from .collector import Collector
from .context import Context
from .periods import ALL_POOLS, Interval
from .records import Refused
from .source import Source

_MAX_CAUSES = 1000
_CAUSES_SHOWN = 8
_VALUES = re.compile(r"""(?<!\w)'[^']*('|$)|"[^"]*("|$)|\b\d+\b""")


class _Distinct:
    """Counts distinct values by their 64-bit hashes, at 8 bytes each."""

    def __init__(self) -> None:
        self._parts = [np.empty(0, np.int64)]
        self._unmerged = 0

    def add(self, hashes: set[int]) -> None:
        self._parts.append(np.fromiter(hashes, np.int64, len(hashes)))
        self._unmerged += len(hashes)
        if self._unmerged > len(self._parts[0]):
            self.count()

    def count(self) -> int:
        merged, self._unmerged = np.concatenate(self._parts), 0
        merged.sort()
        self._parts = [merged[np.append(True, merged[1:] != merged[:-1])] if len(merged) else merged]
        return len(self._parts[0])


@dataclass
class _Cause:
    example: Reject
    count: int = 0


class Summary:
    """Of one format's sources."""

    def __init__(self, collector: Collector, context: Context, sources: Sequence[Source]) -> None:
        self.collector, self.context, self._sources = collector, context, sources
        self.events = self.rejects = 0
        self.failed = False
        """Something that the user asked for could not be done."""
        self.reach: dict[str, Interval] = {}
        """By system, from its first event to its newest."""
        self.stated: Interval | None = None
        """How far the collector said that its records reach."""
        self.covered: dict[str, list[Interval]] = {}
        self.claimed: list[Interval] = []
        """What was said to be covered, even if it is empty or does not count. Sizes are dated by it."""
        self.sized_pools: set[tuple[str, str]] = set()
        """The systems and pools to which `--slots` applies."""
        self.sizes: list[tuple[str, int, Interval]] = []
        self.left_out: list[tuple[str, int]] = []
        """An id that runs again with no `attempt`, and a count of the events that the fold leaves out."""
        self._systems: set[str] = set()
        self._has_ends = False
        self._future: Counter[int] = Counter()  # by year
        self._entities: defaultdict[str, _Distinct] = defaultdict(_Distinct)
        self._causes: dict[str, _Cause] = {}

    @property
    def is_half_understood(self) -> bool:
        found = sum(distinct.count() for distinct in self._entities.values()) if self.rejects else 0
        return self.rejects > found or bool(self.context._trouble.unreadable_columns())

    def found(self, *kinds: str) -> bool:
        return not self._entities.keys().isdisjoint(kinds)

    @property
    def succeeded(self) -> bool:
        return not (self.failed or self.rejects or self.context.refusals or self.is_half_understood)

    def add(self, items: Sequence[Item]) -> Interval | None:
        """Gives how far these reach."""
        events, latest = [item for item in items if not isinstance(item, Reject)], periods.now() + MAX_SKEW
        for reject in [item for item in items if isinstance(item, Reject)] if len(events) < len(items) else ():
            self._add_reject(reject)
        times: defaultdict[str, list[datetime]] = defaultdict(list)
        ids: defaultdict[tuple[str, str], set[str]] = defaultdict(set)
        for key, group in groupby(events, attrgetter("system", "kind")):
            alike = list(group)
            ids[key].update([event.id for event in alike])
            times[key[0]] += [event.time for event in alike]
        for (system, kind), each in ids.items():
            self._entities[kind].add({hash((system, id)) for id in each if kind != "pool" or id != ALL_POOLS})
        self.events += len(events)
        self._has_ends = self._has_ends or any(event.state in ENDS and event.kind == "job" for event in events)
        self._systems.update(times)
        reach = None
        for system, stamps in times.items():
            if (newest := max(stamps)) > latest:
                self._future.update(time.year for time in stamps if time > latest)
                stamps[:] = [time for time in stamps if time <= latest]
                newest = max(stamps, default=latest)
            if stamps and (whole := periods.hull(own := (min(stamps), newest), self.reach.get(system))):
                self.reach[system], reach = whole, periods.hull(reach, own)
        return reach

    def find_left_out(self, batch: Sequence[Item]) -> None:
        """With no store to ask, what one batch shows."""
        states = [it for it in batch if not isinstance(it, Reject) and it.state and it.kind in ("job", "loop")]
        latest_first = sorted(
            (event for event in states if event.state in ENDS), key=lambda end: end.time, reverse=True
        )
        ends = {(event.id, event.attempt): event.time for event in latest_first}
        suspects = {event.id for event in states if event.time > ends.get((event.id, event.attempt), event.time)}
        histories: defaultdict[tuple[str, str, str], set[Event]] = defaultdict(set)
        for event in states if suspects else ():
            if event.id in suspects:
                histories[event.system, event.kind, event.id].add(
                    parse_event(event.line) if isinstance(event, _Fact) else event
                )
        for (_, _, id), history in histories.items():
            ended = {each.attempt: each.end_time for each in fold(history) if "after_end" in each.flags}
            if later := sum(event.time > (ended.get(event.attempt) or event.time) for event in history):
                first, so_far = self.left_out[0] if self.left_out else (id, 0)
                self.left_out = [(first, so_far + later)]

    def _add_reject(self, reject: Reject) -> None:
        self.rejects += 1
        key = _VALUES.sub("", reject.cause[:500])
        if key in self._causes or len(self._causes) < _MAX_CAUSES:
            self._causes.setdefault(key, _Cause(Reject(b"", reject.origin, reject.cause[:500]))).count += 1

    def lines(self, destination: str | None) -> Iterator[str]:
        """`destination` is None for a dry run."""
        refused = {name for name, _ in self.context.refusals}
        names = [source.name for source in self._sources]
        names = [name for name in names if name not in refused] or names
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
        if refused and self.events and len(refused) == len(self._sources):
            yield "What was read before that is counted above. Importing it again adds nothing twice."

    def _rows(self, stored: bool) -> Iterator[tuple[str, list[str]]]:
        if self._systems:
            yield "System", [", ".join(sorted(self._systems)[:10]) + (", ..." if len(self._systems) > 10 else "")]
        found = [
            count(n, kind) for kind in get_args(Kind) if kind in self._entities and (n := self._entities[kind].count())
        ]
        yield "Found", [", ".join([*(found or ["0 jobs"]), count(self.events, "event")])]
        if reach := periods.hull(*self.reach.values()):
            yield "Period", [_from_to(reach)]
        yield "Covered", list(self._covered())
        yield "Size", list(self._sizes())
        yield "Encoding", list(dict.fromkeys(filter(None, map(_encoding, self._sources))))[:5]
        if self.context._times.used_zone:
            chosen = "as --tz says" if self.context.tz_given else "the local zone; --tz names another"
            yield "Time zone", [f"Times with no offset were read in {self.context._times.zone_name}, {chosen}"]
        yield "Rejected", list(self._rejected(stored))
        unusable = f"No record was usable. `lifecycle import {self.collector.name} --help` says what it reads."
        yield "Warning", list(self._warnings())
        yield "Note", self.context._trouble.said("note") + [unusable] * (self.rejects > 0 and not self.events)
        if self.events:
            yield "Cannot show", list(self.collector.cannot_show)

    def _sizes(self) -> Iterator[str]:
        for (pool, slots), sizes in groupby(self.sizes, key=lambda size: size[:2]):
            if when := periods.hull(*(interval for *_, interval in sizes)):
                yield f"{pool}: {count(slots, 'slot')}, {'up to ' if when[0] == when[1] else ''}{_from_to(when)}"

    def _covered(self) -> Iterator[str]:
        for pool, intervals in self.covered.items():
            whose = "all jobs" if pool == ALL_POOLS else f"all jobs of {pool}"
            yield from (f"{_from_to(interval)}: {whose}" for interval in intervals[:10])
            if len(intervals) > 10:
                yield f"and {count(len(intervals) - 10, 'more period')}"
        if self.found("job") and not self.covered and self.collector.states_period:
            yield "Nothing: other jobs may have run too, so no idle time is claimed. If not, add --covers FROM..TO"
            yield "Until then, what-if and eta give no answer, and usage no utilisation"

    def _warnings(self) -> Iterator[str]:
        for column in self.context._trouble.unreadable_columns():
            yield f"Most cells of {column} could not be read, so this is not the whole picture. Mend and import again."
        if self.found("job") and not self._has_ends and self.collector.states_period:
            yield "No job ends in these records, so all count as still waiting or running. If not, export the ends too."
        if self.left_out:
            events = count(sum(events for _, events in self.left_out), "event")
            yield (
                f"{events} left out of every answer, as an id such as {self.left_out[0][0]!r} runs again after its "
                "end. Give each retry its `attempt`, and each job its own id; then forget the system and import again."
            )
        if self._future:
            yield (
                f"{count(self._future.total(), 'event')} stamped in the future, up to the year {max(self._future)}: "
                "stored, but no answer uses them until then. Check --tz and the source's clock."
            )
        yield from self.context._trouble.said("warning")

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
        system = f" --system {shlex.quote(min(self._systems))}" if len(self._systems) == 1 else ""
        return f"lifecycle report {report}{system}"


def _from_to(interval: Interval) -> str:
    return " to ".join(dict.fromkeys(map(clock, interval)))


def _encoding(source: Source) -> str | None:
    try:
        if not source.head:
            return None
    except Refused:  # the summary gives that reason elsewhere
        return None
    name, word = source._encoding.upper(), source._odd_word
    if word and name == "UTF-8":
        advice = "If that looks wrong, name the encoding, as in --encoding cp1251"
        return f"{source.name}: what is not UTF-8 was read as Windows-1252, as in {word!r}. {advice}"
    if word:
        return f"{source.name}: some bytes are not {name}, and were lost, as in {word!r}. Check --encoding"
    return name if name != "UTF-8" else None
