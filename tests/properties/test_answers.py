"""The two promises about time, across all reports, `why` and `show`, on random histories."""

import json
import os

import pytest
import time_machine
from hypothesis import HealthCheck, Phase, given, seed, settings
from hypothesis import strategies as st
from hypothesis.internal.conjecture import providers

from lifecycle._ask.reports import REPORTS
from lifecycle._store import open_store
from tests.properties.fleets import DAY_S, fleets, jobs_at, stated, times
from tests.support import at

NEEDED = {"critical-path": "--group-id push", "compare": f"--split {at(1800).isoformat()}", "stuck": "--longer-than 1m"}
# Flags, which `quality` counts, describe a whole history and not a stage or a time.
REPORTED = [f"report {name} {NEEDED.get(name, '')}" for name in REPORTS if name != "quality"]
REPORTED += ["report latency --kind worker", "report capacity --every 1h", "report pending --list", "why --pool linux"]
OF_A_JOB_OR_GROUP = ["why j0", "why j1", "why j2", "show j0", "report critical-path --group-id push"]
QUESTIONS = list(dict.fromkeys(REPORTED + OF_A_JOB_OR_GROUP))

# An example costs seconds, so a failure is not shrunk. LIFECYCLE_TEST_EXAMPLES asks for more.
examples = settings(
    max_examples=int(os.environ.get("LIFECYCLE_TEST_EXAMPLES", 3)),
    deadline=None,
    database=None,
    phases=[Phase.generate],
    suppress_health_check=list(HealthCheck),
)
pytestmark = pytest.mark.slow


@pytest.fixture(autouse=True)
def seed_settles_the_examples(monkeypatch):
    """Hypothesis also draws numbers from the source of whatever has been imported, and has no setting against it."""
    monkeypatch.setattr(providers, "_get_local_constants", lambda: providers._local_constants)


@pytest.fixture
def answers(quick_cli, reused_embedded, engine_stays_open):
    """What a store with only these events answers at the time `now_s`."""

    def ask(events, questions, *options, now_s, without=()):
        def kept(row):
            return {key: value for key, value in row.items() if key not in without}

        store_settings = reused_embedded.emptied()
        with time_machine.travel(at(now_s), tick=False), open_store(store_settings) as store:
            store.ingest(events)
            found = {}
            for question in questions:
                words = [*question.split(), *options, "--system", "ci", "--home", store_settings.home]
                done = quick_cli(*words, "--format", "json", status=None)
                found[question] = done.returncode, json.loads(done.stdout or "null", object_hook=kept)
            return found

    return ask


def assert_same(one, other):
    differing = {question: (one[question], other[question]) for question in one if one[question] != other[question]}
    assert not differing, "\n".join(f"{question}\n{pair[0]}\n{pair[1]}" for question, pair in differing.items())
    assert sum(status == 0 and bool(answer) for status, answer in one.values()) >= 1, "nothing was answered"


@seed(1)
@examples
@given(fleets(), times.filter(lambda time_s: time_s >= 1800), st.booleans())
def test_an_answer_about_an_instant_is_the_one_given_then(answers, events, then_s, imported):
    events += [stated(0, 5 * DAY_S, "partial"), stated(900, 5 * DAY_S)] if imported else []
    so_far = [each for each in events if each.time <= at(then_s)]
    instant = ("--at", at(then_s).isoformat())
    given_then = answers(so_far, QUESTIONS, now_s=then_s, without=["flags"])
    assert_same(given_then, answers(events, QUESTIONS, *instant, now_s=400 * DAY_S, without=["flags"]))


@seed(2)
@examples
@given(fleets())
def test_an_answer_about_records_that_have_ended_is_the_same_on_any_later_day(answers, events):
    end_s = max((each.time - at(0)).total_seconds() for each in events)
    events += [stated(0, end_s, "partial"), stated(min(900, end_s), end_s)]
    questions = [*QUESTIONS, "report quality"]
    assert_same(answers(events, questions, now_s=end_s + 3600), answers(events, questions, now_s=900 * DAY_S))


@seed(3)
@examples
@given(fleets(), fleets("lab"), jobs_at(-3 * DAY_S), jobs_at(3 * DAY_S), st.booleans())
def test_another_system_and_unrelated_jobs_change_no_answer(answers, events, other, earlier, later, imported):
    events += [stated(-4 * DAY_S, 4 * DAY_S)] if imported else []
    # An earlier job is not unrelated to a pool whose first worker is requested: it shows that the pool was not empty.
    workers = sorted((each for each in events if each.kind == "worker"), key=lambda each: each.time)
    first_at = {each.pool: each.time for each in reversed(workers)}
    began_empty = {each.pool for each in workers if each.state == "requested" and each.time == first_at[each.pool]}
    earlier = [each for each in earlier if each.pool not in began_empty]
    # Nor is a later job to one that still waits in its pool: it overtakes that one, and joins its backlog.
    jobs = [each for each in events if each.kind == "job"]
    left_the_queue = {(each.id, each.attempt) for each in jobs if each.state != "queued"}
    backed_up = {each.pool for each in jobs if (each.id, each.attempt) not in left_the_queue}
    later = [each for each in later if each.pool not in backed_up]
    # `as_of` is the system's newest event, whichever job it is about.
    asking = {"now_s": 5 * DAY_S, "without": ["as_of"]}
    period = ("--since", at(0).isoformat(), "--until", at(7200).isoformat())
    for questions, options in ((REPORTED, period), (OF_A_JOB_OR_GROUP, ())):
        alone = answers(events, questions, *options, **asking)
        assert_same(alone, answers(events + other + earlier + later, questions, *options, **asking))
