"""What a ClickHouse server does that the embedded store does not."""

import pytest

from lifecycle import Tracer
from lifecycle._ask.reports import REPORTS
from lifecycle._base.settings import load_settings
from lifecycle._store import connect, maintenance
from tests.compatibility.sample import NOW, emit_sample
from tests.serve.server import ServeHere
from tests.support import at, event, tables

NEEDED = {"critical-path": ["--group-id", "push"], "compare": ["--split", at(3100).isoformat()]}
QUESTIONS = [
    *(["report", name, "--at", NOW.isoformat(), *NEEDED.get(name, [])] for name in REPORTS),
    *(["report", name, "--every", "1h", "--at", NOW.isoformat()] for name in ("pending", "capacity")),
    ["why", "17", "--at", NOW.isoformat()],
    ["show", "17", "--at", NOW.isoformat()],
    ["sql", "SELECT toDateTime(1) AS local, [(local, '2026-01-01 00:00:00')], map(1, min(time)) FROM events"],
]


@pytest.fixture
def reader(clickhouse, use_clickhouse):
    return clickhouse.url(use_clickhouse.rpartition("/")[2], "reader")


def test_tables_that_drop_repeated_blocks_take_the_same_events_again_after_forget(use_clickhouse):
    store, events = connect(load_settings()), [event(0, "j", "queued"), event(9, "j", "completed")]
    for table in ("_events", "_attempts_by_day", "_activity", "_state"):
        store.raw(f"ALTER TABLE {table} MODIFY SETTING non_replicated_deduplication_window = 100")
    store.ingest(events)
    expected = tables(store), maintenance.systems(store)
    for _ in range(2):
        maintenance.forget(store, "ci")
        assert tables(store)["events"] == []
        store.ingest(events)
        assert (tables(connect(load_settings())), maintenance.systems(store)) == expected


def test_a_user_who_may_change_no_setting_gets_the_same_answers(reader, quick_cli, home):
    emit_sample(Tracer("ci"))
    for words in QUESTIONS:
        expected = quick_cli(*words, "--format", "json").stdout
        assert quick_cli(*words, "--format", "json", "--clickhouse", reader).stdout == expected, words
    assert quick_cli("dump", "--clickhouse", reader).stdout == quick_cli("dump").stdout
    with ServeHere(home, settings=load_settings(clickhouse=reader)) as server:
        for page in ("/", "/metrics", "/job?id=17", "/pool?system=ci&pool=linux"):
            assert server.get(page, follow_redirects=True).status_code == 200, page


def test_a_user_who_may_only_read_is_told_so(reader, quick_cli, caplog):
    store = connect(load_settings())
    store.ingest([event(0, "j", "queued")])
    Tracer("ci").job("late").queued()
    assert "1 event," in quick_cli("status", "--clickhouse", reader).stdout
    assert "left out, because the user reader may only read" in caplog.text
    assert "may only read" in quick_cli("forget", "--system", "ci", "--yes", "--clickhouse", reader, status=1).stderr
    store.remember("views", "")
    assert "once as a user who may write" in quick_cli("report", "latency", "--clickhouse", reader, status=1).stderr
