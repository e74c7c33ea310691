"""An event-sourced job lifecycle tracer. Importing it loads no Kafka, ClickHouse or OpenTelemetry module."""

import sys

from ._base import settings as _settings
from ._emit import handles as _handles
from ._emit import tracer as _tracer
from ._emit.handles import Job, Loop, Pool, Resource, Worker
from ._emit.tracer import Tracer
from .events import Event, InvalidEvent
from .ids import span_id, trace_id

__all__ = ["Event", "InvalidEvent", "Job", "Loop", "Pool", "Resource", "Tracer", "Worker", "span_id", "trace_id"]

# Handles that release 0.1 pickled name their classes by these modules.
sys.modules.update({"lifecycle._handles": _handles, "lifecycle._settings": _settings, "lifecycle._tracer": _tracer})
