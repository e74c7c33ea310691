"""How long killed jobs take to go, and whether a retry ran into them."""

from __future__ import annotations

from lifecycle._base.table import Table
from lifecycle._base.text import count

from . import options, timing
from .explain import listing
from .model import Report, Request, seconds


def _finish(request: Request, table: Table) -> None:
    if there := sum(row["still_there"] is not None for row in table.rows):
        table.notes.append(f"Not gone yet: {count(there, 'attempt')}. still_there and overlap are the times so far.")
    open_in = (
        row["_carrier_system" if row["declared"] else "system"] for row in table.rows if row["still_there"] is not None
    )
    timing.note_horizon(request, open_in)
    if unknown := [row["_carrier_system"] for row in table.rows if row["gone"] is None and row["still_there"] is None]:
        table.notes.append(
            f"For {count(len(unknown), 'attempt')} the store does not have the job that it runs as, so gone is "
            f"unknown. Import or watch {listing(sorted(set(unknown)))}."
        )
    if any(row["approximate"] for row in table.rows):
        table.notes.append("Where approximate, the job went then or later: gone, lag and overlap are lower bounds.")


REPORT = Report(
    "kills",
    "Are killed jobs really gone, and did a retry run into one?",
    "No job was killed",
    (options.OUTCOME, options.HOST),
    seconds("lag", "overlap", "still_there"),
    finish=_finish,
)
