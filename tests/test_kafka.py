import contextlib
import json
import os
import socket
import subprocess
import sys
import threading
import time
from datetime import UTC, datetime

import pytest
from kafka import KafkaAdminClient, KafkaConsumer, KafkaProducer, TopicPartition

from lifecycle import Tracer
from lifecycle._base.errors import Unavailable
from lifecycle._base.settings import load_settings
from lifecycle._kafka.topic import ensure_topic, extents
from lifecycle._pipeline.consumer import Consumer, group_of
from lifecycle._pipeline.kafka_progress import GroupProgress
from lifecycle._pipeline.sink import open_sink
from lifecycle._pipeline.spans import Exporter
from lifecycle._store import open_store
from tests.servers import Kafka
from tests.servers.fixtures import skip_without_tools
from tests.spans.conftest import collector, hurry, job  # noqa: F401
from tests.support import at, event, eventually


def python(code, **options):
    code = "import os, sys\nfrom lifecycle import Tracer\ntracer = Tracer('ci')\n" + code
    return subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, timeout=120, **options)


def status(cli):
    return json.loads(cli("status", "--format", "json").stdout)


def ids(store):
    return [row["id"] for row in store.query("SELECT id FROM attempts ORDER BY id").rows]


def send(events):
    with open_sink(load_settings()) as sink:
        sink.write(events)


def consume(store):
    """As `consume --once`, in this process. Returns the numbers of events and of rejects."""
    with contextlib.closing(Consumer(store, load_settings())) as consumer:
        consumer.catch_up(threading.Event())
    return consumer.events, consumer.rejects


def test_a_process_ships_its_events_and_what_others_left(use_kafka, store, quick_cli):
    ensure_topic(load_settings())
    python("Tracer('ci', ship=False).job('left').queued()")
    assert status(quick_cli)["backlog_for"] == [f"topic {use_kafka}"]
    done = python("tracer.job('own').queued()")
    assert (done.returncode, done.stderr) == (0, "")
    assert (status(quick_cli)["backlog_bytes"], ids(store)) == (0, [])
    assert status(quick_cli)["lag_records"] > 0
    subprocess.run([sys.executable, "-m", "lifecycle", "consume", "--once"], check=True)
    assert (status(quick_cli)["lag_records"], ids(store)) == (0, ["left", "own"])


def test_a_forked_child_ships_for_itself_and_exits_cleanly(use_kafka, embedded, cli):
    done = python(
        "tracer.job('before').queued(); assert tracer.flush(60)\n"
        "if os.fork() == 0:\n"
        "    tracer.job('child').queued(); sys.exit(not tracer.flush(60))\n"
        "assert os.wait()[1] == 0\n"
        "tracer.job('after').queued(); assert tracer.flush(60)\n",
        env=os.environ | {"PYTHONWARNINGS": "ignore::DeprecationWarning"},
    )
    assert (done.returncode, done.stderr) == (0, "")
    cli("consume", "--once")
    assert ids(embedded) == ["after", "before", "child"]


def test_many_lines_share_a_record_and_the_largest_event_fits(use_kafka, kafka, embedded, cli):
    tracer = Tracer("ci", ship=False, strict=True)
    for number in range(5000):
        tracer.job(number).queued()
    tracer.job("huge").blocked(needs=[f"{number:096}" for number in range(10_000)])
    assert "Shipped 5,001 lines" in cli("ship", "--once").stderr
    with KafkaConsumer(bootstrap_servers=kafka.bootstrap) as reader:
        ends = reader.end_offsets([TopicPartition(use_kafka, n) for n in reader.partitions_for_topic(use_kafka)])
    assert (len(ends), sum(ends.values())) == (6, 3)
    cli("consume", "--once")
    assert embedded.query("SELECT count(), max(length(needs)) FROM attempts").rows[0] == {
        "count()": 5001,
        "max(length(needs))": 10_000,
    }


