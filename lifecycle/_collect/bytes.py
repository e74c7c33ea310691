"""From a file as it was saved to text."""

from __future__ import annotations

import io
import re
import tempfile
import weakref
from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import IO, Any

from .records import Refused

CHUNK_BYTES = 2**16
_UNPACKED_CHUNK_BYTES = 2**12  # small, since damage costs the whole chunk in which it is found
MAX_LINE_BYTES = 16 * 2**20
# Records shrink up to about 100 times. Only filler shrinks much more.
MAX_PACKING_RATIO = 500
FREE_UNPACKED_BYTES = 256 * 2**20
PIPE_KEPT_BYTES = 4 * 2**20
_BEYOND_ASCII = re.compile(rb"([\x80-\xff]+)")
_ENCODINGS = ["utf_8", "cp1252", "latin_1"]  # the last has the five bytes that Windows-1252 leaves out


def decode(data: bytes) -> str:
    """UTF-8 or Windows-1252, word by word: in a scheduler's records each user's text comes in that user's locale."""
    return "".join(part.decode() if part.isascii() else _decode_letters(part) for part in _BEYOND_ASCII.split(data))


@lru_cache(maxsize=2**15)
def _decode_letters(letters: bytes) -> str:
    from charset_normalizer import from_bytes

    # With no sample to weigh (chunk_size=0), the first encoding that fits is taken, so UTF-8 never loses to a guess.
    return str(from_bytes(letters, chunk_size=0, steps=1, cp_isolation=_ENCODINGS, preemptive_behaviour=False).best())


class ChunkFile(io.RawIOBase):
    """Chunks as a file, for libraries that want one."""

    def __init__(self, chunks: Iterable[bytes]) -> None:
        self._chunks = filter(None, chunks)
        self._rest = memoryview(b"")
        self.given_bytes = 0

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        data = self._rest or memoryview(next(self._chunks, b""))
        size = min(len(buffer), len(data))
        buffer[:size], self._rest = data[:size], data[size:]
        self.given_bytes += size
        return size


def unpack(saved: Iterable[bytes]) -> Iterator[bytes]:
    """gzip, bzip2, xz and zstd, known by their content. Anything else passes unchanged."""
    from xopen import xopen

    packed, size_bytes = ChunkFile(saved), 0
    try:
        with xopen(io.BufferedReader(packed), "rb", threads=0) as file:
            while chunk := file.read1(_UNPACKED_CHUNK_BYTES):  # type: ignore[attr-defined]
                size_bytes += len(chunk)
                if size_bytes > max(FREE_UNPACKED_BYTES, MAX_PACKING_RATIO * packed.given_bytes):
                    raise Refused(f"it unpacks to over {MAX_PACKING_RATIO} times its size; if that is right, unpack it")
                yield chunk
    except Refused:
        raise
    except Exception as error:  # each format's library has errors of its own
        raise Refused(f"its packed data is cut short or damaged ({error})") from None


class Pipe:
    """Keeps a pipe's start, or with `keep_all` all that has passed, so that it can be read again."""

    def __init__(self, file: IO[bytes]) -> None:
        self.keep_all = False
        self._file = file
        self._kept = tempfile.SpooledTemporaryFile(2 * PIPE_KEPT_BYTES)  # noqa: SIM115
        weakref.finalize(self, self._kept.close)
        self._kept_bytes = self._passed_bytes = 0

    def chunks(self) -> Iterator[bytes]:
        offset = 0
        while chunk := self._read_at(offset):
            offset += len(chunk)
            yield chunk

    def _read_at(self, offset: int) -> bytes:
        if offset == 0 and self._kept_bytes < self._passed_bytes:
            raise Refused("a pipe can be read only once; save it to a file")
        if offset < self._kept_bytes:
            self._kept.seek(offset)
            return self._kept.read(CHUNK_BYTES)
        chunk = self._file.read(CHUNK_BYTES)
        if self._kept_bytes == self._passed_bytes and (self.keep_all or offset < PIPE_KEPT_BYTES):
            self._kept.seek(offset)
            self._kept_bytes += self._kept.write(chunk)
        self._passed_bytes += len(chunk)
        return chunk
