"""Reading the topic as a member of a consumer group."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from kafka import KafkaConsumer
from kafka import errors as kafka_errors

from lifecycle._base.settings import Settings
from lifecycle._kafka.clients import check_options, describe, make_client, translated
from lifecycle._kafka.topic import ensure_topic
from lifecycle._wire.lines import fact_of
from lifecycle._wire.rejects import Reject, from_line
from lifecycle.events import Event
from lifecycle.fold import _Fact

from .kafka_positions import Positions
from .kafka_runs import MOST_RECORDS, Run, run_of
from .kafka_unpacking import limit_unpacking

if TYPE_CHECKING:
    from lifecycle._store import Store

# ClickHouse wants few and large inserts, so a batch gathers for a moment, and for longer while there is a backlog.
_GATHER_S = 0.3
_LONGEST_GATHER_S = 3.0
_BATCH_BYTES = 16 * 2**20
_BATCH_LINES = 100_000
_FETCH_BYTES = 8 * 2**20
# Partitions are read side by side. A job's events in several of them then tend to meet in one batch, and one fold.
_PARTITION_BYTES = 2**20


class KafkaSource:
    """Connects on first use. After any failure, its own or `rewind`, it starts again from the last commit."""

    def __init__(self, settings: Settings, group: str, store: Store) -> None:
        check_options(settings)
        limit_unpacking()
        self._settings = settings
        self._positions = Positions(store, settings, group)
        self._consumer: Any = None
        self._lost: list[Reject] = []
        self._read_to: dict[int, int] = {}
        self.group = group
        self.name = describe(settings)
        self.lag = 0
        """Records of this member's partitions that the last poll left unread."""

    def connect(self) -> None:
        if self._consumer is not None:
            return
        self._read_to, self._lost = self._positions.resume(ensure_topic(self._settings))
        with translated(self._settings):
            self._consumer = make_client(
                KafkaConsumer,
                self._settings,
                group_id=self.group,
                enable_auto_commit=False,
                auto_offset_reset="earliest",
                isolation_level="read_committed",
                allow_auto_create_topics=False,
                fetch_max_bytes=_FETCH_BYTES,
                max_partition_fetch_bytes=_PARTITION_BYTES,
                fetch_max_wait_ms=200,
                max_poll_records=_BATCH_LINES // MOST_RECORDS,
                # A killed member's partitions wait this long for a new owner.
                session_timeout_ms=10_000,
                heartbeat_interval_ms=1000,
                metrics_enabled=False,
            )
            self._consumer.subscribe([self._settings.topic])

    def poll(self) -> Iterator[Event | _Fact | Reject] | None:
        """The next batch, parsed as it is read; or None if nothing came for a moment."""
        self.connect()
        records: list[tuple[int, Run]] = []
        skipped: list[tuple[Any, int, int]] = []
        size_bytes = lines = 0
        started = time.monotonic()
        with self._guarded():
            while size_bytes < _BATCH_BYTES and lines < _BATCH_LINES:
                for partition, fetched in self._consumer.poll(timeout_ms=100).items():
                    for run in map(run_of, fetched):
                        records.append((partition.partition, run))
                        values = b"\n".join(run.values)
                        size_bytes, lines = size_bytes + len(values), lines + values.count(b"\n") + 1
                    skipped += self._advance(partition, run_of(fetched[0]).offsets[0], fetched[-1].offset + 1)
                # A position also moves without a record: past a transaction's marker, or what was aborted or removed.
                for partition, position in self._consumer._subscription.all_consumed_offsets().items():
                    skipped += self._advance(partition, position.offset, position.offset)
                self._keep_joining()
                self.lag = self._measure_lag()
                if time.monotonic() - started > (_LONGEST_GATHER_S if self.lag and records else _GATHER_S):
                    break
            lost, self._lost = self._lost + self._removed(skipped), []
        return self._items(records, lost) if records or lost or self._positions.unsaved(self._read_to) else None

    def commit(self) -> None:
        """Say that all polled so far is stored. If the group has moved on meanwhile, those records only come again."""
        with self._guarded(), contextlib.suppress(*_GROUP_MOVED_ON):
            self._positions.save(self._read_to)
            self._consumer.commit(timeout_ms=15_000)

    def rewind(self) -> None:
        """Leave the group without committing."""
        consumer, self._consumer = self._consumer, None
        if consumer is not None:
            with contextlib.suppress(Exception), translated(self._settings):
                consumer.close(autocommit=False, timeout_ms=3000)

    @contextlib.contextmanager
    def _guarded(self) -> Iterator[None]:
        try:
            with translated(self._settings):
                yield
        except BaseException:
            self.rewind()
            raise

    def _advance(self, partition: Any, start: int, stop: int) -> list[tuple[Any, int, int]]:
        """Note that these offsets were read. Returns those that were skipped on the way to them, if any."""
        expected = self._read_to.get(partition.partition, 0)
        self._read_to[partition.partition] = stop
        return [(partition, expected, start)] if expected < start else []

    def _removed(self, skipped: list[tuple[Any, int, int]]) -> list[Reject]:
        """Kafka's retention can overtake a slow consumer, which then goes on from the oldest record with no error."""
        firsts = self._consumer.beginning_offsets(list({each[0] for each in skipped}), 15_000) if skipped else {}
        return [
            reject
            for partition, start, stop in skipped
            if start < firsts[partition]
            for reject in self._positions.lost(partition.partition, start, min(stop, firsts[partition]))
        ]

    def _keep_joining(self) -> None:
        """kafka-python forgets a rebalance that new metadata began and that outlasts one poll. The member would stay
        outside the group for ever, reading nothing and raising nothing."""
        with contextlib.suppress(AttributeError):
            coordinator = self._consumer._coordinator
            if coordinator.rejoining:
                coordinator.request_rejoin()

    def _measure_lag(self) -> int:
        lag = 0
        for partition in self._consumer.assignment():
            with contextlib.suppress(kafka_errors.IllegalStateError, KeyError):
                lag += max(0, (self._consumer.highwater(partition) or 0) - self._read_to[partition.partition])
        return lag

    def _items(self, records: list[tuple[int, Run]], lost: list[Reject]) -> Iterator[Event | _Fact | Reject]:
        yield from lost
        for partition, run in records:
            for offset, value in zip(*run, strict=True):
                number = 0
                for line in value.split(b"\n"):
                    number += 1  # noqa: SIM113
                    if line and (fact := fact_of(line)) is not None:
                        yield fact
                    elif line.strip():
                        item = from_line(line, "")
                        if isinstance(item, Reject) and not item.origin:
                            origin = f"{self._positions.place(partition)}, offset {offset}, line {number}"
                            item = Reject(item.data, origin, item.cause, item.system)
                        yield item


_GROUP_MOVED_ON = (kafka_errors.CommitFailedError, kafka_errors.RebalanceInProgressError)
