import csv
import io
import json

import pytest

from lifecycle._ask.why import CAUSES, explain_job, explain_pool
from lifecycle._present.why import facts, sentence
from tests.support import at, event

HOSTILE = "a'b\"; DROP TABLE _events -- {id:String} $ids \\ [red]%s\x1b[2J\n|<b>é"


def job(id, queued_s, running_s=None, done_s=None, *, pool="p", **fields):
    times = {"queued": queued_s, "running": running_s, "completed": done_s}
    return [event(second, id, state, pool=pool, **fields) for state, second in times.items() if second is not None]


def worker(id, *, pool="p", slots=1, system="ci", **times):
    return [event(s, id, state, kind="worker", pool=pool, slots=slots, system=system) for state, s in times.items()]


def cap(second, value, pool="p", **fields):
    return [event(second, pool, kind="pool", note="max_slots", value=value, **fields)]


WAITER = job("waiter", 100, 700, 800)
PLANTED = {
    "idle": [*WAITER, *worker("w", running=0)],
    "too_few": [*job("waiter", 100, 700, 800, slots=3), *cap(0, 4), *job("a", 0, 0, 700, slots=2)],
    "booting": [*WAITER, *cap(0, 9), *worker("w", requested=50, running=700)],
    "unrequested": [*WAITER, *cap(0, 9), *worker("w", running=0), *job("a", 0, 0, 700)],
    "stopping": [*WAITER, *cap(0, 1), *worker("w", running=0, stopping=50, stopped=700)],
    "busy": [*WAITER, *cap(0, 1), *worker("w", running=0), *job("a", 0, 0, 700, host="w")],
    "no_workers": [*WAITER, *worker("w", running=0, stopped=50)],
    "unknown": [*WAITER, *job("a", 0, 0, 700), *worker("w", running=700)],
    "expired": [*job("waiter", 100, 700, 800, deadline=at(100)), *worker("w", running=0)],
}


@pytest.mark.slow
def test_it_names_each_planted_cause(store):
    assert set(PLANTED) == set(CAUSES)
    store.ingest(one.model_copy(update={"system": cause}) for cause, events in PLANTED.items() for one in events)
    for cause in PLANTED:
        wait = explain_job(store, "waiter", cause)
        assert wait.queued == 600
        assert wait.causes == ({"too_few": 400, "busy": 200} if cause == "too_few" else {cause: 600})
        assert CAUSES[cause] in sentence(wait)


@pytest.mark.slow
def test_the_whole_answer(store, quick_cli):
    store.ingest([
        event(0, "waiter", "blocked", needs=["early", "late", "absent"], reason="Dependency"),
        *job("waiter", 100, 700, 800, name="test"), event(200, "waiter", "queued", reason="Priority"),
        *job("early", 0, 0, 50, pool="q"), *job("late", 0, 0, 100, pool="q"), *job("late", 900, 900, 950, attempt=2),
        *cap(0, 3), *worker("w1", running=0), *worker("w2", requested=430, running=700),
        *job("a", 0, 0, 200, group_id="before"), *job("b", 200, 200, 300, group_id="push-1"),
        *job("c", 300, 300, 400, group_id="push-1"), *job("d", 400, 400, 700, group_id="push-2"),
        *job("e", 700, 700, 900, group_id="after"), *job("f", 300, 300, 400, group_id="elsewhere", pool="q"),
        event(99, "p", kind="pool", note="error", reason="too early"),
        event(150, "p", kind="pool", note="error", reason="timed out"),
        event(160, "p", kind="pool", note="reported_pending", value=1),
        event(420, "p", kind="pool", note="change", reason="faster"),
    ])  # fmt: skip
    answer = json.loads(quick_cli("why", "waiter", "--format", "json").stdout)
    summary = (
        "Job waiter was blocked by late for 1m 40s, then waited 10m in the pool p, because the pool had room and "
        "did not grow (55%) and because workers were still starting (45%)."
    )
    assert (answer["summary"], answer["id"], answer["attempt"], answer["queued"]) == (summary, "waiter", 1, 600)
    assert answer["causes"] == {"unrequested": 330, "booting": 270}
    assert [(row["stage"], row["seconds"]) for row in answer["stages"]] == [
        ("blocked", 100),
        ("queued", 600),
        ("running", 100),
    ]
    assert answer["ahead"] == [
        {"group_id": "push-1", "jobs": 2, "slots": 2, "came_later": 2},
        {"group_id": "push-2", "jobs": 1, "slots": 1, "came_later": 1},
    ]
    assert answer["notes"] == [
        {"time": "2026-03-02T00:02:30Z", "note": "error", "reason": "timed out"},
        {"time": "2026-03-02T00:07:00Z", "note": "change", "reason": "faster"},
    ]
    blocked_by = answer["blocked_by"]
    assert (blocked_by["id"], blocked_by["attempt"], blocked_by["end_time"]) == ("late", 1, "2026-03-02T00:01:40Z")
    assert (answer["reasons"], answer["missing_needs"]) == (["Dependency", "Priority"], ["absent"])

    for format_ in ("table", "markdown"):
        text = quick_cli("why", "waiter", "--format", format_).stdout
        assert text.splitlines()[0] == summary
        assert all(word in text for word in ("5m 30s", "push-2", "timed out", "Priority", "absent"))
    rows = csv.DictReader(io.StringIO(quick_cli("why", "waiter", "--format", "csv").stdout))
    assert {row["cause"]: float(row["seconds"]) for row in rows} == answer["causes"]

    pool = json.loads(quick_cli("why", "--pool", "p", "--until", at(430).isoformat(), "--format", "json").stdout)
    assert (pool["jobs"], pool["queued"], pool["causes"]) == (1, 330, {"unrequested": 330})


