"""What may be changed."""

from __future__ import annotations

from typing import NamedTuple

from lifecycle._base.text import duration


class Scenario(NamedTuple):
    """None stands for as recorded."""

    max_slots: int | None = None
    boot_time_s: float | None = None
    warm: int | None = None
    spare: int | None = None
    load: float | None = None

    @property
    def changes_workers(self) -> bool:
        return (self.boot_time_s, self.warm, self.spare) != (None, None, None)

    def __str__(self) -> str:
        words = (
            self.max_slots is not None and f"{self.max_slots} slot{'s' * (self.max_slots != 1)}",
            self.boot_time_s is not None and f"boot time {duration(self.boot_time_s)}",
            self.warm is not None and f"{self.warm} warm",
            self.spare is not None and f"{self.spare} spare",
            self.load is not None and f"{self.load:g}x load",
        )
        return ", ".join(word for word in words if word)


class Target(NamedTuple):
    figure: str
    """`mean` or `p90`, of the wait."""
    seconds: float

    def __str__(self) -> str:
        return f"a {self.figure} wait of {duration(self.seconds)}"
