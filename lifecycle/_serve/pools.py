"""The pools at one instant: the reports `pending` and `capacity` side by side."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field

from lifecycle._base.table import Table

SLOT_STATES = ("busy", "idle", "booting", "stopping")


@dataclass
class PoolState:
    system: str
    pool: str
    pending: int = 0
    shared: int = 0
    """Those of `pending` that also count in another pool."""
    blocked: int = 0
    expired: int = 0
    oldest: float | None = None
    reported: float | None = None
    slots: dict[str, float] = field(default_factory=dict)
    """A state is absent where its slots are unknown."""
    max_slots: float | None = None

    @property
    def has_size(self) -> bool:
        return self.max_slots is not None or "booting" in self.slots


def pool_states(pending: Table, capacity: Table, others: Iterable[tuple[str, str]] = ()) -> list[PoolState]:
    """The most pending first, then the oldest wait. `others` are (system, pool) that are listed even if empty."""
    keys = {*others, *((row["system"], row["pool"]) for row in pending.rows + capacity.rows)}
    pools = {key: PoolState(*key) for key in sorted(keys)}
    for row in pending.rows:
        for figure in ("pending", "shared", "blocked", "expired", "oldest", "reported"):
            setattr(pools[row["system"], row["pool"]], figure, row[figure])
    for row in capacity.rows:
        pool = pools[row["system"], row["pool"]]
        pool.slots = {state: row[state] for state in SLOT_STATES if row[state] is not None}
        pool.max_slots = row["max_slots"]
    return sorted(pools.values(), key=lambda pool: (-max(pool.pending, pool.reported or 0), -(pool.oldest or 0)))
