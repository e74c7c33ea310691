"""Plotly figures, as the JSON that `static/charts.js` draws."""

from __future__ import annotations

import html
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any

from lifecycle._ask.history import Limit
from lifecycle._base.text import clock, count, current_zone, duration, printable
from lifecycle._present.colours import CAUSE_COLOURS, SLOT_COLOURS, STAGE_COLOURS
from lifecycle.fold import Stage

from ..pools import SLOT_STATES
from .wording import MEASURED, wall_clock

Figure = dict[str, Any]
Rows = Sequence[dict[str, Any]]

# Colours of the theme, which style.css defines.
INK, PANEL, _GRID = "var(--ink)", "var(--panel)", "var(--soft)"
_ERROR = STAGE_COLOURS["killing"]
_LABEL_CHARS = 28
_MOST_LABELLED_CHANGES = 3
_TICKS_S = (
    0.001,
    0.01,
    0.1,
    0.5,
    1,
    2,
    5,
    15,
    30,
    60,
    120,
    300,
    600,
    900,
    1800,
    3600,
    7200,
    10800,
    21600,
    43200,
    86400,
)
# Short ones, by the milliseconds between two labels. Plotly writes a second line only where it changes.
_DATE_FORMATS = [
    {"dtickrange": [1000, 59_999], "value": "%H:%M:%S\n%b %-d"},
    {"dtickrange": [60_000, 86_399_999], "value": "%H:%M\n%b %-d"},
]


@dataclass
class Lane:
    """One row of a timeline."""

    label: str
    stages: Sequence[Stage]
    limit: Limit
    href: str | None = None
    marked: bool = False


@dataclass
class Axis:
    """A chart's period, and how much of it the records cover."""

    since: datetime
    until: datetime
    horizon: datetime
    """No line is drawn past it."""
    gaps: list[tuple[datetime, datetime]]


def label(text: str, most: int = 200) -> str:
    """Plotly reads HTML in its labels, so users' text is escaped. It never goes into a template with `%{}`."""
    text = printable(text)
    return html.escape(text if len(text) <= most else f"{text[: most // 2]}…{text[-(most // 2) :]}", quote=False)


def timeline(lanes: Sequence[Lane], span: tuple[datetime, datetime] | None = None) -> Figure:
    """A bar for each stage. One that is still open is hatched, and reaches to its lane's limit. It opens on `span`."""
    bars: dict[str, list[tuple[int, Lane, Stage]]] = {name: [] for name in STAGE_COLOURS}
    for place, lane in enumerate(lanes):
        for stage in lane.stages:
            bars[stage.stage].append((place, lane, stage))
    first, last = _extent(lanes)
    data = [_stage_bars(name, found, (last - first).total_seconds()) for name, found in bars.items() if found]
    if ends := [(place, lane) for place, lane in enumerate(lanes) if not lane.stages]:
        data.append(
            _points(
                "end; nothing before it was seen", [(lane.limit.time, place) for place, lane in ends], "diamond", INK
            )
        )
    names = [label(lane.label, _LABEL_CHARS) for lane in lanes]
    y_axis = {
        "tickvals": list(range(len(lanes))),
        "ticktext": [f"<b>◆ {name}</b>" if lane.marked else name for name, lane in zip(names, lanes, strict=True)],
        "range": [len(lanes) - 0.5, -0.5],
        "showgrid": False,
        "zeroline": False,
    }
    height = 130 + len(lanes) * (36 if len(lanes) <= 12 else 20)
    span = span or (first, last)
    x_axis = time_axis(*span) if span[0] < span[1] else time_axis()
    figure = new_figure(data, height, xaxis=x_axis, yaxis=y_axis, barmode="overlay", hovermode="closest")
    # On a phone each name stands above its bar, which so gets the whole width.
    above = {"tickvals": [place - 0.45 for place in range(len(lanes))], "range": [len(lanes) - 0.6, -0.8]}
    y_axis = figure["layout"]["yaxis"] | above | {"ticklabelposition": "inside"}
    return figure | {"narrow": {"layout": {"height": 160 + len(lanes) * 34, "yaxis": y_axis}, "bars": {"width": 0.4}}}


