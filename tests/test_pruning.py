"""`prune`: what goes and what stays, its archive, and writers that work beside it."""

import gzip
import json
import os
import signal
import subprocess
import sys
from datetime import UTC, datetime, timedelta

import pytest

from lifecycle._ask.reports import run_report
from lifecycle._base.errors import Unavailable
from lifecycle._base.settings import load_settings
from lifecycle._pipeline.sink import open_sink
from lifecycle._store import Store, connect, journal, limits, maintenance, pruning
from lifecycle._wire.rejects import Reject
from lifecycle.events import parse_event
from lifecycle.fold import fold
from tests.properties.fleets import DAY_S, stated
from tests.serve.server import ServeHere
from tests.support import at, event, eventually, tables
from tests.test_recovery import cut_off, empty, entries

pytestmark = pytest.mark.slow

CUT_S = 10_000
CUT = at(CUT_S)
PRUNE = ("prune", "--older-than", CUT.isoformat())


def job(id, since_s, until_s, end="completed", **fields):
    fields = {"pool": "p"} | fields
    begun = [event(since_s, id, "queued", **fields), event(since_s + 10, id, "running", **fields)]
    return begun + ([event(until_s, id, end, **fields)] if until_s else [])


def worker(id, since_s, until_s, first="running", **fields):
    fields = {"pool": "p", "kind": "worker"} | fields
    return [event(since_s, id, first, **fields)] + ([event(until_s, id, "stopped", **fields)] if until_s else [])


def note(time_s, name, value=None, **fields):
    return event(time_s, "p", kind="pool", note=name, value=value, **fields)


SMALL = [note(0, "max_slots", 2), *job("old", 0, 9000), *job("across", 100, 12_000), *job("new", 15_000, 20_000)]


def ids(store):
    return set(store.value("SELECT groupUniqArray(id) FROM events WHERE kind != 'pool'"))


def assert_rows_follow_events(store):
    lines = [row["line"] for row in store.query("SELECT line FROM events WHERE kind != 'pool'").rows]
    histories = {}
    for each in map(parse_event, lines):
        histories.setdefault((each.system, each.kind, each.id), []).append(each)
    folded = [attempt for history in histories.values() for attempt in fold(history)]
    rows = store.query("SELECT system, kind, id, attempt, state, start_time, end_time FROM attempts").rows
    assert sorted(tuple(row.values()) for row in rows) == sorted(
        (a.system, a.kind, a.id, a.attempt, a.state, a.start_time, a.end_time) for a in folded
    )


@pytest.fixture
def ask(quick_cli):
    return lambda words: json.loads(quick_cli(*words.split(), "--format", "json").stdout)


