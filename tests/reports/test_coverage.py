"""No report claims more than the records show. Whole Slurm and SWF imports are in collectors/test_slurm_answers.py."""

import json
from datetime import timedelta

import pytest

from lifecycle._ask.reports import REPORTS, Filters, run_report
from lifecycle._base.message import Caveat
from lifecycle._base.text import rfc3339
from lifecycle._pipeline.spans import Selection
from tests.reports.helpers import NOW, ask, life, note, pick, worker
from tests.support import at, event

HOUR = 3600


def stated(since, until, kind="covered", pool="*"):
    return note(since, pool, kind, attrs={"until": rfc3339(at(until))})


def size(slots, since, until, turn, pool="p"):
    return note(
        since, pool, "max_slots", value=slots, attrs={"until": rfc3339(at(until)), "stated_at": rfc3339(at(turn))}
    )


def ran(id, queued, start, end, **fields):
    return life(id, (queued, "queued"), (start, "running"), (end, "completed"), **{"pool": "p"} | fields)


def caveats(table):
    return " ".join(text for text in table.notes if isinstance(text, Caveat))


@pytest.mark.slow
def test_time_between_two_exports_is_not_idle_and_has_no_rate(store):
    store.ingest(
        [
            *(stated(0, HOUR), stated(3 * HOUR, 4 * HOUR), size(2, 0, 4 * HOUR, 0)),
            *ran("early", 0, 0, 1800),
            *ran("late", 2.5 * HOUR, 2.5 * HOUR, 3.5 * HOUR),
        ]
    )
    idle = ask(store, "idle", price=2)
    assert pick(idle, "idle_hours", "share", "cost") == [(3, 0.75, 6)]
    assert "may lack jobs for 2h of 4h, from 2026-03-02 01:00:00Z to 2026-03-02 03:00:00Z" in caveats(idle)
    assert pick(ask(store, "capacity", every_s=HOUR), "busy", "idle") == [
        (0.5, 1.5),
        (0, None),
        (0.5, None),
        (0.5, 1.5),
    ]
    assert pick(ask(store, "throughput", every_s=HOUR), "queued", "covered") == [(1, 1), (None, 0), (1, 0), (0, 1)]
    within_gap = ask(store, "capacity", at=at(2.6 * HOUR))
    assert pick(within_gap, "busy", "idle") == [(1, None)]
    assert "may lack jobs at this instant" in caveats(within_gap)
    assert "when the records end, at 2026-03-02 01:00:00Z" in caveats(ask(store, "pending", at=at(2 * HOUR)))
    assert caveats(ask(store, "idle", Filters(until=at(HOUR)))) == ""
    assert ask(store, "idle", Filters(since=NOW + timedelta(days=1))).rows == []


def test_a_pool_is_covered_only_by_what_was_stated_of_it(embedded):
    sizes = [size(1, 0, HOUR, 0, pool) for pool in ("watched", "other")]
    embedded.ingest([stated(0, HOUR, pool="watched"), *sizes])
    assert pick(ask(embedded, "idle"), "pool", "idle_hours") == [("watched", 1), ("other", None)]


def test_a_period_stated_past_now_is_known_only_up_to_now(embedded):
    embedded.ingest([stated(0, (NOW - at(0)).total_seconds() + HOUR), *life("j", (0, "queued"), pool="p")])
    assert pick(ask(embedded, "pending"), "as_of") == [(NOW,)]


def test_the_load_that_compare_gives_is_of_covered_time(embedded):
    jobs = [
        each
        for second in range(0, 6 * HOUR + 1, 600)
        if not HOUR < second < 2 * HOUR
        for each in ran(f"j{second}", second, second, second + 1)
    ]
    embedded.ingest([stated(0, HOUR), stated(2 * HOUR, 7 * HOUR), *jobs])
    table = ask(embedded, "compare", split=at(3 * HOUR + 1))
    # Before: 13 arrivals in two covered hours. After: 18 in 2h 50m.
    assert pick(table, "load_before", "load_after")[0] == pytest.approx((6.5, 18 / (17 / 6)))
    assert any("1h, which load leaves out" in text for text in table.notes)


