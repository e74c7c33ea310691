"""Time zones, the keys of the calendar, and buckets."""

import json
import random
from collections import Counter
from datetime import UTC, datetime, timedelta
from itertools import pairwise

import pytest

from lifecycle._ask.reports import Filters, grouping, run_report
from lifecycle._ask.reports.buckets import Months, edges
from lifecycle._ask.reports.options import CALENDAR_KEYS
from lifecycle._base.text import clock, in_zone, parse_time, parse_zone
from tests.reports.helpers import life, note, pick
from tests.support import START, at

HOUR, DAY = 3600, 86400
OSLO = parse_zone("Europe/Oslo")
LATER = at(400 * DAY)


def time(text):
    return datetime.fromisoformat(text).astimezone(UTC)


def seconds(text):
    return (time(text) - START).total_seconds()


@pytest.mark.parametrize(
    ("length", "zone", "first", "start", "hours"),
    [
        (DAY, "Europe/Oslo", "2026-03-28T12:00Z", "2026-03-28T00:00+01:00", [24, 23, 24]),
        (DAY, "Europe/Oslo", "2026-10-25T01:30Z", "2026-10-25T00:00+02:00", [25, 24]),
        (7 * DAY, "America/New_York", "2026-03-04T00:00Z", "2026-03-02T00:00-05:00", [167, 168]),
        (6 * HOUR, "Europe/Oslo", "2026-10-24T22:00Z", "2026-10-25T00:00+02:00", [7, 6]),
        (2 * HOUR, "Europe/Oslo", "2026-03-29T01:30Z", "2026-03-29T03:00+02:00", [1, 2]),
        (2 * HOUR, "Europe/Oslo", "2026-10-25T01:30Z", "2026-10-25T02:00+02:00", [3, 2]),
        (HOUR, "Europe/Oslo", "2026-10-25T00:30Z", "2026-10-25T02:00+02:00", [1, 1, 1]),
        (HOUR, "Asia/Kathmandu", "2026-03-02T00:00Z", "2026-03-02T05:00+05:45", [1, 1]),
        (DAY, "America/Santiago", "2026-09-06T12:00Z", "2026-09-06T01:00-03:00", [23, 24]),  # It has no midnight.
        (DAY, "Pacific/Apia", "2011-12-29T12:00Z", "2011-12-29T00:00-10:00", [24, 24]),  # It skipped the 30th.
        (Months(1), "Europe/Oslo", "2028-02-29T22:30Z", "2028-02-01T00:00+01:00", [29 * 24, 31 * 24 - 1]),
        (Months(3), "-08:00", "2026-01-01T00:00Z", "2025-10-01T00:00-08:00", [92 * 24, 90 * 24]),
    ],
)
def test_buckets_follow_the_clocks_of_the_zone(length, zone, first, start, hours):
    last = time(start) + timedelta(hours=sum(hours), microseconds=-1)
    found = edges(length, parse_zone(zone), time(first), last)
    assert found[0] == time(start)
    assert [(end - begin) / timedelta(hours=1) for begin, end in pairwise(found)] == hours


def test_times_are_read_and_shown_in_the_current_zone():
    with in_zone(OSLO):
        assert parse_time("2026-07-01", START) == time("2026-06-30T22:00Z")
        assert parse_time("2026-07-01T00:00Z", START) == parse_time("2026-07-01 00:00 UTC", START)
        shown = clock(time("2026-10-25T01:30Z"))
    assert shown == "2026-10-25 02:30:00+01:00"
    assert clock(parse_time(shown, START)) == "2026-10-25 01:30:00Z"


@pytest.mark.parametrize("text", ["Mars/Olympus", "Europe", "../etc/passwd", "localtime", "+02:07", "+25", "A\0"])
def test_what_is_no_zone_is_refused(text):
    with pytest.raises(ValueError, match="is not a time zone"):
        parse_zone(text)


