"""Autotest: the scheduler's logs and the front end's tables. The mapping of states is at the top of `entries`."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from datetime import UTC, datetime, timedelta

from lifecycle.events import Event

from .. import Collector, Context, Option, Refused, Reject, Source, Watcher
from . import watch
from .entries import Change, change_events
from .log import LogReader, day_in_name, in_order, looks_like_log
from .tables import GOOD_FILE, Tables, looks_like_table, table_of

_NOTHING = (
    "it has no queue entry's change of status, and is no export of Autotest's tables. "
    f"Give the scheduler's log, or make a table with: {GOOD_FILE}"
)


def _read(sources: Sequence[Source], context: Context) -> Iterator[Event | Reject]:
    tables, logs = Tables(context), []
    for source in sources:
        with context.reading(source):
            if not looks_like_log(source.head) and (table := table_of(source)):
                tables.add(source, table)
            else:
                logs.append(_log_changes(source, context))

    first_times: dict[str, str] = {}
    logged: dict[str, datetime] = {}
    for item in in_order(logs):
        if item.fields["id"] in tables.entries or item.fields["id"] in tables.tasks:
            logged[item.fields["id"]] = item.time
        elif item.fields["state"] == "running" and "kind" not in item.fields:
            context.remark("in the log alone, which has no creation, so the wait for a DUT is unknown", counting="job")
        yield from change_events(item, first_times, context)
    first_times = {}
    for item in tables.changes(logged):
        yield from change_events(item, first_times, context)


def _log_changes(source: Source, context: Context) -> Iterator[Change]:
    started = day_in_name(source.path.resolve().name) if source.path else None
    if year := context.options["year"]:
        no_later_than, guess = datetime(year, 12, 31, tzinfo=UTC), ""
    elif started:
        no_later_than, guess = started + timedelta(days=364), ""
    elif source.path and source.path.is_file():
        no_later_than = datetime.fromtimestamp(source.path.stat().st_mtime, UTC) + timedelta(days=1)
        guess = "the file's date"
    else:
        no_later_than, guess = datetime.now(UTC) + timedelta(days=1), "today's date"
    reader, found = LogReader(context, no_later_than, {}), False
    with context.reading(source):
        for item in reader.changes(source.lines()):
            found = True
            yield item
        if not found:
            raise Refused(_NOTHING)
    if guess and reader.year_given:
        context.remark(f"Log lines have no year. By {guess} they begin in {reader.year_given}; --year says otherwise.")


def _year(text: str) -> int:
    if not (text.isdecimal() and 1971 <= int(text) < 2100):
        raise ValueError(f"{text!r} is not a year such as 2018")
    return int(text)


COLLECTOR = Collector(
    name="autotest",
    summary="Autotest: the scheduler's logs, and exports of the queue entry and special task tables",
    help=f"Name the logs and the tables in one command, so that they are joined. To export the entries:\n  {GOOD_FILE}",
    read=_read,
    recognise=lambda source: looks_like_log(source.head) or looks_like_table(source),
    cannot_show=(
        "how many DUTs a pool has (--slots states it)",
        "when a DUT was locked or being repaired",
        "from the tables alone, Gathering and Parsing apart from Running",
    ),
    options=(Option("year", "The year of each log's first line, if its name does not say.", "YEAR", parse=_year),),
    together=True,
    watch=Watcher(
        poll=watch.poll,
        summary="Autotest's scheduler logs, across rotation",
        help="Give scheduler.latest and, if the host scheduler runs apart, host_scheduler.latest.",
        options=(Option("log", "A log to follow.", "LOG", positional=True, multiple=True, required=True),),
        interval_s=5,
        target=lambda context: ", ".join(map(str, watch.logs(context))),
    ),
)
