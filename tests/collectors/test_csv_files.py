"""Tables as people save them, and tables that could be half understood."""

import json
import re

import pytest

from lifecycle.collectors._csv import COLLECTOR

from .helpers import attempts, collect, stages, text_source
from .test_csv import import_in_turn, table

HEADER = "id,submitted,started,ended"
RAN = [("queued", 60), ("running", 180)]


def read(text, **options):
    """The stages, and all that was said. `/` between spaces ends a line."""
    events, rejects, context = collect(COLLECTOR, table(*text.split(" / ")), **options)
    assert rejects == []
    return stages(events), " ".join([*context.remarks, *(reason for _, reason in context.refusals)])


@pytest.mark.parametrize(
    "text",
    [
        f",{HEADER},status / 0,7.0,@0,@1,@4,<NA>",
        f'"",{HEADER},status,duration / "1",7,@0,@1,@4,NA,NA',
        f'{HEADER} / ="7",@0,@1,@4',
        "Jobs of March / Job ID;Submitted;Started;Ended;CPUs / ;;;; / 7;@0;@1;@4;2 / Total;;;;2",
        " id | submitted | started | ended / ----+---+---+--- /  7 | @0 | @1 | @4 / (1 row)",
        "+--+ / | id | submitted | started | ended | / +--+ / | 7 | @0 | @1 | @4 | / +--+ / 1 row in set (0.01 sec)",
        f"```csv / {HEADER} / # page 1 / 7,@0,@1,@4 / ```",
        f"{HEADER} / ended,started,id,submitted / @4,@1,7,@0",
        "id;submitted;started;ended / 7;2.3.2026 10.00;2.3.2026 10.01.00;2.3.2026 10.04.00",
        "id,date,submitted,start,end / 7,2026-03-02,23:58,23:59,00:02",
        "id,submit date,submit time,start time,end time / 7,2026-03-02,23:59:30,00:00:30,00:03:30",
        "id,Submit Time (local),Start Time (UTC+2),End Time [UTC] / 7,@0,2026-03-02 12:01,@4",
        "id,submitted,wait,duration / 7,@0,PT1M,3 minutes",
        "id,submitted,wait,duration / 7,@0,0 days 00:01:00,2 min 60 sec",
        f"{HEADER},finished_at / 7,@0,@1,,@4",
        f"{HEADER},suspended / 7,@0,@1,@4,0",
    ],
)
def test_a_table_as_it_was_saved_gives_the_clean_result(text):
    found, said = read(text)
    assert (found, "could not be read" in said) == ({("7", 1): RAN}, False)


def test_what_only_looks_like_a_total_a_comment_or_a_float_is_kept():
    found, _ = read(f"{HEADER} / total,@0,@1,@4 / # 5,@0,@1,@4 / 1.0,@0,@1,@4 / 1.1,@0,@1,@4")
    assert [id for id, _ in found] == ["# 5", "1.0", "1.1", "total"]


def test_pandas_floats_still_link_jobs():
    events, _, _ = collect(COLLECTOR, table(f"{HEADER},needs", "1,@0,@1,@4,", "2,@0,@5,@6,1.0"))
    assert list(attempts(events)["2", 1].needs) == ["1"]


@pytest.mark.parametrize("end", ["9999-12-31 23:59:59", "1900-01-01 00:00:00", "NaT"])
def test_a_placeholder_is_no_end(end):
    assert read(f"{HEADER} / 7,@0,@1,{end}")[0] == {("7", 1): [("queued", 60), ("running", None)]}


def test_a_day_with_no_time_of_day_is_no_end():
    assert read("id,date,start,end / 7,2026-03-02,10:00,")[0] == {("7", 1): [("running", None)]}


@pytest.mark.parametrize(
    ("text", "field", "column"),
    [
        ("id,submitted,dispatched,ended / 7,@0,@1,@4", "running", "dispatched"),
        (f"{HEADER},left_at / 7,@0,@1,,@4", "completed", "ended+left_at"),
        (f"{HEADER},failed_at / 6,@0,@1,@4, / 7,@0,@1,,@4", "completed", "ended+failed_at"),
        ("id,submitted,started,cancelled_at,exited / 7,@0,@1,,@4", "completed", "exited"),
    ],
)
def test_a_start_or_end_under_an_unknown_name_is_refused_with_a_remedy_that_works(text, field, column):
    found, said = read(text)
    assert (found, column in said, f"--column {field}=" in said) == ({}, True, True)
    assert read(text, column=((field, column),))[0]["7", 1] == RAN


