"""An import's batches on their way to the store, while the collector reads on."""

from __future__ import annotations

import threading
from collections import deque
from collections.abc import Callable, Collection, Sequence
from concurrent.futures import Future, wait
from typing import NamedTuple

from lifecycle._pipeline.sink import Sink
from lifecycle._wire.lines import Item
from lifecycle._wire.rejects import Reject

# While one batch waits for ClickHouse, the other can be folded.
_BATCHES_AT_ONCE = 2
_LAST_WAIT_S = 10


class SinkFault(BaseException):
    """Carries the sink's error past a collector on the stack, which must neither catch it nor be blamed for it."""

    def __init__(self, error: Exception) -> None:
        self.error = error


class _Write(NamedTuple):
    ids: set[str]
    size: int
    over_limit: Future[list[Reject]]


class Writes:
    """Batches that share an id are written in their order. Any call may raise the SinkFault of an earlier batch.

    `on_written` is called in the caller's thread, with each batch's size and the rejects that the sink gave back.
    """

    def __init__(self, on_written: Callable[[int, list[Reject]], None]) -> None:
        self._on_written = on_written
        self._begun: deque[_Write] = deque()

    def begin(self, sink: Sink, batch: Sequence[Item]) -> None:
        ids = {item.id for item in batch if not isinstance(item, Reject)}
        self.finish(ids)
        if len(self._begun) == _BATCHES_AT_ONCE:
            self._finish_oldest()
        over_limit = Future[list[Reject]]()

        def write() -> None:
            try:
                over_limit.set_result(sink.write(batch))
            except BaseException as error:
                over_limit.set_exception(SinkFault(error) if isinstance(error, Exception) else error)

        # Not an executor's thread, which would outwait Ctrl-C for as long as the store does not answer.
        threading.Thread(target=write, name="lifecycle-import", daemon=True).start()
        self._begun.append(_Write(ids, len(batch), over_limit))

    def poll(self) -> None:
        while self._begun and self._begun[0].over_limit.done():
            self._finish_oldest()

    def finish(self, ids: Collection[str] | None = None) -> None:
        """Wait for the batches that have any of these ids, or for all."""
        while any(ids is None or not write.ids.isdisjoint(ids) for write in self._begun):
            self._finish_oldest()

    def close(self) -> None:
        """After an error or Ctrl-C. The journal names a batch that does not end in time."""
        wait([write.over_limit for write in self._begun], _LAST_WAIT_S)

    def _finish_oldest(self) -> None:
        over_limit = self._begun[0].over_limit.result()
        self._on_written(self._begun.popleft().size, over_limit)
