"""Limits on what compressed records unpack to. kafka-python has none, so a few kilobytes could fill the memory."""

from __future__ import annotations

import gzip
import io
from collections.abc import Callable
from typing import Any

import lz4.frame
import zstandard
from kafka.codec import snappy_decode
from kafka.consumer import fetcher
from kafka.record.default_records import DefaultRecordBatch
from kafka.record.memory_records import MemoryRecords, MemoryRecordsBuilder

from lifecycle._wire.rejects import Reject, to_line

from .kafka_runs import BatchOfRuns

MAX_BATCH_BYTES = 32 * 2**20
_FETCH_BYTES = 16 * 2**20
_READERS: dict[int, Callable[[io.BytesIO], Any]] = {
    DefaultRecordBatch.CODEC_GZIP: gzip.open,
    # Whole, since this format cannot pack by much more than 20 to 1.
    DefaultRecordBatch.CODEC_SNAPPY: lambda packed: io.BytesIO(snappy_decode(packed.read())),
    DefaultRecordBatch.CODEC_LZ4: lz4.frame.open,
    DefaultRecordBatch.CODEC_ZSTD: lambda packed: zstandard.ZstdDecompressor().stream_reader(
        packed, read_across_frames=True
    ),
}


def limit_unpacking() -> None:
    """Applies to every consumer in this process, since kafka-python has no option for it."""
    fetcher.MemoryRecords = _LimitedRecords
    fetcher.Fetcher.PartitionRecords = _PartitionRecords


class _PartitionRecords(fetcher.Fetcher.PartitionRecords):  # type: ignore[misc]
    def __init__(self, fetch_offset: int, partition: Any, records: _LimitedRecords, **options: Any) -> None:
        records.start = fetch_offset
        super().__init__(fetch_offset, partition, records, **options)


class _LimitedRecords(MemoryRecords):  # type: ignore[misc]
    """One partition's part of a fetch. It ends early once enough is unpacked, and the rest is then fetched again."""

    def __init__(self, fetched: bytes) -> None:
        super().__init__(fetched)
        self._unread = memoryview(fetched)
        self._unpacked_bytes = 0
        self.start = 0
        """The offset that was asked for. The first batch may begin before it."""

    def next_batch(self) -> Any:
        batch = super().next_batch() if self._unpacked_bytes < _FETCH_BYTES else None
        if not isinstance(batch, DefaultRecordBatch):
            return batch
        whole, self._unread = self._unread[: batch.size_in_bytes], self._unread[batch.size_in_bytes :]
        packed = whole[batch.HEADER_STRUCT.size :]
        if not batch.is_control_batch:
            batch = BatchOfRuns(whole, self.start)
        if batch.compression_type not in _READERS:
            return batch
        size_bytes = _measure(_READERS[batch.compression_type](io.BytesIO(packed)))
        self._unpacked_bytes += size_bytes
        return batch if size_bytes <= MAX_BATCH_BYTES else _rejected(batch, bytes(packed))


def _measure(reader: Any) -> int:
    """The unpacked size, or a little over the limit."""
    size_bytes = 0
    with reader:
        while size_bytes <= MAX_BATCH_BYTES and (piece := reader.read(2**16)):
            size_bytes += len(piece)
    return size_bytes


def _rejected(batch: Any, packed: bytes) -> Any:
    """A batch of one record, which carries a reject. With the real last offset, reading goes on after the batch."""
    cause = (
        f"the compressed batch of offsets {batch.base_offset} to {batch.last_offset} "
        f"unpacks to over {MAX_BATCH_BYTES // 2**20} MiB; send its events again in smaller batches"
    )
    builder = MemoryRecordsBuilder(magic=2, compression_type=0, batch_size=0)
    builder.append(batch.max_timestamp, None, to_line(Reject(packed, "", cause)))
    builder.close()
    # A batch starts with its offset, its length and its leader's epoch, none of which its checksum covers.
    built = bytearray(builder.buffer())
    built[:8] = batch.last_offset.to_bytes(8)
    built[12:16] = batch.leader_epoch.to_bytes(4, signed=True)
    return DefaultRecordBatch(built)
