"""How long groups take over the weeks, with the regressions marked."""

from __future__ import annotations

import dataclasses
from collections import defaultdict
from typing import Annotated, Any

from fastapi import APIRouter, Request, Response

from lifecycle._present.colours import CAUSE_COLOURS, STAGE_COLOURS

from ..backend import TheBackend
from ..parameters import only
from . import topic_charts
from .links import entity_link
from .topics import Topic, has_several_systems, regressions_of, slowed, title_of, topic_page, topic_view
from .view import side_by_side

router = APIRouter()

_MOST_NAMES = 5
_PATH_COLOURS = STAGE_COLOURS | {"gap": CAUSE_COLOURS["expired"]}


@router.get("/groups")
def groups_page(request: Request, backend: TheBackend, given: Annotated[Topic, only(Topic)]) -> Response:
    view = topic_view(backend, given)
    groups, regressions = side_by_side(groups=lambda: view.over("groups"), slower=lambda: regressions_of(view)).values()
    ended = [row for row in groups.rows if row["seconds"] is not None and not row["open"]]
    named: defaultdict[str, list[dict[str, Any]]] = defaultdict(list)
    with_system = has_several_systems(groups)
    for row in ended:
        href = entity_link(row["system"], "group", row["group_id"], at=view.at)
        named[title_of(row, "name", with_system=with_system)].append(row | {"href": href})
    # A workflow with many short runs and one with a few long ones can matter alike.
    names = sorted(named, key=lambda name: -sum(row["seconds"] for row in named[name]))
    series = {name: named[name] for name in names[:_MOST_NAMES]}
    drawn = {rows[0]["system"] for rows in series.values()}
    marks = [
        (row["since"], f"{slowed(row)} {row['slowdown']:+.0%}")
        for row in regressions.rows
        if row["system"] in drawn and row["since"] >= view.since
    ]
    return topic_page(
        request,
        "groups.html",
        view,
        figure=topic_charts.group_times(series, marks, view.wide_axis(drawn)) if series else None,
        paths={name: (len(rows), _path_shares(rows)) for name, rows in series.items()},
        path_colours=_PATH_COLOURS,
        not_drawn=len(names) - len(series),
        longest=dataclasses.replace(groups, rows=sorted(groups.rows, key=lambda row: -(row["seconds"] or 0))),
        regressions=regressions,
    )


def _path_shares(groups: list[dict[str, Any]]) -> dict[str, float]:
    whole_s = sum(row["seconds"] for row in groups) or 1
    return {stage: sum(row.get(stage) or 0 for row in groups) / whole_s for stage in _PATH_COLOURS}
