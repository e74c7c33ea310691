"""Which column of a table holds what, by its name and its first cells."""

from __future__ import annotations

import re
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from itertools import islice

from .. import ENDS, STATES, Context, Refused, Source, column_key
from . import columns

_SAMPLE_ROWS = 200
EMPTY = frozenset({"", "-", "null", "(null)", "n/a", "#n/a", "nan", "<na>", "\\n"})
_FLAGS = {"true", "false", "yes", "no", "0", "1"}

Keys = tuple[str, ...]
"""One column's `column_key`, or several whose cells are joined."""


class Sample:
    """A table's first rows."""

    def __init__(self, source: Source, header: list[str], delimiter: str | None) -> None:
        start = Source("sample", data=source.head.encode(errors="replace"))
        self.rows: list[dict[str, str]] = []
        with suppress(Refused):
            self.rows += (row.value for row in islice(start.rows(header, delimiter=delimiter), _SAMPLE_ROWS))
        self.bad_lines = len(start.rejects)
        self._reader = Context("sample", tz="UTC", date_order="dmy"), Context("sample", tz="UTC", date_order="mdy")

    def cells(self, key: str) -> list[str]:
        return [row[key] for row in self.rows if row.get(key)]

    def time(self, cell: str) -> datetime | None:
        for reader in self._reader:
            with suppress(ValueError):
                return reader.time(cell)
        return None

    def has_times(self, key: str) -> bool:
        return any(map(self.time, self.cells(key)[:20]))

    def has_lengths(self, key: str) -> bool:
        return not self.has_times(key) and any(re.match(r"(PT?)?\d", cell) for cell in self.cells(key))

    def has_flags(self, key: str) -> bool:
        return (found := {cell.lower() for cell in self.cells(key)}) <= _FLAGS and bool(found - {"0"})

    def has_only(self, key: str, pattern: str) -> bool:
        cells = [cell for cell in self.cells(key) if cell.lower() not in EMPTY]
        return bool(cells) and all(re.fullmatch(pattern, cell) for cell in cells)

    def with_day(self, key: str, keys: list[str]) -> Keys:
        """A spreadsheet may have the day in one column and the time of day in another. The likeliest day is first."""
        if not any(re.fullmatch(r"\d\d?:\d\d(:[\d.]+)?( ?[AaPp][Mm])?", cell) for cell in self.cells(key)):
            return (key,)
        days = [day for day in keys if re.search("date|^day$", day) and ":" not in "".join(self.cells(day))]
        return (*days[:1], key)


@dataclass(frozen=True)
class Layout:
    header: list[str]
    fields: dict[str, Keys]
    times: dict[str, Keys]
    """By state, in the states' order. Only a wide table has any."""
    attrs: dict[str, str]
    run: Keys
    sample: Sample

    @property
    def wide(self) -> bool:
        return bool(self.times)

    @property
    def unused(self) -> list[str]:
        used = {*self.attrs.values(), *self.run}.union(*self.fields.values(), *self.times.values())
        return [name for name in self.header if column_key(name) not in used]

    @property
    def counts_from_zero(self) -> bool:
        """Airflow's `try_number` is 0 for a task that has not been tried."""
        (key, *_) = self.fields.get("attempt", ("",))
        return key != "trynumber" and bool({"0", "0.0"} & set(self.sample.cells(key)))

    def name(self, keys: Keys) -> str:
        return "+".join(next(name for name in self.header if column_key(name) == key) for key in keys)

    def shares_day(self, state: str) -> bool:
        """Whether its time of day goes with the day of an earlier state."""
        day, *clock = self.times[state]
        return bool(clock) and state != next(each for each, keys in self.times.items() if keys[0] == day)

    def describe(self, context: Context) -> None:
        pairs = ", ".join(f"{field}={self.name(keys)}" for field, keys in (self.fields | self.times).items())
        context.remark(f"Columns of the {'wide' if self.wide else 'long'} table: {pairs}.")
        if self.unused:
            context.remark(f"Columns left out: {listed(self.unused)}. Keep one with --column or --attr.")
        if self.counts_from_zero:
            context.remark("The table counts attempts from 0, so each is one higher here.")


