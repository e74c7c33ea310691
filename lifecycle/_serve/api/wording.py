"""Messages in the API's words: a parameter is one of the query, and a question is a route where one answers it."""

from __future__ import annotations

from urllib.parse import urlencode

from lifecycle._base.message import Message, Param, Question
from lifecycle._present.wording import command_line


def as_text(message: str) -> str:
    return Message(message).spelled(_param, _question)


def _param(param: Param) -> str:
    return f"{param.name}={param.text}" if param.text else f"the parameter {param.name}"


def _question(question: Question) -> str:
    if question.command == "report" and question.subject:
        return f"/v1/reports/{question.subject}?{urlencode(question.texts, errors='replace')}".removesuffix("?")
    return f"`{command_line(question)}`"
