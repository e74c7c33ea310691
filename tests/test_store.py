"""One suite for both stores."""

import random
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime

import pytest

from lifecycle import testing, trace_id
from lifecycle._base.errors import Unavailable, UsageError
from lifecycle._base.settings import load_settings
from lifecycle._store import QueryError, connect, histories, limits, maintenance
from lifecycle._wire.rejects import Reject
from tests.histories import random_histories, shuffled_batches
from tests.servers.process import free_port
from tests.support import at, event, tables

DESCRIPTIVE = "name pool group_id host slots state outcome reason approximate flags deadline parent url attrs".split()  # noqa: SIM905


def empty(store):
    for system in ("ci", "lab"):
        maintenance.forget(store, system)
    assert tables(store) == {"events": [], "attempts": [], "stages": []}


def test_the_tables_hold_what_the_fold_gives(store):
    events = random_histories(random.Random(1), 200)
    store.ingest(events)
    found, expected = tables(store), testing.attempts(events)
    assert [row["line"].encode() for row in found["events"]] == sorted({each.canonical() for each in events})
    for row, attempt in zip(found["attempts"], expected, strict=True):
        names = ["system", "kind", "id", "attempt", "start_time", "end_time", "seconds", *DESCRIPTIVE]
        assert row == {name: getattr(attempt, name) for name in names} | {
            "needs": list(attempt.needs),
            "runs_as": attempt.runs_as.model_dump() if attempt.runs_as else {"system": "", "id": "", "attempt": None},
            "trace_id": trace_id(attempt.system, attempt.id, kind=attempt.kind),
        }
    columns = ("id", "attempt", "pool", "position", "stage", "step", "start_time", "end_time", "seconds")
    assert [tuple(row[column] for column in columns) for row in found["stages"]] == [
        (a.id, a.attempt, a.pool, position, s.stage, s.step, s.start_time, s.end_time, s.seconds)
        for a in expected
        for position, s in enumerate(a.stages, 1)
    ]


def test_the_events_view_has_every_field(store):
    fields = {"attempt": 2, "step": "s", "seq": -3, "approximate": True, "outcome": "skip", "reason": "r", "name": "n"}
    fields |= {"pool": "p", "group_id": "g", "host": "h", "url": "u", "slots": 0, "deadline": at(0.5), "needs": ["a"]}
    fields |= {"parent": "w", "runs_as": {"system": "s", "id": "5", "attempt": 3}, "source": "o", "attrs": {"k": "v"}}
    fields |= {"note": "hi", "value": 1.5, "kind": "job", "v": 1}
    stored = event(1.000001, "j", "queued", **fields)
    store.ingest([stored])
    assert store.query("SELECT * EXCEPT line FROM events").rows == [
        {"time": at(1.000001), "system": "ci", "id": "j", "state": "queued", **fields}
    ]
    assert {*fields, "time", "system", "id", "state"} == set(type(stored).model_fields)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.slow
def test_any_order_repeats_and_batches_give_the_same_tables(store, seed):
    rng = random.Random(seed)
    events = random_histories(rng, 120)
    store.ingest(events)
    expected = tables(store)
    assert len(expected["stages"]) > 200

    empty(store)
    for batch in shuffled_batches(rng, events):
        store.ingest(batch)
    assert tables(store) == expected

    empty(store)
    with ThreadPoolExecutor(4) as writers:
        list(writers.map(store.ingest, shuffled_batches(rng, events)))
    assert tables(store) == expected

    maintenance.rebuild(store)
    assert tables(store) == expected
    store.raw("OPTIMIZE TABLE _attempts_by_day FINAL")
    assert tables(store) == expected


