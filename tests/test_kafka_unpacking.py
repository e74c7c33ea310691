import pytest
from kafka import KafkaAdminClient, KafkaProducer

from lifecycle._base.settings import load_settings
from lifecycle._pipeline.kafka_source import KafkaSource
from lifecycle._wire.rejects import Reject
from tests.support import event, eventually
from tests.test_kafka import consume
from tests.test_kafka import send as send_events

MIB = 2**20
pytestmark = pytest.mark.parametrize("compression", ["gzip", "snappy", "lz4", "zstd"])


def create(kafka, topic, configs):
    with KafkaAdminClient(bootstrap_servers=kafka.bootstrap) as admin:
        admin.create_topics({topic: {"num_partitions": 3, "configs": configs}})
        admin.wait_for_topics([topic])


def send(kafka, topic, compression, batches):
    create(kafka, topic, {"max.message.bytes": str(4 * MIB)})
    with KafkaProducer(
        bootstrap_servers=kafka.bootstrap,
        compression_type=compression,
        batch_size=64 * MIB,
        max_request_size=64 * MIB,
        linger_ms=30_000,
    ) as producer:
        for values in batches:
            futures = [producer.send(topic, value, partition=2) for value in values]
            producer.flush()
            for future in futures:
                future.get(30)


def line(name, blank_mib=0):
    return event(0, name, "queued").canonical() + b"\n" + b" " * (blank_mib * MIB)


def test_what_the_broker_compresses_is_read(use_kafka, kafka, embedded, compression):
    create(kafka, use_kafka, {"compression.type": compression})
    send_events([event(0, f"job-{number}", "queued") for number in range(1000)])
    assert consume(embedded) == (1000, 0)


def test_a_batch_that_unpacks_too_far_is_one_reject(use_kafka, kafka, embedded, cli, compression):
    send(kafka, use_kafka, compression, [[line("a")], [line("b", 16), line("c", 16)], [line("d", 31)], [line("e")]])
    assert "Stored 3 events and 1 reject" in cli("consume", "--once", status=1).stderr
    assert [row["id"] for row in embedded.query("SELECT id FROM attempts ORDER BY id").rows] == ["a", "d", "e"]
    (reject,) = embedded.query("SELECT origin, cause, length(bytes) AS kept FROM rejects").rows
    assert reject["origin"] == f"Kafka topic {use_kafka}, partition 2, offset 2, line 1"
    assert "batch of offsets 1 to 2 unpacks to over 32 MiB" in reject["cause"]
    assert 0 < reject["kept"] < MIB
    assert "Stored 0 events" in cli("consume", "--once").stderr


def test_a_fetch_that_unpacks_far_is_read_in_parts(use_kafka, kafka, embedded, compression):
    send(kafka, use_kafka, compression, [[line(str(number), 6)] for number in range(20)])
    source = KafkaSource(load_settings(), use_kafka, embedded)
    polls = []

    def all_read():
        polls.append(list(source.poll() or []))
        return sum(map(len, polls)) >= 20

    try:
        eventually(all_read)
    finally:
        source.rewind()
    items = [item for poll in polls for item in poll]
    assert not any(isinstance(item, Reject) for item in items)
    assert [item.entity[2] for item in items] == [str(number) for number in range(20)]
    assert max(map(len, polls)) <= 6
