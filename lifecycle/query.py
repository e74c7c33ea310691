"""Ask the store from Python, and get the command line's answers as Python values. docs/python.md describes it.

with connect() as store:
    frame = store.report("latency", by="pool", since="30d").to_pandas()
"""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from datetime import UTC, date, datetime, timedelta, tzinfo
from pathlib import Path
from typing import Any, Self, TypeAlias

from ._base.errors import LifecycleError, NotFound, Unavailable, UsageError
from ._base.message import Caveat
from ._base.settings import Settings, load_settings
from ._base.values import as_texts, plain
from ._query.answer import Answer
from ._query.process import Worker
from ._query.summary import Summary

__all__ = ["Answer", "LifecycleError", "NotFound", "Store", "Summary", "Unavailable", "UsageError", "connect"]

_Scalar: TypeAlias = str | float | date | timedelta | tzinfo
_Value: TypeAlias = _Scalar | Iterable[_Scalar] | Mapping[str, _Scalar] | None


def connect(
    *,
    home: str | os.PathLike[str] | None = None,
    clickhouse: str | None = None,
    query_max_bytes: int | str | None = None,
) -> Store:
    """The store that these settings name. Each that is None comes from its variable, such as LIFECYCLE_HOME.

    Raises at once if it cannot be reached.
    """
    store = Store(load_settings(home=home, clickhouse=clickhouse, query_max_bytes=query_max_bytes))
    try:
        store._ask("connect")
    except BaseException:
        store.close()
        raise
    return store


class Store:
    """Made by `connect`. Each question sees the newest events, and holds the embedded store only while it runs.

    Options are the command's flags, with underscores. Each takes the flag's text or a Python value: a datetime or a
    date, a timedelta, a number, True for a switch, a list for a flag that may be repeated, a dict for `attr`.
    Every failure is a LifecycleError. Safe to share among threads, and with a forked child.
    """

    def __init__(self, _settings: Settings) -> None:
        self._settings = _settings
        self._worker: Worker | None = Worker()

    def report(self, name: str | os.PathLike[str], /, **options: _Value) -> Answer:
        """A report by its name, or your own query in a `.sql` file, whose parameters go in the dict `param`."""
        if not str(name).lower().endswith(".sql"):
            return self._answer("report", options, str(name))
        pairs = as_texts({"param": options.pop("param", None)}).get("param", ())
        params = dict(pair.partition("=")[::2] for pair in pairs)
        return self._answer("own_report", options, Path(name).absolute(), params)

    def why(self, id: str | int | None = None, **options: _Value) -> Answer:
        """Why a job waited, or with `pool=` all of a pool's jobs. A row for each cause; `data` has the rest."""
        return self._answer("why", options, None if id is None else str(id))

    def eta(self, id: str | int | None = None, **options: _Value) -> Answer:
        """When a job will start, or with `pool=` one not yet submitted, as one row; or a `backtest=True`."""
        return self._answer("eta", options, None if id is None else str(id))

    def what_if(self, *, pool: str, **options: _Value) -> Answer:
        """The pool's wait with another `max_slots`, `boot_time`, `warm`, `spare` or `load`. A row for each scenario."""
        return self._answer("what_if", {"pool": pool, **options})

    def show(self, id: str | int, *, events: bool = False, **options: _Value) -> Answer:
        """One job's or worker's timeline. A row for each stage, or each event; `data` has a dict for each attempt."""
        return self._answer("show", options, str(id), bool(events))

    def summary(self, **options: _Value) -> Summary:
        """A period's load, waits, usage, failures, regressions and incidents, each beside the period before."""
        summary: Summary = self._ask("summary", as_texts(options))
        summary._add_notes(_zone_in_doubt(options))
        return summary

    def sql(self, query: str, params: Mapping[str, object] | None = None) -> Answer:
        """A read-only ClickHouse query. `params` give the values of its `{name:Type}`."""
        answer: Answer = self._ask("sql", query, {name: _bound(value) for name, value in (params or {}).items()})
        return answer

    def close(self) -> None:
        """Ends the process that asks. Answers stay usable. It also ends with this one."""
        worker, self._worker = self._worker, None
        if worker:
            worker.stop()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _answer(self, question: str, options: Mapping[str, _Value], *arguments: object) -> Answer:
        answer: Answer = self._ask(question, *arguments, as_texts(options))
        answer._add_notes(_zone_in_doubt(options))
        return answer

    def _ask(self, question: str, *arguments: object) -> Any:
        """Calls the function `question` of `_query.replies` in the worker."""
        if (worker := self._worker) is None:
            raise UsageError("the store is closed: ask inside its `with` block, or connect() again")
        return worker.ask((self._settings, question, arguments))


def _zone_in_doubt(options: Mapping[str, _Value]) -> list[str]:
    """`datetime.now()` has no zone either, and means the local one."""
    naive = {key: time for key, time in options.items() if isinstance(time, datetime) and time.tzinfo is None}
    return [
        Caveat(f"`{key}` has no time zone, and was read as UTC, not as local time. Give it a tzinfo.")
        for key, time in naive.items()
        if not options.get("tz") and datetime.combine(time.date(), time.time()).astimezone().utcoffset()
    ]


def _bound(value: object) -> object:
    """A parameter of SQL, as a built-in type. A time with no zone is in UTC, and a timedelta is seconds."""
    match value := plain(value):
        case datetime():
            return datetime.combine(value.date(), value.time(), value.tzinfo or UTC).astimezone(UTC)
        case timedelta():
            return value.total_seconds()
        case None | str() | int() | float() | date():
            return value
        case Iterable() if not isinstance(value, bytes | Mapping):
            return [_bound(item) for item in value]
    raise UsageError(f"params: give text, a number, a time or a list of them, and not {type(value).__name__}")
