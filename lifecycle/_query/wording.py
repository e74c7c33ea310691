"""Messages in Python's words: a parameter is a keyword argument, and a question is a call where one answers it."""

from __future__ import annotations

from lifecycle._base.message import Message, Param, Question
from lifecycle._present.wording import command_line

_METHODS = ("report", "why", "show", "summary", "what-if", "eta")


def in_python(message: str) -> str:
    return Message(message).spelled(_keyword, _call)


def _keyword(param: Param) -> str:
    return f"{param.name}={param.text!r}" if param.text else f"`{param.name}`"


def _call(question: Question) -> str:
    if question.command not in _METHODS:
        return f"`{command_line(question)}`"
    arguments = [repr(question.subject)] if question.subject else []
    arguments += [f"{name}={text!r}" for name, text in question.texts.items()]
    return f"`store.{question.command.replace('-', '_')}({', '.join(arguments)})`"
