"""How far each partition has been stored, and which records Kafka removed before that.

The store keeps this as well as Kafka, which forgets an idle group's offsets after 7 days and our records after 30.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

from lifecycle._base.settings import Settings
from lifecycle._base.sql import read_sql
from lifecycle._kafka.topic import extents, set_offsets
from lifecycle._wire.rejects import Reject

if TYPE_CHECKING:
    from lifecycle._store import Store


class Positions:
    """A position is the offset of the next record to read."""

    def __init__(self, store: Store, settings: Settings, group: str) -> None:
        self._store, self._settings, self._group = store, settings, group
        self._key: dict[str, str] = {}
        self._saved: dict[int, int] = {}

    def resume(self, topic_id: str | None) -> tuple[dict[int, int], list[Reject]]:
        """Where reading goes on in each partition, and what was lost before that. Restores expired offsets."""
        # A topic that is deleted and made again has the same name, but another id and other offsets.
        self._key = {"topic_id": topic_id or f"{self._settings.kafka} {self._settings.topic}", "group_id": self._group}
        stored = self._load()
        reached, resumed, expired = {}, {}, {}
        for partition, first, committed, *_ in extents(self._settings, self._group):
            # A partition that was added to a topic that we know began at 0.
            position = stored.get(partition, 0 if stored else None)
            reached[partition] = max((each for each in (committed, position) if each is not None), default=first)
            resumed[partition] = max(reached[partition], first)
            if committed is None and partition in stored:
                expired[partition] = resumed[partition]
        # Without an id the topic may be a new one, so it is read from its start.
        if expired and topic_id:
            set_offsets(self._settings, self._group, expired)
        self._saved = stored
        self.save(reached)
        return resumed, [reject for each in reached for reject in self._reject(each, reached[each], resumed[each])]

    def lost(self, partition: int, start: int, stop: int) -> list[Reject]:
        """For offsets that Kafka has removed and this member never saw. Another member may have stored them."""
        return self._reject(partition, max(start, self._load().get(partition, 0)), stop)

    def unsaved(self, positions: dict[int, int]) -> dict[int, int]:
        return {partition: offset for partition, offset in positions.items() if offset > self._saved.get(partition, -1)}

    def save(self, positions: dict[int, int]) -> None:
        moved = self.unsaved(positions)
        rows = [(*self._key.values(), *position) for position in moved.items()]
        self._store.insert("_kafka_positions", (*self._key, "partition", "offset"), rows)
        self._saved |= moved

    def place(self, partition: int) -> str:
        return f"Kafka topic {self._settings.topic}, partition {partition}"

    def _load(self) -> dict[int, int]:
        rows = self._store.query(read_sql("lifecycle.queries", "internal/kafka_positions.sql"), self._key).rows
        return {row["partition"]: row["position"] for row in rows}

    def _reject(self, partition: int, start: int, stop: int) -> list[Reject]:
        origin = f"{self.place(partition)}, offsets {start} to {stop - 1}"
        return [Reject(b"", origin, "Kafka removed these records before they were read")] if start < stop else []