def test_what_later_answers_depend_on_stays_and_the_rest_goes(store, monkeypatch):
    monkeypatch.setattr(pruning, "_KEYS_PER_DELETION", 15)
    carried_by = lambda id: {"runs_as": {"system": "slurm", "id": id}}  # noqa: E731
    stays = [
        *job("open", 0, None),
        *job("across", 0, CUT_S),
        *job("retried", 0, 50),
        *job("retried", 11_000, 11_050, attempt=2),
        *job("noted-later", 0, 50),
        event(11_000, "noted-later", note="looked at"),
        *job("needed", 0, 50),
        *job("same-group", 0, 50, group_id="g"),
        *job("later", 11_000, 11_050, needs=["needed"], group_id="g", host="its-host", **carried_by("carrier")),
        *job("carrier", 0, 50, system="slurm"),
        *job("not-gone", 0, 50, "killed", **carried_by("lingers")),
        *job("lingers", 0, None, system="slurm"),
        *job("ended-when", 0, None),
        event(50, "ended-when", "completed", approximate=True, note="time_unknown"),
        *worker("its-host", 0, 50),
        *worker("leaked-a-disk", 0, 50),
        event(0, "disk", "running", kind="resource", parent="leaked-a-disk"),
        *worker("device", 0, 50),
        *worker("device", 60, None),
        *job("last-on-device", 100, 200, host="device"),
        *worker("last-of-its-pool", 0, 60, pool="q"),
        *job("before-any-worker", 0, 60, pool="r"),
        *worker("first-of-its-pool", 11_000, None, "requested", pool="r"),
        *job("shares", 0, 50, host="node"),
        *job("shares-too", 11_000, 11_050, host="node", pool="q"),
    ]
    goes = [
        *job("old", 0, CUT_S - 1, group_id="over"),
        *job("old-retry", 0, 50, needs=["old"]),
        *job("old-retry", 60, 90, attempt=2),
        *job("earlier-on-device", 0, 40, host="device"),
        *job("earlier-in-r", 0, 50, pool="r"),
        *worker("old-worker", 0, 50, pool="q"),
        event(0, "only-a-note", note="hello"),
    ]
    standing = [note(0, "max_slots", 1), note(5, "max_slots", 2), note(20, "reported_pending", 3), stated(50, 20_000)]
    outdated = [note(10, "reported_pending", 9), note(10, "error", reason="quota"), stated(-90, -50)]
    store.ingest([*stays, *goes, *standing, *outdated])
    store.insert("_exported", ("system", "kind", "id", "attempt"), [("ci", "job", id, 1) for id in ("old", "across")])

    expected = pruning.removable(store, CUT)
    assert expected.lines() == [f"ci: 5 jobs, 1 worker, 3 pool notes ({len(goes) + 3} events)"]
    assert pruning.prune(store, CUT) == expected
    left = store.value("SELECT groupArray(line) FROM events WHERE note != 'pruned'")
    assert sorted(left) == sorted(each.canonical().decode() for each in [*stays, *standing])
    assert_rows_follow_events(store)
    assert store.value("SELECT groupArray(id) FROM _exported") == ["across"]
    assert maintenance.systems(store)[0]["first"] == at(0)
    assert not pruning.prune(store, CUT)
    assert (entries(store), store.value("SELECT count() FROM _pruning")) == ([], 0)


def test_it_asks_for_yes_and_keeps_to_one_system(embedded, quick_cli):
    embedded.ingest([*SMALL, *job("other", 0, 50, system="it's"), Reject(b"?", "a file", "not JSON", "ci")])
    before = tables(embedded)
    assert "ci: 1 job (3 events)\n  it's: 1 job (3 events)\nNothing was changed" in quick_cli(*PRUNE).stderr
    assert "The store has: ci, it's" in quick_cli(*PRUNE, "--yes", "--system", "nope", status=1).stderr
    for wrong in (("--older-than", "400"), ("--older-than", "2150-01-01"), ("--system", ""), ("--archive", "-")):
        quick_cli(*PRUNE, "--yes", *wrong, status=2)
    quick_cli("consume", "--once", "--prune-older-than", "400", status=2)
    assert tables(embedded) == before

    quick_cli("prune", "--older-than", "now", "--yes", "--system", "it's")
    assert (ids(embedded), maintenance.totals(embedded)["rejects"]) == ({"old", "across", "new"}, 1)
    assert "1 reject" in quick_cli("prune", "--older-than", "now", "--yes").stderr
    assert (ids(embedded), maintenance.totals(embedded)["rejects"]) == (set(), 0)


@pytest.mark.parametrize("coverage", [[], [stated(0, 20_000)]], ids=["library", "import"])
def test_pruned_time_is_not_covered_whatever_comes_again(embedded, quick_cli, ask, coverage, tmp_path):
    embedded.ingest(SMALL + coverage)
    period = f"--until {at(20_000).isoformat()}"

    def claims(where=""):
        return ask(f"report idle {period} {where}")[0]["idle_hours"], ask(f"report throughput {period} {where}")[0][
            "covered"
        ]

    assert claims() == (round((40_000 - 8990 - 11_890 - 4990) / 3600, 6), 1)
    quick_cli(*PRUNE, "--yes")
    after_the_cut = (round((20_000 - 2000 - 4990) / 3600, 6), 0)
    assert claims() == after_the_cut
    assert ask(f"report capacity --at {at(5000).isoformat()}")[0]["idle"] is None
    assert "was pruned" in quick_cli("report", "latency").stderr
    assert "was pruned" not in quick_cli("report", "latency", "--since", CUT.isoformat()).stderr

    quick_cli("dump", "-o", tmp_path / "dump.jsonl")
    quick_cli("rebuild")
    assert claims() == after_the_cut
    embedded.ingest(SMALL + coverage)
    assert claims() == after_the_cut
    where = f"--home {tmp_path / 'copy'}"
    quick_cli("import", "events", tmp_path / "dump.jsonl", *where.split())
    assert claims(where) == after_the_cut


