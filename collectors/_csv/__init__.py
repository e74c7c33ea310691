"""Any scheduler's table: long, with a row per change of state, or wide, with a column per state's time."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import closing

from lifecycle.events import Event

from .. import Collector, Context, Option, Record, Refused, Reject, Source, column_key
from . import doubts, layout, words
from .attempts import Numbering, Packed, packed
from .rows import RowReader


def _recognise(source: Source) -> bool:
    if source.is_json:
        return False
    try:
        sample = layout.find(source, COLLECTOR.context(tz="UTC")).sample
    except Refused as refusal:
        if str(refusal).startswith("it has no column of ids"):
            raise Refused(f"it looks like a table for `lifecycle import csv`, but {refusal}") from None
        return False
    # Not a text that merely has a table somewhere in it.
    return sample.bad_lines <= len(sample.rows) + 1


def _read(sources: Sequence[Source], context: Context) -> Iterator[Event | Reject]:
    words.check_options(context.options)
    with closing(Numbering(context)) as numbering:
        for source in sources:
            with context.reading(source), numbering.one_file():
                yield from _table(source, context, numbering)
        yield from numbering.events()


def _table(source: Source, context: Context, numbering: Numbering) -> Iterator[Event]:
    columns = layout.find(source, context)
    doubts.check(columns, context)
    columns.describe(context)
    reader = RowReader(columns, context)
    unused = [(name, column_key(name)) for name in columns.unused if columns.wide]

    records = source.rows(columns.header, delimiter=context.options["delimiter"])
    if context.options["kind"] in ("worker", "resource"):  # one that comes back is still the same attempt
        yield from context.convert(records, lambda row: reader.events(row.value)[0])
        return

    def convert(row: Record[dict[str, str]]) -> list[Packed]:
        others = "".join([f"{name}={row.value[key]}\0" for name, key in unused]) if unused else ""
        return [packed(*reader.events(row.value), others)]

    # In a long table, a row's time may depend on any row before it.
    rows = context.convert_in_parallel(records, convert) if columns.wide else context.convert(records, convert)
    numbering.add(rows, is_wide=columns.wide)


COLLECTOR = Collector(
    name="csv",
    summary="Any table of states and times, long or wide",
    help="""\
Long, a row per change:   id,state,time
Wide, a row per job:      id,submitted,started,ended,status

Columns and states with plain names are found by themselves; the summary says how each was read. Map the others:

  lifecycle import csv jobs.csv --column id=Ticket --column queued=Opened --state BUSY=running
  lifecycle import csv nics.csv --kind resource --column parent=VM --set name=nic

FIELD is a state, for the column with its time, or one of:
  id state time duration wait attempt step outcome reason name pool group_id host url slots
  deadline needs parent cluster
COLUMN+COLUMN joins two: the parts of an id, or a day and a time of day.""",
    cannot_show=(
        "any stage for which the table has no time; it counts as part of the stage before",
        "whether rows were filtered out, as by user or outcome",
    ),
    options=(
        Option("kind", "What a row is about", default="job", choices=("job", "worker", "resource", "loop")),
        Option("column", "Read a field from this column", "FIELD=COLUMN", parse=words.field_pair, multiple=True),
        Option("state", "What a word of the table means", "WORD=STATE[:OUTCOME]", parse=words.meaning, multiple=True),
        Option("attr", "Keep a column as an attribute", "[KEY=]COLUMN", parse=words.attr_pair, multiple=True),
        Option("set", "Give every row this value", "FIELD=VALUE", parse=words.field_pair, multiple=True),
        Option("delimiter", "By default a comma, semicolon, tab or |", "CHARACTER", parse=words.delimiter),
    ),
    together=True,
    recognise=_recognise,
    read=_read,
)