@pytest.mark.slow
def test_a_large_batch_is_stored_in_slices_and_fails_if_any_does(store, monkeypatch):
    events = random_histories(random.Random(7), 60)
    store.ingest(events)
    expected = tables(store)
    empty(store)
    monkeypatch.setattr("lifecycle._store.store._SLICE_ITEMS", 50)
    random.Random(7).shuffle(events)
    assert store.ingest([*events, Reject(b"", "x", "y")]).rejects == 1
    assert tables(store) == expected

    store.raw("RENAME TABLE _rejects TO _elsewhere")
    for place in (0, len(events)):
        with pytest.raises(QueryError, match="_rejects"):
            store.ingest([*events[:place], Reject(b"", "x", "y"), *events[place:]])
    store.raw("RENAME TABLE _attempts_by_day TO _gone")
    with pytest.raises(QueryError, match="_attempts_by_day"):
        store.ingest(events)


def test_a_repeat_repairs_a_crash_between_the_insert_and_the_fold(store):
    store.ingest([event(0, "j", "queued", pool="old")])
    late = event(5, "j", "completed", pool="new")
    store.insert_lines("_events", ["line"], [late.canonical()], "LineAsString")
    assert store.query("SELECT pool, seconds FROM attempts").rows == [{"pool": "old", "seconds": None}]
    store.ingest([late])
    assert store.query("SELECT pool, seconds FROM attempts").rows == [{"pool": "new", "seconds": 5}]


def test_a_read_that_misses_the_writers_own_insert_fails_the_batch(store, monkeypatch):
    """As a replica that is behind would."""
    store.ingest([event(0, "j", "queued")])
    stale = histories.SQL["history"].replace("$entities", "$entities AND time < '2026-03-02 00:00:05'")
    with monkeypatch.context() as behind:
        behind.setitem(histories.SQL, "history", stale)
        with pytest.raises(Unavailable, match="is a replica behind"):
            store.ingest([event(5, "j", "completed")])
    store.ingest([event(5, "j", "completed")])
    assert store.value("SELECT seconds FROM attempts") == 5


def test_a_reject_keeps_its_bytes_and_is_stored_once(store):
    reject = Reject(b"\xff\0\t'\n\\N\r", "a.txt, line 2", "not JSON")
    for _ in range(2):
        assert store.ingest([event(0, "a", "queued"), reject, event(0, "b", "queued")]) == (2, 1, [])
    rows = store.query("SELECT hex(bytes) AS bytes_, origin, cause FROM rejects").rows
    assert rows == [{"bytes_": "FF0009270A5C4E0D", "origin": "a.txt, line 2", "cause": "not JSON"}]
    assert store.value("SELECT count() FROM attempts") == 2


def test_histories_too_large_for_one_answer_come_in_parts(store, monkeypatch):
    events = random_histories(random.Random(4), 60)
    store.ingest(events)
    entities = {(each.system, each.kind, each.id) for each in events}
    whole = dict(store.histories(entities))
    monkeypatch.setattr(histories, "_MOST_BYTES", 12000)
    sql = histories.entity_filter(histories.SQL["history"], entities)
    with pytest.raises(QueryError):
        store.raw(sql.replace("$most_bytes", "12000"), format_="TSV")
    assert sorted(store.histories(entities)) == sorted(whole.items())
    monkeypatch.setattr(histories, "_MOST_BYTES", 10)
    entity = min(entities)
    assert dict(store.histories([entity])) == {entity: whole[entity]}


def test_a_runaway_entity_is_cut_off_and_can_still_end(store, monkeypatch):
    monkeypatch.setitem(limits.LIMITS, "job", limits.Limit(100, 32 * 2**20))
    beats = [event(n, "runaway", "running") for n in range(130)]
    for start in range(0, 130, 26):
        store.ingest([*beats[start : start + 26], event(start, f"other-{start}", "queued")])
    assert store.ingest(beats[:100]).rejects == 0
    store.ingest([event(500, "runaway", "completed")])
    assert store.value("SELECT count() FROM events WHERE id = 'runaway'") == 101
    assert store.value("SELECT seconds FROM attempts WHERE id = 'runaway'") == 500
    assert store.value("SELECT count() FROM attempts") == 6
    rejects = store.query("SELECT DISTINCT origin, cause, count() OVER () AS count FROM rejects").rows
    cause = "its job has reached the limit of 100 events or 32 MiB of them"
    assert rejects == [{"origin": "job runaway of ci", "cause": cause, "count": 30}]
    assert maintenance.rebuild(store).recovered == 0


