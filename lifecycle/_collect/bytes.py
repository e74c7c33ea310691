"""From a file as it was saved to UTF-8 lines: gzip, byte-order marks, UTF-16 and line ends."""

from __future__ import annotations

import codecs
import gzip
import io
import zlib
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import Any

from .records import Refused

CHUNK_BYTES = 2**16
MAX_LINE_BYTES = 16 * 2**20
# Records shrink up to about 100 times; gzip's own limit, which only filler reaches, is about 1,000.
MAX_GZIP_RATIO = 500
FREE_GZIP_BYTES = 256 * 2**20
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)


def _as_windows_1252(error: UnicodeError) -> tuple[str, int]:
    assert isinstance(error, UnicodeDecodeError)
    bad = bytes(error.object[error.start : error.end])
    return "".join(bytes([byte]).decode("cp1252", "ignore") or chr(byte) for byte in bad), error.end


LENIENT = "lifecycle.windows-1252"
codecs.register_error(LENIENT, _as_windows_1252)


def decode(data: bytes) -> str:
    """UTF-8, with any other byte read as Windows-1252."""
    return data.decode("utf-8", LENIENT)


class ChunkFile(io.RawIOBase):
    """Chunks as a file, for libraries that want one."""

    def __init__(self, chunks: Iterable[bytes]) -> None:
        self._chunks = filter(None, chunks)
        self._rest = b""
        self.given_bytes = 0

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        data = self._rest or next(self._chunks, b"")
        size = min(len(buffer), len(data))
        buffer[:size], self._rest = data[:size], data[size:]
        self.given_bytes += size
        return size


def peek(chunks: Iterator[bytes], size_bytes: int) -> tuple[bytes, Iterator[bytes]]:
    """At least `size_bytes` if there are so many, and all the chunks again. A fault waits for its turn."""
    head = bytearray()
    try:
        while len(head) < size_bytes and (chunk := next(chunks, None)) is not None:
            head += chunk
    except Refused as fault:
        if not head:
            raise
        chunks = _raising(fault)
    return bytes(head), chain([bytes(head)], chunks)


def _raising(fault: Exception) -> Iterator[bytes]:
    yield from ()
    raise fault


def as_utf8(chunks: Iterator[bytes]) -> Iterator[bytes]:
    """Unpacked, in UTF-8 if it was in UTF-16 or UTF-32, and with no byte-order mark. Other bytes pass unchanged."""
    head, chunks = peek(chunks, 64)
    if head.startswith(b"\x1f\x8b"):
        head, chunks = peek(_gunzip(chunks), 64)
    if encoding := _wide_encoding(head[:64]):
        yield from recode(chunks, encoding, "replace")
    else:
        yield next(chunks).removeprefix(codecs.BOM_UTF8)
        yield from chunks


def recode(chunks: Iterable[bytes], encoding: str, errors: str) -> Iterator[bytes]:
    return (text.encode() for text in codecs.iterdecode(chunks, encoding, errors))


def _wide_encoding(head: bytes) -> str | None:
    for mark, encoding in _MARKS:
        if head.startswith(mark):
            return encoding
    even, odd = head[0::2], head[1::2]
    for zeros, letters, encoding in ((odd, even, "utf-16-le"), (even, odd, "utf-16-be")):
        if len(head) >= 8 and zeros.count(0) > 0.8 * len(zeros) and 0 not in letters:
            return encoding
    return None


def _gunzip(chunks: Iterator[bytes]) -> Iterator[bytes]:
    packed = ChunkFile(chunks)
    size_bytes = 0
    try:
        with gzip.GzipFile(fileobj=io.BufferedReader(packed)) as file:
            while chunk := file.read1(CHUNK_BYTES):
                size_bytes += len(chunk)
                if size_bytes > max(FREE_GZIP_BYTES, MAX_GZIP_RATIO * packed.given_bytes):
                    raise Refused(
                        f"it unpacks to over {MAX_GZIP_RATIO} times its size; if that is right, pipe it through gunzip"
                    )
                yield chunk
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise Refused(f"its gzip data is cut short or damaged ({error})") from None


def split_lines(chunks: Iterator[bytes]) -> Iterator[bytes]:
    """Lines without their ends. Of a line over MAX_LINE_BYTES, a little more than that much is given."""
    head, chunks = peek(chunks, CHUNK_BYTES)
    # A lone CR ends a line only in a file that mostly ends its lines so.
    end = b"\r" if head.count(b"\r") > 2 * head.count(b"\n") + head.count(b"\r\r") * (b"\n" in head) else b"\n"
    open_line = bytearray()
    for chunk in chunks:
        *whole, rest = chunk.split(end)
        if whole:
            whole[0] = bytes(open_line) + whole[0]
            open_line.clear()
            for line in whole:
                yield line.strip(b"\r\n")
        if len(open_line) <= MAX_LINE_BYTES:
            open_line += rest
    if open_line:
        yield bytes(open_line).strip(b"\r\n")
