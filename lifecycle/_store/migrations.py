"""Bringing a store up to this version's tables and views, from the files in `schemas/`."""

from __future__ import annotations

import re
from importlib import resources

from lifecycle._base.errors import LifecycleError
from lifecycle._base.sql import read_sql

from .connection import QueryError
from .database import CHANGES, SQL, Database
from .views import update_views

_PACKAGE = "lifecycle.schemas"
_UNKNOWN_TABLE = 60


def migrate(database: Database) -> dict[str, str]:
    """Apply what is missing, and return the table `_state`. For a store that is up to date this is one query.

    Refuses a store that a newer version has migrated, and a database that is not ours.
    """
    files = {int(file.name[:4]): file.name for file in resources.files(_PACKAGE).iterdir() if file.name[:4].isdigit()}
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
    for version in sorted(version for version in files if version > current):
        for statement in re.split(r";$", read_sql(_PACKAGE, files[version]), flags=re.MULTILINE):
            if statement.strip():
                database.raw(statement)
        database.insert("_migrations", ("version", "name"), [(version, files[version])])
    # A view fixes its columns when it is made, so new tables need new views.
    update_views(database, state.get("views"), force=current < max(files))
    return dict(state)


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
