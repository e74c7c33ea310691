"""`lifecycle.query` leaves its host, and the embedded store, as they were."""

import os
import subprocess
import sys

import psutil
import pytest

from lifecycle import Tracer
from lifecycle.query import Unavailable, UsageError, connect

pytestmark = pytest.mark.slow

HOST = """
import ctypes, datetime, gc, logging, os, signal, sys, warnings

def handler(number):
    action = ctypes.create_string_buffer(256)
    ctypes.CDLL(None).sigaction(number, None, action)
    return action.raw[:8]

def state():
    loggers = [logging.root, *logging.root.manager.loggerDict.values()]
    return {
        "signals": ([handler(number) for number in range(1, 32)], signal.pthread_sigmask(signal.SIG_BLOCK, [])),
        "logging": [(one.name, one.level, one.handlers[:]) for one in loggers if getattr(one, "level", 0)],
        "threads and files": [sorted(os.listdir(f"/proc/self/{name}")) for name in ("task", "fd")],
        "the rest": (dict(os.environ), os.getcwd(), warnings.filters[:], sys.path[:], gc.get_threshold()),
    }

before = state()
from lifecycle.query import connect

with connect() as store:
    assert store.why("b")["queued"] == 3000
    answer = store.report("latency", pool="linux", since=datetime.datetime(2026, 3, 2))
    assert answer.warnings[0].startswith("`since` has no time zone, and was read as UTC"), answer.notes
    repr(answer), answer._repr_html_()

    if (child := os.fork()) == 0:
        with store:
            os._exit(store.sql("SELECT 7 AS n").rows[0]["n"])
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 7

    alarm = signal.signal(signal.SIGALRM, signal.default_int_handler)
    signal.alarm(1)
    try:
        store.sql("SELECT count() FROM system.numbers")
    except KeyboardInterrupt:
        signal.signal(signal.SIGALRM, alarm)
    assert store.sql("SELECT 8 AS n").rows == [{"n": 8}]

after = state()
assert after == before, [key for key in before if before[key] != after[key]]
"""


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_the_host_is_unchanged_and_may_fork_and_interrupt(filled_home):
    env = os.environ | {"LIFECYCLE_HOME": str(filled_home), "TZ": "Asia/Tokyo"}
    done = subprocess.run([sys.executable, "-W", "error", "-c", HOST], env=env, capture_output=True, text=True)
    assert (done.returncode, done.stdout, done.stderr) == (0, "", "")


def test_others_use_the_store_meanwhile_and_what_they_add_is_seen(embedded, quick_cli):
    others = set(psutil.Process().children())
    with connect() as store:
        (worker,) = set(psutil.Process().children()) - others
        quick_cli("emit", "queued", "first")
        assert quick_cli("sql", "SELECT id FROM attempts", "--format", "csv").stdout == "id\nfirst\n"
        assert store.sql("SELECT id FROM attempts").rows == [{"id": "first"}]
        worker.terminate()  # as it does by itself when idle
        worker.wait()
        Tracer("default").job("second").queued()
        assert store.sql("SELECT id FROM attempts ORDER BY id").rows == [{"id": "first"}, {"id": "second"}]
    assert set(psutil.Process().children()) <= others
    with pytest.raises(UsageError, match="the store is closed"):
        store.sql("SELECT 1")


def test_a_server_is_asked_in_the_same_way(clickhouse, use_clickhouse, monkeypatch):
    Tracer("ci").job("j", pool="linux").queued()
    monkeypatch.delenv("LIFECYCLE_CLICKHOUSE")
    with connect(clickhouse=use_clickhouse) as store:
        assert [(row["pool"], row["pending"]) for row in store.report("pending")] == [("linux", 1)]
        assert store.sql("SELECT currentDatabase() AS name").rows[0]["name"] in use_clickhouse


def test_a_store_that_cannot_be_opened_fails_at_once(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(Unavailable, match="cannot use the embedded store"):
        connect(home=tmp_path / "file")
