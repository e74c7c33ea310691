"""Stands in front of Jaeger: it passes requests on, or answers as a fault tells it to."""

import http.client
import threading
from collections import defaultdict
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from tests.servers.process import HOST

_HEADERS = {429: {"Retry-After": "1"}, 302: {"Location": "/sign-in"}, 307: {"Location": "/sign-in"}}


class Gateway(ThreadingHTTPServer):
    def __init__(self, jaeger):
        super().__init__((HOST, 0), _Handler)
        self.jaeger_port = jaeger.ports["otlp_http"]
        self.url = f"http://{HOST}:{self.server_port}"
        self.status = None
        """What to answer in Jaeger's place."""
        self.failed = 0
        self.versions = defaultdict(set)
        """Each form in which a span was passed on, by its ID. On disk, Jaeger would keep only the last of them."""
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def handle_error(self, request, client_address):
        """Clients are killed in mid-request."""

    def pass_on(self, path, body):
        for group in ExportTraceServiceRequest.FromString(body).resource_spans:
            for span in (span for scope in group.scope_spans for span in scope.spans):
                self.versions[span.span_id.hex()].add(hash(span.SerializeToString(deterministic=True)))
        connection = http.client.HTTPConnection(HOST, self.jaeger_port, timeout=60)
        try:
            connection.request("POST", path, body, {"Content-Type": "application/x-protobuf"})
            response = connection.getresponse()
            return response.status, response.read()
        finally:
            connection.close()


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        """The page that a redirect leads to says 200 to anything, and keeps nothing."""
        self._answer(200)

    def do_POST(self):
        gateway, body = self.server, self.rfile.read(int(self.headers["Content-Length"]))
        if self.path == "/sign-in":
            self._answer(200)
        elif status := gateway.status:
            gateway.failed += 1
            self._answer(status)
        else:
            try:
                answer = gateway.pass_on(self.path, body)
            except (OSError, http.client.HTTPException):
                gateway.failed += 1  # The client's connection is closed unanswered, as Jaeger's was.
            else:
                self._answer(*answer)

    def _answer(self, status, body=b""):
        self.send_response(status)
        headers = {"Content-Type": "application/x-protobuf", "Content-Length": len(body), **_HEADERS.get(status, {})}
        for header in headers.items():
            self.send_header(*header)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass
