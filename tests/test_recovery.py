"""A command that changes the store is cut off after each of its statements in turn, and the next one finishes."""

import itertools
import random
import re

import pytest

from lifecycle._base.settings import load_settings
from lifecycle._base.sql import read_sql
from lifecycle._pipeline.spans import unsent_count
from lifecycle._pipeline.spans.selection import Selection, mark_sent
from lifecycle._store import QueryError, connect, journal, maintenance, recovery, rows
from lifecycle._store.database import Database
from lifecycle._store.disk import DiskFull
from lifecycle._store.schema import migration_files
from lifecycle._wire.rejects import Reject
from lifecycle.events import parse_event
from lifecycle.fold import _REVISION
from tests.compatibility.test_promises import released  # noqa: F401
from tests.histories import random_histories
from tests.support import event, tables

pytestmark = pytest.mark.slow

EVENTS = random_histories(random.Random(3), 12)


class Killed(BaseException):
    pass


def everything(store):
    rejects = store.query("SELECT system, origin FROM rejects ORDER BY ALL").rows
    return tables(store) | {"rejects": rejects, "systems": maintenance.systems(store)}


def entries(store):
    return store.value("SELECT groupArray(key) FROM _state FINAL WHERE value != '' AND key LIKE '%:%'")


def empty(store):
    for table in maintenance.OF_A_SYSTEM:
        store.raw(f"TRUNCATE TABLE {table}")


def cut_off(monkeypatch, work, writes):
    """Runs `work` as a process that dies after this many writes. Returns whether it had more to do."""
    left = itertools.count(writes, -1)
    raw, insert = Database.raw, Database.insert_lines

    def counted(original, is_write):
        def call(*arguments, **options):
            if is_write(*arguments, **options) and next(left) <= 0:
                raise Killed
            return original(*arguments, **options)

        return call

    with monkeypatch.context() as dying:
        dying.setattr(journal, "_PROCESS", "an earlier process")
        dying.setattr(Database, "raw", counted(raw, lambda _, sql, params=None, format_=None: format_ is None))
        dying.setattr(Database, "insert_lines", counted(insert, lambda _, table, columns, lines, format_, **__: lines))
        try:
            work()
        except Killed:
            return True
    return False


def next_command():
    return connect(load_settings())


def test_a_forget_that_is_cut_off_is_finished(store, monkeypatch, caplog):
    store.ingest(each for each in EVENTS if each.system != "lab")
    expected = everything(store)
    for writes in itertools.count(1):
        store.ingest([*EVENTS, Reject(b"?", "f", "bad", "lab")])
        assert everything(store) != expected
        caplog.clear()
        was_cut = cut_off(monkeypatch, lambda: maintenance.forget(store, "lab"), writes)
        assert (everything(next_command()), entries(store)) == (expected, [])
        assert ("Finished removing the system 'lab'" in caplog.text) == was_cut
        if not was_cut:
            break
    assert writes > 6


def test_forget_can_be_run_again_after_it_was_cut_off(embedded, monkeypatch, quick_cli, home):
    embedded.ingest(EVENTS)
    (home / "watch/lab").mkdir(parents=True)
    assert cut_off(monkeypatch, lambda: maintenance.forget(embedded, "lab"), 2)
    quick_cli("forget", "--system", "lab", "--yes")
    assert not (home / "watch/lab").exists()


