"""The two ways to reach ClickHouse. Each lends clients and turns the driver's exceptions into ours."""

from __future__ import annotations

import contextlib
import logging
import os
import re
import threading
import uuid
from collections.abc import Callable, Iterator, Mapping
from datetime import tzinfo
from pathlib import Path
from typing import Any, NamedTuple, Protocol
from urllib.parse import parse_qsl, unquote, urlsplit

import clickhouse_connect
from clickhouse_connect.driver import Client
from clickhouse_connect.driver.binding import quote_identifier
from clickhouse_connect.driver.exceptions import ClickHouseError, OperationalError
from urllib3.exceptions import HTTPError

from lifecycle._base.errors import LifecycleError, Unavailable, UsageError
from lifecycle._base.settings import Settings

from .disk import DiskFull
from .embedded import ENGINE

# The driver's transport logs each failed request, which we report once ourselves.
logging.getLogger("urllib3.connectionpool").setLevel(logging.ERROR)

OLDEST_SERVER = "25.8"

_URL_FORM = "http[s]://user:password@host:port/database"
_TLS_OPTIONS = ("ca_cert", "client_cert", "client_cert_key", "verify", "server_host_name")
_DENIED = {192, 193, 194, 516}
_READ_ONLY = 164
_UNKNOWN_DATABASE = 81
_NO_SPACE = re.compile(r"NOT_ENOUGH_SPACE|No space left on device|Disk quota exceeded")
# A replicated table drops a block that it has seen before, even if `forget` has deleted its rows since. Newer servers
# heed only the last two settings, which older ones do not have.
_KEEP_REPEATED_BLOCKS = {
    "insert_deduplicate": 0,
    "deduplicate_insert": "disable",
    "deduplicate_insert_select": "disable",
}
_CAPS = ("max_memory_usage", "max_result_bytes", "max_bytes_before_external_group_by", "max_bytes_before_external_sort")
# Out of memory, disk or threads, too many parts or queries, a replica that is read-only, behind or without quorum.
_PASSING = {202, 209, 210, 241, 242, 243, 252, 285, 286, 289, 319, 394, 439, 999}


class QueryError(LifecycleError):
    """ClickHouse refused a statement or gave it up. `code` is ClickHouse's number for the cause."""

    def __init__(self, message: str, code: int | None) -> None:
        super().__init__(message)
        self.code = code


class ReadOnly(QueryError):
    """A write by a user who may only read."""


class Lease(NamedTuple):
    """A client, lent for one statement."""

    client: Client
    settings: dict[str, Any]
    """To send with the statement."""
    cancel: Callable[[], None]
    """Asks ClickHouse to end the statement, if that is running. For another thread; it never raises."""


class Connection(Protocol):
    name: str
    """For messages. It holds no password."""
    folder: Path | None
    """Of an embedded store."""
    fixed_zone: tzinfo | None
    """The server's time zone, once it is known that the user may change no setting."""

    def lease(self, settings: Mapping[str, Any], timeout_s: float | None) -> contextlib.AbstractContextManager[Lease]:
        """For one statement with these settings."""

    def close(self) -> None:
        """Let go of what is open. The connection can still be used afterwards."""


class Embedded:
    def __init__(self, folder: Path) -> None:
        self._folder = Path(os.path.realpath(folder))
        self.folder: Path | None = self._folder
        self.fixed_zone: tzinfo | None = None
        self.name = f"the embedded store in {folder}"
        if "?" in str(self._folder):
            raise UsageError(f"the embedded store cannot be kept in {folder}: choose a home without '?' in its path")

    @contextlib.contextmanager
    def lease(self, settings: Mapping[str, Any], timeout_s: float | None) -> Iterator[Lease]:
        opened = False
        try:
            with ENGINE.client(self._folder, settings, timeout_s) as (client, kill):
                opened = True
                yield Lease(client, {}, lambda: _quietly(kill))
        except (ClickHouseError, OSError) as error:
            if _NO_SPACE.search(str(error)):
                raise DiskFull(self.name) from None
            if opened and isinstance(error, ClickHouseError) and _code(error) not in _PASSING:
                raise QueryError(_cause(error), _code(error)) from None
            raise Unavailable(f"cannot use {self.name}: {_cause(error)}") from None

    def close(self) -> None:
        if not ENGINE.lingers:
            ENGINE.release()


