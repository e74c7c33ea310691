"""`lifecycle watch`: the loop around a collector's poll."""

from __future__ import annotations

import json
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from hashlib import blake2b
from pathlib import Path

import filelock

from lifecycle._base import retry
from lifecycle._base.errors import LifecycleError, Unavailable
from lifecycle._base.settings import Settings
from lifecycle._base.text import count
from lifecycle._base.vocabulary import MAX_SKEW
from lifecycle._pipeline.sink import Sink, open_sink
from lifecycle._wire.rejects import Reject, to_line
from lifecycle.events import Event

from . import memory as _memory
from . import periods
from .collector import Collector
from .context import Context, Stopped
from .importing import BATCH_BYTES, BATCH_ITEMS
from .records import SourceDown
from .registry import CollectorFault, faults_named

MAX_BACKOFF_S = 60
# While the sink is down, polling goes on until this much waits: what a poll sees may never be seen again.
MAX_WAITING_ITEMS = 100_000
MAX_WAITING_BYTES = 4 * BATCH_BYTES
MAX_REMEMBERED = 1_000_000
_MAX_REJECTS_LOGGED = 5
_STATE_VERSION = 1


class _Outage(retry.Backoff):
    """Says once that something is down, and once that it is back."""

    def __init__(self, what: str, first_s: float, say: Callable[[str], None]) -> None:
        super().__init__(first_s, MAX_BACKOFF_S)
        self._what, self._say = what, say

    def failed(self, error: BaseException | None = None) -> float:
        if not self.failures:
            self._say(f"{self._what} failed, and is being tried again: {error}")
        return super().failed(error)

    def worked(self) -> None:
        if self.failures:
            self._say(f"{self._what} works again")
        super().worked()


