import gzip
import json
import os
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest

from lifecycle.collectors._cylc import COLLECTOR, watch
from lifecycle.collectors._cylc.handler import handled
from lifecycle.events import RunsAs

from .helpers import FIXTURES, attempts, collect, stages, text_source

MODEL, QUICK, STALE, PLOT = (f"rain/run1//1/{name}" for name in ("model", "quick", "stale", "plot"))
LOG = "log/scheduler/01-start-01.log"


@pytest.fixture
def run(tmp_path):
    folder = shutil.copytree(FIXTURES / "cylc" / "run1", tmp_path / "cylc-run" / "rain" / "run1")
    change(folder, (FIXTURES / "cylc" / "db.sql").read_text())
    return folder


def change(run, sql):
    with closing(sqlite3.connect(run / "log" / "db")) as database:
        database.executescript(sql)


def append(path, *lines):
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("a") as file:
        file.writelines(f"{line}\n" for line in lines)


def steps(attempt):
    return [(stage.step or stage.stage, stage.seconds) for stage in attempt.stages]


def as_it_was_during_the_kill(run, folder):
    early = shutil.copytree(run, folder)
    (early / LOG).write_text("".join((run / LOG).read_text().splitlines(keepends=True)[:18]))
    change(
        early,
        """DELETE FROM task_jobs WHERE submit_num = 2;
        DELETE FROM task_events WHERE name = 'model';
        UPDATE task_jobs SET time_run_exit = NULL, run_status = NULL WHERE name = 'model';
        UPDATE task_states SET status = 'running', submit_num = 1 WHERE name = 'model';
        INSERT INTO task_pool VALUES ('1', 'model');""",
    )
    return early


def test_a_run_folder(run):
    before = (run / "log" / "db").read_bytes()
    events, rejects, context = collect(COLLECTOR, run, runs_as_system="fox")
    found = attempts(events)
    assert {key: steps(attempt) for key, attempt in found.items()} == {
        (MODEL, 1): [
            ("waiting", 20),
            ("queued", 30),
            ("preparing", 2),
            ("submitted", 68),
            ("running", 180),
            ("killing", 2),
        ],
        (MODEL, 2): [("held", 0), ("preparing", 1), ("submitted", 9), ("running", 220)],
        (QUICK, 1): [("waiting", 0), ("queued", 1), ("preparing", 1), ("submitted", 13), ("running", 45)],
        (STALE, 1): [("waiting", 30)],
        (PLOT, 1): [("waiting", None)],
    }
    killed = found[MODEL, 1]
    assert (killed.state, killed.outcome, killed.approximate) == ("killed", "cancellation", True)
    assert (killed.pool, killed.group_id, killed.attrs["cylc_version"]) == ("hpc", "rain/run1", "8.6.0")
    assert [found[key].runs_as for key in ((MODEL, 1), (MODEL, 2), (QUICK, 1))] == [
        RunsAs(system="fox", id="41"),
        RunsAs(system="fox", id="42"),
        None,
    ]
    assert (found[STALE, 1].outcome, found[STALE, 1].reason) == ("skip", "expired")
    assert found[PLOT, 1].needs == (MODEL,)
    assert (rejects, context.remarks, [a.flags for a in found.values() if a.flags]) == ([], [], [])
    assert (run / "log" / "db").read_bytes() == before


@pytest.mark.parametrize("path", ["log/db", "log", "..", "../.."])
def test_any_way_of_naming_the_run_gives_the_same(run, path):
    (run.parent / "runN").symlink_to("run1")
    assert collect(COLLECTOR, run / path)[0] == collect(COLLECTOR, run)[0]


def test_a_database_alone_says_what_it_lacks(run, tmp_path):
    lone = shutil.copy(run / "log" / "db", tmp_path / "copy.db")
    events, _, context = collect(COLLECTOR, lone)
    assert steps(attempts(events)["run-aaaaaaaa//1/quick", 1])[-2:] == [("submitted", 0), ("running", 58)]
    assert [word in " ".join(context.remarks) for word in ("--workflow", "no scheduler log", "two polls")] == [True] * 3
    # The guess gives way once job.status is there.
    events = collect(COLLECTOR, lone, workflow="rain/run1")[0] + collect(COLLECTOR, run)[0]
    assert stages(events)[QUICK, 1][-1] == ("running", 45)