@pytest.mark.parametrize("turns", [(1, 2), (2, 1)])
def test_a_size_holds_back_to_the_period_before_it_and_the_later_of_two_stands(embedded, turns):
    embedded.ingest(
        [
            stated(0, HOUR),
            size(10, 0, HOUR, turns[0]),
            stated(2 * HOUR, 3 * HOUR),
            size(20, 2 * HOUR, 3 * HOUR, turns[1]),
        ]
    )
    assert pick(ask(embedded, "capacity", every_s=HOUR), "max_slots", "idle") == [(10, 10), (20, None), (20, 20)]
    embedded.ingest([size(30, 2 * HOUR, 3 * HOUR, 3)])
    assert pick(ask(embedded, "idle"), "idle_hours") == [(40,)]


@pytest.mark.slow
def test_nothing_is_measured_past_the_end_of_the_records_or_a_deadline(store):
    store.ingest(
        [
            stated(0, 2 * HOUR),
            *life("waits", (0, "queued"), pool="p"),
            *life("expired", (0, "queued"), pool="q", deadline=at(HOUR)),
            *life("dying", (0, "running"), (HOUR, "killing"), pool="r"),
            *life("nic", (0, "running"), kind="resource"),
        ]
    )
    expected = {
        "latency": ("oldest_open", [2 * HOUR, None, HOUR, 2 * HOUR]),
        "pending": ("oldest", [2 * HOUR, None, None]),
        "stuck": ("age", [2 * HOUR, HOUR, HOUR]),
        "orphans": ("age", [2 * HOUR]),
        "kills": ("still_there", [HOUR]),
        "backlogs": ("longest_wait", [2 * HOUR, HOUR]),
    }
    for name, (column, values) in expected.items():
        table = ask(store, name)
        assert [row[column] for row in table.rows] == values, name
        assert "when the records end, at 2026-03-02 02:00:00Z" in caveats(table), name
        assert run_report(store, name, now=at(9e7)) == table, name
    assert pick(ask(store, "latency", Filters(pool="q")), "oldest_open") == [(HOUR,), (HOUR,)]


def test_a_backlog_that_clears_as_the_records_end_is_over(embedded):
    embedded.ingest([stated(0, HOUR), *life("j", (0, "queued"), (HOUR, "killed"))])
    assert pick(ask(embedded, "backlogs"), "start", "end") == [(at(1800), at(HOUR))]


@pytest.mark.slow
def test_an_event_from_the_future_moves_no_figure_and_quality_lists_it(store):
    store.ingest([*worker("w", (0, "running"), pool="p"), *ran("a", 0, 10, 100), *life("b", (50, "queued"), pool="p")])
    names = [name for name in REPORTS if name not in ("compare", "quality")]
    before = {name: ask(store, name).rows for name in names}
    store.ingest([event(2e9, "b", "running"), event(2e9, "c", "queued", pool="new"), note(2e9, "p", "error")])
    for name in names:
        table = ask(store, name)
        assert table.rows == before[name], name
        assert "Left out: 3 events stamped more than a minute after now" in caveats(table), name
    future = [row for row in pick(ask(store, "quality"), "problem", "kind", "count") if row[0] == "future"]
    assert future == [("future", "job", 2), ("future", "pool", 1)]


@pytest.mark.slow
def test_every_report_at_an_instant_is_what_it_was_then(embedded):
    events = [
        *worker("w", (0, "requested"), (20, "running"), (9000, "stopped"), pool="p", slots=2),
        *ran("a", 0, 30, 100, group_id="g"),
        *ran("b", 50, 5000, 6000, group_id="g", needs=["a"]),
        *life("c", (60, "running"), (200, "killing"), (4000, "killed"), pool="p"),
        event(70, "flaky", "completed", outcome="failure"),
        event(3200, "flaky", "completed", outcome="success", attempt=2),
        *life("scan", (2000, "running"), (3500, "completed"), kind="loop"),
        *(note(second, "p", "error", reason="quota") for second in (10, 3100)),
    ]
    options = {name: {"split": at(55)} if name == "compare" else {} for name in REPORTS}
    embedded.ingest([each for each in events if each.time <= at(3000)])
    then = {name: run_report(embedded, name, now=at(3000), **options[name]) for name in REPORTS}
    embedded.ingest(events)
    assert [name for name, table in then.items() if not table.rows] == ["orphans", "regressions"]
    for name in REPORTS:
        assert ask(embedded, name, at=at(3000), **options[name]) == then[name], name


