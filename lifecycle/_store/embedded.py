"""The embedded engine, chDB, shared among processes that take turns.

chDB allows one process per folder and one folder per process. The engine here is opened for a query, under a file lock,
and stays open for the next one, since opening takes far longer than a small query. A keeper thread closes it as soon
as another process asks for it or it falls idle, so no caller has to think about what it holds while it waits.
"""

from __future__ import annotations

import atexit
import contextlib
import importlib
import logging
import math
import os
import sys
import threading
import time
import uuid
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any

from lifecycle._base.errors import Unavailable

from .disk import has_room, mend

if TYPE_CHECKING:
    from clickhouse_connect.driver import Client
    from filelock import BaseFileLock

logger = logging.getLogger("lifecycle")

_POLL_S = 0.02
_TURN_S = 0.5  # A holder keeps the engine at least this long, so that a short command needs one turn.
_IDLE_S = 2.0
_ASKED_S = 0.2  # A waiter touches the file `wanted` at each poll, and counts as waiting for this long after.
_NOTICE_S = 10.0
_GIVE_UP_S = 600.0
_UNTIDY_PARTS = 24
_TIDY_S = 3.0
_CONFIG = Path(__file__).with_name("embedded.xml")


class _Engine:
    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._folder: Path | None = None
        self._held = contextlib.ExitStack()
        self._clients: list[Client] = []
        self._free: dict[str, list[Client]] = {}
        self._users = self._holds = 0
        self._opened_at = self._used_at = self._yielded_at = 0.0
        self._keeper: threading.Thread | None = None
        self.lingers = False
        """Whether closing a store leaves the engine to the keeper, since more questions are likely to follow."""

    @contextlib.contextmanager
    def client(
        self, folder: Path, settings: Mapping[str, Any], wait_s: float | None
    ) -> Iterator[tuple[Client, Callable[[], None]]]:
        """A client for one statement, and a way to kill that. Blocks while another process has its turn."""
        deadline = time.monotonic() + (wait_s or _GIVE_UP_S)
        if not self._changed.acquire(timeout=wait_s or _GIVE_UP_S):
            raise _busy(folder)
        try:
            while self._folder is not None and (self._folder != folder or self._turn_is_over()):
                if not self._users:
                    self._close()
                elif not self._changed.wait(deadline - time.monotonic()):
                    raise _busy(folder)
            if self._folder is None:
                self._open(folder, deadline)
            client = self._take(folder, settings)
            self._users += 1
        finally:
            self._changed.release()
        is_lent = True

        def kill() -> None:
            # Under the lock, so that the client cannot have gone on to someone else's statement.
            with self._changed:
                if is_lent:
                    self._kill(folder, client)

        try:
            yield client, kill
        finally:
            with self._changed:
                is_lent = False
                self._users -= 1
                self._used_at = time.monotonic()
                self._free.setdefault(repr(settings), []).append(client)
                self._changed.notify_all()

    @contextlib.contextmanager
    def holding(self) -> Iterator[None]:
        """Other processes wait meanwhile. For the engine's work in the background, which each closing would undo."""
        with self._changed:
            self._holds += 1
        try:
            yield
        finally:
            with self._changed:
                self._holds -= 1

    def release(self) -> None:
        """Give the folder up now, unless a query is running."""
        if self._changed.acquire(timeout=_TIDY_S):
            try:
                if self._folder is not None and not self._users:
                    self._tidy(self._folder)
                    self._close()
            finally:
                self._changed.release()

    def _open(self, folder: Path, deadline: float) -> None:
        _import_chdb()
        folder.mkdir(parents=True, exist_ok=True)
        # Leave the process that asked for the engine time to take it.
        time.sleep(max(0.0, self._yielded_at + 3 * _POLL_S - time.monotonic()))
        with contextlib.ExitStack() as held:
            held.callback(_take_lock(folder, deadline).release)
            mend(folder)
            self._held = held.pop_all()
        self._folder = folder
        self._opened_at = self._used_at = time.monotonic()
        if self._keeper is None:
            self._keeper = threading.Thread(target=self._keep, name="lifecycle-store", daemon=True)
            self._keeper.start()
            atexit.register(self.release)

    def _take(self, folder: Path, settings: Mapping[str, Any]) -> Client:
        free = self._free.get(repr(settings))
        return free.pop() if free else self._connect(folder, settings)

    def _kill(self, folder: Path, client: Client) -> None:
        """chDB lets nobody choose a query's id, so the statement is found by its client's comment."""
        killer = self._take(folder, {})
        try:
            comment = client.get_client_setting("log_comment")
            killer.command(f"KILL QUERY WHERE Settings['log_comment'] = '{comment}' ASYNC")
        finally:
            self._free.setdefault(repr({}), []).append(killer)

    def _connect(self, folder: Path, settings: Mapping[str, Any]) -> Client:
        import clickhouse_connect

        client = clickhouse_connect.get_client(
            interface="chdb",
            path=str(folder / "data"),
            settings={"log_comment": str(uuid.uuid4()), **settings},
            chdb_options={"config-file": str(_CONFIG)},
        )
        if not self._clients:
            self._opened_at = self._used_at = time.monotonic()
        self._clients.append(client)
        return client

    def _close(self) -> None:
        if self._turn_is_over():
            self._yielded_at = time.monotonic()
        for client in self._clients:
            client.close()
        self._clients, self._free, self._folder = [], {}, None
        self._held.close()
        self._changed.notify_all()

    def _turn_is_over(self) -> bool:
        if self._folder is None or self._holds or time.monotonic() - self._opened_at < _TURN_S:
            return False
        try:
            return abs(time.time() - (self._folder / "wanted").stat().st_mtime) < _ASKED_S
        except OSError:
            return False

    def _keep(self) -> None:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._folder is not None)
                if not self._users and (self._turn_is_over() or time.monotonic() - self._used_at > _IDLE_S):
                    self._close()
            time.sleep(2 * _POLL_S)

    def _tidy(self, folder: Path) -> None:
        """Parts are merged and removed only while the engine is open. When short commands have left many, stay on."""
        if self._clients and _most_parts(folder) > _UNTIDY_PARTS and has_room(folder):
            deadline = time.monotonic() + _TIDY_S
            while time.monotonic() < deadline and _most_parts(folder) > _UNTIDY_PARTS // 2:
                time.sleep(0.1)


