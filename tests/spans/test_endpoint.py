"""The OTEL_EXPORTER_OTLP_* variables."""

import contextlib
import ssl
import subprocess

import grpc
import pytest

from lifecycle._base.errors import Unavailable, UsageError
from lifecycle._pipeline.spans.endpoint import read_endpoint
from tests.servers.cache import require
from tests.servers.fixtures import skip_without_tools
from tests.spans.collector import Answer, Collector
from tests.spans.conftest import export, job


@pytest.fixture
def otlp(monkeypatch):
    def set_variables(**variables):
        for name, value in variables.items():
            monkeypatch.setenv(f"OTEL_EXPORTER_OTLP_{name.upper()}", str(value))

    return set_variables


@pytest.mark.parametrize(
    ("variables", "url", "over_grpc"),
    [
        ({"endpoint": "http://host:4318"}, "http://host:4318/v1/traces", False),
        ({"endpoint": "https://host/otlp/"}, "https://host/otlp/v1/traces", False),
        ({"endpoint": "http://other", "traces_endpoint": "http://host/in"}, "http://host/in", False),
        ({"endpoint": "http://host:4317"}, "http://host:4317", True),
        ({"endpoint": "http://host:4317", "protocol": "http/protobuf"}, "http://host:4317/v1/traces", False),
        ({"endpoint": "https://host/", "protocol": "http/json", "traces_protocol": "GRPC"}, "https://host:443", True),
        ({"endpoint": "host:1", "protocol": "grpc"}, "https://host:1", True),
        ({"endpoint": "[::1]:1", "protocol": "grpc", "insecure": "true"}, "http://[::1]:1", True),
    ],
)
def test_where_spans_go(otlp, variables, url, over_grpc):
    otlp(**variables)
    assert (read_endpoint().url, read_endpoint().grpc) == (url, over_grpc)


@pytest.mark.parametrize(
    ("value", "timeout_s"), [("", 10), ("2500", 2.5), ("120", 0.12), ("99", 0.099), ("30", 0.03), ("0", None)]
)
def test_the_timeout_is_in_milliseconds(otlp, caplog, value, timeout_s):
    otlp(endpoint="http://host", timeout=value)
    assert read_endpoint().timeout_s == timeout_s
    assert ("is in milliseconds" in caplog.text) == (value in ("120", "99", "30"))


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("endpoint", ""),
        ("endpoint", "host:4318"),
        ("endpoint", "http://user:s3cret@host:port"),
        ("endpoint", "http://a..b"),
        ("traces_endpoint", "ftp://host"),
        ("protocol", "http/json"),
        ("headers", "Authorization: Bearer s3cret"),
        ("headers", "a=s3cret%0Ab"),
        ("timeout", "10s"),
        ("compression", "zstd"),
        ("certificate", "missing.pem"),
        ("client_certificate", __file__),
        ("client_key", "missing.pem"),
    ],
    ids=lambda value: value[-20:],
)
def test_a_wrong_setting_is_named_and_no_secret_is(otlp, name, value):
    otlp(**{"endpoint": "http://host", name: value})
    with pytest.raises(UsageError, match=f"OTEL_EXPORTER_OTLP_{name.upper()}") as raised:
        read_endpoint()
    assert "s3cret" not in str(raised.value)


def test_headers_are_sent_and_never_shown(embedded, either_collector, otlp, hurry):
    otlp(headers="Authorization=Bearer%20s3cret==, x-team = a", compression="deflate")
    either_collector.answer = lambda request: Answer(401, f"bad {request.headers['authorization']}".encode(), ())
    embedded.ingest(job("j"))
    with pytest.raises(Unavailable, match=r"bad \*\*\*") as raised:
        export(embedded)
    assert "s3cret" not in str(raised.value)
    assert either_collector.requests[0].headers.items() >= {"authorization": "Bearer s3cret==", "x-team": "a"}.items()


@pytest.mark.parametrize("protocol", ["http/protobuf", "grpc"])
@pytest.mark.slow
def test_mutual_tls(embedded, otlp, tmp_path, hurry, protocol):
    key, certificate = tmp_path / "key.pem", tmp_path / "certificate.pem"
    with skip_without_tools():
        command = [require("openssl", "A certificate"), "req", "-x509", "-newkey", "rsa:2048", "-nodes"]
    names = ["-subj", "/CN=test", "-addext", "subjectAltName=IP:127.0.0.1"]
    subprocess.run([*command, *names, "-keyout", key, "-out", certificate], check=True, capture_output=True)
    collector = Collector()
    if protocol == "grpc":
        pem = certificate.read_bytes()
        port, stop = collector.serve_grpc(grpc.ssl_server_credentials([(key.read_bytes(), pem)], pem, True))
    else:
        tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=certificate)
        tls.load_cert_chain(certificate, key)
        tls.verify_mode = ssl.CERT_REQUIRED
        port, stop = collector.serve_http(tls)

    embedded.ingest(job("j"))
    with contextlib.ExitStack() as stack:
        stack.callback(stop)
        otlp(endpoint=f"https://127.0.0.1:{port}", protocol=protocol, client_certificate=certificate, client_key=key)
        with pytest.raises(Unavailable, match=r"(?i)certificate.verify.failed"):
            export(embedded)
        otlp(certificate=certificate)
        assert export(embedded) == 1
    assert collector.ids == {"j"}
