"""Bringing a store up to this version's tables and views, from the files in `schemas/`."""

from __future__ import annotations

import re

from lifecycle._base.errors import LifecycleError

from .connection import QueryError, ReadOnly
from .copying import copy_attempts
from .database import SQL, Database
from .deleting import rewrite
from .disk import MENDED
from .schema import CHANGES, migration_files, statements
from .views import update_views

_UNKNOWN_TABLE = 60


def migrate(database: Database) -> dict[str, str]:
    """Apply what is missing, and return the table `_state`. For a store that is up to date this is one query.

    Refuses a store that a newer version has migrated, and a database that is not ours.
    """
    files = migration_files()
    try:
        current, state = database.query(SQL["state"]).rows[0].values()
    except QueryError as error:
        if error.code != _UNKNOWN_TABLE:
            raise
        current, state = _version(database), {}
    if current > max(files):
        raise LifecycleError(
            f"{database.name} was written by a newer lifecycle (its tables are at version {current}, and this one "
            f"knows {max(files)}): install the newer version from the project's repository. Nothing was changed"
        )
    mended = database.folder / MENDED if database.folder and (database.folder / MENDED).exists() else None
    done = current
    try:
        for version, name in files.items():
            if version > current or mended:
                _apply(database, name)
            if version > current:
                database.insert("_migrations", ("version", "name"), [(version, name)])
                done = version
        # A view fixes its columns when it is made, so new tables need new views.
        update_views(database, state.get("views"), force=current < max(files) or bool(mended))
    except ReadOnly as error:
        raise LifecycleError(
            f"{error}, and its tables are not yet this version's: run `lifecycle status` once as a user who may write"
        ) from None
    except QueryError:
        # Another process may have got ahead, and dropped a table that this one was about to use.
        if _version(database) > done:
            return migrate(database)
        raise
    if mended:
        # While a definition was lost, the tables that follow from the events may have fallen behind.
        database.remember("fold", "")
        state.pop("fold", None)
        mended.unlink(missing_ok=True)
    return dict(state)


def _apply(database: Database, file: str) -> None:
    for statement in statements(file):
        if statement.endswith("FROM _attempts FINAL"):
            copy_attempts(database, statement)
        elif rewritten := re.match(r"\s*ALTER TABLE (\w+) MATERIALIZE ", statement):
            rewrite(database, statement, rewritten[1], {})
        else:
            database.raw(statement)


def _version(database: Database) -> int:
    try:
        return int(database.value(SQL["schema_version"]))
    except QueryError as error:
        if error.code != _UNKNOWN_TABLE:
            raise
    tables = database.value(SQL["table_names"])
    taken = sorted({"events", "rejects", "attempts", "stages"}.intersection(tables))
    if taken and "_migrations" not in tables:
        raise LifecycleError(f"{database.name} has a table {taken[0]} that is not lifecycle's: name another database")
    database.raw(CHANGES["create_migrations"])
    return 0
