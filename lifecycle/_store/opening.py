"""Opening the store: its tables brought up to date, unfinished work finished, and the local log taken in."""

from __future__ import annotations

import contextlib
import logging
from collections.abc import Callable, Iterator

from lifecycle._base.settings import Settings
from lifecycle._log import LogReader, log_folder

from .budget import Budget
from .connection import connection_to
from .migrations import migrate
from .recovery import or_caveat, recover
from .store import Ingested, Store

logger = logging.getLogger("lifecycle")


def connect(settings: Settings, timeout_s: float | None = None) -> Store:
    """A store with this version's tables, time-limited if asked. It needs no reconnecting after an outage.

    Work that an earlier process left unfinished is finished, or else named in the store's `caveats`.
    """
    store = Store(connection_to(settings))
    if timeout_s is not None:
        store = store.time_limited(timeout_s)
    try:
        recover(store, migrate(store))
    except BaseException:
        store.close()
        raise
    return store


@contextlib.contextmanager
def open_store(settings: Settings, *, catch_up: bool = True, to_write: bool = False) -> Iterator[Store]:
    """The store, for one command. With `catch_up` it first takes in all that the local log holds for it.

    What cannot be written now is logged as a caveat, so that questions are still answered. With `to_write` it raises.
    """
    with contextlib.closing(connect(settings)) as store:
        if catch_up:
            with or_caveat(store, "The newest events wait in the local log and are left out"):
                fold_log(store, settings)
        for caveat, error in store.caveats.items():
            if to_write:
                raise error
            logger.warning("%s", caveat)
        yield store


@contextlib.contextmanager
def open_to_ask(settings: Settings) -> Iterator[Store]:
    """The store, for a command that only asks. Its queries have the cap on memory, and Ctrl-C cancels them."""
    with open_store(settings) as store:
        yield store.within(Budget(settings.query_max_bytes))


def fold_log(store: Store, settings: Settings, stored: Callable[[Ingested], object] = lambda _: None) -> int:
    """Take in the local log's files that are bound to the store. Returns the number of lines.

    With nothing new this does not touch the store, so it is cheap to call often.
    """
    reader = LogReader.of(log_folder(settings.home, topic=None))
    return reader.drain(lambda chunks: stored(store.ingest(item for chunk in chunks for item in chunk.items())))
