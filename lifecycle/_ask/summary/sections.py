"""The sections of a summary. Every figure is a report's, or a sum of a report's rows."""

from __future__ import annotations

import contextlib
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from datetime import timedelta
from itertools import groupby, islice
from operator import itemgetter
from typing import TYPE_CHECKING

from lifecycle._ask.coverage import Moment, systems
from lifecycle._ask.reports import options
from lifecycle._ask.reports.buckets import Months
from lifecycle._base.errors import UsageError
from lifecycle._base.filters import Filters
from lifecycle._base.message import Caveat, Message, Param
from lifecycle._base.option import Option
from lifecycle._base.table import Table
from lifecycle._base.text import count, duration, in_zone, parse_duration_s

from .comparing import Comparing, Pair, Row, added_up
from .model import Section, Summary
from .periods import Span, coverage_notes, period_of

if TYPE_CHECKING:
    from lifecycle._store import Database


def _whose(key: str) -> str:
    if key in ("system", "pool", *options.CALENDAR_KEYS):
        raise ValueError(f"a summary is already split by system, pool and time. Give a key such as account, not {key}")
    return key


OPTIONS = (
    options.AT,
    Option("by", "Whose usage is listed: a key of attrs, or a column; by default user, else name", "KEY", parse=_whose),
    options.PRICE,
    Option("within", "Also give the share of jobs that started within this time", "DURATION", parse=parse_duration_s),
    options.longer_than("An incident is a backlog in which a job was queued for longer than this"),
    Option("limit", "The most rows of each list; by default 10", "N", parse=options.positive_int),
)

_HOUR_S, _DAY_S = 3600, 86400
_MOST_BARS = 100
# Searched before the period too, so that a slowdown on its first day shows.
_HISTORY = timedelta(days=14)
_USAGE = ("jobs", "slot_hours", "gpu_hours", "share", "wasted_hours", "cost")
_FAILURES = ("attempts", "failed", "rate", "flaky", "lost_hours")


def summarise(
    store: Database,
    filters: Filters,
    moment: Moment,
    *,
    by: str | None = None,
    price: float | None = None,
    within_s: float | None = None,
    longer_than_s: float = 1800,
    limit: int = 10,
    over_time: bool = True,
) -> Summary:
    """Without `over_time` it spares the section that only charts and programs read."""
    with in_zone(filters.tz), contextlib.ExitStack() as stack:
        known = {name: one for name, one in systems(store, moment).items() if filters.system in ("", name)}
        period = period_of(filters, moment, known.values())
        both = Comparing(store, filters, moment, known, period, period.before())
        searched = period._replace(since=period.since - _HISTORY)
        # It takes longest, and leaves ClickHouse idle for a good part of that time.
        slowdowns = stack.enter_context(
            store.meanwhile(lambda own: replace(both, store=own).ask("regressions", searched))
        )
        by_pool, by_user = _usage_tables(both, by, price)
        pools, users = both.paired(*by_pool), both.paired(*by_user)
        if not (pools.now or pools.before):
            return Summary(filters, period, both.before, {}, by_pool[0].notes)
        # Before the failures, since much of it takes one core, and so fits beside the search for regressions.
        backlogs = both.ask("backlogs", period._replace(since=both.before.since), longer_than_s=longer_than_s)
        failures = _failures(both, users.key)
        totals = _totals(both, pools, users, failures)
        sections = {
            "totals": Section("Totals", "", totals),
            "load": _first_pools(_load(both, pools), "slot_hours", limit),
            **({"over_time": _over_time(both)} if over_time else {}),
            "waits": _first_pools(_waits(both, pools, within_s), "wait_p90", limit),
            "usage": _usage(both, users, limit),
            "failures": _failure_list(both, failures, limit),
            "regressions": _regressions(both, slowdowns.result(), searched, limit),
            "incidents": _first_pools(_incidents(both, backlogs, longer_than_s), "backlog_hours", limit),
            "backlogs": _longest_backlogs(both, backlogs, limit),
            "errors": _errors(both, limit),
        }
        shown = [known[row["system"]] for row in totals.rows] or known.values()
        return Summary(filters, period, both.before, sections, coverage_notes(period, both.before, shown, filters.pool))


def _usage_tables(both: Comparing, by: str | None, price: float | None) -> tuple[list[Table], list[Table]]:
    """By pool, and by user unless most jobs name none."""
    if by:
        return both.ask_usage(by, price)
    with contextlib.suppress(UsageError):  # No job of any system names a user.
        pools, users = both.ask_usage("user", price)
        if sum(row["jobs"] if row["user"] else -row["jobs"] for row in users[0].rows) >= 0:
            return pools, users
    return both.ask_usage("name", price)


