"""Keeping events from the log while a test looks at them.

The test's own process appends to a list. Its children append to a file, which exists only while a capture is open. They
know its name from a fork, from their environment, or from a pickled handle.
"""

from __future__ import annotations

import contextlib
import os
import tempfile
import threading
from collections.abc import Iterator

from lifecycle._wire.rejects import Reject, from_line
from lifecycle.events import Event, InvalidEvent

VARIABLE = "LIFECYCLE_CAPTURE"

file = os.environ.get(VARIABLE)
"""Where a capture takes children's lines, if this process may be inside one."""
lists: list[list[Event]] = []
"""This process's open captures, the innermost last."""

_rejects: list[Reject] = []
_read_bytes = 0
_reading = threading.RLock()
# The same for all of a process's captures, since a fork server keeps the environment that it had in the first.
_RUN = os.urandom(8).hex()


def take(line: bytes) -> bool:
    """Returns whether a capture has taken the line."""
    if lists:
        _read_children()
        _keep(line)
        return True
    try:
        with open(os.open(file or "", os.O_WRONLY | os.O_APPEND), "wb", buffering=0) as shared:
            shared.write(line)
    except OSError:
        return False
    return True


def is_open() -> bool:
    return file is not None and os.path.exists(file)


@contextlib.contextmanager
def opened() -> Iterator[list[Event]]:
    pid = os.getpid()
    with contextlib.nullcontext() if lists else _shared_file():
        if lists:
            _read_children()
        lists.append([])
        try:
            yield lists[-1]
        finally:
            if os.getpid() == pid:
                _read_children()
                lists.pop()
            rejects, _rejects[:] = _rejects[:], []
    if rejects:
        raise InvalidEvent(f"in a child process, at {rejects[0].origin}: {rejects[0].cause}")


@contextlib.contextmanager
def _shared_file() -> Iterator[None]:
    global file, _read_bytes
    pid, outer = os.getpid(), file
    own = os.path.join(tempfile.gettempdir(), f"lifecycle-capture-{_RUN}-{pid}")
    os.close(os.open(own, os.O_CREAT | os.O_EXCL, 0o600))
    file = os.environ[VARIABLE] = own
    _read_bytes = 0
    try:
        yield
    finally:
        if os.getpid() == pid:
            file = outer
            os.environ.pop(VARIABLE, None)
            os.environ.update({VARIABLE: outer} if outer else {})
            os.unlink(own)


def _read_children() -> None:
    global _read_bytes
    with _reading, open(file or "", "rb") as shared:
        shared.seek(_read_bytes)
        *lines, unfinished = shared.read().split(b"\n")
        _read_bytes = shared.tell() - len(unfinished)
        for line in lines:
            _keep(line)


def _keep(line: bytes) -> None:
    if isinstance(item := from_line(line, "its emit"), Reject):
        _rejects.append(item)
    else:
        lists[-1].append(item)


def _after_fork() -> None:
    global _reading
    _reading = threading.RLock()
    lists.clear()
    _rejects.clear()


os.register_at_fork(after_in_child=_after_fork)
