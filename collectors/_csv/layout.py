"""Which column of a table holds what."""

from __future__ import annotations

from dataclasses import dataclass

from lifecycle.events import _STATES

from .. import Context, Refused, Source, column_key
from . import words


@dataclass(frozen=True)
class Layout:
    """The mappings give columns as `column_key`s."""

    header: list[str]
    fields: dict[str, str]
    times: dict[str, str]
    """By state, in the states' order. Only a wide table has any."""
    attrs: dict[str, str]

    @property
    def wide(self) -> bool:
        return bool(self.times)

    def name(self, key: str) -> str:
        return next((name for name in self.header if column_key(name) == key), key)

    def describe(self) -> list[str]:
        mapped = self.fields | self.times
        pairs = ", ".join(f"{field}={self.name(key)}" for field, key in mapped.items())
        sentences = [f"Columns of the {'wide' if self.wide else 'long'} table: {pairs}."]
        used = {*mapped.values(), *self.attrs.values()}
        if unused := [name for name in self.header if column_key(name) not in used]:
            sentences.append(f"Columns left out: {_listed(unused)}. Keep one with --column or --attr.")
        return sentences


def find(source: Source, context: Context) -> Layout:
    """Raises Refused, with the option that would help."""
    options = context.options
    kind, constants = options["kind"], dict(options["set"])
    field_names, time_names = words.field_names(kind), words.time_names(kind)
    asked = [column for _, column in (*options["column"], *options["attr"]) if column]
    known = [name for names in (*field_names.values(), *time_names.values()) for name in names]
    header = source.columns([*asked, *known], delimiter=options["delimiter"])
    if not source.head.strip():
        raise Refused("it is empty")
    if not header:
        first = source.head.strip().partition("\n")[0]
        raise Refused(
            f"no header with a known column was found (it begins {first[:100]!r}). The table needs a header; "
            "name its columns as in --column id=COLUMN --column state=COLUMN --column time=COLUMN"
        )
    keys = {column_key(name) for name in header}
    if missing := [column for column in asked if column_key(column) not in keys]:
        raise Refused(f"it has no column {missing[0]!r}; its columns are {_listed(header)}")

    # `--column FIELD=` keeps a field from being found.
    chosen = {field: column_key(column) for field, column in options["column"]}
    free = keys - set(chosen.values())
    for field, names in (field_names | time_names).items():
        if field not in chosen and field not in constants:
            chosen[field] = next((key for key in map(column_key, names) if key in free), "")
    fields = {field: chosen[field] for field in field_names if chosen.get(field)}
    times = {state: chosen[state] for state in _STATES[kind] if chosen.get(state)}
    given = {field for field, column in options["column"] if column}
    could_be_long = "time" in fields and ("state" in fields or "state" in constants)
    if could_be_long and not given & times.keys() and ("time" in given or len(times) < 2):
        times = {}
        fields.pop("duration", None)
    elif not times and "time" in fields and "duration" in fields:
        raise Refused(
            f"its time could be the start or the end. Say which: --column running={fields['time']} "
            f"or --column {'completed' if 'completed' in _STATES[kind] else 'stopped'}={fields['time']}"
        )
    elif not times:
        raise Refused(
            f"it has no usable times; its columns are {_listed(header)}. Name them: --column state=COLUMN --column "
            "time=COLUMN for a row per change, or --column running=COLUMN and so on for a column per state"
        )
    else:
        fields.pop("time", None)
    if "id" not in fields and "id" not in constants and kind != "loop":
        raise Refused(f"it has no column of ids; its columns are {_listed(header)}. Name one: --column id=COLUMN")
    return Layout(header, fields, times, {key: column_key(column) for key, column in options["attr"]})


def _listed(names: list[str]) -> str:
    return ", ".join(name[:40] for name in names[:30]) + (", ..." if len(names) > 30 else "")
