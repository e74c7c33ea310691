"""Finishing what a killed process or a full disk left half done, and folding anew what an older version folded."""

from __future__ import annotations

import contextlib
import copy
import logging
import threading
from collections.abc import Iterator, Mapping

from lifecycle._base import progress
from lifecycle.fold import _REVISION

from . import maintenance, pruning
from .connection import ReadOnly
from .database import SQL
from .disk import DiskFull
from .journal import Entry, Unfolded
from .store import Store

logger = logging.getLogger("lifecycle")


def recover(store: Store, state: Mapping[str, str]) -> None:
    """Work that cannot be written now becomes a caveat, and the store tries it again before it takes any event."""
    store.around_writing = pruning.Guard(store, state.get(pruning.MARK, ""))
    _finish(store, state)
    if not store.caveats:
        return
    # Without the hook, since finishing a rebuild may store events too.
    worker, turn = copy.copy(store), threading.Lock()
    worker.before_writing = []

    def try_again() -> None:
        with turn:
            if store.before_writing:
                store.caveats.clear()
                _finish(worker, store.query(SQL["state"]).rows[0]["state"])
                for error in store.caveats.values():
                    raise error
                store.before_writing.clear()

    store.before_writing.append(try_again)


def _finish(store: Store, state: Mapping[str, str]) -> None:
    for entry in Entry.all(store, state, "forget"):
        with or_caveat(store, f"The system {entry.subject!r} is only partly removed, so do not trust its figures"):
            maintenance.finish_forgetting(store, entry)
            store.forgotten.add(entry.subject)
            logger.warning("Finished removing the system %r, which an earlier `forget` had begun.", entry.subject)
    for entry in filter(pruning.is_left_over, Entry.all(store, state, "prune")):
        if not pruning.has_begun(entry):
            with contextlib.suppress(DiskFull, ReadOnly):
                pruning.finish(store, entry)
            continue
        with or_caveat(store, "A `prune` was cut off, and some of what it removes is still there"):
            pruning.finish(store, entry)
            logger.warning("Finished a `prune` that was cut off.")
    for batch in Unfolded.all(store, state, "unfolded"):
        command, systems = batch.details["command"], ", ".join(map(repr, sorted(batch.details["ids"])))
        with or_caveat(store, f"An unfinished `{command}` may have left some attempts of {systems} out of date"):
            # Even if its process seems to be at work, since folding twice does no harm.
            maintenance.settle(store, batch.entities)
            if batch.is_abandoned:
                batch.remove()
                if command == "import":
                    logger.warning("An `import` into %s was cut off. Run it again, unless you have.", systems)
    rebuilds = Entry.all(store, state, "rebuild")
    if int(state.get("fold", 0)) < _REVISION:
        with or_caveat(store, "The attempts are still as an earlier version folded them, and some figures differ"):
            if store.value(SQL["has_rows"]):
                logger.warning("Bringing the store up to date: folding its events anew, this once.")
                with progress.show("Folding", "entities", store.value(SQL["count_entities"])) as advance:
                    maintenance.fold_anew(store, rebuilds[0] if rebuilds else Entry(store, "rebuild"), advance)
            store.remember("fold", str(_REVISION))
    # It is ours if we began to finish it, and the disk was full.
    elif rebuilds and (rebuilds[0].is_abandoned or rebuilds[0].is_ours):
        with or_caveat(store, "A `rebuild` was cut off, and is not finished"):
            logger.warning("Finishing a `rebuild` that was cut off.")
            maintenance.fold_anew(store, rebuilds[0])


@contextlib.contextmanager
def or_caveat(store: Store, consequence: str) -> Iterator[None]:
    """For writing that a question need not wait for."""
    try:
        yield
    except (DiskFull, ReadOnly) as error:
        store.caveats[f"{consequence}, because {error}."] = error
