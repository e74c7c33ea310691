"""All of these records are synthetic."""

import gzip
import json
import os
import shutil
from datetime import UTC, datetime

import pytest

from lifecycle.collectors import SourceDown
from lifecycle.collectors._autotest import COLLECTOR

from .helpers import FIXTURES, attempts, collect, stages, text_source

FOLDER = FIXTURES / "autotest"
LOGS = [FOLDER / f"{name}.log.2018-03-02-09.00.00" for name in ("scheduler", "host_scheduler")]
ENTRIES, TASKS = FOLDER / "entries.tsv", FOLDER / "special_tasks.csv"


def line(stamp, new, old="Queued", id=1):
    day = "" if "/" in stamp else "03/02 "
    entry = f"HQE: {id}, for job: 7 and host: dut-4 has status:{old}"
    return f"{day}{stamp}.000 INFO |  scheduler_models:0600| {entry} -> {new}\n"


def read(*lines, **options):
    return collect(COLLECTOR, text_source("".join(lines)), **{"year": 2018} | options)


def steps(events, id):
    return [(stage.stage, stage.step, stage.seconds) for stage in attempts(events)[id, 1].stages]


def test_logs_and_tables_together():
    events, rejects, _ = collect(COLLECTOR, ENTRIES, TASKS, *LOGS)
    assert steps(events, "11") == [
        ("queued", "Queued", 300.25),
        ("provisioning", "", 20),
        ("provisioning", "Resetting", 60),
        ("provisioning", "Provisioning", 220),
        ("starting", "Pending", 1),
        ("starting", "Starting", 29),
        ("running", "Running", 600),
        ("finishing", "Gathering", 10),
        ("finishing", "Parsing", 19.75),
    ]
    job = attempts(events)["11", 1]
    assert (job.name, job.pool, job.group_id, job.host) == ("login", "3", "5", "dut-4")
    assert (job.outcome, job.flags, rejects) == ("success", [], [])
    assert list(stages(events, "loop").values()) == [[("running", 4)]]


def test_tables_alone():
    events, _, _ = collect(COLLECTOR, ENTRIES, TASKS)
    assert [(step or stage, seconds) for stage, step, seconds in steps(events, "11")] == [
        ("Queued", 300),
        ("provisioning", 20),
        ("Resetting", 50),
        ("provisioning", 10),
        ("Provisioning", 220),
        ("Pending", 30),
        ("Running", 630),
    ]
    found = attempts(events)
    assert (stages(events)["12", 1], found["12", 1].flags) == ([("queued", 900), ("killing", 0)], ["end_unknown"])
    assert (stages(events)["13", 1], found["13", 1].name) == ([("queued", None)], '"wifi" roam')


def test_files_as_pandas_and_terminals_save_them():
    tasks = TASKS.read_text().replace(",1,11", ",1.0,11.0")
    log = "\x1b[32m" + LOGS[0].read_text().replace(" ", "\xa0").replace("\n", "\x1b[0m\r\n")
    events, rejects, _ = collect(COLLECTOR, ENTRIES, text_source(tasks), text_source(log.encode("utf-16")), year=2018)
    assert (events, rejects) == (collect(COLLECTOR, ENTRIES, TASKS, LOGS[0])[0], [])


def test_each_source_alone_says_what_it_lacks():
    assert "preparing the DUT is `queued`" in " ".join(collect(COLLECTOR, ENTRIES)[2].remarks)
    events, _, context = collect(COLLECTOR, *LOGS)
    assert attempts(events)["11", 1].flags == ["no_start"]
    assert "wait for a DUT is unknown" in context.remarks[0]


def test_plain_exports_of_jobs_and_aborts_are_joined():
    tables = [
        "id,job_id,status,started_on,finished_on\n12,8,Aborted,,\n",
        "id,name,created_on\n8,audio,2018-03-02 10:00:00\n",
        "queue_entry_id,aborted_on\n12,2018-03-02 10:15:00\n",
    ]
    assert stages(collect(COLLECTOR, *map(text_source, tables))[0]) == {("12", 1): [("queued", 900), ("killing", 0)]}


