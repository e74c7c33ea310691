"""What a report is, and what it is asked."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from datetime import datetime
from typing import TYPE_CHECKING, Any

from lifecycle._ask.coverage import Moment, Records, bind, microseconds, systems
from lifecycle._base.filters import NO_END, NO_START, Filters
from lifecycle._base.option import Option
from lifecycle._base.table import Table, Unit

if TYPE_CHECKING:
    from lifecycle._store import Database

# A server takes far longer queries than parameters, so these go into the text.
_LONG_ARRAY = re.compile(r"\{(edges_us|spans):(Array\(\w+\))\}")
# A key's line in the view `_keyed`. One that is not asked for adds nothing, yet slows each row.
_KEY = re.compile(r"^ *if\(has\((?:\[\]|\{by:Array\(String\)\}), '(\w+)'\), .*, \[\]\),\n", re.MULTILINE)


@dataclass
class Request:
    """One run of a report. `params` holds the filters and the options, and is bound to the query in `file`."""

    store: Database
    filters: Filters
    moment: Moment
    file: str
    params: dict[str, Any]
    kind: str
    """The kind of entity that is looked for, or empty for any."""
    notes: list[str] = field(default_factory=list)
    instant: bool = False
    """Whether the answer is about the moment alone, and not about a period."""
    looks_back_to: datetime | None = None
    """When what the answer shows began, where that is not its period's start."""
    edges: list[datetime] = field(default_factory=lambda: [NO_START, NO_END])
    """The start of each bucket, and the end of the last. Without `every`, all time is one bucket."""

    @property
    def edges_us(self) -> list[int]:
        return [microseconds(edge) for edge in self.edges]

    @property
    def narrowed(self) -> bool:
        """Whether only a part of a pool's jobs can match."""
        return self.filters.narrows_pools or bool(self.params.get("host") or self.params.get("outcome"))

    @property
    def records(self) -> dict[str, Records]:
        """How far each selected system is known."""
        known = systems(self.store, self.moment)
        return {name: records for name, records in known.items() if self.params["system"] in ("", name)}

    def query(self, sql: str, **params: Any) -> Table:
        """One of the package's queries, as of the moment."""
        sql, params = bind(self.store, self.moment, sql, self.params | params)
        sql = _KEY.sub(lambda line: line[0] if line[1] in params.get("by", ()) else "", sql)
        arrays = params | {"edges_us": self.edges_us}
        sql = _LONG_ARRAY.sub(lambda array: f"CAST('{arrays[array[1]]}' AS {array[2]})", sql)
        return self.store.query(sql, params)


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
    """Where one is `multiple`, its `parse` gives a list, and the lists are joined."""
    units: Mapping[str, Unit] = field(default_factory=dict)
    kind: str = "job"
    reads_jobs: bool = True
    """Whether an event of a job that could not be used may be missed in it."""
    hidden: tuple[str, ...] = ()
    """Keys that each row keeps for the pages, though they are no columns."""
    by_columns: tuple[str, ...] = ()
    prepare: Callable[[Request], None] = lambda request: None
    fetch: Callable[[Request, str], Table] = Request.query
    """Runs the query, whose text it is given."""
    finish: Callable[[Request, Table], None] = lambda request, table: None


def keyword(option: Option) -> str:
    """The option's name in `run_report` and in the query. A duration's carries its unit: `longer_than_s`."""
    return f"{option.key}_s" if option.metavar == "DURATION" else option.key


def seconds(*columns: str) -> dict[str, Unit]:
    return dict.fromkeys(columns, "seconds")
