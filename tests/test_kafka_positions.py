"""Records that Kafka removes, offsets that it forgets, and transactions. Deleting does at once what expiry does."""

import contextlib
import threading

import pytest
from kafka import KafkaAdminClient, KafkaProducer, TopicPartition

from lifecycle._base.settings import load_settings
from lifecycle._kafka.topic import ensure_topic, extents
from lifecycle._pipeline.consumer import Consumer, group_of
from tests.support import event, eventually
from tests.test_kafka import consume, ids


class Topic:
    def __init__(self, name, bootstrap, admin, store):
        self.name, self.bootstrap, self.admin = name, bootstrap, admin
        self.group = group_of(store, load_settings())

    def send(self, *names, partition=0, producer=None):
        with contextlib.nullcontext(producer) if producer else KafkaProducer(bootstrap_servers=self.bootstrap) as used:
            for name in names:
                used.send(self.name, event(0, name, "queued").canonical(), partition=partition).get(30)

    def remove_before(self, offset, partition=0):
        self.admin.delete_records({TopicPartition(self.name, partition): offset})

    def forget_offsets(self):
        def forgotten():
            self.admin.delete_groups([self.group])
            return all(extent.committed is None for extent in extents(load_settings(), self.group))

        eventually(forgotten)

    def lag(self):
        return sum(extent.lag for extent in extents(load_settings(), self.group))


@pytest.fixture
def topic(use_kafka, kafka, embedded):
    ensure_topic(load_settings())
    with KafkaAdminClient(bootstrap_servers=kafka.bootstrap) as admin:
        yield Topic(use_kafka, kafka.bootstrap, admin, embedded)


@pytest.fixture
def transactional(topic):
    with KafkaProducer(bootstrap_servers=topic.bootstrap, transactional_id=topic.name) as producer:
        producer.init_transactions()
        yield producer


def losses(store):
    rows = store.query("SELECT origin, cause FROM rejects ORDER BY origin").rows
    assert {row["cause"] for row in rows} <= {"Kafka removed these records before they were read"}
    return [row["origin"].partition(", ")[2] for row in rows]


@pytest.mark.parametrize("offsets_expire", [False, True])
def test_records_removed_in_an_outage_are_a_reject_once(topic, embedded, offsets_expire):
    topic.send("read")
    assert consume(embedded) == (1, 0)
    topic.send("removed", "kept")
    topic.send("in a partition", "that was empty", partition=3)
    topic.remove_before(2)
    topic.remove_before(2, partition=3)
    if offsets_expire:
        topic.forget_offsets()
    assert consume(embedded) == (1, 2)
    assert ids(embedded) == ["kept", "read"]
    assert losses(embedded) == ["partition 0, offsets 1 to 1", "partition 3, offsets 0 to 1"]
    assert consume(embedded) == (0, 0)


def test_after_its_offsets_expire_a_group_goes_on_where_it_was(topic, embedded, monkeypatch):
    topic.send("a", "b")
    consume(embedded)
    topic.send("c")
    topic.remove_before(1)
    topic.forget_offsets()
    assert consume(embedded) == (1, 0)
    monkeypatch.setenv("LIFECYCLE_KAFKA_OPTIONS", f'{{"group_id": "{topic.name}"}}')
    assert consume(embedded) == (2, 0), "another group reads all that is left, and has lost nothing"


def test_a_topic_that_is_made_again_is_read_from_its_start(topic, embedded):
    topic.send("old")
    consume(embedded)
    topic.admin.delete_topics([topic.name])
    eventually(lambda: topic.name not in topic.admin.list_topics())
    ensure_topic(load_settings())
    topic.forget_offsets()
    topic.send("new", "newer")
    assert consume(embedded) == (2, 0)


def test_records_removed_ahead_of_a_running_consumer_are_a_reject(topic, embedded):
    topic.send("read")
    with contextlib.closing(Consumer(embedded, load_settings())) as consumer:
        consumer.catch_up(threading.Event())
        client, partition = consumer.source._consumer, TopicPartition(topic.name, 0)
        client.pause(partition)
        # Ends the fetch that was under way.
        consumer.step()
        topic.send("removed", "too", "kept")
        topic.remove_before(3)
        client.resume(partition)
        consumer.catch_up(threading.Event())
    assert (ids(embedded), losses(embedded)) == (["kept", "read"], ["partition 0, offsets 1 to 2"])


def test_only_committed_transactions_are_stored(topic, transactional, embedded, caplog):
    for name, end in (("a", "commit"), ("aborted", "abort"), ("b", "commit")):
        transactional.begin_transaction()
        topic.send(name, producer=transactional)
        getattr(transactional, f"{end}_transaction")()
    transactional.begin_transaction()
    topic.send("aborted later", producer=transactional)
    assert consume(embedded) == (2, 0)
    assert "a producer's open transaction holds back 1 record" in caplog.messages

    transactional.abort_transaction()
    with contextlib.closing(Consumer(embedded, load_settings())) as daemon:
        eventually(lambda: (daemon.step(), topic.lag())[1] == 0 and extents(load_settings(), topic.group)[0].end == 8)
    # The markers that end transactions have offsets too, and are no loss.
    topic.remove_before(8)
    topic.forget_offsets()
    assert consume(embedded) == (0, 0)
    assert (ids(embedded), losses(embedded)) == (["a", "b"], [])
