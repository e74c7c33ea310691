"""When a benchmark's result fails the run."""

import pytest

from benchmarks.measuring import at_least, at_most, shown


@pytest.mark.parametrize(
    ("result", "fails", "verdict"),
    [
        (at_least("", 50, 10, 5, "{}"), False, "yes"),
        (at_least("", 49, 10, 5, "{}"), True, "**no**"),
        (at_least("", 49, 10, 5, "{}", known_miss=4), False, "no; known, and kept ≥ 4"),
        (at_least("", 39, 10, 5, "{}", known_miss=4), True, "**no**"),
        (at_least("", 50, 10, 5, "{}", known_miss=4), False, "yes"),
        (at_most("", 16, 10, 1.5, "{}"), True, "**no**"),
        (at_most("", 16, 10, 1.5, "{}", known_miss=2), False, "no; known, and kept ≤ 2"),
        (at_most("", 21, 10, 1.5, "{}", known_miss=2), True, "**no**"),
        (shown("", 21, 10, "{}"), False, ""),
    ],
)
def test_only_a_new_miss_or_a_worse_one_fails(result, fails, verdict):
    assert (result.fails, result.verdict) == (fails, verdict)
