"""Reading the log, at least once: a line is acknowledged only after its destination has it."""

from __future__ import annotations

import contextlib
import fcntl
import logging
import os
import threading
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO, ClassVar

from lifecycle._base.vocabulary import MAX_EVENT_BYTES

from .files import ABANDONED_AFTER_S, ACK, OPEN, SEALED, broker_names, is_for, names_in

# Parsing is imported where it is used: a report only looks whether there is a backlog, and must start quickly.
if TYPE_CHECKING:
    from lifecycle._wire.rejects import Reject
    from lifecycle.events import Event

logger = logging.getLogger("lifecycle")

_BATCH_BYTES = 8 * 2**20
_MAX_LINE_BYTES = MAX_EVENT_BYTES + 1


@dataclass(frozen=True)
class Chunk:
    """Whole lines from the bytes `start` to `end` of one file. `last` says that the file can go after them."""

    stem: str
    start: int
    end: int
    data: bytes
    last: bool

    def items(self) -> Iterator[Event | Reject]:
        from lifecycle._wire.rejects import from_line

        offset = self.start
        for line in self.data.split(b"\n"):
            if line.strip():
                yield from_line(line, _origin(self.stem, offset))
            offset += len(line) + 1


class LogReader:
    """Reads one destination's folder. Any number of processes may; they take turns only to save work."""

    _readers: ClassVar[dict[tuple[int, Path, str | None], LogReader]] = {}

    def __init__(self, folder: Path, kafka: str | None = None) -> None:
        """Given bootstrap servers, it leaves alone the files that were written for another cluster."""
        self._folder = folder
        self._brokers = broker_names(kafka) if kafka else None
        self._turn = threading.Lock()
        # Also kept here, so that a full disk, where no .ack can be written, does not mean reading it all again.
        self._acked: dict[str, int] = {}
        self._told_of_refusal = False

    @classmethod
    def of(cls, folder: Path, kafka: str | None = None) -> LogReader:
        """This process's reader of the folder."""
        return cls._readers.setdefault((os.getpid(), folder, kafka), cls(folder, kafka))

    def drain(
        self,
        deliver: Callable[[list[Chunk]], object],
        *,
        patience_s: float = 5.0,
        stop: threading.Event | None = None,
        batch_bytes: int = _BATCH_BYTES,
    ) -> int:
        """Deliver all that was in the log at the call, in batches. Returns the number of lines.

        An exception from `deliver` passes through, and that batch stays in the log. While another process has its turn,
        this waits for `patience_s` and then reads beside it, in case that one is stuck.
        """
        with self._turn:
            if not any(size > self._acked.get(stem, 0) or done for stem, size, done in self._files()):
                return 0
            with self._process_turn(patience_s):
                lines = 0
                for batch in self._batches(batch_bytes):
                    if chunks := [chunk for chunk in batch if chunk.data]:
                        deliver(chunks)
                    for chunk in batch:
                        self._acknowledge(chunk)
                        lines += chunk.data.count(b"\n")
                    if stop is not None and stop.is_set():
                        break
                return lines

    def backlog(self) -> dict[str, int]:
        """The bytes not yet acknowledged, for each file that has any."""
        waiting = {stem: size - self._offset(stem) for stem, size, _ in self._files()}
        return {stem: size for stem, size in waiting.items() if size > 0}

    def takes(self, stem: str) -> bool:
        return self._brokers is None or is_for(stem, self._brokers)

    def _files(self) -> list[tuple[str, int, bool]]:
        """Each file's stem and size, and whether its writer is done with it, oldest first."""
        # A listing can miss a file that is being sealed, but that happens to a file only once.
        names = {*names_in(self._folder), *names_in(self._folder)}
        stems = {name.rpartition(".")[0] for name in names if name.endswith((OPEN, SEALED))}
        self._acked = {stem: offset for stem, offset in self._acked.copy().items() if stem in stems}
        for name in names:
            if name.endswith(ACK) and name.removesuffix(ACK) not in stems:
                with contextlib.suppress(OSError):
                    os.unlink(self._folder / name)
        files = []
        for stem in sorted(filter(self.takes, stems)):
            for ending in (OPEN, SEALED):
                with contextlib.suppress(FileNotFoundError):
                    status = os.stat(f"{self._folder}/{stem}{ending}")
                    files.append((stem, status.st_size, ending == SEALED or self._abandoned(status.st_mtime)))
                    break
        return files

    def _abandoned(self, written_at: float) -> bool:
        """The file system's clock must agree. Over NFS ours may be hours ahead of it, and the file still in use."""
        if time.time() - written_at <= ABANDONED_AFTER_S:
            return False
        try:
            os.utime(self._folder)
            return os.stat(self._folder).st_mtime - written_at > ABANDONED_AFTER_S
        except OSError:
            return False

    def _batches(self, batch_bytes: int) -> Iterator[list[Chunk]]:
        batch: list[Chunk] = []
        room = batch_bytes
        for stem, size, done in self._files():
            if done:
                with contextlib.suppress(OSError):
                    os.rename(self._folder / (stem + OPEN), self._folder / (stem + SEALED))
            offset = self._offset(stem)
            while (offset < size or done) and (chunk := self._read(stem, offset, room)):
                batch.append(chunk)
                offset, room = chunk.end, room - len(chunk.data)
                if room <= 0:
                    yield batch
                    batch, room = [], batch_bytes
                    offset = max(offset, self._offset(stem))
                if chunk.last:
                    break
        if batch:
            yield batch

    def _read(self, stem: str, offset: int, wanted_bytes: int) -> Chunk | None:
        for ending in (OPEN, SEALED):
            try:
                with open(self._folder / (stem + ending), "rb") as file:
                    return _read_chunk(file, stem, offset, wanted_bytes, sealed=ending == SEALED)
            except FileNotFoundError:
                continue
            except PermissionError as error:
                # Another user's file in a shared home must not hold up all the others.
                if not self._told_of_refusal:
                    logger.warning("cannot read %s: %s; its events stay in the log", error.filename, error.strerror)
                self._told_of_refusal = True
        return None

    def _offset(self, stem: str) -> int:
        with contextlib.suppress(OSError, ValueError):
            self._acked[stem] = max(self._acked.get(stem, 0), int((self._folder / (stem + ACK)).read_bytes()))
        return self._acked.get(stem, 0)

    def _acknowledge(self, chunk: Chunk) -> None:
        self._acked[chunk.stem] = chunk.end
        # Failing here only means that the lines are delivered again.
        with contextlib.suppress(OSError):
            if chunk.last:
                os.unlink(self._folder / (chunk.stem + SEALED))
                os.unlink(self._folder / (chunk.stem + ACK))
            else:
                fd = os.open(self._folder / (chunk.stem + ACK), os.O_WRONLY | os.O_CREAT, 0o666)
                try:
                    os.write(fd, b"%020d" % chunk.end)
                finally:
                    os.close(fd)

    @contextlib.contextmanager
    def _process_turn(self, patience_s: float) -> Iterator[None]:
        """Where locks do not work, readers overlap.

        This runs inside schedulers, so it does not use filelock, which adds an audit hook to the whole process.
        """
        from lifecycle._base.retry import retry

        with contextlib.ExitStack() as stack:
            with contextlib.suppress(OSError):
                lock = stack.enter_context(open(self._folder / "reader.lock", "ab"))
                retry(
                    lambda: fcntl.lockf(lock, fcntl.LOCK_EX | fcntl.LOCK_NB),
                    when=lambda error: isinstance(error, BlockingIOError | PermissionError),
                    within_s=patience_s,
                    first_s=0.02,
                    longest_s=0.02,
                )
            yield


