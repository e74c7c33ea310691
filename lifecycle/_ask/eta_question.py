"""The options of `eta`, and which of its three questions they ask, for the command line, the HTTP API and Python."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from datetime import datetime
from typing import Any

from lifecycle._ask.coverage import Moment
from lifecycle._ask.reports.model import Report
from lifecycle._ask.reports.options import AT, positive_int, switch
from lifecycle._base.errors import UsageError
from lifecycle._base.filters import Filters
from lifecycle._base.message import Param
from lifecycle._base.option import Option
from lifecycle._base.table import Table
from lifecycle._base.text import in_zone
from lifecycle._store import Store

from .eta import Eta, eta_of_job, eta_of_new_job
from .eta.backtest import backtest

_OPTIONS = (
    Option("slots", "The size of a job that is not yet submitted; by default 1", "N", parse=positive_int),
    Option("backtest", "Forecast each job of the period at its submission, and score that", parse=switch, flag=True),
    Option("list", "With a backtest: a row for each job", parse=switch, flag=True),
    AT,
)
ETA = Report("eta", "When will it start?", options=_OPTIONS)
"""It has no query of its own. `parse_options` turns texts into the options of `ask_eta` with it."""


def ask_eta(
    store: Store, id: str | None, filters: Filters, options: Mapping[str, Any], now: datetime | None = None
) -> Eta | Table:
    """The forecast for a job, or for one that the filters describe; or the table of a backtest."""
    moment = Moment.of(options.get("at"), now)
    given = {**vars(filters), "attr": filters.attrs, **options}

    def refuse(what: str, *keys: str) -> None:
        if key := next((key for key in keys if given.get(key)), None):
            raise UsageError(Param(key), f" does not go with {what}")

    with in_zone(filters.tz):
        if id is not None:
            refuse("a job's ID", "backtest", "list", "pool", "slots", "name", "attr", "group_id", "since", "until")
            return eta_of_job(store, id, filters.system, moment)
        if options.get("backtest"):
            refuse("a backtest, which takes the jobs as they were", "slots")
            return replace(backtest(store, filters, moment, each_job=bool(options.get("list"))), tz=filters.tz)
        if not filters.pool:
            raise UsageError(
                "give a job's ID, ", Param("pool", "NAME"), " for one that is not yet submitted, or ", Param("backtest")
            )
        refuse("one forecast, only with a backtest", "list", "group_id", "since", "until")
        return eta_of_new_job(store, filters, options.get("slots", 1), moment)
