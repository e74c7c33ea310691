import random
import re
from pathlib import Path

import pytest

from lifecycle.collectors import UsageError
from lifecycle.collectors._csv import COLLECTOR, columns, words

from .helpers import FIXTURES, attempts, collect, stages, text_source

LONG, WIDE = FIXTURES / "csv" / "long.csv", FIXTURES / "csv" / "wide.csv"
CASES = FIXTURES / "cases"
PAGE = Path(__file__).parents[2] / "docs" / "collectors" / "csv.md"


def table(*rows):
    """`@5` stands for five minutes past ten."""
    return text_source(re.sub(r"@(\d+)", lambda match: f"2026-03-02 10:{int(match[1]):02}:00", "\n".join(rows)))


def import_in_turn(*sources):
    stored = []
    for source in sources:
        context = COLLECTOR.context(tz="UTC")
        context.history = list(stored)
        stored += COLLECTOR.collect(source, context=context)
    return stored


def test_a_long_table_in_any_order():
    header, *rows = LONG.read_text().splitlines()
    events, rejects, _ = collect(COLLECTOR, LONG)
    assert rejects == []
    assert stages(events) == {
        ("101", 1): [("queued", 120), ("running", 180)],
        ("101", 2): [("queued", 60), ("running", 11400)],
        ("102", 1): [("queued", 600)],
    }
    assert [(job.outcome, job.name, job.pool, job.slots) for job in attempts(events).values()] == [
        ("failure", "build café", "linux", 4),
        ("success", "build café", "linux", 4),
        ("cancellation", "train, large", "gpu", 8),
    ]
    for seed in range(10):
        random.Random(seed).shuffle(rows)
        assert set(collect(COLLECTOR, table(header, *rows[:5]), table(header, *rows[3:]))[0]) == set(events)


def test_a_wide_table():
    events, rejects, context = collect(COLLECTOR, WIDE)
    assert rejects == []
    assert stages(events) == {
        ("a1", 1): [("queued", 60), ("running", 600)],
        ("a1", 2): [("queued", 120), ("running", 300)],
        ("a2", 1): [("queued", 1800)],
        ("a3", 1): [("queued", 30), ("running", None)],
    }
    assert [job.outcome for job in attempts(events).values()] == ["failure", "success", "cancellation", ""]
    assert "queued=submitted_at, running=started_at, completed=ended_at" in context.remarks[0]


def test_the_tables_in_the_docs_agree():
    long, wide = (
        collect(COLLECTOR, text_source(text))[0] for text in re.findall(r"```csv\n(.*?)```", PAGE.read_text(), re.S)
    )
    assert long == wide
    assert stages(long) == {("build-17", 1): [("queued", 180), ("running", 360)]}


def test_the_docs_list_every_word():
    listed = set(re.findall(r"`(\w+)`", PAGE.read_text()))
    tables = (words._JOB_WORDS, words._MACHINE_WORDS, *columns.TIMES.values())
    assert {word for each in tables for text in each.values() for word in text.split()} <= listed


@pytest.mark.parametrize(
    ("rows", "expected"),
    [
        ("queued,@0 killed,@0", [[0]]),
        ("blocked,@0 queued,@1 killed,@1", [[60, 0]]),
        ("queued,@0 running,@1 failed,@2 queued,@2 running,@2 done,@5", [[60, 60], [0, 180]]),
        ("queued,@0 running,@1 failed,@2 running,@3", [[60, 60]]),
        ("queued,@0 running,@1 queued,@2 running,@3 done,@4", [[60, 60, 60, 60]]),
        ("running,@0 failed,@1 running,@3 done,@5", [[60], [120]]),
        ("failed,@1 queued,@3 running,@4 done,@6", [[], [60, 120]]),
    ],
)
def test_where_an_attempt_ends(rows, expected):
    events, _, _ = collect(COLLECTOR, table("id,state,time", *(f"j,{row}" for row in rows.split())))
    assert [[seconds for _, seconds in each] for each in stages(events).values()] == expected


