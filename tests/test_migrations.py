"""Bringing a store's tables and views up to date."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from lifecycle._base.errors import LifecycleError
from lifecycle._base.settings import load_settings
from lifecycle._store import QueryError, connect, views
from lifecycle._store.database import Database
from tests.support import event

FILES = views._files()


def reconnect():
    return connect(load_settings())


def ship(monkeypatch, release, **extra):
    """Become a release that has these views as well."""
    files = {name: f"CREATE OR REPLACE VIEW {name} AS {sql}" for name, sql in extra.items()} | FILES
    monkeypatch.setattr(views, "_files", lambda: files)
    monkeypatch.setattr(views, "_release", lambda: release)


def extra_views(store):
    names = store.value(
        "SELECT groupArray(name) FROM system.tables WHERE database = currentDatabase() AND engine = 'View'"
    )
    return set(names) - set(FILES)


def test_a_store_that_is_up_to_date_costs_one_query(store, monkeypatch):
    statements, raw = [], Database.raw
    monkeypatch.setattr(Database, "raw", lambda self, sql, *more: statements.append(sql) or raw(self, sql, *more))
    reconnect()
    assert len(statements) == 1


def test_a_new_release_replaces_and_drops_views_and_an_older_one_leaves_them(store, monkeypatch):
    store.raw("CREATE VIEW _a_users_own AS SELECT 1")
    ship(monkeypatch, [8], _a="SELECT n FROM b -- not _a", b="SELECT n FROM _c", _c="SELECT count() AS n FROM stages")
    assert reconnect().value("SELECT n FROM _a") == 0

    ship(monkeypatch, [9], _a="SELECT 9 AS n")
    assert reconnect().value("SELECT n FROM _a") == 9
    assert extra_views(store) == {"_a", "_a_users_own"}

    ship(monkeypatch, [8], _a="SELECT 8 AS n")
    assert reconnect().value("SELECT n FROM _a") == 9


def test_a_change_of_views_that_failed_half_way_is_made_again(store, monkeypatch):
    ship(monkeypatch, [8], _a="SELECT 1 AS n")
    reconnect()
    ship(monkeypatch, [8], _a="SELECT 2 AS n", _b="SELECT n FROM _a", _c="SELECT missing FROM _b")
    with pytest.raises(QueryError):
        reconnect()
    ship(monkeypatch, [8], _a="SELECT 1 AS n")
    assert reconnect().value("SELECT n FROM _a") == 1
    assert extra_views(store) == {"_a"}


def test_several_processes_meet_an_empty_server_at_once(use_clickhouse):
    start = threading.Barrier(4)

    def first_use(number):
        start.wait()
        reconnect().ingest([event(0, number, "queued")])

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(first_use, range(4)))
    assert reconnect().value("SELECT count() FROM stages") == 4


def test_a_store_from_a_newer_version_is_refused(store, quick_cli):
    store.insert("_migrations", ("version", "name"), [(999, "0999_later.sql")])
    assert "written by a newer lifecycle" in quick_cli("report", "latency", status=1).stderr


def test_an_interrupted_migration_is_finished(store):
    store.ingest([event(0, "j", "queued")])
    store.raw("TRUNCATE TABLE _migrations")
    store.raw("DROP VIEW stages")
    assert reconnect().value("SELECT count() FROM stages") == 1


def test_a_strangers_table_is_left_alone(store):
    store.raw("DROP TABLE _migrations")
    with pytest.raises(LifecycleError, match="has a table attempts that is not lifecycle's"):
        reconnect()