def test_a_snapshot_and_a_later_one_give_the_later_one():
    header = ENTRIES.read_text().partition("\n")[0]
    entries = f"{header}\n11\t7\t4\tProvisioning\t3\tNULL\tNULL\t2018-03-02 10:00:00\tlogin\t5\tNULL\n"
    tasks = TASKS.read_text().replace("2018-03-02 10:10:00,1", ",0")
    early = collect(COLLECTOR, text_source(entries), text_source(tasks))[0]
    later = collect(COLLECTOR, ENTRIES, TASKS)[0]
    assert steps(early, "11")[-1] == ("provisioning", "Provisioning", None)
    assert stages(early + later) == stages(later)


@pytest.mark.parametrize(
    ("statuses", "stage_or_outcome"),
    [
        ("Queued", "queued"),
        ("Cleaning Verifying Resetting Provisioning", "provisioning"),
        ("Pending Starting", "starting"),
        ("Running", "running"),
        ("Gathering Parsing", "finishing"),
        ("Completed", "success"),
        ("Failed", "failure"),
        ("Aborted Stopped", "cancellation"),
        ("Template", "skip"),
    ],
)
def test_all_fifteen_statuses(statuses, stage_or_outcome):
    for status in statuses.split():
        events = read(line("10:00:00", status))[0]
        attempt = attempts(events)["1", 1]
        assert (events[0].step, attempt.outcome or attempt.stages[0].stage) == (status, stage_or_outcome)


def test_a_quick_requeue_is_not_taken_for_clock_skew():
    events = read(line("10:00:00", "Resetting"), line("10:00:30", "Queued"), line("10:20:30", "Resetting"))[0]
    assert stages(events)["1", 1][-3:] == [("provisioning", 30), ("queued", 1200), ("provisioning", None)]


def test_a_failed_special_task_requeues_and_its_repair_is_a_note():
    tasks = (
        "id,task,time_requested,time_started,time_finished,success,queue_entry_id\n"
        "1,Verify,2018-03-02 10:00:00,2018-03-02 10:00:00,2018-03-02 10:00:30,0,1\n"
        "2,Repair,2018-03-02 10:00:30,2018-03-02 10:00:40,NULL,0,1\n"
    )
    events = collect(COLLECTOR, text_source(tasks))[0]
    assert stages(events)["1", 1][-2:] == [("provisioning", 30), ("queued", None)]
    assert [note.note for note in attempts(events)["1", 1].notes] == ["Repair"]


def test_an_abort_lasts_until_the_results_are_parsed():
    aborting = "03/02 10:01:00.000 INFO |monitor_db:0900| Aborting dut-4/7 (1) Running [active,aborted]\n"
    lines = [line("10:00:00", "Running"), aborting, line("10:01:05", "Parsing", "Running [active,aborted]")]
    events = read(*lines, line("10:03:00", "Aborted"))[0]
    assert stages(events)["1", 1] == [("running", 60), ("killing", 5), ("killing", 115)]


def test_stopped_which_is_never_logged_closes_an_entry_that_the_log_left_open():
    context = COLLECTOR.context(tz="UTC")
    context.history = read(line("10:05:00", "Pending"))[0]
    table = text_source("id,job_id,status,created_on\n1,7,Stopped,2018-03-02 10:00:00\n")
    attempt = attempts([*context.history, *COLLECTOR.collect(table, context=context)])["1", 1]
    assert (attempt.state, attempt.flags) == ("killed", ["end_unknown"])


def test_new_year_and_both_changes_of_the_clocks():
    def running_s(first, second, **options):
        return stages(read(line(first, "Running"), line(second, "Completed"), **options)[0])["1", 1][0][1]

    assert running_s("12/31 23:59:00", "01/01 00:01:00") == 120
    assert running_s("03/11 01:59:00", "03/11 03:01:00", tz="America/Los_Angeles") == 120
    assert running_s("11/04 01:59:00", "11/04 01:01:00", tz="America/Los_Angeles") == 120


def test_with_no_year_in_the_name_the_files_date_gives_it(tmp_path):
    (tmp_path / "copy.txt").write_text(line("12/30 10:00:00", "Running"))
    os.utime(tmp_path / "copy.txt", (0, datetime(2020, 1, 5, tzinfo=UTC).timestamp()))
    events, _, context = collect(COLLECTOR, tmp_path / "copy.txt")
    assert (events[0].time.year, "begin in 2019" in context.remarks[-1]) == (2019, True)


