"""The answer of `why`, ready for a template."""

from __future__ import annotations

import dataclasses
from datetime import datetime
from typing import Any

from lifecycle._ask.why import JobWait, PoolWait, Wait
from lifecycle._present import eta
from lifecycle._present.why import LONGEST, STAGES, cause_table, facts, sections, sentence

from .cells import grid


def why_for_page(wait: Wait, at: datetime | None) -> dict[str, Any]:
    # A pool's page states its period at the top.
    spoken = (
        dataclasses.replace(wait, since=None, until=None, records_end=False) if isinstance(wait, PoolWait) else wait
    )
    forecast = wait.eta if isinstance(wait, JobWait) else None
    if isinstance(wait, JobWait):  # Its forecast has a panel of its own.
        wait = dataclasses.replace(wait, eta=None)
    return {
        "forecast": forecast
        and {"sentence": eta.sentence(forecast), "notes": [*forecast.caveats, *eta.facts(forecast)]},
        "sentence": sentence(spoken),
        "causes": wait.causes,
        "cause_grid": grid(cause_table(wait)),
        "notes": [*wait.caveats, *facts(wait)],
        "sections": [
            (title, grid(table, system=wait.system, at=at))
            for title, table in sections(wait)
            # These have their own places on the pages.
            if not title.startswith((STAGES, LONGEST))
        ],
    }