def test_a_snapshot_and_a_later_one_give_the_later_one(run, tmp_path):
    early = collect(COLLECTOR, as_it_was_during_the_kill(run, tmp_path / "early"))[0]
    later = collect(COLLECTOR, run)[0]
    assert stages(early)[MODEL, 1][-1] == ("killing", None)
    assert stages(early + later) == stages(later)


def test_a_job_that_reports_its_signal_before_cylc_logs_the_kill_is_still_cancelled(run, tmp_path):
    status = ["CYLC_JOB_EXIT=TERM", "CYLC_JOB_EXIT_TIME=2026-03-02T10:05:02Z"]
    append(run / "log/job/1/model/01/job.status", *status)
    early = as_it_was_during_the_kill(run, tmp_path / "early")
    (early / LOG).write_text("2026-03-02T10:00:00Z INFO - Workflow: rain/run1\n")
    (early / "log/job/1/model/01/job-activity.log").unlink()
    first = collect(COLLECTOR, early)[0]
    assert attempts(first)[MODEL, 1].outcome == "failure"
    assert attempts(first + collect(COLLECTOR, run)[0])[MODEL, 1].outcome == "cancellation"


def test_a_start_before_the_submit_command_returned_is_no_return_to_the_queue(run):
    change(run, "UPDATE task_jobs SET time_run = '2026-03-02T10:05:10Z' WHERE submit_num = 2")
    assert steps(attempts(collect(COLLECTOR, run)[0])[MODEL, 2])[-2:] == [("submitted", 0), ("running", 229)]


def test_a_spawning_stamped_late_does_not_block_a_queued_task(run):
    change(run, "UPDATE task_states SET time_created = '2026-03-02T10:00:01Z' WHERE name = 'quick'")
    assert steps(attempts(collect(COLLECTOR, run)[0])[QUICK, 1])[:3] == [
        ("waiting", 0),
        ("queued", 1),
        ("preparing", 1),
    ]


def test_setting_a_failed_task_to_succeeded_does_not_lengthen_its_job(run):
    change(run, "UPDATE task_jobs SET run_status = 0, time_run_exit = '2026-03-02T18:00:00Z' WHERE job_id = '41'")
    assert steps(attempts(collect(COLLECTOR, run)[0])[MODEL, 1])[-2:] == [("running", 180), ("killing", 2)]


def test_a_failed_submission_and_its_retry(run):
    change(
        run,
        """INSERT INTO task_jobs VALUES ('1', 'plot', 1, '2026-03-02T10:10:00Z', '2026-03-02T10:10:04Z', 1,
            NULL, NULL, NULL, NULL, 'hpc', 'slurm', NULL);
        INSERT INTO task_events VALUES ('1', 'plot', 1, '2026-03-02T10:10:04Z', 'submission retry');""",
    )
    found = attempts(collect(COLLECTOR, run)[0])
    assert (steps(found[PLOT, 1])[-1], found[PLOT, 1].outcome) == (("preparing", 4), "error")
    assert steps(found[PLOT, 2]) == [("waiting", None)]


def test_a_waiting_task_that_is_removed_ends(run):
    change(run, "DELETE FROM task_pool")
    assert attempts(collect(COLLECTOR, run)[0])[PLOT, 1].flags == ["end_unknown"]
    append(run / LOG, "2026-03-02T10:13:00Z INFO - Removed tasks: 1/plot (flows=1)")
    removed = attempts(collect(COLLECTOR, run)[0])[PLOT, 1]
    assert (steps(removed), removed.outcome, removed.flags) == ([("waiting", 600)], "skip", [])


def test_each_job_has_the_version_that_ran_it(run):
    append(run / "log/scheduler/02-restart-02.log", "2026-03-02T10:05:05Z INFO - Cylc version: 8.7.0")
    found = attempts(collect(COLLECTOR, run)[0])
    assert [found[MODEL, number].attrs["cylc_version"] for number in (1, 2)] == ["8.6.0", "8.7.0"]