def test_numbers_carry_on_across_imports_and_repeats_add_nothing():
    first = table("id,state,time", "j,queued,@0", "j,running,@1", "j,failed,@2", "j,queued,@3")
    second = table("id,state,time", "j,running,@5", "j,done,@9")
    events = import_in_turn(first, second)
    assert stages(events) == {
        ("j", 1): [("queued", 60), ("running", 60)],
        ("j", 2): [("queued", 120), ("running", 240)],
    }
    assert set(import_in_turn(first, second, second, first)) == set(events)


def test_an_earlier_attempt_imported_later_does_not_merge():
    rows = ("j,@10,@11,@12", "j,@0,@2,@5")
    events = import_in_turn(*(table("id,queued,started,ended", row) for row in rows))
    assert stages(events) == {
        ("j", 1): [("queued", 60), ("running", 60)],
        ("j", 2): [("queued", 120), ("running", 180)],
    }


def test_a_snapshot_then_a_later_one_is_the_later_one():
    header = "id,submitted,started,ended,status"
    early = table(header, "j,@0,@1,@59,running", "k,@0,,,pending")
    late = table(header, "j,@0,@1,@4,failed", "j,@3,@5,@6,ok", "k,@0,@2,@3,ok")
    assert stages(import_in_turn(early, late)) == stages(import_in_turn(late))
    assert len(stages(import_in_turn(late))) == 3


def test_a_scheduler_with_words_of_its_own():
    meanings = ["WAIT=queued", "Reset=assigned", "Flash=assigned", "BAD=completed:failure"]
    events, rejects, _ = collect(
        COLLECTOR,
        table("Ticket;Phase;Changed;Board", "7;wait;@0;x", "7;RESET;@1;x", "7;flash;@1;x", "7;odd;@2;x", "7;bad;@3;x"),
        column=(("id", "ticket"), ("state", "Phase"), ("time", "Changed")),
        state=tuple(map(words.meaning, meanings)),
        attr=(("board", "Board"),),
    )
    job = attempts(events)["7", 1]
    assert [(stage.step, stage.seconds) for stage in job.stages] == [("WAIT", 60), ("Reset", 0), ("Flash", 120)]
    assert (job.outcome, job.attrs) == ("failure", {"board": "x"})
    assert [(reject.origin, reject.cause[:17]) for reject in rejects] == [("input, line 5", "unknown state odd")]


def test_an_inventory_gives_resources_and_a_log_gives_loops():
    inventory = table("id,vm,created,deleted", "nic-1,vm-1,@0,@5", "nic-2,vm-2,@1,")
    events, _, _ = collect(COLLECTOR, inventory, kind="resource", column=(("parent", "vm"),), set=(("name", "nic"),))
    found = [(each.name, each.parent, each.seconds) for each in attempts(events, "resource").values()]
    assert found == [("nic", "vm-1", 300), ("nic", "vm-2", None)]
    log = table("start;duration", "@0;1,5", "@1;00:01:30", "@5;2m")
    events, _, _ = collect(COLLECTOR, log, kind="loop", set=(("name", "scanner"),))
    assert [(each.name, each.seconds) for each in attempts(events, "loop").values()] == [
        ("scanner", seconds) for seconds in (1.5, 90, 120)
    ]


def test_each_pass_in_a_long_log_has_an_id_of_its_own():
    log = table("name,event,time", "scan,start,@0", "scan,end,@1", "scan,start,@1", "scan,end,@4")
    assert stages(collect(COLLECTOR, log, kind="loop")[0], "loop") == {
        ("scan@2026-03-02T10:00:00Z", 1): [("running", 60)],
        ("scan@2026-03-02T10:01:00Z", 1): [("running", 180)],
    }


def test_rows_past_the_limit_of_one_id_are_rejects(monkeypatch):
    monkeypatch.setattr("lifecycle.collectors._csv.attempts._MAX_ROWS", 2)
    events, rejects, _ = collect(COLLECTOR, table("id,started,ended", "j,@0,", "j,@1,", "j,@1,", "j,@2,", "k,@0,"))
    assert ([event.id for event in events], len(rejects)) == (["j", "j", "k"], 1)