def test_a_runaway_entity_is_cut_off_within_one_large_batch(store, monkeypatch):
    monkeypatch.setitem(limits.LIMITS, "job", limits.Limit(100, 32 * 2**20))
    monkeypatch.setattr("lifecycle._store.store._SLICE_ITEMS", 50)
    stored, rejected, _ = store.ingest(event(n, "runaway", "running") for n in range(1000))
    assert stored + rejected == 1000
    assert 100 <= stored == store.value("SELECT count() FROM events") <= 150


def test_an_entity_of_few_but_huge_events_is_cut_off_too(embedded, monkeypatch):
    monkeypatch.setitem(limits.LIMITS, "job", limits.Limit(50_000, 2**20))
    assert len(embedded.ingest(event(n, "j", "running", reason="x" * 60_000) for n in range(20)).over_limit) == 3


@pytest.mark.parametrize(
    "statement",
    ["DROP TABLE _events", "TRUNCATE TABLE _events", "SELECT 1; TRUNCATE TABLE _events", "SET readonly = 0"],
)
def test_sql_cannot_write(store, quick_cli, statement):
    store.ingest([event(0, "j", "queued")])
    quick_cli("sql", statement, status=1)
    store.ingest([event(0, "k", "queued")])
    assert quick_cli("sql", "-", "--format", "csv", input="SELECT count() AS n FROM events;\n").stdout == "n\n2\n"


def test_parameters_stay_values(store):
    text = "x' OR 1=1 -- \\ \t\n{a:String} %s"
    store.ingest([event(0, text, "queued"), event(0, "other", "queued")])
    sql = "SELECT id, start_time FROM attempts WHERE id = {id:String} AND start_time = {at:DateTime64(6, 'UTC')}"
    assert store.query(sql, {"id": text, "at": at(0), "unused": 1}).rows == [{"id": text, "start_time": at(0)}]
    assert isinstance(store.value("SELECT now()"), datetime)


def test_a_slow_query_is_given_up(store):
    with pytest.raises(Unavailable, match=r"longer than 0\.2 s"):
        store.time_limited(0.2).query("SELECT sum(number) FROM system.numbers")


@pytest.mark.parametrize(
    "url", ["localhost:8123", "http://u:se/cret@h/db", "http://u:se#cret@h", "http://u:secret@h:x"]
)
def test_a_bad_url_is_not_echoed(url):
    with pytest.raises(UsageError, match="must look like") as raised:
        connect(load_settings(clickhouse=url))
    assert "cret" not in str(raised.value)


def test_a_server_that_is_down_gives_one_line(cli):
    port = free_port()
    done = cli("sql", "SELECT 1", "--clickhouse", f"http://u:secret@127.0.0.1:{port}/db", status=1)
    assert done.stderr == f"Error: cannot use ClickHouse at http://127.0.0.1:{port}/db: Connection refused\n"


@pytest.mark.parametrize("order", [(0, 1, 2), (2, 1, 0), (1, 2, 0), (2, 0, 1)])
def test_an_attempt_whose_start_moves_to_another_day_stays_one_row(store, order):
    day_s = 86400
    events = [event(0, "j", "queued"), event(day_s, "j", "running"), event(3 * day_s, "j", "completed")]
    for place in order:
        store.ingest([events[place]])
        assert store.value("SELECT count() FROM attempts") == 1
    assert store.query("SELECT state, seconds FROM attempts").rows == [{"state": "completed", "seconds": 3 * day_s}]
