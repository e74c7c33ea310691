"""Answers about Slurm's and SWF's files claim no more than the files show."""

import json

import pytest

from .helpers import FIXTURES
from .test_slurm_coverage import HOUR, steady

pytestmark = pytest.mark.slow


class Answers:
    def __init__(self, cli):
        self.cli = cli

    def load(self, name, *options):
        return self.cli("import", FIXTURES / "cases" / name, "--tz", "UTC", *options).stderr

    def ask(self, *question):
        return json.loads(self.cli(*question, "--format", "json").stdout)

    def causes(self, id):
        return {cause: seconds for cause, seconds in self.ask("why", id)["causes"].items() if seconds}

    def idle_hours(self, *options):
        return sum(row["idle_hours"] or 0 for row in self.ask("report", "idle", *options))

    def latency(self, *options):
        return {row["stage"]: row for row in self.ask("report", "latency", *options)}


@pytest.fixture
def store(embedded, quick_cli):
    return Answers(quick_cli)


def test_a_weeks_export_of_a_full_pool(store):
    store.load("sacct-one-week.psv", "--slots", "cpu=10")
    assert (store.idle_hours(), store.causes(1)) == (0, {"unknown": 19 * 24 * HOUR})
    store.load("sacct-one-week.psv", "--slots", "cpu=10", "--covers", "2026-03-01..2026-03-08")
    (row,) = store.ask("report", "capacity", "--at", "2026-03-04")
    assert (store.idle_hours(), row["busy"], row["idle"]) == (0, 10, 0)


def test_a_month_that_was_not_imported_is_not_idle(store):
    for since in (0, 60 * 24 * HOUR):
        store.cli("import", "-", "--slots", "x=10", input=steady(30, since=since, now=since + 17_400, pool="x"))
    # In each export, six jobs run at a time from the first End to the last Submit.
    assert store.idle_hours() == pytest.approx(2 * 4 * (17_400 - HOUR) / HOUR, abs=0.01)


@pytest.mark.parametrize("order", [1, -1])
def test_one_months_size_leaves_another_month_alone(store, order):
    months = [("january", 10, "2026-01-01..2026-01-31T23:59"), ("february", 20, "2026-02-01..2026-02-28")][::order]
    for name, slots, _ in months:
        store.load(f"sacct-{name}.psv", "--slots", f"cpu={slots}")
    assert store.ask("report", "idle", "--until", "2026-02-01")[0]["idle_hours"] == 0, "it was seen full"
    assert store.ask("report", "idle", "--since", "2026-02-01")[0]["idle_hours"] is None
    rows = store.ask("report", "capacity", "--every", "7d", "--since", "2026-01-08", "--until", "2026-01-22")
    assert {(row["max_slots"], row["busy"]) for row in rows} == {(10, 10)}
    for name, slots, period in months:
        store.load(f"sacct-{name}.psv", "--slots", f"cpu={slots}", "--covers", period)
    assert (store.idle_hours("--until", "2026-02-01"), store.idle_hours()) == (0, 10 * 27 * 24)


def test_a_size_can_be_dated(store):
    sizes = ("--slots", "cpu=10", "--slots", "cpu=20@2026-02-27")
    store.load("sacct-february.psv", *sizes, "--covers", "2026-02-01..2026-02-28")
    assert store.idle_hours() == 10 * 24


@pytest.mark.parametrize("period", [(), ("--covers", "2026-01-01..")])
def test_partitions_that_share_a_node(store, period):
    assert "--one-pool" in store.load("sacct-shared-nodes.psv", "--slots", "long=10", "--slots", "short=10", *period)
    assert (store.causes(2), store.idle_hours()) == ({"unknown": 24 * HOUR}, 0)
    answer = store.cli("why", 2)
    assert "--one-pool" in answer.stdout + answer.stderr
    path = FIXTURES / "cases/sacct-shared-nodes.psv"
    store.cli("import", "slurm", path, "--tz=UTC", "--one-pool=n", "--slots=n=10", *period)
    assert store.causes(2) == {"busy": 24 * HOUR}


