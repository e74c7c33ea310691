"""Getting one batch to a collector that may be down, or may object to some of it."""

from __future__ import annotations

import threading
from collections import deque
from collections.abc import Callable, Iterator

from .batches import BATCH_ATTEMPTS, Encoded, requests_of
from .endpoint import Endpoint
from .selection import Key
from .transport import NotDelivered, open_transport

_FIRST_PAUSE_S = 0.5
_LONGEST_PAUSE_S = 15.0
_LONGEST_RETRY_AFTER_S = 300.0
# One bad attempt causes at most three failures in a row, so the next is an outage.
_OUTAGE_FAILURES = 4
# As many as it takes to find that every attempt of two whole batches is refused.
_OUTAGE_REFUSALS = 4 * BATCH_ATTEMPTS


class Delivery:
    def __init__(self, endpoint: Endpoint) -> None:
        self._transport = open_transport(endpoint)
        self._refusals = 0

    def deliver(
        self, batch: list[Encoded], stop: threading.Event, on_outage: Callable[[NotDelivered], None]
    ) -> Iterator[tuple[list[Key], NotDelivered | None]]:
        """Yields the attempts that were delivered, with None, and each that failed on its own, with the cause.

        What fails is halved and goes to the back of the line. That singles out an attempt that the collector never
        takes, whichever status it gives for it. `on_outage` may raise, to give up.
        """
        line = deque([batch])
        failures, pause_s = 0, _FIRST_PAUSE_S
        while line and not stop.is_set():
            part = line.popleft()
            error = self._send(part)
            if error is None or len(part) == 1:
                yield [encoded.key for encoded in part], error
            else:
                line += part[: len(part) // 2], part[len(part) // 2 :]

            if error is None:
                failures, pause_s, self._refusals = 0, _FIRST_PAUSE_S, 0
            elif error.refused:
                self._refusals += 1
                if self._refusals % _OUTAGE_REFUSALS == 0:
                    on_outage(error)
                    stop.wait(_LONGEST_PAUSE_S)
            else:
                failures += 1
                if failures >= _OUTAGE_FAILURES:
                    on_outage(error)
                stop.wait(max(pause_s if line else 0, min(error.retry_after_s, _LONGEST_RETRY_AFTER_S)))
                pause_s = min(2 * pause_s, _LONGEST_PAUSE_S)

    def _send(self, part: list[Encoded]) -> NotDelivered | None:
        try:
            for request in requests_of(part):
                self._transport.send(request)
        except NotDelivered as error:
            # The caller keeps the error, which must not keep the request alive through its frames.
            error.__context__ = None
            return error.with_traceback(None)
        return None
