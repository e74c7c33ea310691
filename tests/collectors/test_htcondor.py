"""HTCondor. The fixtures are synthetic; `condor_history -json` made history.json from the other history."""

import json
import os
import re
from datetime import UTC, datetime, timedelta

import pytest

from lifecycle.collectors import Refused, Source
from lifecycle.collectors._htcondor import COLLECTOR

from .feeding import Polls, figures, import_in_turn, real_samples
from .helpers import FIXTURES, attempts, collect, stages, text_source

LOG, HISTORY = FIXTURES / "htcondor/jobs.log", FIXTURES / "htcondor/history"
RECORDS = [record + "...\n" for record in LOG.read_text().split("...\n")[:-1]]
T = datetime(2026, 3, 2, 10, tzinfo=UTC)
STAGES = {
    # Its first transfer of output was a checkpoint's.
    ("1.0", 1): [("queued", 10), ("provisioning", 6), ("running", 100), ("finishing", 4)],
    ("2.0", 1): [("queued", 30), ("running", 30)],
    ("2.0", 2): [("queued", 30), ("running", 9), ("suspended", 10), ("running", 31)],
    ("3.0", 1): [("queued", 10), ("running", 61)],
    ("4.0", 1): [("queued", 10), ("running", 30)],
    ("4.0", 2): [("blocked", 100), ("queued", 7), ("running", 10)],
    ("5.0", 1): [("queued", 10), ("running", 20), ("running", 60)],
    ("5.0", 2): [("queued", None)],
    ("6.0", 1): [("queued", 0), ("blocked", 60)],
}


def event(code, second, text="Text", id="7"):
    stamp = second if isinstance(second, str) else f"{T + timedelta(seconds=second):%F %T}"
    return f"{code} ({id}.000.000) {stamp} {text}\n...\n"


def imported(*records, **options):
    return collect(COLLECTOR, text_source("".join(records)), **options)


def test_an_event_log():
    events, rejects, context = collect(COLLECTOR, LOG)
    assert (stages(events), rejects, context.periods) == (STAGES, [], [])
    found = attempts(events)
    assert {key: (each.outcome, each.reason) for key, each in found.items() if each.outcome != "success"} == {
        ("2.0", 1): ("cancellation", "Job was evicted"),
        ("2.0", 2): ("failure", "return value 3"),
        ("3.0", 1): ("cancellation", "via condor_rm (by user u1)"),
        ("4.0", 1): ("timeout", "The job exceeded allowed execute duration"),
        ("5.0", 1): ("error", "Job disconnected too long"),
        ("5.0", 2): ("", ""),
        ("6.0", 1): ("cancellation", "via condor_rm (by user u1)"),
    }
    job = found["1.0", 1]
    assert (job.name, job.pool, job.slots, job.host, found["2.0", 2].host) == ("align", "condor", 4, "node1", "node2")
    assert job.attrs == {"cluster": "submit.example", "gpus": "1", "memory_mb": "2048"}
    assert found["5.0", 1].stages[-1].step == "disconnected"
    assert not any(each.flags for each in found.values())


@pytest.mark.parametrize("second", [20, 55, 80, 105])
def test_a_log_that_was_rotated_and_is_imported_in_two_parts(second):
    cut = f"{T + timedelta(seconds=second):%T}"
    parts = ["".join(each for each in RECORDS if (each[29:37] > cut) == is_late) for is_late in (False, True)]
    assert stages(import_in_turn(COLLECTOR, *map(text_source, parts * 2))) == STAGES
    for files in (parts[::-1], [*parts, *parts], [parts[1], LOG.read_text()]):
        assert stages(collect(COLLECTOR, *map(text_source, files))[0]) == STAGES