def test_a_job_that_waits_in_several_partitions(store):
    store.load("sacct-several-partitions.psv", "--slots", "high=8", "--slots", "debug=8")
    rows = store.ask("report", "pending")
    assert {row["pool"]: (row["pending"], row["shared"]) for row in rows} == {
        "cpu": (1, 0),
        "debug": (2, 2),
        "high": (3, 2),
    }
    assert [row["pending"] for row in store.ask("report", "pending", "--pool", "debug")] == [2]
    assert sorted(row["id"] for row in store.ask("report", "pending", "--list")) == ["1", "2", "3", "4"]
    assert store.causes(2) == {"busy": 120}


def test_a_suspended_job_holds_no_slots(store):
    for _ in range(2):
        store.load("sacct-suspended.psv", "--slots", "cpu=16", "--covers", "2026-03-02T10:00..2026-03-02T14:00")
        assert store.idle_hours() == 32
    query = "SELECT stage, sum(seconds) AS s FROM stages WHERE id = '1' GROUP BY stage"
    assert {row["stage"]: row["s"] for row in store.ask("sql", query)} == {
        "queued": 0,
        "running": HOUR,
        "suspended": 3 * HOUR,
    }


def test_an_unknown_run_time_keeps_its_wait(store):
    store.load("swf-unknown-run-time.swf")
    rows = store.latency()
    assert (rows["queued"]["count"], rows["queued"]["mean"], rows["running"]["count"]) == (2, 2550, 1)
    notes = store.cli("report", "latency").stderr
    assert ("records do not give" in " ".join(notes.split()), "close-lost" in notes) == (True, False)


def test_a_reused_id_is_flagged_and_no_retry(store):
    store.load("sacct-reused-ids.psv")
    assert store.ask("sql", "SELECT count() AS jobs, max(attempt) AS most FROM attempts") == [{"jobs": 4, "most": 1}]
    assert "reused_id" in store.cli("report", "quality").stdout


def load_real(store, path, *options):
    columns = path.with_suffix(".psv.columns").read_text().strip().replace("|", ",")
    store.cli("import", "slurm", path, "--columns", columns, "--tz", "UTC", *options)


def test_an_export_of_three_days_from_a_real_cluster(shared_data, store):
    load_real(store, shared_data / "slurm/xdmod-pozidriv.psv", "--slots", "black=1500")
    stages = store.latency()
    figures = {
        name: [row[key] for key in ("count", "mean", "p50", "p90", "p99", "max")] for name, row in stages.items()
    }
    del figures["total"]
    assert figures == {
        "blocked": pytest.approx([40, 118, 121, 121, 121, 121], abs=0.01),
        "queued": pytest.approx([11704, 7576.19, 141, 24351.5, 70092.71, 441534], abs=0.01),
        "running": pytest.approx([11285, 2143.09, 311, 2318, 15947.84, 679179], abs=0.01),
    }
    assert "419" in store.cli("report", "latency").stderr  # jobs that were cancelled in the queue
    assert store.latency("--started")["queued"]["mean"] == pytest.approx(6687, abs=1)

    # It was submitted 4d 18h 56m 32s before the file's first End.
    causes = store.causes(990264)
    assert causes["unknown"] + causes.get("busy", 0) >= 413_792
    assert causes.get("idle", 0) <= 441_534 - 413_792


def test_waits_end_where_a_real_clusters_records_end(shared_data, store):
    load_real(store, shared_data / "slurm/sonar-fox-2025.psv")
    longest_s = (12 * 24 + 21) * HOUR
    assert longest_s - 600 < store.latency()["queued"]["oldest_open"] <= longest_s
    oldest = max(store.ask("report", "pending", "--list"), key=lambda row: row["age"])
    assert longest_s - 600 < store.ask("why", oldest["id"])["queued"] <= longest_s
    assert "when the records end" in " ".join(store.cli("why", oldest["id"]).stdout.split())
