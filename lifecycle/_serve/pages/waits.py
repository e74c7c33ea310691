"""The answer of `why`, ready for a template."""

from __future__ import annotations

import dataclasses
from typing import Any

from lifecycle._ask.why import PoolWait, Wait
from lifecycle._present.why import cause_table, facts, sections, sentence

from .cells import grid


def why_for_page(wait: Wait) -> dict[str, Any]:
    # A pool's page states its period at the top.
    spoken = dataclasses.replace(wait, since=None, until=None) if isinstance(wait, PoolWait) else wait
    return {
        "sentence": sentence(spoken),
        "causes": wait.causes,
        "cause_grid": grid(cause_table(wait)),
        "facts": facts(wait),
        # The job's page has its stages already, and no --format.
        "sections": [
            (title.replace("; --format json has all", ""), grid(table, system=wait.system))
            for title, table in sections(wait)
            if title != "Stages"
        ],
    }
