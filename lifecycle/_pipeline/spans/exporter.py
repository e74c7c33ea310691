"""When spans leave: continuously, once for what is due, or at once for a selection."""

from __future__ import annotations

import logging
import threading
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from itertools import islice
from typing import TYPE_CHECKING

from lifecycle._base.errors import LifecycleError, Unavailable
from lifecycle._base.retry import Backoff, clock
from lifecycle._base.text import count, printable

from .endpoint import read_endpoint
from .selection import Key, Selection, mark_sent, store_time

if TYPE_CHECKING:
    from lifecycle._base.settings import Settings
    from lifecycle._pipeline.kafka_progress import GroupProgress
    from lifecycle._store import Store

    from .transport import NotDelivered

logger = logging.getLogger("lifecycle")

QUIET_S = 5
NO_START_QUIET_S = 60
_RECENT = timedelta(days=7)
# A group that never catches up, or cannot be asked, holds spans back for no longer than this.
_LONGEST_HOLD_S = 600.0
_POLL_S = 1.0
_LONGEST_RETRY_S = 30.0
_REMIND_S = 3600.0
# Failed attempts past this many are not kept in memory. They are still unsent in the store, where a sweep finds them.
_MAX_FAILED = 10_000
# Retries go this many at a time, so that attempts that always fail leave time for new ones.
_RETRY_SIZE = 200


@dataclass
class _Sweep:
    """A search, every so often, for what has become due since `overlap_s` before the last one. None: since ever."""

    every_s: float
    overlap_s: float | None
    reached: datetime | None = None
    next_s: float = 0.0