def _failures(both: Comparing, whose: str) -> Pair:
    """By name, where jobs have names."""
    names = both.ask_both("failures")
    if whose == "name" or not names.now or any(row["name"] for row in names.now):
        return names
    return replace(both.ask_both("failures", by=[whose]), notes=names.notes)


def _present(pair: Pair, figures: Sequence[str]) -> list[str]:
    """Without the figures that few systems have, unless this one does."""
    rows = [*pair.now, *pair.before]
    return [
        name for name in figures if name not in ("gpu_hours", "cost", "flaky") or any(row.get(name) for row in rows)
    ]


def _with_rate(rows: list[Row]) -> list[Row]:
    return [row | {"rate": row["failed"] / row["attempts"] if row.get("attempts") else None} for row in rows]


def _totals(both: Comparing, pools: Pair, users: Pair, failures: Pair) -> Table:
    def of_period(pools: list[Row], users: list[Row], failures: list[Row]) -> list[Row]:
        # The users' utilisations are parts of one whole, and the pools' are not.
        parts = [*(row | {"utilisation": None} for row in pools), *failures]
        parts += [{"system": row["system"], "utilisation": row["utilisation"]} for row in users]
        sums = ("jobs", "slot_hours", "gpu_hours", "cost", "utilisation", "attempts", "failed")
        totals = _with_rate(added_up(parts, ["system"], sums))
        for total in totals:
            # Percentiles do not add up, so a system with several pools has them only for each.
            used = [row for row in pools if row["system"] == total["system"] and row["jobs"]]
            total |= {name: used[0][name] for name in ("wait_p50", "wait_p90")} if len(used) == 1 else {}
        return totals

    pair = Pair(of_period(pools.now, users.now, failures.now), of_period(pools.before, users.before, failures.before))
    figures = ("jobs", "slot_hours", "gpu_hours", "cost", "utilisation", "wait_p50", "wait_p90", "rate")
    return both.side_by_side(pair, _present(pair, figures))


def _load(both: Comparing, pools: Pair) -> Section:
    meaning = "The jobs that held slots, and their hours within the period. Utilisation is of the slots that were up."
    figures = _present(pools, ("jobs", "slot_hours", "gpu_hours", "utilisation"))
    return Section("Load", meaning, both.side_by_side(pools, figures))


def _over_time(both: Comparing) -> Section:
    steps = {"hour": _HOUR_S, "day": _DAY_S, "week": 7 * _DAY_S}
    step = next((name for name, length_s in steps.items() if both.period.seconds <= _MOST_BARS * length_s), "month")
    table = both.ask("usage", both.period, every_s=steps.get(step) or Months(1), merge_pools=True)
    return Section(f"By {step}", "", _only(table, table.rows, ["system", "time", "slot_hours", "wait_p90"]))


def _waits(both: Comparing, pools: Pair, within_s: float | None) -> Section:
    meaning = "The time queued of the attempts that started. Half waited no longer than p50, and nine in ten than p90."
    figures = ["wait_p50", "wait_p90"]
    if within_s is None:
        return Section("Waits", meaning, both.side_by_side(replace(pools, notes=[]), figures))
    meaning += f" In time: they started within {duration(within_s)}. One that waited longer and left is late too."
    figures.append("in_time")
    slo = both.ask_both("slo", within_s=within_s)
    now, before = (
        added_up([*waits, *(row | {"in_time": row["share"]} for row in promises)], ["system", "pool"], figures)
        for waits, promises in ((pools.now, slo.now), (pools.before, slo.before))
    )
    warnings: list[str] = [note for note in slo.notes if isinstance(note, Caveat)]
    return Section("Waits", meaning, both.side_by_side(Pair(now, before, "pool", warnings), figures))


def _top(pair: Pair, figures: Sequence[str], limit: int, wanted: str) -> Pair:
    """Each system's first rows that have a `wanted`, and then a row whose key is None with the sums of all others."""
    key, listed = pair.key, set()
    places: Counter[str] = Counter()
    for row in pair.now:
        if row[wanted] and places[row["system"]] < limit:
            places[row["system"]] += 1
            listed.add((row["system"], row[key]))

    def cut(rows: list[Row]) -> list[Row]:
        others = (row | {key: None} for row in rows if (row["system"], row[key]) not in listed)
        return [row for row in rows if (row["system"], row[key]) in listed] + added_up(others, ["system", key], figures)

    return pair.mapped(cut)


