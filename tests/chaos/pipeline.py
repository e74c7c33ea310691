"""One round's pipeline, with a home, a topic and a store of its own.

kafka:  scheduler (ships for itself), agent + `ship`, `import`  ->  Kafka  ->  `consume`  ->  ClickHouse server
local:  scheduler, agent  ->  the log  ->  `consume`  ->  embedded store  <-  `import`
"""

import contextlib
import itertools
import json
import os
import signal
import time
from datetime import UTC, datetime, timedelta
from functools import cached_property

from lifecycle._base.settings import NAMES, load_settings
from lifecycle._log import log_folder
from tests.servers import ClickHouse, Jaeger, Kafka

from .disk import small_disk
from .gateway import Gateway
from .processes import Command, Emitter, Ledger, Violation
from .workload import calls

_PATIENCE_S = 180


class Servers(contextlib.ExitStack):
    """Shared by all rounds. Each starts when it is first needed. A round that fails may leave one down."""

    def __init__(self, folder):
        super().__init__()
        self._folder = folder

    @cached_property
    def kafka(self):
        return self.enter_context(Kafka(self._folder / "kafka"))

    @cached_property
    def clickhouse(self):
        return self.enter_context(ClickHouse(self._folder / "clickhouse"))

    @cached_property
    def jaeger(self):
        return self.enter_context(Jaeger(self._folder / "jaeger", on_disk=True))


class Pipeline(contextlib.ExitStack):
    def __init__(self, name, path, folder, servers, defect, deadline):
        super().__init__()
        self.system, self.path, self.folder, self.servers = name, path, folder, servers
        self.home = folder / "home"
        self.ledger = Ledger()
        self.processes, self.emitters = [], []
        self.mounted = False
        self.shipper = self.guest = None
        self._defect, self._deadline = defect, deadline
        self._start_s = int(time.time()) - 3600
        self._numbers = itertools.count(1)

    def start(self, *, on_small_disk):
        self.home.mkdir(parents=True)
        self.mounted = on_small_disk and self.enter_context(small_disk(self.home))
        self.gateway = self.enter_context(Gateway(self.servers.jaeger.start()))
        self.variables = {"LIFECYCLE_HOME": str(self.home)}
        if self.path == "kafka":
            self.variables |= {
                "LIFECYCLE_KAFKA": self.servers.kafka.start().bootstrap,
                "LIFECYCLE_TOPIC": self.system,
                "LIFECYCLE_CLICKHOUSE": self.servers.clickhouse.start().url(self.system),
            }
        self.settings = load_settings(**{name: self.variables.get(f"LIFECYCLE_{name.upper()}") for name in NAMES})
        self.callback(self._kill_all)

        self.consumer = self.command("consume").start()
        agents_home = self.folder / "agents-home" if self.path == "kafka" else self.home
        for name, home, ship in (("scheduler", self.home, True), ("agent", agents_home, False)):
            options = {"system": self.system, "start_s": self._start_s, "ship": ship}
            self.emitters.append(Emitter(name, self.folder, self._env(home), self.ledger, **options).start())
            self.processes.append(self.emitters[-1])
        if self.path == "kafka":
            self.shipper = self.command("ship", home=agents_home).start()
        self.finish(self.importer().start())

    def new_name(self, word):
        return f"{word}{next(self._numbers)}"

    def command(self, *arguments, home=None):
        env = self._env(home or self.home)
        self.processes.append(Command(self.new_name(arguments[0]), self.folder, env, self._defect, arguments))
        return self.processes[-1]

    def importer(self):
        """An `import` of new events. They are in the ledger at once, so the caller must see it through."""
        name = self.new_name("file")
        with (self.folder / f"{name}.jsonl").open("w") as file:
            for call in itertools.islice(calls(name, self._start_s), 300):
                at = datetime.fromtimestamp(0, UTC) + timedelta(milliseconds=call.at_ms)
                event = {"time": at.isoformat(), "system": self.system, "id": call.id, "attempt": call.attempt}
                print(json.dumps(event | {"state": call.state} | call.fields), file=file)
                self.ledger.entries.append((name, call, "kept"))
        return self.command("import", "events", file.name)

    def log_folder(self, home):
        return log_folder(home, self.system if self.path == "kafka" else None)

    @property
    def homes(self):
        return {emitter.home for emitter in self.emitters}

    def wait(self, what, check):
        """The first true result of `check`. Meanwhile no process may end that was not told to."""
        limit = time.monotonic() + _PATIENCE_S
        while not (result := check()):
            for process in self.processes:
                if process.expected and process.status is not None:
                    raise Violation(f"{process.name} ended with status {process.status}: {process.last_words()}")
            if time.monotonic() > limit:
                raise Violation(f"waited {_PATIENCE_S} s for {what}")
            if time.monotonic() > self._deadline:
                raise Violation(f"the run's time was up while it waited for {what}")
            time.sleep(0.1)
        return result

    def wait_for_more(self, what, count, more=1):
        wanted = count() + more
        self.wait(what, lambda: count() >= wanted)

    def wait_for_flow(self):
        """Until each host has emitted again, and the consumer has stored another batch."""
        for emitter in self.emitters:
            self.wait_for_emits(emitter)
        self.wait_for_more("the consumer to store a batch", lambda: self.consumer.beats)

    def wait_for_emits(self, emitter, fate="kept", more=1):
        self.wait_for_more(f"{emitter.name}'s emits", lambda: self.ledger.count(emitter.name, fate), more)

    def ask(self, emitter, *order):
        before = emitter.obeyed
        emitter.order(*order)
        self.wait(f"{emitter.name} to {order[0]}", lambda: emitter.obeyed > before)

    def finish(self, process, *statuses):
        self.wait(f"{process.name} to end", lambda: process.status is not None)
        process.kill()
        if process.status not in (statuses or (0,)):
            raise Violation(f"{process.name} ended with status {process.status}: {process.last_words()}")

    def stop(self, daemon):
        daemon.ask_to_stop()
        # One that has only just started has no handler yet, and on a busy machine one may not finish its batch in time.
        self.finish(daemon, 0, 1, -signal.SIGTERM)
        if daemon.status == 1 and "with a batch unfinished" not in daemon.last_words():
            raise Violation(f"{daemon.name} failed on SIGTERM: {daemon.last_words()}")

    def _env(self, home):
        endpoint = {"OTEL_EXPORTER_OTLP_ENDPOINT": self.gateway.url, "no_proxy": "*"}
        return os.environ | self.variables | endpoint | {"LIFECYCLE_HOME": str(home)}

    def _kill_all(self):
        for process in self.processes:
            process.kill()
