"""A row says what the fold gave at any earlier instant."""

import json
import random
from datetime import datetime

import pytest

from lifecycle._store.rows import ATTEMPT_COLUMNS, MAX_EARLIER_VIEWS, attempt_rows
from lifecycle.fold import _Fact, fold
from tests.histories import random_history
from tests.support import at, event

time = datetime.fromisoformat


def rows_of(events):
    facts = {each.canonical(): _Fact.of(each, each.canonical()) for each in events}
    rows = [dict(zip(ATTEMPT_COLUMNS, json.loads(row), strict=True)) for row in attempt_rows(facts.values())]
    return [row for row in rows if row["state"]]


def stages_of(row):
    return list(zip(row["stage_names"], row["stage_steps"], map(time, row["stage_starts"]), strict=True))


def cut(row, instant):
    """The row's stages and end at an instant, read as the views read them."""
    stages, end, outcome = stages_of(row), row["end_time"], row["outcome"]
    for view in row["earlier"]:
        if time(view["since"]) <= instant < time(view["until"]):
            stages, end, outcome = stages[: view["kept"]] + stages_of(view), view["end_time"], view["outcome"]
    stages = [stage for stage in stages if stage[2] <= instant]
    end, outcome = (time(end), outcome) if end and time(end) <= instant else (None, "")
    if end is None and stages and stages[-1][0] == "down":
        end = stages.pop()[2]
    return stages, end, outcome if row["kind"] == "job" else ""


@pytest.mark.parametrize("seed", range(3))
def test_a_row_cut_at_any_instant_is_the_fold_of_the_events_until_then(seed):
    rng, revised = random.Random(seed), 0
    for _ in range(500):
        events = random_history(rng, "j")
        for row in rows_of(events):
            revised += bool(row["earlier"])
            for instant in {each.time for each in events}:
                then = fold(each for each in events if each.time <= instant and each.attempt == row["attempt"])
                expected = [], None, ""
                for attempt in then:
                    stages = [(stage.stage, stage.step, stage.start_time) for stage in attempt.stages]
                    expected = stages, attempt.end_time, attempt.outcome if attempt.kind == "job" else ""
                assert cut(row, instant) == expected
    assert revised > 50


def test_a_plain_history_has_no_earlier_views_and_an_unruly_one_only_so_many():
    assert rows_of([event(0, "j", "queued"), event(5, "j", "running"), event(9, "j", "completed")])[0]["earlier"] == []
    guesses = [event(100 * n, "w", "stopped", kind="worker", approximate=True) for n in range(100)]
    (row,) = rows_of(guesses)
    assert len(row["earlier"]) == MAX_EARLIER_VIEWS
    assert cut(row, at(9850)) == ([], at(9800), "")