@pytest.mark.parametrize("compression", [None, "gzip", "snappy", "lz4", "zstd"])
def test_a_bad_record_is_a_reject_and_its_neighbours_are_stored(use_kafka, kafka, embedded, cli, compression):
    ensure_topic(load_settings())
    good = [event(0, name, "queued").canonical() for name in "abc"]
    with KafkaProducer(bootstrap_servers=kafka.bootstrap, compression_type=compression) as producer:
        for value in (good[0], None, b"\xff\xfe", good[1] + b'\r\n\n{"id": 1}\n' + good[2]):
            producer.send(use_kafka, value, key=b"any", partition=2).get(30)
    assert "Stored 3 events and 2 rejects" in cli("consume", "--once", status=1).stderr
    assert ids(embedded) == ["a", "b", "c"]
    rows = embedded.query("SELECT origin, cause, hex(bytes) AS data FROM rejects ORDER BY origin").rows
    place = f"Kafka topic {use_kafka}, partition 2"
    assert [row["origin"] for row in rows] == [f"{place}, offset 2, line 1", f"{place}, offset 3, line 3"]
    assert (rows[0]["data"], rows[1]["cause"]) == ("FFFE", "system: missing; time: missing")


def test_offsets_are_committed_only_after_the_write(use_kafka, embedded, quick_cli):
    send([event(0, "j", "queued")])
    embedded.raw("RENAME TABLE _attempts_by_day TO _elsewhere")
    consumer = Consumer(embedded, load_settings())
    with pytest.raises(Exception, match="_attempts_by_day"):
        consumer.catch_up(threading.Event())
    embedded.raw("RENAME TABLE _elsewhere TO _attempts_by_day")
    assert (status(quick_cli)["lag_records"], ids(embedded)) == (1, [])
    consumer.catch_up(threading.Event())
    consumer.close()
    assert (status(quick_cli)["lag_records"], ids(embedded)) == (0, ["j"])


def test_two_stores_each_get_the_whole_topic(use_kafka, embedded, cli, tmp_path):
    send([event(0, "j", "queued")])
    cli("consume", "--once")
    cli("consume", "--once", "--home", tmp_path / "second")
    with open_store(load_settings(home=tmp_path / "second")) as second:
        assert ids(second) == ["j"]
    assert ids(embedded) == ["j"]


def test_consumers_share_the_work_and_stop_cleanly_on_sigterm(use_kafka, use_clickhouse, kafka, quick_cli):
    ensure_topic(load_settings())
    group = status(quick_cli)["kafka_group"]
    command = [sys.executable, "-m", "lifecycle", "consume"]
    consumers = [subprocess.Popen(command, stderr=subprocess.PIPE, text=True) for _ in range(2)]
    try:
        with KafkaAdminClient(bootstrap_servers=kafka.bootstrap) as admin:

            def settled():
                found = admin.describe_groups([group])[group]
                return found["group_state"] == "Stable" and len(found["members"]) == 2

            eventually(settled)
        with KafkaProducer(bootstrap_servers=kafka.bootstrap) as producer:
            for partition, state in enumerate(["blocked", "queued", "assigned", "provisioned", "running", "completed"]):
                producer.send(use_kafka, event(partition, "j", state).canonical(), partition=partition)
        eventually(lambda: status(quick_cli)["lag_records"] == 0)
    finally:
        for consumer in consumers:
            consumer.terminate()
    for consumer in consumers:
        assert consumer.communicate()[1].endswith("Stored 3 events and 0 rejects\n")
        assert consumer.returncode == 0
    assert quick_cli("sql", "SELECT seconds FROM stages", "--format", "csv").stdout.split() == ["seconds", *"11111"]


@pytest.mark.servers
def test_with_kafka_down_emitting_goes_on_and_all_arrives_later(tmp_path, embedded, cli, monkeypatch):
    with skip_without_tools(), Kafka(tmp_path / "kafka") as broker:
        broker.kill()
        monkeypatch.setenv("LIFECYCLE_KAFKA", broker.bootstrap)
        assert cli("emit", "queued", "short-lived").returncode == 0
        assert cli("ship", "--once", status=1).stderr.count("\n") == 1
        with pytest.raises(Unavailable, match="cannot use Kafka at"):
            send([event(0, "refused", "queued")])

        code = "import logging, sys, lifecycle; logging.basicConfig(); tracer = lifecycle.Tracer('ci', strict=True)\n"
        code += "for n in range(500): tracer.job(n).queued()\n"
        code += "print(tracer.flush(12), flush=True); input(); print(tracer.flush(90))"
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        with subprocess.Popen([sys.executable, "-c", code], text=True, **pipes) as host:
            assert host.stdout.readline() == "False\n"
            broker.start()
            output, log = host.communicate("\n")
        assert output == "True\n"
        assert log.count("\n") == 1
        assert "events wait in the local log" in log
        cli("consume", "--once")
    assert len(ids(embedded)) == 501


