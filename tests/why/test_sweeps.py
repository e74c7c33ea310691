"""Sweeping many pools at once, or only a part of history, changes no answer."""

import dataclasses

import pytest

from lifecycle._ask.coverage import Moment
from lifecycle._ask.reports import Filters, run_report
from lifecycle._ask.why import periods
from lifecycle._ask.why.causes import split_each
from lifecycle._ask.why.spans import sweep
from tests.support import at
from tests.why.pools import END_S, random_pool
from tests.why.test_why import cap, job

pytestmark = pytest.mark.slow

HOUR_S, DAY_S = 3600, 86400
NOW = at(100 * DAY_S)


def backlogs(store, **filters):
    return run_report(store, "backlogs", Filters(**filters), now=NOW).rows


def sharing(day, *pools):
    """A short job of each pool runs on one host."""
    second = day * DAY_S
    return [
        one for pool in pools for one in job(f"{pool}-{day}", second, second, second + 1, pool=pool, host=f"h{day}")
    ]


def test_a_backlog_is_whole_however_far_it_reaches_outside_the_period(store):
    # Each job is late for 2.5 hours, and the next one before it leaves.
    chain = [job(f"j{n}", n * 2 * HOUR_S, (n * 2 + 3) * HOUR_S, (n * 2 + 4) * HOUR_S) for n in range(24)]
    store.ingest([*cap(0, 1), *(one for events in chain for one in events), *job("later", 5 * DAY_S)])
    [row] = backlogs(store, since=at(DAY_S), until=at(DAY_S + HOUR_S))
    assert (row["start"], row["end"], row["peak_pending"]) == (at(1800), at(49 * HOUR_S), 2)
    assert row == backlogs(store)[0]


def test_each_pool_shares_hosts_only_by_the_evidence_around_its_own_backlogs(store, monkeypatch):
    days = {"early": 1, "between": 40, "late": 80}
    for pool, day in days.items():
        store.ingest(
            [*cap(0, 4, pool), *job(pool, day * DAY_S - HOUR_S, day * DAY_S + HOUR_S, (day + 1) * DAY_S, pool=pool)]
        )
    store.ingest(sharing(3, "early", "late") + sharing(78, "early", "between"))
    rows = backlogs(store)
    assert {row["pool"]: row["main_cause"] for row in rows} == {"early": "unknown", "between": "idle", "late": "idle"}
    monkeypatch.setattr(periods, "_JOBS_AT_ONCE", 1)
    assert backlogs(store) == rows


def test_a_cause_is_summed_over_the_slices_of_a_long_history(store, monkeypatch):
    # The pool is full for three hours before midnight, and idle for one after it.
    store.ingest([*cap(0, 1), *job("holder", 0, 0, DAY_S), *job("waiter", 21 * HOUR_S, 25 * HOUR_S, 26 * HOUR_S)])
    store.ingest(job("next-day", 30 * HOUR_S, 30 * HOUR_S, 31 * HOUR_S))
    monkeypatch.setattr(periods, "_JOBS_AT_ONCE", 1)
    assert [(row["main_cause"], row["cause_share"]) for row in backlogs(store)] == [("busy", 0.75)]


@pytest.mark.parametrize("shares", [False, True])
def test_what_a_page_knows_of_its_whole_period_changes_no_answer_about_a_part(store, shares):
    store.ingest([*cap(0, 4), *cap(30 * DAY_S, 6), *cap(50 * DAY_S, 2, "new"), *job("j", 0, 0, 60 * DAY_S)])
    store.ingest(sharing(1, "p", "q") if shares else [])
    page = dataclasses.replace(Moment.of(now=NOW), scope=Filters(since=at(0)))
    part = Filters(since=at(40 * DAY_S), until=at(41 * DAY_S))
    rows = run_report(store.asking_once(), "capacity", part, moment=page, every_s=1000 * DAY_S).rows
    assert [(row["pool"], row["busy"], row["idle"], row["max_slots"]) for row in rows] == [("p", 1, 5, 6)]


def test_pools_that_are_split_together_have_the_causes_that_counting_every_second_gives(store):
    pools = {f"p{seed}": random_pool(seed) for seed in range(13, 21)}
    for name, pool in pools.items():
        for one in (*pool.jobs, *pool.workers):
            one.id, one.host = f"{name}-{one.id}", one.host and f"{name}-{one.host}"
    store.ingest(
        one.model_copy(update={"system": "ci", "id" if one.kind == "pool" else "pool": name})
        for name, pool in pools.items()
        for one in pool.events()
    )
    asked_s = {name: (10 * place, END_S - 15 * place) for place, name in enumerate(pools)}
    asked = {name: [(at(since_s), at(until_s))] for name, (since_s, until_s) in asked_s.items()}
    splits = dict(split_each(sweep(store, Moment.of(now=at(END_S)), "ci", asked)))
    for name, pool in pools.items():
        assert splits[name].causes() == pytest.approx(pool.causes(pool.jobs, *asked_s[name]), abs=1e-5), name
