import json
import random

import pytest

from lifecycle._ask.lost import close_lost, find_lost
from lifecycle._base.settings import load_settings
from lifecycle.fold import fold
from tests.support import at, event, tables
from tests.why.test_why import HOSTILE, job, worker


def close(store, now_s=10_000, **options):
    lost = find_lost(store, 1000, now=at(now_s), **options)
    close_lost(load_settings(), lost)
    return lost


def ends(store):
    rows = store.query("SELECT id, end_time, outcome, has(flags, 'lost') AS lost FROM attempts").rows
    return {row["id"]: (row["end_time"], row["outcome"], bool(row["lost"])) for row in rows}


@pytest.mark.slow
def test_it_lists_first_and_closes_only_with_yes(store, quick_cli):
    store.ingest([*job(HOSTILE, 0, 5), *job("done", 0, 5, 9), *job("other", 0, system="other")])
    before = tables(store)
    flags = ("close-lost", "--older-than", "1d", "--system", "ci")
    listed = quick_cli(*flags, "--format", "json")
    assert [(row["id"], row["stage"], row["last_seen"]) for row in json.loads(listed.stdout)] == [
        (HOSTILE, "running", "2026-03-02T00:00:05Z")
    ]
    assert "Add --yes to close 1 attempt" in listed.stderr
    assert tables(store) == before

    assert "Closed 1 attempt" in quick_cli(*flags, "--yes").stderr
    assert ends(store) == {HOSTILE: (at(5), "", True), "done": (at(9), "", False), "other": (None, "", False)}
    assert "nothing to close" in quick_cli(*flags, "--yes").stderr
    assert "no system 'cj'" in quick_cli("close-lost", "--older-than", "1d", "--system", "cj", status=1).stderr
    assert "--older-than" in quick_cli("close-lost", "--yes", status=2).stderr


def test_any_sign_of_life_counts(store):
    store.ingest([
        *job("beating", 0, 5), event(9500, "beating", note="heartbeat"),
        *job("polled", 0, 5), event(9500, "polled", "running"),
        *job("noted", 0, 5), event(700, "noted", note="heartbeat"),
        *worker("working", running=0), *job("a", 9400, 9500, 9600, host="working"),
        *worker("retired", running=0), *job("b", 0, 100, 200, host="retired", outcome="success"),
        event(0, "nic", "running", kind="resource"), event(3, "pass", "running", kind="loop"),
    ])  # fmt: skip
    assert [(end.id, end.time) for end in close(store).ends] == [
        ("pass", at(3)),
        ("retired", at(200)),
        ("noted", at(700)),
    ]
    assert [end.id for end in close(store, kind="resource").ends] == ["nic"]
    assert {id for id, (end, _, _) in ends(store).items() if end is None} == {"beating", "polled", "working"}


def test_later_news_wins(store):
    news = {
        "exact-earlier": event(50, "exact-earlier", "completed", outcome="success"),
        "exact-later": event(900, "exact-later", "killed"),
        "polled-then": event(100, "polled-then", "killed", approximate=True),
        "polled-later": event(900, "polled-later", "completed", outcome="failure", approximate=True),
        "alive": event(900, "alive", "running"),
    }
    store.ingest(one for id in news for one in [*job(id, 0, 5), event(100, id, note="heartbeat")])
    assert len(close(store).ends) == len(news)
    store.ingest(news.values())
    assert ends(store) == {
        "exact-earlier": (at(50), "success", False),
        "exact-later": (at(900), "cancellation", False),
        "polled-then": (at(100), "cancellation", False),
        "polled-later": (at(900), "failure", False),
        "alive": (None, "", False),
    }
    assert [end.time for end in close(store).ends] == [at(900)]


def test_it_closes_every_muddled_history_and_keeps_its_stages(store):
    rng = random.Random(7)
    states = ["blocked", "queued", "assigned", "running", "suspended", "finishing", "killing", None, "completed"]
    histories = {}
    for id in map(str, range(300)):
        chosen = ["queued", *rng.choices(states, k=5)]
        histories[id] = [
            event(
                rng.randrange(0, 150, 10), id, state, note="n", approximate=state == "completed" or rng.random() < 0.2
            )
            for state in chosen
        ]
    store.ingest(one for events in histories.values() for one in events)
    before = {id: attempt for id, events in histories.items() if (attempt := fold(events)[0]).end_time is None}
    assert sum("clock_skew" in attempt.flags for attempt in before.values()) > 50

    assert {end.id for end in close(store).ends} == set(before)
    for (_, _, id), events in store.histories(("ci", "job", id) for id in before):
        [after] = fold(events)
        assert (after.end_time, "lost" in after.flags) == (max(one.time for one in histories[id]), True)
        assert [(one.stage, one.start_time) for one in after.stages] == [
            (one.stage, one.start_time) for one in before[id].stages
        ]


def test_it_closes_workers_that_came_back_however_muddled(embedded):
    rng = random.Random(7)
    histories = {"again": [*worker("again", running=0, stopped=100), *worker("again", running=500)]}
    for id in map(str, range(300)):
        states = rng.choices(["requested", "running", "stopping", "stopped"], k=6)
        histories[id] = [
            event(rng.randrange(0, 300, 20), id, state, kind="worker", approximate=rng.random() < 0.2)
            for state in states
        ]
    embedded.ingest(one for events in histories.values() for one in events)
    still_open = {id for id, (end, _, _) in ends(embedded).items() if end is None}
    assert len(still_open) > 100

    assert {end.id for end in close(embedded).ends} == still_open
    after = ends(embedded)
    assert after["again"] == (at(500), "", True)
    assert {id for id, (_, _, lost) in after.items() if lost} == still_open
