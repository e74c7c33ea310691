"""The long part of an upgrade: copying the attempts a page at a time."""

from __future__ import annotations

import json

from lifecycle._base import progress
from lifecycle._base.errors import Unavailable

from .database import SQL, Database
from .disk import has_room

_COPIED_TO = "copied_to"
"""The key of `_state` that holds the last kind and id that were copied."""
_PAGE_ROWS = 100_000


def copy_attempts(database: Database, statement: str) -> None:
    """Run an INSERT that selects from the first release's table, from where an earlier process had come to."""
    left = database.query(SQL["left_to_copy"], _start(database)).rows[0]
    if not left["rows"]:
        return
    # The copy, and as much again for merging its pages.
    needed_bytes = 2 * left["bytes"]
    if database.folder and not has_room(database.folder, needed_bytes):
        raise Unavailable(
            f"the disk of {database.name} is too full to upgrade it: that needs {needed_bytes // 2**20 + 1:,} MiB free"
        )
    with progress.show("Upgrading the store", "attempts", left["rows"]) as advance:
        while True:
            after = _start(database)
            page = database.query(SQL["next_page_to_copy"], {**after, "limit": _PAGE_ROWS}).rows[0]
            if not page["rows"]:
                return
            kind, id_ = page["last"]
            database.raw(f"{statement}\n{SQL['in_page_to_copy']}", {**after, "last_kind": kind, "last_id": id_})
            database.remember(_COPIED_TO, json.dumps([kind, id_]))
            advance(page["rows"])


def _start(database: Database) -> dict[str, str]:
    kind, id_ = json.loads(database.query(SQL["state"]).rows[0]["state"].get(_COPIED_TO, '["", ""]'))
    return {"kind": kind, "id": id_}
