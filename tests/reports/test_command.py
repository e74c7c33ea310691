import csv
import io
import json

import pytest

from lifecycle._ask.coverage import Moment
from lifecycle._ask.reports import REPORTS, Filters, report_sql, run_report
from lifecycle._ask.reports.run import new_request, query_text
from lifecycle._present.output import render
from tests.reports.helpers import NOW, ask, life, note, worker
from tests.support import at, event

HOSTILE = "=x'); DROP TABLE _events; -- \\' {pool:String} %s $filters `|\x1b[2J\n☃"
VARIANTS = [
    *((name, {}) for name in REPORTS if name != "compare"),
    ("compare", {"split": at(5)}),
    ("latency", {"by": ["day", HOSTILE]}),
    ("pending", {"list": True}),
    ("pending", {"every_s": 36_000}),
    ("capacity", {"every_s": 36_000}),
]


def fleet(text):
    fields = {"system": text, "pool": text, "name": text, "group_id": text, "attrs": {text: text}}
    return [
        *life("killed", (0, "queued"), (10, "running"), (20, "killing"), (30, "killed"), **fields),
        *life("waits", (10, "queued"), **fields),
        *worker("w", (0, "running"), (100, "stopped"), **fields),
        *life("nic", (0, "running"), kind="resource", parent="w", **fields),
        *life("unseen", (0, "running"), **fields),
        event(9, "unseen", "completed", outcome="failure", system=text),
        *life("pass", (0, "running"), (5, "completed"), kind="loop", **fields),
        note(3, text, "error", reason=text, **{key: value for key, value in fields.items() if key != "pool"}),
    ]


@pytest.mark.slow
def test_every_report_takes_hostile_filters_and_shows_sql_that_gives_the_same_rows(store):
    store.ingest(fleet(HOSTILE) + fleet("plain"))
    filters = Filters(HOSTILE, HOSTILE, HOSTILE, HOSTILE, {HOSTILE: HOSTILE}, at(-1), at(50_000))
    for name, options in VARIANTS:
        table = ask(store, name, filters, **options)
        assert table.rows or name == "regressions", name
        assert "plain" not in render(table, "json"), name
        assert len(list(csv.reader(io.StringIO(render(table, "csv"))))) == len(table.rows) + 1
        assert "\x1b" not in render(table, "table") + render(table, "markdown")

        shown = report_sql(store, name, filters, now=NOW, **options)
        request = new_request(store, REPORTS[name], filters, Moment.of(now=NOW), options)
        assert "\x1b" not in shown
        assert store.read_only().query(shown) == request.query(query_text(request.file)), name


@pytest.mark.slow
def test_every_report_says_so_when_there_is_no_data(embedded):
    for name, options in VARIANTS:
        table = run_report(embedded, name, **options)
        assert (table.rows, table.notes[1][:29]) == ([], "The store holds no events yet"), name


def test_report_alone_lists_the_questions_and_each_has_its_own_help(quick_cli):
    listed = quick_cli("report").stdout
    assert all(report.question in listed for report in REPORTS.values())
    assert "--price" in quick_cli("report", "idle", "--help").stdout
    assert "--price" not in quick_cli("report", "stuck", "--help").stdout


def test_formats_and_an_empty_answer(embedded, quick_cli):
    embedded.ingest(fleet("linux"))
    asked = "report", "pending", "--at", "2026-03-02T00:37:22Z", "--attr", "linux=linux", "--format"
    assert json.loads(quick_cli(*asked, "json").stdout)[0]["oldest"] == 2232
    assert quick_cli(*asked, "csv").stdout.splitlines()[1] == "linux,linux,1,0,0,2232,,2026-03-02T00:01:40Z,0"
    assert "| 37m 12s |" in quick_cli(*asked, "markdown").stdout
    assert " 37m 12s " in quick_cli(*asked, "table").stdout

    done = quick_cli("report", "latency", "--pool", "linx", "--format", "json")
    assert done.stdout == "[]\n"
    assert "Nothing has the pool 'linx'. There are: linux." in done.stderr


def test_wrong_usage_names_the_cause(embedded, quick_cli):
    embedded.ingest(fleet("linux"))
    for arguments, message in {
        "latncy": "Did you mean latency?",
        "latency --by linx": "Keys of attrs: linux",
        "latency --kind jobs": "not one of job, worker",
        "latency --since 1d --until 2d": "must be before --until",
        "latency --pool a --pool b": "takes one value",
        "latency --attr region": "not KEY=VALUE",
        "pending --at noon": "--at: 'noon' is not a time",
        "pending --list --every 1h": "do not go together",
        "capacity --every 0s": "whole number of seconds",
        "capacity --every 1s --until now": "buckets",
        "idle --price nan": "not a price",
        "compare": "either --split or one --by",
        "compare --by pool": "two values of pool",
    }.items():
        assert message in quick_cli("report", *arguments.split(), status=2).stderr


@pytest.mark.parametrize(
    "sql",
    [
        "-- Any; comment\nSELECT uniqExact(id) AS n FROM stages WHERE stage = 'queued'; -- the end",
        "WITH jobs AS (SELECT id FROM attempts WHERE kind = 'job') "
        "SELECT count() AS n FROM events WHERE id IN jobs AND state = 'queued'",
        "SELECT countIf(pool = {pool:String} AND stage = 'queued') AS n FROM stages",
    ],
)
def test_a_users_own_query_gets_the_filters(embedded, quick_cli, tmp_path, sql):
    embedded.ingest(fleet(HOSTILE) + life("other", (0, "queued"), pool="mac"))
    (path := tmp_path / "own.sql").write_text(sql)
    assert json.loads(quick_cli("report", path, "--pool", HOSTILE, "--format", "json").stdout) == [{"n": 2}]
    assert embedded.query(quick_cli("report", path, "--pool", "mac", "--show-sql").stdout).rows == [{"n": 1}]


def test_a_users_own_query_cannot_write_or_ignore_a_filter(store, quick_cli, tmp_path):
    store.ingest(fleet("linux"))
    path = tmp_path / "own.sql"
    for sql, arguments, status, message in (
        ("TRUNCATE TABLE _events", (), 1, "own.sql"),
        ("SELECT 1; SELECT 2", (), 2, "several statements"),
        ("SELECT 1", ("--pool", "p"), 2, "would ignore the filter pool"),
        ("SELECT {n:UInt8}", (), 2, "--param n=VALUE"),
        ("SELECT {n:UInt8} + 1 AS sum", ("--param", "n=41"), 0, "42"),
    ):
        path.write_text(sql)
        assert message in quick_cli("report", path, *arguments, status=status).output
    assert store.value("SELECT count() FROM events") == len(fleet("linux"))
    assert "No such file" in quick_cli("report", tmp_path / "absent.sql", status=1).stderr
