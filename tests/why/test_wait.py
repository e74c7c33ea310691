import subprocess
import sys

import pytest

from lifecycle import Tracer
from lifecycle._ask.reports import run_report
from lifecycle._ask.wait import presence, wait_until_gone
from lifecycle._base.errors import LifecycleError
from lifecycle._base.settings import load_settings
from tests.servers.clickhouse import ClickHouse
from tests.support import at, event
from tests.why.test_why import HOSTILE, job


def killed(id, carrier=None, **carrier_fields):
    runs_as = carrier and {"system": "slurm", "id": carrier, **carrier_fields}
    return [event(0, id, "running", runs_as=runs_as), event(100, id, "killed")]


def test_gone_is_what_the_report_kills_says(store):
    store.ingest([
        *killed("alone"), event(0, "dying", "killing"),
        *killed("carried", "1"), *job("1", 0, 0, 400, system="slurm"),
        *killed("outlived", "2"), *job("2", 0, 0, 50, system="slurm"),
        *killed("completing", "3"), event(99, "3", "killing", system="slurm"),
        *killed("unheard", "4"), *job("4", 0, 0, 50),
        *killed("requeued", "5"), *killed("first-run", "5", attempt=1), *killed("third-run", "5", attempt=3),
        *job("5", 0, 0, 200, system="slurm"), *job("5", 200, 300, system="slurm", attempt=2),
    ])  # fmt: skip
    expected = {"alone": at(100), "carried": at(400), "outlived": at(100), "first-run": at(200)}
    expected |= dict.fromkeys(["dying", "completing", "unheard", "requeued", "third-run"])
    assert {id: presence(store, id, "ci").gone for id in expected} == expected
    assert {row["id"]: row["gone"] for row in run_report(store, "kills").rows if row["system"] == "ci"} == expected


def test_which_attempts_count(store, quick_cli):
    store.ingest([event(0, "t", "killing"), *job("t", 5, 6, 7, attempt=2), *job("t", 8, attempt=3)])
    store.ingest([*job("gap", 0, 1, 2, attempt=2), *job("noted", 0, 1, 2), event(3, "noted", note="retry", attempt=2)])

    def awaited(*arguments):
        done = quick_cli("wait", *arguments, "--timeout", 0, status=None)
        return done.stderr.partition("still waiting for ")[2].strip() if done.returncode else None

    assert awaited("t", "--attempt", 2) is None
    assert awaited("t", "--before", 3) == "attempt 1 of job t of ci: killing since 2026-03-02 00:00:00Z"
    assert "attempt 3 of job t of ci: queued" in awaited("t")
    assert "attempt 4 of job t of ci, of which no state is known yet" in awaited("t", "--attempt", 4)
    assert "attempt 1 of job gap" in awaited("gap", "--before", 2**31 - 1)
    assert "attempt 2 of job noted" in awaited("noted")
    assert "the first event of a job 'new'" in awaited("new")
    assert awaited("new", "--before", 1) is awaited("new", "--attempt", 0) is None
    store.ingest([event(9, "t", "killed")])
    assert awaited("t", "--before", 3) is None


def test_an_approximate_end_and_a_shared_id_are_told(embedded, quick_cli):
    embedded.ingest([*killed(HOSTILE, "1"), event(100, "1", "killed", system="slurm", approximate=True), *killed("1")])
    said = quick_cli("wait", HOSTILE).stderr
    assert "job 1 of slurm, which carries attempt 1, at 2026-03-02 00:01:40Z is only approximate" in said
    assert "\x1b" not in said
    assert "--system" in quick_cli("wait", "1", status=2).stderr
    assert quick_cli("wait", "1", "--system", "ci").stderr == "1 is gone since 2026-03-02 00:01:40Z.\n"
    assert "not both" in quick_cli("wait", "1", "--attempt", 1, "--before", 2, status=2).stderr


@pytest.mark.slow
def test_it_follows_the_local_log_until_the_carrier_has_left():
    command = [sys.executable, "-m", "lifecycle", "wait", "model", "--timeout", "5m"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as waiting:

        def hears(text):
            assert any(text in line for line in waiting.stderr), f"it ended without saying {text!r}"

        try:
            hears("the first event")
            Tracer("cylc", strict=True).job("model").killed(runs_as={"system": "slurm", "id": "5"})
            hears("job 5 of slurm")
            carrier = Tracer("slurm", strict=True).job("5")
            carrier.killing(step="COMPLETING")
            hears("killing (COMPLETING)")
            carrier.killed()
            hears("model is gone since")
            assert waiting.wait() == 0
        finally:
            waiting.kill()


@pytest.mark.servers
def test_it_outlasts_an_outage_of_the_store(tmp_path, monkeypatch):
    """The server is down at the start and again half way, and each message moves the story on."""
    server = ClickHouse(tmp_path / "clickhouse")
    monkeypatch.setenv("LIFECYCLE_CLICKHOUSE", server.url("outage"))
    with pytest.raises(LifecycleError, match="timed out after 0s, still waiting for the store"):
        wait_until_gone(load_settings(), "j", timeout_s=0)

    handle = Tracer("ci", strict=True).job("j")
    handle.killing(at=at(0))
    story = [
        ("the store", server.start),
        ("killing", server.kill),
        ("the store", lambda: (handle.killed(at=at(9)), server.start())),
    ]

    def tell(message):
        expected, step = story.pop(0)
        assert expected in message
        assert server.password not in message
        step()

    try:
        assert wait_until_gone(load_settings(), "j", timeout_s=300, tell=tell).gone == at(9)
    finally:
        server.kill()
    assert story == []
