"""Riding out an outage in a loop: say so once, back off, and say when it is over."""

from __future__ import annotations

import logging
import os
import threading
import time
from collections.abc import Callable

from .errors import LifecycleError
from .text import duration

logger = logging.getLogger("lifecycle")

_FIRST_PAUSE_S = 0.5
_LONGEST_PAUSE_S = 10.0
_GRACE_S = 8


class Outage:
    """`meanwhile` tells the reader of the log what becomes of the events."""

    def __init__(self, meanwhile: str, catch: type[Exception] = LifecycleError) -> None:
        self._meanwhile, self._catch = meanwhile, catch
        self._began_at = 0.0
        self.pause_s = 0.0
        """How long to wait before the next try; 0 while all is well."""

    def attempt(self, work: Callable[[], object]) -> bool:
        """Returns whether the work succeeded."""
        try:
            work()
        except (self._catch, OSError) as error:
            if not self.pause_s:
                self._began_at = time.monotonic()
                logger.warning("%s; trying again, and %s", error, self._meanwhile)
            self.pause_s = min(self.pause_s * 2 or _FIRST_PAUSE_S, _LONGEST_PAUSE_S)
            return False
        if self.pause_s:
            logger.info("working again after %s", duration(time.monotonic() - self._began_at))
            self.pause_s = 0.0
        return True


def exit_if_stuck(stop: threading.Event) -> None:
    """For a daemon: once `stop` is set, end the process after a while, even if a frozen server holds up its batch."""

    def watch() -> None:
        stop.wait()
        time.sleep(_GRACE_S)
        try:
            logger.warning("stopping with a batch unfinished after %d s; the next run does it again", _GRACE_S)
        finally:
            os._exit(1)

    threading.Thread(target=watch, name="lifecycle-grace", daemon=True).start()
