"""Faults in the middle of a command that changes the store. Each has a store of its own, and no other process.

embedded:  `import`, `forget`, `prune`, `rebuild` and migrations, on a small disk
server:    the first four, on the ClickHouse server
"""

import contextlib
import functools
import logging
import os
import random
import shutil
import signal
import tarfile
from collections import Counter
from pathlib import Path
from typing import NamedTuple

from click.testing import CliRunner

from lifecycle._base.settings import load_settings
from lifecycle._cli import main
from lifecycle._log import LogReader
from lifecycle._store import maintenance, open_store
from lifecycle._wire.rejects import Reject
from tests.histories import random_histories
from tests.support import event, tables

from .disk import small_disk
from .invariants import same
from .processes import Command, Violation

PATHS = ("embedded", "server")

_RELEASED_HOME = Path(__file__).parents[1] / "compatibility/format-1/home.tar.xz"
_PATIENCE_S = 180
_EVENTS = random_histories(random.Random(1), 80)
_CUT = sorted(each.time for each in _EVENTS)[len(_EVENTS) * 9 // 10]
_DISAGREEING = """
SELECT count() FROM (
    SELECT system, kind, id, uniqExact(line) AS events FROM events GROUP BY ALL HAVING max(state) != ''
) AS stored
FULL JOIN (
    SELECT system, kind, id, max(version) % 4294967296 AS folded FROM _attempts_by_day GROUP BY ALL
) AS attempts USING (system, kind, id)
WHERE events != folded
"""


class NoSmallDisk(Exception):
    pass


def _half_imported(store):
    store.ingest(_EVENTS[::2])


def _whole(store):
    store.ingest([*_EVENTS, Reject(b"?", "a file", "not JSON", "lab")])


def _in_need_of_a_rebuild(store):
    store.ingest([*_EVENTS, Reject(event(0, "late", "queued").canonical(), "a file", "an unknown field")])
    for wrong in ("version + 9 AS version, 'wrong' AS pool", "'ghost' AS id"):
        store.raw(
            f"INSERT INTO _attempts_by_day SELECT * REPLACE ({wrong}) "
            "FROM _attempts_by_day ORDER BY kind, id, system LIMIT 1"
        )


class Job(NamedTuple):
    name: str
    words: tuple
    fill: object = None
    """Fills the store that the command meets. A migration meets a whole home instead."""


JOBS = {
    "import": [Job("import", ("import", "events", "FILE"), _half_imported)],
    "forget": [Job("forget", ("forget", "--system", "lab", "--yes"), _whole)],
    "prune": [Job("prune", ("prune", "--older-than", _CUT.isoformat(), "--archive", "ARCHIVE", "--yes"), _whole)],
    "rebuild": [Job("rebuild", ("rebuild",), _in_need_of_a_rebuild)],
    "migration": [Job("first release's home", ("status",)), Job("new home", ("status",))],
}


class Clean(NamedTuple):
    """A run with no fault."""

    home: Path
    """As the command meets it."""
    before: dict | None
    after: dict
    writes: int


class Bench(contextlib.ExitStack):
    """One round. `folder`'s parent keeps the clean runs for all rounds."""

    def __init__(self, name, path, folder, servers, defect):
        super().__init__()
        self._folder, self._defect = folder, defect
        self._disk, self._home = folder / "home", folder / "home" / "store-at-fault"
        self._disk.mkdir(parents=True)
        self._mounted = path == "embedded" and self.enter_context(small_disk(self._disk, "32m"))
        self._url = servers.clickhouse.start().url(name) if path == "server" else ""
        self._settings = load_settings(home=self._home, clickhouse=self._url)
        self.compared = Counter()
        # The notes of the commands that run in this process.
        logging.disable(logging.WARNING)
        self.callback(logging.disable, logging.NOTSET)

    def kill(self, job, chance):
        clean, command, detail = self._prepare(job, chance)
        _run(command, -signal.SIGKILL)
        self._check(job, clean)
        return detail

    def fill_disk(self, job, chance):
        if not self._mounted:
            raise NoSmallDisk
        ballast, left_bytes = self._disk / "ballast", chance.choice([0, 0, 4096, chance.randrange(1200 * 1024)])
        clean, command, detail = self._prepare(job, chance, str(ballast), left_bytes)
        _run(command, 0, 1)
        if not ballast.exists():
            raise Violation(f"{command.name} ended before its disk was filled")
        if command.status and "is full" not in command.last_words():
            raise Violation(f"{command.name} did not name the full disk: {command.last_words()}")
        question = chance.choice([("status",), ("report", "latency"), ("dump",)])
        done = self._ask(*question)
        # Until a migration is through, there are no views to ask.
        if done.exit_code and (job.fill or "is full" not in done.stderr):
            raise Violation(f"{question[0]} failed on the full disk: {done.stderr}")
        ballast.unlink()
        self._check(job, clean, may_be_undone=bool(command.status))
        return f"{detail}, {left_bytes // 1024} KiB left, exit status {command.status}"

    def _prepare(self, job, chance, *disk):
        clean = _clean_run(job, self._folder.parent)
        shutil.rmtree(self._home, ignore_errors=True)
        # This process plays the next command, which would not remember having read the last home at this path.
        LogReader._readers.clear()
        if self._url:
            with open_store(self._settings) as store:
                for table in ("_events", "_attempts_by_day", "_rejects", "_activity", "_notes", "_stated_periods"):
                    store.raw(f"TRUNCATE TABLE {table}")
                job.fill(store)
        else:
            shutil.copytree(clean.home, self._home, symlinks=True)
        write, delay_s = chance.randint(1, clean.writes), chance.choice([0, chance.uniform(0.001, 0.02)])
        command = _command(job, self._folder, self._home, self._url, self._defect)
        command.doom(f"write {write}", delay_s, *disk)
        where = f"{delay_s * 1000:.0f} ms into write {write} of {clean.writes}"
        return clean, command, where if job.fill else f"{job.name}, {where}"

    def _ask(self, *words):
        where = ["--home", str(self._home), "--clickhouse", self._url]
        return CliRunner().invoke(main, [*words, *where], catch_exceptions=False)

    def _check(self, job, clean, may_be_undone=True):
        """The next command must finish the work or find it not begun. Only an import may stay partly done."""
        with open_store(self._settings) as store:
            found = _contents(store)
            is_undone = may_be_undone and found == clean.before
            if not is_undone and (count := store.value(_DISAGREEING)):
                raise Violation(f"after the {job.name}, the attempts of {count} entities disagree with their events")
            if is_undone or (may_be_undone and job.name == "import"):
                if (done := self._ask(*_words(job, self._folder.parent))).exit_code:
                    raise Violation(f"the {job.name} failed when it was run again: {done.stderr}")
                found = _contents(store)
        for name, rows in clean.after.items():
            same(f"rows of {name} after the {job.name}", map(repr, rows), map(repr, found[name]))
        if job.name == "prune":
            archived = _archive(self._folder.parent).read_text().splitlines()
            lost = {row["line"] for row in clean.before["events"]} - {row["line"] for row in found["events"]}
            same("pruned events in the archive", lost, lost.intersection(archived))
        self.compared.update(events=len(found["events"]), attempts=len(found["attempts"]))


def kill_during(name, bench, chance):
    return bench.kill(chance.choice(JOBS[name]), chance)


def full_disk_during(name, bench, chance):
    return bench.fill_disk(chance.choice(JOBS[name]), chance)


@functools.cache
def _clean_run(job, folder):
    _file(folder).write_bytes(b"".join(each.canonical() + b"\n" for each in _EVENTS))
    own = folder / f"clean {job.name} of process {os.getpid()}"
    home, before = own / "home", None
    home.mkdir(parents=True)
    if job.fill:
        with open_store(load_settings(home=home)) as store:
            job.fill(store)
            before = _contents(store)
    elif job.name != "new home":
        with tarfile.open(_RELEASED_HOME) as archive:
            archive.extraction_filter = getattr(tarfile, "data_filter", None)
            archive.extractall(own)
    shutil.copytree(home, own / "after", symlinks=True)
    _run(command := _command(job, own, own / "after", "", None), 0)
    with open_store(load_settings(home=own / "after")) as store:
        after = _contents(store)
    if after == before:
        raise Violation(f"the {job.name} changes nothing")
    return Clean(home, before, after, command.writes)


def _file(folder):
    return folder / f"events of process {os.getpid()}.jsonl"


def _words(job, folder):
    files = {"FILE": _file(folder), "ARCHIVE": _archive(folder)}
    if "ARCHIVE" in job.words:
        files["ARCHIVE"].unlink(missing_ok=True)
    return [str(files.get(word, word)) for word in job.words]


def _archive(folder):
    return folder / f"archive of process {os.getpid()}.jsonl"


def _command(job, folder, home, url, defect):
    env = os.environ | {"LIFECYCLE_HOME": str(home), "LIFECYCLE_CLICKHOUSE": url, "no_proxy": "*"}
    return Command(job.words[0], folder, env, defect, _words(job, folder.parent))


def _run(command, *statuses):
    command.log.unlink(missing_ok=True)
    command.start().wait(_PATIENCE_S)
    if command.status not in statuses or b"Traceback" in command.log.read_bytes():
        raise Violation(f"{command.name} ended with status {command.status}: {command.last_words()}")


def _contents(store):
    rejects = store.query("SELECT system, origin, cause, hex(bytes) FROM rejects ORDER BY ALL").rows
    return tables(store) | {"rejects": rejects, "systems": maintenance.systems(store)}
