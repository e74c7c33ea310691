"""A small part of `python -m tests.whatif`."""

from functools import partial
from statistics import median

import pytest

from . import workloads
from .trials import HELD_OUT, TUNING, Trial, cases

BATCH, PUSHES = partial(workloads.batch, 7, days=8), partial(workloads.pushes, 7, builds_first=True)


@pytest.mark.slow
def test_forecasts_are_near_what_the_schedulers_then_do(embedded):
    found = []
    for name, jobs, changes in (
        ("fair share", BATCH, [{"max_slots": 58}, {"max_slots": 80}]),
        ("per-user slots", BATCH, [{"max_slots": 58}, {"max_slots": 96}]),
        ("shortest first", BATCH, [{"max_slots": 58}, {"max_slots": 80}]),
        ("cautious scaling", PUSHES, [{"max_slots": 52}, {"boot_time_s": 60}, {"warm": 30}]),
        ("steps of five", PUSHES, [{"max_slots": 96}, {"boot_time_s": 400}, {"spare": 10}]),
    ):
        found += cases(embedded, Trial(name, TUNING[name], "", jobs, 64), name, changes)
    assert median(case.error() for case in found) <= 0.15
    assert max(case.error() for case in found) <= 0.4
    assert sum(case.holds() for case in found) >= 0.8 * len(found)
    assert median(case.width() for case in found) < 0.4
    assert max(case.error("slot_hours") for case in found) <= 0.1
    # Repeating the record would not pass.
    assert median(abs(case.recorded["mean"] / case.truth["mean"] - 1) for case in found) > 0.2


@pytest.mark.slow
def test_a_limit_just_below_the_pools_size_holds_in_a_larger_pool(embedded):
    name = "fair share, per-user slots"
    [case] = cases(
        embedded, Trial(name, HELD_OUT[name], "", partial(workloads.pushes, 204), 45), "ci", [{"max_slots": 68}]
    )
    assert case.error() <= 0.15
