"""What is flaky, which host is bad, and what failures cost."""

from __future__ import annotations

from datetime import timedelta

from lifecycle._base.filters import NO_END
from lifecycle._base.message import Caveat
from lifecycle._base.table import Table
from lifecycle._base.text import count

from . import options, timing
from .explain import listing
from .model import Report, Request
from .suspects import Evidence, suspects

# So that a failure at the period's end is flaky too, if it is tried again the next morning.
_LOOK_AHEAD = timedelta(days=1)


def _prepare(request: Request) -> None:
    params = request.params
    params["by"] = params["by"] or ["name"]
    params["passes_until"] = min(params["until"] + _LOOK_AHEAD, NO_END)
    # A host is set against all the others, also where it alone is asked for.
    params["only_hosts"] = [] if "host" in params["by"] else params["host"]


def _finish(request: Request, table: Table) -> None:
    if "host" in request.params["by"]:
        _judge_hosts(request, table)
    else:
        table.columns = [column for column in table.columns if column not in ("expected", "suspect")]
    if len({row["system"] for row in table.rows}) > 1 and (carried := sum(row["_carried"] for row in table.rows)):
        text = "ran as a job of another system, which may count it too. Do not add the systems up."
        table.notes.append(f"{count(carried, 'failed attempt')} {text}")
    if request.params["outcome"] and table.rows:
        table.notes.append(Caveat("rate is among the attempts with the chosen outcomes alone."))
    if undecided := sum(row["_no_outcome"] for row in table.rows):
        table.notes.append(Caveat(f"Left out: {count(undecided, 'attempt')} that ended with no outcome."))
    if untimed := sum(row["_end_unknown"] for row in table.rows):
        table.notes.append(Caveat(f"{count(untimed, 'attempt')} failed at an unknown time, so lost_hours is too low."))
    table.rows = [row for row in table.rows if row["attempts"]]
    pools = {(row["system"], request.filters.pool) for row in table.rows}
    timing.note_period(request, pools, "The attempts that were seen in that time count, and may not be typical.")


def _judge_hosts(request: Request, table: Table) -> None:
    for row in table.rows:
        row["expected"] = row["expected"] if row["host"] else None
    for system in {row["system"] for row in table.rows}:
        rows = [row for row in table.rows if row["system"] == system and row["host"]]
        verdicts = suspects([Evidence(*(row[f"_{field}"] for field in Evidence._fields)) for row in rows])
        for row, verdict in zip(rows, verdicts, strict=True):
            row["suspect"] = verdict
    chosen = request.params["host"]
    table.rows = [row for row in table.rows if not chosen or row["host"] in chosen]
    table.rows.sort(key=lambda row: not row["suspect"])
    if named := list(dict.fromkeys(row["host"] for row in table.rows if row["suspect"])):
        table.notes.append(f"More jobs fail on these hosts than their mix of jobs explains: {listing(named)}.")
    if alone := [row["host"] for row in table.rows if row["host"] and row["_alone"] > row["attempts"] / 2]:
        table.notes.append(
            f"No other host ran most of the jobs of {listing(list(dict.fromkeys(alone)))}. "
            "Failures of such jobs count as expected, so a fault of the host may be missed."
        )


REPORT = Report(
    "failures",
    "What is flaky, which host is bad, and what does it cost?",
    "No attempt succeeded or failed",
    (options.by(options.ATTEMPT_COLUMNS, "In place of name, split by"), options.OUTCOME, options.HOST),
    {"rate": "share"},
    by_columns=options.ATTEMPT_COLUMNS,
    prepare=_prepare,
    finish=_finish,
)
