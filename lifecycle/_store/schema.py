"""The numbered files in `schemas/`."""

from __future__ import annotations

import re
from importlib import resources

from lifecycle._base.sql import named_queries, read_sql

CHANGES = named_queries(__package__, "changes.sql")
_PACKAGE = "lifecycle.schemas"


def migration_files() -> dict[int, str]:
    """Their names by their versions, in order."""
    names = sorted(file.name for file in resources.files(_PACKAGE).iterdir())
    return {int(name[:4]): name for name in names if name[:4].isdigit()}


def statements(file: str) -> list[str]:
    return [each for each in re.split(r";$", read_sql(_PACKAGE, file), flags=re.MULTILINE) if each.strip()]


def table_definitions() -> dict[str, str]:
    """What follows each table's name in the statement that first made it."""
    every = [CHANGES["create_migrations"], *(each for file in migration_files().values() for each in statements(file))]
    matches = (re.search(r"CREATE TABLE IF NOT EXISTS (\w+) (.*)", each, re.DOTALL) for each in every)
    return {match[1]: match[2] for match in matches if match}
