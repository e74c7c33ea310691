"""Taskcluster's REST API, read without credentials: paging, retries and backoff."""

from __future__ import annotations

import gzip
import json
import random
import zlib
from collections.abc import Iterator
from http.client import HTTPException
from typing import Any
from urllib.error import HTTPError
from urllib.parse import quote, urlencode, urlsplit
from urllib.request import Request, urlopen

from urllib3.exceptions import InvalidHeader
from urllib3.util import Retry

from .. import Context, Record, SourceDown

TRIES = 4
FIRST_DELAY_S = 0.5
_LONGEST_DELAY_S = 30  # a longer Retry-After ends the poll, and the watcher waits
_TIMEOUT_S = 60
_MAX_PAGE_BYTES = 256 * 2**20
_HEADERS = {"Accept": "application/json", "Accept-Encoding": "gzip", "User-Agent": "lifecycle-tracer"}


class Denied(Exception):
    """The answer was 4xx, which trying again would not change."""

    def __init__(self, url: str, status: int) -> None:
        causes = {401: ", needs credentials", 403: ", needs a scope that anonymous callers lack", 404: ", not found"}
        super().__init__(f"{url}: HTTP {status}{causes.get(status, '')}")
        self.status = status


class Faulty(Exception):
    """The server is there, but keeps failing on this request."""


def root_url(text: str) -> str:
    """Raises ValueError, which does not repeat the text, since that may hold a password."""
    try:
        parts = urlsplit(text.strip())
        good = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0 and text.isascii()
    except ValueError:
        good = False
    if not good or "@" in text or parts.query or parts.fragment:
        raise ValueError("a root URL is https://HOST, with no user, password or query")
    return parts.geturl().rstrip("/")


class Api:
    """Each call raises Denied, Faulty, or SourceDown where the whole deployment is away or asks for a rest."""

    def __init__(self, root: str, context: Context) -> None:
        self.root, self._context = root, context

    def get(self, service: str, *path: str, **query: str) -> Record[dict[str, Any]]:
        url = f"{self.root}/api/{service}/v1/" + "/".join(quote(part, safe="") for part in path)
        for tries in range(1, TRIES + 1):
            delay_s = FIRST_DELAY_S * 2 ** (tries - 1) * random.uniform(0.75, 1.25)
            fault: Exception
            try:
                return Record(_fetch(f"{url}?{urlencode(query)}" if query else url), url)
            except HTTPError as error:
                error.close()
                if error.code < 500 and error.code not in (408, 429):
                    raise Denied(url, error.code) from None
                asked_s = _retry_after_s(error.headers.get("Retry-After"))
                message, delay_s = f"{url}: HTTP {error.code}", max(delay_s, asked_s)
                fault = Faulty(message) if error.code == 500 and not asked_s else SourceDown(message, asked_s)
            except (OSError, HTTPException) as error:
                fault = SourceDown(f"{url}: {getattr(error, 'reason', None) or error}")
            except (ValueError, EOFError, zlib.error, RecursionError):
                fault = Faulty(f"{url}: the answer is not a JSON object; is this the deployment's root URL?")
            if tries == TRIES or delay_s > _LONGEST_DELAY_S:
                break
            self._context.pause(delay_s)
        raise fault

    def items(self, key: str, service: str, *path: str, **query: str) -> Iterator[Record[Any]]:
        """Those of the list `key` on every page. A page may be short or empty: only a missing token is the end."""
        tokens: set[str] = set()
        while True:
            page = self.get(service, *path, **query)
            if not isinstance(page.value.get(key), list):
                raise Faulty(f"{page.place}: the answer has no list {key!r}")
            yield from (Record(item, page.place) for item in page.value[key])
            if not (token := str(page.value.get("continuationToken") or "")):
                return
            if token in tokens:
                raise Faulty(f"{page.place}: the same continuationToken came twice")
            tokens.add(token)
            query["continuationToken"] = token


def _fetch(url: str) -> dict[str, Any]:
    with urlopen(Request(url, headers=_HEADERS), timeout=_TIMEOUT_S) as answer:
        body = gzip.GzipFile(fileobj=answer) if answer.headers.get("Content-Encoding") == "gzip" else answer
        value = json.loads(body.read(_MAX_PAGE_BYTES))
    if not isinstance(value, dict):
        raise ValueError
    return value


def _retry_after_s(header: str | None) -> float:
    try:
        return min(Retry().parse_retry_after(header), 3600) if header else 0
    except (InvalidHeader, ValueError, OverflowError):
        return 0