def test_an_import_that_is_cut_off_leaves_attempts_that_agree_with_the_events(
    store, monkeypatch, quick_cli, tmp_path, caplog
):
    monkeypatch.setattr("lifecycle._collect.importing.BATCH_ITEMS", len(EVENTS) // 2 + 1)
    (tmp_path / "events.jsonl").write_bytes(b"".join(each.canonical() + b"\n" for each in EVENTS))
    store.ingest(EVENTS)
    whole = everything(store)
    for writes in itertools.count(1):
        empty(store)
        caplog.clear()
        was_cut = cut_off(monkeypatch, lambda: quick_cli("import", "events", tmp_path / "events.jsonl"), writes)
        found = everything(next_command())
        assert ("was cut off. Run it again" in caplog.text, entries(store)) == (was_cut, [])
        stored = {row["line"].encode() for row in found["events"]}
        empty(store)
        store.ingest(each for each in EVENTS if each.canonical() in stored)
        assert found == everything(store)
        if not was_cut:
            break
    assert (found, writes > 6) == (whole, True)


def test_the_entry_of_an_import_that_is_still_at_work_stays(embedded, caplog):
    writer = journal.JournalledWriter(embedded, "import")
    writer.write(EVENTS)
    next_command()
    assert (len(entries(embedded)), caplog.text) == (1, "")
    writer.close()
    assert entries(embedded) == []


def test_an_entry_from_another_machine_is_abandoned_after_a_long_silence(embedded, monkeypatch):
    with monkeypatch.context() as elsewhere:
        elsewhere.setattr(journal.socket, "gethostname", lambda: "elsewhere")
        journal.Unfolded.new(embedded, "import").name([("ci", "job", "j")])
    embedded.insert_lines("_events", ["line"], [event(0, "j", "queued").canonical()], "LineAsString")
    assert (next_command().value("SELECT count() FROM attempts"), len(entries(embedded))) == (1, 1)
    monkeypatch.setattr(journal, "_SILENT_S", 0)
    assert entries(next_command()) == []


def test_a_rebuild_that_is_cut_off_is_finished(embedded, monkeypatch):
    late, own = event(0, "once-refused", "queued"), [each for each in EVENTS if each.system == "ci"]
    embedded.ingest([*own, late])
    expected = everything(embedded)
    for writes in itertools.count(1):
        empty(embedded)
        embedded.ingest([*own, Reject(late.canonical(), "a", "an older version did not know this")])
        for wrong in ("version + 9 AS version, 'wrong' AS pool", "'ghost' AS id"):
            embedded.raw(
                f"INSERT INTO _attempts_by_day SELECT * REPLACE ({wrong}) "
                "FROM _attempts_by_day WHERE kind = 'job' LIMIT 1"
            )
        was_cut = cut_off(monkeypatch, lambda: maintenance.rebuild(embedded), writes)
        assert (everything(next_command()), entries(embedded)) == (expected, []), writes
        if not was_cut:
            break
    assert writes > 10


def test_a_process_that_took_over_a_rebuild_on_a_full_disk_finishes_it_before_it_next_writes(embedded, monkeypatch):
    def full(*_):
        raise DiskFull("the store")

    embedded.ingest(EVENTS)
    expected = everything(embedded)
    embedded.raw(
        "INSERT INTO _attempts_by_day SELECT * REPLACE ('ghost' AS id) FROM _attempts_by_day WHERE kind = 'job' LIMIT 1"
    )
    assert cut_off(monkeypatch, lambda: maintenance.rebuild(embedded), 1)
    with monkeypatch.context() as disk:
        disk.setattr(maintenance, "replace_rows", full)
        server = next_command()
    assert "A `rebuild` was cut off, and is not finished" in "".join(server.caveats)
    server.ingest(EVENTS[:1])
    assert (everything(server), entries(server), server.caveats) == (expected, [], {})


def test_an_older_folds_rows_are_replaced_even_by_commands_that_never_finish(store, monkeypatch):
    store.ingest(EVENTS)
    expected = everything(store)
    for page in Selection().pages(store):
        mark_sent(store, page)
    older = store.query("SELECT count() AS n FROM _exported").rows
    store.raw(
        "ALTER TABLE _attempts_by_day UPDATE pool = 'as the older fold had it' WHERE 1 SETTINGS mutations_sync = 2"
    )
    # What an older version left when it was killed in `forget`, and in `import`.
    store.raw("INSERT INTO _attempts_by_day SELECT * REPLACE ('half forgotten' AS system) FROM _attempts_by_day")
    store.raw("ALTER TABLE _attempts_by_day DELETE WHERE system = 'lab' SETTINGS mutations_sync = 2")
    for module in (rows, recovery):
        monkeypatch.setattr(module, "_REVISION", _REVISION + 1)
    monkeypatch.setitem(maintenance.SQL, "next_ids", maintenance.SQL["next_ids"].replace("50000", "10"))

    # Enough writes to clear each table of the half-forgotten system, but not to fold every page.
    writes = len(maintenance.OF_A_SYSTEM) + 2
    tries = next(number for number in range(1, 30) if not cut_off(monkeypatch, next_command, writes))
    assert tries > 2
    assert (everything(store), entries(store)) == (expected, [])
    assert (unsent_count(store), store.query("SELECT count() AS n FROM _exported").rows) == (0, older)
    assert not cut_off(monkeypatch, next_command, 0)


@pytest.mark.parametrize("released", ["format-1"], indirect=True)
def test_the_first_releases_store_is_folded_anew_by_the_first_command(released, tmp_path, caplog):  # noqa: F811
    upgraded = next_command()
    assert "folding its events anew" in caplog.text
    assert upgraded.value("SELECT groupUniqArray(bitShiftRight(version, 32)) FROM _attempts_by_day FINAL") == [
        _REVISION
    ]
    found = tables(upgraded)
    assert [row["line"] for row in found["events"]] == [row["line"] for row in released["events"]]
    new = connect(load_settings(home=tmp_path / "new"))
    new.ingest(parse_event(row["line"].encode()) for row in found["events"])
    assert found == tables(new)


def test_a_consumer_of_an_older_fold_that_was_left_running_cannot_write(embedded, monkeypatch):
    migrations = "".join(read_sql("lifecycle.schemas", name) for name in migration_files().values())
    assert max(map(int, re.findall(r"upgrade_lifecycle_for_fold_(\d+)", migrations))) == _REVISION
    monkeypatch.setattr(rows, "_REVISION", _REVISION - 1)
    with pytest.raises(QueryError, match="upgrade_lifecycle"):
        embedded.ingest(EVENTS)


def test_no_event_is_taken_while_a_forget_cannot_be_finished(embedded, monkeypatch):
    embedded.ingest([event(0, "old", "queued")])
    assert cut_off(monkeypatch, lambda: maintenance.forget(embedded, "ci"), 1)
    with monkeypatch.context() as full:
        full.setattr("lifecycle._store.database.has_room", lambda *_: False)
        daemons = next_command()
        assert ["'ci' is only partly removed" in caveat for caveat in daemons.caveats] == [True]
        with pytest.raises(DiskFull):
            daemons.time_limited(60).ingest([event(1, "new", "queued")])
    daemons.ingest([event(1, "new", "queued")])
    assert (next_command().query("SELECT id FROM events").rows, daemons.caveats) == ([{"id": "new"}], {})
