"""Pruning changes no answer about the time after the cut, and its archive brings the others back."""

import json

import pytest
import time_machine
from hypothesis import given, seed
from hypothesis import strategies as st

from lifecycle._store import open_store
from tests.properties.fleets import DAY_S, fleets, stated
from tests.properties.test_answers import assert_same, examples, seed_settles_the_examples  # noqa: F401
from tests.support import at, event

pytestmark = pytest.mark.slow

OF_A_PERIOD = [f"report {name}" for name in ("latency", "throughput", "capacity --every 15m", "idle", "kills", "loops")]
OF_A_PERIOD += ["report critical-path --group-id push --system ci", "why --pool linux --system imported"]
OF_ALL_TIME = ["report idle", "report throughput"]


def _earlier(events, by_s):
    """Another day's work of the same pools."""

    def moved(each):
        times = {name: time - (at(by_s) - at(0)) for name in ("time", "deadline") if (time := getattr(each, name))}
        names = {name: f"old-{text}" for name in ("parent", "group_id") if (text := getattr(each, name))}
        return each.model_copy(update=times | names | ({} if each.kind == "pool" else {"id": f"old-{each.id}"}))

    return [moved(each) for each in events]


@st.composite
def _two_days(draw, system, coverage):
    # Without their groups, more of the jobs near the cut can go.
    events = [
        each if each.id in ("j0", "j1") else each.model_copy(update={"group_id": None}) for each in draw(fleets(system))
    ]
    surely_old = [
        event(time_s, "surely-old", state, system=system) for time_s, state in ((0, "queued"), (60, "killed"))
    ]
    periods = [stated(*period, system=system) for period in coverage]
    return events + _earlier(draw(fleets(system)), DAY_S) + surely_old + periods


@seed(4)
@examples
@given(_two_days("ci", []), _two_days("imported", [(-DAY_S, -DAY_S / 2), (900, DAY_S)]), st.integers(1800, 7200))
def test_answers_after_the_cut_are_unchanged_and_the_archive_restores_the_rest(
    quick_cli, reused_embedded, engine_stays_open, tmp_path_factory, emitted, imported, cut_s
):
    cut, archive = at(cut_s).isoformat(), tmp_path_factory.mktemp("pruned") / "archive.jsonl"
    settings = reused_embedded.emptied()

    def run(*words, **options):
        return quick_cli(*words, "--home", settings.home, **options)

    def ask(questions):
        found = {question: run(*question.split(), "--format", "json", status=None) for question in questions}
        return {question: (done.returncode, json.loads(done.stdout or "null")) for question, done in found.items()}

    later_jobs = {each.id for each in emitted if each.kind == "job"} - {e.id for e in emitted if e.time < at(cut_s)}
    after_the_cut = [f"{question} --since {cut}" for question in OF_A_PERIOD]
    after_the_cut += [f"report {name} --at {cut}" for name in ("pending", "orphans")]
    after_the_cut += [f"why {id} --system ci" for id in sorted(later_jobs)[-1:]]
    with time_machine.travel(at(DAY_S / 2), tick=False), open_store(settings) as store:
        store.ingest(emitted + imported)
        before, whole = ask(after_the_cut), ask(OF_ALL_TIME)
        assert "Removed" in run("prune", "--older-than", cut, "--yes", "--archive", archive).stderr
        assert_same(before, ask(after_the_cut))
        run("import", "events", archive)
        assert_same(whole, ask(OF_ALL_TIME))
