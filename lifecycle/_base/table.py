"""An answer with columns and rows, before it is given a format."""

from __future__ import annotations

from dataclasses import dataclass, field
from datetime import tzinfo
from typing import Any, Literal

# seconds: shown as `37m 12s`. share: from 0 to 1, shown as a percentage with a bar.
Unit = Literal["seconds", "share"]


@dataclass
class Table:
    """`notes` say what a reader must know about the rows. Each is plain text, a Message or a Caveat."""

    columns: list[str]
    rows: list[dict[str, Any]]
    units: dict[str, Unit] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    tz: tzinfo | None = None
    """The zone in which people are shown its times, where it has one of its own. The rows hold them in UTC."""
    types: dict[str, str] = field(default_factory=dict, compare=False, repr=False)
    """ClickHouse's type of each column that came from it."""
