"""Getting one batch to a collector that may be down, or may object to some of it."""

from __future__ import annotations

import threading
from collections import deque
from collections.abc import Callable, Iterator

from lifecycle._base.retry import Backoff, clock

from .batches import BATCH_ATTEMPTS, Encoded, requests_of
from .endpoint import Endpoint
from .selection import Key
from .transport import Dropped, NotDelivered, open_transport

_LONGEST_PAUSE_S = 15.0
# One bad attempt causes at most three failures in a row, so the next is an outage.
_OUTAGE_FAILURES = 4
# As many as it takes to find that every attempt of two whole batches is refused.
_OUTAGE_REFUSALS = 4 * BATCH_ATTEMPTS


class Delivery:
    def __init__(self, endpoint: Endpoint) -> None:
        self._transport = open_transport(endpoint)
        self._refusals = 0
        self.dropped = Dropped()
        """Of all requests so far. Their attempts count as delivered, since OTLP forbids sending them again."""

    def deliver(
        self, batch: list[Encoded], stop: threading.Event, on_outage: Callable[[NotDelivered], None]
    ) -> Iterator[tuple[list[Key], NotDelivered | None]]:
        """Yields the attempts that were delivered, with None, and each that failed on its own, with the cause.

        What fails is halved and goes to the back of the line. That singles out an attempt that the collector never
        takes, whichever status it gives for it. `on_outage` may raise, to give up.
        """
        line = deque([batch])
        backoff = Backoff(longest_s=_LONGEST_PAUSE_S)
        while line and not stop.is_set():
            part = line.popleft()
            error = self._send(part)
            if error is None or len(part) == 1:
                yield [encoded.key for encoded in part], error
            else:
                line += part[: len(part) // 2], part[len(part) // 2 :]

            if error is None:
                backoff.worked()
                self._refusals = 0
            elif error.refused:
                self._refusals += 1
                if self._refusals % _OUTAGE_REFUSALS == 0:
                    on_outage(error)
                    clock.wait(_LONGEST_PAUSE_S, stop)
            else:
                backoff.failed(error)
                if backoff.failures >= _OUTAGE_FAILURES:
                    on_outage(error)
                if line or error.retry_after_s:
                    clock.wait(backoff.pause_s, stop)

    def _send(self, part: list[Encoded]) -> NotDelivered | None:
        try:
            for request in requests_of(part):
                self.dropped = self.dropped.plus(self._transport.send(request))
        except NotDelivered as error:
            # The caller keeps the error, which must not keep the request alive through its frames.
            error.__context__ = None
            return error.with_traceback(None)
        return None
