"""An attempt as a row of the table `_attempts`."""

from __future__ import annotations

from pydantic_core import to_json

from lifecycle.fold import _REVISION, Attempt

ATTEMPT_COLUMNS = (  # noqa: SIM905
    "system kind id attempt version name pool group_id host slots state outcome reason start_time end_time approximate "
    "flags deadline needs parent runs_as url attrs stage_names stage_steps stage_starts"
).split()


def attempt_row(attempt: Attempt, event_count: int) -> bytes:
    """The attempt as a JSON array, in the order of ATTEMPT_COLUMNS."""
    a, stages = attempt, attempt.stages
    return to_json((
        a.system, a.kind, a.id, a.attempt, _REVISION << 32 | event_count,
        a.name, a.pool, a.group_id, a.host, a.slots, a.state, a.outcome, a.reason,
        a.start_time, a.end_time, a.approximate, a.flags, a.deadline, a.needs, a.parent,
        a.runs_as, a.url, a.attrs,
        [stage.stage for stage in stages], [stage.step for stage in stages], [stage.start_time for stage in stages],
    ))  # fmt: skip