def test_a_time_of_last_change_is_no_end():
    for text in (f"{HEADER},updated / 6,@0,@1,@4,@4 / 7,@0,@1,,@9", f"{HEADER},updated,status / 7,@0,@1,,@9,running"):
        assert read(text)[0]["7", 1] == [("queued", 60), ("running", None)]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("id,arrival,started,ended / 7,@0,@1,@4", "If it begins at arrival, add --column queued="),
        ("id,started,duration / 7,1772445600000,180000", "call it duration_ms"),
        (f"{HEADER},timezone / 7,@0,@1,@4,Asia/Tokyo", "The column timezone is not read"),
        (f"{HEADER},cpus / 7,@0,@1,@4,", "1 row: no number in cpus, so counted as 1 slot"),
        (f"{HEADER} / 7,@0,@1,@4 / id,submitted,started,left / 8,@0,@1,@4", "another table begins"),
        ("job_id,task_id,started,ended / 7,1,@1,@4 / 7,2,@1,@4", "--column id=ID+task_id"),
        ("id,state,time / 7,running,@0 / 7,running,@1 / 7,ok,@2 / 7,ok,@3", "starts twice and ends twice"),
    ],
)
def test_what_is_in_doubt_is_said(text, expected):
    assert expected in read(text, tz=None)[1]


@pytest.mark.parametrize(
    ("column", "rows", "expected"),
    [
        ("status", "@0,@1,@9,failed @2,@3,@5,failed", ["j", "j~2"]),
        ("status", "@0,@1,@9,cancelled @2,@3,@5,ok", ["j", "j"]),
        ("user", "@0,@1,@2,ann @3,@4,@5,bob", ["j", "j~2"]),
        ("name", "@0,@1,@9,test @0,@1,@9,lint", ["j", "j~2"]),
        ("array_index", "@0,@1,@9,0 @0,@1,@9,1", ["j", "j~2"]),
        ("status", "@0,@4,@5,ok @0,@1,@2,failed", ["j", "j"]),
    ],
)
def test_different_jobs_stay_different_and_a_retry_stays_one(column, rows, expected):
    header, rows = f"{HEADER},{column}", [f"j,{row}" for row in rows.split()]
    events, _, context = collect(COLLECTOR, table(header, *rows))
    assert [id for id, _ in stages(events)] == expected
    assert "imported first" not in " ".join(context.remarks)
    assert set(import_in_turn(table(header, *rows), table(header, rows[0]), table(header, *rows[::-1]))) == set(events)


@pytest.mark.parametrize("cell", ["", "#VALUE!"])
@pytest.mark.parametrize("step", [1, -1])
def test_an_end_with_no_time_in_a_long_table(cell, step):
    rows = ["j,queued,@0", "j,running,@1", f"j,failed,{cell}", "j,queued,@5", "j,running,@6"]
    source = table("id,state,time", *rows[::step])
    events = import_in_turn(source)
    assert stages(events) == {("j", 1): [("queued", 60), ("running", 0)], ("j", 2): [("queued", 60), ("running", None)]}
    assert (attempts(events)["j", 1].outcome, attempts(events)["j", 1].flags) == ("failure", ["end_unknown"])
    assert set(import_in_turn(source, source)) == set(events)


def test_an_end_with_no_time_needs_an_earlier_row_or_import():
    end = table("id,state,time", "j,failed,")
    events, (reject,), _ = collect(COLLECTOR, end)
    assert (events, "ends with no time" in reject.cause) == ([], True)
    assert attempts(import_in_turn(table("id,state,time", "j,running,@1"), end))["j", 1].flags[0] == "end_unknown"


def test_a_named_encoding_and_a_blank_line_in_a_cell():
    text = f'{HEADER},name\n7,2026-03-02 10:00,,,"ночью\n\nднём"\n'
    for source in (text_source(text), text_source(text.encode("cp1251"), encoding="cp1251")):
        assert attempts(collect(COLLECTOR, source)[0])["7", 1].name == "ночью\n\nднём"


def test_a_long_job_does_not_carry_one_import_s_size_into_another_s_period(embedded, quick_cli):
    january = "1,cpu,2026-01-05,2026-01-05,2026-01-12\n2,cpu,2026-01-05,2026-01-05,2026-01-26"
    for size, rows in (20, "3,cpu,2026-01-06,2026-02-02,2026-02-08"), (10, january):
        text = "id,pool,submitted,started,ended\n" + re.sub(r"-\d\d-\d\d", r"\g<0>T00:00Z", rows)
        quick_cli("import", "--slots", f"cpu={size}", input=text)
    weeks = json.loads(quick_cli("report", "capacity", "--every", "7d", "--format", "json").stdout)
    assert [week["max_slots"] for week in weeks] == [10, 10, 10, 20, 20]
