"""Each case is a system of its own in one store, so that one report answers for all."""

import math
import random

import pytest

from lifecycle._ask.reports import Filters, run_report
from lifecycle._base.message import Caveat
from lifecycle._base.settings import load_settings
from lifecycle._store import open_store
from tests.regressions.fleets import fleet
from tests.regressions.rates import NOW, judge
from tests.reports.helpers import life, note, pick, worker
from tests.support import at, event

pytestmark = pytest.mark.slow

HOUR, DAY = 3600, 86400
NAMES = ("build", "docs", "lint", "pack", "unit")


def pushes(system, change, days=21, names=("build",), every_h=3):
    """A push every few hours, whose jobs wait 1m and run 10m, give or take 5%. `change(day, name)` alters that."""
    dice = random.Random(system)
    for push, start in enumerate(range(0, days * DAY, every_h * HOUR)):
        for name in names:
            job = {"wait": 60, "steps": {"": 600}, "times": 1, "outcome": "success", "host": "h", "pool": "p"}
            job |= {"name": name, "group_id": f"g{push}", "attrs": {"commit": f"c{push}"}}
            job |= change(start / DAY, name) or {}
            time, changes = start + job.pop("wait") * dice.lognormvariate(0, 0.05), [(start, "queued")]
            times, outcome = job.pop("times"), job.pop("outcome")
            for step, length in job.pop("steps").items():
                changes.append((time, "running", step or None))
                time += length * times * dice.lognormvariate(0, 0.05)
            yield from life(f"{push}.{name}", *changes, system=system, **job)
            yield event(time, f"{push}.{name}", "completed", system=system, outcome=outcome)


def slower(*only, since=12, until=math.inf, **change):
    change = change or {"times": 1.5}
    return lambda day, name: change if since <= day < until and (not only or name in only) else None


def covered(system, since_day, until_day, word="covered"):
    return note(since_day * DAY, "*", word, system=system, attrs={"until": at(until_day * DAY).isoformat()})


def one_step(day, name):
    return {"steps": {"fetch": 200 if day >= 12 else 60, f"do-{name}": 500}}


NO_FINDING = {
    "steady": lambda day, name: None,
    "faster": slower(times=0.5),
    "slight": slower(times=1.08),
    "mended": slower(since=8, until=14),
    "mended yesterday": slower(since=12, until=19.5),
    "after a lull": slower(since=8, until=12, times=0.5),
    "by hour": lambda day, name: {"times": 2 if day % 1 >= 0.5 else 1},
    "by weekday": lambda day, name: {"times": 2 if day % 7 >= 4 else 1},
    "fewer early failures": lambda day, name: (
        {"times": 0.1, "outcome": "failure"} if day < 12 and day * 8 % 3 else None
    ),
    "larger jobs": lambda day, name: {"slots": 8, "times": 2} if (day >= 12) == bool(day * 8 % 5) else None,
    "only larger jobs": slower(slots=8, times=2),
    "other jobs": slower(name="nightly", times=3),
    "another workflow": slower(attrs={"workflow": "release"}, times=3),
    "slower hosts": lambda day, name: {"host": "old", "times": 2} if (day >= 12) == bool(day * 8 % 5) else None,
    "no names": lambda day, name: {"name": None, "times": 1 + (day >= 12)},
    "backlog": slower(since=15, until=18, wait=7200),
    "backlog at the end": slower(since=18, wait=7200),
    "since yesterday": slower(since=19.5, times=2),
}


