"""What `why` answers with. The fields of an answer are those of its JSON object."""

from __future__ import annotations

from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from lifecycle._ask.eta import Eta
from lifecycle._base.message import Message


@dataclass(kw_only=True)
class Wait:
    """What both answers have."""

    system: str
    pool: str
    queued: float | None = 0.0
    """Seconds. None where the job was first seen when it had its host."""
    causes: dict[str, float] = field(default_factory=dict)
    """Seconds, largest first, of the causes that have any."""
    mean_slots: dict[str, float] = field(default_factory=dict)
    ahead: list[dict[str, Any]] = field(default_factory=list)
    """group_id, jobs and slots of what started in the pool meanwhile, most jobs first."""
    by: str = "group_id"
    """The key of `held_by`."""
    held_by: list[dict[str, Any]] = field(default_factory=list)
    """The key's value, jobs, slot_seconds, mean_slots and share of what held the pool's slots meanwhile, most first."""
    notes: list[dict[str, Any]] = field(default_factory=list)
    """time, note and reason of the pool's errors and changes meanwhile."""
    waiting: bool = False
    """The wait goes on, and was counted up to `until`."""
    until: datetime | None = None
    records_end: bool = False
    """`until` is where the system's records end, and nothing is known after it."""
    as_of: datetime | None = None
    """When the system was last heard of."""
    uncovered: list[dict[str, datetime]] = field(default_factory=list)
    """since and until of each period meanwhile for which the records do not have all of the pool's jobs."""
    shares_hosts: list[str] = field(default_factory=list)
    """The other pools that run on its hosts."""
    what_if: list[Message] = field(default_factory=list)
    """For each large cause that a change would cure, a sentence that ends in the question that tests it."""
    caveats: list[str] = field(default_factory=list)


@dataclass(kw_only=True)
class JobWait(Wait):
    id: str
    attempt: int
    name: str
    slots: int
    state: str
    approximate: bool
    """The attempt ended while it waited, and the time of that is only a lower bound."""
    expired: bool
    """It was still waiting at its deadline and has no end, so the wait was counted up to the deadline."""
    stages: list[dict[str, Any]]
    blocked: float
    reasons: list[str]
    """The scheduler's own, as its events `blocked` and `queued` gave them."""
    blocked_by: dict[str, Any] | None
    missing_needs: list[str]
    circular_needs: list[str]
    other_pools: dict[str, dict[str, float]] = field(default_factory=dict)
    """Where it waited for any of several pools: the causes in each of the others."""
    eta: Eta | None = None
    """Its forecast, while it is queued."""


@dataclass(kw_only=True)
class PoolWait(Wait):
    since: datetime | None
    jobs: int = 0
    """The attempts that spent any time queued in the period."""
    longest: list[dict[str, Any]] = field(default_factory=list)
    """id, attempt, name, group_id, state and `waited` of those that waited longest, in the period or outside it."""