def _extent(lanes: Sequence[Lane]) -> tuple[datetime, datetime]:
    """From a little before the first stage to a little after the last."""
    first = min(lane.stages[0].start_time if lane.stages else lane.limit.time for lane in lanes)
    last = max(lane.limit.time for lane in lanes)
    return first - (last - first) / 100, last + (last - first) / 100


def _stage_bars(name: str, found: list[tuple[int, Lane, Stage]], span_s: float) -> dict[str, Any]:
    lengths_s = [((stage.end_time or lane.limit.time) - stage.start_time).total_seconds() for _, lane, stage in found]
    # A white edge parts the steps of one stage, and would hide a short one.
    edges = [
        INK if lane.marked else PANEL if length_s > span_s / 50 else STAGE_COLOURS[name]
        for (_, lane, _), length_s in zip(found, lengths_s, strict=True)
    ]
    return {
        "type": "bar",
        "orientation": "h",
        "name": name,
        "y": [place for place, _, _ in found],
        "base": [instant(stage.start_time) for _, _, stage in found],
        "x": [_drawn_ms(stage.start_time, stage.end_time or lane.limit.time) for _, lane, stage in found],
        "width": 0.7,
        "marker": {
            "color": STAGE_COLOURS[name],
            "line": {"color": edges, "width": 1},
            "pattern": {"shape": ["" if stage.end_time else "/" for _, _, stage in found], "fillmode": "overlay"},
        },
        "customdata": [lane.href for _, lane, _ in found],
        "hoverinfo": "text",
        "hovertext": [
            f"{label(lane.label, 80)}<br><b>{name}</b> {label(stage.step, 80)}<br>"
            f"{duration(length_s)}{'' if stage.end_time else ' ' + MEASURED[lane.limit.by]}, "
            f"from {clock(stage.start_time)}"
            for (_, lane, stage), length_s in zip(found, lengths_s, strict=True)
        ],
    }


def _drawn_ms(start: datetime, end: datetime) -> float:
    """On the axis, a bar across a change of the clocks is longer or shorter than it took."""
    return max((wall_clock(end) - wall_clock(start)).total_seconds(), 0) * 1000


def load(pending: Rows, capacity: Rows, marks: Rows, axis: Axis) -> Figure:
    """Pending jobs above the pool's slots, on one time axis, with its errors and changes."""
    since, until = axis.since, axis.until
    data = [_steps(pending, "pending", "pending", axis, STAGE_COLOURS["queued"], fill="tozeroy")]
    if any(row["expired"] for row in pending):
        data.append(_steps(pending, "expired", "expired", axis, CAUSE_COLOURS["expired"]))
    if any(row["reported"] is not None for row in pending):
        data.append(_steps(pending, "reported", "queue says", axis, INK, dash="dot"))
    known = [state for state in SLOT_STATES if any(row[state] is not None for row in capacity)]
    for state in known:
        data.append(_steps(capacity, state, state, axis, SLOT_COLOURS[state], stacked=True, yaxis="y2"))
    if any(row["max_slots"] is not None for row in capacity):
        data.append(_steps(capacity, "max_slots", "cap", axis, INK, dash="dash", yaxis="y2"))
    changes = [mark for mark in marks if mark["note"] == "change"]
    for note, symbol, colour in (("error", "x", _ERROR), ("change", "triangle-down", INK)):
        if found := [mark for mark in marks if mark["note"] == note]:
            texts = {"hovertext": [_mark_text(mark) for mark in found], "hoverinfo": "text", "yaxis": "y3"}
            data.append(_points(note, [(mark["first"], 0) for mark in found], symbol, colour) | texts)
    return new_figure(
        data,
        480 if known else 280,
        xaxis=time_axis(since, until) | {"anchor": "y2" if known else "y"},
        yaxis=_count_axis("Jobs waiting", [0.54 if known else 0, 0.92]),
        yaxis2=_count_axis("Slots", [0, 0.48]),
        yaxis3={"domain": [0.93, 1], "visible": False, "fixedrange": True, "range": [-1, 1]},
        shapes=not_covered(axis)
        + [
            {"type": "line", "yref": "paper", "y0": 0, "y1": 0.95, "line": {"color": INK, "width": 1}}
            | dict.fromkeys(("x0", "x1"), instant(mark["first"]))
            for mark in changes
        ],
        annotations=[
            {
                "x": instant(mark["first"]),
                "text": label(mark["commonest"], 40),
                "yref": "paper",
                "y": 0.92 - 0.05 * place,
            }
            | {"showarrow": False, "xanchor": "left" if mark["first"] - since < (until - since) * 0.7 else "right"}
            | {"yanchor": "top", "bgcolor": PANEL}
            for place, mark in enumerate(changes[:_MOST_LABELLED_CHANGES])
        ],
        hovermode="x unified",
        hoversubplots="axis",
    )


