"""The caller's end of the process that asks the store.

The store is never opened in the caller's own process. The embedded engine takes over signal handlers, leaves threads
that hang a forked child and allows one folder a process, and its driver changes the filters of `warnings`.
"""

from __future__ import annotations

import contextlib
import os
import signal
import subprocess
import sys
import threading
import weakref
from multiprocessing.connection import Connection, Pipe
from typing import Any

from lifecycle._base.errors import LifecycleError, Unavailable

# It gets this process's sys.path, so that it runs the same copy of the package.
_START = "import sys; sys.path[:] = sys.argv[2:]; from lifecycle._query.worker import main; main(int(sys.argv[1]))"
_EXIT_S = 30
_ENDED = object()


class Worker:
    """Starts its process when it is first asked, and again if that has ended. Threads take turns."""

    def __init__(self) -> None:
        self._owner = os.getpid()
        self._turn = threading.Lock()
        self._running: _Process | None = None

    def ask(self, request: object) -> Any:
        """The reply. If that is an error, it is raised."""
        self._leave_to_the_parent()
        with self._turn:
            reply = self._running.ask(request) if self._running else _ENDED
            if reply is _ENDED:
                self._running = _Process()
                reply = self._running.ask(request)
            if reply is _ENDED:
                status = self._running and self._running.process.returncode
                raise Unavailable(f"the process that asks the store ended with status {status}, and no answer")
        if isinstance(reply, LifecycleError):
            raise reply
        return reply

    def stop(self) -> None:
        self._leave_to_the_parent()
        with self._turn:
            if self._running:
                self._running.stop()

    def _leave_to_the_parent(self) -> None:
        """A forked child starts a process of its own, or the two would read each other's replies."""
        if self._owner != os.getpid():
            self._owner, self._turn, self._running = os.getpid(), threading.Lock(), None


class _Process:
    def __init__(self) -> None:
        self._pipe, theirs = Pipe()
        with theirs:
            # In a session of its own, so that Ctrl-C reaches it only through `ask`, and Ctrl-Z never freezes the store.
            self.process = subprocess.Popen(
                [sys.executable, "-c", _START, str(theirs.fileno()), *map(str, sys.path)],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                pass_fds=[theirs.fileno()],
                start_new_session=True,
            )
        self.stop = weakref.finalize(self, _stop, self.process, self._pipe)

    def ask(self, request: object) -> Any:
        """The reply, or _ENDED."""
        if self.process.poll() is not None:
            return _ENDED
        try:
            self._pipe.send(request)
            return self._pipe.recv()
        except (EOFError, ConnectionError):
            self.stop()
            return _ENDED
        except BaseException:
            # After Ctrl-C or a timeout's signal, the query must end, and its reply must not be taken for the next one.
            self.process.send_signal(signal.SIGINT)
            self.stop()
            raise


def _stop(process: subprocess.Popen[bytes], pipe: Connection[Any, Any]) -> None:
    with pipe, contextlib.suppress(OSError):
        # To a forked child it has ended already. Closing alone is not enough, since such a child holds the pipe too.
        if process.poll() is None:
            pipe.send(None)
    try:
        process.wait(_EXIT_S)
    except subprocess.TimeoutExpired:
        process.kill()
        process.wait()
