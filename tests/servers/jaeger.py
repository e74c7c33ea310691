"""Jaeger v2, built from its Go module. This build has the query API but no web UI."""

import json
import time
from urllib.error import HTTPError

from .cache import cached, require, run
from .process import HOST, Server, answers, fetch, free_port, listens

MODULE_VERSION = "v1.75.0"
VERSION = "2.12.0"  # The release that this version of the module builds.
_PACKAGE = "github.com/jaegertracing/jaeger/cmd/jaeger"


def fetch_jaeger():
    """The path of the program."""

    def build(folder):
        go = require("go", "Building Jaeger")
        run([go, "mod", "init", "jaeger-build"], folder)
        run([go, "get", "-tool", f"{_PACKAGE}@{MODULE_VERSION}"], folder)
        run(["nice", go, "build", "-o", "jaeger", _PACKAGE], folder, CGO_ENABLED="0")

    return cached(f"jaeger-{VERSION}", build) / "jaeger"


class Jaeger(Server):
    """`otlp_http` and `otlp_grpc` are values for OTEL_EXPORTER_OTLP_ENDPOINT, and `url` is the query API's.

    Traces are kept in memory, or with `on_disk=True` in Badger, where they survive a restart and a kill.
    """

    def __init__(self, folder, on_disk=False):
        super().__init__(folder)
        self._on_disk = on_disk
        self.ports = {name: free_port() for name in ("otlp_http", "otlp_grpc", "query_http", "query_grpc")}
        self.otlp_http = f"http://{HOST}:{self.ports['otlp_http']}"
        self.otlp_grpc = f"http://{HOST}:{self.ports['otlp_grpc']}"
        self.url = f"http://{HOST}:{self.ports['query_http']}"

    def config(self):
        at = {name: {"endpoint": f"{HOST}:{port}"} for name, port in self.ports.items()}
        badger = {"directories": {"keys": "keys", "values": "values"}, "ephemeral": False, "consistency": True}
        backend = {"badger": badger} if self._on_disk else {"memory": {"max_traces": 1_000_000}}
        return {
            "service": {
                "extensions": ["jaeger_storage", "jaeger_query"],
                # No batch processor, so a span is stored by the time its request is answered.
                "pipelines": {"traces": {"receivers": ["otlp"], "exporters": ["jaeger_storage_exporter"]}},
                "telemetry": {"metrics": {"level": "none"}, "logs": {"level": "warn"}},
            },
            "extensions": {
                "jaeger_storage": {"backends": {"traces": backend}},
                "jaeger_query": {
                    "storage": {"traces": "traces"},
                    "enable_tracing": False,
                    "http": at["query_http"],
                    "grpc": at["query_grpc"],
                },
            },
            "receivers": {"otlp": {"protocols": {"http": at["otlp_http"], "grpc": at["otlp_grpc"]}}},
            "exporters": {"jaeger_storage_exporter": {"trace_storage": "traces"}},
        }

    def command(self):
        (self.folder / "config.yaml").write_text(json.dumps(self.config(), indent=2))
        return [fetch_jaeger(), "--config", "config.yaml"]

    def ready(self):
        return all(map(listens, self.ports.values())) and answers(f"{self.url}/api/services")

    def trace(self, trace_id):
        """The trace as the API gives it, with `spans` and `processes`, or None if Jaeger does not have it."""
        try:
            return json.loads(fetch(f"{self.url}/api/traces/{trace_id}"))["data"][0]
        except HTTPError as error:
            with error:
                if error.code == 404:
                    return None
                raise

    def wait_for_trace(self, trace_id, spans=1, timeout_s=120):
        """The trace, once it has at least that many spans."""
        deadline = time.monotonic() + timeout_s
        while (trace := self.trace(trace_id)) is None or len(trace["spans"]) < spans:
            if time.monotonic() > deadline:
                raise TimeoutError(f"Jaeger does not have {spans} spans of {trace_id}, but: {trace}")
            time.sleep(0.2)
        return trace
