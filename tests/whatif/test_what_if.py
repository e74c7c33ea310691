"""`what-if` on small records whose answers can be worked out by hand."""

import itertools
import json
import random

import pytest

from lifecycle._ask.whatif import Target, forecast, what_if
from lifecycle._base import forks
from lifecycle._base.filters import Filters
from lifecycle._base.message import Caveat
from lifecycle.query import connect
from tests.serve.server import ServeHere
from tests.support import at, event

HOURS = 10
POOL = Filters(pool="p")
FIGURES = ("mean", "mean_low", "mean_high", "p90", "p90_low", "p90_high", "slot_hours", "cost")


def job(id, queued, start, end, **fields):
    return [event(queued, id, "queued", pool="p", **fields), event(start, id, "running"), event(end, id, "completed")]


def note(seconds, what, pool="p", **fields):
    return event(seconds, pool, kind="pool", note=what, **fields)


def bursts(size=2, at_once=2, hours=HOURS, **fields):
    """Each hour, eight jobs of ten minutes. Two at once, they wait 0, 0, 600, 600, 1200, 1200, 1800 and 1800 s."""
    events = [note(hours * 3600, "tick"), *([note(0, "max_slots", value=size)] if size else [])]
    for hour in range(hours):
        for number in range(8):
            start = hour * 3600 + number // at_once * 600
            events += job(f"{hour}.{number}", hour * 3600, start, start + 600, name=f"n{number}", **fields)
    return events


def lone_jobs(boot_s=100, linger_s=200):
    """Every 1,000 s a job of 300 s, for which a worker is requested at once."""
    events = [note(0, "max_slots", value=5), note(40_000, "tick")]
    for number in range(40):
        now, host = number * 1000, f"vm-{number}"
        events += job(f"j{number}", now, now + boot_s, now + boot_s + 300, host=host)
        for after_s, state in ((0, "requested"), (boot_s, "running"), (boot_s + 300 + linger_s, "stopped")):
            events.append(event(now + after_s, host, state, kind="worker", pool="p"))
    return events


def column(answer, name):
    return [row[name] for row in answer.table.rows]


def warnings(answer):
    return " ".join(note for note in answer.table.notes if isinstance(note, Caveat))


def test_sizes_come_in_the_order_given_with_their_cost(store):
    store.ingest(bursts())
    answer = what_if(store, POOL, max_slots=[8, 4, 2], price=0.5)
    assert column(answer, "scenario") == ["recorded", "replayed", "8 slots", "4 slots", "2 slots"]
    assert column(answer, "mean") == [900, 900, 0, 300, 900]
    assert column(answer, "p90") == [1800, 1800, 0, 600, 1800]
    assert column(answer, "slot_hours") == [20, 20, 80, 40, 20]
    assert column(answer, "cost") == [10, 10, 40, 20, 10]
    assert answer.table.rows[3]["mean_low"] < 300 < answer.table.rows[3]["mean_high"]
    assert not warnings(answer)
    assert any(note.startswith("Demand is taken as recorded") for note in answer.table.notes)


def test_with_no_change_it_picks_sizes_that_can_be_answered(embedded):
    embedded.ingest(bursts(size=4, at_once=4))
    answer = what_if(embedded, POOL)
    assert column(answer, "max_slots") == [4, 4, 3, 5, 6]
    assert column(answer, "mean") == [300, 300, 525, 225, 150]


def test_a_job_is_released_when_what_it_needs_ends_in_the_replay(embedded):
    events = [note(0, "max_slots", value=1), note(HOURS * 3600, "tick")]
    for now in range(0, HOURS * 3600, 3600):
        events += job(f"{now}a", now, now, now + 600) + job(f"{now}b", now, now + 600, now + 1200)
        for number in range(3):
            start = now + 1200 + number * 600
            events += [event(now, f"{now}c{number}", "blocked", needs=[f"{now}b"])]
            events += job(f"{now}c{number}", now + 1200, start, start + 600)
        events += job(f"{now}d", now + 700 + 600, now + 3000, now + 3010)
    embedded.ingest(events)
    # With three slots the last job finds the others gone. Released as recorded, they would hold all three.
    assert column(what_if(embedded, POOL, max_slots=[3]), "mean") == [pytest.approx(4100 / 6, abs=0.01)] * 2 + [0]


