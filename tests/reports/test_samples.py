"""Censored percentiles, whole groups, and comparisons by a key. The histories are simulated."""

import random

import numpy as np
import pytest
from scipy import stats

from lifecycle._ask.reports import Filters, run_report
from lifecycle._base.errors import UsageError
from tests.histories import random_histories
from tests.reports.helpers import NOW, ask, life, note, pick
from tests.support import START, at

HOUR, DAY = 3600, 86400
NOW_S = (NOW - START).total_seconds()
LEVELS = {"p50": 0.5, "p90": 0.9, "p99": 0.99}


def reference(ended, cut_short):
    longer = stats.ecdf(stats.CensoredData(uncensored=ended, right=cut_short)).sf
    steps = list(zip(longer.quantiles, longer.probabilities, strict=True))
    return {name: next((at for at, left in steps if left <= 1 - level + 1e-12), None) for name, level in LEVELS.items()}


@pytest.mark.slow
def test_censored_percentiles_agree_with_scipy(store):
    dice, events, expected = random.Random(1), [], {}
    # Whole minutes make ties. With 100 jobs and no patience to run out, the estimate meets each level exactly.
    for pool, jobs, patience_min in (("none", 100, 1e9), ("some", 300, 60), ("most", 200, 3), ("few", 7, 20)):
        ended, cut_short = [], []
        for number in range(jobs):
            wait, patience = (60 * (1 + int(dice.expovariate(1 / mean))) for mean in (20, patience_min))
            if wait <= patience:
                changes = (0, "queued"), (wait, "running"), (wait + 5, "killed")
            else:
                changes = dice.choice(
                    [
                        [(NOW_S - patience, "queued")],
                        [(0, "queued"), (patience, "killed")],
                        [(0, "queued"), (patience, "killing"), (patience + 9, "killed")],
                    ]
                )
            (ended if wait <= patience else cut_short).append(min(wait, patience))
            events += life(f"{pool}{number}", *changes, pool=pool)
        expected[pool] = reference(ended, cut_short) | {"censored": len(cut_short)}
    events += life("expired", (0, "queued"), pool="expired", deadline=at(60))
    events += life("started", (0, "queued"), (120, "running"), pool="expired")
    events += life("waiting", (0, "queued"), pool="expired")
    expected["expired"] = {"p50": 120, "p90": None, "p99": None, "censored": 2}
    for number in range(20):
        starts = [(100 + number, "running")] if number < 12 else []
        events += life(f"backlog{number}", (0, "queued"), *starts, pool="backlog")
    expected["backlog"] = {"p50": 109, "p90": None, "p99": None, "censored": 8}
    store.ingest(events)

    table = ask(store, "latency", censored=True, by=["pool"], stage=["queued"])
    assert {row["pool"]: {key: row[key] for key in (*LEVELS, "censored")} for row in table.rows} == expected


@pytest.mark.slow
def test_censoring_changes_only_the_percentiles(embedded):
    embedded.ingest(random_histories(random.Random(2), 80))
    plain, censored = (ask(embedded, "latency", by=["pool"], censored=flag) for flag in (False, True))
    assert censored.columns == [*plain.columns, "censored"]
    others = [column for column in plain.columns if column not in LEVELS]
    assert pick(censored, *others) == [pytest.approx(row) for row in pick(plain, *others)]
    assert any(row["open"] for row in plain.rows)


