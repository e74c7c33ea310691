"""The attributes that answers understand, and importing old files again to get them.

`released-0.1.jsonl` and `released-0.2.jsonl` are what `dump` gave after those versions had imported the same files.
"""

import shutil
import sqlite3
from contextlib import closing

import pytest

from lifecycle.collectors import _csv, _slurm
from tests.collectors.helpers import FIXTURES, attempts, collect, text_source

FOLDER = FIXTURES / "attributes"
KEYS = ("user", "account", "time_limit_s", "priority", "gpus", "nodes", "memory_mb", "commit", "branch", "workflow")
FILES = {
    "slurm": "sacct.psv",
    "csv": "jobs.csv",
    "autotest": "entries.tsv",
    "github": "webhook.json",
    "taskcluster": "tasks.jsonl",
    "swf": "log.swf",
}
BUILT = "commit=4f2a9c1 branch=main"
EXPECTED = {
    ("slurm", "1"): "user=ann account=physics time_limit_s=7200 priority=500 gpus=4 nodes=2 memory_mb=64000",
    ("slurm", "2"): "user=bob account=biology time_limit_s=86400 priority=400 gpus=6 nodes=3 memory_mb=24576",
    ("slurm", "3"): "user=bob account=biology priority=300 gpus=3 nodes=2 memory_mb=2048",
    ("csv", "1"): f"user=ann account=physics time_limit_s=90 priority=7 gpus=2 nodes=1 memory_mb=16384 {BUILT} "
    "workflow=build",
    ("csv", "2"): f"account=biology priority=7 nodes=n[1-2] {BUILT} workflow=build",
    ("autotest", "1"): "user=ann time_limit_s=5400 priority=40",
    ("github", "1"): f"user=ann {BUILT} workflow=build",
    ("taskcluster", "1"): f"user=ann@example.org time_limit_s=1800 priority=high {BUILT}",
    ("taskcluster", "2"): "user=ann@example.org time_limit_s=1800 priority=high",
    ("taskcluster", "3"): "user=bob@example.org",
    ("swf", "1"): "user=12 time_limit_s=3600 memory_mb=4096",
    ("cylc", "rain/run1//1/model"): "user=ann time_limit_s=5400 workflow=rain",
}


def cylc_run(folder):
    shutil.copytree(FIXTURES / "cylc/run1", folder)
    with closing(sqlite3.connect(folder / "log/db")) as database:
        database.executescript((FIXTURES / "cylc/db.sql").read_text())
    (folder / ".service").mkdir()
    (folder / ".service/contact").write_text("CYLC_WORKFLOW_OWNER=ann\n")
    return folder


@pytest.mark.slow
@pytest.mark.parametrize("version", ["0.1", "0.2"])
def test_importing_again_adds_the_attributes_and_changes_nothing_else(version, embedded, quick_cli, tmp_path):
    def rows(sql):
        return embedded.query(sql).rows

    def import_all():
        paths = {format_: FOLDER / name for format_, name in FILES.items()} | {"cylc": run}
        return "".join(quick_cli("import", format_, path, "--tz", "UTC").stderr for format_, path in paths.items())

    def the_rest():
        return [
            rows("SELECT * EXCEPT attrs FROM attempts ORDER BY system, id, attempt"),
            rows("SELECT * EXCEPT attrs FROM stages ORDER BY system, id, attempt, position"),
        ]

    run = cylc_run(tmp_path / "run1")
    quick_cli("import", "events", FOLDER / f"released-{version}.jsonl")
    before, old = the_rest(), rows("SELECT attrs FROM attempts ORDER BY system, id, attempt")

    assert "Warning" not in import_all()

    assert the_rest() == before
    new = rows("SELECT system, id, attempt, attrs FROM attempts ORDER BY system, id, attempt")
    assert all(was["attrs"].keys() <= row["attrs"].keys() for was, row in zip(old, new, strict=True))
    found = {
        (row["system"], row["id"]): " ".join(f"{key}={row['attrs'][key]}" for key in KEYS if key in row["attrs"])
        for row in new
        if row["attempt"] == 1
    }
    assert {job: found[job] for job in EXPECTED} == EXPECTED
    events = rows("SELECT count() FROM events WHERE kind = 'job'")
    import_all()
    assert rows("SELECT count() FROM events WHERE kind = 'job'") == events


@pytest.mark.parametrize(
    ("asked", "gpus"),
    [
        ("gpu", "3"),
        ("gpu:k80", "3"),
        ("gpu:2080ti:2,mic:4", "6"),
        ("PER_NODE:gpu:2", "6"),
        ("PER_JOB:gpu:4", "4"),
        ("PER_TASK:gpu:1", None),
        ("gpumem:8000", None),
    ],
)
def test_gpus_that_were_asked_for_as_gres_are_for_each_node(asked, gpus):
    text = f"JobID|State|Submit|Start|End|NNodes|ReqGRES\n1|COMPLETED|1772442000|1772442010|1772442020|3|{asked}\n"
    events, _, _ = collect(_slurm.COLLECTOR, text_source(text))
    assert attempts(events)["1", 1].attrs.get("gpus") == gpus


def test_gpus_that_are_no_number_are_said(embedded, quick_cli):
    text = "id,started_at,ended_at,gpus\n1,2026-03-02T09:00:00Z,2026-03-02T09:05:00Z,2xA100\n"
    assert "its gpus is not a plain number" in quick_cli("import", "csv", input=text).stderr


@pytest.mark.parametrize(
    ("column", "cell", "limit_s"),
    [("Time limit (h)", "2", "7200"), ("time_limit", "1:30:00", "5400"), ("time_limit", "90", None)],
)
def test_a_time_limit_in_a_table_needs_a_unit(column, cell, limit_s):
    text = f"id,started_at,ended_at,{column}\n1,2026-03-02T09:00:00Z,2026-03-02T09:05:00Z,{cell}\n"
    events, rejects, _ = collect(_csv.COLLECTOR, text_source(text))
    assert (attempts(events)["1", 1].attrs.get("time_limit_s"), rejects) == (limit_s, [])
