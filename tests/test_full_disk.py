"""The embedded store on a disk that is really full, and the damage that earlier versions took from one."""

import json
import os
import shutil

import pytest

from lifecycle import Tracer
from lifecycle._base.errors import Unavailable
from lifecycle._base.settings import load_settings
from lifecycle._store import deleting, journal, maintenance, open_store
from lifecycle._store.disk import DiskFull
from lifecycle._store.embedded import ENGINE
from tests.chaos.disk import fill, small_disk
from tests.support import event, tables

EVENTS = [event(n, f"j{n}", "queued", system=system) for n in range(20) for system in ("ci", "lab")]
FULL = "is full: free some space"


@pytest.fixture
def ballast(home):
    """A file on the home's own small disk."""
    home.mkdir()
    with small_disk(home, "6m") as mounted:
        if not mounted:
            pytest.skip("mounting a tmpfs is not allowed here")
        yield home / "ballast"
        ENGINE.release()


def stored(*events):
    with open_store(load_settings()) as store:
        if events:
            store.ingest(events)
        return tables(store)


@pytest.mark.slow
def test_forget_on_a_full_disk_fails_clearly_and_removes_nothing(ballast, quick_cli):
    before = stored(*EVENTS)
    fill(ballast)
    assert FULL in quick_cli("forget", "--system", "lab", "--yes", status=1).stderr
    assert FULL in quick_cli("rebuild", status=1).stderr
    ballast.unlink()
    assert stored() == before


@pytest.mark.slow
def test_a_disk_that_fills_during_forget(ballast, quick_cli, caplog):
    expected = stored(*(each for each in EVENTS if each.system == "ci"))
    with open_store(load_settings()) as store:
        store.ingest(EVENTS)
        with pytest.raises(Unavailable, match=f"{FULL}. The system is partly removed"):
            maintenance.forget(store, "lab", lambda: fill(ballast))
    quick_cli("report", "latency")
    assert "The system 'lab' is only partly removed" in caplog.text
    ballast.unlink()
    assert stored() == expected


@pytest.mark.slow
@pytest.mark.timeout(60, method="thread")
def test_a_deletion_that_is_under_way_does_not_wait_for_room(ballast, monkeypatch):
    def fill_once_under_way(store, table):
        if store.value("SELECT count() FROM system.mutations WHERE NOT is_done"):
            fill(ballast)
        check(store, table)

    check = deleting.require_room_to_delete
    expected = stored(*(each for each in EVENTS if each.system == "ci"))
    with open_store(load_settings()) as store, monkeypatch.context() as disk:
        store.ingest(EVENTS)
        store.raw("SYSTEM STOP MERGES _events")  # Holds the deletion back, as a lack of room does.
        disk.setattr(deleting, "require_room_to_delete", fill_once_under_way)
        with pytest.raises(Unavailable, match=f"{FULL}. The system is partly removed"):
            maintenance.forget(store, "lab")
    ballast.unlink()
    assert stored() == expected


def test_a_disk_that_fills_during_an_import(ballast, caplog):
    with open_store(load_settings()) as store:
        writer = journal.JournalledWriter(store, "import")
        write, store._write = store._write, lambda folded: (fill(ballast), write(folded))
        with pytest.raises(DiskFull):
            writer.write(EVENTS)
        writer.close()
    assert (stored()["attempts"], "An unfinished `import`" in caplog.text) == ([], True)
    ballast.unlink()
    assert len(stored()["attempts"]) == len(EVENTS)


def test_the_first_command_on_a_full_disk(ballast, quick_cli):
    fill(ballast)
    assert FULL in quick_cli("report", "latency", status=1).stderr
    ballast.unlink()
    assert len(stored(*EVENTS)["attempts"]) == len(EVENTS)


@pytest.mark.slow
def test_questions_and_status_are_answered_with_a_note(ballast, cli, home):
    stored(*EVENTS)
    Tracer("ci").job("late").queued()
    fill(ballast)
    for words in (("report", "latency"), ("why", "j1", "--system", "ci"), ("status", "--format", "json")):
        done = cli(*words, env={"TMPDIR": str(home)})
        assert "The newest events wait in the local log and are left out, because the disk" in done.stderr
    assert json.loads(done.stdout)["events"] == len(EVENTS)
    assert FULL in cli("close-lost", "--older-than", "1s", "--yes", status=1).stderr
    ballast.unlink()
    assert len(stored()["attempts"]) == len(EVENTS) + 1


@pytest.fixture(scope="module")
def sound(tmp_path_factory):
    home = tmp_path_factory.mktemp("sound")
    with open_store(load_settings(home=home, clickhouse="")) as store:
        store.ingest(EVENTS)
        return home, tables(store), maintenance.systems(store)


@pytest.mark.parametrize(
    "sizes",
    [
        {"data/default/_events/mutation_2.txt": 0, "data/default/_attempts_by_day/format_version.txt": 0},
        {f"metadata/default/{name}.sql": 0 for name in ("_activity", "_activity_feed", "stages", "_migrations")},
        {
            "metadata/default/_events.sql": 0,
            "metadata/default/_attempts_by_day.sql": 1024,
            "metadata/default/_state.sql": 0,
        },
    ],
    ids=["deletions", "first command", "tables with rows"],
)
def test_files_that_a_full_disk_cut_short_are_mended(sound, home, sizes):
    folder, expected, systems = sound
    ENGINE.release()
    shutil.copytree(folder, home, symlinks=True)
    for name, size in sizes.items():
        (home / "store/data" / name).touch()
        os.truncate(home / "store/data" / name, size)
    with open_store(load_settings()) as store:
        assert (tables(store), maintenance.systems(store)) == (expected, systems)
        store.ingest([event(0, "j", "queued", system="new")])
    with open_store(load_settings()) as store:
        assert [row["system"] for row in maintenance.systems(store)] == ["ci", "lab", "new"]
    assert not (home / "store/mended").exists()
