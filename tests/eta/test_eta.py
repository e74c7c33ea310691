import csv
import io
import json
import random
import shlex

import numpy as np
import pyarrow.parquet
import pytest

from lifecycle._ask.eta import past
from lifecycle._ask.eta.neighbours import _kaplan_meier
from lifecycle._ask.eta_question import ask_eta
from lifecycle._base.filters import Filters
from tests.eta.pools import simulate
from tests.support import at, event
from tests.why.test_why import cap, job, worker

pytestmark = pytest.mark.slow

LATER = 100_000


def one_at_a_time(arrivals, prefix="old", **fields):
    """On one slot, and each for 100 s."""
    events, free_at = [], 0
    for number, second in enumerate(arrivals):
        start = max(second, free_at)
        events += job(f"{prefix}-{number}", second, start, free_at := start + 100, **fields)
    return events


def busy_history(**fields):
    return one_at_a_time(sorted(random.Random(1).sample(range(60_000), 500)), **fields)


def eta(store, id=None, *, second, pool="p", system="", attrs=None, **options):
    filters = Filters(system, "" if id else pool, attrs=attrs or {})
    return ask_eta(store, id, filters, options | {"at": at(second)})


def test_where_the_start_is_certain_the_forecast_is_near_it(store):
    store.ingest([*cap(0, 1), *busy_history(), *one_at_a_time([LATER] * 6, "new")])
    for second, ahead, left in ((1, 4, 499), (250, 2, 250), (470, 0, 30)):
        answer = eta(store, "new-5", second=LATER + second)
        assert (answer.waited, answer.ahead, answer.caveats) == (second, ahead, [])
        assert (answer.p50, answer.p90) == pytest.approx((left, left), abs=1)
        assert answer.checked > 10
        assert answer.covered > 0.85
    assert eta(store, second=LATER + 50).p50 == pytest.approx(550, abs=1)
    assert eta(store, second=LATER - 50).p90 == 0


def test_a_queue_unlike_any_before_is_worked_out_with_a_warning(embedded):
    embedded.ingest([*cap(0, 1), *one_at_a_time(range(0, 9000, 150)), *one_at_a_time([LATER] * 90, "new")])
    for id, second, left in ((None, 10, 8990), ("new-80", 1010, 6990)):
        answer = eta(embedded, id, second=LATER + second)
        assert answer.p50 == pytest.approx(left, rel=0.05)
        assert answer.p90 >= 1.5 * answer.p50
        assert "worked out from" in answer.caveats[0]


def test_having_waited_can_mean_a_longer_wait(embedded):
    """The pool has room. Four jobs in five start after 10 s, and the others after an hour."""
    waits = {n: 10 if n % 5 else 3600 for n in range(200)}
    events = [one for n, wait in waits.items() for one in job(f"j{n}", n * 4000, n * 4000 + wait, n * 4000 + wait + 5)]
    embedded.ingest([*cap(0, 9), *events, *job("mine", 900_000)])
    assert [eta(embedded, "mine", second=900_000 + waited).p50 for waited in (4, 600)] == [6, 3000]
    assert eta(embedded, "mine", second=904_000).refused == "passed_over"


def test_no_figure_and_the_reason(embedded):
    unsized = busy_history(pool="unsized")[:150]
    covers = [event(0, "*", kind="pool", note="covered", attrs={"until": at(5000).isoformat()}, system="part")]
    covers.append(event(9000, "*", kind="pool", note="covered", attrs={"until": at(LATER).isoformat()}, system="part"))
    embedded.ingest([
        *cap(0, 1), *busy_history(), *job("huge", LATER, slots=2), event(LATER, "held", "blocked", pool="p"),
        *job("late", LATER, deadline=at(LATER + 1)), *job("gone", LATER), event(LATER + 1, "gone", "killed"),
        *one_at_a_time(range(19), "few", pool="young"), *unsized,
        *covers, *one_at_a_time(range(0, 10_000, 300), "part", pool="gap", system="part"),
    ])  # fmt: skip
    answers = {
        "too_large": (eta(embedded, "huge", second=LATER + 5), "larger than the pool, which has 1"),
        "blocked": (eta(embedded, "held", second=LATER + 5), "blocked"),
        "started": (eta(embedded, "old-1", second=LATER + 5), "already started"),
        "expired": (eta(embedded, "late", second=LATER + 5), "deadline"),
        "left": (eta(embedded, "gone", second=LATER + 5), "killed"),
        "too_little_history": (eta(embedded, pool="young", second=LATER), "too little history"),
        "unknown_size": (eta(embedded, pool="unsized", slots=2, second=LATER), "size is unknown"),
        "not_covered": (eta(embedded, pool="gap", second=7000), "queue is unknown"),
    }
    for refused, (answer, words) in answers.items():
        assert (answer.refused, answer.p50, answer.p90) == (refused, None, None)
        assert words in answer.basis
    assert eta(embedded, pool="unsized", second=LATER).p90 == 0
    # 34 jobs have started, but 13 of them came in the gap, and it takes 20.
    assert eta(embedded, pool="gap", second=9500).refused == "too_little_history"
    assert eta(embedded, pool="gap", second=LATER).refused is None


