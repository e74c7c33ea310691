"""What should have moved on, or gone, by now."""

from __future__ import annotations

from lifecycle._base.table import Table
from lifecycle._base.text import duration
from lifecycle._base.vocabulary import STAGES

from . import options, timing
from .model import Report, Request, seconds

_STAGES = tuple(stage for stage in STAGES if stage != "down")


def _finish_stuck(request: Request, table: Table) -> None:
    if not table.rows:
        stages = ", ".join(request.params["stage"]) or "any stage but blocked, running and suspended"
        table.notes.append(f"Stuck means more than {duration(request.params['longer_than_s'])} in {stages}.")
    _note_horizon(request, table)


def _note_horizon(request: Request, table: Table) -> None:
    timing.note_horizon(request, (row["system"] for row in table.rows))


STUCK = Report(
    "stuck",
    "What has been in one stage for too long?",
    "Nothing was stuck",
    (
        options.longer_than("The time in one stage that is too long"),
        options.names(
            "stage",
            "Look here, not in all but blocked, running, suspended; may be repeated",
            "STAGE",
            options.some_of(*_STAGES),
        ),
        options.kind(""),
        options.HOST,
    ),
    seconds("age"),
    prepare=timing.instant,
    finish=_finish_stuck,
)
ORPHANS = Report(
    "orphans",
    "Which resources have outlived their workers?",
    "No resource was an orphan",
    (options.longer_than("How long a resource may have no known worker"),),
    seconds("age"),
    kind="resource",
    reads_jobs=False,
    prepare=timing.instant,
    finish=_note_horizon,
)