def test_removed_workers_do_not_make_a_pool_look_full_or_empty(embedded, quick_cli, ask):
    waits = [event(100, "j", "queued", pool="p"), event(11_000, "j", "running"), *job("busy", 0, None)]
    embedded.ingest([*worker("gone", 0, 9000), *worker("stays", 0, None), *waits])
    assert ask("why j")["causes"] == {"idle": 8900, "busy": 2000}
    quick_cli(*PRUNE, "--yes")
    assert ask("why j")["causes"] == {"unknown": 9900, "busy": 1000}
    told = quick_cli("why", "j")
    assert "was pruned" in told.stdout + told.stderr
    assert "max_slots" not in told.stdout + told.stderr


def test_later_records_of_a_system_that_had_ended_are_covered(embedded, quick_cli, ask):
    embedded.ingest([*job("old", 0, 900), stated(0, 900)])
    quick_cli("prune", "--older-than", "now", "--yes")
    embedded.ingest([*job("next", 3600, 7200), stated(3600, 7200)])
    assert [row["covered"] for row in ask("report throughput --every 1h")][:2] == [0, 1]


def test_archives_restore_coverage_once_all_that_was_there_is_back(embedded, quick_cli, ask, tmp_path):
    embedded.ingest(SMALL)
    question = f"report idle --until {at(20_000).isoformat()}"
    whole, first, second = ask(question), tmp_path / "first.jsonl.gz", tmp_path / "second.jsonl"
    quick_cli(*PRUNE, "--yes", "--archive", first)
    after_first = ask(question)
    assert json.loads(gzip.decompress(first.read_bytes()).splitlines()[-1])["note"] == "restored"
    quick_cli("prune", "--older-than", at(13_000).isoformat(), "--yes", "--archive", second)
    assert embedded.value("SELECT count() FROM events WHERE note = 'pruned'") == 1
    assert len({str(each) for each in (whole, after_first, ask(question))}) == 3

    quick_cli("import", "events", second)
    assert ask(question) == after_first
    quick_cli("import", "events", first)
    assert ask(question) == whole
    quick_cli(*PRUNE, "--yes")
    embedded.ingest(map(parse_event, gzip.decompress(first.read_bytes()).splitlines()[-1:]))
    assert ask(question) == after_first

    # On its own an archive lacks the job that ran across the cut.
    quick_cli("import", "events", first, "--home", tmp_path / "alone")
    assert ask(f"report idle --until {CUT.isoformat()} --home {tmp_path / 'alone'}") == []


def test_an_archive_is_on_disk_first_and_never_replaces_a_file(embedded, quick_cli, tmp_path, monkeypatch):
    embedded.ingest(SMALL)
    before, folder = tables(embedded), tmp_path / "archives"
    archive = (*PRUNE, "--yes", "--archive", folder / "a")
    assert "there is no folder" in quick_cli(*archive, status=1).stderr
    folder.mkdir()

    def while_syncing(act):
        with monkeypatch.context() as patch:
            patch.setattr(os, "fsync", lambda _: act())
            return quick_cli(*archive, status=1).stderr

    def run_out_of_room():
        raise OSError(28, "No space left on device")

    assert "its disk is full. Nothing was removed" in while_syncing(run_out_of_room)
    assert list(folder.iterdir()) == []
    assert "Nothing was removed" in while_syncing(lambda: (folder / "a").write_text("mine"))
    assert "choose a new name" in quick_cli(*archive, status=1).stderr
    assert [path.read_text() for path in folder.iterdir()] == ["mine"]
    assert (tables(embedded), entries(embedded)) == (before, [])


def test_an_entity_that_is_heard_of_during_or_after_a_pruning_ends_right(store):
    store.ingest([each for id in ("during", "late", "after") for each in job(id, 0, 50)])
    meanwhile = [event(11_000, "during", "queued", attempt=2), event(60, "late", "queued", attempt=2)]
    pruning.prune(store, CUT, archive=lambda lines: (list(lines), store.ingest(meanwhile)))
    assert store.value("SELECT count() FROM attempts WHERE state = 'queued' AND attempt = 2") == 2
    assert_rows_follow_events(store)
    store.ingest([event(12_000, id, "running", attempt=2) for id in ("during", "late", "after")])
    assert store.value("SELECT groupArray(state) FROM attempts") == ["running"] * 3


