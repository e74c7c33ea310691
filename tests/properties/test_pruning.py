"""Pruning changes no answer about the time after the cut, and its archive brings the others back."""

import json

import pytest
import time_machine
from hypothesis import given, seed
from hypothesis import strategies as st

from lifecycle._store import open_store
from tests.properties.fleets import DAY_S, fleets, stated
from tests.properties.test_answers import REPORTED, assert_same, examples, seed_settles_the_examples  # noqa: F401
from tests.support import at, event

pytestmark = pytest.mark.slow


def _earlier(events, by_s):
    """Another day's work of the same pools."""

    def moved(each):
        times = {name: time - (at(by_s) - at(0)) for name in ("time", "deadline") if (time := getattr(each, name))}
        names = {name: f"old-{text}" for name in ("parent", "group_id") if (text := getattr(each, name))}
        return each.model_copy(update=times | names | ({} if each.kind == "pool" else {"id": f"old-{each.id}"}))

    return [moved(each) for each in events]


@seed(4)
@examples
@given(fleets(), fleets(), st.integers(1800, 7200), st.booleans())
def test_answers_after_the_cut_are_unchanged_and_the_archive_restores_the_rest(
    quick_cli, reused_embedded, engine_stays_open, tmp_path_factory, events, old, cut_s, imported
):
    # Without their groups, more of the jobs near the cut can go.
    events = [each if each.id in ("j0", "j1") else each.model_copy(update={"group_id": None}) for each in events]
    events += _earlier(old, DAY_S) + ([stated(-DAY_S, -DAY_S / 2), stated(900, DAY_S)] if imported else [])
    events += [event(time_s, "surely-old", state, pool="own") for time_s, state in ((0, "queued"), (60, "killed"))]
    cut, archive = at(cut_s).isoformat(), tmp_path_factory.mktemp("pruned") / "archive.jsonl"
    settings = reused_embedded.emptied()

    def run(*words, **options):
        return quick_cli(*words, "--home", settings.home, **options)

    def ask(questions):
        found = {question: run(*question.split(), "--format", "json", status=None) for question in questions}
        return {question: (done.returncode, json.loads(done.stdout or "null")) for question, done in found.items()}

    def after_the_cut():
        reports = [question for question in REPORTED if "compare" not in question]
        found = ask(f"{question} --since {cut}" for question in reports)
        found |= ask(f"report {name} --at {cut}" for name in ("pending", "capacity", "orphans"))
        # A backlog that had begun by the cut is shown whole, and so is partly about the time before it.
        spells = next(rows for question, (_, rows) in found.items() if "backlogs" in question)
        spells[:] = [row for row in spells if row["start"] > at(cut_s + 1800).isoformat()]
        return found | ask(f"why {id}" for id in later_jobs)

    later_jobs = {each.id for each in events if each.kind == "job"} - {e.id for e in events if e.time < at(cut_s)}
    all_time = [f"report {name}" for name in ("idle", "throughput", "latency", "capacity --every 6h")]
    with time_machine.travel(at(DAY_S / 2), tick=False), open_store(settings) as store:
        store.ingest(events)
        before, whole = after_the_cut(), ask(all_time)
        assert "Removed" in run("prune", "--older-than", cut, "--yes", "--archive", archive).stderr
        assert_same(before, after_the_cut())
        assert ask(all_time) != whole
        run("import", "events", archive)
        assert_same(whole, ask(all_time))
