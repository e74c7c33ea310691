"""Reading many records as one. kafka-python makes two objects of each, which costs more than storing its event."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple

from kafka.errors import CorruptRecordError
from kafka.record.default_records import DefaultRecordBatch
from kafka.record.util import decode_varint

MOST_RECORDS = 1000


class Run(NamedTuple):
    """Neighbouring records of one partition."""

    offsets: list[int]
    values: list[bytes]


def run_of(record: Any) -> Run:
    """Records in the format of Kafka before 0.11 still come one by one."""
    return record.value if isinstance(record.value, Run) else Run([record.offset], [record.value or b""])


class _Record(NamedTuple):
    """What kafka-python's fetcher asks of a record."""

    offset: int
    timestamp: int
    value: Run
    key: None = None
    headers: tuple[()] = ()
    timestamp_type: int = 0
    checksum: None = None
    size_in_bytes: int = 0

    def validate_crc(self) -> bool:
        return True  # The batch's checksum covers it.


class BatchOfRuns(DefaultRecordBatch):  # type: ignore[misc]
    """Gives its records from the offset `start` on, as a few whose values are runs. Keys and headers are not read."""

    def __init__(self, batch: bytes | memoryview, start: int) -> None:
        super().__init__(batch)
        self._start = start

    def __iter__(self) -> Iterator[_Record]:
        self._maybe_uncompress()
        data, place, base, left = bytes(self._buffer), self._pos, self.base_offset, self.records_count
        while left > 0:
            offsets, values = run = Run([], [])
            try:
                for _ in range(min(left, MOST_RECORDS)):
                    size, place = decode_varint(data, place)
                    end = place + size
                    place += 2  # A byte of attributes, and the timestamp.
                    while data[place - 1] > 127:
                        place += 1
                    delta, place = decode_varint(data, place)
                    size, place = decode_varint(data, place)
                    size, place = decode_varint(data, place + size if size > 0 else place)
                    if not place <= end > place + size:
                        raise ValueError("a value runs past its record's end")
                    if base + delta >= self._start:
                        offsets.append(base + delta)
                        values.append(data[place : place + size])
                    place = end
            except (ValueError, IndexError) as error:
                raise CorruptRecordError(f"in the batch at offset {base}: {error}") from None
            left -= MOST_RECORDS
            if place > len(data) or (left <= 0 and place < len(data)):
                raise CorruptRecordError(f"in the batch at offset {base}: its records do not add up to its size")
            if offsets:
                yield _Record(offsets[-1], self.max_timestamp, run)