def test_a_limit_on_each_user_is_not_cured_by_slots(embedded):
    other = [one for hour in range(HOURS) for one in job(f"o{hour}", hour * 3600, hour * 3600, hour * 3600 + 900)]
    embedded.ingest(bursts(size=6, attrs={"user": "a"}) + other)
    answer = what_if(embedded, POOL, max_slots=[12])
    assert column(answer, "mean") == [800, 800, 800]
    assert "each user may run 2 slots at once. More slots will not cure that part" in warnings(answer)
    unmet = what_if(embedded, POOL, target=Target("p90", 60))
    assert unmet.sentence.startswith("No size of p meets a p90 wait of 1m")
    assert "each user may run 2 slots" in unmet.sentence


def test_a_curfew_for_large_jobs_is_not_cured_by_slots(embedded):
    """Jobs of a minute come every two hours. The large ones that come from 08:00 to 18:00 start at 20:00."""
    events = [note(0, "max_slots", value=32), note(10 * 86400, "tick")]
    for hour in range(0, 240, 2):
        now = hour * 3600
        start = now + (20 - hour % 24) * 3600 if 8 <= hour % 24 < 20 else now
        events += job(f"large{hour}", now, start, start + 60, slots=4) + job(f"small{hour}", now, now, now + 60)
    embedded.ingest(events)
    answer = what_if(embedded, POOL, max_slots=[64])
    assert column(answer, "mean") == [pytest.approx(42 * 3600 / 24, abs=0.01)] * 3
    assert "jobs that ask for 4 slots or more do not start for 14h of each day" in warnings(answer)


def test_large_jobs_that_all_start_at_one_time_of_day(embedded):
    events = [note(0, "max_slots", value=32), note(20 * 86400, "tick")]
    for day in range(19):
        for hour in (6, 12):
            now, start = day * 86400 + hour * 3600, day * 86400 + 20 * 3600
            events += job(f"large{now}", now, start, start + 60, slots=4) + job(f"small{now}", now, now, now + 60)
    embedded.ingest(events)
    assert column(what_if(embedded, POOL, max_slots=[64]), "mean") == [pytest.approx(22 * 3600 / 4, abs=0.01)] * 3


def test_the_limits_of_an_accounts_users_are_not_taken_for_its_own(embedded):
    """Two users of each account run two jobs each."""
    events = [note(0, "max_slots", value=20), note(HOURS * 3600, "tick")]
    for hour, user, number in itertools.product(range(HOURS), "abcd", range(8)):
        start, attrs = hour * 3600 + number // 2 * 600, {"user": user, "account": str(user in "ab")}
        events += job(f"{hour}.{user}.{number}", hour * 3600, start, start + 600, attrs=attrs)
    embedded.ingest(events)
    assert "each user may run 2 slots at once" in warnings(what_if(embedded, POOL, max_slots=[30]))


def test_several_cores_give_the_answer_of_one(embedded, monkeypatch):
    embedded.ingest(bursts())
    asked = {"max_slots": [3, 4, 8], "load": [0.5, 1.5]}
    alone = what_if(embedded, POOL, **asked)
    monkeypatch.setattr(forecast, "_JOBS_FOR_CORES", 0)
    monkeypatch.setattr(forks, "_AT_ONCE", 4)
    assert what_if(embedded, POOL, **asked) == alone
    monkeypatch.setattr(forks.Fork, "result", lambda _: None)
    assert what_if(embedded, POOL, **asked) == alone


@pytest.mark.parametrize(("held_s", "words"), [(200, "The replay fits badly"), (900, "nothing started")])
def test_waiting_beside_idle_slots_stays_and_is_named(embedded, held_s, words):
    dice, events = random.Random(1), [note(0, "max_slots", value=50)]
    for number in range(60):
        start = number * 1000 + dice.choice((0, 0, 0, held_s))
        events += job(f"j{number}", number * 1000, start, start + 50)
    embedded.ingest(events)
    answer = what_if(embedded, POOL, max_slots=[75])
    recorded, _, more = column(answer, "mean")
    assert more == recorded > 0
    assert words in warnings(answer)
    assert answer.sentence.endswith("but the replay fits this pool badly.") == ("badly" in words)
    assert "100% of the waiting was beside idle slots. More slots will not cure that part" in warnings(answer)


