"""A large fleet: thousands of pools take no more queries than a few, and the overview stays short."""

import json
import re
from datetime import timedelta

import pytest

from lifecycle._base.table import Table
from lifecycle._serve.pages import view
from lifecycle._serve.pools import pool_states
from lifecycle._store.database import Database

from .pages import alarms, figures, text_of
from .server import ServeHere, ago

pytestmark = pytest.mark.slow


def backed_up(numbers):
    """Each pool's one job has waited for two hours beside free slots."""
    for pool in (f"pool-{number}" for number in numbers):
        yield ago(7200, "many", pool, kind="pool", note="max_slots", value=4)
        yield ago(7200, "many", f"job-of-{pool}", "queued", pool=pool)


def test_2000_backed_up_pools_take_as_many_queries_as_20(home, quick_cli, monkeypatch):
    sent, raw = [], Database.raw

    def recording(self, sql, *more, **options):
        if self._budget:  # Not what the server's consumer asks meanwhile.
            sent.append(sql)
        return raw(self, sql, *more, **options)

    monkeypatch.setattr(Database, "raw", recording)
    with ServeHere(home) as server:
        questions = {
            "check": lambda: json.loads(quick_cli("check", "--format", "json", status=1).stdout),
            "backlogs": lambda: json.loads(quick_cli("report", "backlogs", "--format", "json").stdout),
            "overview": lambda: server.get("/"),
            "metrics": lambda: server.get("/metrics").text,
        }
        counts, answers = {}, {}
        for first, pools in ((0, 20), (20, 2000)):
            server.send(*backed_up(range(first, pools)))
            for name, ask in questions.items():
                sent.clear()
                answers[name] = ask()
                counts.setdefault(name, []).append(len(sent))

    assert all(0 < few == many for few, many in counts.values()), counts
    checks = [finding["check"] for finding in answers["check"]]
    assert checks == ["starved"] * 2000 + ["idle"] * 2000 + ["silence"]
    assert [(row["main_cause"], row["cause_share"]) for row in answers["backlogs"]] == [("idle", 1)] * 2000
    assert answers["metrics"].count("\nlifecycle_pending_jobs{") == 2000

    overview = answers["overview"]
    assert len(alarms(overview)) == len(checks)
    assert len(figures(overview)) == 24
    assert re.findall(r"<summary>(.*?)</summary>", overview.text) == [
        "Starved queue: 1,995 more",
        "Idle workers: 1,995 more",
        "1,976 more pools, the most pending first",
    ]
    assert "Silence" in text_of(overview)
    assert re.sub(r"<details.*?</details>", "", overview.text, flags=re.DOTALL).count("<li>") < 100


@pytest.mark.parametrize(("most_jobs", "days"), [(4, 30), (3, 7), (2, 1)])
def test_an_old_log_opens_on_the_longest_period_that_is_not_crowded(embedded, monkeypatch, most_jobs, days):
    embedded.ingest(ago(day * 86400, "old", f"j{day}", "completed") for day in (100, 102, 104, 120, 200))
    monkeypatch.setattr(view, "_MOST_JOBS", most_jobs)
    shown = view.read_view(embedded, view.Period(), "", hindsight=False)
    assert timedelta(days=days) <= shown.until - shown.since < timedelta(days=days, seconds=1)


def test_a_trend_has_the_figures_of_the_report(server):
    server.send(
        ago(7000, "trend", "j", "queued", pool="p"),
        ago(5000, "trend", "j", "running"),
        ago(3000, "trend", "p", kind="pool", note="reported_pending", value=7),
    )
    rows = server.get("/v1/reports/pending?system=trend&every=60s").json()
    peaks, reported = figures(server.get("/?system=trend"))[0]["data"]
    assert peaks["x"][0][:16] == rows[0]["time"][:16].replace("T", " ")
    assert peaks["y"][: len(rows)] == [row["peak"] for row in rows]
    assert reported["y"][: len(rows)] == [row["reported"] for row in rows]
    assert (set(peaks["y"]), set(reported["y"])) == ({0, 1}, {None, 7})


def test_of_pools_with_as_many_pending_the_oldest_wait_comes_first():
    alike = {"system": "ci", "shared": 0, "blocked": 0, "expired": 0, "reported": None}
    waits = [("a", 1, 60), ("b", 1, 9000), ("c", 2, 5), ("d", 0, None)]
    rows = [alike | {"pool": pool, "pending": pending, "oldest": oldest} for pool, pending, oldest in waits]
    assert [state.pool for state in pool_states(Table([], rows), Table([], []))] == ["c", "b", "a", "d"]
