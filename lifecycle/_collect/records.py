"""One piece of input with its place, and the two ways in which a whole source fails."""

from __future__ import annotations

import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from lifecycle._base.errors import LifecycleError
from lifecycle._base.vocabulary import TIME_UNKNOWN_NOTE

T_co = TypeVar("T_co", covariant=True)

TIME_UNKNOWN: Mapping[str, Any] = {"approximate": True, "note": TIME_UNKNOWN_NOTE}
"""The fields of an end whose time is not known. Stamp it with the last time the job was seen, and name its `source`."""


class Refused(LifecycleError):
    """The file, or the rest of it, cannot be used. Say why, and how to get a good one; the command adds its name."""


class SourceDown(LifecycleError):
    """A watcher's source does not answer. The poll is tried again, no sooner than `retry_after_s`."""

    def __init__(self, message: str, retry_after_s: float = 0) -> None:
        super().__init__(message)
        self.retry_after_s = retry_after_s


@dataclass(slots=True)
class Record(Generic[T_co]):
    """A line, a row or a JSON value. Make your own for anything else: `Record(dict(row), "jobs.db, row", 7)`."""

    value: T_co
    place: str = "input"
    """Where it came from, without its number: `jobs.csv, line`."""
    number: int | None = None
    raw: bytes | None = None
    """Its bytes, where they are known."""
    key: str = ""
    """For an item of a list that `Source.json` expanded, the key of that list."""

    @property
    def origin(self) -> str:
        """`jobs.csv, line 7`."""
        return self.place if self.number is None else f"{self.place} {self.number}"

    @property
    def data(self) -> bytes:
        """What a reject keeps: `raw`, else the value as text or JSON."""
        if self.raw is not None:
            return self.raw
        if isinstance(self.value, bytes):
            return self.value
        text = self.value if isinstance(self.value, str) else json.dumps(self.value, default=str)
        return text.encode(errors="backslashreplace")
