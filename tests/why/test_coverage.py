"""`why`, `show`, `wait`, `check` and `close-lost` claim no more than the records show."""

import json
from datetime import timedelta

import pytest

from lifecycle._ask.check import run_checks
from lifecycle._ask.lookup import search
from lifecycle._ask.lost import find_lost
from lifecycle._ask.timeline import load_timeline
from lifecycle._ask.wait import presence
from lifecycle._ask.why import explain_job, explain_pool
from lifecycle._base.text import rfc3339
from lifecycle._present.timeline import timeline_lines
from lifecycle._present.why import as_json, facts, sentence
from tests.conftest import ROOT
from tests.support import at, event
from tests.why.test_why import cap, job, worker

pytestmark = pytest.mark.slow

CASES = ROOT / "tests/fixtures/cases"
DAY_S = 86400
YEAR_2099_S = 73 * 365 * DAY_S


def stated(note, since_s, until_s, system="ci"):
    return [event(since_s, "*", kind="pool", note=note, attrs={"until": rfc3339(at(until_s))}, system=system)]


def shown(store, id, **when):
    return "\n".join(line.plain for line in timeline_lines(load_timeline(store, id, **when)))


@pytest.fixture
def sacct(embedded, quick_cli):
    """Imports a file, with a system of its own, and gives a function that asks `why` as JSON."""

    def load(file, *flags, system="slurm"):
        quick_cli("import", "slurm", file, "--tz", "UTC", "--system", system, *flags)
        return lambda *subject: json.loads(quick_cli("why", *subject, "--system", system, "--format", "json").stdout)

    return load


def test_a_wait_before_the_first_end_of_an_export_has_no_known_cause(sacct, quick_cli):
    why = sacct(CASES / "sacct-one-week.psv", "--slots", "cpu=10")
    assert list(why(1)["causes"]) == ["unknown"]
    assert "idle" not in why("--pool", "cpu")["causes"]
    stated = sacct(CASES / "sacct-one-week.psv", "--slots", "cpu=10", "--covers", "2026-03-01..2026-03-08", system="b")
    assert list(stated(1)["causes"]) == ["unknown"]
    assert "Warning: For " in (said := quick_cli("why", 1, "--system", "slurm").stderr)
    assert "`lifecycle import --covers FROM..TO`" in said


def test_slots_on_shared_hosts_are_not_idle(sacct, quick_cli):
    answer = sacct(CASES / "sacct-shared-nodes.psv", "--slots", "long=10", "--slots", "short=10")(2)
    assert (list(answer["causes"]), answer["shares_hosts"]) == (["unknown"], ["long"])
    assert "--one-pool NAME" in quick_cli("why", 2).stderr
    whole = sacct(CASES / "sacct-shared-nodes.psv", "--one-pool", "all", "--slots", "all=10", system="whole")(2)
    assert (list(whole["causes"]), whole["caveats"]) == (["busy"], [])


def test_a_job_that_waits_for_several_pools(sacct):
    why = sacct(CASES / "sacct-several-partitions.psv", "--slots", "high=8", "--slots", "debug=8")
    assert (why(2)["causes"], why(2)["other_pools"]) == ({"busy": 120}, {"high": {"busy": 120}})
    high = why("--pool", "high")
    assert [(row["id"], row["waited"]) for row in high["longest"]] == [("2", 120), ("3", 60)]


def test_real_exports(sacct, quick_cli, shared_data):
    def with_columns(name):
        file = shared_data / f"slurm/{name}.psv"
        return file, "--columns", file.with_suffix(".psv.columns").read_text().strip()

    answer = sacct(*with_columns("xdmod-pozidriv"), "--slots", "black=1500")(990264)
    assert answer["causes"]["unknown"] >= timedelta(days=4, hours=18, minutes=30).total_seconds()

    why = sacct(*with_columns("sonar-fox-2025"), system="fox")
    pools = json.loads(quick_cli("report", "pending", "--system", "fox", "--format", "json").stdout)
    deepest = max(pools, key=lambda row: row["oldest"] or 0)
    oldest = why(why("--pool", deepest["pool"])["longest"][0]["id"])
    assert f"had waited 12d 21h in the pool {deepest['pool']} when the records end" in oldest["summary"]
    assert "the oldest for 12d 21h" in quick_cli("check", "--system", "fox", "--only", "starved", status=1).stdout


