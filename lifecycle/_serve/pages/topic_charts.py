"""The figures of the pages on usage, waits, groups, failures and planning."""

from __future__ import annotations

import itertools
import math
import statistics
from collections.abc import Mapping, Sequence
from datetime import datetime, timedelta
from typing import Any

from lifecycle._ask.reports.grouping import WEEKDAYS
from lifecycle._base.text import count, current_zone, duration
from lifecycle._present.colours import STAGE_COLOURS
from lifecycle._present.output import for_people

from .charts import INK, PANEL, Axis, Figure, Rows, duration_axis, instant, label, new_figure, not_covered, time_axis
from .wording import wall_clock

MOST_DOTS = 1000

# For what is no stage, in an order in which neighbours differ most. The last, a grey, is for "all others".
_COLOURS = [
    STAGE_COLOURS[stage]
    for stage in ("starting", "queued", "running", "finishing", "provisioning", "killing", "suspended", "blocked")
]
_BAD, _FLAKY, _PLAIN = (STAGE_COLOURS[stage] for stage in ("killing", "queued", "blocked"))
_NAME_CHARS = 28
_MOST_LABELLED = 4
# Fewer medians show no trend.
_LEAST_DAYS = 4
_HEAT_TICKS_S = (0, 10, 60, 600, 3600, 6 * 3600, 86400, 7 * 86400)


def stacked(series: Mapping[str, Mapping[datetime, float]], bucket_s: int, title: str, axis: Axis) -> Figure:
    """A bar for each bucket, which reaches from its start."""
    data = [
        {
            "type": "bar",
            "name": label(name, _NAME_CHARS),
            "x": [*map(instant, values)],
            "y": [*values.values()],
            "offset": 0,
            "width": bucket_s * 920,
            "marker": {"color": colour, "line": {"width": 0}},
            "yhoverformat": ",.1~f",
        }
        for (name, values), colour in zip(series.items(), _COLOURS, strict=False)
    ]
    starts = [start for values in series.values() for start in values]
    x_axis = time_axis(min(axis.since, *starts), max(axis.until, max(starts) + timedelta(seconds=bucket_s)))
    layout = {"barmode": "stack", "hovermode": "x unified", "shapes": not_covered(axis)}
    return new_figure(data, 400, xaxis=x_axis, yaxis={"title": {"text": title}, "tickformat": ",~r"}, **layout)


def heat_map(rows: Rows, column: str) -> Figure:
    """The colours go by the logarithm, so that one very long wait does not flatten all others."""
    cells = {(row["weekday"], row["hour_of_day"]): row for row in rows if row["count"]}
    week = [[cells.get((day, hour)) for hour in range(24)] for day in WEEKDAYS]
    least_s, most_s = (pick(row[column] for row in cells.values()) for pick in (min, max))
    low, high = math.log1p(least_s), max(math.log1p(most_s), math.log1p(least_s) + 0.1)
    between_s = [tick_s for tick_s in _HEAT_TICKS_S if 0.1 < (math.log1p(tick_s) - low) / (high - low) < 0.9]
    ticks_s = sorted({least_s, *between_s, most_s})

    def told(row: dict[str, Any]) -> str:
        return (
            f"{row['weekday']} {row['hour_of_day']:02}:00<br>{duration(row[column])}, of {count(row['count'], 'job')}"
        )

    trace = {
        "type": "heatmap",
        "y": [day[:3] for day in WEEKDAYS],
        "z": [[row and math.log1p(row[column]) for row in day] for day in week],
        "zmin": low,
        "zmax": high,
        "hovertext": [[row and told(row) for row in day] for day in week],
        "hoverinfo": "text",
        "hoverongaps": False,
        "xgap": 2,
        "ygap": 2,
        "colorscale": [[0, "var(--cool)"], [0.6, _FLAKY], [1, "var(--hot)"]],
        "colorbar": {"tickvals": [*map(math.log1p, ticks_s)], "ticktext": [*map(duration, ticks_s)]}
        | {"thickness": 10, "outlinewidth": 0, "xpad": 2},
    }
    plain = {"showgrid": False, "zeroline": False, "fixedrange": True}
    x_axis = plain | {"title": {"text": f"Hour ({current_zone()})"}, "dtick": 3, "tickangle": 0}
    return new_figure([trace], 300, xaxis=x_axis, yaxis=plain | {"autorange": "reversed"}, showlegend=False)