@pytest.mark.slow
def test_the_keys_of_the_calendar_and_of_size_agree_with_python(store):
    dice = random.Random(1)
    changes = [seconds(text) for text in ("2026-03-29T01:00Z", "2026-09-06T04:00Z", "2026-10-25T01:00Z")]
    starts = [dice.randrange(300 * DAY) for _ in range(100)]
    starts += [change + quarter * 900 for change in changes for quarter in range(-12, 12)]
    sizes = {1: "1", 2: "2-4", 4: "2-4", 5: "5-16", 16: "5-16", 17: "17-64", 4096: "1025-4096", 4097: "4097-16384"}
    slots = [dice.choice(list(sizes)) for _ in starts]
    for_each = list(enumerate(zip(starts, slots, strict=True)))
    store.ingest(
        [event for n, (start, size) in for_each for event in life(f"j{n}", (start, "queued"), slots=size, pool="p")]
        + [note(start, "p", "error", reason="quota", seq=n) for n, (start, _) in for_each]
    )

    for zone in map(parse_zone, ("UTC", "Europe/Oslo", "America/Santiago", "+05:45")):

        def keys(start, zone=zone):
            local = at(start).astimezone(zone)
            day = local.replace(hour=0, minute=0, second=0, fold=0)
            begins = local.replace(minute=0, second=0), day, day - timedelta(days=day.weekday()), day.replace(day=1)
            return *(begin.astimezone(UTC) for begin in begins), f"{local:%A}", local.hour

        expected = Counter(map(keys, starts))
        table = run_report(store, "latency", Filters(tz=zone), now=LATER, by=CALENDAR_KEYS, stage=["queued"])
        assert {row[:-1]: row[-1] for row in pick(table, *CALENDAR_KEYS, "open")} == expected
        table = run_report(store, "errors", Filters(tz=zone), now=LATER, by=CALENDAR_KEYS)
        assert {row[:-1]: row[-1] for row in pick(table, *CALENDAR_KEYS, "count")} == expected
        for start in starts:
            texts = {key: grouping.calendar_text(key, at(start), zone) for key in CALENDAR_KEYS}
            assert tuple(grouping.typed(key, text, zone) for key, text in texts.items()) == keys(start)

    expected = list(Counter(sizes[size] for size in sorted(slots)).items())
    assert pick(run_report(store, "latency", now=LATER, by=["size"], stage=["total"]), "size", "open") == expected
    table = run_report(store, "pending", now=LATER, by=["size"], sort="size")
    assert pick(table, "size", "pending") == expected[::-1]
    table = run_report(store, "latency", now=LATER, by=["weekday"], stage=["total"])
    assert [row["weekday"] for row in table.rows] == list(grouping.WEEKDAYS)


@pytest.mark.slow
def test_reports_over_time_cut_at_the_zones_days_and_months(embedded, quick_cli):
    # It waits through the 23 hours of 29 March, and then runs for half of April.
    changes = {"2026-03-29T00:00+01:00": "queued", "2026-03-30T00:00+02:00": "running"}
    changes["2026-04-16T00:00+02:00"] = "completed"
    job = life("job", *((seconds(text), state) for text, state in changes.items()), pool="p")
    embedded.ingest([note(-2 * DAY, "p", "max_slots", value=1), *job])

    def ask(words, *columns):
        asked = *words.split(), "--tz", "Europe/Oslo", "--at", "2026-06-01", "--format", "json"
        return [tuple(row[column] for column in columns) for row in json.loads(quick_cli("report", *asked).stdout)]

    days = "--every 1d --since 2026-03-28 --until 2026-03-31"
    starts = "2026-03-27T23:00:00Z", "2026-03-28T23:00:00Z", "2026-03-29T22:00:00Z"
    assert ask(f"pending {days}", "time", "pending") == list(zip(starts, (0, 1, 0), strict=True))
    assert ask(f"throughput {days}", "queued", "started", "covered") == [(0, 0, 1), (1, 0, 1), (0, 1, 1)]
    assert ask("capacity --every 1mo --since 2026-03-01 --until 2026-05-01", "time", "busy") == [
        ("2026-02-28T23:00:00Z", round(48 / (31 * 24 - 1), 6)),
        ("2026-03-31T22:00:00Z", 0.5),
    ]
    assert ask("throughput --every 1mo --until 2026-05-01", "queued", "ended") == [(0, 0), (1, 0), (0, 1)]

    shown = quick_cli("report", "latency", "--by", "day", "--tz", "Europe/Oslo", "--at", "2026-03-29T00:30")
    assert "2026-03-29 00:00:00+01:00  queued" in shown.stdout
    assert " 30m\n" in shown.stdout
    nothing = quick_cli("report", "latency", "--until", "2026-03-29", "--tz", "Europe/Oslo")
    assert "until 2026-03-29 00:00:00+01:00" in nothing.stderr
