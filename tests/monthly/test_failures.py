import math

import pytest

from lifecycle._ask.reports import Filters
from lifecycle._ask.reports.suspects import Evidence, _chance
from tests.monthly.hosts import BAD_HOST, Fleet, suspects
from tests.monthly.test_usage import between, job
from tests.reports.helpers import ask, life, pick
from tests.reports.test_coverage import caveats
from tests.support import at, event

HOUR = 3600


def tries(name, *outcomes, commit=None, start=0, **fields):
    """An hour each, one after another: the attempts of one job, or with a commit, jobs of their own."""
    return [
        one
        for number, outcome in enumerate(outcomes)
        for one in job(
            f"{name}-{commit}-{number}" if commit else name,
            *(start + number * HOUR, start + number * HOUR, start + (number + 1) * HOUR, outcome),
            **{"name": name} | ({"attrs": {"commit": commit}} if commit else {"attempt": number + 1}) | fields,
        )
    ]


def test_what_counts_and_what_is_flaky(store):
    store.ingest(
        [
            *tries("retried", "failure", "timeout", "success", slots=4),
            *tries("rerun", "error", "success", commit="a"),
            *tries("rerun", "failure", "success", commit="b"),
            *tries("mended", "failure", commit="a"),
            *tries("mended", "success", commit="b", start=HOUR),
            *tries("broke later", "success", "failure", commit="a"),
            *tries("stopped", "cancellation", "skip", "success", None),
            *job("once", 0, 0, HOUR, "failure", name="commit stated once", attrs={"commit": "a"}),
            *job("once", HOUR, HOUR, 2 * HOUR, attempt=2),
            *job("n150", 0, 0, 1800, "failure", name="matrix", attrs={"commit": "a"}),
            *job("n300", 0, 0, HOUR, name="matrix", attrs={"commit": "a"}),
            *life("open", (0, "running"), name="open"),
        ]
    )
    table = ask(store, "failures")
    assert table.columns == ["system", "name", "attempts", "failed", "rate", "flaky", "lost_hours"]
    assert pick(table, *table.columns[1:]) == [
        ("retried", 3, 2, 2 / 3, 1, 8),
        ("rerun", 4, 2, 0.5, 2, 2),
        ("broke later", 2, 1, 0.5, 0, 1),
        ("commit stated once", 2, 1, 0.5, 1, 1),
        ("mended", 2, 1, 0.5, 0, 1),
        ("matrix", 2, 1, 0.5, 0, 0.5),
        ("stopped", 1, 0, 0, 0, 0),
    ]
    assert "1 attempt that ended with no outcome" in caveats(table)


def test_a_pass_counts_wherever_it_ran_but_not_before_it_happened(embedded):
    embedded.ingest(
        [*job("j", 0, 0, 10, "failure", host="a"), *job("j", HOUR, HOUR, 2 * HOUR, host="b", pool="q", attempt=2)]
    )
    assert pick(ask(embedded, "failures", between(0, 60, pool="p"), host=["a"]), "attempts", "flaky") == [(1, 1)]
    assert pick(ask(embedded, "failures", by=["host"]), "host", "flaky") == [("a", 1), ("b", 0)]
    assert pick(ask(embedded, "failures", at=at(1.5 * HOUR)), "attempts", "flaky") == [(1, 0)]


def test_a_bad_host_is_named_and_not_one_that_gets_the_hard_jobs(store):
    def runs(host, name, jobs, failed, pool="p"):
        outcomes = ["failure"] * failed + ["success"] * (jobs - failed)
        fields = {"host": host, "name": name, "pool": pool}
        return [event(0, f"{host}-{name}-{n}", "completed", outcome=end, **fields) for n, end in enumerate(outcomes)]

    store.ingest(
        [
            *(one for host in "abc" for one in runs(host, "easy", 40, 2) + runs(host, "hard", 10, 6)),
            *runs("bad", "easy", 40, 16),
            *runs("burdened", "hard", 50, 30),
            *runs("alone", "own", 50, 40),
            *(one for host in ("win1", "win2") for one in runs(host, "easy", 30, 15, "windows")),
            *runs(None, "easy", 30, 30),
        ]
    )
    table = ask(store, "failures", by=["host"])
    rows = {host: rest for host, *rest in pick(table, "host", "failed", "expected", "suspect")}
    assert [host for host in rows if rows[host][2]] == ["bad"] == [table.rows[0]["host"]]
    assert [rows[host][:2] for host in ("bad", "burdened", "alone", "")] == [[16, 2], [30, 30], [40, 40], [30, None]]
    assert "No other host ran most of the jobs of alone" in table.notes[1]
    assert pick(ask(store, "failures", by=["host"], host=["bad"]), "expected", "suspect") == [(2, True)]
    assert pick(ask(store, "failures", Filters(pool="p"), by=["name", "host"]), "name", "host", "suspect")[0] == (
        "easy",
        "bad",
        True,
    )


def test_a_host_that_fails_each_of_a_few_mixed_jobs_stands_out():
    rates = [0.4, *[0.02] * 9]
    variances = [rate * (1 - rate) for rate in rates]
    skew = sum(variance * (1 - 2 * rate) for variance, rate in zip(variances, rates, strict=True))
    assert math.prod(rates) <= _chance(Evidence(10, 10, 10 - sum(rates), sum(variances), skew)) < 1e-9


@pytest.mark.parametrize(
    ("jobs", "failures", "own", "failed"),
    [(10_000, 100, 100, 7), (10_000, 10, 10, 2), (200, 35, 100, 29), (1000, 800, 50, 49), (5000, 500, 10, 8)],
)
def test_the_chance_is_near_that_of_the_exact_test(jobs, failures, own, failed):
    rate, part = failures / jobs, own / jobs
    variance = own * rate * (1 - rate) * (jobs - own) / (jobs - 1)
    chance = _chance(
        Evidence(
            own, failed, failed - own * rate, variance, variance * (1 - 2 * rate) * (1 - 2 * part) * jobs / (jobs - 2)
        )
    )
    ways = sum(math.comb(failures, k) * math.comb(jobs - failures, own - k) for k in range(failed, own + 1))
    assert chance == pytest.approx(ways / math.comb(jobs, own), rel=0.5)


@pytest.mark.slow
def test_simulated_fleets_of_hundreds_of_hosts(embedded):
    assert suspects(embedded, Fleet(300, 100, 0.3), range(2)) == [{BAD_HOST}] * 2
    assert suspects(embedded, Fleet(300, 100, burst=4), range(2)) == [set()] * 2