def test_bad_lines_are_rejected_and_the_rest_is_read():
    lines = [line("10:00:00", "Dozing"), line("02/30 10:00:00", "Running"), line("10:00:00", "Running")[19:]]
    events, rejects, _ = read(*lines, line("10:00:00", "Running"))
    assert [reject.origin for reject in rejects] == [f"input, line {number}" for number in (1, 2, 3)]
    assert (rejects[0].cause, len(events)) == ("unknown status 'Dozing'", 1)


@pytest.mark.parametrize("text", ["id,job_id,status\n1,7,Queued\n", "hello\n"])
def test_a_file_with_no_times_is_refused_with_the_command_for_a_good_one(text):
    assert "mysql --batch" in collect(COLLECTOR, text_source(text))[2].refusals[0][1]


@pytest.mark.parametrize(
    ("times", "expected", "flags"),
    [
        ("@00,@05,soon", [("queued", 300), ("running", 0)], ["end_unknown"]),
        ("@00,@05,@02", [("queued", 300), ("running", 0)], ["end_unknown"]),
        ("@00,soon,@09", [("queued", 540)], ["end_unknown"]),
        ("soon,@05,@09", [("running", 240)], ["no_start"]),
        ("@30,@05,@09", [("running", 240)], ["no_start"]),
    ],
)
def test_an_odd_time_costs_only_itself_and_is_said(times, expected, flags):
    table = f"id,job_id,status,created_on,started_on,finished_on\n1,7,Failed,{times}\n".replace("@", "2018-03-02 10:")
    events, rejects, context = collect(COLLECTOR, text_source(table))
    job = attempts(events)["1", 1]
    assert (stages(events)["1", 1], job.flags, job.outcome, rejects) == (expected, flags, "failure", [])
    assert "line 2" in context.remarks[0]


def test_entries_cover_their_middle_unless_they_are_a_sample_or_lack_the_special_tasks():
    def covered(job="{0}", owner="user{0}", prepared=range(10, 15)):
        entry = f"{{0}},{job},{owner},Completed" + ",2018-03-02 {0}:00" * 2 + ",2018-03-02 {0}:30\n"
        task = "Reset,2018-03-02 {0}:00,2018-03-02 {0}:00,{0}\n"
        tables = [
            "id,job_id,owner,status,created_on,started_on,finished_on\n" + "".join(map(entry.format, range(10, 15))),
            "task,time_requested,time_started,queue_entry_id\n" + "".join(map(task.format, prepared)),
        ]
        periods = collect(COLLECTOR, *map(text_source, tables))[2].periods
        return [f"{period.since:%H:%M}-{period.until:%H:%M}" for period in periods]

    assert (covered(), covered(prepared=[11, 12, 13])) == (["10:30-14:00"], ["11:30-13:00"])
    assert covered(job=7) == covered(owner="kim") == covered(prepared=[]) == []
    assert collect(COLLECTOR, *LOGS)[2].periods == []


def entries(*rows, header="id;job_id;status;created_on;started_on;finished_on"):
    """Each row is an id, a job, a status and minutes after 10:00."""
    cells = [[*row[:3], *(minute and f"2018-03-02 10:{minute}:00" for minute in row[3:])] for row in rows]
    return collect(COLLECTOR, text_source("\n".join([header, *map(";".join, cells)])))


@pytest.mark.parametrize("ids", [("1,001", "1,002"), ("1.001", "1 002"), ("1001.0", "1002,0")])
def test_ids_as_spreadsheets_write_them_stay_apart(ids):
    events, rejects, _ = entries(*((id, "7", "Completed", "00", "01", "03") for id in ids))
    assert ([id for id, _ in stages(events)], rejects) == (["1001", "1002"], [])


@pytest.mark.parametrize("id", ["1,000", "1.2E+11"])
def test_an_id_that_can_be_read_in_two_ways_is_rejected(id):
    events, (reject,), _ = entries((id, "7", "Completed", "00", "01", "03"))
    assert (events, id in reject.cause) == ([], True)