@pytest.mark.parametrize(
    ("records", "wanted"),
    [
        # A removal long after an eviction ends the next wait.
        ([("001", 5), ("004", 9), ("009", 99)], [[("queued", 5), ("running", 4)], [("queued", 90)]]),
        # A shadow that fails before the start is no attempt.
        ([("007", 2), ("001", 5), ("005", 9)], [[("queued", 5), ("running", 4)]]),
        # It was submitted on hold, and only the release says so.
        ([("013", 60), ("009", 70)], [[("queued", 0), ("blocked", 60), ("queued", 10)]]),
        ([("012", 5), ("013", 5), ("009", 9)], [[("queued", 5), ("blocked", 0), ("queued", 4)]]),
        ([("001", 5), ("012", 9)], [[("queued", 5), ("running", 4)], [("blocked", None)]]),
        ([("001", 5), ("001", 50), ("005", 60)], [[("queued", 5), ("running", 0)], [("running", 10)]]),
    ],
)
def test_stories(records, wanted):
    assert list(stages(imported(event("000", 0), *(event(*each) for each in records))[0]).values()) == wanted


def test_a_retry_after_a_failure_is_a_failure():
    requeued = event(
        "004", 9, "Job was evicted.\n(0) Job terminated and was requeued\n(1) Normal termination (return value 2)"
    )
    first = attempts(imported(event("000", 0), event("001", 5), requeued)[0])["7.0", 1]
    assert (first.state, first.outcome, first.reason) == ("completed", "failure", "return value 2")


def test_times_with_no_year(tmp_path):
    (log := tmp_path / "log").write_text(event("000", "12/31 23:59:00") + event("001", "01/01 00:01:00"))
    os.utime(log, (0, datetime(2020, 1, 5, tzinfo=UTC).timestamp()))
    assert [each.time.year for each in collect(COLLECTOR, log)[0]] == [2019, 2020]
    assert [each.time.year for each in collect(COLLECTOR, log, year=2015)[0]] == [2015, 2016]
    assert "--year" in imported(log.read_text())[2].refusals[0][1]


def test_a_wrong_zone_is_noticed():
    end = event("005", 9, "Job terminated.\nJob terminated of its own accord at 2026-03-02T09:00:08Z with exit-code 0.")
    assert "the log's zone is UTC+1." in imported(end)[2].remarks[0]
    assert imported(end, tz="Europe/Oslo")[2].remarks == []


def test_a_second_submit_host_is_refused():
    other = text_source(event("000", 900, "Job submitted from host: <192.0.2.9:9618>", id="1"))
    events, _, context = collect(COLLECTOR, LOG, other)
    assert stages(events) == STAGES
    assert "these are from '192.0.2.9'" in context.refusals[0][1]


def test_bad_records_cost_only_themselves():
    bad = ["hello\n", event("001", 3)[:-4], event("001", "2026-13-01 00:00:00")]
    events, rejects, _ = imported(bad[0], event("000", 0), *bad[1:], event("009", 9), event("005", 9, id="8")[:-4])
    assert stages(events) == {("7.0", 1): [("queued", 9)]}
    assert [reject.origin for reject in rejects] == [f"input, line {number}" for number in (1, 4, 5, 9)]


@pytest.mark.parametrize(
    "source",
    [HISTORY, HISTORY.with_suffix(".json"), text_source(re.sub(r"\*\*\*.*", "", HISTORY.read_text())), HISTORY.parent],
    ids=["raw", "json", "long", "folder"],
)
def test_history(source):
    assert COLLECTOR.recognise(source if isinstance(source, Source) else Source(source))
    events, rejects, _ = collect(COLLECTOR, source)
    found = {(int(id.split("#")[1][:2]), number): each for (id, number), each in attempts(events).items()}
    assert {key: ([(s.stage, s.seconds) for s in each.stages], each.outcome) for key, each in found.items()} == {
        (11, 1): ([("queued", 10), ("provisioning", 4), ("running", 86), ("finishing", 3)], "success"),
        (12, 1): ([("queued", 20), ("running", 30)], "cancellation"),
        (12, 2): ([("queued", 30), ("running", 120)], "failure"),
        (13, 1): ([("queued", 30), ("running", 40)], "cancellation"),
        (13, 2): ([("blocked", 930)], "cancellation"),
        (14, 1): ([("queued", 60)], "cancellation"),
        (15, 1): ([("queued", 5), ("running", 0)], ""),
        (15, 3): ([("running", 30)], "failure"),
    }
    assert (found[15, 1].flags, rejects) == (["end_unknown"], [])
    job, sizes = found[11, 1], {"gpus": "1", "memory_mb": "4096", "time_limit_s": "3600"}
    assert (job.name, job.slots, job.host, job.group_id) == ("fit", 2, "node1", "submit.example#10")
    assert job.attrs == {"user": "u1", "account": "physics", "priority": "0", **sizes}


