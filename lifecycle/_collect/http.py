"""A JSON API, for watchers: credentials, retries, paging, ETags, rate limits and a limit on a reply's size."""

from __future__ import annotations

import json
import os
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from typing import TYPE_CHECKING, Any, NamedTuple, Self
from urllib.parse import urljoin, urlsplit
from weakref import WeakKeyDictionary

from lifecycle._base.retry import Backoff

from .context import Context
from .json import GUARD
from .records import Record, Refused, SourceDown

if TYPE_CHECKING:
    import requests

TRIES = 4
LONGEST_PAUSE_S = 30  # a server that asks for more ends the poll, and the watcher waits
MAX_REPLY_BYTES = 256 * 2**20
_MAX_CACHED_BYTES = 64 * 2**20
_TIMEOUT_S = 60
_RATE_LIMIT_PAUSE_S = 60  # where the server does not say
_MAY_PASS = (408, 429, 500, 502, 503, 504)
_CAUSES = {401: ", needs valid credentials", 403: ", not allowed", 404: ", not found"}

Query = Mapping[str, Any]


class RequestFailed(SourceDown):
    """The server is there, and refused or failed this one request. Others may work."""

    def __init__(self, message: str, status: int) -> None:
        super().__init__(message)
        self.status = status


class _Reply(NamedTuple):
    body: bytes
    etag: str | None
    next_url: str | None


class _Cache(dict[str, _Reply]):
    """Replies that have an ETag, by URL. Those used longest ago make room."""

    size_bytes = 0

    def keep(self, url: str, reply: _Reply) -> None:
        self.size_bytes += len(reply.body) - (len(self.pop(url).body) if url in self else 0)
        self[url] = reply
        while self.size_bytes > _MAX_CACHED_BYTES:
            self.size_bytes -= len(self.pop(next(iter(self))).body)


# A client lasts for one poll, and its context for the whole watch.
_caches: WeakKeyDictionary[Context, _Cache] = WeakKeyDictionary()


class Http:
    """A client for one poll: `with Http(url, context) as http`. Paths are relative to `url`.

    `credentials(method, url)` gives the headers that prove who asks. A client that has them talks only to the scheme,
    host and port of `url`, wherever a redirect or a link points, and no message holds them.

    A call raises SourceDown if the server is away or asks for a rest, and its subclass RequestFailed if only that
    request failed. Before that it tries a few times, so use `post` only to read. A reply that has an ETag is fetched
    again only if it has changed.
    """

    def __init__(
        self,
        url: str,
        context: Context,
        *,
        credentials: Callable[[str, str], Mapping[str, str]] | None = None,
        parse: Callable[[bytes], Any] = json.loads,
    ) -> None:
        self.url = self.check_url(url)
        self.session = _session(self.url, context, credentials)
        """The `requests.Session`, for other headers, a CA file or a client certificate."""
        self.replied_at = datetime.now(UTC)
        """The time of the latest reply, by the server's clock if it says."""
        self._parse = parse
        self._cache = _caches.setdefault(context, _Cache())

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.session.close()

    @staticmethod
    def check_url(text: str) -> str:
        """For an Option's `parse`. Its ValueError does not repeat the text, which may hold a password."""
        with suppress(ValueError):
            parts = urlsplit(text.strip())
            plain = text.isascii() and "@" not in text and not parts.query and not parts.fragment
            if plain and parts.scheme in ("http", "https") and parts.hostname and parts.port != 0:
                return parts.geturl().rstrip("/")
        raise ValueError("a root URL is https://HOST, with no user, password or query")

    def get(self, path: str, query: Query | None = None) -> Record[Any]:
        return self._ask("GET", f"{self.url}/{path}", query)[0]

    def post(self, path: str, body: Query) -> Record[Any]:
        return self._ask("POST", f"{self.url}/{path}", body)[0]

    def pages(
        self,
        path: str,
        query: Query | None = None,
        *,
        following: Callable[[Any], Query | None] | None = None,
        method: str = "GET",
    ) -> Iterator[Record[Any]]:
        """Each page. `following(page)` gives what the next one adds to `query`, or nothing after the last.

        Without it, the `Link` header names the next page. With the method POST, `query` is the body.
        """
        url, asked = f"{self.url}/{path}", set()
        while (request := repr((url, query))) not in asked:
            asked.add(request)
            page, next_url = self._ask(method, url, query)
            yield page
            if following and (more := following(page.value)):
                query = {**(query or {}), **more}
            elif next_url and not following:
                url, query = urljoin(url, next_url), None
            else:
                return
        raise RequestFailed(f"{_place(url)}: its pages go round in a circle", 200)

    def _ask(self, method: str, url: str, query: Query | None) -> tuple[Record[Any], str | None]:
        import requests

        place, key = _place(url), repr((method, url, query))
        cached = self._cache.get(key)
        params, body = (query, None) if method == "GET" else (None, query)
        headers = {"If-None-Match": cached.etag} if cached else {}
        try:
            with self.session.request(
                method, url, params, headers=headers, json=body, stream=True, timeout=_TIMEOUT_S
            ) as response:
                reply = cached if cached and response.status_code == 304 else _read(response, place)
                self.replied_at = _date(response.headers)
        except requests.exceptions.InvalidSchema:
            raise RequestFailed(f"{place}: it leads to another server than {self.url}; check the URL", 300) from None
        except (requests.RequestException, ValueError) as error:
            raise SourceDown(f"{place}: {_first_cause(error)}") from None
        try:
            value = self._parse(reply.body.removeprefix(GUARD.encode()))
        except (ValueError, RecursionError):
            raise RequestFailed(f"{place}: the reply is not JSON; is {self.url} the right URL?", 200) from None
        if reply.etag and method == "GET":
            self._cache.keep(key, reply)
        return Record(value, place), reply.next_url


