"""From the keys of attempts to encoded requests of bounded size."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple

from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from opentelemetry.sdk.trace import ReadableSpan

from lifecycle._base.vocabulary import MAX_SKEW
from lifecycle.fold import fold

from .build import spans_of
from .selection import Key, store_time

if TYPE_CHECKING:
    from lifecycle._store import Store

# A collector's default limit over gRPC is 4 MiB.
MAX_REQUEST_BYTES = 4_000_000
BATCH_ATTEMPTS = 500


class Encoded(NamedTuple):
    key: Key
    requests: list[bytes]
    """More than one only for a huge attempt."""


def batches(store: Store, keys: Sequence[Key]) -> Iterator[list[Encoded]]:
    """Each batch fits in one request, or is one attempt. Attempts that are gone or open again are left out."""
    for start in range(0, len(keys), BATCH_ATTEMPTS):
        batch: list[Encoded] = []
        batch_bytes = 0
        for encoded in _encode(store, set(keys[start : start + BATCH_ATTEMPTS])):
            size_bytes = sum(map(len, encoded.requests))
            if batch and batch_bytes + size_bytes > MAX_REQUEST_BYTES:
                yield batch
                batch, batch_bytes = [], 0
            batch.append(encoded)
            batch_bytes += size_bytes
        if batch:
            yield batch


def requests_of(batch: Sequence[Encoded]) -> list[bytes]:
    if len(batch) == 1:
        return batch[0].requests
    # In protobuf, messages written one after another read as one that has the entries of all.
    return [b"".join(request for encoded in batch for request in encoded.requests)]


def _encode(store: Store, keys: set[Key]) -> Iterator[Encoded]:
    latest = store_time(store) + MAX_SKEW
    # Folded again from the events, because the table of attempts has no notes.
    for entity, events in store.histories((key.system, key.kind, key.id) for key in keys):
        for attempt in fold(event for event in events if event.time <= latest):
            key = Key(*entity, attempt.attempt)
            if key in keys and attempt.end_time is not None:
                yield Encoded(key, _split(spans_of(attempt)))


def _split(spans: list[ReadableSpan]) -> list[bytes]:
    request = encode_spans(spans).SerializeToString()
    if len(request) <= MAX_REQUEST_BYTES or len(spans) == 1:
        return [request]
    size = max(1, len(spans) // (len(request) // MAX_REQUEST_BYTES + 2))
    return [part for start in range(0, len(spans), size) for part in _split(spans[start : start + size])]
