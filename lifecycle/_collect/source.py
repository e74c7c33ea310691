"""A file, standard input or a folder, and the ways to read one as a stream."""

from __future__ import annotations

import codecs
import contextlib
import hashlib
import io
import json
import os
import re
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from lifecycle._wire.rejects import MAX_KEPT_BYTES, Reject

from . import bytes as _bytes
from . import json as _json
from . import tables as _tables
from .records import Record, Refused

_HEAD_BYTES = 2**16
_WORD = re.compile(rb"[\w\x80-\xff]+")


class Source:
    """A path, `-` for standard input, or `Source("name", data=b"...")`.

    Every reader streams, and sees through gzip, bzip2, xz, zstd, byte-order marks, UTF-16, and CRLF or CR. Unless an
    `encoding` is named, bytes that are not UTF-8 are read as Windows-1252. A reader leaves out what it cannot read (an
    endless line, a line of broken JSON, a row with too many cells): the command stores it as a reject, and elsewhere
    it goes to `rejects`. If nothing more can be read, it raises Refused. A file can be read any number of times; a
    pipe once, unless you `spool` it first.
    """

    def __init__(self, path: str | os.PathLike[str], *, data: bytes | None = None, encoding: str | None = None) -> None:
        self._stdin = data is None and path == "-"
        self.name = "standard input" if self._stdin else os.fspath(path)
        """As the user wrote it."""
        self.path = None if self._stdin or data is not None else Path(os.path.abspath(path))
        """Absolute; None for standard input and for `data`."""
        self.rejects: list[Reject] = []
        self._data = data
        self._given_encoding = encoding and codecs.lookup(encoding).name.removesuffix("-sig")
        self._odd_word = ""
        # Absolute, so that a reject is the same one from whichever folder its import is repeated.
        self._place = str(self.path or self.name)
        self._line_number = 0
        self._values: int | None = None  # how many `json` gave, but for empty pages
        self._delimiter = ""
        # A context replaces these.
        self._system = ""
        self._on_reject: Callable[[Reject], None] = self.rejects.append
        self._on_read: Callable[[Source], None] = lambda _: None

    def __repr__(self) -> str:
        return f"Source({self.name!r})"

    @property
    def is_folder(self) -> bool:
        return self.path is not None and self.path.is_dir()

    def child(self, path: str | os.PathLike[str]) -> Source:
        """A file in this folder, or at an absolute path. Its rejects go where this source's do."""
        child = Source((self.path or Path()) / path, encoding=self._given_encoding)
        child._system, child._on_reject, child._on_read = self._system, self._on_reject, self._on_read
        return child

    @cached_property
    def head(self) -> str:
        """The first 64 KiB as text, with lines ending in `\\n`; "" for a folder. Looking uses nothing up."""
        return "" if self.is_folder else self._start_text.replace("\r\n", "\n").replace("\r", "\n")

    def spool(self) -> None:
        """Before reading a pipe, have it copied to a temporary file so that it can be read again."""
        if self._pipe:
            self._pipe.keep_all = True

    def lines(self) -> Iterator[Record[str]]:
        """Each line that is not blank, without its end, numbered from 1."""
        return self._lines(blank=False)

    def follow(self, memory: dict[str, Any]) -> Iterator[Record[str]]:
        """The lines that a growing file has gained. `memory`, a part of a watcher's state, keeps the place.

        A last line with no end is still being written, and waits.
        """
        self._on_read(self)
        limit = _bytes.MAX_LINE_BYTES
        file = io.BufferedReader(_bytes.ChunkFile(self._bytes_from(memory.setdefault("offset", 0))))
        while (line := file.readline(limit)).endswith(b"\n") or len(line) == limit:
            memory["offset"] += len(line)
            memory["line"] = memory.get("line", 0) + 1
            raw = line.rstrip(b"\r\n")
            yield Record(self._decoded(raw), f"{self._place}, line", memory["line"], raw)

    def fingerprint(self) -> str | None:
        """Names a log by its first line, which outlasts renaming and packing. None until that line is whole."""
        line = b""
        with contextlib.suppress(Refused):
            line = io.BytesIO(self._start).readline(4096)
        return hashlib.sha256(line).hexdigest()[:16] if line.endswith(b"\n") or len(line) == 4096 else None

    @property
    def is_json(self) -> bool:
        """Whether it begins like a JSON object or array."""
        return self.head.lstrip().startswith(("{", "["))

    def json(self, *expand: str) -> Iterator[Record[Any]]:
        """Each JSON value, from one document, pages in a row or JSON lines. A top-level array gives its items.

        `expand` names keys whose lists may be huge. With `json("jobs")`, `{"jobs": [A, B], "total": 2}` gives A and B,
        each with `record.key == "jobs"`, and after them the rest, `{"jobs": [], "total": 2}`, with an empty `key`.
        """
        self._values = 0
        for record in self._json_values(expand):
            is_page = not record.key and isinstance(record.value, dict) and [] in map(record.value.get, expand)
            self._values += not is_page
            yield record

    def _json_values(self, expand: Sequence[str]) -> Iterator[Record[Any]]:
        if self.head.lstrip().startswith(_json.GUARD):
            chunks = (f"{line.value.rstrip().removesuffix(_json.GUARD)}\n".encode() for line in self.lines())
            yield from _json.from_stream(chunks, expand, self._place)
        elif _json.is_json_lines(self.head):
            for line in self.lines():
                try:
                    yield from _json.from_line(line, expand)
                except ValueError as error:
                    self._reject(line, str(error))
        elif self.head.strip() or len(self._start) >= _HEAD_BYTES:
            self._on_read(self)
            texts = iter(partial(self._text().read, _bytes.CHUNK_BYTES), "")
            chunks = (self._decoded(text.encode(errors="surrogateescape")).encode() for text in texts)
            yield from _json.from_stream(chunks, expand, self._place)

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

        Skips titles, empty rows, rules of dashes, comments, totals and repeats of the header.
        With `quoted=False`, `"` is plain text.
        """
        names: Sequence[str] = list(known)
        header = _tables.find_header(self.head, names, delimiter)
        if header is None:
            raise Refused(f"it has no header with any of the columns {', '.join(names[:12])}")
        self._delimiter = header.delimiter
        return _tables.rows(self._lines(blank=True), header, quoted, self._reject)

    def _has_rows(self) -> bool:
        """More than a header, comments or empty pages."""
        if self._values is not None:
            return self._values > 0
        lines = [line for line in self.head.split("\n") if re.match(r"\s*[^\s#;]", line) and re.search(r"\w", line)]
        return len(lines) > 1 or any(re.search(r"\d", line) for line in lines)

    def _look_ahead(self) -> Iterator[str]:
        """The lines from the start, for what any row can settle. The reader in progress is not disturbed."""
        self.spool()
        with contextlib.suppress(Refused):
            yield from iter(partial(self._text().readline, _HEAD_BYTES), "")

    def _reject(self, record: Record[Any], cause: str) -> None:
        self._on_reject(Reject(record.data[:MAX_KEPT_BYTES], record.origin, cause, self._system))

    def _lines(self, *, blank: bool) -> Iterator[Record[str]]:
        self._on_read(self)
        place, limit = f"{self._place}, line", _bytes.MAX_LINE_BYTES
        read = partial(self._text().readline, limit)
        for number, text in enumerate(iter(read, ""), 1):
            self._line_number = number
            if len(text) == limit:
                rest = text
                while len(rest) == limit and rest[-1] not in "\r\n":
                    rest = read()
                cause = f"the line is longer than the limit of {limit // 2**20} MiB"
                self._reject(Record(text[:MAX_KEPT_BYTES].encode(errors="surrogateescape"), place, number), cause)
            elif blank or not text.isspace():
                text = text.removeprefix("\ufeff").strip("\r\n")  # files joined with cat have several marks
                if not text.isascii():
                    raw = text.encode(errors="surrogateescape")
                    yield Record(self._decoded(raw), place, number, raw)
                elif text or blank:
                    yield Record(text, place, number, text.encode())
        self._line_number = 0

    def _decoded(self, raw: bytes) -> str:
        """Keeps the first word that was not UTF-8, or that has a byte which fits no letter, for the summary."""
        text = _bytes.decode(raw)
        if self._odd_word:
            return text
        if self._encoding != "utf-8" and "\ufffd" in text:
            self._odd_word = next(word for word in _WORD.findall(raw) if "\ufffd".encode() in word).decode()[:40]
        elif text.encode() != raw.replace(codecs.BOM_UTF8, b""):
            words = ((_bytes.decode(word), word) for word in _WORD.findall(raw))
            self._odd_word = next((read[:40] for read, word in words if read.encode() != word), "")
        return text

    def _text(self) -> io.TextIOWrapper:
        """In UTF-8, stray bytes come as surrogates, so that a reject can keep the very bytes."""
        start, encoding = self._start_text, self._encoding
        # A lone CR ends a line only in a file that mostly ends its lines so.
        end = "\r" if start.count("\r") > 2 * start.count("\n") + start.count("\r\r") * ("\n" in start) else "\n"
        file = io.BufferedReader(_bytes.ChunkFile(_bytes.unpack(self._saved())))
        if encoding == "utf-8":
            return io.TextIOWrapper(file, "utf-8-sig", "surrogateescape", end)
        return io.TextIOWrapper(file, encoding, "replace", end)

    @cached_property
    def _encoding(self) -> str:
        """UTF-16 and UTF-32 show in the first bytes, with their byte order. A log truncated while open has zeros."""
        shown = json.detect_encoding(self._start if any(self._start[:4]) else b"").removesuffix("-sig")
        return shown if shown != "utf-8" or self._given_encoding in (None, "utf-16", "utf-32") else self._given_encoding

    @cached_property
    def _start_text(self) -> str:
        is_utf8 = self._encoding == "utf-8"
        text = _bytes.decode(self._start) if is_utf8 else self._start.decode(self._encoding, "replace")
        return text.removeprefix("\ufeff")

    @cached_property
    def _start(self) -> bytes:
        """A fault after the first bytes waits for the reader."""
        start = bytearray()
        try:
            for chunk in _bytes.unpack(self._saved()):
                start += chunk
                if len(start) >= _HEAD_BYTES:
                    break
        except Refused:
            if not start:
                raise
        return bytes(start[:_HEAD_BYTES])

    def _bytes_from(self, offset: int) -> Iterator[bytes]:
        if next(self._saved(), b"")[:8] == self._start[:8]:  # not packed, so there is no need to read from the start
            yield from self._saved(offset)
            return
        for chunk in _bytes.unpack(self._saved()):
            yield chunk[offset:]
            offset = max(0, offset - len(chunk))

    @cached_property
    def _pipe(self) -> _bytes.Pipe | None:
        if self._stdin and sys.stdin is None:
            raise Refused("it is closed")
        if self._stdin:
            return _bytes.Pipe(sys.stdin.buffer)
        return (
            _bytes.Pipe(self.path.open("rb")) if self.path and self.path.exists() and not self.path.is_file() else None
        )

    def _saved(self, offset: int = 0) -> Iterator[bytes]:
        try:
            if self._pipe:
                yield from self._pipe.chunks()
                return
            with self.path.open("rb", buffering=0) if self.path else io.BytesIO(self._data or b"") as file:
                file.seek(offset)
                yield from iter(partial(file.read, _bytes.CHUNK_BYTES), b"")
        except OSError as error:
            raise Refused(f"it cannot be read: {error.strerror or error}") from None
