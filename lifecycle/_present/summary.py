"""A summary as JSON, as Markdown, and as one page that needs nothing else."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from datetime import datetime
from importlib import resources
from itertools import pairwise
from typing import Any, Literal, NamedTuple

from lifecycle._ask.summary import Section, Summary
from lifecycle._ask.summary.periods import Span
from lifecycle._base.message import Caveat
from lifecycle._base.table import Table, Unit
from lifecycle._base.text import count, current_zone, in_zone, printable

from .output import escape_markdown, for_people, render, to_json
from .wording import with_flags

FORMATS = ("markdown", "html", "json")

_HEADINGS = {
    "slot_hours": "Slot-hours",
    "gpu_hours": "GPU-hours",
    "rate": "Failure rate",
    "seconds": "Length",
    "hours_per_day": "Hours a day",
    "p50_before": "p50 before",
    "p50_after": "p50 after",
}
_CHARTS = {"slot_hours": "Slot-hours", "wait_p90": "Wait p90"}
# These follow another section, and go without saying where they are empty.
_DETAILS = ("backlogs", "errors")


class Cell(NamedTuple):
    text: str
    was: str = ""


class Grid(NamedTuple):
    headings: list[str]
    numeric: list[bool]
    rows: list[list[Cell]]


class Chart(NamedTuple):
    title: str
    ends: tuple[str, str]
    bars: list[tuple[float, float, str]]
    """Each one's place from 0 to 1, its height from 0 to 1, and its figure in words."""
    width: float


def as_text(summary: Summary, format_: str) -> str:
    with in_zone(summary.filters.tz):
        if format_ == "json":
            return to_json(as_json(summary)) + "\n"
        return _as_html(summary) if format_ == "html" else "\n".join(_markdown_blocks(summary))


def as_json(summary: Summary, spell: Callable[[str], str] = with_flags) -> dict[str, Any]:
    sections = {
        key: {"rows": section.table.rows, "notes": [spell(note) for note in section.table.notes]}
        for key, section in summary.sections.items()
    }
    period, before = ({"since": span.since, "until": span.until} for span in (summary.period, summary.before))
    notes = [spell(note) for note in summary.notes]
    return {"summary": sentence(summary), **period, "before": before, "notes": notes, "sections": sections}


def sentence(summary: Summary) -> str:
    """One for each system."""
    sentences = []
    for row in (row for row in _totals(summary) if row["jobs"]):
        text = f"{count(row['jobs'], 'job')} of {row['system']} used {_figure(row['slot_hours'])} slot-hours"
        text += f" {_during(summary.period)}"
        if (change := row["slot_hours_change"]) is not None:
            how = f"{abs(change):.0%} {'more' if change > 0 else 'fewer'} than" if abs(change) >= 0.005 else "as"
            text += f", {how} {_during(summary.before)}"
        sentences.append(f"{text}.")
    return printable(" ".join(sentences)) or f"No job is on record as running {_during(summary.period)}."


def _during(span: Span) -> str:
    return f"{'from' if ' to ' in span.label else 'in'} {span.label}"


def _totals(summary: Summary) -> list[dict[str, Any]]:
    return summary.sections["totals"].table.rows if summary.sections else []


def _title(summary: Summary) -> str:
    filters = summary.filters
    named = {"system": filters.system, "pool": filters.pool, "name": filters.name, "group": filters.group_id}
    chosen = ", ".join(f"{key} {value}" for key, value in [*named.items(), *filters.attrs.items()] if value)
    return printable(f"Summary of {summary.period.label}" + (f": {chosen}" if chosen else ""))


def _legend(summary: Summary) -> str:
    was = (
        f'"Was" is {summary.before.label}. ' if any(row["jobs_before"] is not None for row in _totals(summary)) else ""
    )
    return f"{was}Times are in {summary.filters.tz}. A dash is unknown."


def _figure(value: Any, unit: Unit | Literal["money"] | None = None) -> str:
    if isinstance(value, datetime):
        return f"{value.astimezone(current_zone()):%Y-%m-%d %H:%M}"
    if unit == "money":
        return "-" if value is None else f"{value:,.2f}"
    if unit is None and isinstance(value, int | float) and abs(value) >= 100:
        return f"{value:,.0f}"
    return for_people(value, unit) or "(none)"


