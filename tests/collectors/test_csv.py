import random
import re
from pathlib import Path

import pytest

from lifecycle._base.errors import UsageError
from lifecycle.collectors._csv import COLLECTOR, words

from .helpers import FIXTURES, attempts, collect, stages, text_source

LONG, WIDE = FIXTURES / "csv" / "long.csv", FIXTURES / "csv" / "wide.csv"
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
    tables = (words._JOB_WORDS, words._MACHINE_WORDS, words._JOB_TIMES, *words._TIMES.values())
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
    events, rejects, _ = collect(COLLECTOR, table("id,started", "j,@0", "j,@1", "j,@1", "j,@2", "k,@0"))
    assert ([event.id for event in events], len(rejects)) == (["j", "j", "k"], 1)


def test_a_job_that_runs_while_clocks_go_back():
    wide = table("id,started,ended", "j,2026-10-25 02:50,2026-10-25 02:10")
    long = table("id,state,time", "j,running,2026-10-25 02:50", "j,done,2026-10-25 02:10")
    for source in (wide, long):
        assert stages(collect(COLLECTOR, source, tz="Europe/Oslo")[0]) == {("j", 1): [("running", 1200)]}


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("j,@0,@1,,failed,1", "is an end, but the row has no time for it"),
        ("j,@0,@9,@2,ok,1", "ends before"),
        ("j,@9,@1,,running,1", "starts before it is queued"),
        ("j,@0,soon,,running,1", "started: 'soon' is not a date"),
        ("j,,,,,1", "no time"),
        (",@0,,,,1", "id: missing"),
        ("1.23E+11,@0,,,,1", "rounded by a spreadsheet"),
        ("j,@0,,,,1.024", "ambiguous"),
    ],
)
def test_a_bad_row_is_rejected_whole(row, cause):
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
        (["id,started", "j,@0", "k,01/02/2026 10:00"], "--date-order"),
        (["id,started,cluster", "j,@0,fox", "j,@1,owl"], "--system"),
    ],
)
def test_a_refused_table_adds_nothing_and_the_next_is_read(rows, reason):
    events, _, context = collect(COLLECTOR, table(*rows), WIDE)
    assert events == collect(COLLECTOR, WIDE)[0]
    assert reason in context.refusals[0][1]


def test_a_state_of_another_kind_is_wrong_usage():
    with pytest.raises(UsageError, match="a worker cannot be queued"):
        collect(COLLECTOR, WIDE, kind="worker", column=(("queued", "submitted_at"),))
