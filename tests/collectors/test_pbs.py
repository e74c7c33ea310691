"""PBS and Torque. The fixtures are synthetic; their server's clock is one hour ahead of UTC."""

import gzip
import json
import shutil
from datetime import UTC, datetime

import pytest

from lifecycle.collectors import Source, SourceDown
from lifecycle.collectors._pbs import COLLECTOR

from .feeding import Polls, figures, import_in_turn, real_samples
from .helpers import FIXTURES, attempts, collect, stages, text_source

FOLDER, TORQUE = FIXTURES / "pbs/accounting", FIXTURES / "pbs/torque.log"
DAYS = sorted(FOLDER.iterdir())
T = int(datetime(2026, 3, 2, 22, tzinfo=UTC).timestamp())
STAGES = {
    ("1.head", 1): [("queued", 10), ("running", 90), ("suspended", 30), ("running", 180)],
    ("2.head", 1): [("blocked", 290), ("queued", 5), ("running", 605)],
    ("3.head", 1): [("queued", 5), ("running", 495)],
    ("3.head", 2): [("queued", 200), ("running", 200)],
    ("4.head", 1): [("queued", 250)],
    ("5.head", 1): [("queued", 10), ("running", 240), ("killing", 12)],
    ("6[1].head", 1): [("queued", 1), ("running", 60)],
    ("6[2].head", 1): [("queued", 2), ("running", 60)],
    ("7.head", 1): [("queued", None)],
}


def line(second, type, id="1.head", **values):
    """On a server in UTC. Times are seconds after T."""
    times = {key: value + T for key, value in values.items() if key in ("ctime", "etime", "start", "end")}
    text = " ".join(f"{key.replace('asked_', 'Resource_List.')}={value}" for key, value in (values | times).items())
    return f"{datetime.fromtimestamp(T + second, UTC):%m/%d/%Y %H:%M:%S};{type};{id};{text}\n"


def run(start, end, id="1.head", type="E", **values):
    return line(end, type, id, **{"ctime": 0, "etime": 0, "start": start, "end": end, "Exit_status": 0} | values)


def imported(*lines, **options):
    return collect(COLLECTOR, text_source("".join(lines)), **options)


@pytest.mark.parametrize("tz", ["UTC", "Europe/Oslo", "Asia/Kolkata"])
def test_stages_in_whatever_zone_the_log_is_read(tz):
    events, rejects, _ = collect(COLLECTOR, FOLDER, tz=tz)
    assert (stages(events), rejects) == (STAGES, [])
    assert stages(collect(COLLECTOR, TORQUE, tz=tz)[0]) == {
        ("8.old", 1): [("blocked", 40), ("queued", 20), ("running", 30)],
        ("8.old", 2): [("queued", 10), ("running", 320)],
        ("9.old", 1): [("queued", 30)],
    }


def test_a_folder_is_recognised(monkeypatch):
    monkeypatch.chdir(FOLDER.parent)
    assert [COLLECTOR.recognise(Source(name)) for name in ("accounting", ".")] == [True, False]


def test_outcomes_and_descriptions():
    found = attempts(collect(COLLECTOR, FOLDER, TORQUE)[0])
    assert {key: each.outcome for key, each in found.items() if each.outcome != "success"} == {
        ("2.head", 1): "timeout",
        ("3.head", 1): "error",
        ("3.head", 2): "failure",
        ("4.head", 1): "cancellation",
        ("5.head", 1): "cancellation",
        ("7.head", 1): "",
        ("8.old", 1): "cancellation",
        ("8.old", 2): "timeout",  # -11, which in PBS is a rerun
        ("9.old", 1): "cancellation",
    }
    job, torque = found["2.head", 1], found["8.old", 2]
    assert (job.name, job.pool, job.slots, job.host, job.needs) == ("solve", "work", 16, "n1,n2", ("1.head",))
    sizes = {"gpus": "2", "nodes": "2", "memory_mb": "65536", "time_limit_s": "600"}
    assert job.attrs == {"user": "u2", "account": "deep sea", **sizes}
    assert (torque.slots, torque.attrs["gpus"], found["6[2].head", 1].group_id) == (16, "2", "6[].head")
    assert not any(each.flags for each in found.values())


