"""The program that each example job runs. It knows nothing of lifecycle, only OpenTelemetry and TRACEPARENT."""

from __future__ import annotations

import os
import signal
import sys
import time

WORK_S = 0.3
CLEAN_UP_S = 1.0


def work(name: str, attempt: int) -> int:
    """Returns the exit status."""
    if name == "soak":
        signal.sigwait({signal.SIGTERM})
        time.sleep(CLEAN_UP_S)
        return 128 + signal.SIGTERM
    time.sleep(WORK_S)
    return 1 if name == "test" and attempt == 1 else 0


def work_in_a_span(name: str, attempt: int) -> int:
    from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
    from opentelemetry.propagate import extract
    from opentelemetry.sdk.resources import Resource
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import SimpleSpanProcessor

    provider = TracerProvider(resource=Resource({"service.name": "example-job"}))
    provider.add_span_processor(SimpleSpanProcessor(OTLPSpanExporter()))
    parent = extract({"traceparent": os.environ.get("TRACEPARENT", "")})
    with provider.get_tracer(__name__).start_as_current_span(f"run {name}", context=parent):
        return work(name, attempt)


if __name__ == "__main__":
    name, attempt = sys.argv[1], int(sys.argv[2])
    if name == "soak":
        signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGTERM})
    sys.exit((work_in_a_span if os.environ.get("OTEL_EXPORTER_OTLP_ENDPOINT") else work)(name, attempt))
