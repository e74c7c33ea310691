"""Taskcluster's REST API: its URLs, its pages and its way of signing requests."""

from __future__ import annotations

import hmac
import json
import os
import secrets
import time
from base64 import b64encode
from collections.abc import Iterator
from functools import partial
from typing import Any
from urllib.parse import quote, urlsplit

from .. import Context, Http, Record, Refused, RequestFailed


class Api(Http):
    """Signs with the credentials in the environment, unless they are another deployment's."""

    def __init__(self, context: Context) -> None:
        root = context.options["root_url"]
        client, token, certificate, home = (
            os.environ.get(f"TASKCLUSTER_{name}", "").strip()
            for name in ("CLIENT_ID", "ACCESS_TOKEN", "CERTIFICATE", "ROOT_URL")
        )
        if bool(client) != bool(token):
            raise Refused("set both TASKCLUSTER_CLIENT_ID and TASKCLUSTER_ACCESS_TOKEN, or neither")
        if token and home and home.rstrip("/") != root:
            context.remark("No credentials are sent, since TASKCLUSTER_ROOT_URL says they are another deployment's.")
            token = ""
        super().__init__(root, context, credentials=partial(hawk, client, token, _ext(certificate)) if token else None)

    def one(self, service: str, *path: str) -> Record[Any] | None:
        """None if there is no such thing."""
        try:
            return self.get(_path(service, path))
        except RequestFailed as error:
            if error.status != 404:
                raise
            return None

    def items(self, key: str, service: str, *path: str, **query: str) -> Iterator[Record[Any]]:
        """Those of the list `key` on every page. A page may be short or empty: only a missing token is the end."""
        for page in self.pages(_path(service, path), query, following=_continuation):
            if not isinstance(items := field(page.value, key), list):
                raise RequestFailed(f"{page.place}: the reply has no list {key!r}", 200)
            yield from (Record(item, page.place) for item in items)


def field(value: Any, *keys: str) -> Any:
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def hawk(client: str, token: str, ext: str, method: str, url: str) -> dict[str, str]:
    """A Hawk signature, version 1. The token itself is never sent."""
    parts, now, nonce = urlsplit(url), int(time.time()), secrets.token_hex(4)
    resource = f"{parts.path}?{parts.query}" if parts.query else parts.path
    port = parts.port or (443 if parts.scheme == "https" else 80)
    signed = f"hawk.1.header\n{now}\n{nonce}\n{method}\n{resource}\n{parts.hostname}\n{port}\n\n{ext}\n"
    mac = b64encode(hmac.digest(token.encode(), signed.encode(), "sha256")).decode()
    values = {"id": client, "ts": now, "nonce": nonce, "ext": ext, "mac": mac}
    return {"Authorization": "Hawk " + ", ".join(f'{name}="{value}"' for name, value in values.items() if value)}


def _ext(certificate: str) -> str:
    """Temporary credentials come with a certificate."""
    try:
        return b64encode(json.dumps({"certificate": json.loads(certificate)}).encode()).decode() if certificate else ""
    except ValueError:
        raise Refused("TASKCLUSTER_CERTIFICATE is not JSON") from None


def _path(service: str, parts: tuple[str, ...]) -> str:
    return f"api/{service}/v1/" + "/".join(quote(part, safe="") for part in parts)


def _continuation(page: Any) -> dict[str, Any] | None:
    return {"continuationToken": token} if (token := field(page, "continuationToken")) else None
