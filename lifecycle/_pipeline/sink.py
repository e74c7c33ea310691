"""Where `import`, `watch` and the HTTP API put events: straight into Kafka where it is set, else into the store."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Protocol

from lifecycle._base.settings import Settings
from lifecycle._wire.lines import Item
from lifecycle._wire.rejects import Reject, to_line
from lifecycle.fold import _Fact

if TYPE_CHECKING:
    from lifecycle._kafka.producer import Producer
    from lifecycle._store import Store


class Sink(Protocol):
    name: str

    def write(self, items: Sequence[Item]) -> list[Reject]:
        """Durable on return. After Unavailable, the same sink takes the same items again.

        Returns the further rejects, if it knows of any: events that were valid but past one of the store's limits.
        """


class StoreSink:
    def __init__(self, store: Store) -> None:
        self._store = store
        self.name = store.name

    def write(self, items: Sequence[Item]) -> list[Reject]:
        return self._store.ingest(items).over_limit


class KafkaSink:
    def __init__(self, producer: Producer) -> None:
        self._producer = producer
        self.name = producer.name

    def write(self, items: Sequence[Item]) -> list[Reject]:
        if items:
            lines = (item.line if isinstance(item, _Fact) else to_line(item) for item in items)
            self._producer.send(b"\n".join(lines) + b"\n", f"a batch for {self.name}")
        return []


@contextlib.contextmanager
def open_sink(settings: Settings, journal_as: str = "") -> Iterator[Sink]:
    """`journal_as` names a command that does not send a batch again after it was killed."""
    if settings.kafka:
        from lifecycle._kafka.producer import Producer

        with contextlib.closing(Producer(settings)) as producer:
            yield KafkaSink(producer)
    else:
        from lifecycle._store import open_store
        from lifecycle._store.journal import JournalledWriter

        with open_store(settings, catch_up=False, to_write=True) as store:
            if journal_as:
                with contextlib.closing(JournalledWriter(store, journal_as)) as writer:
                    yield writer
            else:
                yield StoreSink(store)
