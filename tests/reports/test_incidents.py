"""Each incident, built from synthetic events, against a simple computation."""

import random

import numpy as np
import pytest

from lifecycle._ask.reports import Filters
from tests.reports.helpers import NOW, ask, life, note, pick, worker
from tests.support import at, event


def figures(seconds):
    return pytest.approx((len(seconds), np.mean(seconds), *np.percentile(seconds, [50, 90, 99]), max(seconds)))


def test_latency_splits_a_job_into_the_wait_each_step_and_the_run_beside_the_loop(store):
    rng = random.Random(1)
    parts = [("queued", ""), ("provisioning", "Verifying"), ("provisioning", "Resetting"), ("running", "")]
    lengths = np.array([[rng.randint(1, most) for most in (3000, 60, 300, 900)] for _ in range(40)])
    passes = [rng.randint(2, 9) for _ in range(20)]
    events = []
    for number, row in enumerate(lengths):
        a, b, c, d = (int(time) for time in row.cumsum())
        steps = (a, "assigned", "Verifying"), (b, "assigned", "Resetting")
        events += life(f"j{number}", (0, "queued"), *steps, (c, "running"), (d, "completed"))
    for number, length in enumerate(passes):
        events += life(
            f"t{number}", (number * 10, "running"), (number * 10 + length, "completed"), kind="loop", name="tick"
        )
    store.ingest(events)

    table = ask(store, "latency", by=["step"])
    assert pick(table, "stage", "step") == [*parts, ("total", "")]
    expected = [*lengths.T, lengths.sum(axis=1)]
    assert pick(table, "count", "mean", "p50", "p90", "p99", "max") == list(map(figures, expected))
    assert [row["share"] for row in table.rows] == pytest.approx([part.sum() / lengths.sum() for part in expected])
    assert pick(ask(store, "loops"), "name", "count", "p90", "gap_p50", "gap_max", "per_worker") == [
        ("tick", 20, pytest.approx(np.percentile(passes, 90)), 10 - np.median(passes[:-1]), 10 - min(passes[:-1]), None)
    ]


@pytest.mark.slow
def test_cancelled_and_expired_jobs_are_not_pending_and_idle_workers_have_a_cost(store):
    events = [note(30, "gpu", "reported_pending", value=2400), note(9000, "gpu", "reported_pending", value=3)]
    for number in range(2400):
        events += life(f"j{number}", (0, "queued"), (3600, "killed"), pool="gpu", group_id=f"push-{number % 2}")
    for number in range(5):
        events += life(f"late{number}", (4000, "queued"), pool="gpu", deadline=at(5800))
    for number in range(50):
        events += worker(f"w{number}", (0, "running"), pool="gpu")
    store.ingest(events)

    def pending(seconds):
        return pick(ask(store, "pending", at=at(seconds)), "pending", "expired", "oldest", "reported")

    assert pending(3599) == [(2400, 0, 3599, 2400)]
    assert pending(3600) == [(0, 0, None, 2400)]
    assert pending(5799) == [(5, 0, 1799, 2400)]
    assert pending(5800) == [(0, 5, None, 2400)]
    assert pick(ask(store, "pending", at=at(60), by=["group_id"]), "group_id", "pending", "reported") == [
        ("push-0", 1200, None),
        ("push-1", 1200, None),
    ]
    assert pick(ask(store, "pending", list=True), "id", "status") == [(f"late{n}", "expired") for n in range(5)]
    idle = ask(store, "idle", Filters(until=at(4 * 3600)), price=0.5)
    assert pick(idle, "idle_hours", "while_queued", "never_used", "cost") == [(200, 75, 50, 100)]


