"""The embedded store's folder: keeping it from a full disk, and mending what one has left there."""

from __future__ import annotations

import os
import shutil
from collections.abc import Iterator
from pathlib import Path

from lifecycle._base.errors import Unavailable

from .schema import table_definitions

MENDED = "mended"
"""An empty file that says that definitions were lost, until the tables and views have been made again."""

_LEAST_ROOM_BYTES = 2**20  # ClickHouse asks as much of an insert.
_BLOCK_BYTES = 512


class DiskFull(Unavailable):
    def __init__(self, what: str) -> None:
        super().__init__(f"the disk of {what} is full: free some space")


def has_room(folder: Path, size_bytes: int = 0) -> bool:
    return shutil.disk_usage(folder).free >= max(size_bytes, _LEAST_ROOM_BYTES)


def mend(folder: Path) -> None:
    """Before the engine opens the folder. It writes these files in place, and will not start on half of one."""
    data = folder / "data"
    for path in _cut_short(data, "store/*/*/mutation_*.txt"):
        path.unlink()
    for path in data.glob("store/*/*/format_version.txt"):
        if not path.stat().st_size:
            path.write_text("1")
    for path in _cut_short(data, "metadata/default/*.sql"):
        (folder / MENDED).touch()
        rows = data / "data" / "default" / path.stem
        if rows.exists() and (definition := table_definitions().get(path.stem)):
            draft = folder / "definition"
            draft.write_text(f"ATTACH TABLE _ UUID '{rows.resolve().name}'\n{definition}\n")
            os.replace(draft, path)
        else:
            path.unlink()


def _cut_short(data: Path, pattern: str) -> Iterator[Path]:
    """A write that fails ends at a block's edge, and a whole file with a line's end."""
    for path in list(data.glob(pattern)):
        if path.stat().st_size % _BLOCK_BYTES == 0 and not path.read_bytes().endswith(b"\n"):
            yield path