def shares(series: Mapping[str, Rows], bucket_s: int, target: float, axis: Axis) -> Figure:
    """Of each bucket's jobs, those that started in time."""
    half = timedelta(seconds=bucket_s / 2)
    data: list[dict[str, Any]] = [
        {
            "name": label(name, _NAME_CHARS),
            "mode": "lines+markers",
            "x": [instant(min(max(row["time"] + half, axis.since), axis.until)) for row in rows],
            "y": [row["share"] for row in rows],
            "line": {"color": colour, "width": 1.5},
            "marker": {"size": 5},
            "yhoverformat": ".1%",
            "cliponaxis": False,
        }
        for (name, rows), colour in zip(series.items(), _COLOURS, strict=False)
    ]
    line = {"mode": "lines", "line": {"color": INK, "dash": "dash", "width": 1.5}, "hoverinfo": "skip"}
    data.append(line | {"name": "target", "x": [instant(axis.since), instant(axis.until)], "y": [target, target]})
    y_axis = {"title": {"text": "Started in time"}, "tickformat": ".0%", "range": [0, 1.03]}
    x_axis = time_axis(axis.since, axis.until)
    return new_figure(data, 340, xaxis=x_axis, yaxis=y_axis, hovermode="x unified", shapes=not_covered(axis))


