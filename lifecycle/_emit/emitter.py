"""The way from a handle's fields to a line in the log, and what becomes of fields that are not valid."""

from __future__ import annotations

import json
import sys
from collections.abc import Iterable
from datetime import UTC, datetime
from typing import Any

from lifecycle._base.text import printable
from lifecycle._wire.lines import line_of
from lifecycle._wire.rejects import Reject, to_line
from lifecycle.events import InvalidEvent

from . import capture
from .mending import plain_fields, without_bad_details
from .outlet import Outlet, report_once


class Emitter:
    """The part of a Tracer that its handles use."""

    def __init__(
        self, system: str, source: str | None, strict: bool, outlet: Outlet, variables: dict[str, str]
    ) -> None:
        self.system = system
        self._source, self._strict, self._outlet, self._variables = source, strict, outlet, variables
        self.rejected = 0
        """Events that were invalid, in whole or in part. They go to the table `rejects`."""
        self.dropped = 0
        """Events that the log could not take, at its cap or on a failing disk."""

    def _mend(self, given: dict[str, Any], of_handle: Iterable[str]) -> bytes | None:
        """A line for refused fields, if one can be made. `of_handle` names those that the handle was made with."""
        fields = {"time": datetime.now(UTC)} | plain_fields(given)
        try:
            return line_of(fields)
        except Exception as error:
            cause = str(error) if isinstance(error, InvalidEvent) else f"cannot be read: {type(error).__name__}"
        self.rejected += 1
        if self._strict or capture.lists:
            raise InvalidEvent(cause)
        origin, line = _caller(), without_bad_details(fields, of_handle)
        cause += "; the event was emitted without that" if line else ""
        report_once(origin, printable(f"invalid event at {origin}: {cause}; it is kept in the table rejects"))
        self._write(to_line(Reject(_as_json(fields), origin, cause, str(self.system))) + b"\n")
        return line

    def _write(self, line: bytes) -> bool:
        """Returns whether it is in the log."""
        if (capture.file and capture.take(line)) or self._outlet.append(line):
            return True
        self.dropped += 1
        if self._strict:
            raise OSError(f"the log in {self._outlet.writer.folder} is full or cannot be written")
        return False


def _caller() -> str:
    """The file and line, outside this package, of the call that is being served."""
    frame = sys._getframe()
    while frame.f_back and frame.f_globals.get("__name__", "").partition(".")[0] in ("lifecycle", "contextlib"):
        frame = frame.f_back
    if frame.f_globals.get("__name__", "").startswith("click."):
        return "the command line"
    return f"{frame.f_code.co_filename}:{frame.f_lineno}"


def _as_json(fields: dict[str, Any]) -> bytes:
    def plain(value: object) -> str:
        return value.isoformat() if isinstance(value, datetime) else repr(value)

    def encoded(value: object) -> str:
        try:
            return json.dumps(value, default=plain)
        except Exception:
            return json.dumps(f"<{type(value).__name__}>")

    return ("{" + ",".join(f"{encoded(name)}:{encoded(value)}" for name, value in fields.items()) + "}").encode()
