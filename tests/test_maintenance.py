import gzip
import json
import random

import pytest

from lifecycle._base.settings import load_settings
from lifecycle._store import maintenance, open_store
from lifecycle._wire.rejects import Reject
from tests.histories import random_histories
from tests.support import at, event, tables

REJECTS = "SELECT system, origin, cause, hex(bytes) FROM rejects ORDER BY origin"


def other_store(folder):
    return open_store(load_settings(home=folder, clickhouse=""))


@pytest.mark.slow
def test_a_dump_restores_the_whole_store(store, quick_cli, tmp_path, monkeypatch):
    for name in ("next_ids", "next_pool_notes"):
        monkeypatch.setitem(maintenance.SQL, name, maintenance.SQL[name].replace("50000", "40").replace("20000", "2"))
    monkeypatch.setattr(maintenance, "_PAGE_BYTES", 5)
    store.ingest([*random_histories(random.Random(5), 80), *(Reject(b"\xff\n", f"line {n}", "bad") for n in range(3))])
    expected, rejects = tables(store), store.query(REJECTS).rows

    quick_cli("dump", "--rejects", "-o", tmp_path / "backup.jsonl.gz")
    assert len(gzip.decompress((tmp_path / "backup.jsonl.gz").read_bytes()).splitlines()) == len(expected["events"]) + 3
    new = ("--home", tmp_path / "new", "--clickhouse", "")
    quick_cli("import", "events", tmp_path / "backup.jsonl.gz", *new, status=1)
    with other_store(tmp_path / "new") as restored:
        assert (tables(restored), restored.query(REJECTS).rows) == (expected, rejects)


def test_trimming_keeps_whole_entities_and_the_pools_standing_figures(store, quick_cli):
    old = [event(0, "old", "queued"), event(9, "old", "completed"), event(1, "p", kind="pool", note="error")]
    old.append(event(1, "p", kind="pool", note="max_slots", value=1))
    cap = event(2, "p", kind="pool", note="max_slots", value=2)
    kept = [event(0, "open", "queued"), event(0, "across", "queued"), event(100, "across", "completed")]
    kept.append(event(100, "p", kind="pool", note="change"))
    store.ingest([*old, cap, *kept])

    def dumped(*options):
        return sorted(quick_cli("dump", *options).stdout.splitlines())

    assert dumped("--since", at(100).isoformat()) == sorted(each.canonical().decode() for each in [cap, *kept])
    assert dumped("--until", at(100).isoformat()) == sorted(each.canonical().decode() for each in [cap, *old])


@pytest.mark.slow
def test_rebuild_mends_the_tables_and_tries_rejects_again(store, quick_cli):
    store.ingest(random_histories(random.Random(6), 30))
    late = event(0, "once-refused", "queued")
    store.ingest([Reject(late.canonical(), "a", "an older version did not know this"), Reject(b"{", "b", "not JSON")])
    before = tables(store)
    store.raw(
        "INSERT INTO _attempts_by_day SELECT * REPLACE (version + 9 AS version, 'wrong' AS pool) "
        "FROM _attempts_by_day LIMIT 3"
    )
    store.raw("INSERT INTO _attempts_by_day SELECT * REPLACE ('ghost' AS id) FROM _attempts_by_day LIMIT 1")
    assert tables(store) != before

    assert "1 reject became events" in quick_cli("rebuild").stderr
    after = tables(store)
    assert {name: [row for row in rows if row["id"] != late.id] for name, rows in after.items()} == before
    assert [row["state"] for row in after["attempts"] if row["id"] == late.id] == ["queued"]
    assert store.query("SELECT origin FROM rejects").rows == [{"origin": "b"}]


def test_forget_asks_and_removes_one_system(store, quick_cli, home):
    name = "it's/../x"
    store.ingest([event(0, "j", "queued"), event(9, "j", "queued", system=name), Reject(b"?", "f", "bad", name)])
    assert "The store has: ci, it's/../x" in quick_cli("forget", "--system", "nope", status=1).stderr
    assert "nothing was removed" in quick_cli("forget", "--system", name, status=1).stderr
    assert "nothing was removed" in quick_cli("forget", "--system", name, input="n\n", status=1).stderr
    assert "(1 event, 1 attempt, 1 reject)" in quick_cli("forget", "--system", name, input="y\n").stderr

    status = json.loads(quick_cli("status", "--format", "json").stdout)
    assert (status["events"], status["attempts"], status["rejects"]) == (1, 1, 0)
    assert [row["system"] for row in status["systems"]] == ["ci"]
    store.ingest([event(5, "j", "queued", system=name)])
    assert store.value("SELECT start_time FROM attempts WHERE system != 'ci'") == at(5)
