import json
import random
from datetime import timedelta
from itertools import pairwise

import pytest

from lifecycle.events import parse_event
from lifecycle.fold import fold
from tests.conftest import ROOT
from tests.histories import random_history
from tests.support import at, event


def history(*rows, **common):
    return [event(row[0], "j", row[1], **common, **(row[2] if row[2:] else {})) for row in rows]


def stages(attempt):
    return [(stage.stage, stage.seconds) for stage in attempt.stages]


APPROXIMATE = {"approximate": True}


FILES = sorted((ROOT / "tests/fixtures/cases").glob("fold*.jsonl"))
CASES = [json.loads(line) for file in FILES for line in file.read_text().splitlines()]
assert len(FILES) == 2


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["case"])
def test_the_worked_examples(case):
    (attempt,) = fold(map(parse_event, case["events"]))
    found = [[stage.stage, stage.step, stage.seconds] for stage in attempt.stages]
    assert (found, attempt.flags) == (case["stages"], case["flags"])


@pytest.mark.parametrize(
    ("rows", "expected", "flags"),
    [
        ([(0, "queued"), (7, "running"), (9, "suspended"), (12, "running"), (20, "completed")],
         [("queued", 7), ("running", 2), ("suspended", 3), ("running", 8)], []),
        # Rule 2
        ([(0, "queued"), (40, "completed", APPROXIMATE), (30, "killed")], [("queued", 30)], []),
        ([(0, "queued"), (5, "killed", APPROXIMATE), (6, "queued")], [("queued", None)], []),
        ([(0, "queued"), (5, "killed", APPROXIMATE), (6, None, {"note": "n"})], [("queued", 5)], []),
        # Rule 3, on both sides of its limit, and in a chain
        ([(100, "queued"), (40, "running")], [("queued", 0), ("running", None)], ["clock_skew"]),
        ([(100, "queued"), (39.999, "running")], [("running", 60.001), ("queued", None)], ["no_start", "went_back"]),
        ([(100, "queued"), (90, "assigned"), (80, "running"), (200, "completed")],
         [("queued", 0), ("provisioning", 0), ("running", 100)], ["clock_skew"]),
        ([(0, "queued"), (10, "assigned"), (20, "queued")], [("queued", 10), ("provisioning", 10), ("queued", None)],
         ["went_back"]),
        # Rule 5
        ([(0, "queued"), (5, "running"), (99, "assigned")], [("queued", 5), ("running", None)], ["went_back"]),
        ([(0, "queued"), (5, "running"), (99, "queued")], [("queued", 5), ("running", 94), ("queued", None)],
         ["went_back"]),
        # Rule 6
        ([(0, "queued"), (5, "completed"), (9, "killed")], [("queued", 5)], []),
        ([(0, "queued"), (5, "completed"), (9, "queued")], [("queued", 5)], ["after_end"]),
        # Rule 7
        ([(3, "finishing")], [("finishing", None)], ["no_start"]),
        ([(0, "queued", {"attrs": {"reused_id": "700"}})], [("queued", None)], ["reused_id"]),
    ],
)  # fmt: skip
def test_rules(rows, expected, flags):
    (attempt,) = fold(history(*rows))
    assert (stages(attempt), attempt.flags) == (expected, flags)


def test_a_worker_that_comes_back_ends_in_its_own_way():
    rows = [(0, "running"), (10, "stopped", {"reason": "crash"}), (500, "requested"), (600, "running")]
    (back,) = fold(history(*rows, kind="worker"))
    assert stages(back) == [("running", 10), ("down", 490), ("booting", 100), ("running", None)]
    assert (back.end_time, back.reason, back.flags) == (None, "", [])
    (gone,) = fold(history(*rows, (700, "stopped"), (800, "stopping"), kind="worker"))
    assert (gone.end_time, gone.reason, gone.flags) == (at(700), "", ["after_end"])