def test_a_job_that_runs_while_clocks_go_back():
    wide = table("id,started,ended", "j,2026-10-25 02:50,2026-10-25 02:10")
    long = table("id,state,time", "j,running,2026-10-25 02:50", "j,done,2026-10-25 02:10")
    for source in (wide, long):
        assert stages(collect(COLLECTOR, source, tz="Europe/Oslo")[0]) == {("j", 1): [("running", 1200)]}


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("j,,,,,1", "no time"),
        (",@0,,,,1", "id: missing"),
        ("1.23E+11,@0,,,,1", "rounded by a spreadsheet"),
    ],
)
def test_a_row_with_no_id_or_no_time_is_rejected(row, cause):
    events, (reject,), _ = collect(COLLECTOR, table("id,submitted,started,ended,status,slots", row))
    assert events == []
    assert cause in reject.cause


@pytest.mark.parametrize(
    ("rows", "reason"),
    [
        (["id,status", "j,ok"], "no usable times"),
        (["ticket,started", "j,@0"], "--column id=COLUMN"),
        (["j,@0"], "no header"),
        (["id,time,duration", "j,@0,5"], "could be the start or the end"),
        (["id,started,ended", "j,@0,", "k,01/02/2026 10:00,"], "--date-order"),
        (["id,started,ended,cluster", "j,@0,,fox", "j,@1,,owl"], "--system"),
        (["id,started,status,left,seen", "j,@0,ok,@5,@9"], "no column of ends, but times in left, seen"),
        (["id,submitted,started", "j,@0,@1"], "nothing says whether its jobs have ended"),
    ],
)
def test_a_refused_table_adds_nothing_and_the_next_is_read(rows, reason):
    events, _, context = collect(COLLECTOR, table(*rows), WIDE)
    assert events == collect(COLLECTOR, WIDE)[0]
    assert reason in context.refusals[0][1]


def test_a_state_of_another_kind_is_wrong_usage():
    with pytest.raises(UsageError, match="a worker cannot be queued"):
        collect(COLLECTOR, WIDE, kind="worker", column=(("queued", "submitted_at"),))


@pytest.mark.parametrize(
    ("row", "expected", "flags", "said"),
    [
        ("j,@0,@1,,failed,1", [("queued", 60), ("running", 0)], ["end_unknown"], "ended, with no time for it"),
        ("j,@0,@1,soon,,1", [("queued", 60), ("running", 0)], ["end_unknown"], "ended could not be read"),
        ("j,@0,@9,@2,ok,1", [("queued", 540), ("running", 0)], ["end_unknown"], "ends before"),
        ("j,@0,soon,@9,failed,1", [("queued", 540)], ["end_unknown"], "'soon' is not a date"),
        ("j,@0,,@9,ok,1", [("queued", 540)], ["end_unknown"], "no time for the start"),
        ("j,soon,@1,@9,ok,1", [("running", 480)], ["no_start"], "submitted could not be read"),
        ("j,@9,@1,,running,1", [("running", None)], ["no_start"], "starts before it is queued"),
        ("j,@0,@1,@2,dozing,1", [("queued", 60), ("running", 60)], [], "unknown state dozing"),
        ("j,@0,@1,@2,ok,many", [("queued", 60), ("running", 60)], [], "slots could not be read"),
        ("j,@0,@1,@2,ok,99999999999", [("queued", 60), ("running", 60)], [], "out of range"),
        ("j,@0,@1,@2,ok,2.5", [("queued", 60), ("running", 60)], [], "'2.5'"),
    ],
)
def test_an_odd_cell_costs_only_itself_and_is_said(row, expected, flags, said):
    events, rejects, context = collect(COLLECTOR, table("id,submitted,started,ended,status,slots", row))
    assert (stages(events)["j", 1], attempts(events)["j", 1].flags, rejects) == (expected, flags, [])
    assert said in " ".join(context.remarks)