def test_boot_time_and_warm_workers(store):
    store.ingest(lone_jobs())
    quicker = what_if(store, POOL, boot_time_s=[10, 250])
    assert column(quicker, "mean") == pytest.approx([100, 100, 10, 250], rel=0.01)
    assert column(quicker, "slot_hours") == pytest.approx([40 * s / 3600 for s in (600, 600, 510, 750)], rel=0.01)
    warm = what_if(store, POOL, warm=[1, 3])
    assert column(warm, "mean")[2:] == [0, 0]
    assert column(warm, "slot_hours")[2:] == pytest.approx([40_000 / 3600, 120_000 / 3600], rel=0.01)
    assert what_if(store, POOL, target=Target("mean", 30)).sentence.startswith("No size of p meets")
    assert column(what_if(store, POOL, boot_time_s=[10], target=Target("mean", 30)), "max_slots")[-1] == 1


@pytest.mark.parametrize("slowed_s", [0, 200])
def test_boots_that_slow_down_in_a_larger_pool_are_named(embedded, slowed_s):
    events = [note(0, "max_slots", value=5)]
    for push in range(20):
        now, many = push * 1000, push % 2
        for number in range(4 if many else 1):
            ready, host = now + 100 + slowed_s * many, f"vm-{push}-{number}"
            events += job(f"j{push}-{number}", now, ready, ready + 300, host=host)
            for time, state in ((now, "requested"), (ready, "running"), (ready + 400, "stopped")):
                events.append(event(time, host, state, kind="worker", pool="p"))
    embedded.ingest(events)
    answer = what_if(embedded, POOL, max_slots=[7])
    assert answer.sentence.endswith("more workers boot more slowly.") == bool(slowed_s)


def test_a_target_gives_the_smallest_size(embedded):
    embedded.ingest(bursts())
    for target, size in ((Target("p90", 600), 4), (Target("p90", 599), 8), (Target("mean", 200), 6)):
        answer = what_if(embedded, POOL, target=target)
        assert column(answer, "max_slots") == [2, 2, size]
        assert f"is {size} slots" in answer.sentence


def test_more_load_waits_longer_until_it_never_clears(embedded):
    embedded.ingest(bursts(size=4, at_once=4))
    answer = what_if(embedded, POOL, load=[0.5, 1, 2, 4])
    less, same, more, _ = column(answer, "mean")[2:]
    assert less < same == 300 < more
    assert column(answer, "refused")[2:] == [None, None, None, "never_clears"]


def test_filters_choose_whose_waits_count(embedded):
    embedded.ingest(bursts(hours=30))
    assert column(what_if(embedded, Filters(pool="p", name="n7"), max_slots=[4]), "mean") == [1800, 1800, 600]


def test_a_cancelled_job_leaves_as_it_did(embedded):
    cancelled = [event(10, "gone", "queued", pool="p"), event(110, "gone", "killed")]
    embedded.ingest(bursts() + cancelled)
    answer = what_if(embedded, POOL, max_slots=[4, 9])
    assert column(answer, "mean") == pytest.approx([72100 / 81, 72100 / 81, 24100 / 81, 0], abs=0.01)


def test_only_covered_time_counts(embedded):
    stated = [note(hour * 3600, "covered", "*", attrs={"until": str(at((hour + 3) * 3600 - 1))}) for hour in (0, 5)]
    embedded.ingest(bursts() + stated + [note(HOURS * 3600, "covered", "*", attrs={"until": str(at(HOURS * 3600))})])
    answer = what_if(embedded, POOL, max_slots=[4])
    assert column(answer, "slot_hours") == pytest.approx([12, 12, 24], abs=0.01)
    assert column(answer, "mean") == [900, 900, 300]
    assert "Left out: 4h of 10h" in warnings(answer)


def test_the_answer_as_it_was_does_not_change_with_later_or_other_events(embedded):
    events = bursts()
    embedded.ingest(one for one in events if one.time <= at(5 * 3600 + 700))
    before = what_if(embedded, POOL, max_slots=[3], load=[1, 1.2], at=at(5 * 3600 + 700))
    embedded.ingest(events[::-1] + [one.model_copy(update={"system": "other"}) for one in lone_jobs()])
    assert what_if(embedded, Filters("ci", "p"), max_slots=[3], load=[1, 1.2], at=at(5 * 3600 + 700)) == before
    assert not before.refused