def test_bad_rows_are_rejected_and_the_rest_is_read(run):
    change(run, "UPDATE task_states SET submit_num = 'x' WHERE name = 'plot'")
    change(run, "UPDATE task_jobs SET submit_num = 1.5 WHERE name = 'quick'")
    events, rejects, _ = collect(COLLECTOR, run)
    assert [(reject.origin.rpartition(", ")[2], reject.cause) for reject in rejects] == [
        ("task_jobs row 3", "the submit number 1.5 is not a whole number"),
        ("task_states row 4", "the submit number 'x' is not a whole number"),
    ]
    assert attempts(events)[MODEL, 2].outcome == "success"


def test_an_odd_status_costs_only_the_outcome(run):
    whole = stages(collect(COLLECTOR, run)[0])
    change(run, "UPDATE task_states SET status = 'dozing' WHERE name = 'plot'")
    change(run, "UPDATE task_jobs SET run_status = 7 WHERE submit_num = 2")
    events, rejects, context = collect(COLLECTOR, run)
    assert (stages(events), attempts(events)[MODEL, 2].outcome, rejects) == (whole, "", [])
    assert ["unknown value 7" in context.remarks[0], "unknown value 'dozing'" in context.remarks[1]] == [True, True]


def test_an_odd_time_costs_only_itself(run):
    change(run, "UPDATE task_jobs SET time_run = 'soon' WHERE name = 'quick'")
    change(run, "UPDATE task_jobs SET time_run_exit = 'later' WHERE submit_num = 2")
    events, rejects, context = collect(COLLECTOR, run)
    found = attempts(events)
    assert (stages(events)[QUICK, 1][-1], rejects) == (("running", 45), [])  # from job.status
    assert (found[MODEL, 2].outcome, found[MODEL, 2].flags) == ("success", ["end_unknown"])
    assert ["'soon'" in " ".join(context.remarks), "'later'" in " ".join(context.remarks)] == [True, True]


def test_only_a_watched_folder_of_runs_counts_as_all_jobs(run):
    for folder, periods in ((run, 0), (run / "log" / "db", 0), (run.parent.parent, 1)):
        context = COLLECTOR.context(folder=[str(folder)])
        assert list(watch.poll(context, {}))
        assert len(context.periods) == periods
    assert collect(COLLECTOR, run)[2].periods == []


def test_what_is_no_run_is_refused(run, tmp_path):
    (tmp_path / "empty").mkdir()
    change(run, "DROP TABLE workflow_params")
    context = collect(COLLECTOR, text_source("a,b"), tmp_path / "empty", run)[2]
    expected = ["not a Cylc run's folder", "holds no Cylc run", "not the database of a Cylc 8 run"]
    assert [part in reason for part, (_, reason) in zip(expected, context.refusals, strict=True)] == [True] * 3


def test_a_packed_database_is_refused_with_the_remedy(run, tmp_path):
    (tmp_path / "db.gz").write_bytes(gzip.compress((run / "log" / "db").read_bytes()))
    assert "unpack it" in collect(COLLECTOR, tmp_path / "db.gz")[2].refusals[0][1]


def test_a_new_run_under_an_old_name_is_refused(run):
    context = COLLECTOR.context()
    context.history = collect(COLLECTOR, run)[0]
    change(run, "UPDATE workflow_params SET value = 'bbbbbbbb' WHERE key = 'uuid_str'")
    assert list(COLLECTOR.collect(run, context=context)) == []
    assert "holds another run named 'rain/run1'" in context.refusals[0][1]


def test_the_watcher_yields_only_news(run, tmp_path):
    live = as_it_was_during_the_kill(run, tmp_path / "runs" / "live")
    context, state = COLLECTOR.context(folder=[str(live.parent)]), {}
    first = list(watch.poll(context, state))
    assert list(watch.poll(context, state)) == []
    shutil.copytree(run, live, dirs_exist_ok=True)
    second = list(watch.poll(context, json.loads(json.dumps(state))))
    assert {event.id for event in second} == {MODEL}
    assert not set(first) & set(second)
    assert stages(first + second) == stages(collect(COLLECTOR, run)[0])