@pytest.mark.parametrize("days", [DAYS, DAYS[::-1], [*DAYS, *DAYS]], ids=["in order", "newest first", "twice"])
def test_one_import_a_day(days):
    assert stages(import_in_turn(COLLECTOR, *days)) == STAGES


def test_files_that_overlap():
    first = [line(0, "Q", ctime=0, etime=0), line(5, "S", start=5), line(9, "R")]
    second = [line(9000, "S", start=9000), line(9010, "R"), line(9020, "S", start=9020), run(9020, 9030)]
    wanted = stages(imported(*first, *second)[0])
    assert [seconds for each in wanted.values() for _, seconds in each] == [5, 4, 8991, 10, 10, 10]
    for parts in ([first, second, second], [second[:2], first + second, first]):
        assert stages(collect(COLLECTOR, *(text_source("".join(part)) for part in parts))[0]) == wanted


def test_a_rerun_whose_first_run_is_in_no_file_has_no_wait():
    events, _, context = collect(COLLECTOR, DAYS[1])
    assert stages(events)["3.head", 2] == [("running", 200)]
    assert ("3.head", 1) not in stages(events)
    assert "1 job: a rerun whose earlier run is in no record, so its wait is unknown" in context.remarks


def test_a_rerun_that_was_stored_as_a_first_run_still_ends():
    started = line(50, "S", ctime=0, etime=0, start=50)
    events = import_in_turn(COLLECTOR, text_source(started), text_source(run(50, 60, run_count=2)))
    assert stages(events) == {("1.head", 1): [("queued", 50), ("running", 10)]}


def test_a_hold_after_a_rerun_is_blocked():
    events, *_ = imported(run(5, 10, type="R", run_count=1), run(40, 50, etime=30, run_count=2))
    assert stages(events)["1.head", 2] == [("blocked", 20), ("queued", 10), ("running", 10)]


def test_a_second_start_with_no_rerun_record_ends_the_first_at_an_unknown_time():
    found = attempts(imported(line(5, "S", ctime=0, etime=0, start=5), run(40, 50))[0])
    assert {key[1]: each.flags for key, each in found.items()} == {1: ["end_unknown"], 2: ["no_start"]}


def test_a_job_whose_end_is_in_a_missing_file_does_not_run_for_ever():
    started = line(5, "S", ctime=0, etime=0, start=5, asked_walltime="01:00:00")
    events, _, context = imported(started, run(10, 3 * 86400, "2.head"))
    assert attempts(events)["1.head", 1].flags == ["end_unknown"]
    assert any("gaps of over a day" in remark for remark in context.remarks)


@pytest.mark.parametrize(
    ("values", "slots"),
    [
        ({"asked_nodes": "big:ppn=4+2:ppn=2+1"}, 9),
        ({"asked_nodes": "2", "asked_select": "2:ncpus=6", "asked_ncpus": 12}, 12),
        ({"exec_host": "a/0-3,6+b/0*2+c/1"}, 8),
    ],
)
def test_slots(values, slots):
    assert attempts(imported(run(1, 2, **values))[0])["1.head", 1].slots == slots


def test_bad_records_cost_only_themselves():
    bad = ["hello\n", line(1, "W"), line(1, "E", start=0), run(9, 3), run(1, 2).replace("03/02", "13/02")]
    events, rejects, context = imported(*bad, run(1, 2, asked_mem="lots"))
    assert [reject.data.decode() + "\n" for reject in sorted(rejects, key=lambda each: each.origin)] == bad
    assert stages(events) == {("1.head", 1): [("queued", 1), ("running", 1)]}
    assert "'lots' is not a size" in context.remarks[0]