def _most_parts(folder: Path) -> int:
    """Of any one table. Beside its parts lie a file for each deletion, and a few others."""
    counts = [0]
    for table in (folder / "data" / "data" / "default").glob("*"):
        with contextlib.suppress(OSError):
            counts.append(sum(name.startswith("all_") for name in os.listdir(table)))
    return max(counts)


def _take_lock(folder: Path, deadline: float) -> BaseFileLock:
    from filelock import FileLock, Timeout

    lock = FileLock(folder / "lock", thread_local=False, on_acquired=_sign)
    notice_at = time.monotonic() + _NOTICE_S
    while True:
        with contextlib.suppress(Timeout):
            lock.acquire(blocking=False)
            return lock
        if time.monotonic() > deadline:
            raise _busy(folder)
        if time.monotonic() > notice_at:
            logger.warning("waiting for the store, which process %s is using", _holder(folder))
            notice_at = math.inf
        with contextlib.suppress(OSError):
            (folder / "wanted").touch()
        time.sleep(_POLL_S)


def _sign(lock_fd: int) -> None:
    with contextlib.suppress(OSError):
        os.pwrite(lock_fd, f"{os.getpid():<10}".encode(), 0)


def _holder(folder: Path) -> str:
    try:
        return (folder / "lock").read_text(errors="replace").strip() or "?"
    except OSError:
        return "?"


def _busy(folder: Path) -> Unavailable:
    return Unavailable(f"the store in {folder} stays in use by process {_holder(folder)}: is that suspended?")


def _import_chdb() -> None:
    """On import chDB starts an engine, just to ask its version. That one would read any config.xml in the working
    folder, and fail if the temporary folder is full. So a stand-in answers, and makes way for the real extension.
    """
    if "chdb" in sys.modules:
        return

    def connect() -> SimpleNamespace:
        del sys.modules["chdb._chdb"]
        importlib.import_module("chdb._chdb")
        return SimpleNamespace(query=lambda *_: SimpleNamespace(bytes=bytes), close=lambda: None)

    stand_in: Any = SimpleNamespace(connect=connect, __spec__=None)
    sys.modules["chdb._chdb"] = stand_in
    try:
        importlib.import_module("chdb")
    except BaseException:
        sys.modules.pop("chdb._chdb", None)
        raise


ENGINE = _Engine()
