"""Attempt numbers. Slurm keeps a requeued job's id, and tells its runs apart only by their Submit times."""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import dataclass

from lifecycle.events import Event
from lifecycle.fold import fold

from .. import Context
from .runs import Run

# With the default lifetime of a job's credential, this is how long Slurm holds a requeued job back.
_REQUEUE_DELAY_S = 121


@dataclass(slots=True)
class Known:
    """An attempt that has its number."""

    number: int
    submit: float | None
    first: float
    last_change: float
    end: float | None
    succeeded: bool = False

    def is_of(self, run: Run) -> bool:
        if self.submit is not None and run.submit is not None:
            return self.submit == run.submit
        if run.start is None:
            return False
        if self.submit is None:  # then `first` is when it got its nodes, or soon after
            return run.start <= self.first <= (run.end or math.inf) + 1
        return self.first <= run.start <= (self.end or math.inf)


def known_attempts(events: Iterable[Event]) -> list[Known]:
    """From the events that the store has of one job."""
    events = list(events)
    known = []
    for attempt in fold(events):
        # The fold may have set aside the event that holds the Submit time.
        waits = [e.time for e in events if e.attempt == attempt.attempt and e.state in ("blocked", "queued")]
        first = min([attempt.start_time, *waits]).timestamp()
        last_change = attempt.stages[-1].start_time.timestamp() if attempt.stages else first
        end = attempt.end_time.timestamp() if attempt.end_time else None
        succeeded = attempt.outcome == "success"
        known.append(Known(attempt.attempt, first if waits else None, first, last_change, end, succeeded))
    return known


def number(context: Context, run: Run, known: list[Known]) -> Known:
    """The run's attempt. A run that is not yet known joins `known`. Give a job's runs oldest first."""
    end = run.first if run.lost else run.end
    same = [attempt for attempt in known if attempt.is_of(run)]
    if same:
        found = min(same, key=lambda attempt: abs(attempt.first - run.first))
        found.end = found.end or end
        return found
    earlier = [attempt for attempt in known if attempt.first < run.first]
    after = max((attempt.number for attempt in earlier), default=0)
    chosen = max(after, _least_restarts(run)) + 1
    if chosen >= min((attempt.number for attempt in known if attempt.first >= run.first), default=math.inf):
        chosen = max(attempt.number for attempt in known) + 1
        context.remark(
            "came before a run of the same job that was imported earlier, and so has the higher attempt number. "
            "For numbers in order of time, `lifecycle forget` the system and import the file with --duplicates first",
            counting="run",
        )
    if any(attempt.succeeded or (attempt.end or 0) > run.first + 60 for attempt in earlier):
        context.remark(
            "has the id of a run that succeeded or that it overlaps, and counts as a further attempt. If it is from "
            "another cluster, or --tz has changed, `lifecycle forget` the system, and give each cluster a --system",
            counting="run",
        )
    known.append(Known(chosen, run.submit, run.first, run.first, end, run.state == "COMPLETED"))
    return known[-1]


def _least_restarts(run: Run) -> int:
    """Without --duplicates and without the column Restarts, only the delay after a requeue shows that there was one."""
    if run.restarts is not None:
        return run.restarts
    return int(run.reason == "BeginTime" and run.eligible == run.first + _REQUEUE_DELAY_S)