def sparkline(pending: Rows, axis: Axis) -> Figure:
    data = [_steps(pending, "peak", "most pending", axis, STAGE_COLOURS["queued"], fill="tozeroy")]
    if any(row["reported"] is not None for row in pending):
        data.append(_steps(pending, "reported", "queue says", axis, INK, dash="dot"))
    x_axis = time_axis(axis.since, axis.until) | {"title": None, "fixedrange": True, "showgrid": False}
    y_axis = _count_axis("", [0, 1]) | {"nticks": 3, "title": None}
    margin = {"l": 36, "r": 8, "t": 4, "b": 34}
    return _small_figure(data, 104, axis, xaxis=x_axis, yaxis=y_axis, margin=margin)


def percentiles(stage: str, rows: Rows, key: str, axis: Axis) -> Figure:
    """One stage's times, by the hour or the day in which attempts began."""
    since, until = axis.since, axis.until
    half = timedelta(minutes=30) if key == "hour" else timedelta(hours=12)
    colour, data = STAGE_COLOURS[stage], []
    for column, name, style in (
        ("p90", "p90", {"line": {"color": colour, "width": 1.5, "dash": "dot"}, "marker": {"symbol": "circle-open"}}),
        ("p50", "median", {"line": {"color": colour, "width": 2.5}}),
        ("oldest_open", "oldest still in it", {"mode": "markers", "marker": {"symbol": "triangle-up", "color": INK}}),
    ):
        if found := [row for row in rows if row[column] is not None]:
            trace = {
                "name": name,
                "mode": "lines+markers" if len(found) < 60 else "lines",
                "x": [instant(min(max(row[key] + half, since), until)) for row in found],
                "y": [row[column] for row in found],
                "hoverinfo": "text",
                "hovertext": [f"{name} {duration(row[column])}" for row in found],
                "cliponaxis": False,
            }
            data.append(trace | style)
    longest_s = max(row[column] or 0 for row in rows for column in ("p90", "oldest_open"))
    y_axis = duration_axis("Time in stage", longest_s)
    x_axis = time_axis(since, until) | {"title": {"text": f"Start ({current_zone()})"}}
    margin = {"l": 64, "r": 24, "t": 10, "b": 60}
    return _small_figure(data, 200, axis, xaxis=x_axis, yaxis=y_axis, margin=margin)


def not_covered(axis: Axis) -> list[dict[str, Any]]:
    """A grey band over each gap, with the words on those that have room for them."""
    return [
        {
            "type": "rect",
            "name": "not covered",
            "showlegend": place == 0,
            "legendgroup": "not covered",
            "x0": instant(start),
            "x1": instant(end),
            "yref": "paper",
            "y0": 0,
            "y1": 1,
            "fillcolor": "rgba(128,138,152,0.28)",
            "line": {"width": 1, "color": "rgba(128,138,152,0.7)", "dash": "dot"},
            "label": {"text": "not covered" * (end - start > (axis.until - axis.since) / 4), "font": {"size": 11}},
        }
        for place, (start, end) in enumerate(axis.gaps)
    ]


