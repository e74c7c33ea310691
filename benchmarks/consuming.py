"""Events a second from Kafka into all tables, beside a loop that only reads and parses them."""

import functools
import itertools
import json
import sys
import time

from kafka import KafkaConsumer, KafkaProducer

from benchmarks.measuring import LIFECYCLE, at_least, at_most, in_turns, run, shown

_topics = itertools.count()


def _topic(lab, lines, packed=True):
    from lifecycle._base.settings import load_settings
    from lifecycle._kafka.producer import Producer
    from lifecycle._kafka.topic import ensure_topic

    settings = {"kafka": lab.kafka.bootstrap, "topic": f"events-{next(_topics)}"}
    ensure_topic(load_settings(**settings))
    if packed:
        producer = Producer(load_settings(**settings))
        producer.send(lines, "the benchmark")
        producer.close()
    else:
        with KafkaProducer(bootstrap_servers=settings["kafka"], batch_size=2**18, linger_ms=50) as plain:
            for line in lines.splitlines():
                plain.send(settings["topic"], line)
    return settings


def _consume(lab, store_settings, topic, count):
    """The whole process, its start and its joining of the group included."""
    store = lab.store(store_settings)
    before = store.value("SELECT count() FROM events")
    cost = run([*LIFECYCLE, "consume", "--once"], **store_settings, **topic)
    if store.value("SELECT count() FROM events") != before + count:
        raise RuntimeError("the consumer did not store every event")
    return cost


def against_a_bare_loop(lab):
    from benchmarks import fleet

    lines = fleet.event_lines(lab.store(lab.settings()), 0, lab.scaled(200_000))
    count = lines.count(b"\n")
    single, packed = _topic(lab, lines, packed=False), _topic(lab, lines)
    bare, ours, ours_single = in_turns(
        3,
        lambda: run([sys.executable, "-m", __name__, single["kafka"], single["topic"], count]),
        lambda: _consume(lab, lab.settings(), packed, count),
        lambda: _consume(lab, lab.settings(), single, count),
    )
    compare = functools.partial(at_least, baseline=count / bare.seconds, form="{:,.0f}/s")
    yield compare(
        "Events from Kafka into all tables, against a bare loop", count / ours.seconds, limit=1.5, known_miss=1
    )
    yield compare("The same where producers send one event a record", count / ours_single.seconds, limit=0.7)
    what = "CPU an event of the consumer's process, against the bare loop's"
    yield shown(what, ours.cpu_s / count * 1e6, bare.cpu_s / count * 1e6, "{:.1f} µs")


def against_a_smaller_store(lab):
    from benchmarks import fleet

    jobs = lab.scaled(100_000)
    stores = [lab.settings(lab.small), lab.settings(lab.large)]
    lines = fleet.event_lines(lab.store(stores[0]), 0, jobs)
    count, topic = lines.count(b"\n"), _topic(lab, lines)
    costs = []
    for settings in stores:
        costs.append(_consume(lab, settings, topic, count))
        fleet.settle(lab.store(settings))
    small, large = costs
    sizes = f"with {lab.large:,} jobs stored, against {lab.small:,}"
    yield at_least(f"Events into all tables {sizes}", count / large.seconds, count / small.seconds, 0.5, "{:,.0f}/s")
    memory = at_most(f"The consumer's peak memory {sizes}", large.peak_mib, small.peak_mib, 1.2, "{:,.0f} MiB")
    yield memory._replace(target="flat (≤ 1.2), < 1 GiB", holds=memory.holds and large.peak_mib < 1024)


if __name__ == "__main__":
    bootstrap, topic, wanted = sys.argv[1:]
    consumer = KafkaConsumer(
        topic, bootstrap_servers=bootstrap, group_id=f"bare-{time.time()}", auto_offset_reset="earliest"
    )
    for record in itertools.islice(consumer, int(wanted)):
        json.loads(record.value)
    consumer.close()
