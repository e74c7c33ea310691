"""One OTLP request, over HTTP or gRPC, and what its answer means.

OpenTelemetry's own exporter classes cannot tell us that: they give one result for every failure, and count a partial
success or a redirect as delivered. So we use their encoder and their clients, and read the answer ourselves.
"""

from __future__ import annotations

import contextlib
import gzip
import os
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple, Protocol

# gRPC reads this as it loads. Otherwise it prints each failed handshake, which we report once ourselves.
os.environ.setdefault("GRPC_VERBOSITY", "ERROR")

import grpc
import requests
from google.protobuf import json_format
from google.protobuf.message import DecodeError
from google.rpc.error_details_pb2 import RetryInfo  # type: ignore[import-untyped]
from google.rpc.status_pb2 import Status  # type: ignore[import-untyped]
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse
from urllib3.exceptions import HTTPError, InvalidHeader
from urllib3.util import Retry

from lifecycle._base.errors import Unavailable
from lifecycle._base.text import printable

from .endpoint import Endpoint

_HTTP_REFUSALS = (400, 413, 422)
_HTTP_COMPRESSORS: dict[str, Callable[[bytes], bytes]] = {"gzip": gzip.compress, "deflate": zlib.compress}
_GRPC_METHOD = "/opentelemetry.proto.collector.trace.v1.TraceService/Export"
_GRPC_COMPRESSORS = {"gzip": grpc.Compression.Gzip, "deflate": grpc.Compression.Deflate}
_MAX_ANSWER_BYTES = 65_536
_MAX_DETAIL_CHARS = 400
_LEAST_SECRET_CHARS = 4


class NotDelivered(Unavailable):
    """`refused`: the collector objects to the request's content. `retry_after_s`: the pause that it asks for."""

    def __init__(self, endpoint: Endpoint, cause: str, *, refused: bool = False, retry_after_s: float = 0) -> None:
        super().__init__(f"the collector at {endpoint.place} {_quotable(endpoint, cause)}")
        self.refused, self.retry_after_s = refused, retry_after_s


class Dropped(NamedTuple):
    """The spans that a collector rejected while it accepted the request. It does not say which they were."""

    spans: int = 0
    cause: str = ""

    def plus(self, other: Dropped) -> Dropped:
        return Dropped(self.spans + other.spans, other.cause) if other.spans else self


class Transport(Protocol):
    def send(self, request: bytes) -> Dropped:
        """Returns only if the collector accepted the request, which must then not be repeated. Raises NotDelivered."""


def open_transport(endpoint: Endpoint) -> Transport:
    return _Grpc(endpoint) if endpoint.grpc else _Http(endpoint)


class _Http:
    def __init__(self, endpoint: Endpoint) -> None:
        self._endpoint = endpoint
        self._session = requests.Session()
        self._session.headers.update(endpoint.headers | {"content-type": "application/x-protobuf"})
        if endpoint.compression in _HTTP_COMPRESSORS:
            self._session.headers["content-encoding"] = endpoint.compression
        if certificate := endpoint.client_certificate:
            self._session.cert = (certificate, endpoint.client_key or certificate)

    def send(self, request: bytes) -> Dropped:
        endpoint = self._endpoint
        try:
            with self._session.post(
                endpoint.url,
                _HTTP_COMPRESSORS.get(endpoint.compression, bytes)(request),
                timeout=endpoint.timeout_s,
                verify=endpoint.certificate or True,
                allow_redirects=False,
                stream=True,
            ) as response:
                body = b"" if response.is_redirect else response.raw.read(_MAX_ANSWER_BYTES, decode_content=True)
        except (OSError, HTTPError) as error:
            raise NotDelivered(endpoint, f"cannot be reached over HTTP: {_root_cause(error)}") from None
        content_type = response.headers.get("content-type", "")
        if not 200 <= response.status_code < 300:
            raise NotDelivered(
                endpoint,
                f"answered {response.status_code} {response.reason}{_detail(response, body, content_type)}",
                refused=response.status_code in _HTTP_REFUSALS,
                retry_after_s=_retry_after_s(response),
            )
        return _read_answer(endpoint, body, content_type)


