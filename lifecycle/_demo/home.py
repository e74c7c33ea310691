"""The demo's own home. Nothing is written to a folder that holds anything else, and no folder is ever deleted."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from pathlib import Path

from filelock import FileLock, Timeout
from platformdirs import user_cache_path

from lifecycle._base.errors import LifecycleError, UsageError
from lifecycle._base.settings import Settings, load_settings
from lifecycle._store import open_store
from lifecycle._store.embedded import ENGINE
from lifecycle._store.maintenance import forget, systems

from .fleet import SYSTEMS

_MARKER = "DEMO.txt"
_MARKER_TEXT = "This home holds simulated data. Each `lifecycle demo` replaces it, and the folder is safe to delete.\n"


@contextlib.contextmanager
def own_home(given: str | None) -> Iterator[Path]:
    """The folder `given`, else one in the user's cache, rid of the day that it held and closed to other demos."""
    home = Path(given or user_cache_path("lifecycle", appauthor=False) / "demo").expanduser().absolute()
    used_before = (home / _MARKER).is_file()
    if not used_before:
        _mark(home)
    try:
        locked = FileLock(home / "demo.lock").acquire(blocking=False)
    except Timeout:
        raise LifecycleError(f"another demo is running in {home}") from None
    with locked, _kept_open():
        if used_before:
            with open_store(Settings(home)) as store:
                for system in {row["system"] for row in systems(store)} & set(SYSTEMS):
                    forget(store, system)
        yield home


@contextlib.contextmanager
def _kept_open() -> Iterator[None]:
    """Opening the store takes as long as most of the demo's questions."""
    ENGINE.lingers = True
    try:
        yield
    finally:
        ENGINE.lingers = False
        ENGINE.release()


def _mark(home: Path) -> None:
    advice = "Give the demo a new folder with --home"
    if home.resolve() in {load_settings([], home=real).home.resolve() for real in (None, "")}:
        raise UsageError(f"{home} is your real home, and simulated data stays out of it. {advice}")
    if home.exists() and (not home.is_dir() or any(home.iterdir())):
        raise UsageError(f"{home} is not an empty folder, nor one that the demo made. {advice}")
    home.mkdir(parents=True, exist_ok=True)
    (home / _MARKER).write_text(_MARKER_TEXT)
