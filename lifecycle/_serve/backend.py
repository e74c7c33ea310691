"""The store, the sink and the threads behind the routes. The server outlives any outage of theirs."""

from __future__ import annotations

import asyncio
import contextlib
import copy
import dataclasses
import threading
from collections.abc import AsyncIterator, Callable, Iterator
from typing import Annotated

from fastapi import Depends, Request

from lifecycle._base.errors import LifecycleError, Unavailable
from lifecycle._base.message import Caveat
from lifecycle._base.retry import Outage
from lifecycle._pipeline.consumer import Consumer
from lifecycle._pipeline.retention import pruning_on_schedule
from lifecycle._pipeline.sink import Sink, StoreSink, open_sink
from lifecycle._pipeline.spans import Exporter, export_configured
from lifecycle._pipeline.spans.endpoint import read_endpoint
from lifecycle._questions import Questions
from lifecycle._store import Store, connect
from lifecycle._store.budget import Budget

from .auth import Sessions
from .config import Config
from .counters import Counters

_FIRST_TRY_S = 10.0
_LONGEST_PAUSE_S = 2.0
_FINISH_S = 30.0


class Backend:
    def __init__(self, config: Config) -> None:
        self.config = config
        self.sessions = Sessions(config.token, config.settings.home)
        self.counters = Counters()
        self.consumer: Consumer | None = None
        self.exporter: Exporter | None = None
        self._exports = config.export and export_configured()
        self._store: Store | None = None
        self._budget: Budget | None = None
        self._kafka_sink: Sink | None = None
        self._fault: LifecycleError = Unavailable("the store has not answered yet")
        self._tried = threading.Event()
        self._stop = threading.Event()

    def within(self, budget: Budget) -> Backend:
        """This backend for one request, whose queries all share `budget`."""
        other = copy.copy(self)
        other._budget = budget
        return other

    def new_budget(self) -> Budget:
        return Budget(self.config.settings.query_max_bytes, self.config.query_timeout_s)

    def store(self) -> Store:
        """The store, for asking. Raises Unavailable until it has been reached once."""
        return self._reached().within(self._budget or self.new_budget())

    def questions(self) -> Questions:
        return Questions(self.store)

    def _reached(self) -> Store:
        if self._store is None:
            raise Unavailable(str(self._fault))
        return self._store

    def caveats(self) -> list[str]:
        """What is wrong with every answer just now, such as on a full disk."""
        found = list(self._store.caveats) if self._store else []
        if self.consumer and not self.consumer.healthy:
            found.append("The newest events may be left out: the server cannot store them just now. Its log says why.")
        return [Caveat(text) for text in found]

    def sink(self) -> Sink:
        """With Kafka it takes events while the store is down. A write is finished even if its client leaves."""
        return self._kafka_sink or StoreSink(self._reached().time_limited(self.config.query_timeout_s))

    @contextlib.contextmanager
    def running(self) -> Iterator[None]:
        """Raises at once what waiting cannot cure, such as a wrong URL or password."""
        if self._exports:
            read_endpoint()
        with contextlib.ExitStack() as stack:
            if self.config.settings.kafka:
                self._kafka_sink = stack.enter_context(open_sink(self.config.settings))
            worker = _started(self._work)
            stack.callback(lambda: worker.join(_FINISH_S if self._store else 0))
            stack.callback(self._stop.set)
            self._tried.wait(_FIRST_TRY_S)
            if not isinstance(self._fault, Unavailable):
                raise self._fault
            yield

    def _work(self) -> None:
        self._keep_trying(self._connect, "requests get 503 meanwhile")
        if self._store is None:
            return
        with contextlib.closing(self._store), contextlib.ExitStack() as stack:
            if self._exports:
                exporter = self.exporter = Exporter(self._store, self.config.settings)
                stack.callback(_started(lambda: exporter.run(self._stop)).join, 5)
            if self.config.prune_age_s:
                stack.enter_context(pruning_on_schedule(self._store, self.config.settings, self.config.prune_age_s))
            self._keep_trying(self._consume, "nothing is acknowledged until it is stored")

    def _connect(self) -> None:
        try:
            self._store = connect(self.config.settings)
        except LifecycleError as error:
            self._fault = error
            if self._tried.is_set() or isinstance(error, Unavailable):
                raise
            self._stop.set()
        finally:
            self._tried.set()

    def _consume(self) -> None:
        assert self._store is not None
        settings = self.config.settings
        # A member of the group would take partitions from the consumers that are meant to do that work.
        consumer = Consumer(self._store, settings if self.config.consume else dataclasses.replace(settings, kafka=None))
        self.consumer = consumer
        with contextlib.closing(consumer):
            try:
                consumer.run(self._stop)
            finally:
                consumer.healthy = False

    def _keep_trying(self, work: Callable[[], None], meanwhile: str) -> None:
        outage = Outage(meanwhile, Exception, _LONGEST_PAUSE_S)
        while not self._stop.is_set() and not outage.attempt(work):
            self._stop.wait(outage.pause_s)


def _started(work: Callable[[], None]) -> threading.Thread:
    thread = threading.Thread(target=work, daemon=True)
    thread.start()
    return thread


async def _of_request(request: Request) -> AsyncIterator[Backend]:
    backend: Backend = request.app.state.backend
    if request.method == "POST":  # Its route reads the body, and asks nothing.
        yield backend
        return
    budget = backend.new_budget()

    async def watch_the_client() -> None:
        while (await request.receive())["type"] != "http.disconnect":
            pass
        budget.abandon()

    watching = asyncio.create_task(watch_the_client())
    try:
        yield backend.within(budget)
    finally:
        watching.cancel()
        budget.abandon()


TheBackend = Annotated[Backend, Depends(_of_request)]
