"""Pruning on a schedule, for `consume` and `serve`."""

from __future__ import annotations

import contextlib
import logging
import threading
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta

from lifecycle._base.retry import Outage
from lifecycle._base.settings import Settings
from lifecycle._base.text import clock
from lifecycle._store import Store, pruning

from .consumer import group_of

logger = logging.getLogger("lifecycle")

_POLL_S = 2.0
_FINISH_S = 5.0
_MINUTE_S, _HOUR_S, _DAY_S = 60, 3600, 86400


def prune_older(store: Store, age_s: float) -> None:
    cut = datetime.now(UTC) - timedelta(seconds=age_s)
    if removal := pruning.prune(store, cut):
        logger.info("Pruned what was over before %s. %s", clock(cut), "; ".join(removal.lines()))


@contextlib.contextmanager
def pruning_on_schedule(store: Store, settings: Settings, age_s: float) -> Iterator[None]:
    """Meanwhile, through any outage: at once, and then after each tenth of the age, from a minute to a day."""
    stop = threading.Event()

    def once() -> None:
        if settings.kafka:
            _wait_for_consumers(store, settings, stop)
        if not stop.is_set():
            prune_older(store, age_s)

    def run() -> None:
        outage = Outage("old history stays meanwhile", Exception, _HOUR_S)
        while not stop.is_set():
            stop.wait(min(max(age_s / 10, _MINUTE_S), _DAY_S) if outage.attempt(once) else outage.pause_s)

    thread = threading.Thread(target=run, name="lifecycle-prune", daemon=True)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join(_FINISH_S)


def _wait_for_consumers(store: Store, settings: Settings, stop: threading.Event) -> None:
    """Until they have stored what the topic holds now. Else an old job's end might go before its start has come."""
    from lifecycle._kafka.topic import extents, readable_ends

    ends, group = readable_ends(settings), group_of(store, settings)
    while any(extent._replace(end=ends.get(extent.partition, 0)).lag for extent in extents(settings, group)):
        if stop.wait(_POLL_S):
            return
