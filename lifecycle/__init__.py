"""An event-sourced job lifecycle tracer. Importing it loads no Kafka, ClickHouse or OpenTelemetry module."""

from ._handles import Job, Loop, Pool, Resource, Worker
from ._tracer import Tracer
from .events import Event, InvalidEvent
from .ids import span_id, trace_id

__all__ = ["Event", "InvalidEvent", "Job", "Loop", "Pool", "Resource", "Tracer", "Worker", "span_id", "trace_id"]
