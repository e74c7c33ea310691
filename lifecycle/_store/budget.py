"""What one question, a command's or an HTTP request's, may spend on its queries, and stopping them early."""

from __future__ import annotations

import contextlib
import copy
import re
import threading
import time
from collections.abc import Callable
from concurrent.futures import FIRST_COMPLETED, Future, InvalidStateError, wait
from typing import Any

from lifecycle._base.errors import LifecycleError, Unavailable

from .connection import Connection, Lease, QueryError

# A row takes about this many times the memory in Python that it takes in ClickHouse.
_ANSWER_GROWTH = 10
_LEAST_SPILL_BYTES = 2**25
_CANCEL_S = 2.0
_ASK_LESS = "Ask about less, such as a shorter period or one pool"
_OVER_MEMORY = re.compile(r"(?:Query memory limit|Memory limit \(for query\)) exceeded.*maximum:? ([\d.]+ \w+)")
_OVER_ANSWER = re.compile(r"Limit for result exceeded, max bytes: ([\d.]+ \w+)")


class TooLarge(QueryError):
    """A query needs more memory than it may have. Trying again will not help."""


class TooSlow(Unavailable):
    """The deadline has passed."""


class Abandoned(LifecycleError):
    """Nobody waits for the answer any longer."""


class Budget:
    """Each query may take `memory_bytes`, and all must have ended `timeout_s` from now. Safe to share among threads."""

    def __init__(self, memory_bytes: int, timeout_s: float | None = None) -> None:
        self.timeout_s = timeout_s
        self.settings: dict[str, Any] = {
            "max_memory_usage": memory_bytes,
            "max_result_bytes": max(memory_bytes // _ANSWER_GROWTH, 1),
            # Past these, groups and sorted rows wait on disk, so that a long period is slow rather than refused.
            "max_bytes_before_external_group_by": max(memory_bytes // 4, _LEAST_SPILL_BYTES),
            "max_bytes_before_external_sort": max(memory_bytes // 4, _LEAST_SPILL_BYTES),
            # ClickHouse's own 1 MB holds few of our wide rows, and a report then takes a quarter longer.
            "preferred_block_size_bytes": min(max(memory_bytes // 200, 10**6), 10**7),
        }
        self._started = time.monotonic()
        self._abandoned: Future[None] = Future()

    def abandon(self) -> None:
        """Cancel the queries that run, and start no more. It does not block."""
        with contextlib.suppress(InvalidStateError):
            self._abandoned.set_result(None)

    def part(self) -> Budget:
        """With the same limits. It is abandoned with this one, or alone."""
        other = copy.copy(self)
        other._abandoned = Future()
        self._abandoned.add_done_callback(lambda _: other.abandon())
        return other

    def run(self, connection: Connection, settings: dict[str, Any], work: Callable[[Lease], bytes]) -> bytes:
        """One query. It runs in another thread, since this one must notice the deadline, and Ctrl-C, meanwhile."""
        self._require_time()
        query = _Query(connection.lease(settings, self.timeout_s), work)
        try:
            query.start()
            ends: list[Future[Any]] = [query.output, self._abandoned]
            while not query.output.done():
                self._require_time()
                wait(ends, self._left_s(), FIRST_COMPLETED)
        finally:
            query.cancel()
        try:
            return query.output.result()
        except LifecycleError as error:
            self._require_time()
            raise _too_large(error, connection) or error from None

    def _left_s(self) -> float | None:
        return None if self.timeout_s is None else max(self._started + self.timeout_s - time.monotonic(), 0)

    def _require_time(self) -> None:
        if self._abandoned.done():
            raise Abandoned("the client has left")
        if self._left_s() == 0:
            raise TooSlow(
                f"the answer took longer than {self.timeout_s:g} s, the limit for one request. {_ASK_LESS}, "
                "or raise the server's --query-timeout"
            )


class _Query(threading.Thread):
    def __init__(self, lease: contextlib.AbstractContextManager[Lease], work: Callable[[Lease], bytes]) -> None:
        super().__init__(name="lifecycle-query", daemon=True)
        self.output: Future[bytes] = Future()
        self._lease, self._work = lease, work
        self._running: Lease | None = None
        self._unwanted = False

    def run(self) -> None:
        try:
            with self._lease as self._running:
                output = b"" if self._unwanted else self._work(self._running)
            self.output.set_result(output)
        except BaseException as error:
            self.output.set_exception(error)

    def cancel(self) -> None:
        """Waits a moment for the query to end, so that a command does not exit before ClickHouse has been told."""
        self._unwanted = True
        if self._running and not self.output.done():
            threading.Thread(target=self._insist, args=(self._running,), name="lifecycle-cancel", daemon=True).start()
            wait([self.output], _CANCEL_S)

    def _insist(self, running: Lease) -> None:
        """A cancellation is lost if it overtakes its query, or reaches another replica."""
        pause_s = 0.05
        while not self.output.done():
            running.cancel()
            wait([self.output], pause_s)
            pause_s *= 2


def _too_large(error: LifecycleError, connection: Connection) -> TooLarge | None:
    """The figure is ClickHouse's, since a server may have a lower cap of its own."""
    if over := _OVER_MEMORY.search(str(error)):
        what, name = f"a query needs more than {over[1]} of memory, the limit for one query", "max_memory_usage"
    elif over := _OVER_ANSWER.search(str(error)):
        what, name = f"the answer is over {over[1]}, the limit for one answer in memory", "max_result_bytes"
    else:
        return None
    own = "" if connection.folder else f". If the ClickHouse server's own {name} is lower, raise that"
    advice = f"{_ASK_LESS}, or raise LIFECYCLE_QUERY_MAX_BYTES (--query-max-bytes){own}"
    return TooLarge(f"{what}. {advice}", error.code if isinstance(error, QueryError) else None)