@pytest.mark.parametrize(
    ("events", "change", "code", "words"),
    [
        (bursts(hours=3), {"max_slots": [4]}, "too_little_history", "24 jobs"),
        (bursts(size=None), {"max_slots": [4]}, "unknown_size", "its size is unknown"),
        (bursts(size=1), {"max_slots": [4]}, "unknown_size", "jobs held up to 2 slots"),
        (bursts(size=8, slots=4), {"max_slots": [3]}, "jobs_too_large", "80 jobs would be larger than the pool"),
        (bursts(), {"max_slots": [1]}, "never_clears", "need 1.3 slots on average, of 1"),
        (bursts(size=8, slots=4), {"max_slots": [7]}, "never_clears", "behind by the period's end"),
        (bursts(), {"warm": [2]}, "not_autoscaled", "no workers being requested"),
    ],
)
def test_refusals_give_no_figure(embedded, events, change, code, words):
    embedded.ingest(events)
    answer = what_if(embedded, POOL, price=1, **change)
    assert answer.refused
    assert words in answer.sentence
    assert answer.table.rows[2]["refused"] == code
    assert [answer.table.rows[2][name] for name in FIGURES] == [None] * len(FIGURES)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(6))
def test_any_history_gets_an_answer_whose_range_holds_its_figure(embedded, seed):
    dice = random.Random(seed)
    events = lone_jobs() if seed % 2 else [note(0, "max_slots", value=9)]
    events += [note(dice.randrange(40_000), "max_slots", value=dice.choice((0, 6, 9, 12))) for _ in range(seed % 3)]
    for number in range(50):
        now = dice.randrange(400) * 100
        fields = {"slots": dice.choice((1, 1, 2, 5)), "needs": [f"r{dice.randrange(60)}"] * dice.randrange(2)}
        fields |= {"attempt": dice.choice((1, 1, 2)), "attrs": {"user": dice.choice("ab"), "priority": "nan"}}
        for state in (
            "blocked",
            "queued",
            "assigned",
            "running",
            "suspended",
            "queued",
            "running",
            "killing",
            "killed",
        ):
            if dice.random() < (0.95 if state == "killed" else 0.6):
                events.append(event(now := now + dice.choice((0, 0, 20)), f"r{number}", state, pool="p", **fields))
    events += [
        one for number in range(30) for one in job(f"k{number}", number * 999, number * 999 + 1, number * 999 + 9)
    ]
    embedded.ingest(events)
    for row in what_if(embedded, POOL, max_slots=[5, 20], load=[0.3, 2.5]).table.rows[2:]:
        assert row["refused"] or 0 <= row["mean_low"] <= row["mean"] <= row["mean_high"] < 1e6


def test_the_command(embedded, quick_cli):
    embedded.ingest(bursts())
    lines = quick_cli("what-if", "--pool", "p", "--max-slots", "4").stdout.splitlines()
    assert lines[0].startswith("With 4 slots the mean wait in p would be about 5m (")
    assert lines[-1].split()[:4] == ["4", "slots", "4", "5m"]
    done = quick_cli("what-if", "--pool", "p", "--max-slots", "1,4", "--price", "2", "--format", "json")
    assert [(row["mean"], row["cost"]) for row in json.loads(done.stdout)[2:]] == [(None, None), (300, 80)]
    assert "There is no forecast for p with 1 slot: the queue would never clear" in done.stderr
    assert "no pool 'q'" in quick_cli("what-if", "--pool", "q", status=1).stderr


@pytest.mark.slow
def test_python_and_http_give_the_commands_rows(embedded, quick_cli, home):
    embedded.ingest(bursts())
    rows = json.loads(quick_cli("what-if", "--pool", "p", "--max-slots", "1,4", "--format", "json").stdout)
    with ServeHere(home) as server:
        answer = server.get("/v1/what-if?pool=p&max_slots=1,4")
        assert server.get("/v1/what-if?pool=p&load=0").status_code == 400
    assert answer.json() == rows
    with connect() as store:
        asked = store.what_if(pool="p", max_slots=[1, 4])
    assert asked.rows == rows
    assert asked.summary == json.loads(answer.headers["Lifecycle-Notes"])[0]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("--max-slots 4", "name the pool to replay with --pool"),
        ("--pool p --max-slots 0", "--max-slots: '0' is not a whole number"),
        ("--pool p --max-slots 1,000", "write a thousand as 1000"),
        ("--pool p --load nan", "--load: 'nan' is not a factor"),
        ("--pool p --boot-time 9d", "longer than a day"),
        ("--pool p --target p95=5m", "not a target such as p90=5m"),
        ("--pool p --target p90=5m --max-slots 4", "--target finds the size"),
        ("--pool p --warm 1,2,3,4,5,6,7,8 --spare 1,2,3,4,5,6,7", "at most 50"),
        ("--pool p --since 1h --until 2h", "the period is empty"),
    ],
)
def test_wrong_usage(embedded, quick_cli, words, message):
    assert message in quick_cli("what-if", *words.split(), status=2).stderr