def find(source: Source, context: Context) -> Layout:
    """Raises Refused, with the option that would help."""
    options = context.options
    kind, constants = options["kind"], dict(options["set"])
    header = _header(source, context)
    keys, sample = [column_key(name) for name in header], Sample(source, header, options["delimiter"])

    # `--column FIELD=` keeps a field from being found.
    chosen = {field: _keys(column, header) for field, column in options["column"]}
    attrs = {name: key for name, column in options["attr"] for key in _keys(column, header)}
    free = [key for key in keys if not any(key in taken for taken in chosen.values())]
    for field in (*columns.FIELDS, *STATES[kind]):
        if field in chosen or field in constants:
            continue
        if field in ("duration", "wait"):
            found = [key for key in columns.length_columns(field, free) if sample.has_lengths(key)]
            free = [key for key in free if key not in found]
        elif field in columns.FIELDS:
            found = [key for key in columns.names(field, kind) if key in free]
        else:
            found = [key for key in columns.time_columns(field, kind, free) if not sample.has_flags(key)]
            if field in ENDS:
                found.sort(key=lambda key: not sample.cells(key))
            elif field == "suspended":
                found = [key for key in found if not sample.has_lengths(key)]
        if found and (field == "time" or field in STATES[kind]):
            earlier = [day for day, *clock in filter(None, reversed(chosen.values())) if clock]
            plain = [key for key in free if key in ("date", "day")]
            chosen[field] = sample.with_day(found[0], [*found, *earlier, *plain])
        else:
            chosen[field] = tuple(found[:1])
    fields = {field: chosen[field] for field in columns.FIELDS if chosen.get(field)}
    times = {state: chosen[state] for state in STATES[kind] if chosen.get(state)}

    given = {field for field, column in options["column"] if column}
    could_be_long = "time" in fields and ("state" in fields or "state" in constants)
    if could_be_long and not given & times.keys() and ("time" in given or len(times) < 2):
        times, fields = {}, {field: keys for field, keys in fields.items() if field not in ("duration", "wait")}
    elif not times and "time" in fields and "duration" in fields:
        raise Refused(
            f"its time could be the start or the end. Say which: --column running={fields['time'][0]} "
            f"or --column {'completed' if 'completed' in STATES[kind] else 'stopped'}={fields['time'][0]}"
        )
    elif not times:
        raise Refused(
            f"it has no usable times; its columns are {listed(header)}. Name them: --column state=COLUMN --column "
            "time=COLUMN for a row per change, or --column running=COLUMN and so on for a column per state"
        )
    else:
        fields.pop("time", None)
    if "id" not in fields and "id" not in constants and kind != "loop":
        raise Refused(f"it has no column of ids; its columns are {listed(header)}. Name one: --column id=COLUMN")

    run: Keys = ()
    if kind == "job":
        for name in columns.ATTRS:
            if name not in attrs and (found := [key for key in columns.names(name, kind) if key in keys]):
                attrs[name] = found[0]
        taken = (*fields.get("id", ()), *fields.get("attempt", ()))
        run = tuple(key for key in map(column_key, columns.RUN_COLUMNS) if key in keys and key not in taken)
    return Layout(header, fields, times, attrs, run, sample)


def _header(source: Source, context: Context) -> list[str]:
    options, kind = context.options, context.options["kind"]
    if not source.head.strip():
        raise Refused("it is empty")
    marks = re.escape(options["delimiter"] or ",;\t|")
    met = list({column_key(cell) for cell in re.split(rf"[{marks}\n]", source.head[:20_000]) if len(cell) < 40})
    known = [
        part for _, column in (*options["column"], *options["attr"]) for part in (column, *column.split("+")) if part
    ]
    known += [name for field in columns.FIELDS for name in columns.names(field, kind)]
    known += [key for state in STATES[kind] for key in columns.time_columns(state, kind, met)]
    if header := source.columns(known, delimiter=options["delimiter"]):
        return header
    first = source.head.strip().partition("\n")[0]
    raise Refused(
        f"no header with a known column was found (it begins {first[:100]!r}). The table needs a header; "
        "name its columns as in --column id=COLUMN --column state=COLUMN --column time=COLUMN. "
        "Commas, semicolons, tabs, | or the --delimiter must part the cells; spaces that line them up do not"
    )


def _keys(column: str, header: list[str]) -> Keys:
    """Of a column that the user named, or of `A+B`."""
    known = {column_key(name) for name in header}
    parts = [column] if column_key(column) in known else column.split("+") if column else []
    if missing := [part for part in parts if column_key(part) not in known]:
        raise Refused(f"it has no column {missing[0]!r}; its columns are {listed(header)}")
    return tuple(map(column_key, parts))


def listed(names: list[str]) -> str:
    return ", ".join(name[:40] for name in names[:30]) + (", ..." if len(names) > 30 else "")
