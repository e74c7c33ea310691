"""Attempt numbers. Slurm keeps a requeued job's id, and tells its runs apart only by their Submit times."""

from __future__ import annotations

import math

from .. import AttemptNumbers, Context, KnownAttempt
from .runs import ENDS, Run

# With the default lifetime of a job's credential, this is how long Slurm holds a requeued job back.
_REQUEUE_DELAY_S = 121


def number(context: Context, run: Run, numbers: AttemptNumbers) -> KnownAttempt:
    """The run's attempt, which is added if it is new. Give a job's runs oldest first."""
    end = run.first if run.lost else run.end
    if same := [attempt for attempt in numbers.known if _is_same(attempt, run)]:
        found = min(same, key=lambda attempt: abs(attempt.first_s - run.first))
        found.end_s = found.end_s or end
        return found
    earlier = [attempt for attempt in numbers.known if attempt.first_s < run.first]
    if any(attempt.outcome == "success" or (attempt.end_s or 0) > run.first + 60 for attempt in earlier):
        context.remark(
            "has the id of a run that succeeded or that it overlaps, and counts as a further attempt. If it is from "
            "another cluster, or --tz has changed, `lifecycle forget` the system, and give each cluster a --system",
            counting="run",
        )
    outcome = ENDS.get(run.state, ("", ""))[1] or ""
    return numbers.add(run.first, end, outcome, submitted_s=run.submit, least=_least_restarts(run) + 1)


def _is_same(attempt: KnownAttempt, run: Run) -> bool:
    if attempt.submitted_s is not None and run.submit is not None:
        return attempt.submitted_s == run.submit
    if run.start is None:
        return False
    if attempt.submitted_s is None:  # then it was first seen when it got its nodes, or soon after
        return run.start <= attempt.first_s <= (run.end or math.inf) + 1
    return attempt.first_s <= run.start <= (attempt.end_s or math.inf)


def _least_restarts(run: Run) -> int:
    """Without --duplicates and without the column Restarts, only the delay after a requeue shows that there was one."""
    if run.restarts is not None:
        return run.restarts
    return int(run.reason == "BeginTime" and run.eligible == run.first + _REQUEUE_DELAY_S)
