"""Brings each job's records together, on disk, so that memory does not grow with the file."""

from __future__ import annotations

import marshal
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from msgspec.structs import astuple

from .. import LifecycleError
from .records import one_per_run
from .runs import STEP, Run


class Spool:
    """sacct lists records by their Submit time, so the runs of a requeued job may lie far apart."""

    def __init__(self, database: sqlite3.Connection) -> None:
        self._database = database
        self.lone_steps = 0
        """Steps whose job had no record."""
        database.execute("CREATE TABLE runs (id TEXT, run BLOB)")

    def add(self, runs: Iterable[Run]) -> None:
        """All of them or, if `runs` raises, none."""
        with self._database:
            packed = ((run.id, marshal.dumps(astuple(run))) for run in with_steps(runs))
            self._database.executemany("INSERT INTO runs VALUES (?, ?)", packed)

    def jobs(self) -> Iterator[list[Run]]:
        """The runs of each job id, oldest first."""
        found: list[Run] = []
        for (packed,) in self._database.execute("SELECT run FROM runs ORDER BY id, rowid"):
            run = Run(*marshal.loads(packed))
            if found and run.id != found[0].id:
                if runs := self._runs(found):
                    yield runs
                found = []
            found.append(run)
        if runs := self._runs(found):
            yield runs

    def _runs(self, records: list[Run]) -> list[Run]:
        if len(records) == 1 and records[0].state != STEP:
            return one_per_run(records)
        runs = one_per_run([run for run in records if run.state != STEP])
        for step in records:
            if step.state == STEP and not any(_take(run, step) for run in reversed(runs)):
                self.lone_steps += 1
        return runs


@contextmanager
def open_spool() -> Iterator[Spool]:
    database = sqlite3.connect("")  # a temporary file, which SQLite removes
    try:
        yield Spool(database)
    except sqlite3.OperationalError as error:
        raise LifecycleError(f"cannot sort the records in a temporary file ({error}); set SQLITE_TMPDIR") from None
    finally:
        database.close()


def with_steps(records: Iterable[Run]) -> Iterator[Run]:
    """Steps nearly always follow their job, and then need no room of their own."""
    run = None
    for record in records:
        if record.state != STEP:
            if run is not None:
                yield run
            run = record
        elif not (run and run.id == record.id and _began_in(run, record) and _take(run, record)):
            yield record
    if run is not None:
        yield run


def _began_in(run: Run, step: Run) -> bool:
    return step.start is None or run.end is None or step.start <= run.end


def _take(run: Run, step: Run) -> bool:
    """Note the step's end, unless it belongs to an earlier run."""
    if step.start is not None and step.start < run.first:
        return False
    if step.end is not None and step.end > (run.gone or 0):
        run.gone = step.end
    return True