def test_outside_covered_time_busy_stays_and_the_rest_is_unknown(store):
    store.ingest([
        *stated("partial", 0, 1000), *stated("covered", 600, 1000), *cap(0, 1),
        *job("waiter", 0, 800, 900), *job("holder", 0, 0, 200),
    ])  # fmt: skip
    wait = explain_job(store, "waiter")
    assert wait.causes == {"unknown": 400, "busy": 200, "idle": 200}
    assert (wait.uncovered, wait.mean_slots["idle"]) == ([{"since": at(0), "until": at(600)}], 0.5)
    assert [note[:7] for note in wait.caveats] == ["For 10m"]
    assert sentence(explain_pool(store, "p", since=at(-900), until=at(-800))).startswith("No wait is on record")
    after = explain_pool(store, "p", since=at(2000))
    assert (after.queued, sentence(after)[:24]) == (None, "The records show nothing")


def test_nothing_is_measured_past_the_end_of_the_records(store):
    store.ingest([
        *stated("covered", 0, 7200), *cap(0, 1), *job("holder", 0, 0), *job("waiter", 3600),
        event(3600, "held", "blocked"), *job("last", 7200), *job("other", 9 * DAY_S, system="other"),
    ])  # fmt: skip
    answers = [
        (
            sentence(explain_job(store, "waiter", now=now)),
            sentence(explain_job(store, "held", now=now)),
            sentence(explain_job(store, "last", now=now)),
            as_json(explain_pool(store, "p", "ci", now=now)),
            shown(store, "waiter", now=now),
            find_lost(store, 5000, "ci", now=now).table,
        )
        for now in (at(10 * DAY_S), at(400 * DAY_S))
    ]
    assert answers[0] == answers[1]
    waiter, held, last, pool, timeline, lost = answers[0]
    end = "when the records end, at 2026-03-02 02:00:00Z"
    assert waiter == f"Job waiter had waited 1h in the pool p {end}, because the pool was full."
    assert held == f"Job held had been blocked for 1h {end}."
    assert last == f"Job last had waited 0s in the pool p {end}."
    assert (pool["queued"], pool["until"], pool["records_end"]) == (3600, at(7200), True)
    assert f"still queued after 1h {end}" in timeline
    assert [(row["id"], row["silent"]) for row in lost.rows] == [("holder", 7200)]
    assert "those of ci may really have been waiting or running" in lost.notes[-1]
    assert "The records of ci end at 2026-03-02 02:00:00Z" in presence(store, "waiter").notes[0]


def test_an_open_wait_is_not_measured_past_its_deadline(embedded):
    embedded.ingest([*cap(0, 0), *job("j", 0, deadline=at(600))])
    wait = explain_job(embedded, "j")
    assert (wait.queued, wait.waiting, wait.expired, facts(wait)[1:]) == (600, False, True, [])
    assert "had waited 10m in the pool p when its deadline passed" in sentence(wait)
    pool = explain_pool(embedded, "p", until=at(DAY_S))
    assert (pool.queued, pool.longest[0]["waited"]) == (600, 600)
    assert "still queued after 10m when its deadline passed" in shown(embedded, "j")


def test_no_answer_uses_an_event_from_the_future(embedded, quick_cli):
    embedded.ingest([*cap(0, 1), *job("j", 0, 60), *job("carried", 0, 1, 2, runs_as={"system": "ci", "id": "j"})])
    before = as_json(explain_job(embedded, "j"))
    embedded.ingest([event(YEAR_2099_S, "j", "completed"), *job("unborn", YEAR_2099_S)])
    after = as_json(explain_job(embedded, "j"))
    assert after | {"caveats": []} == before
    assert "1 event of job j of ci stamped in the future" in after["caveats"][0]
    for id in ("j", "carried"):
        said = quick_cli("wait", id, "--timeout", 0, status=1).stderr
        assert ("running since" in said, "stamped in the future" in said) == (True, True)
    done = quick_cli("show", "j")
    assert ("still running" in done.stdout, done.stderr[:17]) == (True, "Warning: Left out")
    assert "completed" in quick_cli("show", "j", "--events").stdout
    assert "has no event before 2099" in quick_cli("why", "unborn", status=1).stderr
    assert [(end.id, end.time) for end in find_lost(embedded, 60).ends] == [("j", at(60))]


def test_at_gives_what_a_store_of_that_time_gave(store, quick_cli):
    events = [
        *cap(0, 1), *job("first", 0, 0, 300, group_id="g"), *job("need", 0, 0, 500, pool="q"),
        *job("j", 100, 600, 700, needs=["need"]), *job("j", 800, attempt=2),
        event(400, "p", kind="pool", note="change", reason="later"), event(450, "j", "queued", reason="Later"),
    ]  # fmt: skip
    questions = [("why", "j"), ("why", "--pool", "p"), ("show", "j"), ("show", "j", "--events"), ("check",)]

    def answers():
        flags = ("--at", rfc3339(at(350)), "--format", "json")
        return [json.loads(quick_cli(*question, *flags, status=None).stdout) for question in questions]

    store.ingest(one for one in events if one.time <= at(350))
    then = answers()
    store.ingest(events)
    assert answers() == then
    assert (then[0]["causes"], then[0]["blocked_by"]["state"]) == ({"busy": 200, "idle": 50}, "running")
    for command in ("why", "show"):
        assert "no event before" in quick_cli(command, "j", "--at", rfc3339(at(50)), status=1).stderr


