"""The one way from a question to its answer. The command line, the HTTP API and `lifecycle.query` all take it.

Each method reads its options from texts, opens the store, asks, and lets the store go. What only some questions need
is imported where it is used, so that a report starts quickly.
"""

from __future__ import annotations

import contextlib
import difflib
from collections.abc import Callable, Mapping, Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any

from lifecycle._ask.coverage import Moment
from lifecycle._ask.reports import (
    FILTER_KEYS,
    Report,
    find_report,
    parse_filters,
    parse_options,
    report_sql,
    run_report,
)
from lifecycle._ask.reports.options import AT, LIMIT, SORT, one_of, positive_int, switch, time
from lifecycle._ask.reports.own import own_sql, run_own
from lifecycle._ask.reports.rows import sort_and_limit
from lifecycle._base.errors import UsageError
from lifecycle._base.filters import Filters
from lifecycle._base.message import Param
from lifecycle._base.option import Option
from lifecycle._base.settings import Settings
from lifecycle._base.table import Table
from lifecycle._base.text import in_zone
from lifecycle._base.values import Texts

if TYPE_CHECKING:
    from lifecycle._ask.eta import Eta
    from lifecycle._ask.summary import Summary
    from lifecycle._ask.timeline import Timeline
    from lifecycle._ask.whatif import WhatIf
    from lifecycle._ask.why import Wait
    from lifecycle._store import Database, Store

_SYSTEM = Option("system", "Needed where several systems have the id or the pool")
_WHY = (
    Option("attempt", "By default the last", parse=positive_int),
    Option("pool", "Instead of one job, all that waited in this pool"),
    Option("since", "With a pool: the start of the period", parse=time),
    Option("until", "With a pool: its end", parse=time),
    Option("by", "What tells apart those who held the slots"),
    _SYSTEM,
    AT,
)


class Questions:
    """Of the store that the settings name, or of one that is kept open. Make a new one each time: it fixes `now`."""

    def __init__(self, source: Settings | Callable[[], Store]) -> None:
        self._source = source
        self._now = datetime.now(UTC)

    def report(self, name: str, texts: Texts) -> Table:
        filters, options = read_filters_and_options(name, find_report(name).options, texts)
        with self._tables() as store:
            return run_report(store, name, filters, now=self._now, **options)

    def report_sql(self, name: str, texts: Texts) -> str:
        filters, options = read_filters_and_options(name, find_report(name).options, texts)
        with self._tables() as store:
            return report_sql(store, name, filters, now=self._now, **options)

    def own_report(self, path: Path, params: Mapping[str, str], texts: Texts) -> Table:
        """A user's query in a file, narrowed by the filters."""
        filters, options = read_filters_and_options(path.name, [AT, SORT, LIMIT], texts)
        with self._tables() as store, in_zone(filters.tz):
            table = run_own(store, path, filters, params, Moment.of(options.get("at"), self._now))
        sort_and_limit(table, options.get("sort"), options.get("limit"))
        table.tz = filters.tz
        return table

    def own_report_sql(self, path: Path, params: Mapping[str, str], texts: Texts) -> str:
        filters, options = read_filters_and_options(path.name, [AT], texts)
        with self._tables() as store:
            return own_sql(store, path, filters, params, Moment.of(options.get("at"), self._now))

    def sql(self, query: str, params: Mapping[str, Any]) -> Table:
        if not query.strip():
            raise UsageError("the query is empty")
        with self._tables() as store:
            return store.read_only().query(query.encode(errors="replace").decode(), params)

    def eta(self, id: str | None, texts: Texts) -> Eta | Table:
        from lifecycle._ask.eta_question import ETA, ask_eta

        filters, options = read_filters_and_options(ETA.name, ETA.options, texts)
        with self._events() as store:
            return ask_eta(store, id, filters, options, self._now)

    def show(self, id: str, texts: Texts) -> Timeline:
        from lifecycle._ask.lookup import KINDS
        from lifecycle._ask.timeline import load_timeline

        kind = Option("kind", "By default a job, else whatever has the id", parse=one_of(*KINDS))
        events = Option("events", "The stored events are wanted, also those stamped in the future", parse=switch)
        options = read_options("show", [_SYSTEM, kind, events, AT], texts)
        all_events = options.pop("events", False) and "at" not in options
        with self._events() as store:
            timeline = load_timeline(store, id, now=self._now, **options)
        if all_events:
            timeline.events += timeline.later
            timeline.notes = []
        return timeline

    def why(self, id: str | None, texts: Texts) -> Wait:
        from lifecycle._ask.why import explain_job, explain_pool

        options = read_options("why", _WHY, texts)
        if (id is None) != ("pool" in options):
            raise UsageError("give a job's ID or ", Param("pool", "NAME"), ", and not both")
        if id is not None and options.keys() & {"since", "until"}:
            whole = ": a job's wait is always explained whole"
            raise UsageError(Param("since"), " and ", Param("until"), " go with ", Param("pool"), whole)
        if id is None and "attempt" in options:
            raise UsageError(Param("attempt"), " goes with a job's ID")
        with self._events() as store:
            if id is None:
                return explain_pool(store, now=self._now, **options)
            return explain_job(store, id, now=self._now, **options)

    def summary(self, texts: Texts, *, over_time: bool = True) -> Summary:
        from lifecycle._ask.summary import OPTIONS, summarise

        filters, options = read_filters_and_options("summary", OPTIONS, texts)
        with self._tables() as store:
            moment = Moment.of(options.pop("at", None), self._now)
            return summarise(store, filters, moment, over_time=over_time, **options)

    def what_if(self, texts: Texts) -> WhatIf:
        from lifecycle._ask.whatif import WHAT_IF, what_if

        filters, options = read_filters_and_options(WHAT_IF.name, WHAT_IF.options, texts)
        moment = Moment.of(options.pop("at", None), self._now)
        with self._events() as store, in_zone(filters.tz):
            return what_if(store, filters, moment=moment, **options)

    def _tables(self) -> contextlib.AbstractContextManager[Database]:
        """The store, for a question that reads no entity's events. It opens sooner."""
        from lifecycle._store.querying import open_to_query

        return open_to_query(self._source) if isinstance(self._source, Settings) else self._events()

    def _events(self) -> contextlib.AbstractContextManager[Store]:
        from lifecycle._store import open_to_ask

        if isinstance(self._source, Settings):
            return open_to_ask(self._source)
        return contextlib.nullcontext(self._source())


def read_filters_and_options(question: str, options: Sequence[Option], texts: Texts) -> tuple[Filters, dict[str, Any]]:
    values = read_options(question, options, texts, FILTER_KEYS)
    return parse_filters(texts), values


def read_options(question: str, options: Sequence[Option], texts: Texts, filters: Sequence[str] = ()) -> dict[str, Any]:
    """The parsed values of those that are given. Raises UsageError for a key that is neither theirs nor a filter's."""
    repeatable = {key: key == "attr" for key in filters} | {option.key: option.multiple for option in options}
    for key, given in texts.items():
        if key not in repeatable:
            hint = "".join(f"Did you mean {near}? " for near in difflib.get_close_matches(key, repeatable, 1))
            raise UsageError(f"{question} has no option {key!r}. {hint}Its options: {', '.join(repeatable)}")
        if len(set(given)) > 1 and not repeatable[key]:
            raise UsageError(Param(key), f" takes one value, and was given {len(given)}")
    return parse_options(Report(question, "", options=tuple(options)), texts)
