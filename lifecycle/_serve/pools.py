"""The pools at one instant: the reports `pending` and `capacity` side by side."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field

from lifecycle._base.table import Table

SLOT_STATES = ("busy", "idle", "booting", "stopping")
_A_WHILE_S = 1800


@dataclass
class PoolState:
    system: str
    pool: str
    pending: int = 0
    blocked: int = 0
    expired: int = 0
    oldest: float | None = None
    reported: float | None = None
    slots: dict[str, float] = field(default_factory=dict)
    """Empty where capacity is unknown."""
    max_slots: float | None = None

    @property
    def is_misreported(self) -> bool:
        """The queue's figure is a sample, so only a gap that is large and over half of the count stands out."""
        return self.reported is not None and abs(self.reported - self.pending) > max(
            20, max(self.reported, self.pending) / 2
        )

    @property
    def is_clogged(self) -> bool:
        """Jobs have waited for a while, and slots that are booting or stopping hold over half of the cap."""
        held = self.slots.get("booting", 0) + self.slots.get("stopping", 0)
        return bool(self.max_slots and held > self.max_slots / 2 and (self.oldest or 0) > _A_WHILE_S)


def pool_states(pending: Table, capacity: Table, others: Iterable[tuple[str, str]] = ()) -> list[PoolState]:
    """The most pending first. `others` are (system, pool) that belong in the list even with nothing in them."""
    keys = {*others, *((row["system"], row["pool"]) for row in pending.rows + capacity.rows)}
    pools = {key: PoolState(*key) for key in sorted(keys)}
    for row in pending.rows:
        pool = pools[row["system"], row["pool"]]
        pool.pending, pool.blocked, pool.expired = row["pending"], row["blocked"], row["expired"]
        pool.oldest, pool.reported = row["oldest"], row["reported"]
    for row in capacity.rows:
        pool = pools[row["system"], row["pool"]]
        pool.slots = {state: row[state] for state in SLOT_STATES if row[state] is not None}
        pool.max_slots = row["max_slots"]
    return sorted(pools.values(), key=lambda pool: -max(pool.pending, pool.reported or 0))
