"""Statements in, tables or bytes out."""

from __future__ import annotations

import contextlib
import copy
import functools
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from datetime import UTC, datetime
from typing import Any, Self, TypeVar

from lifecycle._base.errors import Unavailable
from lifecycle._base.sql import named_queries
from lifecycle._base.table import Table

from .answers import to_table
from .asked import Asked
from .budget import Budget
from .connection import Connection, Lease, QueryError
from .disk import DiskFull, has_room

T = TypeVar("T")

SQL = named_queries("lifecycle.queries", "internal/store.sql")

_SETTINGS = {
    "async_insert": 0,
    # Compiling one of our queries to machine code takes longer than running it, and makes it no quicker.
    "compile_aggregate_expressions": 0,
    "compile_expressions": 0,
    "compile_sort_description": 0,
    "date_time_input_format": "best_effort",
    "date_time_output_format": "iso",
    "max_query_size": 2**28,
    "output_format_json_quote_64bit_integers": 0,
    "session_timezone": "UTC",
}
# A server ends a query whose client has died, but only one that cannot write. At level 2 it may still have SETTINGS.
_ENDS_WITH_ITS_CLIENT = {"cancel_http_readonly_queries_on_client_close": 1, "readonly": 2}
_TIMEOUT_EXCEEDED = 159


class Database:
    """Safe to share among threads. Each call stands alone: there are no transactions.

    Calls raise Unavailable where trying again may help, and QueryError where ClickHouse refused the statement.
    """

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._settings: dict[str, Any] = dict(_SETTINGS)
        self._timeout_s: float | None = None
        self._asked: Asked | None = None
        self._budget: Budget | None = None
        self.name, self.folder = connection.name, connection.folder

    def read_only(self) -> Self:
        """The same store, where ClickHouse refuses any statement that writes. For SQL that a user wrote."""
        return self._with({"readonly": 1}, self._timeout_s)

    def time_limited(self, timeout_s: float) -> Self:
        """The same store, where a statement that runs or waits for longer than this raises Unavailable."""
        return self._with({"max_execution_time": timeout_s}, timeout_s)

    def asking_once(self) -> Self:
        """The same store, where `query` answers a repeated SELECT from memory. Make a new one for each page."""
        other = copy.copy(self)
        other._asked = Asked()
        return other

    def within(self, budget: Budget) -> Self:
        """The same store, for one question: it only reads, and raises TooLarge, TooSlow or Abandoned past `budget`."""
        limited = self.time_limited(budget.timeout_s) if budget.timeout_s else self
        other = limited._with(budget.settings | ({} if self.folder else _ENDS_WITH_ITS_CLIENT), budget.timeout_s)
        other._budget = budget
        return other

    @contextlib.contextmanager
    def meanwhile(self, ask: Callable[[Self], T]) -> Iterator[Future[T]]:
        """Asks in another thread. Within a budget, leaving the block cancels what is left of its queries."""
        other = copy.copy(self)
        other._budget = self._budget and self._budget.part()
        with ThreadPoolExecutor(1) as executor:
            try:
                yield executor.submit(ask, other)
            finally:
                if other._budget:
                    other._budget.abandon()

    def _with(self, settings: dict[str, Any], timeout_s: float | None) -> Self:
        other = copy.copy(self)
        # readonly goes last, since nothing can be set after it.
        other._settings = dict(sorted((self._settings | settings).items(), key=lambda item: item[0] == "readonly"))
        other._timeout_s = timeout_s
        return other

    def query(self, sql: str, params: Mapping[str, Any] | None = None) -> Table:
        """Run a SELECT. `params` bind to `{name:Type}`; unused ones are ignored.

        Bind a datetime to `DateTime64(6, 'UTC')`. Time columns come back as datetimes, and times inside arrays as
        RFC 3339 text. NaN comes back as None.
        """
        ask = functools.partial(self.raw, sql, params, "JSONCompact")
        output = self._asked.once((sql, repr(sorted(_used(sql, params).items()))), ask) if self._asked else ask()
        return to_table(output, self._connection.fixed_zone)

    def value(self, sql: str, params: Mapping[str, Any] | None = None) -> Any:
        """The one value that a SELECT gives."""
        table = self.query(sql, params)
        return table.rows[0][table.columns[0]]

    def raw(self, sql: str, params: Mapping[str, Any] | None = None, format_: str | None = None) -> bytes:
        """Run any statement, and return its output in one of ClickHouse's formats."""
        used = _used(sql, params)

        def send(lease: Lease) -> bytes:
            is_ours = self._settings.get("readonly") != 1
            text = re.sub(r"\nSETTINGS [^\n]*\s*$", "", sql) if self._connection.fixed_zone and is_ours else sql
            if format_ is None:
                self.require_room()
                lease.client.command(text, used or None, settings=lease.settings)
                return b""
            return lease.client.raw_query(text.rstrip().rstrip(";"), used or None, lease.settings, format_)

        if self._budget:
            return self._budget.run(self._connection, self._settings, send)
        try:
            with self._connection.lease(self._settings, self._timeout_s) as lease:
                return send(lease)
        except QueryError as error:
            if error.code == _TIMEOUT_EXCEEDED and self._timeout_s:
                raise Unavailable(f"the query took longer than {self._timeout_s:g} s") from None
            raise

    def insert(self, table: str, columns: Iterable[str], rows: Iterable[Any]) -> None:
        """Insert rows, each a sequence of values in the order of `columns`. They are on disk when this returns."""
        from pydantic_core import to_json  # Here, since a report inserts nothing and must start quickly.

        self.insert_lines(table, columns, [to_json(row) for row in rows], "JSONCompactEachRow")

    def insert_lines(
        self, table: str, columns: Iterable[str], lines: list[bytes], format_: str, **settings: Any
    ) -> None:
        if lines:
            with self._connection.lease(self._settings | settings, self._timeout_s) as lease:
                lease.client.raw_insert(table, list(columns), b"\n".join([*lines, b""]), lease.settings, format_)

    def require_room(self, size_bytes: int = 0) -> None:
        """Before an insert the engine makes sure of that itself, but not before other changes."""
        if self.folder and not has_room(self.folder, size_bytes):
            raise DiskFull(self.name)

    def remember(self, key: str, value: str) -> None:
        """Set a key of the table `_state`. An empty value removes it."""
        self.insert("_state", ("key", "value"), [(key, value)])

    def close(self) -> None:
        self._connection.close()


def text_set(texts: Iterable[str]) -> str:
    """SQL for the right side of IN, for more texts than a parameter can carry. None of them may hold a NUL."""
    packed = "\0".join(texts).encode(errors="replace")
    return f"(SELECT arrayJoin(splitByChar(char(0), {text_value(packed)})))"


def text_value(text: bytes) -> str:
    """SQL for a text that is longer than a parameter can carry. In hex no text can be taken for SQL."""
    return f"unhex('{text.hex()}')"


def _used(sql: str, params: Mapping[str, Any] | None) -> dict[str, Any]:
    return {name: _bound(value) for name, value in (params or {}).items() if re.search(rf"{{\s*{name}\s*:", sql)}


def _bound(value: Any) -> Any:
    if isinstance(value, datetime):
        return value.astimezone(UTC).strftime("%Y-%m-%d %H:%M:%S.%f")
    if isinstance(value, str):
        return value.encode(errors="backslashreplace").decode()
    if isinstance(value, list):
        return [_bound(item) for item in value]
    return value