@pytest.mark.slow
def test_a_guessed_end_stands_until_the_event_that_corrects_it(store):
    guess = event(100, "a", "completed", approximate=True)
    store.ingest([event(0, "a", "running"), guess, event(500, "a", "completed"), event(900, "b", "queued")])
    totals = [pick(ask(store, "latency", at=at(second)), "count", "max", "open")[-1] for second in (99, 100, 499, 500)]
    assert totals == [(0, None, 1), (1, 100, 0), (1, 100, 0), (1, 500, 0)]


def test_jobs_that_never_ran_do_not_lengthen_a_group(embedded):
    embedded.ingest(
        [
            *ran("build", 0, 10, 100, group_id="g"),
            *life("expired", (0, "blocked"), (5000, "killed"), group_id="g", deadline=at(5000), needs=["build"]),
            *life("overdue", (0, "queued"), group_id="g", deadline=at(6000)),
            *life("waits", (0, "blocked"), (100, "queued"), group_id="g", needs=["build"]),
        ]
    )
    live = ask(embedded, "critical-path")
    assert pick(live, "id", "seconds") == [("build", 100), ("waits", 20 * HOUR - 100)]
    assert "2 jobs that never ran" in caveats(live)
    embedded.ingest([stated(0, 2 * HOUR, "partial")])
    ended = ask(embedded, "critical-path")
    assert pick(ended, "id", "seconds", "share") == [("build", 100, 1)]
    assert "3 jobs that never ran" in caveats(ended)


def test_a_later_sample_does_not_lengthen_a_group_with_a_running_job(embedded):
    embedded.ingest([stated(0, HOUR, "partial"), *life("a", (0, "queued"), (10, "running"), group_id="g")])
    alone = ask(embedded, "critical-path", Filters(group_id="g"))
    embedded.ingest([stated(9 * HOUR, 10 * HOUR, "partial"), *ran("b", 9 * HOUR, 9 * HOUR, 10 * HOUR, group_id="h")])
    assert pick(alone, "seconds") == [(HOUR,)]
    assert ask(embedded, "critical-path", Filters(group_id="g")) == alone


def test_in_a_silent_system_an_open_group_is_as_long_as_what_was_seen_in_it(embedded):
    start = -100 * HOUR
    embedded.ingest(
        [
            *life("open", (start, "queued"), (start + 10, "running"), group_id="g"),
            *ran("done", start, start, start + 60, group_id="g"),
            *ran("other", start, start, start + 9 * HOUR, group_id="h"),
        ]
    )
    path = ask(embedded, "critical-path", Filters(group_id="g"))
    assert pick(path, "seconds") == [(60,)]
    assert "since the system has gone silent" in path.notes[-1]


def test_a_circle_of_sixty_jobs_is_found(embedded):
    embedded.ingest(
        each for n in range(60) for each in ran(f"j{n}", n, n, n + 1, group_id="g", needs=[f"j{(n - 1) % 60}"])
    )
    table = ask(embedded, "critical-path")
    assert len(table.rows) == 60
    assert any("circular" in text for text in table.notes)


def test_pools_with_one_host_have_no_idle_slots_however_long_ago_the_records_ended(embedded):
    sizes = [size(4, 0, HOUR, 0, pool) for pool in ("p", "q", "r")]
    embedded.ingest(
        [stated(0, HOUR), *sizes, *ran("a", 0, 0, 10, host="n1"), *ran("b", 0, 10, 20, host="n1", pool="q")]
    )
    for name, column in (("idle", "idle_hours"), ("capacity", "idle")):
        table = run_report(embedded, name, now=at(9e7))
        assert sorted(pick(table, "pool", column)) == [("p", None), ("q", None), ("r", 4)]
        assert "one_pool" in caveats(table)


