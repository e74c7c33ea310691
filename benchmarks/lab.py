"""The servers and the filled stores of one run, each made when a benchmark first asks for it."""

import contextlib
import functools
import itertools

from benchmarks import fleet
from lifecycle._base.settings import load_settings
from lifecycle._store import connect
from tests.servers import ClickHouse, Kafka
from tests.servers.process import HOST, free_port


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

    def store(self, settings):
        return connect(load_settings(**{"clickhouse": "", **settings}))