def _cell(table: Table, row: dict[str, Any], column: str) -> Cell:
    unit: Unit | Literal["money"] | None = "money" if column == "cost" else table.units.get(column)
    if f"{column}_change" not in row:
        is_rest = row[column] is None and any(name.endswith("_change") for name in row)
        return Cell("(all others)" if is_rest else _figure(row[column], unit))
    old, change = row[f"{column}_before"], row[f"{column}_change"]
    was = "" if old is None else f"was {_figure(old, unit)}"
    if change and unit == "share" and round(change, 3):
        was += f", {change * 100:+.1f} pts"
    elif change and round(change, 2):
        was += f", {change:+,.0%}"
    return Cell(_figure(row[column], unit), was)


def _grid(summary: Summary, table: Table) -> Grid:
    """Without the columns that say nothing: the system where there is one, and those with no value."""
    several = len({row["system"] for section in summary.sections.values() for row in section.table.rows}) > 1
    beside = {f"{column}{end}" for column in table.columns for end in ("_before", "_change")}
    columns = [
        column
        for column in table.columns
        if column not in beside
        and (several or column != "system")
        and any(row[column] not in (None, "") or row.get(f"{column}_before") is not None for row in table.rows)
    ]
    return Grid(
        [_HEADINGS.get(column) or printable(column).replace("_", " ").capitalize() for column in columns],
        [not any(isinstance(row[column], str | datetime) for row in table.rows) for column in columns],
        [[_cell(table, row, column) for column in columns] for row in table.rows],
    )


def _notes(notes: list[str]) -> list[tuple[bool, str]]:
    """Each with whether it is a warning. Those come first."""
    spelled = [(isinstance(note, Caveat), printable(with_flags(note))) for note in notes]
    return sorted(spelled, key=lambda note: not note[0])


def _shown(summary: Summary) -> Iterator[tuple[str, Section]]:
    for key, section in summary.sections.items():
        if key != "over_time" and (section.table.rows or key not in _DETAILS):
            yield key, section


def _markdown_blocks(summary: Summary) -> Iterator[str]:
    def notes(notes: list[str]) -> Iterator[str]:
        return (f"{'**Warning:** ' * is_warning}{escape_markdown(text)}\n" for is_warning, text in _notes(notes))

    yield f"# {escape_markdown(_title(summary))}\n"
    yield f"{escape_markdown(sentence(summary))}\n"
    yield from notes([*summary.notes, _legend(summary)])
    for key, section in _shown(summary):
        yield f"{'###' if key in _DETAILS else '##'} {section.title}\n"
        yield from notes([section.meaning] if section.meaning else [])
        grid = _grid(summary, section.table)
        texts = ([f"{cell.text} ({cell.was})" if cell.was else cell.text for cell in row] for row in grid.rows)
        rows = [dict(zip(grid.headings, row, strict=True)) for row in texts]
        yield render(Table(grid.headings, rows), "markdown") if rows else "None is on record.\n"
        yield from notes(section.table.notes)


def _charts(summary: Summary, column: str) -> Iterator[Chart]:
    """One for each system, on the period's axis, so that time without records stays empty."""
    section, period = summary.sections["over_time"], summary.period
    table, unit = section.table, section.table.units.get(column)
    systems = list(dict.fromkeys(row["system"] for row in table.rows))
    for system in systems:
        rows = [row for row in table.rows if row["system"] == system and row[column] is not None]
        if len(rows) < 2 or not (highest := max(row[column] for row in rows)):
            continue
        start = min(period.since, rows[0]["time"])
        places = [(row["time"] - start) / (period.until - start) for row in rows]
        bars = [
            (place, row[column] / highest, f"{_figure(row['time'])}: {_figure(row[column], unit)}")
            for place, row in zip(places, rows, strict=True)
        ]
        of = f" of {printable(system)}" if systems[1:] else ""
        title = f"{_CHARTS[column]}{of} {section.title.lower()}; the highest is {_figure(highest, unit)}"
        width = min(later - earlier for earlier, later in pairwise(places))
        yield Chart(title, (_figure(start), _figure(period.until)), bars, width)


def _as_html(summary: Summary) -> str:
    import jinja2

    source = resources.files(__package__).joinpath("summary.html").read_text(encoding="utf-8")
    template = jinja2.Environment(autoescape=True, trim_blocks=True, undefined=jinja2.StrictUndefined).from_string(
        source
    )
    charted = {"load": "slot_hours", "waits": "wait_p90"}
    sections = [
        {
            "key": key,
            "level": 3 if key in _DETAILS else 2,
            "title": section.title,
            "meaning": section.meaning,
            "grid": _grid(summary, section.table),
            "charts": list(_charts(summary, charted[key])) if key in charted else [],
            "notes": _notes(section.table.notes),
        }
        for key, section in _shown(summary)
    ]
    return template.render(
        title=_title(summary),
        sentence=sentence(summary),
        notes=_notes([*summary.notes, _legend(summary)]),
        sections=sections,
    )
