"""The reports that need little beyond their SQL."""

from __future__ import annotations

from lifecycle._base.message import Message, Param, Question
from lifecycle._base.option import Option
from lifecycle._base.table import Table
from lifecycle._base.vocabulary import FLAGS, STAGES

from . import options
from .model import Report, Request, seconds

_LOOP_COLUMNS = ("system", "name", "pool", "host", "outcome", *options.CALENDAR_KEYS)
_ERROR_COLUMNS = ("system", "pool", "source", *options.CALENDAR_KEYS)


def _prepare_slowest(request: Request) -> None:
    params = request.params
    if params["stage"] == "total" and params.get("sort") in STAGES:
        params["stage"] = params["sort"]
    elif params.get("sort") not in (None, params["stage"]):
        text = f" orders only the {params['limit']:,} that took longest in {params['stage']}."
        request.notes.append(Message(Param("sort"), text))


def _finish_slowest(request: Request, table: Table) -> None:
    stages = [stage for stage in STAGES if any(stage in row["stages"] for row in table.rows)]
    place = table.columns.index("stages")
    table.columns[place : place + 1] = stages
    for row in table.rows:
        row.update({stage: row["stages"].get(stage) for stage in stages})
    table.notes.append(
        Message(
            "Only attempts that have left the stage are ranked. For any still in it: ", Question("report", "stuck"), "."
        )
    )


def _finish_loops(request: Request, table: Table) -> None:
    if any(row["fit"] is not None and row["fit"] < 0.5 for row in table.rows):
        table.notes.append("Where fit is under 0.5, the number of workers explains little, and per_worker is weak.")


def _finish_quality(request: Request, table: Table) -> None:
    found = {row["problem"] for row in table.rows if row["type"] == "flag"}
    table.notes += [f"{flag}: {meaning}." for flag, meaning in FLAGS.items() if flag in found]
    if request.filters.pool or request.filters.narrows_pools:
        table.notes.append("Rejects have no pool, name, group or attrs, so these filters leave them out.")


SLOWEST = Report(
    "slowest",
    "Which attempts took longest?",
    "No attempt that has left the stage began",
    (
        Option("stage", "Rank by this stage, not the total", "STAGE", "total", options.one_of(*STAGES, "total")),
        Option("limit", "How many; by default 20", "N", 20, options.positive_int),
        options.kind("job"),
        options.STARTED,
        options.OUTCOME,
        options.HOST,
    ),
    seconds("total", *STAGES),
    prepare=_prepare_slowest,
    finish=_finish_slowest,
)
LOOPS = Report(
    "loops",
    "How long do control loops take, and how much does each worker add?",
    "No loop made a pass",
    (options.by(_LOOP_COLUMNS), options.HOST),
    seconds("mean", "p50", "p90", "max", "gap_p50", "gap_max", "per_worker"),
    kind="loop",
    by_columns=_LOOP_COLUMNS,
    finish=_finish_loops,
)
ERRORS = Report(
    "errors",
    "What goes wrong when pools ask for workers?",
    "No pool noted an error",
    (options.by(_ERROR_COLUMNS),),
    kind="",
    reads_jobs=False,
    by_columns=_ERROR_COLUMNS,
)
QUALITY = Report(
    "quality",
    "Can the events be trusted?",
    "No attempt has a flag, and nothing was rejected",
    kind="",
    finish=_finish_quality,
)
