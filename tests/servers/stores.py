"""Empty stores for tests. Making one takes about a second and emptying it a hundredth, so each is used again."""

import contextlib
import os
import uuid

import pytest

from lifecycle._base.errors import LifecycleError
from lifecycle._base.settings import load_settings
from lifecycle._store import connect, open_store
from lifecycle._store.connection import Embedded

_SHAPE = """
SELECT
    (SELECT sum(cityHash64(name, create_table_query)) FROM system.tables WHERE database = currentDatabase()),
    (SELECT sum(cityHash64(version, uuid)) FROM _migrations),
    (SELECT sum(cityHash64(key, value)) FROM _state FINAL WHERE value != '' AND key != 'pruned')
"""
_FILLED = """
SELECT groupArray(name) FROM system.tables
WHERE database = currentDatabase() AND engine LIKE '%MergeTree' AND total_rows > 0
    AND name NOT IN ('_migrations', '_state')
"""
# These name a database, or need a consumer group of their own, which is named after the store.
_NEED_A_NEW_STORE = {"use_clickhouse", "use_kafka", "kafka"}


class Reused:
    """One store at a time. If a test has changed more than its rows, the next gets a new one from `new_settings`."""

    def __init__(self, new_settings):
        self._new_settings = new_settings
        self._settings = self._store = self._shape = None

    def emptied(self):
        with contextlib.suppress(LifecycleError):
            if self._store and self._store.query(_SHAPE).rows == self._shape:
                for table in self._store.value(_FILLED):
                    self._store.raw(f"TRUNCATE TABLE {table}")
                return self._settings
        self._settings = self._new_settings()
        self._store = connect(self._settings)
        self._shape = self._store.query(_SHAPE).rows
        return self._settings


@pytest.fixture(scope="session")
def reused_embedded(tmp_path_factory):
    return Reused(lambda: load_settings(home=tmp_path_factory.mktemp("embedded"), clickhouse=""))


@pytest.fixture(scope="session")
def reused_server(clickhouse, tmp_path_factory):
    home = tmp_path_factory.mktemp("server")
    return Reused(lambda: load_settings(home=home, clickhouse=clickhouse.url(f"test_{uuid.uuid4().hex}")))


@pytest.fixture
def engine_stays_open(monkeypatch):
    """Commands in this process leave the engine open for the next one. It still closes when another process asks."""
    monkeypatch.setattr(Embedded, "close", lambda self: None)


@contextlib.contextmanager
def empty_store(request, kind, home, monkeypatch):
    if os.environ.get("LIFECYCLE_TEST_ENGINE"):
        kind = "server"
    is_new = _NEED_A_NEW_STORE.intersection(request.fixturenames) or (home / "store").exists()
    if kind == "server" and is_new:
        request.getfixturevalue("use_clickhouse")
    elif kind == "server":
        monkeypatch.setenv("LIFECYCLE_CLICKHOUSE", request.getfixturevalue("reused_server").emptied().clickhouse)
    elif not is_new:
        home.mkdir(parents=True, exist_ok=True)
        (home / "store").symlink_to(request.getfixturevalue("reused_embedded").emptied().home / "store")
    with open_store(load_settings()) as opened:
        yield opened


@pytest.fixture(params=["embedded", "server"])
def store(request, home, monkeypatch, engine_stays_open):
    """An empty store of each kind. Commands that the test runs use the same one."""
    with empty_store(request, request.param, home, monkeypatch) as opened:
        yield opened


@pytest.fixture
def embedded(request, home, monkeypatch, engine_stays_open):
    """An empty embedded store, for tests whose subject is not the store."""
    with empty_store(request, "embedded", home, monkeypatch) as opened:
        yield opened
