"""`summary`: its periods, its figures, what it says of coverage, and its forms."""

import json
import re
from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import pytest

from lifecycle._ask.coverage import Moment, Records
from lifecycle._ask.summary.periods import period_of
from lifecycle._base.errors import UsageError
from lifecycle._base.filters import Filters
from lifecycle._base.settings import load_settings
from lifecycle._present.summary import as_json, as_text
from lifecycle._questions import Questions
from lifecycle._store import open_store
from tests.reports.helpers import life, note
from tests.serve.server import ODD, ServeHere
from tests.support import event

HOUR, DAY = 3600, 86400
MARCH = -DAY  # The tests' times count from 2 March.
FEBRUARY = MARCH - 28 * DAY
OSLO = ZoneInfo("Europe/Oslo")


def time(text, zone=UTC):
    return text and datetime.fromisoformat(text).replace(tzinfo=zone).astimezone(UTC)


@pytest.mark.parametrize(
    ("since", "until", "label", "before"),
    [
        ("2026-03-01", "2026-04-01", "March 2026", "February 2026"),
        ("2026-01-01", "2026-04-01", "January 2026 to March 2026", "October 2025 to December 2025"),
        ("2026-03-30", "2026-04-06", "2026-03-30 to 2026-04-05", "2026-03-23 to 2026-03-29"),
        ("2026-03-02", "2026-03-03", "2026-03-02", "2026-03-01"),
        (None, None, "April 2026", "March 2026"),
        (None, "2026-01-01", "December 2025", "November 2025"),
        ("2026-05-10", None, "2026-05-10 00:00 to 2026-05-10 12:00", "2026-05-09 12:00 to 2026-05-10 00:00"),
    ],
)
def test_the_period_and_the_one_before_go_by_the_zones_calendar(since, until, label, before):
    end = time("2026-05-10T12:00", OSLO)
    records = Records("ci", time("2025-01-01"), end, end, True, end, {})
    filters = Filters(since=time(since, OSLO), until=time(until, OSLO), tz=OSLO)
    period = period_of(filters, Moment.of(None, time("2027-01-01")), [records])
    assert (period.label, period.before().label) == (label, before)


def job(id, queued, wait_h, run_h, user, outcome="success", system="ci", **fields):
    started = queued + wait_h * HOUR
    described = {"system": system, "pool": "linux", "name": "build", "attrs": {"user": user}} | fields
    return [
        *life(id, (queued, "queued"), (started, "running"), **described),
        event(started + run_h * HOUR, id, "completed", outcome=outcome, system=system),
    ]


@pytest.fixture(scope="module")
def filled(tmp_path_factory):
    """`ci` is known from February on, `late` from 15 February, and `new` from March."""
    home = tmp_path_factory.mktemp("summary")
    events = [
        note(FEBRUARY, "linux", "max_slots", value=10),
        *job("february", FEBRUARY + DAY, 1, 10, "ann"),
        *job("gone", FEBRUARY + 2 * DAY, 0, 5, "cyd"),
        *job("across", MARCH - 5 * HOUR, 0, 11, "ann", slots=2),
        *job("failed", MARCH + DAY, 2, 8, ODD, "failure", name=ODD),
        *job("small", MARCH + 2 * DAY, 0, 5, "dan"),
        note(MARCH + DAY, "linux", "error", reason=ODD),
        *job("elsewhere", MARCH + 3 * DAY, 0, 1, "ann", system="new", pool="b"),
        *job("yonder", MARCH + 3 * DAY, 3, 0.5, "ann", system="new", pool="c"),
        *job("april", MARCH + 32 * DAY, 0, 1, "ann"),
        *job("half", FEBRUARY + 14 * DAY, 1, 10, "ann", system="late"),
        *job("whole", MARCH + DAY, 2, 20, "ann", system="late"),
        *job("first", MARCH, 0, 7, "ann", system="new"),
    ]
    with open_store(load_settings(home=home, clickhouse="")) as store:
        store.ingest(events)
    return home


@pytest.fixture(scope="module")
def march(filled):
    texts = {"since": ["2026-03-01"], "until": ["2026-04-01"], "limit": ["2"], "within": ["90m"]}
    return Questions(load_settings(home=filled, clickhouse="")).summary(texts)


def figures(summary, section, system, *columns):
    rows = summary.sections[section].table.rows
    return [tuple(row[column] for column in columns) for row in rows if row["system"] == system]


def beside(figure):
    return figure, f"{figure}_before", f"{figure}_change"


