import os
import subprocess
import sys
import uuid
from pathlib import Path

import pytest

from tests.servers import ClickHouse, Jaeger, Kafka
from tests.servers.fixtures import clickhouse, jaeger, kafka  # noqa: F401
from tests.servers.stores import embedded, engine_stays_open, reused_embedded, reused_server, store  # noqa: F401

ROOT = Path(__file__).parent.parent


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Marks the tests that use a server's fixture. One that starts a server of its own must be marked by hand."""
    for item in items:
        chosen = item.callspec.params if hasattr(item, "callspec") else {}
        if {"clickhouse", "jaeger", "kafka"} & set(item.fixturenames) or chosen.get("store") == "server":
            item.add_marker(pytest.mark.servers)


@pytest.fixture(autouse=True)
def only_marked_tests_start_servers(request, monkeypatch):
    """Otherwise `make quick` would spend minutes on fetching one."""
    if not request.node.get_closest_marker("servers"):
        for server in (ClickHouse, Jaeger, Kafka):
            monkeypatch.setattr(server, "start", lambda _: pytest.fail("mark this test with @pytest.mark.servers"))


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    """Every test has a home of its own, and none of the developer's settings."""
    for name in list(os.environ):
        if name.startswith(("LIFECYCLE_", "OTEL_", "TRACEPARENT")) and not name.startswith("LIFECYCLE_TEST_"):
            monkeypatch.delenv(name)
    monkeypatch.setenv("LIFECYCLE_HOME", str(tmp_path / "home"))
    return tmp_path / "home"


@pytest.fixture
def use_clickhouse(clickhouse, monkeypatch):  # noqa: F811
    """Sets the ClickHouse server, with a new database, for this process and its children. Gives the URL."""
    monkeypatch.setenv("LIFECYCLE_CLICKHOUSE", clickhouse.url(f"test_{uuid.uuid4().hex}"))
    return os.environ["LIFECYCLE_CLICKHOUSE"]


@pytest.fixture
def use_kafka(kafka, monkeypatch):  # noqa: F811
    """Sets Kafka, with a new topic, for this process and its children. Gives the topic."""
    monkeypatch.setenv("LIFECYCLE_KAFKA", kafka.bootstrap)
    monkeypatch.setenv("LIFECYCLE_TOPIC", f"test-{uuid.uuid4().hex}")
    return os.environ["LIFECYCLE_TOPIC"]


@pytest.fixture
def cli(home):
    """Runs `lifecycle` as a process, and checks its exit status (0, unless `status` says otherwise or is None)."""

    def run(*arguments, status=0, input=None, env=None, cwd=None, timeout=300):
        done = subprocess.run(
            [sys.executable, "-m", "lifecycle", *map(str, arguments)],
            input=input.encode() if isinstance(input, str) else input or b"",
            capture_output=True,
            env=os.environ | (env or {}),
            cwd=cwd,
            timeout=timeout,
        )
        done.stdout, done.stderr = done.stdout.decode(), done.stderr.decode()
        assert "Traceback" not in done.stderr, done.stderr
        assert status in (None, done.returncode), f"exit status {done.returncode}\n{done.stdout}\n{done.stderr}"
        return done

    return run


@pytest.fixture
def quick_cli(home):
    """Like `cli`, but in this process, which saves the second or two of start-up. Not for daemons or signals."""
    from click.testing import CliRunner

    from lifecycle._cli import main

    def run(*arguments, status=0, input=None, env=None):
        done = CliRunner().invoke(main, list(map(str, arguments)), input=input, env=env, catch_exceptions=False)
        done.returncode = done.exit_code
        assert status in (None, done.returncode), f"exit status {done.returncode}\n{done.stdout}\n{done.stderr}"
        return done

    return run


@pytest.fixture(scope="session")
def shared_data():
    """A folder of real scheduler records, which the project may not redistribute."""
    folder = Path(os.environ.get("LIFECYCLE_TEST_DATA") or ROOT.parent / "shared" / "data")
    if not folder.is_dir():
        pytest.skip("no real scheduler records here: set LIFECYCLE_TEST_DATA to their folder")
    return folder
