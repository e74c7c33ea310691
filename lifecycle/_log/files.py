"""The log's layout on disk, which is a stored format.

log/store/, log/kafka/TOPIC/    one folder per destination, holding for each writer's file:
    STEM.open, then STEM.sealed     event lines
    STEM.ack                        how many of its bytes the destination has acknowledged, in decimal
    For Kafka, STEM ends in @ and its writer's brokers, as in @one+9092,two+9092. Any cluster takes a file without.
log/dropped/WRITER.COUNT        an empty file whose name counts a writer's dropped events, so it needs no disk space
"""

from __future__ import annotations

import contextlib
import os
import re
import time
from collections.abc import Collection
from pathlib import Path

OPEN, SEALED, ACK = ".open", ".sealed", ".ack"
WRITE_FOR_S = 600.0
ABANDONED_AFTER_S = 3600

# With more files than this, writers share one measurement for a while instead of each making its own.
_MANY_FILES = 1000
_MEASURED_FOR_S = 10
_KAFKA_PORT = 9092
_MAX_BROKERS_CHARS = 160


def log_folder(home: Path, topic: str | None) -> Path:
    """Where events wait for a Kafka topic, or for the store if there is none."""
    return home / "log" / "store" if topic is None else home / "log" / "kafka" / topic


def broker_names(kafka: str) -> list[str]:
    """Bootstrap servers as a file's name has them: sorted, and in one spelling."""
    names = (re.sub(r"[^a-z0-9.+_-]", "_", server.strip().lower().replace(":", "+")) for server in kafka.split(","))
    return sorted(
        {
            (name if re.search(r"\+\d+$", name) else f"{name}+{_KAFKA_PORT}")[:_MAX_BROKERS_CHARS]
            for name in names
            if name
        }
    )


def cluster_suffix(kafka: str | None) -> str:
    """What ends the stem of a file that is written for these bootstrap servers."""
    names = ",".join(broker_names(kafka or ""))
    if len(names) > _MAX_BROKERS_CHARS:
        names = names[: _MAX_BROKERS_CHARS + 1].rpartition(",")[0]
    return f"@{names}" if names else ""


def is_for(stem: str, brokers: Collection[str]) -> bool:
    """One broker in common is enough, so that a list which gains or loses one still means the same cluster."""
    named = stem.partition("@")[2]
    return not named or any(name in brokers for name in named.split(","))


def destinations(home: Path) -> list[str | None]:
    """The topics that have a folder, and None for the store."""
    return [None, *sorted(names_in(home / "log" / "kafka"))]


def drops_folder(home: Path) -> Path:
    return home / "log" / "dropped"


def dropped_events(home: Path) -> int:
    counts: dict[str, int] = {}
    # A listing can miss a name that is being changed, or show both; two listings rarely do.
    for name in names_in(drops_folder(home)) + names_in(drops_folder(home)):
        writer, _, count = name.rpartition(".")
        if count.isdecimal():
            counts[writer] = max(counts.get(writer, 0), int(count))
    return sum(counts.values())


def reset_drops(home: Path) -> None:
    for name in names_in(drops_folder(home)):
        (drops_folder(home) / name).unlink(missing_ok=True)


def names_in(folder: Path) -> list[str]:
    try:
        return os.listdir(folder)
    except (FileNotFoundError, NotADirectoryError):
        return []


def used_bytes(home: Path) -> int:
    """The size of the home's log, for all destinations together."""
    measured = home / "log" / "size"
    with contextlib.suppress(OSError, ValueError):
        if 0 <= time.time() - measured.stat().st_mtime < _MEASURED_FOR_S:
            return int(measured.read_text())
    total = count = 0
    for topic in destinations(home):
        folder = log_folder(home, topic)
        for name in names_in(folder):
            if name.endswith((OPEN, SEALED)):
                with contextlib.suppress(OSError):
                    total, count = total + os.stat(f"{folder}/{name}").st_size, count + 1
    if count > _MANY_FILES:
        with contextlib.suppress(OSError):
            measured.write_text(str(total))
    return total
