import csv
import io
import json

import pytest

from lifecycle._base.message import Caveat, Param
from lifecycle._base.table import Table
from lifecycle._base.text import duration, parse_duration_s, parse_time
from lifecycle._present.output import print_notes, render, to_json
from tests.support import START, at

HOSTILE = "=1+1|[red]<b>*x*\x1b[2J\nend"
TABLE = Table(
    ["name", "wait", "share", "at"],
    [
        {"name": HOSTILE, "wait": 2232, "share": 0.5, "at": at(0.25)},
        {"name": "a_b", "wait": None, "share": 1, "at": None},
    ],
    {"wait": "seconds", "share": "share"},
)


def test_a_terminal_gets_units_bars_and_no_control_characters():
    assert render(TABLE, "table").splitlines()[2:] == [
        r"=1+1|[red]<b>*x*\x1b[2J\nend  37m 12s   50.0% █████       2026-03-02 00:00:00Z",
        r"a_b                                 -  100.0% ██████████  -",
    ]


def test_on_a_narrow_screen_further_columns_go_below(monkeypatch):
    monkeypatch.setattr("sys.stdout.isatty", lambda: True)
    monkeypatch.setenv("COLUMNS", "32")
    monkeypatch.setenv("TERM", "dumb")
    rows = [{"system": "ci", "id": id, "first": at(0), "count": 5, "last": at(1)} for id in "ab"]
    lines = [line.split() for line in render(Table(list(rows[0]), rows), "table").splitlines() if "─" not in line]
    assert [line for line in lines if line[:1] != ["ci"]] == [
        ["system", "id", "first"],
        [],
        ["system", "id", "count"],
        [],
        ["system", "id", "last"],
    ]
    assert lines[-1] == ["ci", "b", "2026-03-02", "00:00:01Z"]


def test_long_text_wraps_between_words_and_nothing_is_cut(monkeypatch):
    monkeypatch.setattr("sys.stdout.isatty", lambda: True)
    monkeypatch.setenv("COLUMNS", "50")
    monkeypatch.setenv("TERM", "dumb")
    rows = [{"id": "build-17", "reason": "word " * 20 + "x" * 33, "count": 1234}]
    lines = render(Table(list(rows[0]), rows), "table").splitlines()
    assert max(map(len, lines)) == 50
    assert sorted(" ".join(lines[2:]).split()) == ["1234", "build-17", *["word"] * 20, "x" * 33]


def test_caveats_come_last_and_stand_out(capsys):
    print_notes([Caveat("Half is missing. Try ", Param("since", "7d"), "."), "Figures are means.\x1b"])
    assert capsys.readouterr().err == "Figures are means.\\x1b\nWarning: Half is missing. Try --since 7d.\n"


def test_json_is_exact():
    first = {"name": HOSTILE, "wait": 2232, "share": 0.5, "at": "2026-03-02T00:00:00.250000Z"}
    assert json.loads(render(TABLE, "json")) == [first, TABLE.rows[1]]


def test_csv_holds_no_formula():
    assert list(csv.reader(io.StringIO(render(TABLE, "csv")))) == [
        TABLE.columns,
        ["'=1+1|[red]<b>*x*\\x1b[2J\nend", "2232", "0.5", "2026-03-02T00:00:00.250000Z"],
        ["a_b", "", "1", ""],
    ]


def test_markdown_holds_no_markup():
    assert render(TABLE, "markdown").splitlines()[1:] == [
        "|---|--:|--:|---|",
        r"| =1+1\|\[red\]\<b\>\*x\*\\x1b\[2J\\nend | 37m 12s | 50.0% | 2026-03-02 00:00:00Z |",
        "| a_b | - | 100.0% | - |",
    ]


@pytest.mark.parametrize(
    ("seconds", "text"),
    [(0, "0s"), (0.0001, "<1ms"), (0.25, "250ms"), (5.04, "5s"), (59.99, "1m"), (3599.7, "1h"), (90061, "1d 1h")],
)
def test_durations_for_people(seconds, text):
    assert duration(seconds) == text


def test_durations_and_times_as_people_type_them():
    assert [parse_duration_s(text) for text in ("90", "1.5m", "1h 30m", "2w")] == [90, 90, 5400, 1209600]
    times = ("now", "2h", "2026-03-02", "2026-03-02 01:00:05+01:00", "2026-03-02 00:00:07Z")
    assert [parse_time(text, START) for text in times] == [at(0), at(-7200), at(0), at(5), at(7)]
    for text in ("", "7 days", "-5m", "03/02/2026", "99999y", "0001-01-01"):
        with pytest.raises(ValueError, match=r"not a time|outside the years"):
            parse_time(text, START)


def test_wide_characters_line_up_and_wrap(monkeypatch):
    monkeypatch.setattr("sys.stdout.isatty", lambda: True)
    monkeypatch.setenv("COLUMNS", "40")
    monkeypatch.setenv("TERM", "dumb")
    rows = [{"id": "日本", "reason": "語語語語 " * 5 + "end", "n": 1}, {"id": "a", "reason": "", "n": 22}]
    assert render(Table(list(rows[0]), rows), "table").splitlines()[2:] == [
        "日本  語語語語 語語語語 語語語語       1",
        "      語語語語 語語語語 end",
        "a                                     22",
    ]


@pytest.mark.parametrize("values", [[], [1.5, None], ['a"\n,', at(0)], [[], {}, [1, {"a": [at(0)]}], True]])
def test_json_in_pieces_is_json_at_once(values):
    rows = [{"é": value, "b": 1} for value in values]
    assert render(Table(["é", "b"], rows), "json") == to_json(rows) + "\n"