def test_the_figures_count_from_now_or_from_the_end_of_the_records(embedded):
    polled = event(0, "*", kind="pool", note="covered", attrs={"until": at(LATER + 10).isoformat()})
    mine = job("mine", LATER + 1, pool="q", attrs={"waits_in": "q,p"})
    embedded.ingest([polled, *cap(0, 1), *busy_history()[:300], *job("running", LATER, LATER), *mine])
    watched, ended = (ask_eta(embedded, "mine", Filters(), {}, at(LATER + second)) for second in (40, 9000))
    assert (watched.pool, watched.at, watched.p50) == ("p", at(LATER + 40), pytest.approx(60, abs=1))
    assert watched.caveats == ["It also waits for q, where it may start sooner."]
    assert (ended.at, ended.p50) == (at(LATER + 10), pytest.approx(90, abs=1))
    assert "The records of ci end at" in ended.caveats[0]


def test_waits_that_have_not_ended_count_as_at_least_so_long():
    seconds = np.arange(1.0, 20.0)
    assert _kaplan_meier(seconds, seconds > 0)[:2] == (10, 18)
    p50, p90, open_ended = _kaplan_meier(seconds, seconds <= 10)
    assert (p50, open_ended) == (10, True)
    assert p90 > 19


def test_the_future_changes_no_forecast_and_the_backtest_scores_those_that_users_get(embedded, monkeypatch):
    monkeypatch.setattr(past, "WAITS", 150)
    events = simulate(2, 90, size=30, boot_s=120, per_user=12, system="whole")
    embedded.ingest(events)
    listed = ask_eta(embedded, None, Filters("whole", "p"), {"backtest": True, "list": True}).rows
    long_waits = [row for row in listed if row["waited"] > 100]
    for row, waited in ((long_waits[len(long_waits) // 2], 90), (long_waits[-1], 0)):
        cut, second = f"cut-{waited}", (row["queued_at"] - at(0)).total_seconds() + waited
        embedded.ingest(one.model_copy(update={"system": cut}) for one in events if one.time <= at(second))
        with_future, without = (eta(embedded, row["id"], system=one, second=second) for one in ("whole", cut))
        assert with_future.p90 > 0
        assert vars(with_future) == vars(without) | {"system": "whole"}
    assert (without.p50, without.p90) == (row["p50"], row["p90"])


def pinball(waited, forecast, share):
    return np.mean([share * (w - f) if w > f else (1 - share) * (f - w) for w, f in zip(waited, forecast, strict=True)])


def test_the_backtest_of_an_autoscaled_pool(embedded, quick_cli):
    events = simulate(3, 250, size=50, boot_s=180)
    embedded.ingest([*events, *job("abandoned", 50_000), event(50_001, "abandoned", "killed")])
    times = {(one.id, one.state): (one.time - at(0)).total_seconds() for one in events if one.kind == "job"}
    starts = sorted(
        (time, times[id, "queued"], len(id), id) for (id, state), time in times.items() if state == "running"
    )
    scored = {id: (came, start - came) for start, came, _, id in starts if came >= 30_000}
    waited = [wait for _, wait in scored.values()]
    baseline = [
        np.quantile([start - came for start, came, *_ in starts if start < now][-500:], [0.5, 0.9])
        for now, _ in scored.values()
    ]

    words = "eta", "--backtest", "--pool", "p", "--since", at(30_000).isoformat(), "--format", "json"
    done, listed = quick_cli(*words), {row["id"]: row for row in json.loads(quick_cli(*words, "--list").stdout)}
    assert [listed[id]["waited"] for id in scored] == waited
    ours, theirs = json.loads(done.stdout)
    for row, figures in ((ours, [(listed[id]["p50"], listed[id]["p90"]) for id in scored]), (theirs, baseline)):
        p50, p90 = np.array(figures).T
        assert (row["jobs"], row["covered"]) == (len(scored), pytest.approx(np.mean(waited <= p90)))
        assert (row["loss_p50"], row["loss_p90"]) == pytest.approx(
            (pinball(waited, p50, 0.5), pinball(waited, p90, 0.9))
        )
    assert ours["covered"] > 0.85
    assert ours["loss_p90"] < 0.55 * theirs["loss_p90"]
    assert "1 job that had not started" in done.stderr


def test_the_second_half_of_kth(shared_data, quick_cli):
    quick_cli("import", "swf", shared_data / "swf/KTH-SP2-1996-2.1-cln.swf")
    ours, baseline = json.loads(
        quick_cli("eta", "--backtest", "--since", "1997-03-24T14:54", "--format", "json").stdout
    )
    assert (ours["jobs"], round(baseline["loss_p50"]), round(baseline["loss_p90"])) == (14_238, 4784, 6684)
    assert 0.87 <= ours["covered"] <= 0.93
    assert ours["loss_p50"] <= 0.85 * baseline["loss_p50"]
    assert ours["loss_p90"] <= 0.55 * baseline["loss_p90"]


def test_older_history_is_not_read(embedded, monkeypatch):
    monkeypatch.setattr(past, "WAITS", 500)
    day, counter = 86400, "SELECT sum(value) FROM system.events WHERE event = 'SelectedRows'"

    def asked(first_day, last_day):
        embedded.ingest(one_at_a_time(range(first_day * day, last_day * day, 200), f"from-{first_day}"))
        embedded.raw("OPTIMIZE TABLE _attempts_by_day FINAL")
        before = embedded.value(counter)
        return eta(embedded, second=20 * day), embedded.value(counter) - before

    (short, short_rows), (long, long_rows) = asked(16, 20), asked(0, 16)
    assert short == long
    assert long_rows < 1.5 * short_rows


def test_the_command(embedded, quick_cli):
    assert "no events yet" in quick_cli("eta", "--pool", "p", status=1).stderr
    assert "nothing to score" in quick_cli("eta", "--backtest").stderr
    embedded.ingest([*cap(0, 1), *busy_history(), *one_at_a_time([LATER] * 3, "new")])
    then = "--at", at(LATER + 50).isoformat()
    answer = json.loads(quick_cli("eta", "new-2", *then, "--format", "json").stdout)
    assert (answer["p50"], answer["ahead"]) == (pytest.approx(150, abs=1), 1)
    assert "job new-2 starts in the pool p within 2m 30s" in answer["summary"]
    [row] = csv.DictReader(io.StringIO(quick_cli("eta", "new-2", *then, "--format", "csv").stdout))
    assert float(row["p90"]) == answer["p90"]
    file = quick_cli("eta", "new-2", *then, "--format", "parquet").stdout_bytes
    assert pyarrow.parquet.read_table(io.BytesIO(file))["p90"].to_pylist() == [answer["p90"]]
    assert json.loads(quick_cli("why", "new-2", *then, "--format", "json").stdout)["eta"] == answer
    for command in ("eta", "why"):
        assert answer["summary"] in quick_cli(command, "new-2", *then).stdout
    assert "does not use usr" in quick_cli("eta", "--pool", "p", "--attr", "usr=ann", *then).stderr
    for wrong, named in {
        "": "--pool",
        "new-2 --slots 2": "--slots",
        "--pool p --list": "--list",
        "--pool p --slots 0": "--slots",
        "--pool p --attr time_limit_s=2h": "seconds",
        "--backtest --since 1d --until 2d": "empty",
    }.items():
        assert named in quick_cli("eta", *wrong.split(), status=2).stderr


def test_why_gives_a_what_if_that_runs(embedded, quick_cli):
    pool = "-it's $(a) `b`"
    embedded.ingest([
        *cap(0, 1, pool), *one_at_a_time(range(0, 4000, 80), pool=pool),
        *cap(0, 9, "cold"), *job("cold", 100, 700, 800, pool="cold"),
        *worker("w", pool="cold", requested=400, running=700),
        *(one for id in "abcde" for one in worker(id, pool="cold", running=900, stopped=950)),
        *cap(0, 9, "idle"), *job("idle", 100, 700, 800, pool="idle"),
    ])  # fmt: skip

    def commands(id):
        return json.loads(quick_cli("why", id, "--format", "json").stdout)["what_if"]

    [command] = commands("old-49")
    assert command in quick_cli("why", "old-49").stdout
    rows = json.loads(quick_cli(*shlex.split(command)[1:], "--format", "json").stdout)
    assert (rows[-1]["max_slots"], rows[-1]["mean"] < rows[0]["mean"]) == (2, True)
    assert [command.split()[-2:] for command in commands("cold")] == [["--boot-time", "150s"], ["--warm", "1"]]
    whole = json.loads(quick_cli("why", "--pool", "cold", "--format", "json").stdout)["what_if"]
    assert whole[-1].split()[-2:] == ["--warm", "3,6"]
    assert commands("idle") == []
