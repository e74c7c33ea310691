"""When in the week jobs wait, and whether they start as soon as was promised."""

from __future__ import annotations

from collections import defaultdict
from typing import Annotated, Any

from fastapi import APIRouter, Request, Response

from lifecycle._ask.reports import REPORTS
from lifecycle._ask.reports.model import keyword
from lifecycle._ask.reports.slo import promise
from lifecycle._base.errors import UsageError
from lifecycle._base.message import Message, Param, Question

from ..backend import TheBackend
from ..parameters import only
from . import topic_charts
from .topics import Topic, bucket_of, filled, has_several_systems, options_of, title_of, topic_page, topic_view
from .view import side_by_side

router = APIRouter()

_FIGURES = {"p90": "90th percentile", "p50": "median", "mean": "mean"}
_MOST_POOLS = 6


class Waits(Topic):
    within: str = ""
    target: str = ""
    figure: str = "p90"


@router.get("/waits")
def waits_page(request: Request, backend: TheBackend, given: Annotated[Waits, only(Waits)]) -> Response:
    if given.figure not in _FIGURES:
        raise UsageError(Param("figure"), f": {given.figure!r} is not one of {', '.join(_FIGURES)}")
    defaults = {
        keyword(option): option.default for option in REPORTS["slo"].options if option.name in ("within", "target")
    }
    terms = defaults | options_of("slo", filled(given, "within", "target"))
    view = topic_view(backend, given)
    bucket = bucket_of(view)
    found = side_by_side(
        week=lambda: view.over("latency", by=["weekday", "hour_of_day"], stage=["queued"]),
        kept=lambda: view.over("slo", **terms),
        over_time=lambda: view.over("slo", every_s=bucket.seconds, **terms),
    )
    week, kept = found["week"], found["kept"]
    if given.figure != "mean":
        week.notes = [note for note in week.notes if not _names_an_outlier(note)]
    kept.rows.sort(key=lambda row: -row["missed"])
    shares: defaultdict[tuple[str, str], list[dict[str, Any]]] = defaultdict(list)
    for row in found["over_time"].rows:
        shares[row["system"], row["pool"]].append(row)
    worst = {
        title_of(row, "pool", with_system=has_several_systems(kept)): shares[row["system"], row["pool"]]
        for row in kept.rows[:_MOST_POOLS]
    }
    axis = view.wide_axis({row["system"] for row in kept.rows[:_MOST_POOLS]})
    return topic_page(
        request,
        "waits.html",
        view,
        given=given,
        figures=_FIGURES,
        week=week,
        heat_map=topic_charts.heat_map(week.rows, given.figure) if any(row["count"] for row in week.rows) else None,
        kept=kept,
        promise=promise(**terms),
        terms=terms,
        bucket=bucket,
        most_pools=_MOST_POOLS,
        shares=topic_charts.shares(worst, bucket.seconds, terms["target"], axis) if worst else None,
    )


def _names_an_outlier(note: str) -> bool:
    return any(isinstance(part, Question) and part.command == "show" for part in Message(note).parts)
