"""Messages in a page's words: a parameter is a field of its address, and a question is a link."""

from __future__ import annotations

from datetime import datetime

from markupsafe import Markup

from lifecycle._ask.history import Limit
from lifecycle._ask.reports import REPORTS
from lifecycle._base.message import Message, Param, Part, Question
from lifecycle._base.text import clock, current_zone, printable
from lifecycle._base.vocabulary import END_UNKNOWN_FLAGS
from lifecycle._present.wording import command_line
from lifecycle.fold import Attempt

from .links import link

# What follows the length of a stage that has no end, by what it is measured up to.
MEASURED = {"end": "", "now": "so far", "records": "when the records end", "deadline": "up to its deadline"}


def time_text(time: datetime) -> str:
    return clock(time).replace("Z", " UTC")


def wall_clock(time: datetime) -> datetime:
    """For where the page's zone is said once, or cannot be."""
    return time.astimezone(current_zone()).replace(tzinfo=None)


def how_measured(attempt: Attempt, limit: Limit) -> str:
    """What follows the length of an attempt, or of its last stage."""
    is_bound = attempt.approximate or not set(attempt.flags).isdisjoint(END_UNKNOWN_FLAGS)
    return "or more" if is_bound and attempt.stages else MEASURED[limit.by]


def address_of(question: Question, at: datetime | None = None) -> str | None:
    """The page that answers it, if there is one. It is as of `at`, unless the question has an instant of its own."""
    texts = {"at": at, **question.texts}
    if question.command == "report" and question.subject in REPORTS:
        return link(f"/reports/{question.subject}", **texts)
    if question.command in ("why", "show") and question.subject:
        params = {key: text for key, text in texts.items() if key in ("system", "attempt", "at")}
        return link(f"/{question.texts.get('kind', 'job')}", id=question.subject, **params)
    if question.command == "why" and "pool" in texts:
        return link(
            "/pool", **{key: text for key, text in texts.items() if key in ("system", "pool", "since", "until", "at")}
        )
    return None


def as_html(message: str, at: datetime | None) -> Markup:
    return Markup().join(_part(part, at) for part in Message(message).parts)


def as_sentence(message: str) -> Message:
    """An error's message, with a capital and a full stop."""
    first, *rest = Message(message).parts or ("",)
    first = first[:1].upper() + first[1:] if isinstance(first, str) else first
    return Message(first, *rest, "" if message.endswith((".", "?")) else ".")


def _part(part: Part, at: datetime | None) -> str:
    if isinstance(part, Param):
        return Markup("<code>{}</code>").format(printable(f"{part.name}={part.text}" if part.text else part.name))
    if not isinstance(part, Question):
        return printable(part)
    if address := address_of(part, at):
        name = (
            f"the report {part.subject}"
            if part.command == "report"
            else f"the page of {part.subject or part.texts['pool']}"
        )
        return Markup('<a href="{}">{}</a>').format(address, printable(name))
    command = Markup("<code>{}</code>").format(printable(command_line(part)))
    if part.command == "what-if" and "pool" in part.texts:
        return Markup('{} (<a href="{}">try it</a>)').format(command, link("/plan", **{"at": at, **part.texts}))
    return command