def items_of(page: Record[Any], key: str | None = None) -> list[Record[Any]]:
    """The items of a reply that is a list, or has one under `key`. Raises RequestFailed for any other."""
    items = page.value if key is None else page.value.get(key) if isinstance(page.value, dict) else None
    if not isinstance(items, list):
        raise RequestFailed(f"{page.place}: the reply {f'has no list {key!r}' if key else 'is not a list'}", 200)
    return [Record(item, page.place) for item in items]


def token_for(url: str, context: Context, variable: str, server_variable: str) -> str:
    """The token in the environment's `variable`, unless its `server_variable` says that it is another server's."""
    token, server = (os.environ.get(name, "").strip() for name in (variable, server_variable))
    if token and server and server.rstrip("/") != url:
        context.remark(f"{variable} is not sent, since {server_variable} says that it is another server's.")
        return ""
    return token


def _session(url: str, context: Context, credentials: Callable[[str, str], Mapping[str, str]] | None) -> Any:
    import requests  # not at the top, since Cylc's event handler loads the kit on a plain install
    from urllib3.util import Retry

    backoff = Backoff()

    class Patient(Retry):
        def increment(self, *arguments: Any, **keywords: Any) -> Self:
            response = keywords.get("response")
            too_long = response is not None and _rest_s(response.headers) > LONGEST_PAUSE_S
            return Retry.increment(self.new(total=0) if too_long else self, *arguments, **keywords)

        def sleep(self, response: Any = None) -> None:
            """Through the context, so that a watcher that is told to stop does."""
            if len(self.history) == 1:
                backoff.worked()
            context.pause(max(backoff.failed(), _rest_s(response.headers) if response else 0))

    class Adapter(requests.adapters.HTTPAdapter):
        def add_headers(self, request: Any, **_: Any) -> None:
            headers = credentials(request.method, request.url) if credentials else {}
            if not all(value.isascii() and value.isprintable() for value in headers.values()):
                raise Refused("the credentials hold a line break or another character that HTTP cannot send")
            request.headers.update(headers)

    retry = Patient(TRIES - 1, status_forcelist=_MAY_PASS, allowed_methods=None, raise_on_status=False)
    session = requests.Session()
    session.headers.update({"Accept": "application/json", "User-Agent": "lifecycle-tracer"})
    # Requests would read a redirect's body, however large.
    session.hooks["response"].append(lambda response, **_: response.close() if response.is_redirect else None)
    session.adapters.clear()
    for prefix in [urljoin(url, "/")] if credentials else ["http://", "https://"]:
        session.mount(prefix, Adapter(max_retries=retry))
    return session


def _read(response: requests.Response, place: str) -> _Reply:
    if (status := response.status_code) >= 300:
        rest_s = _rest_s(response.headers) or _RATE_LIMIT_PAUSE_S * (status == 429)
        if status == 429 or (status == 403 and rest_s):
            raise SourceDown(f"{place}: HTTP {status}, too many requests", rest_s)
        if status > 500 or status == 408 or (status == 500 and rest_s):
            raise SourceDown(f"{place}: HTTP {status}", rest_s)
        raise RequestFailed(f"{place}: HTTP {status}{_CAUSES.get(status, '')}", status)
    body = bytearray()
    for chunk in response.iter_content(2**16):
        body += chunk
        if len(body) > MAX_REPLY_BYTES:
            raise RequestFailed(f"{place}: the reply is over the limit of {MAX_REPLY_BYTES // 2**20} MiB", status)
    return _Reply(bytes(body), response.headers.get("ETag"), response.links.get("next", {}).get("url"))


def _date(headers: Mapping[str, str]) -> datetime:
    with suppress(KeyError, ValueError, OverflowError):
        return parsedate_to_datetime(headers["Date"]).astimezone(UTC)
    return datetime.now(UTC)


def _rest_s(headers: Mapping[str, str]) -> float:
    """How long the server asks us to wait: by `Retry-After`, or until a used-up rate limit starts anew."""
    from urllib3.exceptions import InvalidHeader
    from urllib3.util import Retry

    with suppress(InvalidHeader, ValueError, OverflowError, KeyError):
        if "Retry-After" in headers:
            return Retry().parse_retry_after(headers["Retry-After"])
        for prefix in ("X-RateLimit-", "RateLimit-"):
            if headers.get(f"{prefix}Remaining") == "0":
                return max(int(headers[f"{prefix}Reset"]) - time.time(), 1)
    return 0


def _place(url: str) -> str:
    """Without the query, whose paging token would make one bad record a new reject at each poll."""
    return url.partition("?")[0]


def _first_cause(error: BaseException) -> str:
    while cause := error.__cause__ or error.__context__:
        error = cause
    return getattr(error, "strerror", None) or str(error)
