import json
import shlex

import pytest

from lifecycle._ask.check import CHECKS, Thresholds, run_checks
from tests.support import at, event
from tests.why.test_why import HOSTILE, cap, job, worker

NOW_S = 7200
AT = ("--at", at(NOW_S).isoformat())
ALIVE = event(NOW_S - 5, "heartbeat", kind="pool", note="alive")
TROUBLE = {
    "pending": [one for n in range(101) for one in job(f"j{n}", NOW_S - 1801, pool="deep")],
    "miscount": [event(NOW_S - 9, "empty", kind="pool", note="reported_pending", value=21)],
    "clogged": [*cap(0, 1, "deep"), *worker("leaving", pool="deep", stopping=NOW_S - 60)],
    "stuck": worker("slow", pool="cloud", requested=NOW_S - 1801),
    "orphans": [
        *worker("left", pool="cloud", running=0, stopped=NOW_S - 1801),
        event(0, "nic", "running", kind="resource", parent="left"),
    ],
    "idle": [*worker("broken", pool="gpu", running=0), *job("ignored", NOW_S - 601, pool="gpu")],
    "overlap": [
        *job("retried", 0, 0),
        event(100, "retried", "killing"),
        event(400, "retried", "killed"),
        *job("retried", 150, 160, 500, attempt=2),
    ],
}


def tripped(store, at_s=NOW_S, **limits):
    return [finding.check for finding in run_checks(store, Thresholds(**limits), at=at(at_s))]


@pytest.mark.slow
def test_each_trips_by_default_and_not_at_its_threshold(store):
    store.ingest(
        [*(one for events in TROUBLE.values() for one in events), event(NOW_S - 3601, "j", "completed", system="old")]
    )
    assert [*tripped(store), "slo"] == list(CHECKS)
    loose = {"stuck_for_s": 1802, "orphaned_for_s": 1801, "idle_for_s": 601, "overlap_within_s": 6799}
    store.ingest([event(NOW_S - 8, "empty", kind="pool", note="reported_pending", value=20)])
    assert tripped(store, pending=101, silent_for_s=3601, **loose) == ["starved", "clogged"]
    loose |= {"pending_for_s": 1801, "silent_for_s": 3601}
    assert tripped(store, starved_for_s=1801, **loose) == []
    assert tripped(store, starved_for_s=1800, **loose) == ["starved"]


@pytest.mark.slow
def test_the_command_says_what_tripped_and_what_tells_more(embedded, quick_cli):
    hostile = {"system": HOSTILE}
    embedded.ingest(one.model_copy(update=hostile) for events in TROUBLE.values() for one in events)
    findings = json.loads(quick_cli("check", *AT, "--skip", "silence", "--format", "json", status=1).stdout)
    assert [finding["problem"] for finding in findings] == [
        "101 jobs pending, the oldest for 30m 1s",
        "101 jobs pending, the oldest for 30m 1s, and none seen running for 30m or more",
        "the queue says 21 pending; the real count is 0",
        "jobs wait while slots are not ready: 0 booting, 1 stopping and 0 busy, of at most 1",
        "1 worker stuck in booting, the longest slow for 30m 1s",
        "1 resource with no worker, the longest nic for 30m 1s",
        "1 slot idle beside 1 pending job, and some have been for the last 10m",
        "1 killed attempt still there when a retry ran, the longest retried for 4m",
    ]
    for finding, shown in zip(findings, ("101", "101", "21", "deep", "slow", "nic", "gpu", "retried"), strict=True):
        assert shown in quick_cli(*shlex.split(finding["command"])[1:]).stdout

    text = quick_cli("check", *AT, "--only", "stuck", "--only", "idle", "--pool", "cloud", status=1).stdout
    assert (len(text.splitlines()), text.split()[0], "\x1b" in text) == (2, "stuck", False)
    healthy = quick_cli("check", *AT, "--only", "stuck", "--stuck-for", "1h")
    assert (healthy.stdout, healthy.stderr) == ("", "Nothing tripped. Checked: stuck.\n")
    assert "turned off" in quick_cli("check", "--only", "idle", "--skip", "idle", status=2).stderr


@pytest.mark.slow
def test_ordinary_waiting_trips_nothing(store):
    store.ingest([
        ALIVE,
        *cap(0, 4, "wide"), *job("small", 0, 0, pool="wide"), *job("large", 10, pool="wide", slots=4),
        *worker("fresh", running=NOW_S - 100, pool="late"), *job("patient", 0, pool="late"),
        *job("before", 0, 0, NOW_S - 1000, pool="late"),
        *cap(0, 100, "big"), *job("most", 0, 0, pool="big", slots=99),
        *(one for n in range(50) for one in job(f"q{n}", 0, pool="big")),
        *(one for n in range(200) for one in job(f"x{n}", 0, pool="past", deadline=at(60))),
    ])  # fmt: skip
    assert tripped(store) == []
    assert tripped(store, idle_share=0.01) == ["idle"]


@pytest.mark.slow
def test_an_event_from_the_future_hides_no_silence(store):
    store.ingest(event(second, "j", note="tick") for second in (0, 1000, 3000, 9_000_000))
    assert tripped(store, 1500, silent_for_s=600) == []
    assert tripped(store, 2000, silent_for_s=600) == ["silence"]
    assert tripped(store, 7000) == ["silence"]
    assert tripped(store, -1) == ["no_data"]


@pytest.mark.parametrize(
    ("events", "flags", "problem"),
    [([], [], "no events"), ([ALIVE], ["--system", "cj"], "no system 'cj'"), ([ALIVE], ["--pool", "x"], "no pool 'x'")],
)
def test_nothing_to_look_at_is_not_healthy(embedded, quick_cli, events, flags, problem):
    embedded.ingest(events)
    output = quick_cli("check", *AT, "--skip", "silence", *flags, status=1).stdout
    assert output.startswith("no_data")
    assert problem in output
