"""Opening the store for SQL alone, which starts sooner where there is nothing to fold."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator

from lifecycle._base.settings import Settings
from lifecycle._base.vocabulary import FOLD_REVISION
from lifecycle._log import LogReader, log_folder

from .budget import Budget
from .connection import connection_to
from .database import Database
from .migrations import migrate

# The keys of `_state` in a store at rest. Any other may stand for unfinished work.
_AT_REST = {"fold", "pruned", "views"}


@contextlib.contextmanager
def open_to_query(settings: Settings) -> Iterator[Database]:
    """`open_to_ask`, for a command that reads tables and no entity's events."""
    with contextlib.closing(Database(connection_to(settings))) as database:
        if _is_up_to_date(database, settings):
            yield database.within(Budget(settings.query_max_bytes))
        else:
            from .opening import open_to_ask

            with open_to_ask(settings) as store:
                yield store


def _is_up_to_date(database: Database, settings: Settings) -> bool:
    if LogReader.of(log_folder(settings.home, topic=None)).backlog():
        return False
    state = migrate(database)
    return state.keys() <= _AT_REST and int(state.get("fold", 0)) >= FOLD_REVISION
