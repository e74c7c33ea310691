"""The notes in which an import or a watcher states the period that it covers, and the sizes of pools."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import UTC, datetime, timedelta
from itertools import pairwise
from typing import Any, NamedTuple

from lifecycle._base.text import rfc3339
from lifecycle.events import Event

ALL_POOLS = "*"
_LONG_AGO = datetime.min.replace(tzinfo=UTC)

Interval = tuple[datetime, datetime]


class Period(NamedTuple):
    """One call of `Context.covers`."""

    since: datetime | None
    until: datetime | None
    pool: str = ALL_POOLS
    complete: bool = True


class Size(NamedTuple):
    """One `--slots`."""

    slots: int
    since: datetime | None = None


def now() -> datetime:
    return datetime.now(UTC)


def hull(*intervals: Interval | None) -> Interval | None:
    times = [time for interval in intervals for time in interval or ()]
    return (min(times), max(times)) if times else None


def merged(intervals: Iterable[Interval]) -> list[Interval]:
    apart: list[Interval] = []
    for since, until in sorted(intervals):
        if apart and since <= apart[-1][1]:
            apart[-1] = apart[-1][0], max(until, apart[-1][1])
        else:
            apart.append((since, until))
    return apart


def note(system: str, pool: str, name: str, interval: Interval, value: int | None = None, **attrs: str) -> Event:
    """Stamped at the start, so that a store cut at any instant holds what was stated about the time before it."""
    since, until = (min(time, now()) for time in interval)
    attrs["until"] = rfc3339(until)
    return Event(system=system, kind="pool", id=pool, note=name, time=since, value=value, attrs=attrs)


def sharing_notes(system: str, shared: Mapping[str, set[str]], interval: Interval) -> Iterator[Event]:
    for pool, others in sorted(shared.items()):
        more: dict[str, Any] = {"with": ",".join(sorted(others))}
        yield note(system, pool, "shares_hosts", interval, **more)


def dated(sizes: Sequence[Size], intervals: Sequence[Interval]) -> Iterator[tuple[Interval, int]]:
    """The intervals, cut where the size changes. Of two sizes with one time, the last given stands."""
    for since, until in intervals:
        changes = sorted({size.since for size in sizes if size.since and since < size.since < until})
        for start, end in pairwise([since, *changes, until]):
            begun = [size for size in sizes if (size.since or start) <= start]
            if begun:
                yield (start, end), max(reversed(begun), key=lambda size: size.since or _LONG_AGO).slots


def size_notes(system: str, pool: str, sizes: Iterable[tuple[Interval, int]], stored: Iterable[Event]) -> list[Event]:
    """Those that do not stand already. Where periods overlap, the size that was stated last stands."""
    known = sorted(filter(None, map(_stated_size, stored)))
    stated_at = max(now(), known[-1][0] + timedelta(microseconds=1)) if known else now()

    def stands(since: datetime, until: datetime, slots: int) -> bool:
        edges = {time for _, interval, _ in known for time in interval if since < time < until}
        return all(
            [value for _, (first, last), value in known if first <= start and end <= last][-1:] == [slots]
            for start, end in pairwise([since, *sorted(edges), until])
        )

    stamp = stated_at.isoformat(timespec="microseconds").replace("+00:00", "Z")
    return [
        note(system, pool, "max_slots", interval, slots, stated_at=stamp)
        for interval, slots in sizes
        if not stands(*interval, slots)
    ]


def _stated_size(event: Event) -> tuple[datetime, Interval, float] | None:
    try:
        stated_at, until = (
            datetime.fromisoformat((event.attrs or {})[key]).astimezone(UTC) for key in ("stated_at", "until")
        )
    except (KeyError, ValueError, OverflowError):
        return None
    return (stated_at, (event.time, until), event.value or 0) if event.note == "max_slots" else None


class Polls:
    """What a watcher has stated so far. `saved` is a part of its state file."""

    def __init__(self, saved: Mapping[str, Any], interval_s: float) -> None:
        self._last = tuple(map(datetime.fromisoformat, saved.get("last", ())))
        self._covered = {pool: datetime.fromisoformat(until) for pool, until in saved.get("covered", {}).items()}
        self._patience = timedelta(seconds=1.5 * interval_s + 5)

    @property
    def saved(self) -> dict[str, Any]:
        return {"last": list(map(rfc3339, self._last)), "covered": {k: rfc3339(v) for k, v in self._covered.items()}}

    @property
    def covered_until(self) -> datetime | None:
        return max(self._covered.values(), default=None)

    def notes(
        self,
        system: str,
        poll: Interval,
        reach: Interval | None,
        periods: Iterable[Period],
        shared: Mapping[str, set[str]],
    ) -> list[Event]:
        """Of one good poll, whose events have that `reach`. A poll that comes too long after the last leaves a gap."""
        began, ended = poll
        previous = self._last[0] if self._last and self._last[0] <= began <= self._last[1] + self._patience else None
        first = previous or (began if self._last or reach is None else min(began, reach[0]))
        covered: dict[str, list[Interval]] = {}
        was_covered = dict(self._covered)
        for since, until, pool, _ in (period for period in periods if period.complete):
            since, until = (
                since or (previous if was_covered.get(pool) == previous else None),
                min(until or began, ended),
            )
            self._covered[pool] = max(until, self._covered.get(pool, until))
            if since and since < until:
                covered.setdefault(pool, []).append((since, until))
        notes = [note(system, pool, "covered", each) for pool, all_ in covered.items() for each in merged(all_)]
        stated = hull(*covered.get(ALL_POOLS, ()))
        # Also the sign of life, so it is left out only where `covered` says as much.
        if stated is None or stated[0] > first or stated[1] < max(began, reach[1] if reach else began):
            notes.append(note(system, ALL_POOLS, "partial", (first, ended)))
        self._last = poll
        return [*notes, *sharing_notes(system, shared, hull((first, ended), stated) or poll)]