def test_a_rebalance_that_outlasts_a_poll_is_finished(use_kafka, embedded):
    consumer = Consumer(embedded, load_settings())
    send([event(0, "before", "queued")])
    eventually(consumer.step)
    coordinator = consumer.source._consumer._coordinator
    assign = coordinator._perform_assignment

    def assign_slowly(*arguments):
        del coordinator._perform_assignment
        time.sleep(0.5)
        return assign(*arguments)

    # As when the topic's metadata arrives just after the first assignment.
    coordinator._perform_assignment, coordinator._assignment_snapshot = assign_slowly, {}
    eventually(lambda: consumer.step() or "_perform_assignment" not in vars(coordinator))
    send([event(0, "after", "queued")])

    def all_committed():
        consumer.step()
        return not any(extent.lag for extent in extents(load_settings(), consumer.source.group))

    eventually(all_committed)
    assert not coordinator.rejoining
    consumer.close()
    assert ids(embedded) == ["after", "before"]


def test_a_groups_progress_is_the_last_instant_whose_records_are_all_stored(use_kafka, embedded):
    settings = load_settings()
    consumer, progress = Consumer(embedded, settings), GroupProgress(settings, group_of(embedded, settings))
    send([event(0, "first", "queued")])
    assert [progress.reached(at(1)), progress.reached(at(2))] == [None, None]
    consumer.catch_up(threading.Event())
    send([event(0, "second", "queued")])
    assert [progress.reached(at(3)), progress.reached(at(4))] == [at(1), at(1)]
    consumer.catch_up(threading.Event())
    assert progress.reached(at(5)) == at(5)
    consumer.close()
    progress.close()


@pytest.mark.parametrize("given_up", [False, True])
@pytest.mark.usefixtures("use_kafka", "hurry")
def test_spans_wait_for_events_that_are_still_in_kafka(embedded, collector, monkeypatch, given_up):  # noqa: F811
    queued, running, completed = job("j")
    send([running])
    embedded.ingest([queued, completed])
    stored_at, stop = datetime.now(UTC), threading.Event()
    exporter = Exporter(embedded, load_settings())
    eventually(lambda: (datetime.now(UTC) - stored_at).total_seconds() > 1.5)
    exporter._poll(stop)
    assert collector.spans == []
    if given_up:
        monkeypatch.setattr("lifecycle._pipeline.spans.exporter._LONGEST_HOLD_S", 0.5)
    else:
        consumer = Consumer(embedded, load_settings())
        consumer.catch_up(stop)
        consumer.close()
    eventually(lambda: exporter._poll(stop) or collector.spans)
    assert [span.name for span in collector.spans] == ["job", "queued", *([] if given_up else ["running"])]
    stop.set()
    exporter.run(stop)


def test_retention_does_not_go_by_a_writers_clock(use_kafka, kafka):
    started_ms = time.time() * 1000 - 1
    ensure_topic(load_settings())
    with KafkaProducer(bootstrap_servers=kafka.bootstrap) as producer:
        assert producer.send(use_kafka, b"\n", timestamp_ms=1000).get(60).timestamp >= started_ms


def test_a_signal_that_the_host_waits_for_does_not_go_to_our_threads(use_kafka):
    done = python(
        "import signal, time\n"
        "signal.pthread_sigmask(signal.SIG_SETMASK, [])\n"
        "tracer.job('j').queued(); assert tracer.flush(60)\n"
        "assert not signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])\n"
        "os.kill(os.getpid(), signal.SIGTERM); time.sleep(0.5)\n"
        "print(signal.sigwait([signal.SIGTERM]).name)\n"
    )
    assert (done.returncode, done.stdout, done.stderr) == (0, "SIGTERM\n", "")