def _read_chunk(file: BinaryIO, stem: str, offset: int, wanted_bytes: int, *, sealed: bool) -> Chunk | None:
    """The whole lines from `offset` on. An open file's last line may be unfinished; a sealed file's is torn."""
    size = os.fstat(file.fileno()).st_size
    file.seek(offset)
    data = file.read(min(wanted_bytes, max(size - offset, 0)))
    if not data.endswith(b"\n"):
        data += file.readline(_MAX_LINE_BYTES)
    if not sealed:
        # Over NFS, pages that the writer has not flushed yet read as zeros.
        data = data.partition(b"\0")[0]
    whole = data[: data.rfind(b"\n") + 1]
    end = offset + len(whole)
    if not whole and not sealed:
        return None
    if not whole and data:
        from lifecycle._wire.rejects import MAX_KEPT_BYTES

        whole, end = _torn(data[:MAX_KEPT_BYTES], stem, offset), offset + min(len(data), MAX_KEPT_BYTES)
    return Chunk(stem, offset, end, whole, last=sealed and end >= size)


def _torn(data: bytes, stem: str, offset: int) -> bytes:
    from lifecycle._wire.rejects import Reject, from_line, to_line

    item = from_line(data, "")
    if isinstance(item, Reject):
        item = Reject(data, _origin(stem, offset), "a torn line: its writer died or its disk failed")
    return to_line(item) + b"\n"


def _origin(stem: str, offset: int) -> str:
    return f"log file {stem}, byte {offset}"
