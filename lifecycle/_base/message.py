"""Errors, notes and findings as data.

A message may name a parameter or suggest a question. The command line spells those as flags and commands, and the
server as fields and links, so whoever writes the message needs to know neither.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Self

from .text import exact_duration, rfc3339

Value = str | int | datetime | timedelta | None


@dataclass(frozen=True)
class Param:
    """A parameter of the question being answered, by its name in a URL, and perhaps a value to give it."""

    name: str
    value: Value = None

    @property
    def text(self) -> str:
        """The value as it is typed; empty if there is none."""
        if isinstance(self.value, datetime):
            return rfc3339(self.value)
        if isinstance(self.value, timedelta):
            return exact_duration(self.value.total_seconds())
        return "" if self.value is None else str(self.value)

    def __str__(self) -> str:
        return f"`{self.name}={self.text}`" if self.text else f"`{self.name}`"


@dataclass(frozen=True)
class Question:
    """What to ask next, such as `Question("report", "stuck", {"pool": "gpu"})` or `Question("why", "build-17")`."""

    command: str
    subject: str = ""
    """The report's name, or the id."""
    params: Mapping[str, Value] = field(default_factory=dict)

    @property
    def texts(self) -> dict[str, str]:
        """The parameters that have a value, as they are typed."""
        return {name: text for name, value in self.params.items() if (text := Param(name, value).text)}

    def __str__(self) -> str:
        words = [self.command, self.subject, *(f"{name}={text}" for name, text in self.texts.items())]
        return f"`{' '.join(filter(None, words))}`"


Part = str | Param | Question


class Message(str):
    """Text, parameters and questions in a row: `Message("choose one with ", Param("system"))`.

    As a string it reads well enough anywhere. To keep the parts, nest it in another Message, not in an f-string.
    """

    parts: tuple[Part, ...]

    def __new__(cls, *parts: Part) -> Self:
        message = super().__new__(cls, "".join(map(str, parts)))
        message.parts = tuple(one for part in parts for one in (part.parts if isinstance(part, Message) else [part]))
        return message

    def spelled(self, param: Callable[[Param], str], question: Callable[[Question], str]) -> str:
        return "".join(
            param(part) if isinstance(part, Param) else question(part) if isinstance(part, Question) else str(part)
            for part in self.parts
        )


class Caveat(Message):
    """A note that could change the reader's decision, and is shown so that it stands out. Any other is routine."""
