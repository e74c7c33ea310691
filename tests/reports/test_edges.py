import pytest

from lifecycle._ask.reports import Filters
from lifecycle._base.errors import UsageError
from lifecycle._wire.rejects import Reject
from tests.reports.helpers import ask, life, note, pick, worker
from tests.support import at, event

GROUP = Filters(group_id="g")


def job(id, ready, start, end, *needs, **fields):
    changes = (0, "blocked"), (ready, "queued"), (start, "running"), (end, "completed")
    return life(id, *changes, group_id="g", needs=needs, **fields)


def test_critical_path_follows_the_dependency_that_ended_last(embedded):
    embedded.ingest(
        [
            *job("fetch", 0, 10, 100),
            *job("lint", 100, 100, 150, "fetch"),
            *job("build", 105, 200, 600, "fetch"),
            *life("lint", (800, "queued"), (900, "completed"), attempt=2),
            *job("test", 600, 700, 1000, "lint", "build"),
        ]
    )
    table = ask(embedded, "critical-path", GROUP)
    assert pick(table, "id", "blocked", "queued", "running", "seconds", "share") == [
        ("fetch", 0, 10, 90, 100, 0.1),
        ("build", 5, 95, 400, 500, 0.5),
        ("test", 0, 100, 300, 400, 0.4),
    ]
    assert len(table.notes) == 1


def test_critical_path_survives_missing_circular_and_self_dependencies(embedded):
    embedded.ingest([*job("a", 0, 0, 10, "b", "a", "absent"), *job("b", 10, 10, 30, "a")])
    table = ask(embedded, "critical-path", GROUP)
    assert pick(table, "id", "seconds") == [("a", 10), ("b", 20)]
    assert "Part of the graph is missing" in table.notes[1]
    assert "circular" in table.notes[2]

    embedded.ingest(job("a", 0, 0, 5, system="other"))
    with pytest.raises(UsageError, match="give `system`"):
        ask(embedded, "critical-path", GROUP)


def test_a_pool_with_only_notes_has_a_row_and_one_with_only_jobs_has_unknowns(embedded):
    embedded.ingest(
        [
            note(0, "noted", "max_slots", value=8),
            note(0, "noted", "reported_pending", value=4),
            *life("wide", (0, "running"), pool="bare", slots=97),
        ]
    )
    assert pick(ask(embedded, "pending"), "pool", "pending", "reported") == [("bare", 0, None), ("noted", 0, 4)]
    assert pick(ask(embedded, "capacity"), "pool", "busy", "idle") == [("bare", 97, None), ("noted", 0, 8)]
    assert pick(ask(embedded, "idle"), "pool", "never_used") == [("noted", None)]


@pytest.mark.slow
def test_filters_choose_pools_and_never_make_busy_slots_look_idle(embedded):
    embedded.ingest(
        [
            *worker("w", (0, "running"), pool="p", slots=3),
            *worker("other", (0, "running"), pool="q"),
            *life("a", (0, "running"), pool="p", name="lint"),
            *life("b", (0, "running"), pool="p", name="test"),
        ]
    )
    assert pick(ask(embedded, "capacity", Filters(name="lint")), "pool", "busy", "idle") == [("p", 2, 1)]
    idle = ask(embedded, "idle", Filters(name="lint", until=at(3600)))
    assert pick(idle, "pool", "idle_hours", "never_used") == [("p", 1, None)]


def test_old_history_is_not_idle_until_today(embedded):
    embedded.ingest(
        [note(-9e6, "p", "max_slots", value=2), *life("a", (-9e6, "running"), (3600 - 9e6, "completed"), pool="p")]
    )
    table = ask(embedded, "idle")
    assert pick(table, "idle_hours") == [(1,)]
    assert any("ends at its newest event" in text for text in table.notes)