@pytest.mark.parametrize(
    ("header", "row"),
    [
        *((f"id,submitted,started,{end}", "j,@0,@1,@4") for end in ("stopped_at", "stop_time", "done_at", "time.done")),
        ("Job Number,Time of submission,Job Start Time,Date Finished (UTC)", "j,@0,@1,@4"),
        ("id,queueTime,startTime,finishTime,done", "j,@0,@1,@4,true"),
        ("id,Submitted,Start date,Start time,End date,End time", "j,@0,2026-03-02,10:01,2026-03-02,10:04"),
        ("id,Submitted,Wait (min),Duration (hours)", "j,@0,1,0.05"),
        ("id,started,queue_time,running_time", "j,@1,60,0:03:00"),
        ("id,ended,queue_seconds,elapsedMs,runtime", "j,@4,60,180000,python"),
        ("id,submitted,started,ended,status,duration", "j,@0,@1,,ok,180"),
    ],
)
def test_other_ways_to_say_the_same(header, row):
    events, rejects, context = collect(COLLECTOR, table(header, row))
    assert (stages(events), rejects, context.refusals) == ({("j", 1): [("queued", 60), ("running", 180)]}, [], [])


def test_a_table_with_no_end_is_read_once_the_user_says_so():
    source = table("id,submitted,started,seen", "j,@0,@1,@2")
    assert attempts(collect(COLLECTOR, source, column=(("completed", ""),))[0])["j", 1].state == "running"
    ended = collect(COLLECTOR, table("id,submitted,started", "j,@0,@1"), set=(("state", "completed"),))[0]
    assert attempts(ended)["j", 1].flags == ["end_unknown"]


def test_an_end_under_another_name():
    events, rejects, _ = collect(COLLECTOR, CASES / "table-unknown-end-column.csv")
    assert stages(events) == {
        ("7", 1): [("queued", 10800), ("running", 0)],
        ("8", 1): [("queued", 600), ("running", 600)],
    }
    assert [(job.host, job.flags) for job in attempts(events).values()] == [("n07", ["end_unknown"]), ("n08", [])]
    assert rejects == []


def test_a_wait_given_as_a_length():
    events, rejects, _ = collect(COLLECTOR, CASES / "table-wait-as-length.csv")
    assert stages(events) == {
        ("1", 1): [("queued", 5), ("running", 600)],
        ("2", 1): [("blocked", 18000), ("queued", 3), ("running", 60)],
        ("3", 1): [("blocked", None)],
        ("4", 1): [("queued", 0)],
        ("5", 1): [("blocked", None)],
    }
    assert (attempts(events)["4", 1].outcome, attempts(events)["4", 1].flags, rejects) == ("skip", ["end_unknown"], [])


def test_decimal_commas():
    events, rejects, _ = collect(COLLECTOR, CASES / "table-decimal-commas.csv")
    assert ([each[-1] for each in stages(events).values()], rejects) == (
        [("running", s) for s in (3725, 75.5, 12600.25)],
        [],
    )


@pytest.mark.parametrize(
    ("row", "said"),
    [
        ("j,@0,@1,@4,60,180", None),
        ("j,@0,@1,@4,60,240", None),
        ("j,@0,@1,@4,60,900", "duration"),
        ("j,@0,@1,@4,900,180", "wait"),
    ],
)
def test_lengths_are_checked_against_the_times(row, said):
    events, _, context = collect(COLLECTOR, table("id,submitted,started,ended,wait,duration", row))
    assert stages(events)["j", 1] == [("queued", 60), ("running", 180)]
    assert re.findall(r"(\w+) and the row's times disagree", " ".join(context.remarks)) == [said] * bool(said)


def test_airflows_tasks_are_other_jobs_in_each_run():
    source = CASES / "table-one-id-in-two-runs.csv"
    events, rejects, context = collect(COLLECTOR, source)
    assert stages(events) == {
        ("load", 1): [("queued", 20), ("running", 300)],
        ("load~2", 1): [("queued", 40), ("running", 300)],
        ("sensor", 1): [("running", 1795)],
    }
    assert attempts(events)["load~2", 1].attrs == {"reused_id": "load", "run": "etl/day2", "workflow": "etl"}
    assert (rejects, "--column id=COLUMN+COLUMN" in " ".join(context.remarks)) == ([], True)
    assert set(import_in_turn(source, source)) == set(events)
    joined = collect(COLLECTOR, source, column=(("id", "dag_id+run_id+task_id"),))[0]
    assert [id for id, _ in stages(joined)] == ["etl/day1/load", "etl/day1/sensor", "etl/day2/load"]


