from datetime import timedelta

import pytest

from lifecycle._ask.coverage import Moment
from lifecycle._ask.reports import Filters, run_report
from lifecycle._ask.why import CAUSES, explain_job, explain_pool
from lifecycle._ask.why.causes import split
from lifecycle._ask.why.spans import load_spans
from tests.support import at
from tests.why.pools import END_S, random_pool

pytestmark = pytest.mark.slow

NOW = at(END_S)


@pytest.fixture
def pools(store):
    """They share their ids and their pool's name, so a query that forgets the system fails."""
    pools = [random_pool(seed) for seed in range(13, 21)]
    store.ingest(event for pool in pools for event in pool.events())
    return pools


def close(causes):
    return pytest.approx(causes, abs=1e-5)


def held(wait):
    return {row["group_id"]: row["slot_seconds"] for row in wait.held_by}


def test_jobs_agree_with_counting_every_second(store, pools):
    for pool in pools:
        for job in pool.jobs[:2]:
            wait = explain_job(store, job.id, pool.system, now=NOW)
            assert wait.causes == close(pool.causes([job])), (pool.system, job)
            assert sum(wait.causes.values()) == close(wait.queued)
            assert {group["group_id"]: group["jobs"] for group in wait.ahead} == pool.started_while(job)
            assert held(wait) == pool.held_while([job])


def test_a_pool_is_the_sum_of_its_jobs(store, pools):
    seen = set()
    for pool in pools:
        for since_s, until_s in ((0, END_S), (70, 155)):
            wait = explain_pool(store, "p", pool.system, at(since_s), at(until_s), now=NOW)
            assert wait.causes == close(pool.causes(pool.jobs, since_s, until_s)), pool.system
            assert sum(wait.causes.values()) == close(wait.queued)
            assert wait.jobs == sum(bool(pool.causes([job], since_s, until_s)) for job in pool.jobs)
            assert held(wait) == pool.held_while(pool.jobs, since_s, until_s)
            seen.update(wait.causes)
    assert seen == set(CAUSES)


def test_slots_agree_with_the_report_capacity(store, pools):
    states = ("booting", "busy", "idle", "stopping")
    compared = 0
    for second in (30, 100, 160, 220):
        rows = {row["system"]: row for row in run_report(store, "capacity", now=NOW, at=at(second)).rows}
        for pool in pools:
            if pool.capacity(second) is not None:
                spans = load_spans(store, Moment.of(now=NOW), pool.system, "p", at(second), at(second + 1))
                levels = split(spans, spans.waits).slots
                row = rows.get(pool.system, dict.fromkeys(states, 0))
                assert [levels[state][0] for state in states] == [row[state] for state in states], (pool.system, second)
                compared += 1
    assert compared > 15


def backlogs(pool, threshold_s):
    spells, was_late = [], False
    for second in range(END_S):
        pending = pool.pending(second)
        longest_s = max((second + 1 - job.queued_since(second) for job in pending), default=0)
        if longest_s > threshold_s:
            if not was_late:
                spells.append({"start": at(second), "peak_pending": 0, "longest_wait": 0})
            spell = spells[-1]
            spell["end"] = at(second + 1) if second + 1 < END_S else None
            spell["peak_pending"] = max(spell["peak_pending"], len(pending))
            spell["longest_wait"] = max(spell["longest_wait"], longest_s)
        was_late = longest_s > threshold_s
    return spells


@pytest.mark.parametrize("threshold_s", [0, 30])
def test_backlogs_agree_with_counting_every_second(store, pools, threshold_s):
    rows = run_report(store, "backlogs", now=NOW, longer_than_s=threshold_s).rows
    assert len(rows) > len(pools)
    for pool in pools:
        own = [row for row in rows if row["system"] == pool.system]
        columns = ("start", "end", "peak_pending", "longest_wait")
        assert [{column: row[column] for column in columns} for row in own] == backlogs(pool, threshold_s)
        for row in own:
            since_s, until_s = ((time - at(0)) // timedelta(seconds=1) for time in (row["start"], row["end"] or NOW))
            causes = pool.causes(pool.jobs, since_s - threshold_s, until_s)
            causes.pop("expired", None)
            assert causes[row["main_cause"]] == close(max(causes.values()))
            assert row["cause_share"] == close(max(causes.values()) / sum(causes.values()))

    period = Filters(since=at(100), until=at(101))
    under_way = [row for row in rows if row["start"] <= at(100) < (row["end"] or NOW)]
    assert run_report(store, "backlogs", period, now=NOW, longer_than_s=threshold_s).rows == under_way
