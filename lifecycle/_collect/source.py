"""A file, standard input or a folder, and the ways to read one as a stream."""

from __future__ import annotations

import codecs
import gzip
import hashlib
import io
import os
import sys
import tempfile
import weakref
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import IO, Any

from lifecycle._wire.rejects import MAX_KEPT_BYTES, Reject

from . import bytes as _bytes
from . import json as _json
from . import tables as _tables
from .records import Record, Refused

_HEAD_BYTES = 2**16


class Source:
    """A path, `-` for standard input, or `Source("name", data=b"...")`.

    Every reader streams, and sees through gzip, byte-order marks, UTF-16, and CRLF or CR. Bytes that are not UTF-8
    are read as Windows-1252. A reader leaves out what it cannot read (an endless line, a line of broken JSON, a row
    with too many cells): the command stores it as a reject, and elsewhere it goes to `rejects`. If nothing more can be
    read, it raises Refused. A file can be read any number of times; a pipe once, unless you `spool` it first.
    """

    def __init__(self, path: str | os.PathLike[str], *, data: bytes | None = None) -> None:
        self._stdin = data is None and path == "-"
        self.name = "standard input" if self._stdin else os.fspath(path)
        """As the user wrote it."""
        self.path = None if self._stdin or data is not None else Path(os.path.abspath(path))
        """Absolute; None for standard input and for `data`."""
        self.rejects: list[Reject] = []
        self._data = data
        self._on_reject: Callable[[Reject], None] = self.rejects.append
        self._system = ""
        self._on_read: Callable[[], None] = lambda: None
        self._is_pipe = self._stdin or (self.path is not None and self.path.exists() and not self.path.is_file())
        self._is_pipe &= not self.is_folder
        # Absolute, so that a reject is the same one from whichever folder its import is repeated.
        self._place = str(self.path or self.name)
        self._pipe: Iterator[bytes] | None = None
        self._spooled: IO[bytes] | None = None
        self._line_number = 0

    def __repr__(self) -> str:
        return f"Source({self.name!r})"

    @property
    def is_folder(self) -> bool:
        return self.path is not None and self.path.is_dir()

    def child(self, path: str | os.PathLike[str]) -> Source:
        """A file in this folder, or at an absolute path. Its rejects go where this source's do."""
        child = Source((self.path or Path()) / path)
        child._report_to(self._on_reject, self._system)
        child._on_read = self._on_read
        return child

    @cached_property
    def head(self) -> str:
        """The first 64 KiB as text, with lines ending in `\\n`; "" for a folder. Looking uses nothing up."""
        if self.is_folder:
            return ""
        head, chunks = _bytes.peek(self._open(), _HEAD_BYTES)
        if self._is_pipe:
            self._pipe = chunks
        return _bytes.decode(head[:_HEAD_BYTES]).replace("\r\n", "\n").replace("\r", "\n")

    def spool(self) -> None:
        """Before reading a pipe, copy it to a temporary file so that it can be read again. A file needs nothing."""
        if self._is_pipe and self._spooled is None:
            file = tempfile.TemporaryFile()  # noqa: SIM115
            weakref.finalize(self, file.close)
            file.writelines(self._chunks())
            file.flush()
            self._spooled = file

    def lines(self) -> Iterator[Record[str]]:
        """Each line that is not blank, without its end, numbered from 1."""
        place = f"{self._place}, line"
        for number, raw in self._raw_lines():
            yield Record(_bytes.decode(raw), place, number, raw)

    def follow(self, memory: dict[str, Any]) -> Iterator[Record[str]]:
        """The lines that a growing file has gained. `memory`, a part of a watcher's state, keeps the place.

        A last line with no end is still being written, and waits.
        """
        assert self.path is not None
        try:
            with (gzip.open if self.path.suffix == ".gz" else open)(self.path, "rb") as file:
                file.seek(memory.setdefault("offset", 0))
                limit = _bytes.MAX_LINE_BYTES
                while (line := file.readline(limit)).endswith(b"\n") or len(line) == limit:
                    memory["offset"] += len(line)
                    memory["line"] = memory.get("line", 0) + 1
                    raw = line.rstrip(b"\r\n")
                    yield Record(_bytes.decode(raw), f"{self._place}, line", memory["line"], raw)
        except (EOFError, zlib.error, gzip.BadGzipFile) as error:
            raise Refused(f"it is cut short or damaged ({error})") from None

    def fingerprint(self) -> str | None:
        """Names a log by its first line, which outlasts renaming and packing. None until that line is whole."""
        try:
            line = io.BytesIO(_bytes.peek(self._open(), 4096)[0]).readline(4096)
        except Refused:
            return None
        return hashlib.sha256(line).hexdigest()[:16] if line.endswith(b"\n") or len(line) == 4096 else None

    def json(self, *expand: str) -> Iterator[Record[Any]]:
        """Each JSON value, from one document, pages in a row or JSON lines. A top-level array gives its items.

        `expand` names keys whose lists may be huge. With `json("jobs")`, `{"jobs": [A, B], "total": 2}` gives A and B,
        each with `record.key == "jobs"`, and after them the rest, `{"jobs": [], "total": 2}`, with an empty `key`.
        """
        if _json.is_json_lines(self.head):
            return _json.from_lines(self.lines(), expand, self._reject)
        return _json.from_stream(self._chunks(), expand, self._place)

    def columns(self, known: Iterable[str], *, delimiter: str | None = None) -> list[str]:
        """The names in the table's header, as written, or [] if it has none. Looks only at `head`.

        The header is the first line with the most `known` names, compared by `column_key`. Its delimiter is a comma,
        semicolon, tab or `|`, unless one is given.
        """
        header = _tables.find_header(self.head, known, delimiter)
        return [name for name in header.names if name] if header else []

    def rows(
        self, known: Iterable[str], *, delimiter: str | None = None, quoted: bool = True
    ) -> Iterator[Record[dict[str, str]]]:
        """Each row below the header that `columns` finds, as a dict from `column_key(name)` to the stripped cell.

        Skips titles, empty rows, rules of dashes and repeats of the header. With `quoted=False`, `"` is plain text.
        """
        names: Sequence[str] = list(known)
        header = _tables.find_header(self.head, names, delimiter)
        if header is None:
            raise Refused(f"it has no header with any of the columns {', '.join(names[:12])}")
        return _tables.rows(self.lines(), header, quoted, self._reject)

    def _report_to(self, on_reject: Callable[[Reject], None], system: str) -> None:
        self._on_reject, self._system = on_reject, system

    def _reject(self, record: Record[Any], cause: str) -> None:
        self._on_reject(Reject(record.data[:MAX_KEPT_BYTES], record.origin, cause, self._system))

    def _raw_lines(self) -> Iterator[tuple[int, bytes]]:
        for number, raw in enumerate(_bytes.split_lines(self._chunks()), 1):
            self._line_number = number
            raw = raw.removeprefix(codecs.BOM_UTF8)  # files joined with cat
            if len(raw) > _bytes.MAX_LINE_BYTES:
                cause = f"the line is longer than the limit of {_bytes.MAX_LINE_BYTES // 2**20} MiB"
                self._reject(Record(raw, f"{self._place}, line", number), cause)
            elif raw and not raw.isspace():
                yield number, raw
        self._line_number = 0

    def _chunks(self) -> Iterator[bytes]:
        self._on_read()
        if (spooled := self._spooled) is not None:
            offsets = range(0, os.fstat(spooled.fileno()).st_size, _bytes.CHUNK_BYTES)
            return (os.pread(spooled.fileno(), _bytes.CHUNK_BYTES, offset) for offset in offsets)
        if not self._is_pipe:
            return self._open()
        _ = self.head
        chunks, self._pipe = self._pipe, None
        if chunks is None:
            raise Refused("a pipe can be read only once; save it to a file")
        return chunks

    def _open(self) -> Iterator[bytes]:
        return _bytes.as_utf8(self._as_saved())

    def _as_saved(self) -> Iterator[bytes]:
        try:
            if self.path is not None:
                with self.path.open("rb", buffering=0) as file:
                    yield from _chunks_of(file)
            elif self._stdin and sys.stdin is None:
                raise Refused("it is closed")
            else:
                yield from _chunks_of(sys.stdin.buffer if self._data is None else io.BytesIO(self._data))
        except OSError as error:
            raise Refused(f"it cannot be read: {error.strerror or error}") from None


def _chunks_of(file: IO[bytes]) -> Iterator[bytes]:
    return iter(lambda: file.read(_bytes.CHUNK_BYTES), b"")