def _small_figure(data: list[dict[str, Any]], height: int, axis: Axis, **layout: Any) -> Figure:
    return new_figure(data, height, shapes=not_covered(axis), showlegend=False, hovermode="x unified", **layout)


def new_figure(data: list[dict[str, Any]], height: int, **layout: Any) -> Figure:
    for name in ("xaxis", "yaxis", "yaxis2"):
        if name in layout:
            layout[name] = {
                "automargin": True,
                "gridcolor": _GRID,
                "zerolinecolor": "var(--faint)",
                "fixedrange": name != "xaxis",
            } | layout[name]
    defaults = {
        "height": height,
        "margin": {"l": 10, "r": 12, "t": 30, "b": 10},
        "font": {"family": "system-ui, sans-serif", "size": 12, "color": INK},
        "legend": {"orientation": "h", "x": 0, "y": 1, "yanchor": "bottom", "traceorder": "normal"},
        "showlegend": True,
        "hoverlabel": {"namelength": -1},
        "paper_bgcolor": PANEL,
        "plot_bgcolor": PANEL,
    }
    return {"data": data, "layout": defaults | layout}


def _steps(
    rows: Rows, column: str, name: str, axis: Axis, colour: str, dash: str = "", stacked: bool = False, **more: str
) -> dict[str, Any]:
    """Each bucket's value holds up to the next one."""
    values = [row[column] for row in rows]
    return {
        "name": name,
        "mode": "lines",
        "x": [*(instant(row["time"]) for row in rows), instant(axis.horizon)],
        "y": values + values[-1:],
        "line": {"shape": "hv", "color": colour, "width": 0 if stacked else 1.5, "dash": dash or "solid"},
        "yhoverformat": ",.1~f",
        **({"stackgroup": "slots", "fillcolor": colour} if stacked else {}),
        **more,
    }


def _points(name: str, points: Sequence[tuple[Any, int]], symbol: str, colour: str) -> dict[str, Any]:
    return {
        "name": name,
        "mode": "markers",
        "x": [instant(time) for time, _ in points],
        "y": [place for _, place in points],
        "marker": {"symbol": symbol, "color": colour, "size": 8},
        "hoverinfo": "x",
    }


def _mark_text(mark: dict[str, Any]) -> str:
    reason = "<br>".join(map(label, textwrap.wrap(mark["commonest"], 60, max_lines=4)))
    return f"{count(mark['count'], mark['note'])}{', most often' if mark['reasons'] > 1 else ''}: {reason}"


def time_axis(since: datetime | None = None, until: datetime | None = None) -> dict[str, Any]:
    axis = {
        "type": "date",
        "title": {"text": f"Time ({current_zone()})"},
        "tickangle": 0,
        "tickformatstops": _DATE_FORMATS,
    }
    return axis | {"range": [instant(since), instant(until)]} if since and until else axis


def duration_axis(title: str, longest_s: float) -> dict[str, Any]:
    step_s = next((tick_s for tick_s in _TICKS_S if longest_s / tick_s <= 4), 86400 * (longest_s // (4 * 86400) + 1))
    ticks_s = [step_s * number for number in range(5)]
    return {"title": {"text": title}, "tickvals": ticks_s, "ticktext": [*map(duration, ticks_s)], "rangemode": "tozero"}


def _count_axis(title: str, domain: list[float]) -> dict[str, Any]:
    return {
        "title": {"text": title},
        "domain": domain,
        "rangemode": "tozero",
        "tickformat": ",~r",
        "autorangeoptions": {"include": 1},
    }


def instant(time: datetime) -> str:
    """Plotly has no time zones, and shows a time as it is written."""
    return wall_clock(time).strftime("%Y-%m-%d %H:%M:%S.%f")[:-3]
