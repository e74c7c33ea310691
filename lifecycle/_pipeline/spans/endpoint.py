"""Where and how spans are sent, from the standard OTEL_EXPORTER_OTLP_* variables."""

from __future__ import annotations

import logging
import os
import re
import ssl
from dataclasses import dataclass, field
from urllib.parse import unquote, urlsplit

from lifecycle._base.errors import UsageError

logger = logging.getLogger("lifecycle")

_GRPC_PORT = 4317
_DEFAULT_TIMEOUT_S = 10
_SHORT_TIMEOUT_S = 0.5
_HEADER = re.compile(r"\s*([A-Za-z0-9_.-]+)\s*=(.*)", re.DOTALL)


@dataclass(frozen=True)
class Endpoint:
    """`url` and `headers` may hold secrets; `place` is for messages."""

    url: str = field(repr=False)
    headers: dict[str, str] = field(repr=False)
    place: str
    grpc: bool
    timeout_s: float | None
    compression: str
    certificate: str | None
    client_certificate: str | None
    client_key: str | None


def export_configured() -> bool:
    """Whether an endpoint is set. Without one, nothing is exported."""
    return bool(_variable("ENDPOINT")[1])


def read_endpoint() -> Endpoint:
    """Raises UsageError, which names the variable at fault."""
    name, url = _variable("ENDPOINT")
    if not url:
        raise UsageError(f"spans have nowhere to go: set {name}, for example to http://localhost:4318")
    protocol = _choice("PROTOCOL", "http/protobuf", "grpc")
    if "://" not in url and protocol == "grpc":
        url = ("http://" if _choice("INSECURE", "true", "false") == "true" else "https://") + url
    try:
        parts = urlsplit(url)
        port = parts.port
        if parts.scheme not in ("http", "https") or not (parts.hostname or "").encode("idna") or " " in url:
            raise ValueError
    except ValueError:
        raise UsageError(f"{name}: must be a URL such as http://localhost:4318") from None
    grpc = protocol == "grpc" or (not protocol and port == _GRPC_PORT)
    address = parts.netloc.rpartition("@")[2]
    if grpc:
        url = f"{parts.scheme}://{address}" + ("" if port else {"http": ":80", "https": ":443"}[parts.scheme])
    elif "_TRACES_" not in name:
        url = parts._replace(path=parts.path.rstrip("/") + "/v1/traces").geturl()
    return Endpoint(
        url=url,
        headers=_headers(),
        place=f"{parts.scheme}://{address}",
        grpc=grpc,
        timeout_s=_timeout_s(),
        compression=_choice("COMPRESSION", "gzip", "deflate", "none") or "none",
        **_certificates(),
    )


def _variable(suffix: str) -> tuple[str, str]:
    """A variable's name and value. The one for traces wins over the general one."""
    for name in (f"OTEL_EXPORTER_OTLP_TRACES_{suffix}", f"OTEL_EXPORTER_OTLP_{suffix}"):
        if value := os.environ.get(name, "").strip():
            break
    return name, value


def _choice(suffix: str, *choices: str) -> str:
    name, value = _variable(suffix)
    if value and value.lower() not in choices:
        raise UsageError(f"{name}: {value!r} is not one of {', '.join(choices)}")
    return value.lower()


def _headers() -> dict[str, str]:
    # The SDK's own parser writes a malformed header, token and all, to the log.
    name, text = _variable("HEADERS")
    headers = {}
    for number, part in enumerate(filter(str.strip, text.split(",")), 1):
        match = _HEADER.fullmatch(part)
        value = unquote(match[2]).strip() if match else ""
        if not match or not (value.isascii() and value.isprintable()):
            raise UsageError(f"{name}: header {number} is not KEY=VALUE in ASCII")
        headers[match[1].lower()] = value
    return headers


def _timeout_s() -> float | None:
    name, value = _variable("TIMEOUT")
    if not value:
        return _DEFAULT_TIMEOUT_S
    if not re.fullmatch(r"[0-9]{1,9}(\.[0-9]+)?", value):
        raise UsageError(f"{name}: {value!r} is not a number of milliseconds")
    timeout_s = float(value) / 1000
    # Python's SDK reads this variable in seconds, against the specification, so a value may have been meant for it.
    if 0 < timeout_s < _SHORT_TIMEOUT_S:
        logger.warning("%s is in milliseconds, so the collector has only %g s to answer", name, timeout_s)
    return timeout_s or None


def _certificates() -> dict[str, str | None]:
    """Load them once now, so that a wrong path is an error at the start and not an endless outage."""
    authority, client, key = map(_variable, ("CERTIFICATE", "CLIENT_CERTIFICATE", "CLIENT_KEY"))
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    names = authority[0]
    try:
        if authority[1]:
            context.load_verify_locations(authority[1])
        names = f"{client[0]} and {key[0]}"
        if client[1] or key[1]:
            context.load_cert_chain(client[1], key[1] or None, password="")
    except OSError as error:
        cause = "not in PEM form, encrypted, or no pair" if isinstance(error, ssl.SSLError) else error.strerror
        raise UsageError(f"{names}: cannot be used: {cause}") from None
    return {"certificate": authority[1] or None, "client_certificate": client[1] or None, "client_key": key[1] or None}