def test_descriptive_fields_stay_the_last_stated(embedded):
    embedded.ingest([event(0, "j", "queued"), event(100, "j", "running", pool="p", name="compile"), *cap(0, 1)])
    wait = explain_job(embedded, "j", at=at(50))
    assert (wait.state, wait.name, wait.causes) == ("queued", "compile", {"idle": 50})


def test_a_suspended_job_holds_no_slots(embedded):
    embedded.ingest([*cap(0, 1), *job("a", 0, 0), event(100, "a", "suspended"), *job("j", 0, 300, 400)])
    assert explain_job(embedded, "j").causes == {"idle": 200, "busy": 100}


def test_an_end_of_unknown_time_is_told_with_its_true_source(embedded, quick_cli):
    embedded.ingest([*job("j", 0), event(60, "j", "killed", approximate=True, note="time_unknown", source="squeue")])
    for command in ("why", "show", "wait"):
        said = quick_cli(command, "j").output
        assert ("squeue says that it ended, but not when" in said, "close-lost" in said) == (True, False)
    assert "1m or more" in shown(embedded, "j")
    assert explain_job(embedded, "j").stages[-1]["seconds"] is None


def test_a_second_run_under_one_attempt_is_not_passed_over_in_silence(embedded, quick_cli):
    embedded.ingest([*job("j", 0, 10, 20), *job("j", 100, 110, 120)])
    for command in ("why", "show", "wait"):
        assert "Warning: Left out: 3 events after the end of attempt 1 of job j" in quick_cli(command, "j").stderr
    assert "Warning: Left out: 3 events" in quick_cli("why", "--pool", "p").stderr


def test_the_longest_waits_of_a_period_are_whole(store):
    store.ingest([
        *(one for n in range(12) for one in job(f"j{n:02}", 5000 - 100 * n, 20_000 + n, 30_000)),
        *job("earlier", -50_000, 9_000), *job("later", 14_000, 90_000), *worker("w", running=0),
    ])  # fmt: skip
    longest = explain_pool(store, "p", since=at(10_000), until=at(13_600)).longest
    assert [(row["id"], row["waited"]) for row in longest] == [(f"j{n:02}", 15_000 + 101 * n) for n in range(11, 1, -1)]


def test_a_starved_queue_trips_whatever_its_length(store):
    now_s = 12 * DAY_S
    store.ingest([
        *job("runs", 0, 0, pool="slow"), *(one for n in range(31) for one in job(f"s{n}", 0, pool="slow")),
        *(one for n in range(5) for one in job(f"d{n}", now_s - 3 * 3600, pool="dead")),
        *job("long-gone", 0, 0, 50, pool="dead"), *job("paused", 0, 0, pool="dead"), event(9, "paused", "suspended"),
        *job("brief", now_s - 90, now_s - 80, now_s - 70, pool="fine"), *job("next", now_s - 3 * 3600, pool="fine"),
    ])  # fmt: skip
    assert [(one.check, one.pool, one.problem) for one in run_checks(store, at=at(now_s))] == [
        ("starved", "slow", "31 jobs pending, the oldest for 12d"),
        ("starved", "dead", "5 jobs pending, the oldest for 3h, and none seen running for 30m or more"),
    ]


def test_a_watcher_that_polls_is_not_silent_and_a_sample_proves_no_miscount(embedded):
    def said(system):
        return event(0, "p", kind="pool", note="reported_pending", value=500, system=system)

    embedded.ingest([said("ci"), *stated("covered", 0, 9000), said("sample"), *stated("partial", 0, 9000, "sample")])
    assert [(one.check, one.system) for one in run_checks(embedded, now=at(9030))] == [("miscount", "ci")]


def test_one_wait_that_makes_up_most_of_a_pools_is_named(embedded):
    embedded.ingest([*cap(0, 0), *(one for n in range(100) for one in job(f"j{n}", n, n + 10, n + 20))])
    assert explain_pool(embedded, "p").caveats == []
    embedded.ingest(job("of-1980", -46 * 365 * DAY_S, 5, 6))
    assert "of-1980 alone makes up 100% of this waiting" in " ".join(explain_pool(embedded, "p").caveats)
    assert explain_pool(embedded, "p", since=at(0)).caveats == []


