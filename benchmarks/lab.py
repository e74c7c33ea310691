"""The servers and the filled stores of one run, each made when a benchmark first asks for it."""

import contextlib
import functools
import itertools
import subprocess
import time
import urllib.request

from benchmarks import fleet, released
from benchmarks.measuring import LIFECYCLE, environment, run
from lifecycle._base.settings import load_settings
from lifecycle._store import connect
from lifecycle._store.connection import Server
from lifecycle._store.database import Database
from tests.servers import ClickHouse, Kafka
from tests.servers.process import HOST, answers, free_port


class Lab(contextlib.ExitStack):
    def __init__(self, folder, scale):
        super().__init__()
        self._folder, self._numbers, self._filled = folder, itertools.count(), set()
        self.scale = scale
        self.small, self.large = self.scaled(500_000), self.scaled(5_000_000)

    def scaled(self, count):
        return int(count * self.scale)

    @functools.cached_property
    def kafka(self):
        return self.enter_context(Kafka(self.new_folder()))

    @functools.cached_property
    def clickhouse(self):
        return self.enter_context(ClickHouse(self.new_folder()))

    @functools.cached_property
    def released(self):
        """The command line of the first release."""
        return released.install(self.new_folder())

    def new_folder(self):
        folder = self._folder / str(next(self._numbers))
        folder.mkdir()
        return folder

    def dead_address(self):
        return f"{HOST}:{free_port()}"

    def settings(self, jobs=0):
        """For a database on the server: a new one, or the one that holds this many jobs."""
        url = self.clickhouse.url(f"jobs_{jobs}" if jobs else f"empty_{next(self._numbers)}")
        settings = {"home": self._folder / "home", "clickhouse": url}
        if jobs and jobs not in self._filled:
            fleet.fill(self.store(settings), jobs)
            self._filled.add(jobs)
        return settings

    def released_settings(self, jobs):
        """For a database in the first release's format that holds this many jobs. Today's code would upgrade it."""
        settings = {"home": self._folder / "home", "clickhouse": self.clickhouse.url(f"released_{jobs}")}
        if ("released", jobs) not in self._filled:
            run([*self.released, "status"], **settings)
            fleet.fill_released(Database(Server(settings["clickhouse"])), jobs)
            self._filled.add(("released", jobs))
        return settings

    @contextlib.contextmanager
    def serving(self, settings, command=LIFECYCLE):
        """Gives a function that gets a path from `serve`, and returns the seconds that took."""
        port = free_port()
        words = [*command, "serve", "--port", str(port), "--query-timeout", "5m"]
        with subprocess.Popen(words, env=environment(**settings), stderr=subprocess.DEVNULL) as server:

            def get(path):
                started = time.perf_counter()
                with urllib.request.urlopen(f"http://{HOST}:{port}{path}", timeout=600) as answer:
                    answer.read()
                return time.perf_counter() - started

            try:
                while not answers(f"http://{HOST}:{port}/healthz"):
                    if server.poll() is not None:
                        raise RuntimeError(f"{words} ended at once")
                    time.sleep(0.1)
                yield get
            finally:
                server.terminate()

    def store(self, settings):
        return connect(load_settings(**{"clickhouse": "", **settings}))