def test_the_watcher_passes_over_settled_tasks_until_they_are_triggered_again(run, monkeypatch):
    monkeypatch.setattr(watch, "_SETTLING_S", 60)
    context, state = COLLECTOR.context(folder=[str(run)]), {}
    first = list(watch.poll(context, state))
    append(run / "log/job/1/quick/01/job.status", "CYLC_JOB_INIT_TIME=2026-03-02T10:00:16Z")
    assert (list(watch.poll(context, state)), list(watch.poll(context, state))) == ([], [])
    change(run, "INSERT INTO task_pool VALUES ('1', 'quick')")
    append(run / LOG, "2026-03-02T11:00:00Z INFO - [1/quick:waiting] => waiting(queued)")
    assert steps(attempts([*first, *watch.poll(context, state)])[QUICK, 2]) == [("queued", None)]


def test_the_watcher_leaves_a_quiet_run_alone_until_it_changes(run, monkeypatch):
    monkeypatch.setattr(watch, "_QUIET_S", -1)
    context, state = COLLECTOR.context(folder=[str(run)]), {}
    assert list(watch.poll(context, state))
    stamp = (run / "log" / "db").stat()
    change(run, "DELETE FROM task_pool")
    os.utime(run / "log" / "db", ns=(stamp.st_atime_ns, stamp.st_mtime_ns))
    assert list(watch.poll(context, state)) == []
    os.utime(run / "log" / "db", (stamp.st_atime, stamp.st_mtime + 5))
    assert [(event.id, event.state) for event in watch.poll(context, state)] == [(PLOT, "completed")]


def test_watch_resumes_and_says_when_there_is_no_run(run, quick_cli, embedded, tmp_path):
    assert "no Cylc run has started" in quick_cli("watch", "cylc", tmp_path / "none", "--once", status=1).stderr
    assert "Wrote 0 events" not in quick_cli("watch", "cylc", run, "--once").stderr
    assert "Wrote 0 events" in quick_cli("watch", "cylc", run, "--once").stderr


def call(event, number="1", submitted="10:00:52", started="10:02:00", finished="10:05:02"):
    times = [f"2026-03-02T{time}Z" if time else "None" for time in (submitted, started, finished)]
    names = ("event", "workflow", "id", "submit_num", "platform_name", "job_runner_name", "job_id")
    values = dict(zip(names, (event, "rain/run1", "1/model", number, "hpc", "slurm", "41"), strict=True))
    return values | dict(zip(("submit_time", "start_time", "finish_time"), times, strict=True))


def test_the_handler_agrees_with_the_import_and_sees_a_kill(run):
    calls = [call("submitted", started="", finished=""), call("started", finished=""), call("failed")]
    events = [event for values in calls for event in handled(values, run, COLLECTOR.context())]
    assert steps(attempts(events)[MODEL, 1]) == [("submitted", 68), ("running", 181), ("killing", 1)]
    imported = collect(COLLECTOR, run)[0]
    assert stages(events + imported) == stages(imported)


@pytest.mark.parametrize("values", [call("late"), call("succeeded", number="0"), call("submission failed")])
def test_the_handler_makes_nothing_up(values):
    assert list(handled(values, None, COLLECTOR.context())) == []


@pytest.mark.slow
def test_the_handler_as_a_command(quick_cli):
    command = [sys.executable, "-m", "lifecycle._cli.cylc_handler"]
    subprocess.run([*command, *call("retry").values()], check=True)
    bad = subprocess.run([*command, *call("retry", number="x").values()], capture_output=True, text=True)
    assert (bad.returncode, "submit number" in bad.stderr) == (1, True)
    rows = json.loads(quick_cli("sql", "SELECT id, outcome, seconds FROM attempts", "--format", "json").stdout)
    assert rows == [{"id": MODEL, "outcome": "failure", "seconds": 250}]


def test_the_recorded_kill_lingers_and_overlaps_its_retrigger(shared_data, quick_cli, embedded):
    recorded = shared_data / "recorded"
    quick_cli("import", "--tz", "UTC", recorded / "cylc", recorded / "sacct" / "wide.psv")
    (kill,) = json.loads(quick_cli("report", "kills", "--system", "cylc", "--format", "json").stdout)
    assert (kill["id"], kill["attempt"]) == ("forecast/run1//1/model", 1)
    assert (kill["lag"], kill["overlap"]) == (pytest.approx(20, abs=1), pytest.approx(13, abs=1))