def _usage(both: Comparing, users: Pair, limit: int) -> Section:
    meaning = "Who used the most. Wasted hours went to attempts that did not succeed."
    figures = _present(users, _USAGE)
    return Section("Usage", meaning, both.side_by_side(_top(users, figures, limit, "jobs"), figures))


def _failure_list(both: Comparing, failures: Pair, limit: int) -> Section:
    meaning = (
        "Of the attempts that began in the period and were not cancelled, the failures that cost most slot-hours. "
        "Flaky work failed, and then passed."
    )
    listed = _top(failures, _FAILURES, limit, "failed").mapped(_with_rate)
    return Section("Failures", meaning, both.side_by_side(listed, _present(failures, _FAILURES)))


def _regressions(both: Comparing, table: Table, searched: Span, limit: int) -> Section:
    period = both.period
    rows = sorted(table.rows, key=lambda row: row["since"] < period.since)
    rows = [row | {"began": "in this period" if row["since"] >= period.since else "earlier"} for row in rows]
    columns = ["system", "name", "pool", "stage", "step", "began", "since", "p50_before", "p50_after", "hours_per_day"]
    listed = _only(table, rows, [*columns, "change", "commit"], limit)
    listed.notes += both.new_notes(table)
    return Section("Regressions", f"What got slower and stayed so, in the runs of {searched.label}.", listed)


def _backlogs_in(span: Span, backlogs: Table, both: Comparing) -> list[Row]:
    """Each with its hours within the span."""
    rows = []
    for row in backlogs.rows:
        start, end = max(row["start"], span.since), min(row["end"] or both.systems[row["system"]].horizon, span.until)
        if start < end:
            rows.append(row | {"backlogs": 1, "backlog_hours": (end - start).total_seconds() / _HOUR_S})
    return rows


def _incidents(both: Comparing, backlogs: Table, longer_than_s: float) -> Section:
    meaning = f"A pool had a backlog while a job had been queued there for over {duration(longer_than_s)}."
    figures = ("backlogs", "backlog_hours")
    now, before = (_backlogs_in(span, backlogs, both) for span in (both.period, both.before))
    pair = Pair(now, before, "pool", both.new_notes(backlogs))
    by_pool = pair.mapped(lambda rows: added_up(rows, ["system", "pool"], figures))
    return Section("Incidents", meaning, both.side_by_side(by_pool, figures))


def _longest_backlogs(both: Comparing, backlogs: Table, limit: int) -> Section:
    rows = sorted(_backlogs_in(both.period, backlogs, both), key=lambda row: -row["backlog_hours"])
    from lifecycle._ask.why import CAUSES  # Here, since it loads numpy.

    rows = [row | {"because": CAUSES.get(row["main_cause"])} for row in rows]
    columns = ["system", "pool", "start", "seconds", "peak_pending", "longest_wait", "because"]
    meaning = "Each is given whole, also where it reaches outside the period."
    return Section("The longest backlogs", meaning, _only(backlogs, rows, columns, limit))


def _errors(both: Comparing, limit: int) -> Section:
    table = both.side_by_side(_top(both.ask_both("errors", by=["system"]), ["count"], limit, "count"), ["count"])
    return Section("Errors of the pools", "What went wrong when they asked for workers.", table)


def _first_pools(section: Section, figure: str, limit: int) -> Section:
    """Of each system, those with the largest figure."""
    table = section.table
    table.rows.sort(key=lambda row: (row["system"], -(row[figure] or 0)))
    kept = [row for _, rows in groupby(table.rows, itemgetter("system")) for row in islice(rows, limit)]
    if left_out := len(table.rows) - len(kept):
        table.notes = [
            Message(f"Not listed: {count(left_out, 'more pool')}. Raise ", Param("limit"), "."),
            *table.notes,
        ]
    table.rows = kept
    return section


def _only(table: Table, rows: list[Row], columns: list[str], limit: int | None = None) -> Table:
    shown = [{column: row[column] for column in columns} for row in rows[:limit]]
    notes = [f"These are the first {limit:,} of {count(len(rows), 'row')}."] if limit and len(rows) > limit else []
    units = {column: unit for column, unit in table.units.items() if column in columns}
    return replace(table, columns=columns, rows=shown, units=units, notes=notes)
