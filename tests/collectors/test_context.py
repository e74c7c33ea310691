import io
import sys
from datetime import UTC, datetime
from types import SimpleNamespace

import pytest

from lifecycle._collect import bytes as _bytes
from lifecycle.collectors import Context, Record, Refused, Reject
from lifecycle.events import Event


def utc(*parts):
    return datetime(*parts, tzinfo=UTC)


@pytest.fixture
def oslo():
    return Context("ci", tz="Europe/Oslo")


@pytest.mark.parametrize(
    "value",
    [
        "2026-03-14T14:05:00",
        "2026-03-14 14:05",
        "2026-03-14T13:05:00Z",
        "2026-03-14t13:05:00z",
        "2026-03-14 08:05:00-0500",
        "2026-03-14 13:05:00 UTC",
        "2026-03-14 15:05:00 GMT+2",
        "2026-03-14 15:05:00 +0200",
        "2026/3/14 14:05:00",
        "20260314T130500Z",
        "20260314140500",
        "14.03.2026 14:05",
        "14/03/2026 14:05:00",
        "3/14/26 2:05 PM",
        "14-Mar-2026 14:05:00",
        "March 14, 2026 at 2:05\u202fpm",
        "Sat Mar 14 14:05:00 CET 2026",
        1773493500,
        "1,773,493,500",
        1773493500.0,
        "1773493500000",
        1773493500000000000,
        utc(2026, 3, 14, 13, 5),
    ],
)
def test_spellings_of_one_time(oslo, value):
    assert oslo.time(value) == utc(2026, 3, 14, 13, 5)


@pytest.mark.parametrize(
    "value",
    [
        None,
        "",
        "Unknown",
        "None",
        "N/A",
        0,
        "0.0",
        4294967294,
        "2106-02-07T07:28:14",
        "1970-01-01T01:00:00",
        "0001-01-01",
    ],
)
def test_an_unknown_time_is_none(oslo, value):
    assert oslo.time(value) is None


@pytest.mark.parametrize(
    ("value", "cause"),
    [
        ("2026-03-14", "time of day"),
        ("14:05:00", "full date"),
        ("Mar 14 14:05:00", "full date"),
        ("March 2026 14:05", "full date"),
        ("2026-02-30 10:00:00", "not a valid time"),
        ("2026-03-14 14:05 CST", "names the zone CST"),
        ("2026-03-29 02:30:00", "does not exist in Europe/Oslo"),
        ("46095.5", "spreadsheet"),
        ("1.77349E+09", "rounded by a spreadsheet"),
        (86400, "not a Unix time|spreadsheet"),
        ("2226-03-14 14:05:00", "outside the years"),
        (True, "not a date"),
    ],
)
def test_what_is_no_time_says_why(oslo, value, cause):
    with pytest.raises(ValueError, match=cause):
        oslo.time(value)


def test_the_hour_that_happens_twice(oslo):
    twice, first, second = "2026-10-25 02:30:00", utc(2026, 10, 25, 0, 30), utc(2026, 10, 25, 1, 30)
    assert oslo.time(twice, after=utc(2026, 10, 25, 0, 50)) == second
    assert oslo.time(twice, near=utc(2026, 10, 25, 1, 29)) == second
    assert oslo.time(f"{twice} CET") == second
    assert oslo.remarks == []
    assert oslo.time(twice) == first
    assert oslo.remarks[0].startswith("1 time: in the hour that Europe/Oslo had twice")


def test_day_and_month_are_never_guessed(oslo):
    with pytest.raises(Refused, match=r"2024-01-02 or 2024-02-01.*--date-order"):
        oslo.time("01/02/2024 10:00")
    assert Context("ci", tz="UTC", date_order="mdy").time("01/02/2024 10:00") == utc(2024, 1, 2, 10)
    oslo.time("31/01/2024 10:00")
    assert oslo.time("01/02/2024 10:00") == utc(2024, 2, 1, 9)
    with pytest.raises(Refused, match="another order"):
        oslo.time("02/13/2024 10:00")


def test_an_event_leaves_out_what_is_unstated_and_a_bad_one_is_a_reject(oslo):
    time, line = utc(2026, 3, 2), Record("7 flying", "log, line", 3)
    assert oslo.event(line, id=7, time=time, state="queued", pool="", attrs={"a": None}) == Event(
        system="ci", id="7", time=time, state="queued"
    )
    assert oslo.event(line, id=7, time=None, state="queued") == Reject(
        b"7 flying", "log, line 3", "time: missing", "ci"
    )


def test_two_clusters_merge_only_when_asked():
    history = [Event(system="ci", id="1", time=utc(2026, 3, 2), state="queued", attrs={"cluster": "fox"})]
    Context("ci", history=history).cluster("fox")
    Context("other", history=history).cluster("owl")
    with pytest.raises(Refused, match=r"'fox'.*'owl'.*--system"):
        Context("ci", history=history).cluster("owl")
    asked = Context("ci", system_given=True, history=history)
    asked.cluster("owl")
    assert "merge" in asked.remarks[0]


def cells(text, read, column="x", **settings):
    """A table's cells in one column, each read as `read(context, text)`, and the context."""
    context = Context("ci", tz="UTC", **settings)
    rows = context.source("t", data=text.encode()).rows(["x", "y"])

    def convert(row):
        return [context.cell(column, read, context, row.value[column])]

    return list(context.convert(rows, convert)), context


