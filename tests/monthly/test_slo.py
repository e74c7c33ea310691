"""The report `slo`, and `check --slo`."""

import pytest

from lifecycle._ask.check import Promise, Thresholds, run_checks
from lifecycle._ask.reports import Filters
from tests.reports.helpers import ask, life, pick
from tests.reports.test_coverage import caveats, stated
from tests.support import at, event

HOUR = 3600
# Each history, and whether it has met a promise of 300 s, missed it, or still waits. The records end at 1000.
CASES = {
    "just in time": ([(0, "queued"), (300, "assigned"), (900, "running")], (1, 0, 0)),
    "late": ([(0, "queued"), (301, "running")], (0, 1, 0)),
    "blocked for long": ([(0, "blocked"), (800, "queued"), (810, "running")], (1, 0, 0)),
    "never queued": ([(0, "blocked"), (800, "running")], (1, 0, 0)),
    "queued twice": ([(0, "queued"), (200, "blocked"), (500, "queued"), (700, "running")], (0, 1, 0)),
    "sent back later": ([(0, "queued"), (10, "running"), (20, "queued")], (1, 0, 0)),
    "left late": ([(0, "queued"), (400, "killing"), (410, "killed")], (0, 1, 0)),
    "waits too long": ([(0, "queued")], (0, 1, 0)),
    "may yet start": ([(900, "queued")], (0, 0, 2)),
    "left early": ([(0, "queued"), (100, "killing"), (900, "killed")], None),
    "wait not seen": ([(0, "running")], None),
}


def test_which_jobs_meet_and_miss(store):
    store.ingest(
        [stated(0, 1000), *(one for name, (changes, _) in CASES.items() for one in life(name, *changes, name=name))]
    )
    store.ingest(life("expired early", (0, "queued"), name="expired early", deadline=at(200)))
    store.ingest(life("expires later", (900, "queued"), name="may yet start", deadline=at(2000)))
    table = ask(store, "slo", by=["name"])
    found = {name: tuple(counts) for name, *counts in pick(table, "name", "met", "missed", "waiting")}
    assert found == {name: counts for name, (_, counts) in CASES.items() if counts}
    assert "1 attempt whose wait was not seen" in caveats(table)
    assert pick(ask(store, "slo", target=0.2), "jobs", "met", "share", "budget_left") == [(8, 4, 0.5, 0.375)]
    assert pick(ask(store, "slo", target=0.9, within_s=301), "met", "budget_left") == [(5, -2.75)]
    assert pick(ask(store, "slo", target=1), "budget_left") == [(None,)]
    assert pick(ask(store, "slo", every_s=600), "time", "jobs", "share") == [(at(0), 8, 0.5), (at(600), 0, None)]
    assert pick(ask(store, "slo", at=at(250)), "met", "missed") == [(1, 0)]


def test_a_job_that_waits_for_several_pools_counts_once(embedded):
    either = {"pool": "a", "attrs": {"waits_in": "a,b"}}
    started = [*life("started", (0, "queued"), **either), event(10, "started", "running", pool="b")]
    embedded.ingest([*life("waits", (0, "queued"), **either), *started])
    assert pick(ask(embedded, "slo"), "pool", "met", "missed") == [("a", 0, 1), ("b", 1, 0)]
    assert pick(ask(embedded, "slo", by=["pool"]), "pool", "met", "missed") == [("a", 0, 1), ("b", 1, 0)]
    assert pick(ask(embedded, "slo", merge_pools=True), "met", "missed") == [(1, 1)]
    assert pick(ask(embedded, "slo", Filters(pool="a")), "pool", "met", "missed") == [("a", 0, 1)]
    assert pick(ask(embedded, "slo", Filters(pool="b"), by=["pool"]), "pool", "met", "missed") == [("b", 1, 1)]


def test_check_trips_while_a_budget_burns(store):
    def pool(name, is_late):
        """A job every five minutes for a day."""
        return [
            one
            for queued in range(-24 * HOUR, -900, 300)
            for one in life(
                f"{name}{queued}", (queued, "queued"), (queued + 10 + 600 * is_late(queued), "running"), pool=name
            )
        ]

    store.ingest(
        [
            *pool("sound", lambda queued: queued % (12 * HOUR) == 11.5 * HOUR),
            *pool("fast", lambda queued: queued > -2400),
            *pool("slow", lambda queued: queued % HOUR == 0),
            *pool("recovered", lambda queued: queued < -12 * HOUR),
            *(event(-400, f"stalled{number}", "queued", pool="stalled") for number in range(3)),
        ]
    )

    def tripped(promise, **options):
        found = run_checks(store, Thresholds(slo=(Promise.parse(promise),)), checks=["slo"], now=at(0), **options)
        return {finding.pool: finding.problem.partition(" missed")[0] for finding in found}

    assert tripped("5m:95%") == {
        "fast": "4 of 9 jobs in the last 1h",
        "slow": "24 of 285 jobs in the last 1d",
        "stalled": "3 of 3 jobs in the last 1h",
    }
    assert list(tripped("5m:0.95", pool="slow")) == ["slow"]
    assert tripped("15m:0.95") == {}
    assert "recovered" in tripped("5m:0.95", at=at(-12 * HOUR))


@pytest.mark.slow
def test_the_commands(embedded, quick_cli):
    embedded.ingest([stated(0, HOUR), *life("late", (0, "queued"), (400, "running"), pool="p")])
    told = quick_cli("check", "--only", "slo", "--slo", "5m:0.95", status=1).stdout.splitlines()
    assert told[0].startswith("slo in ci pool p: 1 of 1 job in the last 1d missed")
    assert "-1900" in quick_cli(*told[1].split()[1:]).stdout.replace(",", "")
    for words, said in {
        "check --only slo": "needs a promise",
        "check --slo 5m": "such as 5m:0.95",
        "check --slo soon:0.9": "not a duration",
        "report slo --target 95": "such as 0.95 or 95%",
        "report slo --target nan": "such as 0.95 or 95%",
    }.items():
        assert said in quick_cli(*words.split(), status=2).stderr