def test_a_resource_is_an_orphan_only_while_its_worker_is_down(embedded):
    embedded.ingest(
        worker("w", (0, "running"), (100, "stopped"), (200, "running"))
        + worker("w", (0, "running"), (5, "stopped"), system="other")
        + life("nic", (0, "running"), kind="resource", parent="w")
    )
    assert [pick(ask(embedded, "orphans", at=at(time)), "age") for time in (99, 150, 200)] == [[], [(50,)], []]


def test_loops_split_by_an_attribute_count_only_the_workers_that_share_it(embedded):
    events = []
    for provider, cost, step in (("aws", 0.5, 1), ("azure", 4, 3)):
        attrs = {"provider": provider}
        for turn in range(1, 5):
            for number in range(step * turn):
                events += worker(
                    f"{provider}{turn}-{number}", (turn * 1000, "running"), (turn * 1000 + 900, "stopped"), attrs=attrs
                )
            changes = (turn * 1000, "running"), (turn * 1000 + 7 + cost * step * turn, "completed")
            events += life(f"{provider}{turn}", *changes, kind="loop", name="scan", attrs=attrs)
    embedded.ingest(events)
    assert pick(ask(embedded, "loops", by=["provider"]), "provider", "per_worker") == [("aws", 0.5), ("azure", 4)]


def test_errors_count_each_reason_within_the_period(embedded):
    errors = [(10, "quota", "east"), (20, "quota", "east"), (30, "quota", "west"), (40, "timeout", "west")]
    embedded.ingest(
        [note(time, "p", "error", reason=text, attrs={"region": where}) for time, text, where in errors * 2]
    )
    assert pick(ask(embedded, "errors"), "reason", "count", "first", "last") == [
        ("quota", 3, at(10), at(30)),
        ("timeout", 1, at(40), at(40)),
    ]
    table = ask(embedded, "errors", Filters(until=at(40)), by=["region"])
    assert pick(table, "region", "reason", "count") == [("east", "quota", 2), ("west", "quota", 1)]


def test_quality_counts_flags_and_causes(embedded):
    rejects = [
        Reject(system="ci", origin=f"f:{n}", cause=f"slots: should be a number (got '{n}x')", data=b"x")
        for n in range(3)
    ]
    embedded.ingest([event(0, "a", "running"), event(0, "b", "completed"), event(0, "c", "queued"), *rejects])
    assert pick(ask(embedded, "quality"), "problem", "count", "examples") == [
        ("slots: should be a number", 3, ["f:0", "f:1", "f:2"]),
        ("no_start", 2, ["a", "b"]),
    ]
    latency = ask(embedded, "latency")
    assert pick(latency, "stage", "count", "open") == [("queued", 0, 1), ("running", 0, 1), ("total", 0, 2)]
    assert "1 attempt began unseen" in latency.notes[0]


def test_an_unfinished_group_of_a_silent_system_is_measured_to_its_newest_event(embedded):
    embedded.ingest(
        life("a", (-9e6, "running"), (100 - 9e6, "completed"), group_id="g")
        + life("b", (-9e6, "blocked"), (100 - 9e6, "queued"), (130 - 9e6, "running"), group_id="g", needs=["a"])
    )
    table = ask(embedded, "critical-path")
    assert pick(table, "id", "seconds") == [("a", 100), ("b", 30)]
    assert "not over" in table.notes[-1]


def test_an_earlier_run_with_a_later_number_is_no_overlap(store):
    store.ingest(
        [
            *life("requeued", (500, "queued"), (510, "running"), (600, "killing"), (620, "killed")),
            *life("requeued", (0, "queued"), (10, "running"), (90, "completed"), attempt=2),
            *life("unseen", (100, "killed")),
            *life("unseen", (80, "queued"), (90, "running"), (95, "completed"), attempt=2),
        ]
    )
    assert pick(ask(store, "kills"), "id", "lag", "overlap") == [("unseen", 0, 10), ("requeued", 20, 0)]