class Server:
    def __init__(self, url: str) -> None:
        try:
            parts = urlsplit(url.strip())
            port = parts.port or (8443 if parts.scheme == "https" else 8123)
            # An unescaped / ? or # in the password would put the rest of it where messages show it.
            if parts.scheme not in ("http", "https") or not parts.hostname or "@" in "".join(parts[2:]):
                raise ValueError
        except ValueError:
            raise UsageError(
                f"LIFECYCLE_CLICKHOUSE (--clickhouse) must look like {_URL_FORM}, "
                "with any of / ? # @ % in the password percent-encoded"
            ) from None
        options = dict(parse_qsl(parts.query))
        self._database = unquote(parts.path.strip("/")) or "lifecycle"
        self._arguments: dict[str, Any] = {
            "interface": parts.scheme,
            "host": f"[{parts.hostname}]" if ":" in parts.hostname else parts.hostname,
            "port": port,
            "username": unquote(parts.username or "default"),
            "password": unquote(parts.password or ""),
            **{name: options.pop(name) for name in _TLS_OPTIONS if name in options},
        }
        self._settings = {"wait_end_of_query": 1, **options}
        self._clients: dict[float | None, Client] = {}
        self._lock = threading.Lock()
        self.folder: Path | None = None
        self.fixed_zone: tzinfo | None = None
        self.name = f"ClickHouse at {parts.scheme}://{self._arguments['host']}:{port}/{self._database}"

    @contextlib.contextmanager
    def lease(self, settings: Mapping[str, Any], timeout_s: float | None) -> Iterator[Lease]:
        try:
            client = self._clients.get(timeout_s)
            if client is None:
                client = self._connect(timeout_s)
                with self._lock:
                    client = self._clients.setdefault(timeout_s, client)
            query_id = str(uuid.uuid4())
            own = {name: value for name, value in settings.items() if name not in _CAPS or name not in self._settings}
            yield Lease(
                client,
                self._allowed(client, own) | {"query_id": query_id},
                lambda: _quietly(lambda: client.command(f"KILL QUERY WHERE query_id = '{query_id}' ASYNC")),
            )
        except (ClickHouseError, HTTPError, OSError) as error:
            raise self._translate(error, settings) from None

    def close(self) -> None:
        with self._lock:
            clients, self._clients = self._clients, {}
        for client in clients.values():
            client.close()

    def _connect(self, timeout_s: float | None) -> Client:
        def connect(**arguments: Any) -> Client:
            client = clickhouse_connect.get_client(
                **self._arguments,
                **arguments,
                autogenerate_session_id=False,
                connect_timeout=5,
                send_receive_timeout=int(timeout_s + 2) if timeout_s else 600,
                query_retries=0,
                compress="lz4",
                show_clickhouse_errors="scrub",
            )
            if not client.min_version(OLDEST_SERVER):
                raise LifecycleError(
                    f"{self.name} is version {client.server_version}, and lifecycle needs {OLDEST_SERVER} or later: "
                    "upgrade it, or unset LIFECYCLE_CLICKHOUSE to use the embedded store"
                )
            return client

        try:
            client = connect(database=self._database)
        except ClickHouseError as error:
            if _code(error) != _UNKNOWN_DATABASE:
                raise
            with connect() as client:
                client.command(f"CREATE DATABASE IF NOT EXISTS {quote_identifier(self._database)}")
            client = connect(database=self._database)
        if client.server_settings["readonly"].value == "1":
            self.fixed_zone = client.server_tz
        keeping = {name: value for name, value in _KEEP_REPEATED_BLOCKS.items() if name in client.server_settings}
        for name, value in self._allowed(client, keeping | self._settings).items():
            client.set_client_setting(name, value)
        return client

    def _allowed(self, client: Client, settings: Mapping[str, Any]) -> dict[str, Any]:
        """A user gets only the settings that the server lets it change, and lifts none of the server's caps."""
        known = client.server_settings
        may_write = known["readonly"].value == "0"

        def is_allowed(name: str, value: Any) -> bool:
            if name in _CAPS and isinstance(value, int):
                return not known[name].readonly and not 0 < int(known[name].value) < value
            return may_write or name not in known or not known[name].readonly

        return {name: value for name, value in settings.items() if is_allowed(name, value)}

    def _translate(self, error: Exception, settings: Mapping[str, Any]) -> LifecycleError:
        code, cause = _code(error), _cause(error)
        if code in _DENIED:
            return LifecycleError(f"{self.name} refused the user {self._arguments['username']}: wrong name or password")
        if _NO_SPACE.search(str(error)):
            return DiskFull(self.name)
        if code == _READ_ONLY and "readonly" not in settings:
            return ReadOnly(f"the user {self._arguments['username']} may only read {self.name}", code)
        if code is not None and code not in _PASSING:
            return QueryError(cause, code)
        if isinstance(error, OperationalError) and error.__cause__ is not None:
            reasons = re.findall(r"\[(?:Errno -?\d+|SSL[^]]*)\] ([^'\")]+)|(timed out)", str(error.__cause__))
            cause = "".join(reasons[-1]) if reasons else cause
        return Unavailable(f"cannot use {self.name}: {cause}")


def connection_to(settings: Settings) -> Connection:
    return Server(settings.clickhouse) if settings.clickhouse else Embedded(settings.home / "store")


def _quietly(kill: Callable[[], object]) -> None:
    with contextlib.suppress(ClickHouseError, HTTPError, OSError):
        kill()


def _code(error: Exception) -> int | None:
    match = re.search(r"[Cc]ode:? (\d+)", str(error))
    return int(match[1]) if match else None


def _cause(error: Exception) -> str:
    """The first line of ClickHouse's own message."""
    text = str(error).rpartition("DB::Exception: ")[2].split("\nStack trace")[0]
    text = re.sub(r"\s*\((version|for url) .*", "", text, flags=re.DOTALL)
    text = re.sub(r"\. (In scope|Expected one of).*?(?=\. Maybe you meant|\. \([A-Z_]+\)|$)", "", text, flags=re.DOTALL)
    return " ".join(text.split())[:600]
