"""Asking a report about both periods, and setting its rows side by side."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

from lifecycle._ask.coverage import Moment, Records
from lifecycle._ask.reports import run_report
from lifecycle._ask.reports.usage import by_pool_and_by_key
from lifecycle._base.filters import Filters
from lifecycle._base.message import Caveat
from lifecycle._base.table import Table, Unit

from .periods import WHOLE, Span

if TYPE_CHECKING:
    from lifecycle._store import Database

Row = dict[str, Any]

# The figures that are no sums. A sum is 0 where a covered period has no row, and is not compared with a part of one.
UNITS: dict[str, Unit] = {
    **dict.fromkeys(("utilisation", "share", "rate", "in_time"), "share"),
    **dict.fromkeys(("wait_p50", "wait_p90"), "seconds"),
}
# Each report says this, and a summary says it once, at its top.
_OF_COVERAGE = re.compile("The records of .* may lack jobs for ")


@dataclass
class Pair:
    """A report's rows for the period, and for the one before."""

    now: list[Row]
    before: list[Row]
    key: str = "system"
    """The column that tells a system's rows apart."""
    notes: list[str] = field(default_factory=list)

    def mapped(self, change: Callable[[list[Row]], list[Row]]) -> Pair:
        return replace(self, now=change(self.now), before=change(self.before))


@dataclass
class Comparing:
    store: Database
    filters: Filters
    moment: Moment
    systems: dict[str, Records]
    period: Span
    before: Span
    _said: set[str] = field(default_factory=set)

    def ask(self, report: str, span: Span, **options: Any) -> Table:
        return run_report(self.store, report, self._filters(span), moment=self.moment, **options)

    def ask_both(self, report: str, **options: Any) -> Pair:
        """For a report whose first columns are the system and one key."""
        return self.paired(*(self.ask(report, span, **options) for span in self._seen()))

    def ask_usage(self, key: str, price: float | None) -> tuple[list[Table], list[Table]]:
        """By pool, and by the key. Each is for `paired`."""
        found = [by_pool_and_by_key(self.store, self._filters(span), self.moment, key, price) for span in self._seen()]
        return [pools for pools, _ in found], [keyed for _, keyed in found]

    def _seen(self) -> list[Span]:
        return [self.period, self.before] if any(map(self.before.is_seen, self.systems.values())) else [self.period]

    def _filters(self, span: Span) -> Filters:
        return replace(self.filters, since=span.since, until=span.until)

    def paired(self, now: Table, before: Table | None = None) -> Pair:
        """It has the notes that no earlier pair had."""
        before = before or Table([], [])
        notes = self.new_notes(now)
        notes += [Caveat(f"{self.before.label}: ", note) for note in self.new_notes(before) if isinstance(note, Caveat)]
        return Pair(now.rows, before.rows, now.columns[1], notes)

    def new_notes(self, table: Table) -> list[str]:
        """Of an empty table only the warnings: its other notes say what was looked for."""
        notes = [note for note in table.notes if table.rows or isinstance(note, Caveat)]
        notes = [note for note in notes if note not in self._said and not _OF_COVERAGE.match(note)]
        self._said.update(notes)
        return notes

    def side_by_side(self, pair: Pair, figures: Sequence[str]) -> Table:
        """A row for each value of the key in either period. Each system's rows keep their order."""
        keys = list(dict.fromkeys(["system", pair.key]))
        now, before = ({tuple(row[key] for key in keys): row for row in rows} for rows in (pair.now, pair.before))
        rows = []
        for values in sorted(now | before, key=lambda values: values[0]):
            row = dict(zip(keys, values, strict=True))
            records, pool = self.systems[row["system"]], row.get("pool") or self.filters.pool
            whole = [span.covered(records, pool) >= WHOLE for span in (self.period, self.before)]
            for figure in figures:
                new, old = map(_figure, (now.get(values), before.get(values)), whole, [figure] * 2)
                change = _change(figure, new, old) if all(whole) or figure in UNITS else None
                row |= {figure: new, f"{figure}_before": old, f"{figure}_change": change}
            rows.append(row)
        units: dict[str, Unit] = {f"{figure}_change": "share" for figure in figures}
        units |= {name: UNITS[figure] for figure in figures if figure in UNITS for name in (figure, f"{figure}_before")}
        columns = [*keys, *(f"{figure}{end}" for figure in figures for end in ("", "_before", "_change"))]
        return Table(columns, rows, units, pair.notes, self.filters.tz)


def added_up(rows: Iterable[Row], keys: Sequence[str], figures: Sequence[str]) -> list[Row]:
    """A row for each value of the keys. A sum is unknown if all its parts are."""
    groups: dict[tuple[Any, ...], list[Row]] = {}
    for row in rows:
        groups.setdefault(tuple(row[key] for key in keys), []).append(row)
    sums = []
    for values, parts in groups.items():
        known = {figure: [row[figure] for row in parts if row.get(figure) is not None] for figure in figures}
        totals = {figure: round(sum(numbers), 9) if numbers else None for figure, numbers in known.items()}
        sums.append(dict(zip(keys, values, strict=True)) | totals)
    return sums


def _figure(row: Row | None, is_covered: bool, figure: str) -> float | None:
    if row is None:
        return 0 if is_covered and figure not in UNITS else None
    return row.get(figure)


def _change(figure: str, new: float | None, old: float | None) -> float | None:
    """Of a share, the difference. Of any other figure, that as a part of the old one."""
    if new is None or old is None:
        return None
    if UNITS.get(figure) == "share":
        return round(new - old, 6)
    return round(new / old - 1, 6) if old else None