@pytest.mark.slow
def test_a_group_lasts_from_its_first_event_to_its_last_end(store):
    def job(group, id, *changes, **fields):
        return life(f"{group}-{id}", *changes, group_id=group, **fields)

    store.ingest(
        [
            *job("midnight", "a", (-100, "queued"), (-50, "running"), (-10, "completed"), attrs={"workflow": "ci"}),
            *job("midnight", "b", (10, "queued"), (20, "running"), (200, "completed"), pool="mac"),
            *job("expired", "a", (0, "queued"), (10, "running"), (500, "completed"), name="build"),
            *job("expired", "b", (5, "blocked"), (9000, "killed"), deadline=at(9000), attrs={"branch": "main"}),
            *job("open", "a", (NOW_S - 700, "queued"), (NOW_S - 600, "running"), (NOW_S - 500, "completed")),
            *job("open", "b", (NOW_S - 500, "queued")),
            *job("never", "a", (0, "queued"), deadline=at(60)),
            *life("alone", (0, "queued"), (5, "running"), (7, "completed")),
            note(-DAY, "mac", "max_slots", value=1),
        ]
    )

    def lengths(filters=None, **options):
        table = ask(store, "latency", filters, kind="group", by=["group_id"], **options)
        return dict(pick(table, "group_id", "max"))

    whole = ask(store, "latency", kind="group")
    assert pick(whole, "stage", "count", "mean", "p50", "open", "oldest_open") == [("total", 2, 400, 400, 1, 700)]
    assert any("2 jobs never ran" in text for text in whole.notes)
    assert pick(ask(store, "latency", kind="group", censored=True), "p50", "p90") == [(500, None)]
    assert (
        lengths(Filters(pool="mac"))
        == lengths(Filters(name="ci"))
        == lengths(Filters(until=at(0)))
        == {"midnight": 300}
    )
    assert lengths(Filters(since=at(0))) == {"expired": 500, "open": None}
    assert pick(ask(store, "latency", kind="group", at=at(100)), "open", "oldest_open") == [(2, 200)]
    assert pick(
        ask(store, "latency", Filters(until=at(60)), kind="group", by=["name", "branch", "day"]),
        "name",
        "branch",
        "day",
    ) == [
        ("build", "main", at(0)),
        ("ci", "", at(-DAY)),
    ]
    with pytest.raises(UsageError, match="a group has no one pool"):
        ask(store, "latency", kind="group", by=["pool"])


@pytest.mark.slow
def test_one_build_in_21_that_doubled_is_found_by_name_and_in_the_pushes(embedded):
    dice, events, pushes_s = random.Random(3), [], ([], [])
    for push in range(96):
        start, is_after = push * HOUR / 2, push >= 48
        ends = []
        for number in range(21):
            # The build is the longest job but for one, and then far the longest.
            usual_s = 600 * (1 + is_after) if number == 7 else 760 if number == 20 else 100 + 20 * number
            began = start + dice.randint(1, 20)
            ends.append(began + round(usual_s * dice.uniform(0.9, 1.1)))
            changes = (start, "queued"), (began, "running"), (ends[-1], "completed")
            name = "build" if number == 7 else f"test-{number}"
            events += life(f"{push}-{number}", *changes, name=name, group_id=f"push-{push}", pool="linux")
        pushes_s[is_after].append(max(ends) - start)
    embedded.ingest(events)

    def compare(**options):
        return run_report(embedded, "compare", now=at(3 * DAY), **options)

    [pushes] = compare(split=at(DAY), kind="group").rows
    assert (pushes["verdict"], pushes["count_before"], pushes["count_after"]) == ("slower", 48, 48)
    assert [pushes["p50_before"], pushes["p50_after"]] == [np.median(side) for side in pushes_s]
    assert pushes["p50_after"] / pushes["p50_before"] == pytest.approx(1.58, abs=0.06)

    by_name = compare(split=at(DAY), by=["name"])
    assert pick(by_name, "name", "stage", "verdict")[:3] == [
        ("build", "queued", "no change seen"),
        ("build", "running", "slower"),
        ("build", "total", "slower"),
    ]
    assert len(by_name.rows) == 21 * 3
    # One in so many may differ by chance. It still comes after the build.
    assert sum(row["verdict"] != "no change seen" for row in by_name.rows[3:]) <= 1
    assert compare(split=at(DAY), by=["name"], stage=["running"], limit=1).rows == [by_name.rows[1]]
    assert any("`by=name`" in text and "`kind=group`" in text for text in compare(split=at(DAY)).notes)

    days = compare(kind="group", by=["weekday"], values=["monday", "Tuesday"])
    assert days.rows == compare(kind="group", by=["day"], values=["2026-03-02", "2026-03-03"]).rows == [pushes]
