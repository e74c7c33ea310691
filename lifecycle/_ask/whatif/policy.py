"""The ways in which a scheduler may serve its queue."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from .record import Jobs
from .steps import Floats, Mask

Fill = Literal["none", "any", "backfill", "backfill_exact"]
"""Which jobs may pass one that does not fit: none, any that fits, or those that will not delay it. That is judged by
their time limits, or in `backfill_exact` by their true run times."""

DAY_S = 86400
_FOR_EVER_S = 1e8


class Limit(NamedTuple):
    """The most that one owner may run at once."""

    owner: Literal["user", "account", "name", "group", "pool"]
    unit: Literal["slots", "jobs"]
    most: float
    only: tuple[tuple[float, float], ...] = ()
    """Owners that have a limit of their own, each with that."""

    def columns(self, jobs: Jobs) -> tuple[Floats, Floats, Floats]:
        """For each job: its owner, how much it counts, and its owner's limit."""
        owners = np.ones(len(jobs)) if self.owner == "pool" else getattr(jobs, self.owner)
        most = np.where(owners == 0, np.inf, self.most)
        for owner, own in self.only:
            most[owners == owner] = own
        return owners, jobs.slots if self.unit == "slots" else np.ones(len(jobs)), most


class Curfew(NamedTuple):
    """Hours of each day in which the largest or the longest jobs do not start."""

    measure: Literal["slots", "time_limit"]
    least: float
    from_s: float
    length_s: float

    def binds(self, jobs: Jobs) -> Mask:
        return np.asarray(jobs.started & jobs.timed & (getattr(jobs, self.measure) >= self.least))

    def left_s(self, now: float) -> float:
        """How long it still lasts. Not above 0 outside its hours."""
        return self.length_s - (now - self.from_s) % DAY_S


class FairShare(NamedTuple):
    owner: Literal["user", "account"]
    half_life_s: float


@dataclass(frozen=True)
class Policy:
    order: str = "arrival"
    """A key of ORDERS."""
    ageing_s: float = math.inf
    """After waiting this long, the last job in that order goes before a new one that is first in it."""
    fair_share: FairShare | None = None
    """It comes before that order."""
    fill: Fill = "backfill"
    limit: Limit | None = None
    curfew: Curfew | None = None
    unusable: float = 0
    """Slots that never take a job."""
    pauses: tuple[tuple[float, float], ...] = ()
    """From when until when no job starts, as in maintenance."""
    delay_s: float = 0
    """How long a job waits though there is room."""
    handover_s: float = 0
    """How long a slot stands empty between two jobs."""

    def handicaps_s(self, jobs: Jobs) -> Floats:
        """Jobs are served as if they had joined the queue this much later."""
        keys = ORDERS[self.order](jobs)
        if self.ageing_s == math.inf:
            return np.unique(keys, return_inverse=True)[1].astype(np.float64) * _FOR_EVER_S
        return self.ageing_s * np.searchsorted(np.sort(keys), keys) / len(keys)


def _usual_wait(jobs: Jobs, classes: Floats) -> Floats:
    """A class of jobs that usually waits less is taken to have priority."""
    places = np.unique(classes, return_inverse=True)[1]
    return (np.bincount(places, np.sqrt(jobs.wait)) / np.bincount(places))[places]


def _expected_run(jobs: Jobs) -> Floats:
    return np.where(jobs.time_limit > 0, jobs.time_limit, jobs.run)


# The lowest key goes first, and of equals the one that was queued first. Each name follows the words "served by".
ORDERS: dict[str, Callable[[Jobs], Floats]] = {
    "arrival": lambda jobs: np.zeros(len(jobs)),
    "submission": lambda jobs: jobs.created * (len(jobs.needs) > 0),
    "highest priority": lambda jobs: -jobs.priority,
    "lowest priority number": lambda jobs: jobs.priority,
    "largest size": lambda jobs: -jobs.slots,
    "smallest size": lambda jobs: jobs.slots,
    "shortest time": _expected_run,
    "longest time": lambda jobs: -_expected_run(jobs),
    "least work": lambda jobs: jobs.slots * _expected_run(jobs) * (np.ptp(jobs.slots) > 0),
    "latest arrival": lambda jobs: -jobs.ready,
    "rank of users": lambda jobs: _usual_wait(jobs, jobs.user),
    "rank of accounts": lambda jobs: _usual_wait(jobs, jobs.account),
    "rank of names": lambda jobs: _usual_wait(jobs, jobs.name),
}
