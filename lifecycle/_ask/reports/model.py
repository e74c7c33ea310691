"""What a report is, and what it is asked."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any

from lifecycle._base.table import Table, Unit

if TYPE_CHECKING:
    from lifecycle._store import Store

# What the queries are given for a period with no start or no end.
NO_START = datetime(1970, 1, 1, tzinfo=UTC)
NO_END = datetime(2200, 1, 1, tzinfo=UTC)


@dataclass(frozen=True)
class Filters:
    """What every report takes. Empty text means any. A period holds `since` and not `until`."""

    system: str = ""
    pool: str = ""
    name: str = ""
    group_id: str = ""
    attrs: Mapping[str, str] = field(default_factory=dict)
    since: datetime | None = None
    until: datetime | None = None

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
        }


@dataclass(frozen=True)
class Option:
    """One of a report's own options. `name` is the keyword of `run_report`, and the query's parameter.

    `parse` reads the value from text, and raises ValueError. With `multiple` it gives a list, and the lists of
    repeated options are joined. An option with no `metavar` is a switch.
    """

    name: str
    metavar: str | None
    help: str
    parse: Callable[[str], Any]
    default: Any = None
    multiple: bool = False

    @property
    def key(self) -> str:
        """Its name in a URL: `longer_than` for `longer_than_s`."""
        return self.name.removesuffix("_s")

    @property
    def flag(self) -> str:
        return "--" + self.key.replace("_", "-")


@dataclass
class Request:
    """One run of a report. `params` holds the filters, the options and `now`, and is bound to the query in `file`."""

    store: Store
    filters: Filters
    now: datetime
    file: str
    params: dict[str, Any]
    kind: str
    """The kind of entity that is looked for, or empty for any."""
    notes: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Report:
    """A query in `queries/NAME.sql`, and the little that SQL cannot do.

    `prepare` may check and change the request before the query runs, and `finish` may change its table in place.
    Columns whose names start with an underscore are for `finish` alone. The column `by` becomes one for each key.
    """

    name: str
    question: str
    nothing: str = "Nothing found"
    """How an empty answer begins."""
    options: tuple[Option, ...] = ()
    units: Mapping[str, Unit] = field(default_factory=dict)
    kind: str = "job"
    by_columns: tuple[str, ...] = ()
    prepare: Callable[[Request], None] = lambda request: None
    finish: Callable[[Request, Table], None] = lambda request, table: None


def seconds(*columns: str) -> dict[str, Unit]:
    return dict.fromkeys(columns, "seconds")
