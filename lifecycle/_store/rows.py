"""An entity's attempts as rows of the table `_attempts_by_day`."""

from __future__ import annotations

from collections.abc import Collection
from datetime import datetime
from operator import attrgetter
from typing import Any

import msgspec

from lifecycle.events import RunsAs
from lifecycle.fold import _REVISION, Attempt, Stage, _Fact, _fold_facts

ATTEMPT_COLUMNS = (  # noqa: SIM905
    "system kind id attempt day version name pool group_id host slots state outcome reason start_time end_time "
    "approximate flags deadline needs parent runs_as url attrs stage_names stage_steps stage_starts earlier"
).split()
_NO_ATTEMPT = (None,) * len(ATTEMPT_COLUMNS[6:])
_encode = msgspec.json.Encoder(enc_hook=RunsAs.model_dump).encode
STAGE_COLUMNS = ("stage_names", "stage_steps", "stage_starts")
_AS_STORED = attrgetter("stage", "step", "start_time")
_REVISED_COLUMNS = ("state", "outcome", "reason", "start_time", "end_time", "approximate", "flags")

# Each earlier view costs one more fold. The oldest one kept also stands for the time before it.
MAX_EARLIER_VIEWS = 32


def attempt_rows(facts: Collection[_Fact]) -> list[bytes]:
    """Fold one entity's distinct events. Each row is a JSON array, in the order of ATTEMPT_COLUMNS."""
    version = _REVISION << 32 | len(facts)
    rows = []
    for a, revised_at, own, _ in _fold_facts(facts):
        earlier = _earlier_views(a, revised_at, own) if revised_at else ()
        day = (min(a.start_time, *(view["start_time"] for view in earlier)) if earlier else a.start_time).date()
        names, steps, starts = _as_arrays(a.stages)
        rows.append(_encode((
            a.system, a.kind, a.id, a.attempt, day, version, a.name, a.pool, a.group_id, a.host, a.slots,
            a.state, a.outcome, a.reason, a.start_time, a.end_time, a.approximate, a.flags,
            a.deadline, a.needs, a.parent, a.runs_as, a.url, a.attrs, names, steps, starts, earlier,
        )))  # fmt: skip
        # A fold of fewer events may have put the attempt on any other day on which it changed state.
        if own[0].time.date() != own[-1].time.date():
            for other in {fact.time.date() for fact in own if fact.state} - {day}:
                rows.append(_encode((a.system, a.kind, a.id, a.attempt, other, version, *_NO_ATTEMPT)))
    return rows


def _earlier_views(attempt: Attempt, revised_at: datetime, own: list[_Fact]) -> list[dict[str, Any]]:
    """What the fold gave before later events overruled or moved earlier ones. Answers about that time read these."""
    first = own[0].time
    views: list[dict[str, Any]] = []
    until = revised_at
    while until > first:
        ((then, since, _, _),) = _fold_facts(fact for fact in own if fact.time < until)
        if since is None or len(views) == MAX_EARLIER_VIEWS - 1:
            since = first
        kept = _common_stages(then.stages, attempt.stages)
        stages = dict(zip(STAGE_COLUMNS, _as_arrays(then.stages[kept:]), strict=True))
        revised = {name: getattr(then, name) for name in _REVISED_COLUMNS}
        views.append({"since": since, "until": until, **revised, "kept": kept, **stages})
        until = since
    return views[::-1]


def _common_stages(ours: list[Stage], theirs: list[Stage]) -> int:
    """A row holds no stage's end, so two that differ only in that are the same."""
    pairs = zip(map(_AS_STORED, ours), map(_AS_STORED, theirs), strict=False)
    differing = (place for place, (one, other) in enumerate(pairs) if one != other)
    return next(differing, min(len(ours), len(theirs)))


def _as_arrays(stages: list[Stage]) -> tuple[list[str], list[str], list[datetime]]:
    names, steps, starts = [], [], []
    for stage in stages:
        names.append(stage.stage)
        steps.append(stage.step)
        starts.append(stage.start_time)
    return names, steps, starts
