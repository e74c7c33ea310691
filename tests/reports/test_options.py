"""The options that choose, order and format the rows of any report."""

import io
import json

import pyarrow.parquet
import pytest

from lifecycle._ask.reports import REPORTS, Filters
from tests.reports.helpers import ask, life, note, pick
from tests.serve.server import ServeHere
from tests.support import at


@pytest.fixture
def fleet(embedded):
    """On the host a, a job succeeds. On b one fails, one is killed and one hangs. Each is a group."""
    events = [
        note(0, "p", "max_slots", value=4),
        *life("pass", (0, "running"), (1, "completed"), kind="loop", host="b"),
    ]
    for id, host, wait_s, end_s, last, outcome in (
        ("good", "a", 10, 900, "completed", "success"),
        ("bad", "b", 200, 400, "completed", "failure"),
        ("gone", "b", 30, 100, "killed", "cancellation"),
        ("hung", "b", 40, 200, "finishing", None),
    ):
        *early, end = life(id, (0, "queued"), (wait_s, "running"), (end_s, last), pool="p", name=id, group_id=id)
        events += [*early, end.model_copy(update={"host": host, "outcome": outcome})]
    embedded.ingest(events)
    return embedded


@pytest.mark.slow
def test_no_report_offers_host_or_outcome_and_ignores_it(fleet):
    for name, report in REPORTS.items():
        needed = {"split": at(5)} if name == "compare" else {}
        offered = {option.name for option in report.options} & {"host", "outcome"}
        # That report needs weeks of jobs to give a row.
        if offered and name != "regressions":
            whole = ask(fleet, name, **needed).rows
            for key in offered:
                assert ask(fleet, name, **needed, **{key: [{"host": "a", "outcome": "success"}[key]]}).rows != whole, (
                    name
                )


@pytest.mark.slow
def test_rows_are_chosen_sorted_and_limited(fleet):
    chosen = ask(fleet, "latency", host=["b"], outcome=["failure", "cancellation"], stage=["queued"])
    assert pick(chosen, "stage", "count", "mean", "share") == [("queued", 2, 115, 230 / 500)]
    totals = ask(fleet, "latency", by=["name"], stage=["total"], sort="max")
    assert pick(totals, "name", "max") == [("good", 900), ("bad", 400), ("gone", 100), ("hung", None)]
    first = ask(fleet, "latency", by=["name"], stage=["total"], sort="max", limit=2)
    assert (first.rows, "These are the first 2 of 4 rows." in first.notes) == (totals.rows[:2], True)
    assert pick(ask(fleet, "slowest", sort="queued", limit=1), "id") == [("bad",)]


@pytest.mark.slow
def test_what_can_mean_nothing_is_refused(fleet, quick_cli):
    for arguments, message in {
        "capacity --outcome failure": "No such option",
        "idle --host a": "No such option",
        "latency --outcome failed": "not one of success, failure",
        "latency --sort p95": "there is no column 'p95'. Columns: stage, count",
        "latency --limit 0": "not a whole number",
        "latency --tz Oslo": "not a time zone",
        "latency --kind group --stage queued": "a group has only a total",
        "latency --censored --by step": "do not go together",
        "throughput --every 0mo": "not from 1mo",
        "compare --split 1h --by name --values a,b": "do not go together",
        "compare --by weekday --values Mon,Tue": "not one of Monday",
    }.items():
        assert message in quick_cli("report", *arguments.split(), status=2).stderr


@pytest.mark.slow
def test_parquet_and_json_are_alike_on_the_command_line_and_over_http(fleet, quick_cli, home):
    asked = {
        "by": "name,month",
        "tz": "Asia/Tokyo",
        "stage": "total",
        "sort": "max",
        "limit": 3,
        "host": "b",
        "at": "2026-03-02T20:00Z",
    }
    words = ["report", "latency", *(word for key, value in asked.items() for word in (f"--{key}", value)), "--format"]
    rows = json.loads(quick_cli(*words, "json").stdout)
    file = quick_cli(*words, "parquet").stdout_bytes
    with ServeHere(home) as server:
        assert server.get("/v1/reports/latency", params=asked).json() == rows
        assert server.get("/v1/reports/latency", params=asked | {"format": "parquet"}).content == file

    table = pyarrow.parquet.read_table(io.BytesIO(file))
    assert {row["month"] for row in rows} == {"2026-02-28T15:00:00Z"}
    assert table.to_pylist() == [row | {"month": at(-33 * 3600)} for row in rows]
    assert [str(table.schema.field(name).type) for name in ("name", "count", "max")] == ["string", "int64", "double"]


def test_a_key_that_only_another_period_has_is_known(embedded):
    embedded.ingest([
        *life("old", (0, "queued"), (1, "completed"), attrs={"user": "ann"}),
        *life("new", (900, "queued"), (901, "completed")),
    ])  # fmt: skip
    answer = ask(embedded, "latency", Filters(since=at(800)), by=["user"], stage=["total"])
    assert pick(answer, "user", "count") == [("", 1)]