@pytest.mark.slow
def test_a_capped_pool_with_stuck_workers_leaked_resources_and_a_slow_scanner(store):
    rng = random.Random(3)
    events, boots, stops = [note(0, "win", "max_slots", value=600)], {"east": [], "west": []}, {"east": [], "west": []}
    for number in range(223):
        events += worker(f"b{number}", (10_000 if number < 7 else 19_000, "requested"), pool="win")
    for number in range(155):
        region = rng.choice(list(boots))
        boots[region].append(boot := rng.randint(60, 900))
        events += worker(f"r{number}", (0, "requested"), (boot, "running"), pool="win", attrs={"region": region})
        events += life(f"j{number}", (1000, "queued"), (1100, "running"), pool="win", host=f"r{number}")
    for number in range(230):
        events += worker(f"s{number}", (0, "running"), (5000 if number < 2 else 19_500, "stopping"), pool="win")
    for number in range(20):
        region = rng.choice(list(stops))
        stops[region].append(stop := rng.randint(60, 900))
        changes = (0, "running"), (1000, "stopping"), (1000 + stop, "stopped")
        events += worker(f"gone{number}", *changes, pool="win", attrs={"region": region})
    events += life("leak", (0, "running"), kind="resource", parent="gone19", name="nic")
    events += life("freed", (0, "running"), (3000, "stopped"), kind="resource", parent="gone1")
    events += life("used", (0, "running"), kind="resource", parent="r1")
    events += life("stray", (0, "running"), kind="resource", parent="nobody")
    events += life("new", (19_900, "running"), kind="resource", parent="nobody")
    for start, live in ((2500, 385), (9000, 385), (12_000, 392), (19_100, 608)):
        events += life(
            f"p{start}", (start, "running"), (start + 20 + live * 1.5, "completed"), kind="loop", name="scan"
        )
    store.ingest(events)

    then = at(20_000)
    capacity = ask(store, "capacity", at=then)
    assert pick(capacity, "booting", "busy", "idle", "stopping", "max_slots") == [(223, 155, 0, 230, 600)]
    latency = {(row["region"], row["stage"]): row for row in ask(store, "latency", kind="worker", by=["region"]).rows}
    for stage, regions in (("booting", boots), ("stopping", stops)):
        for region, seconds in regions.items():
            assert [latency[region, stage][key] for key in ("count", "mean", "p50", "p90", "p99", "max")] == figures(
                seconds
            )
    assert pick(ask(store, "stuck", at=then), "id", "stage", "age") == [
        *((f"s{number}", "stopping", 15_000) for number in range(2)),
        *((f"b{number}", "booting", 10_000) for number in range(7)),
    ]
    orphans = [("stray", "unknown", 20_000), ("leak", "stopped", 19_000 - stop)]
    assert pick(ask(store, "orphans", at=then), "id", "worker", "age") == orphans
    assert pick(ask(store, "orphans", Filters(pool="win"), at=then), "id") == [("leak",)]
    assert pick(ask(store, "loops"), "per_worker", "fit") == [(1.5, 1)]


def test_kills_shows_the_lag_and_the_overlap_within_a_system_and_through_runs_as(store):
    def task(id, **runs_as):
        killed = life(
            id, (0, "running"), (100, "killing"), (101, "killed"), runs_as={"system": "slurm", "id": id} | runs_as
        )
        return killed + life(id, (110, "queued"), (160, "running"), attempt=2)

    store.ingest(
        [
            *life("own", (0, "running"), (100, "killing"), (400, "killed")),
            *life("own", (130, "running"), attempt=2),
            *task("carried"),
            *life("carried", (0, "running"), (400, "completed"), system="slurm"),
            *task("there"),
            *life("there", (0, "running"), (100, "finishing"), system="slurm"),
            *task("unheard"),
            *life("unheard", (0, "running"), (900, "completed"), system="other"),
            *task("first", attempt=1),
            *task("any"),
            *(e for id in ("first", "any") for e in life(id, (0, "running"), (130, "completed"), system="slurm")),
            *(e for id in ("first", "any") for e in life(id, (140, "running"), system="slurm", attempt=2)),
            event(600, "any", "completed", system="slurm", attempt=2, approximate=True),
            *life("requeued", (0, "queued"), (5, "running"), (100, "killing"), (110, "queued"), (120, "running")),
            *life("dying", (0, "running"), (100, "killing")),
        ]
    )
    so_far = (NOW - at(0)).total_seconds()
    table = ask(store, "kills")
    columns = "id", "declared", "gone", "lag", "overlap", "approximate", "still_there"
    assert sorted(pick(table, *columns)) == [
        ("any", at(101), at(600), 500, 440, True, None),
        ("carried", at(101), at(400), 300, 240, False, None),
        ("dying", None, None, None, 0, False, so_far - 100),
        ("first", at(101), at(130), 30, 0, False, None),
        ("own", at(400), at(400), 300, 270, False, None),
        ("there", at(101), None, None, so_far - 160, False, so_far - 100),
        ("unheard", at(101), None, None, None, False, None),
    ]
    assert any("Import or watch slurm" in text for text in table.notes)
    assert sorted(pick(ask(store, "kills", Filters(since=at(500))), "id")) == [("any",), ("dying",), ("there",)]
    assert ("carried", None, 40, 100) in pick(ask(store, "kills", at=at(200)), "id", "gone", "overlap", "still_there")