def group_times(groups: Rows, marks: Sequence[tuple[datetime, str]], axis: Axis) -> Figure:
    """Groups of one name, the oldest first, and where regressions began."""
    dots = groups[:: math.ceil(len(groups) / MOST_DOTS)]
    days = [list(day) for _, day in itertools.groupby(groups, lambda row: wall_clock(row["start_time"]).date())]
    medians_s = [statistics.median(row["seconds"] for row in day) for day in days]
    each = {
        "mode": "markers",
        "x": [instant(row["start_time"]) for row in dots],
        "y": [row["seconds"] for row in dots],
        "marker": {"color": STAGE_COLOURS["provisioning"], "size": 6, "opacity": 0.7},
        "customdata": [row["href"] for row in dots],
        "hoverinfo": "text",
        "hovertext": [f"{label(row['group_id'], 80)}<br>{duration(row['seconds'])}" for row in dots],
        "cliponaxis": False,
    }
    daily = {
        "mode": "lines",
        "x": [instant(day[len(day) // 2]["start_time"]) for day in days],
        "y": medians_s,
        "line": {"color": INK, "width": 2},
        "hoverinfo": "skip",
    }
    lines = [
        {"type": "line", "yref": "paper", "y0": 0, "y1": 1, "line": {"color": _BAD, "width": 2}}
        | dict.fromkeys(("x0", "x1"), instant(time))
        for time, _ in marks
    ]
    texts = [
        {"x": instant(time), "text": label(text, 36), "yref": "paper", "y": 1 - 0.11 * place, "yanchor": "top"}
        | {"showarrow": False, "bgcolor": PANEL, "bordercolor": _BAD}
        for place, (time, text) in enumerate(marks[:_MOST_LABELLED])
    ]
    y_axis = duration_axis("Duration", max(*medians_s, *(row["seconds"] for row in dots)))
    # Groups that came only lately would otherwise be a thin stripe.
    x_axis = time_axis(max(axis.since, groups[0]["start_time"] - timedelta(hours=1)), axis.until)
    layout = {"shapes": not_covered(axis) + lines, "annotations": texts, "hovermode": "closest", "showlegend": False}
    return new_figure([each, daily] if len(days) >= _LEAST_DAYS else [each], 300, xaxis=x_axis, yaxis=y_axis, **layout)


def failures(rows: Mapping[str, dict[str, Any]]) -> Figure:
    """A bar for each job or host, by its name."""
    found = list(rows.values())

    def bars(name: str, values: list[float], colour: str, **more: Any) -> dict[str, Any]:
        marker = {"color": colour, "line": {"width": 0}}
        return {"type": "bar", "orientation": "h", "name": name, "x": values, "marker": marker, **more}

    if "suspect" in found[0]:
        expected = {"name": "expected", "mode": "markers", "x": [row["expected"] for row in found]}
        data = [
            bars("failed", [row["failed"] * (not row["suspect"]) for row in found], _PLAIN),
            bars("failed, on a suspect", [row["failed"] * row["suspect"] for row in found], _BAD),
            expected | {"marker": {"symbol": "line-ns", "size": 16, "line": {"color": INK, "width": 2.5}}},
        ]
    else:
        data = [
            bars("failed", [row["failed"] for row in found], _BAD),
            bars("flaky", [row["flaky"] for row in found], _FLAKY, width=0.4),
        ]
    places = list(range(len(found)))
    y_axis = {"tickvals": places, "ticktext": [label(name, 24) for name in rows], "range": [len(found) - 0.5, -0.5]}
    data = [trace | {"y": places, "hoverinfo": "x+name"} for trace in data if any(trace["x"])]
    x_axis = {"title": {"text": "Attempts"}, "fixedrange": True, "rangemode": "tozero", "tickformat": ",.1~f"}
    y_axis |= {"showgrid": False, "zeroline": False}
    return new_figure(data, 130 + 26 * len(found), xaxis=x_axis, yaxis=y_axis, barmode="overlay", hovermode="y")


def plan(rows: Rows) -> Figure:
    """The waits above, and what is paid below. The rows are those of `what-if`: recorded, replayed, the scenarios."""
    recorded, _, *others = rows
    scenarios = sorted((row for row in others if row["mean"] is not None), key=lambda row: row["max_slots"])
    sizes = [row["max_slots"] for row in scenarios]
    paid = "slot_hours" if recorded["cost"] is None else "cost"
    data: list[dict[str, Any]] = []
    for column, colour in zip(("p90", "mean"), _COLOURS, strict=False):
        lows, highs = ([row[f"{column}_{end}"] for row in scenarios] for end in ("low", "high"))
        shade = {"mode": "lines", "fill": "toself", "fillcolor": colour, "opacity": 0.25, "hoverinfo": "skip"}
        # With one size the shade has no width, and its outline shows the range.
        shade |= {"line": {"color": colour, "width": 1 if len(sizes) > 1 else 14}, "showlegend": False}
        texts = [
            f"{column} {duration(row[column])} ({duration(low)} to {duration(high)})"
            for row, low, high in zip(scenarios, lows, highs, strict=True)
        ]
        data.append(shade | {"name": f"range of {column}", "x": sizes + sizes[::-1], "y": lows + highs[::-1]})
        data.append(_curve(column, sizes, [row[column] for row in scenarios], texts, colour))
    amounts = [row[paid] for row in scenarios]
    title = paid.replace("_", "-")
    data.append(
        _curve(title, sizes, amounts, [f"{title} {for_people(one)}" for one in amounts], _PLAIN) | {"yaxis": "y2"}
    )
    for column, colour in (("p90", _COLOURS[0]), ("mean", _COLOURS[1]), (paid, _PLAIN)):
        marker = {"symbol": "diamond", "size": 11, "color": colour, "line": {"color": INK, "width": 1.5}}
        diamond = {"mode": "markers", "marker": marker, "legendgroup": "recorded"}
        text = f"recorded {column} {for_people(recorded[column], None if column == paid else 'seconds')}"
        point = _curve("recorded", [recorded["max_slots"]], [recorded[column]], [text], INK) | diamond
        data.append(point | {"yaxis": "y2" if column == paid else "y", "showlegend": column == paid})
    longest_s = max(max(trace["y"]) for trace in data if trace.get("yaxis") != "y2")
    return new_figure(
        data,
        460,
        xaxis={"title": {"text": "Size in slots"}, "anchor": "y2", "fixedrange": True, "tickformat": ",~r"},
        yaxis=duration_axis("Wait", longest_s) | {"domain": [0.34, 1]},
        yaxis2={"title": {"text": title.capitalize()}, "domain": [0, 0.26], "rangemode": "tozero", "nticks": 3},
        hovermode="x unified",
        hoversubplots="axis",
    )


def _curve(name: str, sizes: list[int], values: list[float], texts: list[str], colour: str) -> dict[str, Any]:
    trace = {"name": name, "mode": "lines+markers", "x": sizes, "y": values, "line": {"color": colour, "width": 2}}
    return trace | {"hovertext": texts, "hoverinfo": "text", "cliponaxis": False}