def test_the_period_is_covered_only_if_it_is_long_and_not_one_users():
    def covered(*lines):
        return [(each.since.timestamp() - T, each.until.timestamp() - T) for each in imported(*lines)[2].periods]

    ends = [run(0, 100, user="a"), run(900, 1000, "2.head", user="b")]
    assert covered(line(0, "S", start=0), *ends) == [(0, 1000)]
    assert covered(*ends) == [(100, 900)]
    assert covered(ends[0], run(500, 1000, "2.head", user="b")) == []
    assert covered(ends[0], run(900, 1000, "2.head", user="a")) == []


def test_queues_that_share_a_node():
    lines = run(0, 9, queue="a", exec_host="n1/0+n2/0"), run(0, 9, "2.head", queue="b", exec_host="n2/1")
    assert imported(*lines)[2].shared == {"a": {"b"}, "b": {"a"}}
    events, _, context = imported(*lines, one_pool="all")
    assert [(each.pool, each.attrs["queue"]) for each in attempts(events).values()] == [("all", "a"), ("all", "b")]
    assert not context.shared


def test_a_watcher_that_is_restarted_in_the_middle_of_each_line(tmp_path):
    watcher = Polls(COLLECTOR, folder=tmp_path)
    with pytest.raises(SourceDown, match="no accounting log"):
        watcher.poll()
    for day in DAYS:
        text = day.read_text()
        for size in [*range(50, len(text), 190), len(text)]:
            (tmp_path / day.name).write_text(text[:size])
            watcher.poll()
        (tmp_path / f"{day.name}.gz").write_bytes(gzip.compress(text.encode()))
        (tmp_path / day.name).unlink()
    assert (watcher.poll(), watcher.rejects) == ([], [])
    # It saw job 1 in the routing queue, for no time.
    assert stages(watcher.events) == STAGES | {("1.head", 1): [("blocked", 0), *STAGES["1.head", 1]]}
    assert list(json.loads(watcher.state)["log"]["jobs"]) == ["7.head"]


def test_a_watcher_of_an_old_copy_does_not_cover_the_time_since(time_machine):
    def covered(now_s):
        time_machine.move_to(now_s, tick=False)
        watcher = Polls(COLLECTOR, folder=FOLDER, since=datetime(2000, 1, 1, tzinfo=UTC))
        last = max(event.time for event in watcher.poll())
        return [period.until for period in watcher.context.periods], last

    assert covered(T + 9000)[0] == [datetime.fromtimestamp(T + 9000, UTC)]
    untils, last = covered(T + 30 * 86400)
    assert untils == [last]


def test_a_watcher_catches_up_unless_the_files_are_gone(tmp_path, time_machine):
    time_machine.move_to(T + 9000)
    shutil.copy(DAYS[0], tmp_path)
    watcher = Polls(COLLECTOR, folder=tmp_path)
    watcher.poll()
    watcher.last_poll = datetime.fromtimestamp(T + 3550, UTC)
    watcher.poll()
    assert [period.since for period in watcher.context.periods] == [watcher.last_poll]
    (tmp_path / DAYS[0].name).unlink()
    shutil.copy(DAYS[1], tmp_path)
    watcher.poll()
    assert [period.since.timestamp() for period in watcher.context.periods] == [T + 3650]


def test_real_records(shared_data):
    samples = real_samples(shared_data, "pbs")
    events, rejects, _ = collect(COLLECTOR, samples / "ncar-casper-20250331")
    assert (figures(events, "blocked", "queued", "running"), rejects) == ([(0, 0), (5, 7), (5, 453.2)], [])
    assert stages(events)["4215033.casper-pbs", 2] == [("queued", 6), ("running", 4)]
    events, rejects, context = collect(COLLECTOR, samples / "xdmod-dialects.log")
    assert (figures(events, "queued", "running"), rejects) == ([(9, 33074.444), (9, 28726.111)], [])
    assert [each.slots for each in attempts(events).values()] == [32, 32, 4, 65, 12, 28, 28, 28, 48]
    assert context.periods == []
