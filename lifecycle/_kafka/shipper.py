"""Shipping the local log to Kafka."""

from __future__ import annotations

import signal
import threading
import time
from collections.abc import Callable

from lifecycle._base.retry import Outage, clock
from lifecycle._base.settings import Settings
from lifecycle._log import Chunk, LogReader, LogWriter, log_folder

from .clients import fault_since
from .producer import Producer

_POLL_S = 0.2
_LEFTOVERS_S = 5.0
_BATCH_BYTES = 4 * 2**20
_CRASHES = {signal.SIGABRT, signal.SIGBUS, signal.SIGFPE, signal.SIGILL, signal.SIGSEGV}


class Shipper:
    """Ships every file of the home that is bound to the topic and the cluster, whoever wrote it."""

    def __init__(self, settings: Settings, *, any_cluster: bool = False) -> None:
        self._producer = Producer(settings)
        self._folder = log_folder(settings.home, settings.topic)
        self._reader = LogReader.of(self._folder, None if any_cluster else settings.kafka)
        self.name = self._producer.name
        self.lines = 0

    def ship(self, stop: threading.Event | None = None, patience_s: float = 5.0) -> None:
        """Ship what is in the log now."""
        self._reader.drain(self._deliver, patience_s=patience_s, stop=stop, batch_bytes=_BATCH_BYTES)

    def run(self, stop: threading.Event) -> None:
        """Follow the log until `stop`, through any outage."""
        outage = Outage("events wait in the local log")
        while not stop.is_set():
            outage.attempt(lambda: self.ship(stop))
            clock.wait(outage.pause_s or _POLL_S, stop)

    def other_clusters(self) -> list[str]:
        """The bootstrap servers, other than ours, for which lines wait in the log."""
        others = [stem for stem in LogReader(self._folder).backlog() if not self._reader.takes(stem)]
        return sorted({stem.partition("@")[2].replace("+", ":") for stem in others})

    def close(self) -> None:
        self._producer.close()

    def _deliver(self, chunks: list[Chunk]) -> None:
        lines = b"".join(chunk.data for chunk in chunks)
        self._producer.send(lines, f"log file {chunks[0].stem}")
        self.lines += lines.count(b"\n")


class BackgroundShipper:
    """A daemon thread in the emitting process. Emitting never touches it, beyond starting it."""

    def __init__(self, settings: Settings, writer: LogWriter) -> None:
        self._shipper = Shipper(settings)
        self._writer = writer
        self._asked_at = self._shipped_at = self._failed_at = 0.0
        self._wake = threading.Event()
        # Threads inherit this mask. Without it, a signal that the host blocks to `sigwait` for it would come to ours.
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals() - _CRASHES)
        try:
            threading.Thread(target=self._run, name="lifecycle-shipper", daemon=True).start()
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)

    def flush(self, timeout_s: float, give_up: Callable[[float], bool] = lambda _: False) -> bool:
        """Wait until Kafka has all that the log holds now. `give_up` is given the time of the call."""
        self._asked_at = asked_at = time.monotonic()
        self._wake.set()
        while self._shipped_at < asked_at and time.monotonic() < asked_at + timeout_s and not give_up(asked_at):
            time.sleep(0.01)
        return self._shipped_at >= asked_at

    def last_chance(self, timeout_s: float) -> None:
        """At exit. One failed try is enough to know, and so is one second where connections are failing."""

        def hopeless(asked_at: float) -> bool:
            return self._failed_at >= asked_at or (time.monotonic() > asked_at + 1 and bool(fault_since(asked_at - 5)))

        self.flush(timeout_s, hopeless)

    def _run(self) -> None:
        outage = Outage("events wait in the local log", catch=Exception)
        written, looked_at = -1, 0.0
        while True:
            self._wake.clear()
            now = time.monotonic()
            flushing = self._asked_at > self._shipped_at
            # Hundreds of processes may share a home, so one with nothing of its own to ship looks only now and then.
            if flushing or outage.pause_s or written != self._writer.written or now > looked_at + _LEFTOVERS_S:
                written, looked_at = self._writer.written, now
                self._writer.seal(only_if_old=True)
                if outage.attempt(lambda: self._shipper.ship(patience_s=0.5)):
                    self._shipped_at = now
                else:
                    self._failed_at = now
            self._wake.wait(outage.pause_s or _POLL_S)
