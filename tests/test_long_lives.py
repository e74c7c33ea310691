"""Answers about long histories: they fit in little memory, and say where an entity has reached its limit."""

import pytest

from lifecycle._ask.lost import find_lost
from lifecycle._ask.reports import REPORTS, Filters, run_report
from lifecycle._ask.timeline import load_timeline
from lifecycle._ask.why import explain_job, explain_pool
from lifecycle._store import limits, maintenance
from tests.reports.helpers import NOW, ask, life, note, pick, worker
from tests.serve.server import ServeHere
from tests.support import at, event

STEPS = 6000
NEEDED = {"compare": {"split": at(100)}}


@pytest.mark.slow
def test_no_query_copies_a_history_for_each_of_its_parts(store):
    """Any that did would take 6,000 times 6,000 times 8 bytes, or more."""
    events = [note(4 * n, "p", "max_slots", value=2, attrs={"until": at(4 * n + 9).isoformat()}) for n in range(2000)]
    for id in ("open", "killed"):
        steps = [(n, "queued" if n < STEPS / 2 else "running", f"step {n}") for n in range(STEPS)]
        events += life(id, *steps, *[(STEPS, "killing")] * (id == "killed"), pool="p", group_id="g")
    events += worker("dut", *((n, ("running", "stopped")[n % 2]) for n in range(STEPS)), pool="p")
    # Jobs whose ends were lost are there in each later life of their host.
    events += [event(n, f"job {n}", "running", pool="p", host="dut") for n in range(0, STEPS, 2)]
    store.ingest(events)
    small = store._with({"max_memory_usage": 150 * 2**20}, None)

    for name in REPORTS:
        run_report(small, name, now=NOW, **NEEDED.get(name, {}))
    for instant in (None, at(STEPS - 2)):
        assert len(ask(small, "latency", by=["step"], at=instant).rows) >= STEPS - 1
    assert pick(ask(small, "capacity", Filters(until=at(STEPS)), every_s=86400), "busy", "idle") == [(0.5, 0)]
    assert explain_job(small, "open", now=NOW).queued == STEPS / 2


@pytest.fixture
def cut_off(embedded, monkeypatch):
    """The worker dut, whose events are turned away from second 200 on, and a job that waited for it later."""
    with monkeypatch.context() as patch:
        patch.setitem(limits.LIMITS, "worker", limits.Limit(20, 2**20))
        reboots = worker("dut", *((10 * n, ("stopped", "running")[n % 2]) for n in range(30)), pool="p")
        assert embedded.ingest(reboots).rejects == 9
    embedded.ingest([
        *life("before", (0, "queued"), (10, "running"), (15, "completed"), pool="p"),
        *life("after", (250, "queued"), (290, "running"), (295, "completed"), pool="p"),
        *life("elsewhere", (250, "queued"), (290, "running"), pool="q"),
    ])  # fmt: skip
    return embedded


def warns(notes):
    return any("9 events of worker dut of ci, from 2026-03-02 00:03:30" in note for note in notes)


@pytest.mark.slow
def test_an_answer_that_touches_an_entity_at_its_limit_says_so(cut_off):
    assert warns(load_timeline(cut_off, "dut").notes)
    assert warns(explain_job(cut_off, "after").caveats)
    assert warns(explain_pool(cut_off, "p").caveats)
    assert warns(ask(cut_off, "idle").notes)
    assert warns(ask(cut_off, "capacity", Filters(pool="p", since=at(5000)), every_s=3600).notes)


@pytest.mark.slow
def test_other_answers_do_not(cut_off):
    notes = [
        *load_timeline(cut_off, "after").notes,
        *load_timeline(cut_off, "dut", at=at(205)).notes,
        *explain_job(cut_off, "before").caveats,
        *explain_job(cut_off, "elsewhere").caveats,
        *ask(cut_off, "latency", Filters(until=at(200))).notes,
        *ask(cut_off, "latency", Filters(system="other")).notes,
    ]
    assert not [note for note in notes if "limit" in note]


@pytest.mark.slow
def test_a_job_that_was_cut_off_counts_only_while_it_was_there(embedded, monkeypatch):
    monkeypatch.setitem(limits.LIMITS, "job", limits.Limit(100, 2**20))
    embedded.ingest(life("j", *((n, "running") for n in range(110)), (500, "completed"), name="build"))
    answers = [
        ask(embedded, "latency"),
        ask(embedded, "stuck", at=at(400)),
        ask(embedded, "stuck"),
        ask(embedded, "latency", Filters(since=at(501))),
        ask(embedded, "latency", Filters(name="other")),
    ]
    told = [any("10 events of job j of ci" in note for note in answer.notes) for answer in answers]
    assert told == [True, True, False, False, False]


@pytest.mark.slow
def test_close_lost_says_that_a_job_at_its_limit_only_seems_silent(embedded, monkeypatch):
    monkeypatch.setitem(limits.LIMITS, "job", limits.Limit(100, 2**20))
    embedded.ingest(life("j", *((n, "running") for n in range(110))))
    assert "10 events of job j of ci" in find_lost(embedded, 60).table.notes[0]


@pytest.mark.slow
def test_the_pages_say_so_until_a_rebuild_has_let_the_events_in(cut_off, home):
    with ServeHere(home) as server:
        for page in ("/worker?id=dut", "/job?id=after", "/pool?system=ci&pool=p", "/"):
            assert "past the limit on one history" in server.get(page).text, page
    assert maintenance.rebuild(cut_off).recovered == 9
    assert not warns(load_timeline(cut_off, "dut").notes)
    assert cut_off.value("SELECT count() FROM stages WHERE id = 'dut'") == 30
