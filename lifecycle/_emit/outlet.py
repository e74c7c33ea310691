"""Where a process's tracers put their lines: one log writer and one shipper per destination, shared among them."""

from __future__ import annotations

import atexit
import contextlib
import logging
import os
import sys
import threading
from collections.abc import Callable
from typing import TYPE_CHECKING

from lifecycle._base.settings import Settings
from lifecycle._log import LogWriter

if TYPE_CHECKING:
    from lifecycle._kafka.shipper import BackgroundShipper

logger = logging.getLogger("lifecycle")

_EXIT_WAIT_S = 4.0
_MAX_REPORTED = 100

_outlets: dict[str, Outlet] = {}
_reported: set[str] = set()


def report_once(kind: str, message: str) -> None:
    """Log the first fault of each kind in this process."""
    if kind not in _reported and len(_reported) < _MAX_REPORTED:
        _reported.add(kind)
        with contextlib.suppress(Exception):
            logger.warning("lifecycle: %s", message)


def outlet_for(settings: Settings, *, ship: bool) -> Outlet:
    key = repr((settings, settings.kafka_options, ship))
    return _outlets.get(key) or _outlets.setdefault(key, Outlet(settings, ship=ship))


class Outlet:
    def __init__(self, settings: Settings, *, ship: bool) -> None:
        self._settings = settings
        self._ships = ship and bool(settings.kafka)
        topic = settings.topic if settings.kafka else None
        self.writer = LogWriter(settings.home, topic, settings.log_max_bytes, report_once, settings.kafka)
        self._shipper: BackgroundShipper | None = None
        self._parents_shippers: list[BackgroundShipper] = []
        self._unstarted = threading.Lock()
        self.append: Callable[[bytes], bool] = self._append_and_start
        if self._ships:
            # Now, so that no emit pays for it, and no fork finds a thread of ours in the middle of an import.
            with contextlib.suppress(Exception):
                from lifecycle._kafka import shipper  # noqa: F401

    def _append_and_start(self, line: bytes) -> bool:
        written = self.writer.append(line)
        self._start()
        return written

    def flush(self, timeout_s: float) -> bool:
        if not self._settings.kafka:
            return True
        self._start()
        return self._shipper is not None and self._shipper.flush(timeout_s)

    def _start(self) -> None:
        if not self._unstarted.acquire(blocking=False):
            return
        self.append = self.writer.append
        # A child of multiprocessing runs that module's finalizers, but not atexit's.
        if (util := sys.modules.get("multiprocessing.util")) is not None:
            util.Finalize(None, self._finish, exitpriority=0)
        if self._ships:
            try:
                from lifecycle._kafka.shipper import BackgroundShipper

                self._shipper = BackgroundShipper(self._settings, self.writer)
            except Exception as error:
                report_once("ship", f"cannot ship from this process: {error}; events wait in the local log")

    def _finish(self) -> None:
        with contextlib.suppress(Exception):
            self.writer.seal()
            shipper, self._shipper = self._shipper, None
            if shipper is not None:
                shipper.last_chance(_EXIT_WAIT_S)

    def _after_fork(self) -> None:
        self.writer.after_fork()
        if self._shipper is not None:
            # Kept from the garbage collector, whose finalizers would act on the parent's connections.
            self._parents_shippers.append(self._shipper)
        self._shipper, self._unstarted, self.append = None, threading.Lock(), self._append_and_start


def finish_all() -> None:
    """Seal this process's files, and give Kafka a short chance to take them."""
    for outlet in list(_outlets.values()):
        outlet._finish()


def _after_fork() -> None:
    for outlet in list(_outlets.values()):
        outlet._after_fork()


atexit.register(finish_all)
os.register_at_fork(after_in_child=_after_fork)
