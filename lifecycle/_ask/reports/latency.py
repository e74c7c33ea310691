"""Where the time goes, stage by stage."""

from __future__ import annotations

from typing import Any

from lifecycle._base.errors import UsageError
from lifecycle._base.message import Caveat, Message, Param, Question
from lifecycle._base.option import Option
from lifecycle._base.table import Table
from lifecycle._base.text import count, duration

from . import options, samples, timing
from .explain import SQL
from .model import Report, Request, seconds

_BY = (*options.ATTEMPT_COLUMNS, "step")
# What touches a smaller share of the attempts is a routine matter.
_NOTABLE = 0.1
# The stages that say how long an end takes, and so suffer from an approximate one.
_ENDING = ("finishing", "killing", "stopping")
_LEAST_FOR_OUTLIER = 10
_LEAST_OUTLIER_S = 60
_CENSORED = Option(
    "censored",
    "In the percentiles, count open and cancelled waits as at least that long (Kaplan-Meier)",
    default=False,
    parse=options.switch,
    flag=True,
)
_CENSORED_NOTE = (
    "The percentiles count what is open, and waits that were cancelled or timed out, as at least that long. "
    "One that the data does not reach is unknown. The other columns are as they would be without that."
)


def _prepare(request: Request) -> None:
    params = request.params
    samples.check(request)
    if params["censored"] and "step" in params["by"]:
        raise UsageError(Param("censored"), " and ", Param("by", "step"), " do not go together")
    if params["censored"] or samples.are_groups(request):
        request.file = "latency-samples"


def _finish(request: Request, table: Table) -> None:
    totals = [row for row in table.rows if row["stage"] == "total"]
    attempts = sum(row["count"] + row["open"] + row["_end_unknown"] + row["_lost"] for row in totals)

    def note(column: str, text: str, *advice: str | Param) -> None:
        if number := sum(row[column] for row in totals):
            kind = Caveat if number >= _NOTABLE * attempts else Message
            table.notes.append(kind(f"{count(number, samples.noun(request))} {text}", *advice))

    note("_no_start", "began unseen (no_start): the total is only what was seen.")
    note("_lost", "ended by close-lost: the last stage and the total are left out.")
    note("_end_unknown", "ended at a time that the records do not give: the last stage and the total are left out.")
    if not request.params["censored"]:
        text = "ended without starting, and the time up to then counts. To leave such out: "
        note("_never_started", text, Param("started"), ".")
    if rough := [
        stage for stage in _ENDING if any(row["stage"] == stage and row["_approximate"] for row in table.rows)
    ]:
        table.notes.append(f"Some ends are approximate, so the times in {' and '.join(rough)} are lower bounds.")
    if request.params["censored"]:
        table.notes += [_CENSORED_NOTE, *samples.hidden_waits(request)] if table.rows else []
    else:
        table.columns = [column for column in table.columns if column != "censored"]
        table.notes += _open_notes(request, table.rows)
    table.notes += samples.group_notes(request, sum(row.get("_never_ran", 0) for row in totals))
    timing.note_horizon(request, (system for row in totals for system in row["_open_in"]))
    table.rows = [row for row in table.rows if row["count"] or row["open"]]
    if not samples.are_groups(request):
        table.notes += _outlier(request, table.rows)


def _open_notes(request: Request, rows: list[dict[str, Any]]) -> list[str]:
    text = "Groups that are not over" if samples.are_groups(request) else "Attempts that are still in a stage"
    text += " count under open alone"
    if any(row["open"] and row["oldest_open"] > (row["max"] or 0) and row["count"] for row in rows):
        return [Caveat(f"{text}, so the other figures leave out the slowest. To count them: ", Param("censored"), ".")]
    return [f"{text}."] if any(row["open"] for row in rows) else []


def _is_skewed(row: dict[str, Any]) -> bool:
    """Whether one attempt makes up most of the sum, or a few lift the mean far above nearly all."""
    if row["count"] < _LEAST_FOR_OUTLIER or row["max"] < _LEAST_OUTLIER_S:
        return False
    is_lifted = row["p90"] is not None and row["mean"] > 10 * max(row["p90"], _LEAST_OUTLIER_S)
    return bool(is_lifted or row["max"] > row["mean"] * row["count"] / 2)


def _outlier(request: Request, rows: list[dict[str, Any]]) -> list[str]:
    skewed = sorted(filter(_is_skewed, rows), key=lambda row: (row["stage"] == "total", -row["max"]))[:20]
    if not skewed:
        return []
    stages, lengths_us = [row["stage"] for row in skewed], [round(row["max"] * 1e6) for row in skewed]
    notes: list[str] = []
    for found in request.query(SQL["longest"], stages=stages, lengths_us=lengths_us).rows:
        row = skewed[found["place"] - 1]
        text = (
            f"{found['id']} alone makes up {row['max'] / (row['mean'] * row['count']):.0%} of the time in a row for "
            f"{row['stage']}, with {duration(row['max'])}. Go by p50 and not the mean, and check its times: "
        )
        notes.append(Caveat(text, Question("show", found["id"], {"system": found["system"]}), "."))
    return notes


REPORT = Report(
    "latency",
    "Where does a job's time go?",
    "No attempt with a stage began",
    (samples.KIND, options.by(_BY), options.STARTED, _CENSORED, options.OUTCOME, options.HOST, options.STAGE),
    seconds("mean", "p50", "p90", "p99", "max", "mean_open", "oldest_open") | {"share": "share"},
    by_columns=_BY,
    prepare=_prepare,
    finish=_finish,
)