@pytest.mark.parametrize(
    ("later", "first"),
    [("13/02/2024 10:00", utc(2024, 2, 1, 10)), ("2/13/2024 1:00 PM", utc(2024, 1, 2, 10))],
)
@pytest.mark.parametrize("piped", [False, True])
def test_any_row_settles_the_order_of_day_and_month(later, first, piped, monkeypatch):
    data = ("x,y\n01/02/2024 10:00,build 31/01/2024\n" + "01/01/2024 10:00,\n" * 9000 + f"Unknown,{later}\n").encode()
    monkeypatch.setattr(_bytes, "PIPE_KEPT_BYTES", 100_000)
    monkeypatch.setattr(sys, "stdin", SimpleNamespace(buffer=io.BytesIO(data)))
    context = Context("ci", tz="UTC")
    rows = (context.source("-") if piped else context.source("t", data=data)).rows(["x"])
    assert context.time(next(rows).value["x"]) == first
    assert len(list(rows)) == 9001
    with pytest.raises(Refused, match="ambiguous"):
        context.time(next(context.source("next", data=b"01/02/2024 10:00").lines()).value)


@pytest.mark.parametrize(
    ("table", "numbers", "said"),
    [
        ("x;y\n3.725;\n75,5;\n12.600,25;\n1 234,5;\n8,0;\nN/A;\n", [3725, 75.5, 12600.25, 1234.5, 8, None], "commas"),
        ("x;y\n3,725;\n1;0,5\n", [3.725, 1], "commas"),
        ('x,y\n"3,725",\n3.725,\n"1,23,456.5",\n1e3,\n-2,\n', [3725, 3.725, 123456.5, 1000, -2], ""),
        ("x,y\n3.725,1\n", [3.725], ""),
        ("x;y\n3.725;1\n", [3.725], "was read as a decimal point"),
        ("x;y\n3,725;1\n", [None], "t, line 2: '3,725' is ambiguous: 3.725 or 3725"),
        ("x;y\n3.725;3.11\n1;2,5\n", [None, 1], "is ambiguous"),
        ("x;y\n1,2,3;\ninf;\n1e999;\n", [None] * 3, "3 records: x could not be read"),
    ],
)
def test_the_file_settles_its_decimal_mark(table, numbers, said):
    found, context = cells(table, Context.number)
    assert found == numbers
    assert said in "".join(context.remarks)
    assert bool(said) == bool(context.remarks)


def test_counts_and_lengths():
    assert cells("x;y\n8.0;\n1,024;\n1.024;\n2.5;\n-1;\n", Context.whole_number)[0] == [8, 1024, 1024, None, None]
    lengths = "x;y\n1:02:03;\n2-00:00:01;\n2 days 00:00:01.5;\n1h30m;\n90;\n1:30;\n"
    assert cells(lengths, Context.seconds)[0] == [3723, 172801, 172801.5, 5400, 90, None]


def test_an_odd_cell_costs_only_itself_and_a_value_error_its_whole_record(oslo):
    def convert(line):
        id, slots, time = line.value.split()
        yield oslo.event(line, id=id, time=utc(2026, 3, 2), state="queued", slots=oslo.cell("Slots", int, slots))
        yield oslo.event(line, id=id, time=oslo.time(time), state="running")

    lines = oslo.source("log", data=b"a x 1773493500\nb 2 soon\nc y 1773493500\n").lines()
    assert [(event.id, event.slots) for event in oslo.convert(lines, convert)] == [("a", None)] * 2 + [("c", None)] * 2
    assert [(reject.data, reject.origin) for reject in oslo.rejects] == [(b"b 2 soon", "log, line 2")]
    (remark,) = oslo.remarks
    assert remark.startswith("2 records: Slots could not be read; the rest was kept (first at log, line 1: invalid")


def test_an_invalid_descriptive_field_costs_only_itself(oslo):
    known = {"id": "7", "time": utc(2026, 3, 2), "state": "queued", "pool": "cpu"}
    line = Record("", "log, line", 3)
    for _ in range(2):
        event = oslo.event(line, **known, slots=-4, attrs={"user": "ada", "script": "x" * 70_000})
    assert event == Event(system="ci", **known, attrs={"user": "ada"})
    assert [remark.split(" could")[0] for remark in oslo.remarks] == ["1 record: slots", "1 record: attrs"]
    assert isinstance(oslo.event(line, **known, attempt=0, slots=-4), Reject)


def test_what_a_record_says_twice_is_compared(oslo):
    assert oslo.cross_check("A and B", 100, 130)
    assert oslo.cross_check("A and B", None, 130)
    assert not oslo.cross_check("A and B", 100, 3700, advice="Ask")
    oslo.time("2026-03-14 14:05")
    assert not oslo.cross_check("A and B", 25_200, 21_600, advice="Ask")
    assert oslo.remarks == [
        "1 record: A and B disagree. Ask (100 against 3,700)",
        "1 record: A and B disagree. That is one hour, so the time zone Europe/Oslo looks wrong; check --tz "
        "(25,200 against 21,600)",
    ]
