"""An answer as Python values, as a data frame, and as a table in a notebook."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator, Sequence
from datetime import UTC, tzinfo
from html import escape
from typing import TYPE_CHECKING, Any

from lifecycle._base.message import Caveat
from lifecycle._base.table import Table, Unit
from lifecycle._base.text import in_zone, printable
from lifecycle._present.columns import Kind, to_arrow, typed_rows
from lifecycle._present.output import for_people, render

from .wording import in_python

if TYPE_CHECKING:
    import pandas
    import pyarrow

_MOST_SHOWN = 60


@dataclasses.dataclass(repr=False, kw_only=True)
class Noted:
    notes: list[str] = dataclasses.field(default_factory=list)
    """What a reader must know about the answer, the warnings first."""
    warnings: list[str] = dataclasses.field(default_factory=list)
    """Those of the notes that could change a decision."""

    def _add_notes(self, notes: Sequence[str]) -> None:
        warnings = [in_python(note) for note in notes if isinstance(note, Caveat)]
        self.warnings = [*warnings, *self.warnings]
        self.notes = [*warnings, *self.notes, *(in_python(note) for note in notes if not isinstance(note, Caveat))]

    def _labelled_notes(self) -> list[str]:
        return [printable(f"Warning: {note}" if note in self.warnings else note) for note in self.notes]


@dataclasses.dataclass(repr=False, kw_only=True)
class Answer(Noted):
    """Rows, and what must be known about them. Indexing it, or looping over it, reads `data`."""

    columns: list[str]
    rows: list[dict[str, Any]]
    """Durations are seconds, times are aware datetimes, and what is unknown is None."""
    units: dict[str, Unit]
    """`seconds` or `share` (from 0 to 1), for the columns that have a unit."""
    summary: str
    """The answer in one sentence, where the command opens with one."""
    data: Any
    """What the command prints with `--format json`, as Python values. For a report, that is `rows`."""
    _kinds: dict[str, Kind]
    _zone: tzinfo

    @classmethod
    def _of(cls, table: Table, summary: str = "", data: Any = None) -> Answer:
        zone = table.tz or UTC
        kinds, rows = typed_rows(table, zone)
        data = rows if data is None else data
        answer = cls(
            columns=list(kinds), rows=rows, units=table.units, summary=summary, data=data, _kinds=kinds, _zone=zone
        )
        answer._add_notes(table.notes)
        return answer

    def to_arrow(self) -> pyarrow.Table:
        """The rows. A column keeps its type where it has no values."""
        return to_arrow(self._kinds, self.rows, self._zone)

    def to_pandas(self) -> pandas.DataFrame:
        """The rows, with the notes in `attrs["notes"]`. Whole numbers with gaps stay whole, as Int64."""
        import pandas

        table = self.to_arrow()
        frame = table.to_pandas()
        for name, column in zip(self.columns, table.columns, strict=True):
            nullable = {"int64": "Int64", "uint64": "UInt64", "bool": "boolean"}.get(str(column.type))
            if nullable and column.null_count:
                frame[name] = pandas.array(column.to_pylist(), nullable)
            elif self._kinds[name][:1] in ((list,), (dict,)):
                frame[name] = pandas.Series([row[name] for row in self.rows], dtype=object)
        frame.attrs["notes"] = list(self.notes)
        return frame

    def __getitem__(self, key: Any) -> Any:
        return self.data[key]

    def __iter__(self) -> Iterator[Any]:
        yield from self.data

    def __len__(self) -> int:
        return len(self.data)

    def __repr__(self) -> str:
        table = Table(self.columns, self.rows[:_MOST_SHOWN], self.units, tz=self._zone)
        return "\n".join(filter(None, [self.summary, render(table, "markdown").rstrip(), *self._footnotes()]))

    def _repr_html_(self) -> str:
        def line(tag: str, texts: Sequence[str]) -> str:
            return "<tr>" + "".join(f"<{tag}>{escape(text)}</{tag}>" for text in texts) + "</tr>"

        with in_zone(self._zone):
            shown = self.rows[:_MOST_SHOWN]
            body = [line("td", [for_people(row[name], self.units.get(name)) for name in self.columns]) for row in shown]
        head = line("th", [printable(column) for column in self.columns])
        # Without these classes, a notebook takes the text between two dollar signs for a formula.
        return (
            '<div class="tex2jax_ignore mathjax_ignore">'
            + (f"<p>{escape(self.summary)}</p>" if self.summary else "")
            + f"<table><thead>{head}</thead><tbody>{''.join(body)}</tbody></table>"
            + "".join(f"<p><small>{escape(note)}</small></p>" for note in self._footnotes())
            + "</div>"
        )

    def _footnotes(self) -> list[str]:
        cut = [f"The first {_MOST_SHOWN} of {len(self.rows):,} rows."] if len(self.rows) > _MOST_SHOWN else []
        return cut + self._labelled_notes()
