from datetime import UTC, datetime

import pytest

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
