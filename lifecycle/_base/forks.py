"""Work in a short-lived copy of this process, which inherits its input and only computes."""

from __future__ import annotations

import gc
import os
import pickle
import signal
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, suppress
from typing import Generic, NoReturn, TypeVar

T = TypeVar("T")

_PATIENCE_S = 20
_MAX_FILES = 4096
_AT_ONCE = min(os.cpu_count() or 1, 4)


class Fork(Generic[T]):
    """Starts `work` at once, and promises no result: the caller must be able to do the work itself.

    The copy has none of our files or locks. If we are killed, it ends when it finds that nobody reads its result.
    """

    def __init__(self, work: Callable[[], T]) -> None:
        self._pid = 0
        ours, theirs = os.pipe()
        self._pipe = os.fdopen(ours, "rb")
        # Ctrl-C reaches the copy too, where it must not unwind the caller's stack.
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
        try:
            # Python warns that the copy may wait for another thread's lock. The alarm would end that.
            with suppress(OSError), warnings.catch_warnings(action="ignore", category=DeprecationWarning):
                if not (pid := os.fork()):
                    _serve(work, theirs)
                self._pid = pid
        finally:
            os.close(theirs)
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)

    def result(self) -> T | None:
        """Waits for it. None if the copy could not start, raised or was killed."""
        try:
            result: T = pickle.loads(self._pipe.read())
        except (EOFError, pickle.UnpicklingError):
            return None
        return result

    def close(self) -> None:
        self._pipe.close()
        if pid := self._pid:
            self._pid = 0
            with suppress(ProcessLookupError, ChildProcessError):  # where SIGCHLD is ignored, it may be gone
                os.kill(pid, signal.SIGKILL)
                os.waitpid(pid, 0)


def on_several_cores(works: Sequence[Callable[[], T]]) -> Iterator[T]:
    """The result of each, in order. Work whose copy fails, or gives None, is done again here."""
    for first in range(0, len(works), _AT_ONCE):
        own, *others = works[first : first + _AT_ONCE]
        with ExitStack() as stack:
            forks = [stack.enter_context(closing(Fork(work))) for work in others]
            yield own()
            for work, fork in zip(others, forks, strict=True):
                yield work() if (result := fork.result()) is None else result


def _serve(work: Callable[[], object], pipe: int) -> NoReturn:
    try:
        gc.disable()
        os.closerange(0, pipe)
        os.closerange(pipe + 1, _MAX_FILES)
        signal.signal(signal.SIGALRM, signal.SIG_DFL)
        signal.alarm(_PATIENCE_S)
        with os.fdopen(pipe, "wb") as file:
            file.write(pickle.dumps(work()))
    finally:
        os._exit(0)
