"""What each owner has lately used in a replay. Fair share serves the one that has used least."""

from __future__ import annotations

import math


class Usage:
    def __init__(self, half_life_s: float) -> None:
        self._memory_s = half_life_s / math.log(2)
        self._owners: dict[float, tuple[float, float, float]] = {}
        """Each one's last change: its time, the usage then, and the slots that it has held since."""

    def of(self, owner: float, now: float) -> float:
        """The slots that it has held on average, with less weight on the past."""
        then, usage, slots = self._owners.get(owner, (now, 0.0, 0.0))
        return slots + (usage - slots) * math.exp((then - now) / self._memory_s)

    def add(self, owner: float, slots: float, now: float) -> None:
        held = self._owners[owner][2] if owner in self._owners else 0
        self._owners[owner] = now, self.of(owner, now), held + slots