def test_a_job_that_waits_for_two_pools_is_pending_in_each_and_belongs_to_one(store):
    both = {"pool": "p", "attrs": {"waits_in": "p,q"}}
    store.ingest([*life("either", (0, "queued"), (HOUR, "running"), **both), *life("only", (0, "queued"), pool="q")])
    table = ask(store, "pending", at=at(10))
    assert pick(table, "pool", "pending", "shared") == [("q", 2, 1), ("p", 1, 1)]
    assert any("Pending in all: 2 jobs" in text for text in table.notes)
    assert pick(ask(store, "pending", Filters(pool="q"), at=at(10), list=True), "id") == [("either",), ("only",)]
    hourly = ask(store, "pending", Filters(pool="q", until=at(2 * HOUR)), every_s=HOUR)
    assert pick(hourly, "pending", "shared") == [(2, 1), (1, 0)]
    assert pick(ask(store, "capacity"), "pool", "busy") == [("p", 1), ("q", 0)]


def test_an_end_of_unknown_time_keeps_the_earlier_stages_and_names_its_source(embedded):
    embedded.ingest(
        [
            note(0, "p", "max_slots", value=1),
            *ran("known", 0, 100, 150),
            *(each for id in ("vague", "lost") for each in life(id, (0, "queued"), (400, "running"), pool="p")),
            event(400, "vague", "completed", approximate=True, note="time_unknown"),
            event(900, "lost", "completed", approximate=True, source="close-lost"),
        ]
    )
    table = ask(embedded, "latency")
    assert pick(table, "stage", "count", "mean", "open") == [
        ("queued", 3, 300, 0),
        ("running", 1, 50, 0),
        ("total", 1, 150, 0),
    ]
    assert "1 attempt ended by close-lost" in caveats(table)
    assert "1 attempt ended at a time that the records do not give" in caveats(table)
    assert pick(ask(embedded, "slowest"), "id") == [("known",)]
    assert "2 attempts ended at an unknown time" in caveats(ask(embedded, "idle"))


def test_a_suspended_job_holds_no_slots_and_a_pool_that_began_empty_was_not_idle(store):
    store.ingest(
        [
            *(note(0, pool, "max_slots", value=100) for pool in ("empty", "older")),
            *(
                each
                for pool in ("empty", "older")
                for each in worker(pool, (HOUR, "requested"), (2 * HOUR, "running"), pool=pool)
            ),
            *life("before", (0, "running"), (HOUR, "completed"), pool="older"),
            *life("paused", (2 * HOUR, "running"), (3 * HOUR, "suspended"), (5 * HOUR, "running"), pool="empty"),
        ]
    )
    assert pick(ask(store, "idle", Filters(until=at(6 * HOUR))), "pool", "idle_hours") == [("older", 103), ("empty", 2)]


@pytest.mark.parametrize(("wrong", "by"), [(1, []), (1, ["step"]), (3, ["pool"])])
def test_a_note_names_the_attempt_that_makes_up_most_of_a_sum(embedded, wrong, by):
    embedded.ingest(each for n in range(100) for each in ran(f"j{n}", n, n + 10, n + 20))
    assert ask(embedded, "latency", by=by).notes == []
    embedded.ingest(each for n in range(wrong) for each in ran(f"old{n}", n - 1.45e9, 10, 20))
    assert f"old0 alone makes up {1 / wrong:.0%} of the time in a row for queued" in caveats(
        ask(embedded, "latency", by=by)
    )


def test_started_leaves_out_jobs_cancelled_in_the_queue_and_an_approximate_end_is_no_news(embedded, quick_cli):
    embedded.ingest(
        [
            *life("ran", (0, "queued"), (10, "running")),
            event(20, "ran", "completed", approximate=True),
            *life("cancelled", (0, "queued"), (90, "killed")),
        ]
    )
    done = quick_cli("report", "latency", "--format", "json")
    assert json.loads(done.stdout)[0]["mean"] == 50
    [said] = done.stderr.splitlines()
    assert said.startswith("Warning: 1 attempt ended without starting")
    assert "--started" in said
    done = quick_cli("report", "latency", "--started", "--format", "json")
    assert (json.loads(done.stdout)[0]["mean"], done.stderr) == (10, "")
    assert pick(ask(embedded, "slowest", started=True), "id") == [("ran",)]


