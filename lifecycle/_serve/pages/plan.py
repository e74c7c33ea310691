"""A pool's planning view: what `what-if` says. The pool's page loads its panel."""

from typing import Annotated

from fastapi import APIRouter, Request, Response

from lifecycle._ask.lookup import find_pool
from lifecycle._ask.reports import parse_options
from lifecycle._ask.whatif import WHAT_IF, what_if
from lifecycle._base.errors import UsageError
from lifecycle._base.message import Question
from lifecycle._present.wording import command_line

from ..backend import TheBackend
from ..parameters import only
from . import topic_charts
from .topics import Topic, filled, topic_page
from .view import read_view

router = APIRouter()

_OPTIONS = [option for option in WHAT_IF.options if option.key != "at"]


class Plan(Topic):
    max_slots: str = ""
    boot_time: str = ""
    warm: str = ""
    spare: str = ""
    load: str = ""
    target: str = ""
    price: str = ""


@router.get("/plan")
def plan_page(request: Request, backend: TheBackend, given: Annotated[Plan, only(Plan)]) -> Response:
    if not given.pool:
        raise UsageError("the address names no pool: it needs ?pool=")
    store, texts = backend.store().asking_once(), filled(given, *(option.key for option in _OPTIONS))
    options = parse_options(WHAT_IF, texts)
    system = find_pool(store, given.pool, given.system, moment=given.moment())
    view = read_view(store, given, system, given.pool, hindsight=True)
    answer = what_if(store, view.filters, moment=view.moment, **options)
    changes = {key: text for key, (text,) in texts.items()}
    question = Question("what-if", "", {"pool": view.pool, **view.fixed, "at": view.at, **changes})
    # A line through the sizes means something only where they differ in nothing else.
    is_curve = not answer.refused and all(
        len(options.get(key, ())) < 2 for key in ("boot_time_s", "warm", "spare", "load")
    )
    return topic_page(
        request,
        "plan.html",
        view,
        answer=answer,
        figure=topic_charts.plan(answer.table.rows) if is_curve else None,
        fields=[
            option
            for option in _OPTIONS
            if answer.autoscaled or option.key in changes or option.key not in ("boot_time", "warm", "spare")
        ],
        changes=changes,
        command=command_line(question),
    )