@pytest.mark.slow
def test_who_held_the_slots(embedded, quick_cli):
    embedded.ingest([
        *WAITER, *cap(0, 4),
        *job("long", 0, 0, 900, slots=3, attrs={"user": "ann", "jobs": "x"}),
        *job("short", 0, 0, 400, group_id="array", attrs={"user": HOSTILE}),
        *job("next", 0, 400, 700, attrs={"user": "ann"}),
    ])  # fmt: skip

    def held(*options):
        answer = json.loads(quick_cli("why", "waiter", "--format", "json", *options).stdout)
        return answer["by"], answer["held_by"]

    assert held() == held("--by", "attrs.user")
    assert held() == ("user", [
        {"user": "ann", "jobs": 2, "slot_seconds": 2100, "mean_slots": 3.5, "share": 0.875},
        {"user": HOSTILE, "jobs": 1, "slot_seconds": 300, "mean_slots": 0.5, "share": 0.125},
    ])  # fmt: skip
    for by, values in {"group_id": ["", "array"], "slots": [3, 1], "attrs.jobs": ["x", ""]}.items():
        assert [row[by] for row in held("--by", by)[1]] == values
    text = quick_cli("why", "waiter").stdout
    assert "87.5%" in text.partition("Held the pool's slots meanwhile")[2]
    assert "\x1b" not in text
    assert "Keys of attrs: jobs, user" in quick_cli("why", "waiter", "--by", "usr", status=2).stderr


def test_a_distant_second_cause_is_not_in_the_sentence(embedded):
    embedded.ingest([*WAITER, *worker("w", requested=0, running=640)])
    assert sentence(explain_job(embedded, "waiter")) == (
        "Job waiter waited 10m in the pool p, mostly because workers were still starting (90%)."
    )


@pytest.mark.slow
def test_a_small_job_behind_a_large_one_is_too_few_and_one_ahead_of_it_is_idle(store):
    store.ingest([
        *cap(0, 10), *job("running", 0, 0, 500, slots=1),
        *job("ahead", 10, 30, 40), *job("large", 20, 500, slots=10), *job("behind", 400, 500),
    ])  # fmt: skip
    assert explain_job(store, "ahead").causes == {"idle": 19, "busy": 1}
    assert explain_job(store, "behind").causes == {"too_few": 90, "busy": 10}


@pytest.mark.slow
def test_open_attempts_count_up_to_now_and_say_how_old_the_news_is(store):
    store.ingest([*job("j", 0, 10, 20), *job("j", 100, attempt=2, deadline=at(6000)), *worker("w", requested=0)])
    wait = explain_job(store, "j", now=at(5000))
    assert (wait.attempt, wait.waiting, wait.causes) == (2, True, {"booting": 4900})
    assert sentence(wait).startswith("Attempt 2 of job j has waited 1h 22m")
    assert "The newest event of ci is from 2026-03-02 00:01:40Z" in facts(wait)[-1]
    assert explain_job(store, "j", attempt=1).causes == {"booting": 10}
    assert explain_job(store, "j", now=at(50)).queued == 0


@pytest.mark.slow
def test_jobs_without_a_wait_a_pool_or_slots(store):
    store.ingest([
        *job("instant", 5, 5, 9), *job("unseen", None, 5, 9), *job("weightless", 10, 20, slots=0),
        *job("poolless", 0, 60, pool=None), *worker("w", running=0, slots=9),
    ])  # fmt: skip
    instant, unseen = explain_job(store, "instant"), explain_job(store, "unseen")
    assert (instant.queued, instant.causes, sentence(instant)) == (0, {}, "Job instant did not wait in the pool p.")
    assert (unseen.queued, unseen.causes) == (None, {})
    assert explain_job(store, "poolless").causes == {"unknown": 60}
    assert explain_job(store, "weightless").causes == {"idle": 10}
    assert sentence(explain_pool(store, "p", since=at(100))).startswith("No job waited in the pool p of ci from")


def test_a_wait_with_an_approximate_end_is_a_lower_bound(embedded):
    ends = [event(0, "lost", "completed", approximate=True), event(60, "polled", "killed", approximate=True)]
    embedded.ingest([*job("lost", 0), *job("polled", 0), *ends])
    assert sentence(explain_job(embedded, "lost")).endswith("so how long it waited is unknown.")
    polled = explain_job(embedded, "polled")
    assert sentence(polled).startswith("Job polled waited at least 1m")
    assert facts(polled) == ["No start was seen: it went from queued to killed."]


