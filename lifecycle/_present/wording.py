"""Messages in the command line's words: a parameter is a flag, and a question is a command."""

from __future__ import annotations

import shlex
from datetime import datetime

from lifecycle._base.message import Message, Param, Question
from lifecycle._base.text import clock


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def command_line(question: Question) -> str:
    """Safe to paste into a shell."""
    flags = [word for name, text in question.texts.items() for word in (flag(name), text)]
    # After `--`, an id that begins with a dash is not taken for a flag.
    subject = [question.subject] if question.subject else []
    words = [*flags, "--", *subject] if question.subject.startswith("-") else [*subject, *flags]
    return shlex.join(["lifecycle", question.command, *words])


def with_flags(message: str) -> str:
    return Message(message).spelled(_flag_and_value, lambda question: f"`{command_line(question)}`")


def measured_until(by: str, time: datetime) -> str:
    """What to add to the length of an open stage where that is not measured up to now."""
    phrases = {"records": " when the records end, at {}", "deadline": " when its deadline passed, at {}"}
    return phrases.get(by, "").format(clock(time))


def _flag_and_value(param: Param) -> str:
    return f"{flag(param.name)} {shlex.quote(param.text)}" if param.text else flag(param.name)
