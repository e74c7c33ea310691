"""A consumer's own lag and counts, for Prometheus."""

from __future__ import annotations

from collections.abc import Iterator

from prometheus_client import CollectorRegistry, ProcessCollector, start_http_server
from prometheus_client.core import CounterMetricFamily as Counter
from prometheus_client.core import GaugeMetricFamily as Gauge
from prometheus_client.core import Metric
from prometheus_client.registry import Collector

from lifecycle._base.errors import LifecycleError, UsageError

from .consumer import Consumer
from .spans import Exporter


class _Metrics(Collector):
    def __init__(self, consumer: Consumer, exporter: Exporter | None) -> None:
        self._consumer, self._exporter = consumer, exporter

    def collect(self) -> Iterator[Metric]:
        consumer = self._consumer
        yield Counter("lifecycle_consumer_events", "Events stored, repeats included", consumer.events)
        yield Counter("lifecycle_consumer_rejects", "Lines put in the table rejects", consumer.rejects)
        yield Gauge("lifecycle_consumer_healthy", "0 while Kafka or the store is failing", consumer.healthy)
        # While it cannot read, it does not know its lag.
        if consumer.source is not None and consumer.healthy:
            yield Gauge("lifecycle_consumer_lag_records", "Unread records in its partitions", consumer.source.lag)
        if consumer.stored_at is not None:
            yield Gauge("lifecycle_consumer_last_batch_timestamp_seconds", "When it last stored", consumer.stored_at)
        if self._exporter is not None:
            yield Counter("lifecycle_consumer_exported_attempts", "Attempts whose spans were sent", self._exporter.sent)


def serve_metrics(address: str, consumer: Consumer, exporter: Exporter | None) -> None:
    """Listen in a daemon thread."""
    host, _, port = address.rpartition(":")
    if not port.isdecimal() or not 0 < int(port) < 65536:
        raise UsageError(f"--metrics must be PORT or HOST:PORT (got {address!r})")
    registry = CollectorRegistry()
    registry.register(_Metrics(consumer, exporter))
    ProcessCollector(registry=registry)
    try:
        start_http_server(int(port), host.strip("[]") or "127.0.0.1", registry)
    except OSError as error:
        raise LifecycleError(f"cannot serve metrics on {address}: {error.strerror}") from None