@pytest.mark.parametrize("kind", ["worker", "resource"])
def test_only_exact_events_of_the_same_life_overrule_an_approximate_one(kind):
    first_life = [(0, "requested"), (100, "running"), (900, "stopped")]
    second_life = [(2000, "requested", APPROXIMATE), (2100, "running", APPROXIMATE), (2200, "running")]
    (attempt,) = fold(history(*first_life, *second_life, (3000, "stopped", APPROXIMATE), kind=kind))
    assert stages(attempt) == [("booting", 100), ("running", 800), ("down", 1100), ("booting", 200), ("running", 800)]
    assert attempt.approximate


def test_an_end_of_unknown_time_is_flagged_until_an_exact_one_comes():
    rows = [(0, "queued"), (9, "running"), (9, "completed", APPROXIMATE | {"note": "time_unknown", "outcome": "error"})]
    (unknown,) = fold(history(*rows))
    assert (stages(unknown), unknown.flags) == ([("queued", 9), ("running", 0)], ["end_unknown"])
    (known,) = fold(history(*rows, (50, "completed")))
    assert (stages(known), known.flags, known.outcome) == ([("queued", 9), ("running", 41)], [], "error")


def test_the_last_value_wins_even_from_an_event_set_aside():
    (attempt,) = fold(
        history(
            (0, "queued", {"pool": "old", "attrs": {"a": "1", "b": "1"}}),
            (5, "killed", {"approximate": True, "outcome": "timeout", "reason": "limit", "host": "n1"}),
            (6, None, {"note": "moved", "pool": "new", "attrs": {"b": "2"}}),
            (9, "killed"),
            (12, "completed", {"outcome": "success"}),
        )
    )
    assert (attempt.pool, attempt.host, attempt.attrs) == ("new", "n1", {"a": "1", "b": "2"})
    assert (attempt.state, attempt.outcome, attempt.reason, attempt.approximate) == (
        "killed",
        "timeout",
        "limit",
        False,
    )
    assert [note.note for note in attempt.notes] == ["moved"]


@pytest.mark.parametrize(("end", "outcome"), [("killed", "cancellation"), ("completed", "")])
def test_an_end_with_no_outcome(end, outcome):
    assert fold(history((0, end)))[0].outcome == outcome


def test_a_retry_inherits_four_fields_only():
    first = {"name": "n", "pool": "p", "group_id": "g", "slots": 4, "host": "h", "attrs": {"a": "b"}, "needs": ["x"]}
    attempts = fold(
        history((0, "queued", first), (5, "queued", {"attempt": 2, "pool": "q"}), (9, "queued", {"attempt": 5}))
    )
    last = attempts[-1]
    assert [attempt.attempt for attempt in attempts] == [1, 2, 5]
    assert (last.name, last.pool, last.group_id, last.slots) == ("n", "q", "g", 4)
    assert (last.host, last.attrs, last.needs) == ("", {}, ())


def test_notes_alone_make_no_attempt():
    assert fold(history((0, None, {"note": "hello"}))) == fold([]) == []


@pytest.mark.parametrize("seed", range(10))
def test_any_order_and_repeats_give_one_result_whose_stages_add_up(seed):
    rng = random.Random(seed)
    ended = 0
    for _ in range(300):
        events = random_history(rng, "j")
        attempts = fold(events)
        again = [parse_event(each.canonical()) for each in events + rng.choices(events, k=3)]
        rng.shuffle(again)
        assert fold(again) == attempts
        for attempt in attempts:
            assert all(one.end_time == next_.start_time for one, next_ in pairwise(attempt.stages))
            assert all(stage.seconds >= 0 for stage in attempt.stages if stage.end_time)
            if attempt.end_time is not None:
                ended += 1
                lengths = [stage.end_time - stage.start_time for stage in attempt.stages]
                assert sum(lengths, timedelta()) == attempt.end_time - attempt.start_time
    assert ended > 50
