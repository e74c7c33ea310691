"""The store: ClickHouse, embedded or a server, with the same SQL.

What reads or writes events is loaded when it is first named. It needs pydantic, which a report does not.
"""

import importlib
from typing import TYPE_CHECKING, Any

from .connection import QueryError
from .database import Database, text_set

if TYPE_CHECKING:
    from .histories import Entity
    from .opening import connect, fold_log, open_store, open_to_ask
    from .store import Ingested, Store

__all__ = [
    "Database",
    "Entity",
    "Ingested",
    "QueryError",
    "Store",
    "connect",
    "fold_log",
    "open_store",
    "open_to_ask",
    "text_set",
]

_MODULES = {"Entity": ".histories", "Ingested": ".store", "Store": ".store"}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(importlib.import_module(_MODULES.get(name, ".opening"), __name__), name)
