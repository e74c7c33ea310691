"""Sending event lines to Kafka, and knowing that they have arrived."""

from __future__ import annotations

import contextlib
import os
import threading
from collections.abc import Iterator
from typing import Any

from kafka import KafkaProducer
from kafka import errors as kafka_errors

from lifecycle._base.settings import Settings
from lifecycle._base.vocabulary import MAX_EVENT_BYTES, TOO_LARGE
from lifecycle._wire.rejects import Reject, to_line

from .clients import check_options, describe, make_client, translated
from .topic import ensure_topic

_RECORD_BYTES = 256 * 1024
# A run of records shares a random key, and so a partition. A job's events then tend to reach a consumer in one batch,
# and are folded once instead of once each.
_RECORDS_PER_KEY = 32
_SEND_TIMEOUT_S = 30


class _Client(KafkaProducer):  # type: ignore[misc]
    """Closes only when told to, and then at once.

    The plain class closes itself at exit, before our last events are sent. It does so in forked children too, where it
    waits for a thread that is not there.
    """

    def close(self, timeout: float | None = None, null_logger: bool = False) -> None:
        pass

    def flush(self, timeout: float | None = None) -> None:
        pass

    def abort(self) -> None:
        super().close(timeout=0)


class Producer:
    """Connects on first use, and again after a failure. Safe among threads, but not across a fork."""

    def __init__(self, settings: Settings) -> None:
        check_options(settings)
        self._settings = settings
        self._client: Any = None
        self._lock = threading.Lock()
        self.name = describe(settings)

    def send(self, lines: bytes, origin: str) -> None:
        """Returns once all in-sync replicas have these lines. After an exception, some of them may have arrived."""
        with translated(self._settings):
            client = self._connected()
            try:
                futures = []
                for number, record in enumerate(_pack(lines, origin)):
                    if number % _RECORDS_PER_KEY == 0:
                        key = os.urandom(8)
                    futures.append(client.send(self._settings.topic, record, key))
                for future in futures:
                    future.get(_SEND_TIMEOUT_S)
            except BaseException:
                # What is still in its buffer would otherwise pile up with each new try.
                self._discard(client)
                raise

    def close(self) -> None:
        if self._client is not None:
            self._discard(self._client)

    def _connected(self) -> Any:
        if not self._lock.acquire(timeout=_SEND_TIMEOUT_S):
            raise kafka_errors.KafkaTimeoutError(f"not connected after {_SEND_TIMEOUT_S} s")
        try:
            if self._client is None:
                ensure_topic(self._settings)
                # Repeats are harmless to us, so idempotence would only add a round trip and ways to fail.
                self._client = make_client(
                    _Client,
                    self._settings,
                    acks=-1,
                    enable_idempotence=False,
                    max_block_ms=10_000,
                    request_timeout_ms=15_000,
                    metrics_enabled=False,
                )
            return self._client
        finally:
            self._lock.release()

    def _discard(self, client: Any) -> None:
        if self._client is client:
            self._client = None
        with contextlib.suppress(Exception), translated(self._settings):
            client.abort()


def _pack(lines: bytes, origin: str) -> Iterator[bytes]:
    """Cut at line ends into records, each of many lines, since kafka-python's cost is per record."""
    start = 0
    while start < len(lines):
        end = lines.rfind(b"\n", start, start + _RECORD_BYTES) + 1 or lines.find(b"\n", start) + 1 or len(lines)
        record = lines[start:end]
        # A record that the broker can never accept would hold up all that follow it.
        yield record if len(record) <= MAX_EVENT_BYTES + 1 else to_line(Reject(record, origin, TOO_LARGE)) + b"\n"
        start = end
