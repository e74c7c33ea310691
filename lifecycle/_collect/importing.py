"""`lifecycle import`: from sources, through their collectors, to the sink, a batch at a time."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing
from datetime import timedelta
from functools import partial
from typing import Self

from lifecycle._base.settings import Settings
from lifecycle._base.text import clock
from lifecycle._facts import _Fact
from lifecycle._pipeline.sink import Sink, open_sink
from lifecycle._wire.lines import Item, compact
from lifecycle._wire.rejects import Reject, oversized
from lifecycle.events import Event, InvalidEvent

from . import periods, registry
from .collector import Collector
from .context import Context
from .memory import Memory
from .parallel import convert_in_parts
from .periods import ALL_POOLS, Interval, Period, Size
from .records import Refused
from .source import Source
from .summary import Summary
from .writing import SinkFault, Writes

BATCH_ITEMS = 15_000
BATCH_BYTES = 32 * 2**20
_COUNTED_AT_ONCE = 1000  # few enough that the events are still in the CPU's cache
_KEPT_TOGETHER = 20
_INSTANT = timedelta(seconds=1)  # enough to state a size on the far side of a change


def _rough_size_bytes(item: Event | Reject) -> int:
    """Only the fields that can be large."""
    if isinstance(item, Reject):
        return len(item.data)
    size = len(item.reason or "") + len(item.url or "")
    if item.attrs:
        size += sum(map(len, item.attrs)) + sum(map(len, item.attrs.values()))
    return size + sum(map(len, item.needs)) + 50 * len(item.needs) if item.needs else size


class Importer:
    """One command's import. The sink is opened at the first batch, so a refused file creates no store."""

    def __init__(
        self,
        settings: Settings,
        *,
        dry_run: bool,
        slots: Mapping[str, Sequence[Size]],
        covers: Period | None = None,
        files_missing: bool = False,
    ) -> None:
        self.summaries: list[Summary] = []
        self._settings, self._dry_run, self._slots, self._covers = settings, dry_run, slots, covers
        self._files_missing = files_missing
        self._exits = ExitStack()
        self._memory = self._exits.enter_context(closing(Memory(settings)))
        self._sink: Sink | None = None
        self._to_store = not (dry_run or settings.kafka)
        self._writes = Writes(self._note_written)
        self._uncounted: list[Item] = []
        self._batch: list[Item] = []
        self._batch_bytes = 0
        self._room = min(BATCH_ITEMS, _COUNTED_AT_ONCE)
        self._group_reach: Interval | None = None
        self._advance: Callable[[int], None] = lambda _: None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with self._exits:
            self._writes.close()

    @property
    def destination(self) -> str | None:
        """None for a dry run."""
        if self._dry_run:
            return None
        return self._sink.name if self._sink else "Kafka" if self._settings.kafka else "the store"

    def unmatched_pools(self) -> list[str]:
        """Those of `--slots` that no event named."""
        seen = {pool for summary in self.summaries for _, pool in summary.sized_pools}
        return [pool for pool in self._slots if pool not in seen]

    def run(
        self, collector: Collector, context: Context, sources: Sequence[Source], advance: Callable[[int], None]
    ) -> Summary:
        """A source that fails is noted in the context, and the others carry on. A sink that fails raises."""
        self.summaries.append(summary := Summary(collector, context, sources))
        self._advance = advance
        self._memory.serve(context, self._writes.finish)
        context._on_reject, context._gives_facts = self._add, True
        context._convert_long = partial(convert_in_parts, context)
        for source in sources:
            context._adopt(source)
            if not source.head and not source.is_folder:
                context.remark(f"{source.name} is empty.")
        try:
            for group in [sources] if collector.together else [[source] for source in sources]:
                self._read(summary, group)
            self._writes.finish()
            self._apply_covers(summary)
            self._flush(list(self._notes(summary)))
        except SinkFault as fault:
            raise fault.error from None
        if self._sink and self._to_store:
            summary.left_out = [row for each in summary.reach.items() for row in self._memory.left_out(*each)]
        return summary

    def _read(self, summary: Summary, group: Sequence[Source]) -> None:
        context, self._group_reach = summary.context, None
        before = summary.events, summary.rejects, len(context.refusals), len(context.periods)
        try:
            with registry.faults_named(summary.collector.name):
                for item in summary.collector.read(group, context):
                    self._add(item)
        except (Refused, registry.CollectorFault) as refusal:
            _note_refusal(context, group, str(refusal))
        self._count()
        if before[:3] == (summary.events, summary.rejects, len(context.refusals)):
            for source in filter(Source._has_rows, group):
                name = summary.collector.name
                context.refuse(source, f"it has rows, but none gave an event. See `lifecycle import {name} --help`")
        for since, until, pool, complete in context.periods[before[3] :]:
            first, last = self._group_reach or (None, None)
            if (since := since or first) and (until := until or last) and since <= (until := min(until, periods.now())):
                summary.stated = periods.hull(summary.stated, (since, until))
                summary.claimed += [(since, until)] * complete
                if complete and since < until and len(context.refusals) == before[2]:
                    summary.covered.setdefault(pool, []).append((since, until))

    def _apply_covers(self, summary: Summary) -> None:
        """`--covers` replaces what the collector worked out. Neither holds if the records were not all understood."""
        context = summary.context
        if self._covers:
            own = periods.hull(*(each for intervals in summary.covered.values() for each in intervals))
            first, last = own or periods.hull(summary.stated, *summary.reach.values()) or (None, None)
            since, until = self._covers.since or first, self._covers.until or last
            summary.covered = {ALL_POOLS: [(since, until)]} if since and until and since < until else {}
            summary.claimed = summary.covered.get(ALL_POOLS, summary.claimed)
            if not summary.covered:
                summary.failed = True
                context.warn("--covers was not applied: with these records, its period is empty. Give both its ends.")
        is_incomplete = self._covers and (context.refusals or self._files_missing)
        if summary.covered and (is_incomplete or summary.is_half_understood):
            summary.covered = {}
            context.warn("No period counts as covered, since part of the input could not be read.")
        elif summary.covered and summary.rejects:
            context.warn("Jobs of rejected records are missing, so their slots count as idle. Mend and import again.")
        summary.covered = {pool: periods.merged(each) for pool, each in summary.covered.items()}

    def _notes(self, summary: Summary) -> Iterator[Event]:
        context = summary.context
        covered = [each for intervals in summary.covered.values() for each in intervals]
        for system in sorted(summary.reach) or [context.system]:
            is_own = system == context.system
            applies = is_own or self._covers is not None
            reach = periods.hull(summary.reach.get(system), summary.stated if is_own else None, *covered * applies)
            if reach is None:
                continue
            if covered or self._states_period(summary, system):
                yield periods.note(system, ALL_POOLS, "partial", reach)
            for pool, intervals in summary.covered.items() if applies else ():
                yield from (periods.note(system, pool, "covered", interval) for interval in intervals)
            yield from periods.sharing_notes(system, context.shared if is_own else {}, reach)
            pools = {pool for each, pool in summary.sized_pools if each == system}
            for pool in sorted(pools.union(context.sizes if is_own else ())):
                yield from self._size_notes(summary, system, pool, reach)

    def _states_period(self, summary: Summary, system: str) -> bool:
        """A list of workers or resources says nothing about the jobs of a system that the library feeds."""
        if not summary.collector.states_period or summary.found("job"):
            return summary.collector.states_period
        has_stated, has_jobs = self._memory.has_stated_and_jobs(system)
        return has_stated or (not has_jobs and (summary.found("worker", "pool") or bool(summary.sized_pools)))

    def _size_notes(self, summary: Summary, system: str, pool: str, reach: Interval) -> list[Event]:
        context, given = summary.context, self._slots.get(pool, ())
        # Not the reach, if we know better: one long job would stretch the size over another import's period.
        intervals = periods.merged(summary.claimed) or [reach]
        if changes := [size.since for size in given if size.since and reach[0] < size.since < reach[1]]:
            if min(changes) <= intervals[0][0]:
                intervals[0] = max(reach[0], min(changes) - _INSTANT), intervals[0][1]
            intervals[-1] = intervals[-1][0], max(intervals[-1][1], max(changes) + _INSTANT)
        own = [Size(context.sizes[pool])] if pool in context.sizes else []
        sizes = list(periods.dated([*own, *given], intervals))
        summary.sizes += [(pool, slots, interval) for interval, slots in sizes]
        if late := [size.since for size in given if size.since and size.since >= intervals[-1][1]]:
            summary.failed = True
            context.warn(f"The size of {pool} from {clock(late[0])} was not applied: the period ends before that.")
        elif sizes and sizes[0][0][0] > intervals[0][0]:
            context.warn(f"The size of {pool} before {clock(sizes[0][0][0])} is not given; add --slots {pool}=N.")
        return periods.size_notes(system, pool, sizes, self._memory.events(system, "pool", [pool]))

    def _add(self, item: Item) -> None:
        if type(item) is _Fact:
            size_bytes = len(item.line)
        elif isinstance(item, (Event, Reject)):
            size_bytes = _rough_size_bytes(item)
        else:
            raise TypeError(f"it gave a {type(item).__name__}, not an Event or a Reject")
        if self._slots and not isinstance(item, Reject) and self._is_overruled(item):
            return
        if size_bytes > 100_000 and not isinstance(item, Reject):
            try:
                item.canonical()
            except InvalidEvent as error:
                item = oversized(item, error)
        self._uncounted.append(item)
        self._batch_bytes += size_bytes
        if len(self._uncounted) >= self._room or self._batch_bytes >= BATCH_BYTES:
            self._count()
            self._writes.poll()
            if len(self._batch) >= BATCH_ITEMS or self._batch_bytes >= BATCH_BYTES:
                self._pass_on()

    def _is_overruled(self, event: Event) -> bool:
        """Notes which pools of `--slots` occur. The size that the user states replaces the source's."""
        pools = [event.id if event.kind == "pool" else event.pool or ""]
        if event.attrs and "waits_in" in event.attrs:
            pools += event.attrs["waits_in"].split(",")
        for pool in pools:
            if pool in self._slots:
                self.summaries[-1].sized_pools.add((event.system, pool))
        is_size = event.note == "max_slots" and event.kind == "pool"
        return is_size and any((size.since or event.time) <= event.time for size in self._slots.get(event.id, ()))

    def _count(self) -> None:
        items, self._uncounted = self._uncounted, []
        self._group_reach = periods.hull(self._group_reach, self.summaries[-1].add(items))
        self._batch += [compact(item) if self._to_store and type(item) is not _Fact else item for item in items]
        self._room = min(BATCH_ITEMS - len(self._batch), _COUNTED_AT_ONCE)

    def _pass_on(self) -> None:
        """A full batch."""
        summary = self.summaries[-1]
        # Should the import be cut off, what it has stored must not pass for all there is.
        is_first = summary.found("job") and summary.events + summary.rejects <= len(self._batch)
        is_first &= summary.collector.states_period
        if is_first or not (self._sink and self._to_store):
            self._flush([periods.note(key, ALL_POOLS, "partial", it) for key, it in summary.reach.items() if is_first])
        else:
            self._writes.begin(self._sink, self._take_batch(_before_last_id(self._batch)))

    def _take_batch(self, size: int) -> list[Item]:
        batch, self._batch, self._batch_bytes = self._batch[:size], self._batch[size:], 0
        self._room = min(BATCH_ITEMS - len(self._batch), _COUNTED_AT_ONCE)
        return batch

    def _flush(self, notes: list[Event]) -> None:
        """All is written on return."""
        batch, summary, over_limit = self._take_batch(len(self._batch)), self.summaries[-1], []
        self._writes.finish()
        if not self._to_store:
            summary.find_left_out(batch)
        if (batch or notes) and not self._dry_run:
            try:
                self._sink = self._sink or self._open_sink()
                over_limit = self._sink.write([*notes, *batch])
                self._memory.note_clusters(summary.context)
            except Exception as error:
                raise SinkFault(error) from None
        self._note_written(len(batch), over_limit)

    def _note_written(self, size: int, over_limit: list[Reject]) -> None:
        self.summaries[-1].events -= len(over_limit)
        self.summaries[-1].add(over_limit)
        self._advance(size)

    def _open_sink(self) -> Sink:
        sink = self._exits.enter_context(open_sink(self._settings, journal_as="import"))
        if self._to_store:
            self._memory.open()
        return sink


def _before_last_id(batch: Sequence[Item]) -> int:
    """Where to cut, so that the last job's few events stay together and the next batch need not wait for this one."""
    ids = [None if isinstance(item, Reject) else item.id for item in batch[-_KEPT_TOGETHER:]]
    kept = next((count for count, id in enumerate(reversed(ids)) if id != ids[-1]), 0)
    return len(batch) - kept * (ids[-1] is not None)


def _note_refusal(context: Context, group: Sequence[Source], reason: str) -> None:
    """Names the line at which reading stopped, where one source was in the middle."""
    begun = [source for source in group if source._line_number > 1]
    if len(begun) == 1:
        reason = f"{f'in {begun[0].name}, ' * (len(group) > 1)}near line {begun[0]._line_number}: {reason}"
    names = ", ".join(source.name for source in group[:5]) + " and the rest" * (len(group) > 5)
    context.refusals.append((names, reason))