@pytest.mark.parametrize(
    ("header", "rows", "expected"),
    [
        ("status", "@0,@1,failed @2,@3,ok @4,@5,failed @6,@7,ok", "j/1 j/2 j~2/1 j~2/2"),
        ("status", "2019-05-01T08:00,2019-05-01T08:10,failed @2,@3,ok", "j/1 j~2/1"),
        ("name", "@0,@1,lint @2,@3,test", "j/1 j~2/1"),
        ("status,attempt", "@0,@1,ok,1 @2,@3,ok,2 @4,@5,ok,1", "j/1 j/2 j~2/1"),
        ("attempt", "@0,@1,0 @2,@3,1", "j/1 j/2"),
        ("run_id", "@0,@1,0 @2,@3,1", "j/1 j/2"),
        ("run_id,try_number", "@0,@5,mon,1 @1,@6,tue,1 @7,@8,mon,2", "j/1 j/2 j~2/1"),
        ("map_index", "@0,@1,0 @0,@1,1 @0,@1,2 @0,@1,3", "j/1 j~2/1 j~3/1 j~4/1"),
    ],
)
def test_a_reused_id_is_no_retry_in_one_import_or_in_several(header, rows, expected):
    header, rows = f"id,started,ended,{header}", [f"j,{row}" for row in rows.split()]
    growing = [table(header, *rows[: count + 1]) for count in range(len(rows))]
    for events in (import_in_turn(growing[-1]), import_in_turn(*growing, growing[-1])):
        assert " ".join(f"{id}/{number}" for id, number in sorted(stages(events))) == expected


def test_a_reused_id_in_a_long_table_ends_in_a_later_import():
    first = table("id,state,time", "j,running,@0", "j,ok,@1", "j,running,@2")
    assert stages(import_in_turn(first, table("id,state,time", "j,ok,@9"))) == {
        ("j", 1): [("running", 60)],
        ("j~2", 1): [("running", 420)],
    }
    both = table("id,run_id,state,time", "j,mon,running,@0", "j,tue,running,@1", "j,mon,ok,@2", "j,tue,ok,@9")
    assert stages(import_in_turn(both, both)) == {("j", 1): [("running", 120)], ("j~2", 1): [("running", 480)]}


def test_importing_again_with_more_columns_read_corrects_and_never_doubles():
    def again(name, **before):
        context = COLLECTOR.context(tz="UTC")
        context.history = collect(COLLECTOR, table(*before.pop("rows")), **before)[0]
        return stages([*context.history, *COLLECTOR.collect(CASES / name, context=context)]), context.remarks

    found, _ = again(
        "table-wait-as-length.csv", rows=["id,created,started,ended", "2,@0,2026-03-02 15:00:03,2026-03-02 15:01:03"]
    )
    assert (len(found), found["2", 1]) == (5, [("queued", 0), ("blocked", 18000), ("queued", 3), ("running", 60)])
    rows = ["id,started,ended", *(f"load,2026-03-0{d} 10:00:{s},2026-03-0{d} 10:05:{s}" for d, s in ((2, 20), (3, 40)))]
    found, _ = again("table-one-id-in-two-runs.csv", rows=rows)
    assert (sorted(found), found["load", 2][0]) == ([("load", 1), ("load", 2), ("sensor", 1)], ("queued", 40))
    found, remarks = again("table-decimal-commas.csv", rows=["id,started,duration", "b-1,2026-03-14 10:03,3.7"])
    assert (len(found), "lifecycle forget" in remarks[0]) == (3, True)


def test_each_file_covers_only_what_no_way_of_selecting_its_rows_would_thin():
    def covered(*sources):
        return [(period.since.minute, period.until.minute) for period in collect(COLLECTOR, *sources)[2].periods]

    def jobs(minutes, *more):
        return table("id,submitted,started,ended", *(f"j{m},@{m},@{m},@{m + 1}" for m in minutes), *more)

    assert covered(jobs(range(20)), jobs(range(40, 50))) == [(1, 19), (41, 49)]
    assert covered(jobs(range(20), "long,@5,@5,@10")) == [(5, 15)]
    assert covered(jobs(range(20), "long,@5,@5,@10", "open,@9,,")) == [(5, 19)]
    assert covered(jobs(range(20), "late,@19,@19,@21")) == [(2, 19)]
    assert covered(jobs([0])) == [(1, 1)]
