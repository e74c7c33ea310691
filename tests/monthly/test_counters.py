"""The counters of /metrics, and the example rules on them."""

import subprocess
from pathlib import Path

import pytest
import time_machine

from lifecycle._ask.coverage import Moment
from lifecycle._ask.reports import run_report
from lifecycle._serve.counters import BOUNDS_S, Counters
from tests.monthly.test_usage import job
from tests.reports.helpers import life, pick
from tests.serve.conftest import program  # noqa: F401
from tests.serve.server import ServeHere, ago
from tests.serve.test_metrics import samples
from tests.support import at, event

HOUR = 3600


def started_at(seconds):
    with time_machine.travel(at(seconds), tick=False):
        return Counters()


def scrape(counters, store, seconds):
    metrics = counters.scrape(store, Moment.of(now=at(seconds)), [("ci", "quiet")])
    return {
        (sample.name.removeprefix("lifecycle_"), *list(sample.labels.values())[1:]): sample.value
        for metric in metrics
        for sample in metric.samples
    }


@pytest.mark.slow
def test_they_only_rise_and_add_up_to_the_report(store):
    events = [
        *job("prompt", 100, 130, 500),
        *job("just in time", 100, 400, 3 * HOUR, "failure"),
        *job("late", 200, 2 * HOUR, 2 * HOUR + 10),
        *life("left", (300, "queued"), (1000, "killed"), pool="p"),
        *life("stalled", (400, "queued"), pool="p"),
        *life("held", (0, "queued"), (200, "blocked"), (3 * HOUR, "queued"), (3 * HOUR + 200, "running"), pool="p"),
    ]
    delayed = job("delayed", 500, 520, 600)
    counters, before = started_at(0), {}
    # The last two are a scrape that was overtaken by a later one, and one long after anything happened.
    for seconds in (350, 800, 800, HOUR, 2.5 * HOUR, 4 * HOUR, 3.9 * HOUR, 6 * HOUR):
        store.ingest([one for one in events + delayed * (seconds >= HOUR) if one.time <= at(seconds)])
        figures = scrape(counters, store, seconds)
        assert all(figures[key] >= value for key, value in before.items())
        before = figures
    for bound_s in BOUNDS_S[:-2:3]:
        counted = (
            figures["wait_seconds_bucket", "p", f"{bound_s}.0"],
            figures["overdue_jobs_total", "p", f"{bound_s}.0"],
        )
        assert [counted] == pick(run_report(store, "slo", within_s=bound_s, now=at(6 * HOUR)), "met", "missed")
    assert (figures["wait_seconds_count", "p"], figures["wait_seconds_sum", "p"]) == (5, 30 + 300 + 7000 + 400 + 20)
    assert [figures["ended_jobs_total", "p", outcome] for outcome in ("success", "failure", "cancellation")] == [
        3,
        1,
        1,
    ]
    assert {value for key, value in figures.items() if key[1] == "quiet"} == {0}

    store.raw("TRUNCATE TABLE _attempts_by_day")
    assert scrape(counters, store, 7 * HOUR) == figures


def test_a_restart_counts_nothing_again_and_a_start_on_its_way_is_no_miss(embedded):
    embedded.ingest([*job("before", 0, 400, 500), event(400, "slow news", "queued", pool="p")])
    counters = started_at(600)
    assert not any(scrape(counters, embedded, 720).values())
    embedded.ingest([event(690, "slow news", "running")])
    figures = scrape(counters, embedded, 800)
    assert (figures["wait_seconds_bucket", "p", "300.0"], figures["overdue_jobs_total", "p", "300.0"]) == (1, 0)


@pytest.mark.slow
def test_they_are_served(home):
    with ServeHere(home) as server:
        assert server.get("/metrics").status_code == 200
        server.send(ago(500, "counted", "j", "queued"), ago(100, "counted", "j", "running"))
        for _ in range(2):
            found = [one for one in samples(server.get("/metrics").text) if one.labels.get("within") == "300.0"]
            assert [(one.name, one.value) for one in found] == [("lifecycle_overdue_jobs_total", 1)]
        assert "lifecycle_overdue" not in server.get("/metrics?at=1m").text


def test_the_example_rules_alert_on_a_budget_that_burns(program):  # noqa: F811
    command = [program("promtool"), "test", "rules", Path(__file__).with_name("budget_cases.yml")]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