def history():
    for system, change in NO_FINDING.items():
        yield from pushes(system, change)
    yield from pushes("one", slower("build", times=2), names=NAMES)
    for day, pool, reason in ((5, "p", "earlier"), (11.9, "p", "new compiler"), (12, "q", "elsewhere")):
        yield note(day * DAY, pool, "change", reason=reason, system="one")
    yield from pushes("others faster", slower(*NAMES[1:], times=0.5), names=NAMES)
    yield from pushes("all", slower(), names=NAMES)
    yield from pushes("step", one_step, names=NAMES)
    yield from pushes(
        "two",
        lambda day, name: {
            "times": {"build": 2, "lint": 1.4}.get(name, 1) ** (day >= 12) * (1.7 if name == "unit" and day >= 6 else 1)
        },
        names=(*NAMES, "a", "b", "c"),
    )
    yield from pushes("twice", lambda day, name: {"times": 1.5 ** (day // 10)}, days=30)
    yield from pushes("creep", lambda day, name: {"times": 1 + max(day - 10, 0) / 18}, days=28, names=("build",))
    yield from pushes("new hosts", lambda day, name: {"host": f"vm-{day // 1}", "times": 1.5 if day >= 12 else 1})
    yield from pushes("nightly", slower(), days=28, every_h=24)
    yield from pushes("waits", slower(wait=900))
    yield from pushes("load", slower(wait=900, slots=None))
    yield from (one for one in pushes("load", slower(wait=900), names=("more",)) if one.time >= at(12 * DAY))
    yield from pushes("gap", slower(times=2))
    yield from (covered("gap", 0, 14), covered("gap", 17, 22))
    yield from pushes("sample", slower())
    yield covered("sample", 0, 22, "partial")
    yield from pushes("short", slower(since=2, times=3), days=4)
    for number, start in enumerate(range(0, 21 * DAY, 3 * HOUR)):
        boot = (200 if start < 12 * DAY else 400) + number % 7
        yield from worker(f"w{number}", (start, "requested"), (start + boot, "running"), system="boots", pool="p")


@pytest.fixture(scope="module")
def cases(tmp_path_factory):
    with open_store(load_settings(home=tmp_path_factory.mktemp("cases"), clickhouse="", kafka="")) as store:
        store.ingest(history())
        yield store


@pytest.fixture(scope="module")
def answer(cases):
    return run_report(cases, "regressions", now=NOW)


@pytest.fixture
def found(answer):
    def rows(system, *columns):
        chosen = [row | {"day": (row["since"] - at(0)).days} for row in answer.rows if row["system"] == system]
        return [tuple(row[column] for column in columns) for row in chosen] if columns else chosen

    return rows


def about(value):
    return pytest.approx(value, rel=0.1)


@pytest.mark.parametrize("system", [*NO_FINDING, "load", "short", "others faster"])
def test_no_regression(found, system):
    assert found(system) == []


def test_a_job_that_doubled_is_one_finding_with_its_commit_note_and_effect(found):
    (row,) = found("one")
    assert (row["name"], row["pool"], row["stage"], row["step"], row["kind"]) == ("build", "p", "running", "", "job")
    assert row["since_low"] < at(12 * DAY) < row["since"] == row["since_high"] < at(12 * DAY + 100)
    assert (row["p50_before"], row["p50_after"], row["slowdown"]) == (about(600), about(1200), about(1))
    assert (row["count_before"], row["count_after"], row["hours_per_day"]) == (96, 72, about(8 * 600 / HOUR))
    assert (row["commit"], row["change"], row["also"][:8]) == ("c96", "new compiler", "groups +")


def test_what_slows_every_job_is_one_finding(found):
    assert found("all", "name", "pool", "step", "day", "hours_per_day") == [("", "p", "", 12, about(40 * 300 / HOUR))]
    assert found("step", "name", "step", "day", "p50_after") == [("", "fetch", 12, about(200))]


def test_the_costliest_is_first_and_those_that_began_together_share_a_cause(found, answer):
    assert found("two", "name", "day") == [("build", 12), ("unit", 6), ("lint", 12)]
    (build,), (unit,), (lint,) = found("two", "cause")
    assert build == lint != unit
    costs = [row["hours_per_day"] for row in answer.rows if row["system"] != "sample"]
    assert costs == sorted(costs, reverse=True)


def test_other_shapes_of_slowdown(found):
    assert sorted(found("twice", "day", "slowdown")) == [(10, about(0.5)), (20, about(0.5))]
    assert found("new hosts", "day", "slowdown") == [(12, about(0.5))]
    assert found("nightly", "day") == [(12,)]
    assert found("creep")
    assert found("waits", "name", "stage", "day", "p50_after") == [("", "queued", 12, about(900))]
    assert found("boots", "kind", "stage", "day", "p50_after") == [("worker", "booting", 12, about(400))]


def test_the_cost_is_of_covered_time(found):
    assert found("gap", "hours_per_day") == [(about(8 * 600 / HOUR),)]
    assert found("sample", "day", "hours_per_day") == [(12, None)]


@pytest.mark.parametrize(
    ("system", "words", "is_warning"),
    [
        ("short", "There is too little history to tell.", True),
        ("since yesterday", "That may yet pass: a finding has lasted 3 days.", True),
        ("load", "but the load rose too, by 10", False),
        ("no names", "No run times of no names were compared", True),
    ],
)
def test_what_cannot_be_told_is_said(cases, system, words, is_warning):
    notes = run_report(cases, "regressions", Filters(system=system), now=NOW).notes
    assert [isinstance(text, Caveat) for text in notes if words in text] == [is_warning], notes


def test_a_system_has_the_same_findings_alone_and_only_its_period_counts(cases, found):
    def ask(since=None, **options):
        return pick(run_report(cases, "regressions", Filters(system="one", since=since), now=NOW, **options), "since")

    assert ask() == ask(at=at(16 * DAY)) == found("one", "since")
    assert ask(at=at(12 * DAY)) == ask(since=at(12 * DAY)) == ask(host=["other"]) == []


def test_the_simulated_fleets_rows_are_what_the_fold_gives(embedded):
    small = fleet(1, days=2, runs_a_day=4)
    small.write(embedded)
    written = embedded.query("SELECT * FROM stages ORDER BY id, position").rows
    embedded.ingest(small.events())
    assert len(written) == 2 * len(small.attempts) > 100
    assert embedded.query("SELECT * FROM stages ORDER BY id, position").rows == written


def test_a_few_of_the_fleets_whose_rates_the_docs_give(embedded):
    verdicts = list(judge(embedded, range(4), days=21, runs_a_day=16, noise=0.1))
    assert [(one.dated, one.other_finding, one.false_alarm) for one in verdicts] == [(True, False, False)] * 4


def test_a_rare_or_noisy_job_is_found_beside_its_peers(embedded):
    """In these fleets, the means of the days alone show too little."""
    verdicts = list(judge(embedded, [34, 107, 149]))
    assert [(one.dated, one.other_finding, one.false_alarm) for one in verdicts] == [(True, False, False)] * 3
