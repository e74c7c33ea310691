"""Which attempts a report or an export is about."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime, timezone, tzinfo
from typing import Any

# What the queries are given for a period with no start or no end.
NO_START = datetime(1970, 1, 1, tzinfo=UTC)
NO_END = datetime(2200, 1, 1, tzinfo=UTC)


@dataclass(frozen=True)
class Filters:
    """Empty text means any. A period holds `since` and not `until`."""

    system: str = ""
    pool: str = ""
    name: str = ""
    group_id: str = ""
    attrs: Mapping[str, str] = field(default_factory=dict)
    since: datetime | None = None
    until: datetime | None = None
    tz: tzinfo = UTC
    """Of the calendar, and of times that are shown to people."""

    @property
    def narrows_pools(self) -> bool:
        """Whether only a part of a pool's jobs or workers can match."""
        return bool(self.name or self.group_id or self.attrs)

    def params(self) -> dict[str, Any]:
        """The filters as the queries name them."""
        return {
            "system": self.system or "",
            "pool": self.pool or "",
            "name": self.name or "",
            "group_id": self.group_id or "",
            "attr_keys": list(self.attrs),
            "attr_values": list(self.attrs.values()),
            "since": self.since or NO_START,
            "until": self.until or NO_END,
            "tz": _zone_name(self.tz),
        }


def _zone_name(zone: tzinfo) -> str:
    """As ClickHouse knows it."""
    return f"Fixed/{zone}:00" if isinstance(zone, timezone) and zone != UTC else str(zone)
