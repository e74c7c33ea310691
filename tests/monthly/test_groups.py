import random

import pytest

from lifecycle._ask.reports import Filters
from lifecycle._base.vocabulary import STAGES
from tests.monthly.test_usage import between, job
from tests.reports.helpers import ask, life, pick
from tests.reports.test_coverage import caveats, stated
from tests.support import at, event

HOUR, DAY = 3600, 86400


def test_every_column(store):
    push = {"group_id": "push", "attrs": {"workflow": "CI"}}
    store.ingest(
        [
            *job("build", 0, 60, 600, slots=4, **push),
            *job("lint", 0, 10, 700, **push),
            *job("test", 610, 700, 1000, "failure", needs=["build"], **push),
            *job("test", 1100, 1200, 1800, attempt=2),
            *job("loose", 0, 0, 9000),
        ]
    )
    [row] = ask(store, "groups").rows
    assert row == {
        "system": "ci",
        "group_id": "push",
        "name": "CI",
        "start_time": at(0),
        "seconds": 1800,
        "jobs": 3,
        "failed": 1,
        "retries": 1,
        "open": 0,
        "slot_hours": pytest.approx(3750 / HOUR),
        "queued": 250,
        "running": 1440,
        "gap": 110,
        "inferred": False,
    }


def test_without_needs_the_path_is_inferred_and_a_rerun_is_a_retry(embedded):
    def run(id, name, *times):
        return job(id, *times, name=name, group_id="run", attrs={"commit": "abc"})

    embedded.ingest(
        [
            *run("1", "build", 0, 20, 300),
            *run("2", "lint", 0, 5, 50),
            *run("3", "lint", 0, 5, 400),
            *run("4", "test", 302, 330, 900, "failure"),
            *run("5", "test", 1000, 1010, 1500),
        ]
    )
    table = ask(embedded, "groups")
    assert pick(table, "name", "retries", "queued", "running", "gap", "inferred") == [("build", 1, 58, 1340, 102, True)]
    path = ask(embedded, "critical-path")
    assert pick(path, "id") == [("1",), ("4",), ("5",)]
    assert all("inferred from the times" in " ".join(answer.notes) for answer in (table, path))


def test_the_period_and_the_filters_choose_whole_groups(store):
    store.ingest(
        [
            *job("old", -40 * DAY, -40 * DAY, -39 * DAY, group_id="before"),
            *job("rerun", -9 * DAY, -9 * DAY, -9 * DAY + 10, group_id="before"),
            *job("first", -9 * DAY, -9 * DAY, -9 * DAY + 10, group_id="long", name="a", attrs={"workflow": "nightly"}),
            *job("last", -DAY, -DAY, 0, "failure", group_id="long", pool="q", host="h"),
            *job("other", -9 * DAY, -9 * DAY, -9 * DAY + 5, group_id="long", system="lab"),
            *job("after", -8 * DAY, -8 * DAY, 0, group_id="after"),
        ]
    )
    ours, theirs = ("ci", "long", 9 * DAY, 2), ("lab", "long", 5, 1)
    for filters, options, expected in [
        (between(-9 * DAY, -8 * DAY), {}, [ours, theirs]),
        (Filters(group_id="long", system="lab"), {}, [theirs]),
        (between(-9 * DAY, -8 * DAY, pool="q"), {}, [ours]),
        (Filters(name="nightly"), {}, [ours]),
        (Filters(), {"outcome": ["failure"], "host": ["h"]}, [ours]),
    ]:
        assert pick(ask(store, "groups", filters, **options), "system", "group_id", "seconds", "jobs") == expected


def test_a_group_is_as_long_as_what_was_seen_in_it(embedded):
    embedded.ingest(
        [
            stated(0, 2 * HOUR),
            *job("ran", 0, 0, 100, group_id="stranded"),
            *life("waits", (0, "queued"), group_id="stranded"),
            *life("runs", (10, "queued"), (HOUR, "running"), group_id="open", slots=3),
            *life("expired", (20, "blocked"), (500, "killed"), group_id="nothing ran", deadline=at(500)),
        ]
    )
    table = ask(embedded, "groups")
    assert pick(table, "seconds", "running", "open", "slot_hours") == [
        (100, 100, 0, 0.027778),
        (2 * HOUR - 10, HOUR, 1, 3),
        (None, None, 0, 0),
    ]
    assert "2 jobs never ran" in caveats(table)


def random_group(rng, group):
    """Times are coarse, so that many are equal."""
    events, has_needs = [], rng.random() < 0.5
    for number in range(rng.randint(1, 25)):
        id, time = f"{group}-{number}", rng.randrange(30) * 100
        needs = [f"{group}-{rng.randrange(25)}" for _ in range(rng.randrange(3) * has_needs)]
        for attempt in range(1, rng.choice([2, 2, 2, 3])):
            states = [state for state in ("blocked", "queued", "assigned", "running") if rng.random() < 0.6]
            fields = {"group_id": group, "needs": needs or None, "deadline": rng.choice([None, None, at(time + 200)])}
            for state in [*states, *["completed"] * (rng.random() < 0.99)]:
                time += rng.randrange(3) * 100
                unknown = (
                    {"approximate": True, "note": "time_unknown"}
                    if state == "completed" and rng.random() < 0.05
                    else {}
                )
                events.append(event(time, id, state, attempt=attempt, **fields, **unknown))
    return events


@pytest.mark.slow
def test_each_random_group_has_the_path_that_critical_path_gives(embedded):
    rng = random.Random(1)
    embedded.ingest([stated(0, 4500), *(one for number in range(40) for one in random_group(rng, f"g{number}"))])
    rows = ask(embedded, "groups").rows
    assert len(rows) == 40
    for row in rows:
        path = ask(embedded, "critical-path", Filters(group_id=row["group_id"])).rows
        assert row["seconds"] == ((path[0]["_ended"] - path[0]["_began"]).total_seconds() if path else None)
        for stage in STAGES:
            assert (row.get(stage) or 0) == sum(part.get(stage) or 0 for part in path), (row["group_id"], stage)
        assert sum(row.get(stage) or 0 for stage in (*STAGES, "gap")) == (row["seconds"] or 0)
