"""The process that asks the store for `lifecycle.query`. It ends when its caller says so, is gone, or asks nothing."""

from __future__ import annotations

import logging
import os
import signal
import traceback
from logging.handlers import QueueHandler
from multiprocessing.connection import Connection
from queue import SimpleQueue
from typing import Any

from lifecycle._base.errors import LifecycleError, NotFound, Unavailable, UsageError
from lifecycle._base.message import Caveat
from lifecycle._base.settings import Settings

from .wording import in_python

# A notebook may stay open for days, and should not keep the engine's memory for so long.
_IDLE_S = 60


def main(descriptor: int) -> None:
    signal.signal(signal.SIGINT, signal.default_int_handler)  # The caller may have been ignoring it.
    logged: SimpleQueue[logging.LogRecord] = SimpleQueue()
    logging.getLogger("lifecycle").addHandler(QueueHandler(logged))
    # A copy, so that the pipe is open until the very end: writing to a closed one would send the caller SIGPIPE.
    with Connection(os.dup(descriptor)) as pipe:
        while pipe.poll(_IDLE_S) and (request := pipe.recv()):
            pipe.send(_reply(logged, *request))


def _reply(logged: SimpleQueue[logging.LogRecord], settings: Settings, question: str, arguments: Any) -> object:
    """What a command would log, such as that the disk is full, goes into the notes of the next answer."""
    try:
        from lifecycle._questions import Questions
        from lifecycle._store.embedded import ENGINE

        from . import replies

        ENGINE.lingers = True
        if (answer := getattr(replies, question)(Questions(settings), *arguments)) is not None:
            said = dict.fromkeys(logged.get().getMessage() for _ in range(logged.qsize()))
            answer._add_notes([Caveat(text) for text in said])
        return answer
    except LifecycleError as error:
        # As one of the public classes: the caller would have to import the store for any other.
        kind = next(kind for kind in (UsageError, NotFound, Unavailable, LifecycleError) if isinstance(error, kind))
        return kind(in_python(error.message))
    except ModuleNotFoundError as error:
        return LifecycleError(
            f"asking needs the extra [server] ({error}). `lifecycle report latency` says how to add it"
        )
    except OSError as error:
        return LifecycleError(f"{error.filename}: {error.strerror}" if error.filename else str(error))
    except Exception:
        return LifecycleError(f"a fault in lifecycle itself:\n{traceback.format_exc()}")
