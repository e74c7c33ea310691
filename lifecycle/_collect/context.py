"""What a collector is told about one import or watch, and the helpers that depend on it."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import datetime, tzinfo
from typing import Any, ParamSpec, TypeVar

from lifecycle._wire.lines import fact_of, item_of
from lifecycle._wire.rejects import Reject, cause_of, from_line
from lifecycle.events import Event, InvalidEvent, parse_event
from lifecycle.fold import fold

from .numbers import NumberReader
from .periods import Period
from .records import Record, Refused
from .source import Source
from .times import TimeReader, find_zone
from .trouble import Trouble

P = ParamSpec("P")
T = TypeVar("T")
V = TypeVar("V")

Items = Iterator[Event | Reject]
"""What a collector yields."""

# The fields that only describe, so that an event is still true without them.
_DESCRIPTIVE = frozenset(
    {"name", "pool", "group_id", "host", "url", "slots", "deadline", "needs", "parent", "runs_as", "reason", "attrs"}
)


class Stopped(BaseException):
    """The watcher was told to stop while it paused."""


class Context:
    """One import or watch. In code, `Context("ci")` or `Collector.context()` makes one that has no store.

    `history` stands in for the store in tests: the events that `stored` finds.
    """

    def __init__(
        self,
        system: str,
        *,
        system_given: bool = False,
        tz: str | tzinfo | None = None,
        date_order: str | None = None,
        options: Mapping[str, Any] | None = None,
        history: Iterable[Event] = (),
    ) -> None:
        self.system = system
        self.system_given = system_given
        """The user chose the name, with `--system`."""
        self.options: Mapping[str, Any] = dict(options or {})
        self.history = list(history)
        self.refusals: list[tuple[str, str]] = []
        """The name and the reason of each source given to `refuse`."""
        self.tz_given = tz is not None
        """The user chose the zone, with `--tz`."""
        self._times = TimeReader(tz if isinstance(tz, tzinfo) else find_zone(tz), date_order, self.remark)
        self.rejects: list[Reject] = []
        """Those of `convert` and of this context's sources, unless a command or `Collector.collect` takes them."""
        self.periods: list[Period] = []
        """What `covers` was told in this import or poll."""
        self.sizes: dict[str, int] = {}
        """What `size` was told, by pool."""
        self.shared: dict[str, set[str]] = {}
        """What `shares_hosts` was told: by pool, the other pools."""
        self.last_poll: datetime | None = None
        """In a watcher, the end of the period last stated with `covers`, even before a restart."""
        self._on_reject: Callable[[Reject], None] = self.rejects.append
        self._record: Record[Any] | None = None
        self._source: Source | None = None
        self._trouble = Trouble()
        self._numbers = NumberReader(self._trouble)
        self._clusters: set[str] = set()
        self._stop = threading.Event()
        # `import` replaces these.
        self._gives_facts = False
        self._convert_long: Callable[..., Iterator[Any]] = lambda records, convert, _: self.convert(records, convert)
        # The commands replace these with ones that ask the store.
        self._find_events: Callable[[str, str, Sequence[str]], Iterable[Event]] = self._in_history
        self._find_clusters: Callable[[str], Iterable[str]] = self._clusters_in_history
        self._find_open_jobs: Callable[[str], Iterable[str]] = self._open_in_history

    @property
    def tz(self) -> tzinfo:
        """The zone of times that have no offset: `--tz`, else the local one."""
        return self._times.zone

    def time(
        self, value: object, *, after: datetime | None = None, near: datetime | None = None, tz: tzinfo | None = None
    ) -> datetime | None:
        """Read a time, and give it in UTC: text as people spell it, a datetime, or a Unix time in s, ms, µs or ns.

        Gives None for the ways of writing "unknown": None, nothing, `Unknown`, `None`, `N/A`, 0, 2^32 - 2, year 1.
        Raises ValueError, with a cause fit for a reject, for what is no time or was skipped by daylight saving.
        Raises Refused for a date such as 01/02/2024, unless `--date-order` or any date in the file settles it.

        A time with no offset is in `tz`, by default `--tz`. Where clocks went back and it happened twice, the reading
        closer to `near` is taken (a start plus a known duration), else the first that is not before `after` (the job's
        previous time), else the first. The summary counts those that stayed open to doubt.
        """
        return self._times.read(value, after, near, tz)

    def number(self, value: object) -> float | None:
        """Read a number as spreadsheets write it: `8.0`, `1,234.5`, `1 234,5`. A whole one is an int.

        Gives None for nothing, `N/A`, `NaN` and the like. Raises ValueError for what is no number, and for one such
        as `3,725` unless the file's other numbers settle its decimal mark.
        """
        return self._numbers.number(value)

    def seconds(self, value: object) -> float | None:
        """Read a length of time: a `number` of seconds, `1:02:03`, `2-01:02:03`, `1h30m`, `3 min` or `PT3M`."""
        return self._numbers.seconds(value)

    def whole_number(self, value: object) -> int | None:
        """Read a count, such as slots. Like `number`, but a fraction or a negative number raises ValueError."""
        number = self._numbers.number(value, whole=True)
        return None if number is None else int(number)

    def source(self, path: str | os.PathLike[str], *, data: bytes | None = None) -> Source:
        """A file or a command's output that the collector finds by itself. Its rejects are stored like any other."""
        source = Source(path, data=data)
        self._adopt(source)
        return source

    def convert(self, records: Iterable[Record[V]], convert: Callable[[Record[V]], Iterable[T]]) -> Iterator[T]:
        """What `convert(record)` gives for each record: events, or anything that is to become events later.

        If it raises ValueError, the record gives nothing, and is stored as a reject with that cause.
        """
        for record in records:
            outer, self._record = self._record, record
            try:
                items = list(convert(record))
            except ValueError as error:
                self._on_reject(self.reject(record, cause_of(error)))
                continue
            finally:
                self._record = outer
            yield from items

    def take(self, records: Iterable[Record[V]], take: Callable[[V], object]) -> None:
        """Call `take` with each record's value, to join them before any event is made. ValueError makes a reject."""
        for _ in self.convert(records, lambda record: [take(record.value)]):
            pass

    def convert_in_parallel(
        self,
        records: Iterable[Record[V]],
        convert: Callable[[Record[V]], Iterable[T]],
        memory: dict[str, Any] | None = None,
    ) -> Iterator[T]:
        """`convert`, but `lifecycle import` shares a long file out among copies of its process.

        So the function may change nothing but this context and `memory`, in which it can keep a few values from the
        latest records for the next. It may use no open file, and what it gives should be quick to pickle.
        """
        return self._convert_long(records, convert, {} if memory is None else memory)

    def cell(self, column: str, read: Callable[P, T], /, *arguments: P.args, **more: P.kwargs) -> T | None:
        """Read a cell that its record can do without: `context.cell("End", context.time, row["end"])`.

        If `read` raises ValueError, this gives None and the summary says so, with the first such cell's place.
        A column in which most cells are odd fails the import.
        """
        try:
            value = read(*arguments, **more)
        except ValueError as error:
            self._trouble.odd_cells[column] += 1
            self._trouble.odd(column, cause_of(error), self._record)
            return None
        self._trouble.good_cells[column] += value is not None
        return value

    def cross_check(
        self, what: str, stated: float | None, computed: float | None, *, within: float = 60, advice: str = ""
    ) -> bool:
        """Compare what a record says twice: `cross_check("Elapsed and End less Start", elapsed_s, end_s - start_s)`.

        Gives False, and warns, if both are known and differ by more than `within`. Where the difference is a change
        of the clocks, the warning says that the time zone looks wrong; otherwise it gives `advice`.
        """
        if stated is None or computed is None or abs(stated - computed) <= within:
            return True
        if self._times.used_zone and abs(abs(stated - computed) - 3600) <= min(within, 60):
            advice = f"That is one hour, so the time zone {self._times.zone_name} looks wrong; check --tz"
        place = f"{self._record.origin}: " if self._record else ""
        example = f"{place}{stated:,.12g} against {computed:,.12g}"
        self._trouble.add("warning", f"{what} disagree{'. ' * bool(advice)}{advice}", "record", example)
        return False

    def covers(
        self, since: datetime | None = None, until: datetime | None = None, *, pool: str = "*", complete: bool = True
    ) -> None:
        """Say that the records hold all the jobs of a period, of one pool or of the system. Stay on the safe side.

        Idle time is claimed only inside such periods. Without a call, the records count as a sample.
        In an import, the ends default to the first and the newest event. In a poll, they default to the previous good
        poll and this one, and downtime is a gap; a poll that has caught up passes `since=context.last_poll`.
        With `complete=False`, this only says that the records reach further than their events do.
        """
        self.periods.append(Period(since, until, pool, complete))

    def size(self, pool: str, slots: int) -> None:
        """In an import, say how large a pool was throughout the records' period. `--slots` overrules it."""
        self.sizes[pool] = slots

    def shares_hosts(self, pools: Iterable[str]) -> None:
        """Say that these pools have a host in common, where the events' `host` cannot show it."""
        if len(names := set(pools)) > 1:
            for name in names:
                self.shared.setdefault(name, set()).update(names - {name})

    def event(self, record: Record[Any] | None = None, /, **fields: Any) -> Event | Reject:
        """An event of this system, or a reject of `record` if the fields make none. None and "" mean unstated.

        A descriptive field that is invalid, such as negative `slots`, is left out and said, like an odd `cell`.
        """
        stated = {name: value for name, value in fields.items() if value is not None and value != ""}
        stated.setdefault("system", self.system)
        if isinstance(attrs := stated.pop("attrs", None), dict):
            attrs = {key: value for key, value in attrs.items() if value is not None and value != ""}
        if attrs:
            stated["attrs"] = attrs
        try:
            return parse_event(stated)
        except InvalidEvent as error:
            return self._without_odd_fields(record, stated) or self.reject(
                record or Record(stated, self.system), str(error)
            )

    def light_event(self, record: Record[Any] | None, fields: dict[str, Any]) -> Event | Reject:
        """`event(record, **fields)` for formats with millions of records.

        In `lifecycle import` it may give a stand-in, at a fraction of the cost, which is good only for yielding, for
        `canonical()`, and for reading `kind`, `id`, `attempt`, `time`, `state` and `attrs`. The saving needs each value
        in its field's own type: datetimes for times, text for ids and in `attrs`, and None instead of "".
        """
        if self._gives_facts and "" not in fields.values():
            try:
                fact = item_of(fields if "system" in fields else {"system": self.system, **fields})
                if fact.attrs is None or (fact.attrs and all(fact.attrs.values())):
                    return fact
            except InvalidEvent:
                pass
        return self.event(record, **fields)

    def light_event_from(self, line: bytes, origin: str) -> Event | Reject:
        """`read_event_line(line, origin)`, or a stand-in as from `light_event`."""
        return (fact_of(line) if self._gives_facts else None) or from_line(line, origin)

    def reject(self, record: Record[Any], cause: str) -> Reject:
        """A record that cannot be used. Put values in quotes: the summary groups causes that differ only there."""
        return Reject(record.data, record.origin, cause, self.system)

    def remark(self, text: str, *, counting: str | None = None) -> None:
        """Add a sentence to the summary, once however often it is made; a watcher logs it once.

        With `counting`, the calls are counted: `remark("never started", counting="job")` gives "3 jobs: never started".
        """
        self._trouble.add("note", text, counting)

    def warn(self, text: str, *, counting: str | None = None) -> None:
        """A remark that stands out, for what could make an answer wrong. Say what to do about it."""
        self._trouble.add("warning", text, counting, self._record.origin if counting and self._record else "")

    @property
    def remarks(self) -> list[str]:
        """The warnings and remarks so far, as the summary shows them."""
        return self._trouble.said("warning") + self._trouble.said("note")

    def refuse(self, source: Source, reason: str) -> None:
        """Give up one of several sources and carry on with the others, where raising Refused would end them all."""
        self.refusals.append((source.name, reason))

    @contextmanager
    def reading(self, source: Source) -> Iterator[None]:
        """`with context.reading(source):` turns Refused into `refuse`."""
        try:
            yield
        except Refused as error:
            self.refuse(source, str(error))

    def stored(self, ids: Iterable[str], *, kind: str = "job") -> dict[str, list[Event]]:
        """The events that the store has of these entities of this system, oldest first; unknown ids are left out.

        Each call may be a query, so ask for thousands at a time. Events of the current import, and any that are
        still in Kafka, may be missing. With no store at hand the answer is empty.
        """
        found: dict[str, list[Event]] = {}
        if wanted := list(dict.fromkeys(ids)):
            for event in sorted(self._find_events(self.system, kind, wanted), key=lambda event: event.time):
                found.setdefault(event.id, []).append(event)
        return found

    def open_jobs(self) -> list[str]:
        """The ids of this system's stored jobs that have an attempt with no end. It has the limits of `stored`."""
        return sorted(self._find_open_jobs(self.system))

    def cluster(self, name: str) -> None:
        """Say which cluster or deployment the next records are from. Cheap enough to call for every record.

        Raises Refused if the system holds another cluster's records, unless the user named it with `--system`.
        Put the name in the events too, as `attrs={"cluster": name}`, so that imports from other machines see it.
        """
        if not name or name in self._clusters:
            return
        others = self._clusters or set(self._find_clusters(self.system))
        if others and name not in others:
            held = f"the system {self.system!r} holds records of the cluster {min(others)!r}"
            if not self.system_given:
                raise Refused(
                    f"{held}, and these are from {name!r}. Jobs with the same id would merge. "
                    "Import one cluster at a time, each with its own --system NAME"
                )
            self.remark(f"As asked, {held} and of others. Jobs with the same id merge.")
        self._clusters.add(name)

    def pause(self, seconds: float) -> None:
        """Sleep within a poll, as between retries. If the watcher is told to stop, the poll ends here."""
        if self._stop.wait(seconds):
            raise Stopped

    def _adopt(self, source: Source) -> None:
        source._system, source._on_read = self.system, self._begin
        source._on_reject = lambda reject: self._on_reject(reject)

    def _begin(self, source: Source) -> None:
        self._source = source
        self._times.next_file(source._look_ahead)
        self._numbers.next_file(source._look_ahead, source._delimiter)

    def _without_odd_fields(self, record: Record[Any] | None, stated: dict[str, Any]) -> Event | None:
        kept = {name: value for name, value in stated.items() if name not in _DESCRIPTIVE}
        try:
            event = parse_event(kept)
        except InvalidEvent:
            return None
        fields = [(name, value) for name, value in stated.items() if name not in kept]
        if isinstance(attrs := stated.get("attrs"), dict):
            fields[-1:] = [("attrs", {key: value}) for key, value in attrs.items()]
        for name, value in fields:
            more = {name: (event.attrs or {}) | value if name == "attrs" and isinstance(value, dict) else value}
            try:
                event, kept = parse_event(kept | more), kept | more
            except InvalidEvent as error:
                self._trouble.odd(name, str(error), record or self._record)
        return event

    def _in_history(self, system: str, kind: str, ids: Sequence[str]) -> list[Event]:
        wanted = set(ids)
        return [event for event in self.history if (event.system, event.kind) == (system, kind) and event.id in wanted]

    def _open_in_history(self, system: str) -> list[str]:
        histories = self.stored(event.id for event in self.history if event.system == system)
        return [id for id, events in histories.items() if any(attempt.end_time is None for attempt in fold(events))]

    def _clusters_in_history(self, system: str) -> set[str]:
        return {(event.attrs or {}).get("cluster", "") for event in self.history if event.system == system} - {""}