class Exporter:
    """Sends ended attempts, and records in the store each that the collector accepted. For one thread at a time.

    Given `settings` with Kafka, `run` counts an entity as quiet only up to where its consumer group has caught up: the
    middle of an attempt may wait in the partition of a consumer that was killed, and spans are sent only once.

    Raises UsageError if the OTEL_EXPORTER_OTLP_* variables are wrong or name no endpoint.
    """

    def __init__(self, store: Store, settings: Settings | None = None) -> None:
        endpoint = read_endpoint()
        from .delivery import Delivery

        self.sent = 0
        """Attempts delivered so far."""
        self.place = endpoint.place
        self._store, self._settings = store, settings
        self._progress: GroupProgress | None = None
        self._polling_since_s = time.monotonic()
        self._delivery = Delivery(endpoint)
        self._failed: dict[Key, NotDelivered] = {}
        # The collector objects to these, so OTLP forbids trying again. They stay unsent, for the command `export`.
        self._refused: dict[Key, NotDelivered] = {}
        self._overflowed = False
        self._retries = Backoff(_POLL_S, _LONGEST_RETRY_S)
        self._told_of_dropped = self._told_of_refused = 0
        self._logged_at_s: dict[str, float] = {}
        # Widest first. The second finds rows that took longer than QUIET_S to become visible after they were stamped.
        self._sweeps = [_Sweep(3600, None), _Sweep(20, 60), _Sweep(0, 0)]

    def run(self, stop: threading.Event) -> None:
        """Send attempts as they become due, until `stop` is set. Never raises: a fault is logged once and outwaited."""
        faults, pause_s = Backoff(_POLL_S, _LONGEST_RETRY_S), 0.0
        while not clock.wait(pause_s, stop):
            try:
                self._poll(stop)
                faults.worked()
            except Exception as error:
                self._log_failure(error)
                faults.failed()
                self._polling_since_s = time.monotonic()
            pause_s = faults.pause_s or _POLL_S
        if self._progress is not None:
            self._progress.close()

    def flush(self, stop: threading.Event) -> int:
        """Send what is due, and what becomes due within QUIET_S. Returns the number of attempts; raises Unavailable."""
        before, now = self.sent, store_time(self._store)
        due, limit = _due(now), now + timedelta(seconds=QUIET_S)
        self._start_afresh()
        self._send(due.pages(self._store), stop, _give_up)
        while any(replace(due, due_after=due.due_by, due_by=limit).pages(self._store)) and not stop.wait(_POLL_S):
            due = replace(due, due_after=due.due_by, due_by=store_time(self._store))
            self._send(due.pages(self._store), stop, _give_up)
        self._finish(stop)
        return self.sent - before

    def export(self, selection: Selection, advance: Callable[[int], None]) -> None:
        """Send these attempts now, calling `advance` with each number delivered. Raises Unavailable."""
        stop = threading.Event()
        self._start_afresh()
        self._send(selection.pages(self._store), stop, _give_up, advance)
        self._finish(stop, advance)

    def _start_afresh(self) -> None:
        self._failed.clear()
        self._refused.clear()

    def _complete_until(self) -> datetime | None:
        """The instant, by the store's clock, up to which the store lacks nothing that Kafka had, if one is known."""
        now = store_time(self._store)
        if self._settings is None or not self._settings.kafka:
            return now
        if self._progress is None:
            from lifecycle._pipeline.consumer import group_of
            from lifecycle._pipeline.kafka_progress import GroupProgress

            self._progress = GroupProgress(self._settings, group_of(self._store, self._settings))
        reached = self._progress.reached(now)
        # Time in which we or the store were down does not count, since the group could not catch up in it.
        if time.monotonic() - self._polling_since_s < _LONGEST_HOLD_S:
            return reached
        at_least = now - timedelta(seconds=_LONGEST_HOLD_S)
        return max(reached or at_least, at_least)

    def _poll(self, stop: threading.Event) -> None:
        if (now := self._complete_until()) is None:
            return
        if self._failed and clock.now() >= self._retries.retry_at:
            self._retry(stop)
        index, sweep = next((i, sweep) for i, sweep in enumerate(self._sweeps) if sweep.next_s <= time.monotonic())
        due = _due(now)
        if sweep.reached is not None and sweep.overlap_s is not None:
            due = replace(due, due_after=sweep.reached - timedelta(seconds=sweep.overlap_s))
        # Those that failed have a schedule of their own.
        left_out = self._failed.keys() | self._refused.keys()
        pages = ([key for key in page if key not in left_out] for page in due.pages(self._store))
        self._send(pages, stop, self._log_failure)
        for covered in self._sweeps[index:]:
            covered.reached, covered.next_s = now, time.monotonic() + covered.every_s
        self._log_faults(stop)

    def _log_faults(self, stop: threading.Event) -> None:
        if self._failed:
            key, error = next(reversed(self._failed.items()))
            self._log_failure(error, key)
        elif not stop.is_set() and self._logged_at_s.pop("delayed", None) is not None:
            logger.info("spans are being sent again")
        if len(self._refused) > self._told_of_refused:
            key, error = next(reversed(self._refused.items()))
            self._log_failure(error, key)
            self._told_of_refused = len(self._refused)
        if self._delivery.dropped.spans > self._told_of_dropped and self._log_once("dropped", self._dropped()):
            self._told_of_dropped = self._delivery.dropped.spans

    def _retry(self, stop: threading.Event) -> None:
        before = self.sent
        oldest = {key: self._failed.pop(key) for key in list(islice(self._failed, _RETRY_SIZE))}
        try:
            self._send([list(oldest)], stop, self._log_failure)
        except Exception:
            self._failed |= oldest
            raise
        if self._overflowed and len(self._failed) <= _MAX_FAILED // 2:
            self._overflowed, self._sweeps[0].next_s = False, 0
        if self.sent > before or not self._failed:
            self._retries.worked()
        else:
            self._retries.failed()

    def _send(
        self,
        pages: Iterable[list[Key]],
        stop: threading.Event,
        on_outage: Callable[[NotDelivered], None],
        advance: Callable[[int], None] = lambda _: None,
    ) -> None:
        from .batches import batches

        for batch in (batch for page in pages for batch in batches(self._store, page)):
            delivered: list[Key] = []
            try:
                for keys, error in self._delivery.deliver(batch, stop, on_outage):
                    if error is None:
                        delivered += keys
                    elif len(kept := self._refused if error.refused else self._failed) < _MAX_FAILED:
                        kept[keys[0]] = error
                    elif not error.refused:
                        self._overflowed = True
            finally:
                mark_sent(self._store, delivered)
                self.sent += len(delivered)
                advance(len(delivered))
            if stop.is_set():
                return

    def _finish(self, stop: threading.Event, advance: Callable[[int], None] = lambda _: None) -> None:
        """Give those that failed one more try, and raise if any span has not arrived."""
        if 0 < len(self._failed) < _MAX_FAILED and not clock.wait(_POLL_S, stop):
            failed, self._failed = self._failed, {}
            self._send([list(failed)], stop, _give_up, advance)
        faults = [self._dropped()] if self._delivery.dropped.spans else []
        if unsent := self._failed | self._refused:
            key, error = next(iter(unsent.items()))
            others = len(unsent) - 1
            more = f" and {'at least ' * (len(unsent) >= _MAX_FAILED)}{count(others, 'other')}" if others else ""
            faults.append(f"{error}. Not sent: {key}{more}")
        if faults:
            raise Unavailable("; ".join(faults))

    def _dropped(self) -> str:
        spans, cause = self._delivery.dropped
        return f"the collector at {self.place} rejected {count(spans, 'span')} for good, and kept the rest: {cause}"

    def _log_failure(self, error: Exception, key: Key | None = None) -> None:
        cause = f"{error} ({key})" if key else str(error)
        if getattr(error, "refused", False):
            self._log_once("refused", f"spans were refused, and `lifecycle export` tries them again: {cause}")
        else:
            is_defect = not isinstance(error, LifecycleError)
            self._log_once("delayed", f"spans are delayed and will be retried: {cause}", traceback=is_defect)

    def _log_once(self, fault: str, message: str, traceback: bool = False) -> bool:
        """Once an hour for each fault. Returns whether it logged."""
        if due := time.monotonic() - self._logged_at_s.get(fault, -_REMIND_S) >= _REMIND_S:
            self._logged_at_s[fault] = time.monotonic()
            logger.warning("%s", printable(message), exc_info=traceback)
        return due


def _due(now: datetime) -> Selection:
    return Selection(since=now - _RECENT, quiet_s=QUIET_S, no_start_quiet_s=NO_START_QUIET_S, due_by=now)


def _give_up(error: NotDelivered) -> None:
    raise error
