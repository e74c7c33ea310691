"""Reading records as runs, against kafka-python's own reader."""

import random

import pytest
from kafka.errors import CorruptRecordError
from kafka.record.default_records import DefaultRecordBatch, DefaultRecordBatchBuilder

from lifecycle._pipeline.kafka_runs import MOST_RECORDS, BatchOfRuns


def batch_of(count, compression=0):
    rng = random.Random(count)
    builder = DefaultRecordBatchBuilder(2, compression, False, -1, -1, -1, 2**30)

    def some_bytes():
        return rng.choice([None, b"", rng.randbytes(rng.choice([1, 63, 64, 200, 9000]))])

    # Compaction leaves gaps between offsets, and a producer's clock may go back.
    for offset in sorted(rng.sample(range(3 * count), count)):
        headers = [("h", some_bytes())] * rng.randrange(3)
        builder.append(offset, rng.randrange(2 ** rng.randrange(1, 42)), some_bytes(), some_bytes(), headers)
    return (70).to_bytes(8) + bytes(builder.build())[8:]


@pytest.mark.parametrize(("count", "compression"), [(1, 0), (50, 1), (50, 4), (MOST_RECORDS, 0), (2500, 0)])
@pytest.mark.parametrize("start", [0, 110, 10**6])
def test_runs_hold_the_records_from_the_offset_that_was_asked_for(count, compression, start):
    batch = batch_of(count, compression)
    records = list(BatchOfRuns(batch, start))
    assert [pair for record in records for pair in zip(*record.value, strict=True)] == [
        (record.offset, record.value or b"") for record in DefaultRecordBatch(batch) if record.offset >= start
    ]
    assert all(record.offset == record.value.offsets[-1] for record in records)
    assert all(len(record.value.offsets) <= MOST_RECORDS for record in records)


def test_a_batch_that_is_cut_short_or_too_long_is_an_error():
    batch = batch_of(3)
    for damaged in [batch + b"\0", *(batch[:size] for size in range(61, len(batch), 37)), batch[:-1]]:
        with pytest.raises(CorruptRecordError, match="batch at offset 70"):
            list(BatchOfRuns(damaged, 0))
