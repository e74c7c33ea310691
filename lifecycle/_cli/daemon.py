"""What the commands that run until they are stopped have in common."""

from __future__ import annotations

import logging
import os
import threading
import time

logger = logging.getLogger("lifecycle")

_GRACE_S = 8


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
