"""How long groups take over the weeks, with the regressions marked."""

from __future__ import annotations

import dataclasses
from collections import defaultdict
from typing import Annotated, Any

from fastapi import APIRouter, Request, Response

from lifecycle._base.table import Table
from lifecycle._present.colours import CAUSE_COLOURS, STAGE_COLOURS

from ..backend import TheBackend
from ..parameters import only
from . import topic_charts
from .links import entity_link
from .topics import Topic, has_several_systems, regressions_of, slowed, title_of, topic_page, topic_view
from .view import View, side_by_side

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
    slower = {row["system"] for row in regressions.rows}
    # By all their time, since many short groups can matter as much as a few long ones.
    names = sorted(
        named, key=lambda name: (named[name][0]["system"] not in slower, -sum(row["seconds"] for row in named[name]))
    )
    return topic_page(
        request,
        "groups.html",
        view,
        drawn={name: _drawn(view, named[name], regressions) for name in names[:_MOST_NAMES]},
        not_drawn=len(names[_MOST_NAMES:]),
        most_dots=topic_charts.MOST_DOTS,
        path_colours=_PATH_COLOURS,
        longest=dataclasses.replace(groups, rows=sorted(groups.rows, key=lambda row: -(row["seconds"] or 0))),
        regressions=regressions,
    )


def _drawn(view: View, groups: list[dict[str, Any]], regressions: Table) -> dict[str, Any]:
    """The chart of the groups of one name, and each stage's share of their critical paths."""
    system, name = groups[0]["system"], groups[0]["name"]
    marks = [
        (row["since"], f"{slowed(row)} {row['slowdown']:+.0%}")
        for row in regressions.rows
        if row["system"] == system
        and row["since"] >= groups[0]["start_time"]
        and (row["kind"] != "group" or row["name"] in ("", name))
    ]
    whole_s = sum(row["seconds"] for row in groups) or 1
    return {
        "count": len(groups),
        "figure": topic_charts.group_times(groups, marks, view.axis(system, view.pool)),
        "shares": {stage: sum(row.get(stage) or 0 for row in groups) / whole_s for stage in _PATH_COLOURS},
    }
