"""A value that a user may give by name, declared once for every way of giving it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Option:
    """An option of a collector or a report.

    A collector's `Option("runs-as-system", ...)` arrives as `context.options["runs_as_system"]`.
    """

    name: str
    help: str
    metavar: str | None = None
    default: Any = None
    """The value when it is not given; it does not go through `parse`."""
    parse: Callable[[str], Any] = str
    """Turns the text into the value. Its ValueError is shown as wrong usage."""
    choices: Sequence[str] = ()
    flag: bool = False
    """Takes no value; True or False."""
    multiple: bool = False
    """May be repeated; the value is a tuple."""
    required: bool = False
    positional: bool = False
    """An argument without a flag, as in `watch NAME FOLDER`. Only for watchers."""
    env: str | None = None
    """An environment variable that stands in for the flag."""

    @property
    def key(self) -> str:
        return self.name.replace("-", "_")

    @property
    def _unset(self) -> Any:
        return () if self.multiple and self.default is None else bool(self.default) if self.flag else self.default
