"""A long-lived worker is folded from its checkpoint, and the tables are still those of its whole history."""

import random

import pytest

from lifecycle._store import checkpoints, limits, maintenance, seams
from lifecycle._store import store as store_module
from tests.histories import long_life
from tests.support import at, event

ROWS = """
SELECT * EXCEPT (version, folded_at), sum_stages, sum_us, sum_fates FROM _attempts_by_day FINAL WHERE state != ''
ORDER BY system, kind, id, attempt
"""
STATES = ("running", "stopping", "stopped", "requested")


def reboots(first, last, **fields):
    return [event(100 * n, "dut", STATES[n % 4], kind="worker", **fields) for n in range(first, last)]


@pytest.fixture
def whole_folds(monkeypatch):
    """Makes short histories count as long. Gives the length of each history that is folded whole."""
    monkeypatch.setattr(checkpoints, "MIN_EVENTS", 10)
    monkeypatch.setattr(checkpoints, "MAX_TAIL_EVENTS", 6)
    monkeypatch.setattr(seams, "TAIL_EVENTS", 3)
    lengths, attempt_rows = [], store_module.attempt_rows
    monkeypatch.setattr(store_module, "attempt_rows", lambda facts: lengths.append(len(facts)) or attempt_rows(facts))
    return lengths


def assert_as_rebuilt(store):
    rows = store.query(ROWS).rows
    maintenance.rebuild(store)
    assert rows == store.query(ROWS).rows


@pytest.mark.slow
def test_unruly_lives_in_batches_give_what_a_rebuild_gives(store, whole_folds, monkeypatch):
    monkeypatch.setattr(checkpoints, "_ENTITIES_AT_ONCE", 8)
    rng = random.Random(1)
    lives = [long_life(rng, f"it's $rows {n // 2}", 40, ("ci", "lab")[n % 2]) for n in range(40)]
    store.ingest(each for life in lives for each in life[:20])
    whole_folds.clear()
    for start in range(20, 40, 5):
        store.ingest(each for life in lives for each in life[start - 1 : start + 5])
    assert 10 < len(whole_folds) < 80
    assert_as_rebuilt(store)


@pytest.mark.slow
def test_only_an_event_before_the_cut_needs_the_whole_history(embedded, whole_folds):
    embedded.ingest(reboots(0, 20))
    for start in range(20, 50, 10):
        embedded.ingest(reboots(start, start + 10))
    embedded.ingest([event(4850, "dut", "running", kind="worker", pool="a little late")])
    assert whole_folds == [20]
    assert embedded.value("SELECT max(JSONExtractInt(seam, 'events')) FROM _checkpoints") > 40
    embedded.ingest([event(50, "dut", "stopped", kind="worker")])
    embedded.ingest(reboots(50, 51))
    assert whole_folds == [20, 52]
    assert_as_rebuilt(embedded)
    assert whole_folds == [20, 52, 53]


def test_a_late_event_whose_writer_died_is_not_missed(embedded, whole_folds):
    embedded.ingest(reboots(0, 20))
    embedded.insert_lines("_events", ["line"], [each.canonical() for each in reboots(0, 5)], "LineAsString")
    embedded.ingest(reboots(20, 21))
    assert whole_folds == [20]
    embedded.insert_lines("_events", ["line"], [reboots(-1, 0)[0].canonical()], "LineAsString")
    embedded.ingest(reboots(21, 22))
    assert whole_folds == [20, 23]
    assert embedded.value("SELECT start_time FROM attempts") == at(-100)


def test_a_checkpoint_that_goes_meanwhile_is_not_taken_for_an_empty_one(store, whole_folds, monkeypatch):
    store.ingest(reboots(0, 20))
    fits = seams.fits
    monkeypatch.setattr(seams, "fits", lambda *given: not store.raw("TRUNCATE TABLE _checkpoints") and fits(*given))
    store.ingest(reboots(20, 21))
    assert whole_folds == [20, 21]
    assert store.value("SELECT count() FROM stages") == 21


def test_a_worker_has_a_limit_of_its_own_which_a_checkpoint_does_not_hide(embedded, whole_folds, monkeypatch):
    monkeypatch.setitem(limits.LIMITS, "job", limits.Limit(10, 2**20))
    monkeypatch.setitem(limits.LIMITS, "worker", limits.Limit(64, 2**20))
    embedded.ingest(reboots(0, 30))
    rejects = [embedded.ingest(reboots(start, start + 8)).rejects for start in range(30, 70, 8)]
    assert (whole_folds, rejects) == ([30], [0, 0, 0, 0, 5])
