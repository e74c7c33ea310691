"""`lifecycle import`: from sources, through their collectors, to the sink, a batch at a time."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, closing
from datetime import datetime, timedelta
from typing import Self

from lifecycle._base.settings import Settings
from lifecycle._pipeline.sink import Sink, open_sink
from lifecycle._wire.rejects import Reject, oversized
from lifecycle.events import Event, InvalidEvent

from . import registry as _registry
from .collector import Collector
from .context import Context
from .memory import Memory
from .records import Refused
from .registry import CollectorFault
from .source import Source
from .summary import Summary

BATCH_ITEMS = 20_000
BATCH_BYTES = 32 * 2**20
_MICROSECOND = timedelta(microseconds=1)


def _rough_size_bytes(item: Event | Reject) -> int:
    """Only the fields that can be large."""
    if isinstance(item, Reject):
        return len(item.data)
    size = len(item.reason or "") + len(item.url or "")
    if item.attrs:
        size += sum(map(len, item.attrs)) + sum(map(len, item.attrs.values()))
    return size + sum(map(len, item.needs)) + 50 * len(item.needs) if item.needs else size


def sort_out(
    paths: Sequence[str], collectors: Mapping[str, Collector], fallback: Collector | None
) -> tuple[dict[str, list[Source]], list[tuple[str, str]]]:
    """The sources by format, and the name and reason of each that has none. `fallback` gets what none recognises."""
    by_format: dict[str, list[Source]] = {}
    refusals = []
    for source in map(Source, dict.fromkeys(paths)):
        try:
            _registry.check_usable(source)
            collector = _registry.recognise(source, collectors) or fallback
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
        f"its format was not recognised (it begins {source.head.lstrip()[:60]!r}). Name it, and hear what is missing: "
        f"lifecycle import FORMAT FILE, with one of {', '.join(collectors)}"
    )


class Importer:
    """One command's import. The sink is opened at the first batch, so a refused file creates no store."""

    def __init__(self, settings: Settings, *, dry_run: bool, slots: Mapping[str, int]) -> None:
        self.summaries: list[Summary] = []
        self._settings, self._dry_run, self._slots = settings, dry_run, slots
        self._exits = ExitStack()
        self._memory = self._exits.enter_context(closing(Memory(settings)))
        self._sink: Sink | None = None
        self._batch: list[Event | Reject] = []
        self._batch_bytes = 0
        self._advance: Callable[[int], None] = lambda _: None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._exits.close()

    @property
    def destination(self) -> str | None:
        """None for a dry run."""
        if self._dry_run:
            return None
        return self._sink.name if self._sink else "Kafka" if self._settings.kafka else "the store"

    def unmatched_pools(self) -> list[str]:
        """Those of `--slots` that no event named."""
        seen = {pool for summary in self.summaries for _, pool in summary.pool_starts}
        return [pool for pool in self._slots if pool not in seen]

    def run(
        self, collector: Collector, context: Context, sources: Sequence[Source], advance: Callable[[int], None]
    ) -> None:
        """A source that fails is noted in the context, and the others carry on. A sink that fails raises."""
        self.summaries.append(Summary(collector, context, [source.name for source in sources]))
        self._advance = advance
        self._memory.serve(context)
        context._on_reject = self._add
        for source in sources:
            context._adopt(source)
            if not source.head and not source.is_folder:
                context.remark(f"{source.name} is empty.")
        for group in [sources] if collector.together else [[source] for source in sources]:
            try:
                with _registry.faults_named(collector.name):
                    for item in collector.read(group, context):
                        self._add(item)
            except (Refused, CollectorFault) as refusal:
                _note_refusal(context, group, str(refusal))
            except _SinkFault as fault:
                raise fault.error from None
        try:
            self._flush()
            self._state_slots()
        except _SinkFault as fault:
            raise fault.error from None

    def _add(self, item: Event | Reject) -> None:
        if not isinstance(item, Event | Reject):
            raise TypeError(f"it gave a {type(item).__name__}, not an Event or a Reject")
        if self._slots and isinstance(item, Event) and self._overruled(item):
            return
        size_bytes = _rough_size_bytes(item)
        if size_bytes > 100_000 and isinstance(item, Event):
            try:
                item.canonical()
            except InvalidEvent as error:
                item = oversized(item, error)
        self._batch.append(item)
        self._batch_bytes += size_bytes
        if len(self._batch) >= BATCH_ITEMS or self._batch_bytes >= BATCH_BYTES:
            self._flush()

    def _overruled(self, event: Event) -> bool:
        """Notes when each pool of `--slots` begins. The size that the user states replaces the source's."""
        pool = event.id if event.kind == "pool" else event.pool
        if pool not in self._slots or pool is None:
            return False
        starts = self.summaries[-1].pool_starts
        starts[event.system, pool] = min(event.time, starts.get((event.system, pool), event.time))
        return event.kind == "pool" and event.note == "max_slots"

    def _state_slots(self) -> None:
        summary = self.summaries[-1]
        for (system, pool), time in summary.pool_starts.items():
            self._batch.append(self._size_note(system, pool, time))
            summary.context.remark(f"The pool {pool} has {self._slots[pool]:,} slots, from its first event on.")
        self._flush()

    def _size_note(self, system: str, pool: str, time: datetime) -> Event:
        """The nth correction of a size is stamped n microseconds later, so that it is the one in force."""
        notes = [event for event in self._memory.events(system, "pool", [pool]) if event.note == "max_slots"]
        sizes = [(note.seq, note.value) for note in notes if (note.time - time) / _MICROSECOND == note.seq]
        seq, value = max(sizes, default=(0, self._slots[pool]))
        seq += value != self._slots[pool]
        time += seq * _MICROSECOND
        return Event(system=system, kind="pool", id=pool, time=time, note="max_slots", value=self._slots[pool], seq=seq)

    def _flush(self) -> None:
        batch, self._batch, self._batch_bytes = self._batch, [], 0
        summary = self.summaries[-1]
        turned_away: list[Reject] = []
        if batch and not self._dry_run:
            try:
                self._sink = self._sink or self._exits.enter_context(open_sink(self._settings))
                turned_away = self._sink.write(batch)
                self._memory.note_clusters(summary.context)
            except Exception as error:
                raise _SinkFault(error) from None
        summary.add_events([item for item in batch if isinstance(item, Event)])
        summary.events -= len(turned_away)
        for reject in [item for item in batch if isinstance(item, Reject)] + turned_away:
            summary.add_reject(reject)
        self._advance(len(batch))


class _SinkFault(BaseException):
    """Carries the sink's error past a collector on the stack, which must neither catch it nor be blamed for it."""

    def __init__(self, error: Exception) -> None:
        self.error = error


def _note_refusal(context: Context, group: Sequence[Source], reason: str) -> None:
    """Names the line at which reading stopped, where one source was in the middle."""
    begun = [source for source in group if source._line_number > 1]
    if len(begun) == 1:
        reason = f"near line {begun[0]._line_number}: {reason}"
    if len(group) == 1:
        context.refuse(group[0], reason)
    else:
        names = [source.name for source in group]
        place = f"in {begun[0].name}, " if len(begun) == 1 else ""
        context.refusals.append((", ".join(names[:5]) + (" and the rest" if len(names) > 5 else ""), place + reason))