@pytest.mark.slow
def test_each_figure_stands_beside_the_month_befores(march):
    assert figures(march, "totals", "ci", *beside("slot_hours"), *beside("rate")) == [(25, 25, 0, 0.5, 0, 0.5)]
    [(now, before, _)] = figures(march, "load", "ci", *beside("utilisation"))
    assert (now, before) == pytest.approx((25 / 7440, 25 / 6720))
    assert figures(march, "waits", "ci", *beside("wait_p50"), *beside("in_time")) == [(HOUR, 0, None, 0.5, 1, -0.5)]
    assert figures(march, "usage", "ci", "user", *beside("slot_hours")) == [
        ("ann", 12, 20, -0.4),
        (ODD, 8, 0, None),
        (None, 5, 5, 0),
    ]
    assert figures(march, "failures", "ci", "name", "failed", "lost_hours") == [(ODD, 1, 8), (None, 0, 0)]
    assert figures(march, "incidents", "ci", *beside("backlog_hours")) == [(1.5, 0.5, 2)]
    assert figures(march, "errors", "ci", "reason", *beside("count")) == [(ODD, 1, 0, None)]
    assert sum(hours for (hours,) in figures(march, "over_time", "ci", "slot_hours")) == 25


@pytest.mark.slow
def test_a_cut_list_keeps_the_pools_that_matter_and_says_so(march):
    assert figures(march, "load", "new", "pool") == [("linux",), ("b",)]
    assert figures(march, "waits", "new", "pool")[0] == ("c",)
    assert "Not listed: 1 more pool. Raise --limit." in as_text(march, "markdown")
    assert figures(march, "totals", "new", "wait_p90") == [(None,)]


@pytest.mark.slow
def test_totals_are_not_compared_with_a_month_that_is_not_covered(march):
    assert figures(march, "totals", "late", *beside("slot_hours"), *beside("wait_p50")) == [
        (20, 10, None, 2 * HOUR, HOUR, 1)
    ]
    assert figures(march, "totals", "new", *beside("slot_hours")) == [(8.5, None, None)]
    assert as_json(march)["summary"] == (
        "3 jobs of ci used 25 slot-hours in March 2026, as in February 2026. "
        "1 job of late used 20 slot-hours in March 2026. 3 jobs of new used 8.5 slot-hours in March 2026."
    )
    for form in ("html", "markdown", "json"):
        text = as_text(march, form)
        assert "The records of late may lack jobs for 50.0% of February 2026." in text
        assert text.count("may lack jobs") == 1
        assert "There are no records of new for February 2026, so nothing is compared." in text
        assert "March 2026 is 31d long and February 2026 28d." in text


@pytest.mark.slow
def test_the_page_needs_nothing_else_and_users_text_stays_text(march):
    page = as_text(march, "html")
    assert re.findall("<h2>(.*)</h2>", page) == ["Load", "Waits", "Usage", "Failures", "Regressions", "Incidents"]
    assert "&lt;img src=x" in page
    assert re.findall(r'<(?:script|img|a)\b|(?:src|href)="(?!data:)|url\(', page) == []
    assert "\\<img src=x" in as_text(march, "markdown")


@pytest.mark.slow
def test_the_command_and_the_route_give_the_same(filled, quick_cli, tmp_path, engine_stays_open):
    asked = {"system": "new", "at": "2026-04-02"}
    flags = [word for key, value in asked.items() for word in (f"--{key}", value)]
    done = quick_cli("summary", *flags, "--home", filled, "--output", tmp_path / "march.html")
    assert (done.stdout, "Warning: There are no records of new for February" in done.stderr) == ("", True)
    with ServeHere(filled) as server:
        answer = server.get("/v1/summary", params=asked | {"format": "html"})
        assert (answer.headers["content-type"], answer.text) == (
            "text/html; charset=utf-8",
            (tmp_path / "march.html").read_text(),
        )
        assert server.get("/v1/summary?format=csv").status_code == 400


@pytest.mark.slow
def test_nothing_to_sum_up_says_what_exists(filled, quick_cli):
    answer = json.loads(quick_cli("summary", "--home", filled, "--pool", "linx", "--format", "json").stdout)
    assert answer["sections"] == {}
    assert "Nothing has the pool 'linx'. There are: linux, b, c." in answer["notes"]


@pytest.mark.parametrize("texts", [{"by": ["day"]}, {"limit": ["0"]}, {"every": ["1d"]}])
def test_a_wrong_option_is_refused(texts, tmp_path):
    with pytest.raises(UsageError, match=min(texts)):
        Questions(load_settings(home=tmp_path)).summary(texts)