def test_each_period_has_its_own_size_and_a_gap_between_them_is_not_idle(store):
    def sized(slots, since_s, until_s):
        attrs = {"until": rfc3339(at(until_s)), "stated_at": rfc3339(at(until_s))}
        return [*stated("covered", since_s, until_s), *cap(since_s, slots, attrs=attrs)]

    store.ingest([*sized(1, 0, 100), *job("holder", 0, 0, 300), *job("j", 0)])
    assert explain_job(store, "j", at=at(100)).causes == {"busy": 100}
    store.ingest(sized(2, 200, 300))
    wait = explain_job(store, "j")
    assert wait.causes == {"busy": 100, "unknown": 100, "idle": 100}
    assert "a gap from 2026-03-02 00:01:40Z on, when attempt 1 of job j of ci had been queued" in wait.caveats[-1]


def test_an_open_job_of_one_sample_is_not_silently_measured_up_to_the_next(store):
    store.ingest([*stated("partial", 0, 600), event(0, "j", "blocked"), *stated("partial", 500, 900)])
    assert explain_job(store, "j").caveats == load_timeline(store, "j").notes == []
    store.ingest([*stated("partial", 90 * DAY_S, 91 * DAY_S), *job("other", 90 * DAY_S)])
    for [note] in (explain_job(store, "j").caveats, load_timeline(store, "j").notes):
        assert "a gap from 2026-03-02 00:15:00Z on, when attempt 1 of job j of ci had been blocked for 15m" in note
    assert load_timeline(store, "other").notes == []


def test_room_to_grow_is_not_claimed_outside_covered_time(embedded):
    embedded.ingest([
        *stated("partial", 0, 200), *stated("covered", 100, 200), *cap(0, 9), *worker("w", requested=0),
        *job("j", 0, slots=4),
    ])  # fmt: skip
    assert explain_job(embedded, "j").causes == {"unrequested": 75, "unknown": 75, "booting": 50}


def test_a_pool_that_began_empty_was_not_idle(embedded):
    embedded.ingest([*cap(0, 5), *job("j", 0, 200), *worker("w", requested=120, running=200)])
    assert explain_job(embedded, "j").causes == {"unrequested": 120, "booting": 80}


def test_an_id_that_the_scheduler_reused_is_pointed_out(sacct, quick_cli):
    why = sacct(CASES / "sacct-reused-ids.psv", "--slots", "cpu=4")
    for command in ("why", "show", "wait"):
        assert "gave the id 700 to 1 other job too, stored as 700~2" in quick_cli(command, 700).stderr
    assert "700~2" not in json.dumps(why(700, "--at", "2020-01-01"))


def test_a_name_that_another_system_uses_later_leaves_a_past_answer_alone(embedded, quick_cli):
    embedded.ingest([*job("j", 0, 60), *job("j", 9000, system="other")])
    for question in (("why", "j"), ("show", "j"), ("why", "--pool", "p")):
        assert json.loads(quick_cli(*question, "--at", rfc3339(at(100)), "--format", "json").stdout)
        assert "choose one with --system" in quick_cli(*question, status=2).stderr


def test_a_search_shows_no_end_that_is_future_and_no_length_that_is_unknown(embedded):
    embedded.ingest([
        *job("job-1", 0, 5, YEAR_2099_S), *job("job-2", 0, 5, 9),
        *job("job-3", 0), event(60, "job-3", "killed", approximate=True, note="time_unknown"),
    ])  # fmt: skip
    found = [(row["state"], row["seconds"]) for row in search(embedded, "job-").rows]
    assert found == [("running", None), ("completed", 9), ("killed", None)]


def test_a_check_of_one_pool_hears_no_silence_of_other_systems(embedded):
    embedded.ingest([*job("j", 9000, 9000), *job("old", 0, 0, 1, pool="q", system="other")])
    assert [(one.check, one.system) for one in run_checks(embedded, now=at(9001))] == [("silence", "other")]
    assert run_checks(embedded, pool="p", now=at(9001)) == []


def test_idle_is_doubted_after_a_job_whose_end_has_no_time(embedded):
    embedded.ingest([
        *cap(0, 1), *job("a", 0, 0), event(0, "a", "killed", approximate=True, note="time_unknown"),
        *job("soon", 100, 200, 300), *job("much-later", 30 * DAY_S, 30 * DAY_S + 100),
    ])  # fmt: skip
    assert explain_job(embedded, "soon").caveats == [
        "1 attempt of the pool ended at an unknown time, and may still have held slots that look free."
    ]
    assert explain_job(embedded, "much-later").caveats == []