def test_whole_numbers_that_were_saved_as_floats():
    saved = re.sub(r": (\d+),", r": \1.0,", HISTORY.with_suffix(".json").read_text())
    assert set(imported(saved)[0]) == set(collect(COLLECTOR, HISTORY)[0])


def test_ads_that_cannot_be_used():
    _, (reject,), _ = imported(re.sub(r"\*\*\*.*\n", "", HISTORY.read_text()))
    assert "run together" in reject.cause
    _, rejects, _ = imported(HISTORY.read_text().replace("JobStatus = 4", "JobStatus = 2"))
    assert ["has not ended" in reject.cause for reject in rejects] == [True] * 3


def test_a_watcher_that_is_restarted_in_the_middle_of_records_and_across_rotation(tmp_path, time_machine):
    watcher, log = Polls(COLLECTOR, log=[str(tmp_path / "EventLog")], all_jobs=True), tmp_path / "EventLog"
    for number, record in enumerate(RECORDS):
        time_machine.move_to(datetime.fromisoformat(record[18:37] + "Z"))
        for part in (record[:-9], record[-9:]):
            with log.open("a") as file:
                file.write(part)
            os.utime(log, (0, T.timestamp() + number))
            if number == 20 and part == record[-9:]:
                log.rename(tmp_path / "EventLog.old")
                log.touch()
            watcher.poll()
    assert (stages(watcher.events), watcher.rejects, watcher.poll()) == (STAGES, [], [])
    assert list(json.loads(watcher.state)["jobs"]) == ["5.0"]
    assert len(watcher.context.periods) == 1
    with pytest.raises(Refused, match="not an event log"):
        Polls(COLLECTOR, log=[str(HISTORY)]).poll()


@pytest.mark.parametrize(
    ("name", "wanted"),
    [
        ("noop-failed-1.dag.nodes.log", [(0, 0), (28, 3), (28, 11.893)]),
        ("tiny-problems.dag.nodes.log", [(0, 0), (6, 2.5), (6, 16.167)]),
        ("per-job-history", [(0, 0), (30, 28.433), (30, 732.167)]),
    ],
)
def test_real_records(shared_data, name, wanted):
    events, rejects, _ = collect(COLLECTOR, real_samples(shared_data, "htcondor") / name)
    assert (figures(events, "blocked", "queued", "running"), rejects) == (wanted, [])
    assert len(attempts(events)) == wanted[1][0]


@pytest.mark.parametrize(
    ("name", "wanted"),
    [
        ("job-evicted", [[2725, 1083], [1, 337]]),
        ("job-disconnected", [[2922, 3421, 5841 - 3421], [22, 261]]),
        ("aborted-with-errors", [[9853, 129], [1198679]]),
        ("abnormal-termination", [[525, 19]]),
    ],
)
def test_real_jobs(shared_data, name, wanted):
    events, *_ = collect(COLLECTOR, real_samples(shared_data, "htcondor") / f"{name}.log", year=2020)
    assert [[seconds for _, seconds in each] for each in stages(events).values()] == wanted
