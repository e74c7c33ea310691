"""The consumer. It holds no state: poll, validate, store, fold, commit."""

from __future__ import annotations

import logging
import threading
import time
from collections.abc import Callable, Iterator
from itertools import chain
from typing import TYPE_CHECKING

from lifecycle._base.errors import Unavailable
from lifecycle._base.retry import Outage, clock
from lifecycle._base.settings import Settings
from lifecycle._base.text import count
from lifecycle._store import Ingested, Store, fold_log
from lifecycle._store.database import SQL
from lifecycle._wire.lines import Item

if TYPE_CHECKING:
    from lifecycle._kafka.topic import Extent

    from .kafka_source import KafkaSource

logger = logging.getLogger("lifecycle")

_LOG_POLL_S = 0.25
_STALLED_S = 90.0
_COMMIT_EVERY_S = 5.0


def group_of(store: Store, settings: Settings) -> str:
    """Consumers share the work only if they fill the same store. Two stores in one group would each miss events."""
    return str(settings.kafka_options.get("group_id") or f"lifecycle-{store.value(SQL['identity'])}")


def _with_backlog(batch: Iterator[Item], source: KafkaSource, stop: threading.Event | None) -> Iterator[Iterator[Item]]:
    """While more is waiting, the next poll joins the batch, so that it is parsed while the store writes the last."""
    deadline = time.monotonic() + _COMMIT_EVERY_S
    yield batch
    while source.lag and time.monotonic() < deadline and not (stop and stop.is_set()) and (more := source.poll()):
        yield more


class Consumer:
    """Takes in the local log's files that are bound to the store, and the topic if Kafka is set."""

    def __init__(self, store: Store, settings: Settings, advance: Callable[[int], None] = lambda _: None) -> None:
        self._store, self._settings, self._advance = store, settings, advance
        self.source: KafkaSource | None = None
        if settings.kafka:
            from .kafka_source import KafkaSource

            self.source = KafkaSource(settings, group_of(store, settings), store)
        self.events = self.rejects = 0
        self.stored_at: float | None = None
        self.healthy = True

    def step(self, stop: threading.Event | None = None) -> bool:
        """One batch from each source. Returns whether there was any. Nothing is acknowledged before it is stored."""
        busy = fold_log(self._store, self._settings, self._count) > 0
        if self.source is not None and (batch := self.source.poll()) is not None:
            try:
                self._count(self._store.ingest(chain.from_iterable(_with_backlog(batch, self.source, stop))))
            except BaseException:
                self.source.rewind()
                raise
            self.source.commit()
            return True
        return busy

    def run(self, stop: threading.Event) -> None:
        """Until `stop`, through any outage. The batch in hand is finished first."""
        outage = Outage("nothing is acknowledged until it is stored")
        while not stop.is_set():
            self.healthy = outage.attempt(lambda: self.step(stop))
            clock.wait(outage.pause_s or (0 if self.source else _LOG_POLL_S), stop)

    def catch_up(self, stop: threading.Event) -> None:
        """Until the group has stored all that the topic holds now. Raises at the first failure."""
        if self.source is None:
            self.step()
            return
        from lifecycle._kafka.topic import extents, readable_ends

        self.source.connect()
        ends = readable_ends(self._settings)
        left, moved_at = -1, time.monotonic()
        while not stop.is_set():
            if self.step(stop) and self.source.lag:
                continue
            # A position can move without a record, past those that Kafka has removed.
            self.source.commit()
            now = extents(self._settings, self.source.group)
            before, left = left, sum(extent._replace(end=ends.get(extent.partition, 0)).lag for extent in now)
            if not left:
                if held := self._held_back(now):
                    logger.warning("a producer's open transaction holds back %s", count(held, "record"))
                return
            if left != before:
                moved_at = time.monotonic()
            elif time.monotonic() - moved_at > _STALLED_S:
                raise Unavailable(f"{left:,} records of {self.source.name} stay unread: is another consumer stuck?")

    def close(self) -> None:
        if self.source is not None:
            self.source.rewind()

    def _held_back(self, extents: list[Extent]) -> int:
        from lifecycle._kafka.topic import readable_ends

        if not any(extent.lag for extent in extents):
            return 0
        readable = readable_ends(self._settings)
        return sum(max(0, extent.end - readable.get(extent.partition, extent.end)) for extent in extents)

    def _count(self, stored: Ingested) -> None:
        self.events += stored.events
        self.rejects += stored.rejects
        self.stored_at = time.time()
        self._advance(stored.events)