@pytest.fixture
def dead_port():
    """Refuses connections, or after `listen()` takes them and never answers."""
    with socket.socket() as port:
        port.bind(("127.0.0.1", 0))
        yield port


def test_two_clusters_with_one_home_and_topic_each_ship_their_own(use_kafka, dead_port, embedded, quick_cli, cli):
    other = f"127.0.0.1:{dead_port.getsockname()[1]}"
    Tracer("ci", kafka=other, ship=False).job("theirs").queued()
    assert python("tracer.job('ours').queued(); assert tracer.flush(60)").returncode == 0
    assert f"the events for Kafka at {other}" in cli("ship", "--once").stderr
    consume(embedded)
    assert (ids(embedded), status(quick_cli)["backlog_for"]) == (["ours"], [f"topic {use_kafka}"])
    cli("ship", "--once", "--any-cluster")
    consume(embedded)
    assert ids(embedded) == ["ours", "theirs"]


@pytest.mark.slow
def test_refused_connections_leave_no_descriptor_to_the_garbage_collector(dead_port, monkeypatch):
    monkeypatch.setenv("LIFECYCLE_KAFKA", f"127.0.0.1:{dead_port.getsockname()[1]}")
    monkeypatch.setenv("LIFECYCLE_KAFKA_OPTIONS", '{"bootstrap_timeout_ms": 300}')
    done = python(
        "import contextlib, gc, threading\n"
        "from lifecycle._base.errors import Unavailable\n"
        "from lifecycle._kafka.producer import Producer\n"
        "gc.disable(); producer = Producer(tracer._settings)\n"
        "for _ in range(4):\n"
        "    with contextlib.suppress(Unavailable): producer.send(b'line', 'test')\n"
        "    print(len(os.listdir('/dev/fd')), threading.active_count())\n"
    )
    lines = done.stdout.splitlines()
    assert (len(lines), len(set(lines))) == (4, 1)


def test_the_exit_does_not_wait_for_a_shipper_that_has_failed(dead_port, monkeypatch):
    """As on Python 3.12.0 to 3.12.2, where no thread starts once the exit has begun."""
    monkeypatch.setenv("LIFECYCLE_KAFKA", f"127.0.0.1:{dead_port.getsockname()[1]}")
    done = python(
        "import threading, lifecycle._emit.outlet\n"
        "def refuse(thread, start=threading.Thread.start):\n"
        "    if thread.name != 'lifecycle-shipper': raise RuntimeError('no new thread')\n"
        "    start(thread)\n"
        "threading.Thread.start, lifecycle._emit.outlet._EXIT_WAIT_S = refuse, 3600\n"
        "tracer.job('j').queued()\n"
    )
    assert "no new thread; trying again, and events wait in the local log" in done.stderr


@pytest.mark.slow
def test_sigterm_stops_a_shipper_that_a_frozen_broker_holds(dead_port, home):
    dead_port.listen()
    dead_port.settimeout(120)
    address = f"127.0.0.1:{dead_port.getsockname()[1]}"
    Tracer("ci", kafka=address, ship=False).job("j").queued()
    patient = '{"bootstrap_timeout_ms": 3600000}'
    command = [sys.executable, "-m", "lifecycle", "ship", "--kafka", address, "--kafka-options", patient]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as shipper, dead_port.accept()[0]:
        shipper.terminate()
        try:
            assert "stopping with a batch unfinished" in shipper.communicate(timeout=120)[1]
        finally:
            shipper.kill()
    assert (shipper.returncode, list(home.rglob("*.ack"))) == (1, [])


@pytest.mark.parametrize(("option", "cause"), [("sasl_pasword", "not an option"), ("acks", "cannot be changed")])
def test_a_wrong_option_is_named_without_its_value(cli, option, cause):
    options = json.dumps({option: "hunter2"})
    done = cli("ship", "--once", "--kafka", "127.0.0.1:1", "--kafka-options", options, status=2)
    assert f"'{option}' {cause}".replace("' not", "' is not") in done.stderr
    assert "hunter2" not in done.stderr
