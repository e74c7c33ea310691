"""A small OTLP collector that answers as a test tells it to, for the faults that Jaeger cannot be made to show.

Over gRPC, a status and its Retry-After header become the code and the RetryInfo that the specification gives for them.
"""

import gzip
import threading
import zlib
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple

import grpc
from google.rpc.error_details_pb2 import RetryInfo
from google.rpc.status_pb2 import Status
from grpc_status import rpc_status
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import (
    ExportTraceServiceRequest,
    ExportTraceServiceResponse,
)

_GRPC_CODES = {400: "INVALID_ARGUMENT", 413: "RESOURCE_EXHAUSTED", 429: "RESOURCE_EXHAUSTED", 500: "INTERNAL"}


class Answer(NamedTuple):
    status: int = 200
    body: bytes = b""
    headers: tuple = (("Content-Type", "application/x-protobuf"),)


OK = Answer()


def partly(rejected_spans, message=""):
    partial = {"rejected_spans": rejected_spans, "error_message": message}
    return Answer(body=ExportTraceServiceResponse(partial_success=partial).SerializeToString())


class Request(NamedTuple):
    path: str
    headers: dict
    size_bytes: int
    spans: list

    @property
    def ids(self):
        """The ids of the entities that it holds."""
        return {a.value.string_value for span in self.spans for a in span.attributes if a.key == "lifecycle.id"}


class Collector:
    """`answer` is a function from a Request to an Answer. `taken` holds the requests that it accepted."""

    def __init__(self):
        self.answer = lambda request: OK
        self.requests, self.taken = [], []

    @property
    def spans(self):
        return [span for request in self.taken for span in request.spans]

    @property
    def ids(self):
        return set().union(*(request.ids for request in self.taken))

    def _receive(self, path, headers, body):
        groups = ExportTraceServiceRequest.FromString(body).resource_spans
        spans = [span for group in groups for scope in group.scope_spans for span in scope.spans]
        request = Request(path, {key.lower(): value for key, value in headers}, len(body), spans)
        answer = self.answer(request)
        self.requests.append(request)
        if answer.status == 200:
            self.taken.append(request)
        return answer

    def serve_http(self, tls=None):
        """Returns the port, and a function that stops the server."""
        receive = self._receive

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                unpack = {"gzip": gzip.decompress, "deflate": zlib.decompress, None: bytes}
                body = unpack[self.headers["Content-Encoding"]](self.rfile.read(int(self.headers["Content-Length"])))
                answer = receive(self.path, self.headers.items(), body)
                self.send_response(answer.status)
                for header in (*answer.headers, ("Content-Length", len(answer.body))):
                    self.send_header(*header)
                self.end_headers()
                self.wfile.write(answer.body)

            def log_message(self, *_):
                pass

        server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        return server.server_port, lambda: (server.shutdown(), server.server_close())

    def serve_grpc(self, credentials=None):
        def export(body, context):
            answer = self._receive("", context.invocation_metadata(), body)
            if answer.status != 200:
                code = grpc.StatusCode[_GRPC_CODES.get(answer.status, "UNAVAILABLE")]
                status = Status(code=code.value[0], message=answer.body.decode())
                if delay_s := dict(answer.headers).get("Retry-After"):
                    status.details.add().Pack(RetryInfo(retry_delay={"seconds": int(delay_s)}))
                context.abort_with_status(rpc_status.to_status(status))
            return answer.body

        methods = {"Export": grpc.unary_unary_rpc_method_handler(export)}
        service = grpc.method_handlers_generic_handler("opentelemetry.proto.collector.trace.v1.TraceService", methods)
        server = grpc.server(ThreadPoolExecutor(1), [service])
        address = "127.0.0.1:0"
        port = server.add_secure_port(address, credentials) if credentials else server.add_insecure_port(address)
        server.start()
        return port, lambda: server.stop(None).wait()