@pytest.mark.parametrize("arriving", [event(11_000, "old", "queued", attempt=2), event(0, "old", "queued", pool="p")])
def test_a_writer_that_read_before_a_pruning_and_writes_after_it_leaves_no_frozen_row(store, monkeypatch, arriving):
    store.ingest(SMALL)
    write, listed = Store._write, []

    def write_after_the_deletions(self, folded):
        monkeypatch.setattr(Store, "_write", write)
        finish(store, listed[0])
        write(self, folded)

    def let_the_writer_in(_, entry):
        listed.append(entry)
        monkeypatch.setattr(Store, "_write", write_after_the_deletions)
        store.ingest([arriving])

    finish = pruning.finish
    monkeypatch.setattr(pruning, "finish", let_the_writer_in)
    pruning.prune(store, CUT)
    assert_rows_follow_events(store)
    store.ingest([event(12_000, "old", "running", attempt=2)])
    assert store.value("SELECT groupArray(state) FROM attempts WHERE id = 'old'") == ["running"]


def test_an_event_that_is_not_folded_yet_keeps_its_entity(embedded):
    embedded.ingest(job("retried", 0, 50))
    waiting = [event(60, "retried", "queued", attempt=2), event(0, "new", "queued")]
    embedded.insert_lines("_events", ["line"], [each.canonical() for each in waiting], "LineAsString")
    assert not pruning.prune(embedded, CUT)


def test_two_prunings_do_not_run_at_once(embedded, monkeypatch):
    embedded.ingest(SMALL)
    with monkeypatch.context() as other:
        other.setattr(journal.socket, "gethostname", lambda: "elsewhere")
        journal.Entry(embedded, "prune", "theirs", cut=CUT.isoformat(), system="").write()
    with pytest.raises(Unavailable, match="on elsewhere is pruning"):
        pruning.prune(embedded, CUT)
    assert ("old" in ids(embedded), entries(embedded)) == (True, ["prune:theirs"])


def test_a_pruning_that_is_cut_off_is_finished_or_not_begun(embedded, monkeypatch):
    outcomes = []
    for writes in range(1, 99, 4):
        empty(embedded)
        embedded.ingest(SMALL[:2])
        embedded.ingest(SMALL)
        was_cut_off = cut_off(monkeypatch, lambda: pruning.prune(embedded, CUT), writes)
        assert embedded.value("SELECT count() FROM attempts WHERE end_time IS NULL") == 0
        connect(load_settings())
        assert_rows_follow_events(embedded)
        assert (entries(embedded), embedded.value("SELECT count() FROM _pruning")) == ([], 0)
        outcomes.append(("old" in ids(embedded), embedded.value("SELECT count() FROM events WHERE note = 'pruned'")))
        if not was_cut_off:
            break
    assert set(outcomes) == {(True, 0), (False, 1)}
    assert outcomes == sorted(outcomes, reverse=True)


def _aged(id, days):
    seconds = (datetime.now(UTC) - timedelta(days=days) - at(0)).total_seconds()
    return job(id, seconds, seconds + DAY_S)


def test_consume_once_prunes_after_it_has_caught_up(embedded, cli):
    embedded.ingest([*_aged("old", 500), *_aged("recent", 300)])
    assert "ci: 1 job" in cli("consume", "--once", env={"LIFECYCLE_PRUNE_OLDER_THAN": "400d"}).stderr
    assert ids(embedded) == {"recent"}


@pytest.mark.parametrize("daemon", [["consume"], ["serve", "--port", "0", "--consume"]], ids=lambda words: words[0])
def test_a_daemon_prunes_what_kafka_held_when_it_began(use_clickhouse, use_kafka, store_of_daemon, daemon):
    with open_sink(load_settings()) as sink:
        for each in reversed([*_aged("old", 500), *_aged("recent", 300)]):
            sink.write([each])
    with subprocess.Popen([sys.executable, "-m", "lifecycle", *daemon, "--prune-older-than", "400d"]) as process:
        try:
            eventually(lambda: store_of_daemon.value("SELECT groupArray(id) FROM attempts") == ["recent"])
            assert ids(store_of_daemon) == {"recent"}
        finally:
            process.send_signal(signal.SIGTERM)
    assert process.returncode == 0


@pytest.fixture
def store_of_daemon(use_clickhouse):
    store = connect(load_settings())
    yield store
    store.close()


def warned(store):
    return [note for note in run_report(store, "capacity", now=at(DAY_S)).notes if "past the limit" in note]


def test_events_that_were_turned_away_stay_as_long_as_their_entity(store, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setitem(limits.LIMITS, "job", limits.Limit(100, 2**20))
        for id, end_s in (("open", None), ("ended", 500)):
            store.ingest(job(id, 0, None) + [event(20 + n, id, "running") for n in range(105)])
            store.ingest([event(end_s, id, "completed")] if end_s else [])
    store.ingest([note(0, "max_slots", 2), Reject(b"?", "a file", "not JSON", "ci")])
    before, cut = warned(store), datetime.now(UTC) + timedelta(seconds=1)
    assert "7 events of job open of ci" in before[0]

    expected = pruning.removable(store, cut)
    assert expected.lines() == ["ci: 1 job (101 events)", "8 rejects"]
    assert pruning.prune(store, cut) == expected
    assert warned(store) == before
    assert not pruning.removable(store, cut)
    assert (maintenance.rebuild(store).recovered, ids(store)) == (7, {"open"})


def test_an_entity_stays_as_long_as_its_events_that_were_turned_away(store, monkeypatch):
    """Else a rebuild would make a job of those alone, which never ends."""
    with monkeypatch.context() as patch:
        patch.setitem(limits.LIMITS, "job", limits.Limit(100, 2**20))
        store.ingest([*(event(n, "cut off", "running") for n in range(105)), event(500, "cut off", "completed")])
    store.ingest(job("old", 0, 50))
    assert pruning.prune(store, CUT).lines() == ["ci: 1 job (3 events)"]
    assert maintenance.rebuild(store).recovered == 5
    assert store.query("SELECT id, seconds FROM attempts").rows == [{"id": "cut off", "seconds": 500}]
    pruning.prune(store, CUT)
    assert ids(store) == set()


def test_what_was_pruned_is_not_taken_for_silence_a_missing_size_or_a_typing_error(embedded, quick_cli):
    embedded.ingest([*SMALL, *job("first", 0, 50, system="lab"), *job("second", 11_000, 11_050, system="lab")])
    quick_cli(*PRUNE, "--yes")
    instant = ("--at", at(9000).isoformat())
    told = quick_cli("check", "--only", "silence", *instant).stderr
    assert told.count("was pruned") == 1
    assert "in ci, lab before" in told
    assert "silence in lab" in quick_cli("check", "--only", "silence", "--at", at(20_000).isoformat(), status=1).stdout
    assert "no size" not in quick_cli("report", "capacity", *instant).stderr
    assert "(history before 2026-03-02 02:46:40Z was pruned)" in quick_cli("show", "old", status=1).stderr


def test_check_and_a_workers_page_say_what_they_lack(embedded, home, quick_cli, monkeypatch):
    monkeypatch.setitem(limits.LIMITS, "job", limits.Limit(100, 2**20))
    embedded.ingest([*worker("early", 0, None), *worker("late", 11_000, None), *job("other", 0, None, system="lab")])
    embedded.ingest([*job("first", 0, 50, host="early"), *job("second", 100, 150, host="early")])
    embedded.ingest(event(12_000 + n, "runaway", "running", pool="p", host="late") for n in range(105))
    assert pruning.prune(embedded, CUT).lines() == ["ci: 1 job (3 events)"]

    def lacks(text):
        return "which was pruned" in text, "5 events of job runaway" in text

    def check(*options):
        return lacks(quick_cli("check", "--only", "orphans", *options).stderr)

    assert check("--at", at(30).isoformat()) == (True, False)
    assert check() == (False, True)
    assert check("--system", "lab") == check("--system", "lab", "--at", at(30).isoformat()) == (False, False)
    with ServeHere(home) as server:
        assert lacks(server.get("/worker?id=early").text) == (True, False)
        assert lacks(server.get("/worker?id=late").text) == (False, True)
