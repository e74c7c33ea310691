"""The topic: creating it, and how far a consumer group has read it."""

from __future__ import annotations

import contextlib
import uuid
from collections.abc import Iterator
from typing import Any, NamedTuple

from kafka import KafkaAdminClient, OffsetAndMetadata, OffsetSpec, TopicPartition
from kafka import errors as kafka_errors

from lifecycle._base.retry import retry
from lifecycle._base.settings import Settings

from .clients import make_client, translated

_COORDINATOR_WAIT_S = 20
_PARTITIONS = 6
_NO_ID = str(uuid.UUID(int=0))
# Retention goes by a record's timestamp, so that must not come from a writer whose clock may be years behind.
_CONFIGS = {"retention.ms": str(30 * 86_400_000), "message.timestamp.type": "LogAppendTime"}


class Extent(NamedTuple):
    """One partition's offsets. `committed` is None until the group has read from it."""

    partition: int
    first: int
    committed: int | None
    end: int

    @property
    def lag(self) -> int:
        return max(0, self.end - max(self.first, self.committed or 0))


def ensure_topic(settings: Settings) -> str | None:
    """Create the topic unless it exists, with the cluster's own replication factor.

    Returns its id, or None from a broker that gives topics none, as before Kafka 2.8.
    """
    with _admin(settings) as admin:
        if not (topic := _described(admin, settings.topic)).get("partitions"):
            options = {"num_partitions": _PARTITIONS, "configs": _CONFIGS}
            with contextlib.suppress(kafka_errors.TopicAlreadyExistsError):
                admin.create_topics({settings.topic: options})
            admin.wait_for_topics([settings.topic])
            topic = _described(admin, settings.topic)
    topic_id = str(topic.get("topic_id") or _NO_ID)
    return None if topic_id == _NO_ID else topic_id


def set_offsets(settings: Settings, group: str, offsets: dict[int, int]) -> None:
    """Kafka ignores this while the group has members."""
    with _admin(settings) as admin:
        wanted = {TopicPartition(settings.topic, each): OffsetAndMetadata(offsets[each], "", -1) for each in offsets}
        admin.alter_group_offsets(group, wanted)


def extents(settings: Settings, group: str) -> list[Extent]:
    with _admin(settings) as admin:
        return read_extents(admin, settings.topic, group)


def readable_ends(settings: Settings) -> dict[int, int]:
    """Where each partition ends, or where its first transaction that is still open begins."""
    with _admin(settings) as admin:
        partitions = [TopicPartition(settings.topic, number) for number in _partitions(admin, settings.topic)]
        ends = admin.list_partition_offsets(dict.fromkeys(partitions, OffsetSpec.LATEST), "read_committed")
    return {partition.partition: end.offset for partition, end in ends.items()}


def read_extents(admin: Any, topic: str, group: str) -> list[Extent]:
    partitions = [TopicPartition(topic, number) for number in _partitions(admin, topic)]
    if not partitions:
        return []
    committed = _committed(admin, group)
    firsts = admin.list_partition_offsets(dict.fromkeys(partitions, OffsetSpec.EARLIEST))
    ends = admin.list_partition_offsets(dict.fromkeys(partitions, OffsetSpec.LATEST))
    return [Extent(p.partition, firsts[p].offset, committed.get(p), ends[p].offset) for p in partitions]


def open_admin(settings: Settings) -> Any:
    """Call it, and use the client, under `translated`."""
    return make_client(KafkaAdminClient, settings, request_timeout_ms=15_000)


def _committed(admin: Any, group: str) -> dict[Any, int]:
    """A broker that has just started needs a moment before it coordinates groups."""
    offsets = retry(
        lambda: admin.list_group_offsets(group)[group],
        when=lambda error: isinstance(error, kafka_errors.BrokerResponseError) and error.retriable,
        within_s=_COORDINATOR_WAIT_S,
        first_s=0.2,
        longest_s=1,
    )
    return {partition: found.offset for partition, found in offsets.items() if found.offset >= 0}


def _partitions(admin: Any, topic: str) -> list[int]:
    return sorted(partition["partition_index"] for partition in _described(admin, topic).get("partitions", ()))


def _described(admin: Any, topic: str) -> dict[str, Any]:
    # Asking for all topics, since asking for one by name may make the broker create it with its own defaults.
    return next((entry for entry in admin.describe_topics() if entry["name"] == topic), {})


@contextlib.contextmanager
def _admin(settings: Settings) -> Iterator[Any]:
    with translated(settings), open_admin(settings) as admin:
        yield admin
