"""The write path: insert the events, read the histories that they touch, fold, write the attempts."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Collection, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, nullcontext
from itertools import chain, islice
from operator import itemgetter
from typing import NamedTuple

from lifecycle._base.errors import LifecycleError
from lifecycle._wire.lines import Item
from lifecycle._wire.rejects import Reject, bounded, oversized
from lifecycle.events import Event, InvalidEvent
from lifecycle.fold import _Fact

from . import checkpoints, limits
from .batches import Batches, without_history
from .connection import Connection
from .database import Database
from .histories import Entity, Facts, read_histories, read_lines, whole_histories
from .rows import ATTEMPT_COLUMNS, attempt_rows
from .seams import Cut

_SLICE_ITEMS = 40_000
_SLICE_BYTES = 16 * 2**20
# No two rows of one insert share a key, so ClickHouse need not look for such.
_ALL_DISTINCT = {"optimize_on_insert": 0}


class Ingested(NamedTuple):
    events: int
    """Whether or not they were stored before."""
    rejects: int
    over_limit: list[Reject]
    """The rejects that came as events, but were past a limit."""


class _Slice:
    """Part of a batch, sorted as it is read, so that each event can be freed at once."""

    def __init__(self, items: Iterator[Item]) -> None:
        self.facts: Facts = {}
        self.pool_notes: set[bytes] = set()
        self.rejects: list[Reject] = []
        self.oversized: list[Reject] = []
        facts, size, size_bytes = self.facts, 0, 0
        for item in islice(items, _SLICE_ITEMS):
            size += 1
            if type(item) is _Fact:
                entity = item.system, item.kind, item.id
                if (history := facts.get(entity)) is None:
                    facts[entity] = {item.line: item}
                else:
                    history[item.line] = item
                size_bytes += len(item.line)
            else:
                size_bytes += self._add(item)
            if size_bytes > _SLICE_BYTES:
                break
        self.size, self.is_full = size, size == _SLICE_ITEMS or size_bytes > _SLICE_BYTES

    def _add(self, item: Event | Reject) -> int:
        """Returns its size in bytes."""
        if isinstance(item, Reject):
            self.rejects.append(item)
            return len(item.data)
        try:
            line = item.canonical()
        except InvalidEvent as error:
            self.oversized.append(oversized(item, error))
            return len(self.oversized[-1].data)
        if item.kind == "pool":
            self.pool_notes.add(line)
        else:
            fact = _Fact.of(item, line)
            self.facts.setdefault(fact.entity, {})[line] = fact
        return len(line)


class _Inserted(NamedTuple):
    counts: Ingested
    facts: Facts
    stored: Iterator[bytes]
    """All lines of those entities, as read after the insert."""
    whole: Facts
    """The other entities of the slice: those that have no events outside it."""


class _Folded(NamedTuple):
    entities: int
    rows: list[bytes]
    large: list[Entity]
    cuts: list[Cut]


class Store(Database):
    def __init__(self, connection: Connection) -> None:
        super().__init__(connection)
        # The copies that `time_limited` makes share these.
        self._batches = Batches()
        self.caveats: dict[str, LifecycleError] = {}
        """What is wrong with the answers, as sentences, each with the error that stops it from being put right."""
        self.forgotten: set[str] = set()
        """The systems whose removal was finished on opening."""
        self.before_writing: list[Callable[[], None]] = []
        """Earlier work that must be finished first: an unfinished `forget` would take new events with it."""
        self.around_writing: Callable[[], AbstractContextManager[None]] = nullcontext
        """Must enclose reading events and writing their rows, in case a `prune` comes between the two."""

    def ingest(self, items: Iterable[Item]) -> Ingested:
        """Store one batch and fold what it touches. All is on disk on return; after a failure, send it again.

        Writers need no lock. Each reads after its own insert, so the last to insert sees every event of an entity,
        and its rows carry the highest version.
        """
        for finish in self.before_writing.copy():
            finish()
        with self.around_writing():
            return self._ingest(items)

    def _ingest(self, items: Iterable[Item]) -> Ingested:
        stream = iter(items)
        part = _Slice(stream)
        if not part.is_full:
            counts, facts, stored, whole = self._insert(part)
            self._write(self._fold(facts, stored, whole))
            return counts
        # Two threads wait for ClickHouse while this one parses and folds. Sharing that work out would only slow it.
        inserts: deque[Future[_Inserted]] = deque()
        writes: list[Future[None]] = []
        totals: list[Ingested] = []
        with ThreadPoolExecutor(2) as waiters:
            while part.size or inserts:
                if part.size:
                    inserts.append(waiters.submit(self._insert, part))
                if len(inserts) > 1 or not part.size:
                    counts, facts, stored, whole = inserts.popleft().result()
                    totals.append(counts)
                    writes.append(waiters.submit(self._write, self._fold(facts, stored, whole)))
                part = _Slice(stream)
        for write in writes:
            write.result()
        events, rejects, over_limit = zip(*totals, strict=True)
        return Ingested(sum(events), sum(rejects), list(chain(*over_limit)))

    def refold(self, entities: Collection[Entity]) -> int:
        """Fold these entities from their stored events. Returns how many of them have any."""
        folded = self._fold({entity: {} for entity in entities}, read_lines(self, entities), {})
        self._write(folded)
        return folded.entities

    def histories(self, entities: Iterable[Entity]) -> Iterator[tuple[Entity, list[Event]]]:
        """The distinct events, by time, of each (system, kind, id) that has any."""
        return read_histories(self, set(entities))

    def _insert(self, part: _Slice) -> _Inserted:
        over_limit = part.oversized + (limits.remove_excess(self, part.facts) if part.facts else [])
        # ClickHouse takes a third longer over rows that are far from its order.
        by_id = map(part.facts.__getitem__, sorted(part.facts, key=itemgetter(2)))
        lines = [*chain.from_iterable(by_id), *part.pool_notes]
        self._insert_rejects(part.rejects + over_limit)
        batch = self._batches.begin(part.facts)
        if lines:
            end = b"\t%d" % batch.number
            rows = (end + b"\n").join([*lines[:-1], lines[-1] + end])
            self.insert_lines("_events", ["line", "batch"], [rows], "TabSeparatedRaw", **_ALL_DISTINCT)
        counts = Ingested(len(lines), len(part.rejects) + len(over_limit), over_limit)
        whole = {entity: part.facts.pop(entity) for entity in without_history(self, batch)}
        checkpoints.fold_tails(self, part.facts)
        return _Inserted(counts, part.facts, read_lines(self, part.facts), whole)

    def _fold(self, inserted: Facts, stored: Iterable[bytes], whole: Facts) -> _Folded:
        entities, rows, large, cuts = 0, [], [], []
        for entity, facts in chain(whole_histories(self, inserted, stored), whole.items()):
            entities += 1
            rows += attempt_rows(facts.values())
            if limits.is_large(entity[1], facts):
                large.append(entity)
            if len(facts) >= checkpoints.MIN_EVENTS:
                cuts += checkpoints.first_cuts(entity[1], facts.values())
        return _Folded(entities, rows, large, cuts)

    def _write(self, folded: _Folded) -> None:
        self.insert_lines("_attempts_by_day", ATTEMPT_COLUMNS, folded.rows, "JSONCompactEachRow", **_ALL_DISTINCT)
        limits.mark_large(self, folded.large)
        checkpoints.save(self, folded.cuts)

    def _insert_rejects(self, rejects: list[Reject]) -> None:
        # Not as JSON, since a reject's bytes need not be text.
        rows = [
            b"\t".join(
                map(_escaped, (reject.system.encode(), reject.origin.encode(), reject.cause.encode(), reject.data))
            )
            for reject in map(bounded, rejects)
        ]
        self.insert_lines("_rejects", ("system", "origin", "cause", "bytes"), rows, "TabSeparated")


def _escaped(field: bytes) -> bytes:
    return field.replace(b"\\", b"\\\\").replace(b"\t", b"\\t").replace(b"\n", b"\\n").replace(b"\r", b"\\r")