def test_a_job_on_a_stopped_worker_of_another_pool_holds_nothing(store):
    gone = worker("gone", running=0, stopped=10, pool="q")
    store.ingest([*WAITER, *gone, *worker("w", running=0), *job("zombie", 0, 0, host="gone")])
    # The slot is not busy. Nor is it known to be idle, as that host is in two pools.
    wait = explain_job(store, "waiter")
    assert (wait.causes, wait.shares_hosts) == ({"unknown": 600}, ["q"])


@pytest.mark.slow
def test_circular_dependencies_are_named(store):
    needs = {"a": ["b", "done"], "b": ["c"], "c": ["a"], "self": ["self"], "outside": ["a"]}
    store.ingest([*(event(0, id, "blocked", needs=ids) for id, ids in needs.items()), *job("done", 0, 0, 5)])
    wait = explain_job(store, "a", now=at(60))
    assert sentence(wait) == "Job a has been blocked by b for 1m, and is not queued yet."
    assert "Its dependencies are circular: a needs b needs c needs a." in facts(wait)
    assert explain_job(store, "self").circular_needs == ["self", "self"]
    assert explain_job(store, "outside").circular_needs == []
    for length in (60, 3000):
        ring = [f"{length}-{n}" for n in range(length)]
        store.ingest(event(0, id, "blocked", needs=[ring[(n + 1) % length]]) for n, id in enumerate(ring))
        assert explain_job(store, ring[0]).circular_needs == [*ring, ring[0]]


@pytest.mark.slow
def test_hostile_text_stays_text(store, quick_cli):
    store.ingest([
        *job(HOSTILE, 0, 60, pool=HOSTILE, system=HOSTILE, needs=[HOSTILE + "2"], reason=HOSTILE),
        *job(HOSTILE + "2", 10, 10, 60, pool=HOSTILE, system=HOSTILE, group_id=HOSTILE, host=HOSTILE, name=HOSTILE),
        *worker(HOSTILE, running=0, pool=HOSTILE, system=HOSTILE),
        event(5, HOSTILE, kind="pool", note="error", reason=HOSTILE, system=HOSTILE),
    ])  # fmt: skip
    for subject in ([HOSTILE], ["--pool", HOSTILE, "--system", HOSTILE]):
        answer = json.loads(quick_cli("why", *subject, "--format", "json").stdout)
        assert (answer["causes"], answer["ahead"][-1]["group_id"]) == ({"busy": 50, "idle": 10}, HOSTILE)
        text = quick_cli("why", *subject).stdout
        assert "[red]%s\\x1b[2J\\n" in text
        assert "\x1b" not in text
        assert "<b>" not in quick_cli("why", *subject, "--format", "markdown").stdout


def test_what_cannot_be_answered_says_why(store, quick_cli):
    assert "no events yet" in quick_cli("why", "j", status=1).stderr
    assert "no events yet" in quick_cli("why", "--pool", "p", status=1).stderr
    store.ingest([*job("build-17", 0, 5, pool="linux"), *job("build-17", 0, 5, pool="linux", system="other")])
    store.ingest([event(0, "noted", note="hello")])
    for arguments, status, message in (
        (["build-17"], 2, "ci, other: choose one with --system"),
        (["--pool", "linux"], 2, "ci, other: choose one with --system"),
        (["build-71"], 1, "Did you mean: build-17?"),
        (["--pool", "linx"], 1, "Did you mean: linux?"),
        (["build-17", "--system", "ci", "--attempt", 3], 1, "no attempt 3. Its attempts are: 1"),
        (["noted"], 1, "only notes"),
        ([], 2, "ID or --pool"),
        (["build-17", "--since", "1h"], 2, "go with --pool"),
        (["--pool", "linux", "--since", "1h", "--until", "2h"], 2, "period is empty"),
    ):
        assert message in quick_cli("why", *arguments, status=status).stderr


@pytest.mark.slow
def test_the_kth_log(store, quick_cli, shared_data):
    [log] = (shared_data / "swf").glob("KTH*")
    quick_cli("import", "swf", log)
    rows = [line.split() for line in log.read_text().splitlines() if line.strip() and not line.startswith(";")]
    waits_s = {row[0]: float(row[2]) for row in rows}

    longest = explain_job(store, max(waits_s, key=waits_s.get))
    assert longest.queued == 980040
    assert sum(longest.causes.values()) == pytest.approx(980040, abs=1e-4)
    assert set(longest.causes) <= {"busy", "too_few", "idle"}

    wide = explain_job(store, "4298")
    assert (wide.slots, next(iter(wide.causes))) == (97, "too_few")
    assert "idle" not in wide.causes

    year = explain_pool(store, wide.pool)
    assert year.jobs == sum(wait_s > 0 for wait_s in waits_s.values())
    assert year.queued == sum(waits_s.values()) == pytest.approx(sum(year.causes.values()))
