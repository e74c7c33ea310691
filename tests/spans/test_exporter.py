"""Which attempts leave, and when."""

import random
import subprocess
import sys
import threading
from datetime import UTC, datetime, timedelta
from itertools import pairwise

import pytest

from lifecycle._base.settings import load_settings
from lifecycle._pipeline.spans import Exporter, unsent_count
from lifecycle._store import open_store
from tests.servers import ClickHouse
from tests.spans.conftest import NOW_S, daemon, export, job
from tests.support import event, eventually

pytestmark = pytest.mark.slow

DAY_S = 86400
STATES = ["blocked", "queued", "assigned", "provisioned", "running", "suspended", "killing", "completed", "killed"]


def flush(store):
    return Exporter(store).flush(threading.Event())


def fold_earlier(store, id_, seconds):
    """As if the entity had been folded that long ago, and its row had only now become visible."""
    store.raw(
        "INSERT INTO _attempts_by_day "
        "SELECT * REPLACE (version + 1 AS version, {time:DateTime64(6, 'UTC')} AS folded_at) "
        "FROM _attempts_by_day WHERE id = {id:String}",
        {"id": id_, "time": datetime.now(UTC) - timedelta(seconds=seconds)},
    )


def test_flush_sends_what_ended_recently_once_it_is_quiet(store, collector):
    store.ingest(job("old", NOW_S - 7 * DAY_S) + job("this week", NOW_S - 6 * DAY_S) + job("open")[:2])
    store.ingest(job("no start")[1:] + job("no start, long quiet")[1:])
    fold_earlier(store, "no start, long quiet", 61)
    before = datetime.now(UTC)
    store.ingest(job("new"))
    assert flush(store) == 3
    assert datetime.now(UTC) - before >= timedelta(seconds=5)
    assert collector.ids == {"new", "this week", "no start, long quiet"}
    assert unsent_count(store) == 2
    assert export(store) == 2


def test_what_is_stamped_in_the_future_is_in_no_span(store, collector):
    future_s = NOW_S + DAY_S
    store.ingest([*job("not ended yet")[:2], event(future_s, "not ended yet", "completed")])
    store.ingest([*job("j"), event(future_s, "j", note="later", name="renamed")])
    assert (unsent_count(store), export(store)) == (1, 1)
    assert [(span.name, len(span.events)) for span in collector.spans] == [("job", 0), ("queued", 0), ("running", 0)]


def test_a_late_event_does_not_send_an_attempt_again(store, collector, hurry):
    store.ingest(job("j"))
    with daemon(store) as sender:
        eventually(lambda: sender.sent == 1)
        store.ingest([event(NOW_S + 5, "j", "assigned"), *job("j", NOW_S + 30, attempt=2)])
        eventually(lambda: sender.sent >= 2)
    assert flush(store) == 0
    assert [span.name for span in collector.spans] == ["job", "queued", "running"] * 2


def test_a_row_that_appears_behind_the_cursor_is_found(embedded, collector, hurry):
    embedded.ingest(job("first"))
    with daemon(embedded) as sender:
        sender._sweeps[1].every_s = 0.5
        eventually(lambda: sender.sent == 1)
        embedded.ingest(job("slow insert")[1:])
        fold_earlier(embedded, "slow insert", 90)
        eventually(lambda: sender.sent == 2, timeout_s=50)


@pytest.mark.servers
def test_the_daemon_outlives_the_store(tmp_path, collector, caplog, hurry):
    with ClickHouse(tmp_path / "server") as server, open_store(load_settings(clickhouse=server.url("x"))) as store:
        store.ingest(job("j"))
        server.kill()
        with daemon(store) as sender:
            eventually(lambda: caplog.messages)
            server.start()
            eventually(lambda: sender.sent == 1)
    (warning,) = caplog.messages
    assert "cannot use ClickHouse" in warning


def test_pages_leave_out_no_attempt_and_repeat_none(store, collector, monkeypatch):
    monkeypatch.setattr("lifecycle._pipeline.spans.selection._PAGE_SIZE", 4)
    ids = ["1", "10", "it's", "back\\slash", "tab\t", "{x:String}", "$page", "%s", "é", "\N{ROCKET}"]
    store.ingest(e for id_ in ids for system in "ab" for n in (1, 2, 3) for e in job(id_, system=system, attempt=n))
    store.ingest(event(0, id_, state, kind="worker") for id_ in ids for state in ("running", "stopped"))
    assert export(store, ids=ids[2:], kind="worker") == 8
    assert export(store) == 62
    assert len({span.span_id for span in collector.spans}) == len(collector.spans) == 60 * 3 + 10 * 2


def random_event(rng, number):
    fields = {
        "attempt": rng.randint(1, 2),
        "step": rng.choice([None, None, "a", "b"]),
        "approximate": rng.random() < 0.2,
        "name": rng.choice([None, "x", "y"]),
        "host": rng.choice([None, "h1", "h2"]),
        "needs": rng.choice([None, ["1"], ["2", "1"]]),
        "attrs": rng.choice([None, {"k": number}, {"z": 1, "a": 2}]),
        "outcome": rng.choice([None, "success", "failure"]),
        "note": rng.choice([None, None, "n", "m"]),
    }
    state = None if fields["note"] else rng.choice(STATES)
    return event(rng.randrange(8) * 25, rng.randrange(12), state, **fields)


@pytest.mark.parametrize("seed", range(3))
def test_any_order_repeats_and_batches_give_the_same_spans(store, collector, seed):
    rng = random.Random(seed)
    events = [random_event(rng, number) for number in range(300)]

    def spans_after(batches):
        for table in ("_events", "_attempts_by_day", "_exported"):
            store.raw(f"TRUNCATE TABLE {table}")
        collector.taken.clear()
        for batch in batches:
            store.ingest(batch)
        export(store)
        return sorted(span.SerializeToString() for span in collector.spans)

    expected = spans_after([events])
    assert len(expected) > 50
    for _ in range(2):
        shuffled = events + rng.choices(events, k=100)
        rng.shuffle(shuffled)
        cuts = [0, *sorted(rng.sample(range(400), 3)), 400]
        assert spans_after(shuffled[start:end] for start, end in pairwise(cuts)) == expected


def test_without_an_endpoint_opentelemetry_is_not_loaded():
    code = """
import sys, lifecycle._pipeline.spans as spans
print(spans.export_configured(), [name for name in ("opentelemetry", "grpc", "requests") if name in sys.modules])
"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "False []\n"