@pytest.mark.slow
def test_reports_count_the_events_that_came_after_an_end(store):
    runs = [(0, "queued"), (1, "running"), (2, "completed"), (100, "queued"), (101, "running"), (102, "completed")]
    store.ingest([*life("twice", *runs, pool="p"), *ran("once", 0, 1, 2, pool="q")])
    for name in ("latency", "slowest", "throughput", "pending", "capacity", "idle", "kills", "stuck", "backlogs"):
        assert "Left out: 3 events that came after the end of 1 attempt, such as twice" in caveats(ask(store, name)), (
            name
        )
    assert caveats(ask(store, "latency", Filters(pool="q"))) == ""
    assert caveats(ask(store, "latency", at=at(50))) == ""


def test_an_empty_attr_selects_what_lacks_the_key(embedded):
    embedded.ingest([*ran("east", 0, 1, 2, attrs={"region": "east"}), *ran("nowhere", 0, 1, 2)])
    filters = Filters(attrs={"region": ""})
    assert pick(ask(embedded, "slowest", filters), "id") == [("nowhere",)]
    assert Selection(again=True, attrs=filters.attrs).count(embedded) == 1
    assert Selection(again=True, attrs=filters.attrs, ids=["east"]).count(embedded) == 0


@pytest.mark.slow
def test_a_users_own_query_has_seconds_in_period_and_an_instant(store, quick_cli, tmp_path):
    store.ingest(
        [
            stated(0, 5 * HOUR),
            *ran("long", 0, 0, 4 * HOUR, slots=2),
            *life("open", (1.5 * HOUR, "running"), pool="p"),
            *life("vague", (HOUR, "running")),
            event(1.5 * HOUR, "vague", "completed", approximate=True, note="time_unknown"),
            event(2e9, "future", "running"),
        ]
    )
    path = tmp_path / "own.sql"

    def value(sql, *arguments):
        path.write_text(sql)
        [row] = json.loads(quick_cli("report", path, *arguments, "--format", "json").stdout)
        return next(iter(row.values()))

    hour = "--since", rfc3339(at(HOUR)), "--until", rfc3339(at(2 * HOUR))
    for view in ("attempts", "stages"):
        hours = f"SELECT sum(seconds_in_period * slots) / 3600 FROM {view}"
        assert (value(hours, *hour), value(hours), value(hours, "--at", hour[3])) == (2.5, 11.5, 4.5)
    assert value("SELECT state FROM attempts WHERE id = 'long'", "--at", hour[3]) == "running"
    assert value("SELECT count() FROM events WHERE id = 'future'") == 0
    for view in ("attempts", "stages", "events"):
        path.write_text(f"SELECT * FROM {view} WHERE id = 'long' ORDER BY ALL")
        filtered = quick_cli("report", path, "--pool", "p", "--format", "json").stdout
        assert filtered == quick_cli("sql", path.read_text(), "--format", "json").stdout


@pytest.mark.slow
def test_real_records_of_a_push_and_of_ci_runs(embedded, quick_cli, shared_data):
    quick_cli("import", shared_data / "taskcluster/group-bNq-partial.json", "--system", "tc")
    quick_cli("import", *shared_data.glob("github/tt-*.json"), "--system", "gh")
    embedded.ingest(ran("years later", 0, 1, 2, system="tc"))
    path = run_report(embedded, "critical-path", Filters("tc"))
    assert [row["id"][:8] for row in path.rows] == ["VQ7ndMBe", "W-eDBKN1"]
    assert "took 2h 16m" in path.notes[0]
    assert "5 jobs that never ran" in caveats(path)
    rows = run_report(embedded, "throughput", Filters("gh")).rows
    assert [sum(row[column] or 0 for row in rows) for column in ("started", "success")] == [25, 21]