class _Grpc:
    def __init__(self, endpoint: Endpoint) -> None:
        self._endpoint = endpoint
        self._channel: grpc.Channel | None = None

    def send(self, request: bytes) -> Dropped:
        endpoint = self._endpoint
        self._channel = self._channel or self._connect()
        export: grpc.UnaryUnaryMultiCallable[bytes, bytes] = self._channel.unary_unary(_GRPC_METHOD)
        try:
            body = export(
                request,
                timeout=endpoint.timeout_s,
                metadata=tuple(endpoint.headers.items()),
                compression=_GRPC_COMPRESSORS.get(endpoint.compression),
            )
        except grpc.RpcError as error:
            code, delay_s = error.code().name, _retry_delay_s(error)
            # Without a delay to retry after, RESOURCE_EXHAUSTED says that the request is too large.
            refused = code == "INVALID_ARGUMENT" or (code == "RESOURCE_EXHAUSTED" and delay_s is None)
            if code == "UNAVAILABLE":
                # A channel waits up to two minutes before it reconnects; a new one tries at once.
                self._channel.close()
                self._channel = None
            cause = f"failed over gRPC with {code}: {error.details()}"
            raise NotDelivered(endpoint, cause, refused=refused, retry_after_s=delay_s or 0) from None
        return _read_answer(endpoint, body, "")

    def _connect(self) -> grpc.Channel:
        endpoint = self._endpoint
        scheme, _, target = endpoint.url.partition("://")
        options = [("grpc.use_local_subchannel_pool", 1)]
        if scheme == "http":
            return grpc.insecure_channel(target, options)
        paths = (endpoint.certificate, endpoint.client_key or endpoint.client_certificate, endpoint.client_certificate)
        pems = [Path(path).read_bytes() if path else None for path in paths]
        return grpc.secure_channel(target, grpc.ssl_channel_credentials(*pems), options)


def _read_answer(endpoint: Endpoint, body: bytes, content_type: str) -> Dropped:
    """A status of success is not enough: a sign-in page has one, and so has an answer that rejects some spans."""
    answer = ExportTraceServiceResponse()
    try:
        if body and "html" in content_type:
            raise ValueError
        if body and "json" in content_type:
            json_format.Parse(body, answer, ignore_unknown_fields=True)
        else:
            answer.ParseFromString(body)
    except (DecodeError, json_format.ParseError, ValueError):
        raise NotDelivered(endpoint, "did not answer in OTLP; is this its port for OTLP (4318 for HTTP)?") from None
    partial = answer.partial_success
    return Dropped(max(0, partial.rejected_spans), _quotable(endpoint, partial.error_message or "no reason given"))


def _quotable(endpoint: Endpoint, text: str) -> str:
    """A collector may quote the token that it does not accept."""
    for word in " ".join(endpoint.headers.values()).split():
        if len(word) >= _LEAST_SECRET_CHARS:
            text = text.replace(word, "***")
    return printable(text[:_MAX_DETAIL_CHARS])


def _detail(response: requests.Response, body: bytes, content_type: str) -> str:
    if response.is_redirect:
        return "; redirects are not followed, so set the endpoint to the final address"
    try:
        text = Status.FromString(body).message if "protobuf" in content_type else body.decode(errors="replace").strip()
    except DecodeError:
        return ""
    return f": {text}" if text and "html" not in content_type else ""


def _retry_after_s(response: requests.Response) -> float:
    try:
        return Retry().parse_retry_after(response.headers.get("retry-after", "0"))
    except (InvalidHeader, ValueError, OverflowError):
        return 0


def _retry_delay_s(error: grpc.RpcError) -> float | None:
    info = RetryInfo()
    with contextlib.suppress(DecodeError):
        for item in error.trailing_metadata() or ():
            details = Status.FromString(item.value).details if item.key == "grpc-status-details-bin" else ()
            if any(detail.Unpack(info) for detail in details):
                return float(info.retry_delay.ToMilliseconds() / 1000)
    return None


def _root_cause(error: BaseException) -> str:
    """`Connection refused`, without the layers of wrapping, which quote the URL."""
    while (inner := error.__cause__ or error.__context__) is not None:
        error = inner
    return (error.strerror if isinstance(error, OSError) else None) or str(error) or type(error).__name__
