"""Writing events to a file, which takes its name only once it is whole and on disk."""

from __future__ import annotations

import contextlib
import errno
import gzip
import os
import sys
import uuid
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import IO

from lifecycle._base.errors import LifecycleError, UsageError

from .progress import progress

_File = IO[bytes] | gzip.GzipFile


def write_lines(file: _File, lines: Iterator[bytes], doing: str) -> int:
    written = 0
    with progress(doing, "lines") as advance:
        while batch := list(islice(lines, 1000)):
            file.write(b"\n".join(batch) + b"\n")
            written += len(batch)
            advance(len(batch))
    return written


@contextlib.contextmanager
def output_file(path: Path | None) -> Iterator[_File]:
    """Standard output, a pipe or device, or a file. A failure never replaces a good one."""
    if path is None:
        yield sys.stdout.buffer
    elif path.exists() and not path.is_file():
        with path.open("wb") as file:
            yield file
    else:
        with _drafted(path, path.with_name(f"{path.name}.partial"), replace=True) as stream:
            yield stream


@contextlib.contextmanager
def new_file(path: Path) -> Iterator[_File]:
    """It touches no file that exists, even one that has appeared meanwhile."""
    try:
        with _drafted(path, path.with_name(f"{path.name}.{uuid.uuid4().hex[:8]}.partial"), replace=False) as stream:
            yield stream
    except OSError as error:
        cause = "its disk is full" if error.errno == errno.ENOSPC else error.strerror or error
        raise LifecycleError(f"cannot write {path}: {cause}. Nothing was removed") from None


def require_new(path: Path) -> None:
    if str(path) == "-":
        raise UsageError("--archive needs a file, since it must be on disk before anything is removed")
    if os.path.lexists(path):
        raise LifecycleError(f"{path} exists, and an archive never replaces a file: choose a new name")
    if not path.parent.is_dir():
        raise LifecycleError(f"cannot write {path}: there is no folder {path.parent}")


@contextlib.contextmanager
def _drafted(path: Path, draft: Path, *, replace: bool) -> Iterator[_File]:
    try:
        with draft.open("wb") as file:
            with gzip.GzipFile("", "wb", 4, file) if path.suffix == ".gz" else contextlib.nullcontext(file) as stream:
                yield stream
            file.flush()
            os.fsync(file.fileno())
        if not replace:
            path.touch(exist_ok=False)
        draft.replace(path)
        folder = os.open(path.parent, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)
    finally:
        draft.unlink(missing_ok=True)