def test_entries_of_two_databases_do_not_merge():
    events, (reject,), _ = entries(("1", "7", "Completed", "00", "01", "03"), ("1", "8", "Failed", "10", "11", "13"))
    assert (stages(events), "--system" in reject.cause) == ({("1", 1): [("queued", 60), ("running", 120)]}, True)


@pytest.mark.parametrize(
    ("row", "expected", "said"),
    [
        (("Dozing", "00", "01", "03"), [("queued", 60), ("running", 120)], "unknown status 'Dozing'"),
        (("Dozing", "00", "01", ""), [("queued", 60), ("running", None)], "unknown status 'Dozing'"),
        (("Running", "00", "", ""), [("queued", None)], "Running, but with no started_on"),
    ],
)
def test_an_odd_status_costs_only_itself_and_is_said(row, expected, said):
    events, rejects, context = entries(("1", "7", *row))
    assert (stages(events), attempts(events)["1", 1].outcome, rejects) == ({("1", 1): expected}, "", [])
    assert said in context.remarks[0]


def test_entries_without_their_end_column_do_not_run_for_ever():
    events, _, context = entries(("1", "7", "Completed", "00", "01"), header="id;job_id;status;created_on;started_on")
    assert (attempts(events)["1", 1].flags, "no column finished_on" in context.remarks[0]) == (["end_unknown"], True)


def test_every_form_is_recognised(quick_cli):
    assert "Read 4 files as autotest" in quick_cli("import", "--dry-run", ENTRIES, TASKS, *LOGS).stderr


class Watch:
    def __init__(self, log):
        self.context, self.state = COLLECTOR.context(tz="UTC", log=[str(log)]), "{}"

    def poll(self):
        state = json.loads(self.state)
        found = [event.step for event in COLLECTOR.watch.poll(self.context, state)]
        self.state = json.dumps(state)
        return found


def append(path, text):
    with path.open("a") as file:
        file.write(text)
    os.utime(path, (0, path.stat().st_mtime + 1))  # a file system's clock may be too coarse to show the change


def rename(log):
    log.rename(log.with_name("scheduler.log.1"))


def copy_and_truncate(log):
    shutil.copy2(log, log.with_name("scheduler.log.1"))
    log.write_text("")


def compress(log):
    packed = log.with_name("scheduler.log.1.gz")
    packed.write_bytes(gzip.compress(log.read_bytes()))
    shutil.copystat(log, packed)
    log.unlink()


@pytest.mark.parametrize("rotate", [rename, copy_and_truncate, compress])
def test_the_watcher_reads_each_line_once_across_rotation(tmp_path, rotate):
    log = tmp_path / "scheduler.log"
    watch = Watch(log)
    with pytest.raises(SourceDown):
        watch.poll()
    pending = line("10:01:00", "Pending")
    log.write_text(line("10:00:00", "Resetting") + pending[:-4])
    assert (watch.poll(), watch.poll()) == (["Resetting"], [])
    append(log, pending[-4:] + line("10:02:00", "Starting"))
    rotate(log)
    append(log, line("10:03:00", "Running"))
    assert (watch.poll(), watch.poll()) == (["Pending", "Starting", "Running"], [])


def test_the_watcher_follows_the_link_through_restarts_that_it_missed(tmp_path):
    files = [tmp_path / f"scheduler.log.2018-03-02-10.0{minute}.00" for minute in range(4)]
    files[0].write_text(line("10:00:00", "Verifying"))
    os.utime(files[0], (0, 1e9))
    files[1].write_text(line("10:01:00", "Resetting"))
    latest = tmp_path / "scheduler.latest"
    latest.symlink_to(files[1].name)
    watch = Watch(latest)
    assert watch.poll() == ["Resetting"]
    for path, status in zip(files[1:], ("Pending", "Starting", "Running"), strict=True):
        append(path, line(f"10:0{files.index(path)}:30", status))
    latest.unlink()
    latest.symlink_to(files[3].name)
    assert watch.poll() == ["Pending", "Starting", "Running"]


def test_the_command_resumes(quick_cli, embedded):
    assert "Wrote 12 events" in quick_cli("watch", "autotest", *LOGS, "--once").stderr
    assert "Wrote 0 events" in quick_cli("watch", "autotest", *LOGS, "--once").stderr
