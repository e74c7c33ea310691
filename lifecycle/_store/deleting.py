"""Deleting rows, which ClickHouse does by writing each part of the table again."""

from __future__ import annotations

import time
from collections.abc import Mapping
from typing import Any

from lifecycle._base.errors import Unavailable

from .database import SQL, Database
from .disk import DiskFull
from .embedded import ENGINE
from .schema import CHANGES

_POLL_S = 0.02
_MARGIN = 1.2  # ClickHouse starts on a part only if it has a tenth more room than the part takes.


def delete(database: Database, change: str, table: str, params: Mapping[str, Any]) -> None:
    """The rows are gone on return. After an error some may be."""
    rewrite(database, CHANGES[change], table, params)


def rewrite(database: Database, statement: str, table: str, params: Mapping[str, Any]) -> None:
    """Run an ALTER that writes the table's parts again, and wait for it."""
    params = {**params, "table": table}
    if database.folder is None:
        database.raw(f"{statement} SETTINGS mutations_sync = 2, allow_nondeterministic_mutations = 1", params)
        return
    # The embedded engine would wait for room for ever, and keep every other command out meanwhile.
    require_room_to_delete(database, table)
    with ENGINE.holding():
        database.raw(f"{statement} SETTINGS mutations_sync = 0", params)
        while (pending := database.query(SQL["pending_deletions"], params).rows[0])["count"]:
            require_room_to_delete(database, table)
            if pending["failure"]:
                database.raw(CHANGES["cancel_deletions"], params)
                if "space" not in pending["failure"].lower():
                    raise Unavailable(f"cannot change {database.name}: {pending['failure'].splitlines()[0]}")
                raise DiskFull(database.name)
            time.sleep(_POLL_S)


def require_room_to_delete(database: Database, table: str) -> None:
    if database.folder is not None:
        database.require_room(int(_MARGIN * database.value(SQL["largest_part"], {"table": table})))