class Watch:
    def __init__(
        self,
        collector: Collector,
        context: Context,
        settings: Settings,
        *,
        interval_s: float,
        stop: threading.Event,
        say: Callable[[str], None],
    ) -> None:
        assert collector.watch is not None
        self._name, self._watcher = collector.name, collector.watch
        self._context, self._settings, self._interval_s, self._say = context, settings, interval_s, say
        self._stop = context._stop = stop
        with faults_named(self._name):
            target = self._watcher.target(context) if self._watcher.target else ""
        self._path = _memory.state_file(settings, context.system, collector.name, target)
        self._exits = ExitStack()
        self._memory = self._exits.enter_context(closing(_memory.Memory(settings)))
        self._memory.serve(context)
        self._sink: Sink | None = None
        self._polling = _Outage("Polling", interval_s, say)
        self._writing = _Outage("Writing", min(interval_s, 1), say)
        self._waiting: list[Event | Reject] = []
        self._waiting_bytes = 0
        # As JSON, so that a poll sees what it would after a restart, and a failed one leaves no trace.
        self._state = "{}"
        self._polls = periods.Polls({}, interval_s)
        self._reach: periods.Interval | None = None  # of the events since the last good poll
        self._seen: set[str] = set()
        self._changed = self._once = False
        self._remarked: set[object] = set()
        self._events = self.rejects = 0

    def run(self, *, once: bool) -> None:
        """Until told to stop. With `once`, one poll, and a source or sink that is down raises."""
        self._once = once
        with self._exits, _only_watcher(self._path):
            self._load()
            while True:
                began = retry.clock.now()
                self._poll()
                if once or self._stop.is_set():
                    break
                if retry.clock.now() >= self._writing.retry_at:
                    self._try_to_deliver()
                if retry.clock.wait(
                    max(began + self._interval_s, self._polling.retry_at) - retry.clock.now(), self._stop
                ):
                    break
            self._deliver()
        self._say(f"Wrote {count(self._events, 'event')} and {count(self.rejects, 'reject')}")

    def _poll(self) -> None:
        seen: set[str] = set()
        context, began = self._context, periods.now()
        context.periods, context.shared, context.last_poll = [], {}, self._polls.covered_until
        try:
            state = self._take_items(seen)
        except Stopped:
            self._state_partial()
        except (SourceDown, OSError, Unavailable, CollectorFault) as error:
            if not seen <= self._seen:
                self._changed = True
                self._state_partial()
            self._seen |= seen if len(self._seen) < MAX_REMEMBERED else set()
            if self._once:
                self._deliver()
                raise
            self._polling.failed(error)
        except LifecycleError:
            self._state_partial()
            self._try_to_deliver()
            raise
        else:
            poll = began, periods.now()
            self._add_notes(self._polls.notes(context.system, poll, self._reach, context.periods, context.shared))
            self._state, self._seen, self._reach, self._changed = state, seen, None, True
            self._polling.worked()
        finally:
            self._log_remarks()

    def _state_partial(self) -> None:
        """What an unfinished poll saw must not pass for all there is."""
        if self._reach:
            self._add_notes([periods.note(self._context.system, periods.ALL_POOLS, "partial", self._reach)])

    def _add_notes(self, notes: list[Event]) -> None:
        self._waiting += notes
        self._events -= len(notes)  # they are not the source's

    def _take_items(self, seen: set[str]) -> str:
        """Runs the poll, and returns the state after it."""
        state = json.loads(self._state)
        self._context._on_reject = lambda reject: self._take(reject, seen)
        with faults_named(self._name):
            for item in self._watcher.poll(self._context, state):
                self._take(item, seen)
            return json.dumps(state)

    def _take(self, item: Event | Reject, seen: set[str]) -> None:
        line = to_line(item)
        digest = blake2b(line, digest_size=8).hexdigest()
        if digest not in self._seen and digest not in seen:
            self._waiting.append(item)
            self._waiting_bytes += len(line)
        if isinstance(item, Event) and not (self._reach and self._reach[0] <= item.time <= self._reach[1]):
            if item.time <= periods.now() + MAX_SKEW:
                self._reach = periods.hull(self._reach, (item.time, item.time))
            else:
                self._context.warn("An event is stamped in the future. Check --tz and the source's clock.")
        if len(seen) < MAX_REMEMBERED:
            seen.add(digest)
        if len(self._waiting) >= BATCH_ITEMS or self._waiting_bytes >= BATCH_BYTES:
            self._make_room()

    def _make_room(self) -> None:
        while self._waiting:
            if self._stop.is_set():
                raise Stopped
            if self._once:
                self._deliver()
            elif retry.clock.now() >= self._writing.retry_at:
                self._try_to_deliver()
            if len(self._waiting) < MAX_WAITING_ITEMS and self._waiting_bytes < MAX_WAITING_BYTES:
                return
            self._context.pause(self._writing.retry_at - retry.clock.now())

    def _try_to_deliver(self) -> None:
        try:
            self._deliver()
        except (Unavailable, OSError) as error:
            self._writing.failed(error)
        else:
            self._writing.worked()

    def _deliver(self) -> None:
        """The events first, then the state that says they were sent."""
        while batch := self._waiting[:BATCH_ITEMS]:
            self._sink = self._sink or self._exits.enter_context(open_sink(self._settings))
            rejects = [item for item in batch if isinstance(item, Reject)] + self._sink.write(batch)
            del self._waiting[:BATCH_ITEMS]
            self._events += len(batch) - len(rejects)
            self.rejects += len(rejects)
            for reject in rejects[:_MAX_REJECTS_LOGGED]:
                self._say(f"Rejected {reject.origin}: {reject.cause}")
            if len(rejects) > _MAX_REJECTS_LOGGED:
                self._say(f"Rejected {len(rejects) - _MAX_REJECTS_LOGGED:,} more: see `lifecycle report quality`")
        self._waiting_bytes = 0
        if self._changed:
            self._memory.note_clusters(self._context)
            content = {"state": json.loads(self._state), "seen": sorted(self._seen), "polls": self._polls.saved}
            _memory.save(self._path, {"v": _STATE_VERSION, **content})
            self._changed = False

    def _load(self) -> None:
        if saved := _memory.load(self._path):
            if saved.get("v") != _STATE_VERSION or not saved.keys() >= {"state", "seen"}:
                raise LifecycleError(f"{self._path} is from a newer version of lifecycle. Upgrade, or remove it")
            self._state, self._seen = json.dumps(saved["state"]), set(saved["seen"])
            self._polls = periods.Polls(saved.get("polls", {}), self._interval_s)

    def _log_remarks(self) -> None:
        context = self._context
        if context._times.used_zone:
            context.remark(f"Times with no offset are read in {context._times.zone_name}.")
        for key, remark in context._trouble.remarks.items():
            if key not in self._remarked:
                self._remarked.add(key)
                self._say(str(remark))


@contextmanager
def _only_watcher(state_file: Path) -> Iterator[None]:
    try:
        lock = filelock.FileLock(state_file.with_suffix(".lock")).acquire(blocking=False)
    except filelock.Timeout:
        raise LifecycleError(f"another `lifecycle watch` is already watching this; its state is {state_file}") from None
    with lock:
        yield
