"""Appending to the log. This runs inside the scheduler, so it never waits for the network and never raises."""

from __future__ import annotations

import contextlib
import errno
import fcntl
import os
import re
import threading
import time
from collections import deque
from collections.abc import Callable
from pathlib import Path

from .files import OPEN, SEALED, WRITE_FOR_S, cluster_suffix, drops_folder, log_folder, used_bytes

_MAX_FILE_BYTES = 16 * 2**20
_RECHECK_S = 1.0
_HIGH_FD = 200


class LogWriter:
    """One process's writer for one destination. Safe among threads and in signal handlers.

    `report(kind, message)` is told of each dropped event. After a fork, the child must call `after_fork`.
    """

    def __init__(
        self,
        home: Path,
        topic: str | None,
        max_bytes: int,
        report: Callable[[str, str], None],
        kafka: str | None = None,
    ) -> None:
        self._home, self._max_bytes, self._report = home, max_bytes, report
        self._arguments = (home, topic, max_bytes, report, kafka)
        self._suffix = cluster_suffix(kafka)
        self.folder = log_folder(home, topic)
        self._fd = -1
        self._aside: LogWriter | None = None
        self.after_fork()

    def after_fork(self) -> None:
        """Forget the parent's file, lock and counts."""
        if self._fd >= 0 and self._is_ours():
            os.close(self._fd)
        if self._aside is not None:
            self._aside.after_fork()
        self._lock = threading.RLock()
        self._inside: set[int] = set()  # the threads that hold the lock or wait for it
        self._interrupting: deque[bytes] = deque()
        self._aside_turn = threading.Lock()
        self._fd = -1
        self._stem = ""
        self._identity = (0, 0)
        self._size = self._room = 0
        self._opened_at = self._checked_at = 0.0
        self._full_at = float("-inf")
        self._name = ""
        self._counter = ""
        self._counted_from = 0
        self.dropped = 0
        self.written = 0

    def append(self, line: bytes) -> bool:
        """Hand one line, with its newline, to the operating system. Returns False if it was dropped.

        It is one function, since each call would add 2% to an emit.
        """
        thread = threading.get_ident()
        if thread in self._inside:
            self._interrupting.append(line)
            return self._write_aside()
        try:
            self._inside.add(thread)
            with self._lock:
                while True:
                    now, size = time.time(), len(line)
                    try:
                        fits = 0.0 <= now - self._checked_at < _RECHECK_S and self._size + size <= self._room
                        if not fits and not self._make_room(size, now):
                            cause = f"the log in {self._home} is at its cap of {self._max_bytes:,} bytes"
                            return self._drop("full", cause)
                        done = os.write(self._fd, line)
                        while done < size:
                            done += os.write(self._fd, line[done:])
                    except OSError as error:
                        if error.errno == errno.EBADF and self._size:
                            self._seal()
                            continue
                        self._discard_torn_line()
                        return self._drop("write", f"cannot write to the log in {self.folder}: {error.strerror}")
                    except BaseException:
                        # Ctrl-C, or a signal handler's exception: the file's true size is unknown, so write no more.
                        self._seal()
                        raise
                    self._size += size
                    self.written += 1
                    if time.time() - now <= WRITE_FOR_S:
                        return True
                    # The process was suspended in the middle, and the file may have been taken for a dead writer's.
                    self._seal()
        finally:
            self._inside.discard(thread)

    def seal(self, *, only_if_old: bool = False) -> None:
        """Close the current file for good. A later line opens another."""
        thread = threading.get_ident()
        if thread in self._inside:
            return
        try:
            self._inside.add(thread)
            # Bounded, since at exit a daemon thread may be stuck in a write to a dead disk.
            if self._lock.acquire(timeout=1):
                try:
                    if not only_if_old or abs(time.time() - self._opened_at) >= WRITE_FOR_S:
                        self._seal()
                        self._count_drops()
                finally:
                    self._lock.release()
        finally:
            self._inside.discard(thread)
        self._write_aside()
        if self._aside is not None:
            self._aside.seal(only_if_old=only_if_old)

    def _write_aside(self) -> bool:
        """A signal handler may never return to the write that it interrupted, so its line goes to a second file.

        A handler that interrupts this in turn only leaves its line here. If it wrote, a quick timer and a slow disk
        would nest handlers until the host's stack overflows.
        """
        written, turn = True, self._aside_turn
        while self._interrupting and turn.acquire(blocking=False):
            try:
                self._aside = self._aside or LogWriter(*self._arguments)
                while self._interrupting:
                    written &= self._aside.append(self._interrupting[0])
                    self._interrupting.popleft()
                    self.written += 1
            finally:
                turn.release()
        return written

    def _make_room(self, size: int, now: float) -> bool:
        if self._fd >= 0:
            young = 0 <= now - self._opened_at < WRITE_FOR_S - _RECHECK_S
            if young and self._size + size <= self._room and self._is_ours(linked=True):
                self._checked_at = now
                return True
            self._seal()
        if 0 <= now - self._full_at < _RECHECK_S:
            return False
        free = self._max_bytes - used_bytes(self._home)
        if free < size:
            # A line that is merely too large says nothing about the next one.
            self._full_at = now if free < 4096 else self._full_at
            return False
        self.folder.mkdir(parents=True, exist_ok=True)
        drops_folder(self._home).mkdir(exist_ok=True)
        self._stem = f"{self.folder}/{time.strftime('%Y%m%dT%H%M%S', time.gmtime(now))}-{_unique_name()}"
        self._stem += self._suffix
        self._fd = _create(self._stem + OPEN)
        status = os.fstat(self._fd)
        self._identity = (status.st_dev, status.st_ino)
        # Small against the cap, since a file is only removed whole and the cap is only checked between files.
        self._size, self._room = 0, max(size, min(free, _MAX_FILE_BYTES, self._max_bytes // 16))
        self._opened_at = self._checked_at = now
        self._count_drops()
        return True

    def _is_ours(self, *, linked: bool = False) -> bool:
        """A host that closes all its descriptors may since have been given our number for a file of its own."""
        try:
            status = os.fstat(self._fd)
        except OSError:
            return False
        return (status.st_dev, status.st_ino) == self._identity and (status.st_nlink > 0 or not linked)

    def _seal(self) -> None:
        if self._fd < 0:
            return
        ours, fd = self._is_ours(), self._fd
        self._fd, self._room = -1, 0
        # Closing first makes NFS flush, so a sealed file is whole wherever it is seen.
        try:
            if ours:
                os.close(fd)
        except OSError as error:
            self._report("write", f"cannot write to the log in {self.folder}: {error.strerror}; events may be lost")
        with contextlib.suppress(OSError):
            os.rename(self._stem + OPEN, self._stem + SEALED)

    def _discard_torn_line(self) -> None:
        if self._fd >= 0 and self._is_ours():
            stem, empty = self._stem, self._size == 0
            with contextlib.suppress(OSError):
                os.ftruncate(self._fd, self._size)
                if empty:
                    os.unlink(stem + OPEN)
        self._seal()

    def _drop(self, kind: str, cause: str) -> bool:
        self.dropped += 1
        self._count_drops()
        self._report(kind, f"{cause}; new events are dropped, and counted in `lifecycle status`")
        return False

    def _count_drops(self) -> None:
        """Put the count in a file's name. Where even that fails, the next drop, file or seal tries again."""
        if self.dropped == self._counted_from:
            return
        self._name = self._name or _unique_name()
        counter = f"{drops_folder(self._home)}/{self._name}.{self.dropped - self._counted_from}"
        with contextlib.suppress(OSError):
            if not self._counter:
                drops_folder(self._home).mkdir(parents=True, exist_ok=True)
                os.close(os.open(counter, os.O_WRONLY | os.O_CREAT, 0o666))
            elif counter != self._counter:
                try:
                    os.rename(self._counter, counter)
                except FileNotFoundError:
                    # Someone has reset the count: start again from what they saw.
                    self._counted_from += int(self._counter.rpartition(".")[2])
                    self._counter = ""
                    self._count_drops()
                    return
            self._counter = counter


def _create(path: str) -> int:
    """With a high number: a host that closes all its descriptors is then slow to give ours to a file of its own."""
    fd = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL | os.O_APPEND, 0o666)
    try:
        high = fcntl.fcntl(fd, fcntl.F_DUPFD_CLOEXEC, _HIGH_FD)
    except OSError:
        return fd
    os.close(fd)
    return high


def _unique_name() -> str:
    host = re.sub(r"[^A-Za-z0-9]", "_", os.uname().nodename)[:40]
    return f"{host}-{os.getpid()}-{os.urandom(6).hex()}"
