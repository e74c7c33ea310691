"""What the pages on usage, waits, groups, failures and findings share: each is about a month, of any system or pool."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping, Sequence
from datetime import timedelta
from typing import Any, NamedTuple

from fastapi import Request, Response

from lifecycle._ask.lookup import find_pool
from lifecycle._ask.reports import REPORTS, parse_options
from lifecycle._base.table import Table

from ..backend import Backend
from .rendering import page
from .view import Period, View, read_view

_MONTH = timedelta(days=30)
_HOUR_S, _DAY_S = 3600, 86400


class Topic(Period):
    pool: str = ""


class Bucket(NamedTuple):
    seconds: int
    name: str


def topic_view(backend: Backend, given: Topic, *, hindsight: bool = True) -> View:
    store = backend.store().asking_once()
    system = find_pool(store, given.pool, given.system, moment=given.moment()) if given.pool else given.system
    return read_view(store, given, system, given.pool, hindsight=hindsight, usual=_MONTH)


def topic_page(request: Request, template: str, view: View, **values: Any) -> Response:
    values["columns_of"] = _telling_columns
    return page(request, template if view.systems else "empty.html", 200, view.moment, view.fixed, view=view, **values)


def _telling_columns(table: Table) -> list[str]:
    says_nothing = {
        "system": not has_several_systems(table),
        "gpu_hours": not any(row.get("gpu_hours") for row in table.rows),
    }
    return [column for column in table.columns if not says_nothing.get(column)]


def bucket_of(view: View) -> Bucket:
    days = (view.until - view.since).days
    return Bucket(_HOUR_S, "hour") if days < 3 else Bucket(_DAY_S, "day") if days < 100 else Bucket(7 * _DAY_S, "week")


def filled(given: Topic, *keys: str) -> dict[str, list[str]]:
    """The texts of some fields. A form also sends its empty ones."""
    return {key: [text] for key in keys if (text := getattr(given, key).strip())}


def options_of(report: str, texts: Mapping[str, Sequence[str]]) -> dict[str, Any]:
    return parse_options(REPORTS[report], texts)


def regressions_of(view: View) -> Table:
    """Those that last at the period's end, also where they began before it."""
    filters = dataclasses.replace(view.filters, since=view.weeks_back)
    return dataclasses.replace(view, filters=filters, since=view.weeks_back).over("regressions")


def slowed(regression: Mapping[str, Any]) -> str:
    """What got slower, in words."""
    name, part = regression["name"], regression["step"] or regression["stage"]
    if regression["kind"] == "group":
        return f"groups of {name}" if name else "groups"
    return f"{name or 'every ' + regression['kind']}, {part}"


def title_of(row: Mapping[str, Any], key: str, *, with_system: bool) -> str:
    """A row's name in a chart."""
    value = "(none)" if row[key] in ("", None) else str(row[key])
    return f"{value} of {row['system']}" if with_system and key != "system" else value


def has_several_systems(table: Table) -> bool:
    return len({row["system"] for row in table.rows}) > 1
