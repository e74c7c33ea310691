"""What got slower, and since when."""

from __future__ import annotations

import statistics
from collections import Counter
from datetime import UTC, datetime, timedelta
from typing import TYPE_CHECKING, Any

from lifecycle._ask.coverage import seconds_in
from lifecycle._base.message import Caveat, Message, Question
from lifecycle._base.sql import named_queries
from lifecycle._base.table import Table
from lifecycle._base.text import clock, count, duration

from . import options, timing
from .explain import SQL, listing
from .model import Report, Request, seconds

if TYPE_CHECKING:
    from .shift_fit import Floats
    from .slowdowns import Key, Series, Slowdown

_SQL = named_queries("lifecycle.queries", "internal/regressions.sql")
_COLUMNS = [
    *("name", "pool", "stage", "step", "since", "p50_before", "p50_after", "slowdown", "hours_per_day", "change"),
    *("commit", "also", "cause", "system", "kind", "since_low", "since_high", "count_before", "count_after"),
]
_LEAST_RUNS = 10
_LEAST_DAYS = 6
_NEEDS = f"It takes {_LEAST_RUNS} runs of the same work over {_LEAST_DAYS} days, or over 10 days for waits and groups."
# Of one system, shared out among its series.
_MOST_RUNS = 600_000
# Two weeks show each weekday twice.
_FULL_DAYS = 13
_DAY = timedelta(days=1)
_HOUR_S = 3600
# So much more work a day can by itself make waits longer.
_MORE_LOAD = 1.1
_MOST_NOTED = 5


def _prepare(request: Request) -> None:
    request.params |= {"least_runs": _LEAST_RUNS, "least_days": _LEAST_DAYS}


def _finish(request: Request, table: Table) -> None:
    candidates, table.rows, table.columns = table.rows, [], list(_COLUMNS)
    chosen = [row for row in candidates if row["is_long"]]
    series = _series(request, chosen) if chosen else []
    usable = [one for one in series if one.is_long_enough]
    if usable:
        _search(request, table, usable, {row["system"]: row["long_series"] for row in chosen})
        table.notes += _search_notes(candidates, series, usable)
    elif request.records:
        table.notes.append(Caveat(f"There is too little history to tell. {_NEEDS}"))
    pools = {(row["system"], row["pool"] or request.filters.pool) for row in chosen}
    timing.note_period(request, pools, "Runs in that time are compared, but hours_per_day leaves it out.")


def _series(request: Request, chosen: list[dict[str, Any]]) -> list[Series]:
    """The chosen series with their runs, and those of the groups."""
    from .slowdowns import Series  # Here, since it loads numpy.

    in_system = Counter(row["system"] for row in chosen)
    by_hash = {row["series"]: row for row in chosen}
    scopes: dict[int, float] = {}
    for row in chosen:
        row["share"] = min(_MOST_RUNS / in_system[row["system"]] / row["runs"], 1.0)
        scopes[row["scope_hash"]] = max(row["share"], scopes.get(row["scope_hash"], 0))
    asked = {"series": list(by_hash), "shares": [row["share"] for row in chosen]}
    runs = request.query(_SQL["runs"], **asked, scopes=list(scopes), scope_shares=list(scopes.values())).rows
    has_whole_groups = not any(request.params[key] for key in ("name", "host", "outcome"))
    groups = request.query(_SQL["groups"]).rows if has_whole_groups else []
    return sorted(map(Series, [*(by_hash[row["series"]] | row for row in runs), *groups]), key=lambda one: one.key)


def _search(request: Request, table: Table, series: list[Series], searched: dict[str, int]) -> None:
    """Each system by itself, so that none changes another's findings. `searched` has their numbers of series."""
    from .slowdowns import fold, search

    findings, doubts = [], []
    for system, number in searched.items():
        for slowdown in fold(search([one for one in series if one.key.system == system], number)):
            if doubt := _doubt(request, slowdown):
                doubts.append(doubt)
            else:
                findings.append(slowdown)
    findings.sort(key=lambda one: (-_hours_per_day(request, one)[0], one.key))
    changes = request.query(SQL["changes"], pool="").rows if findings else []
    table.rows = [_row(request, one, changes) for one in findings]
    _number_causes(findings, table.rows)
    table.notes += doubts[:_MOST_NOTED]
    if doubts[_MOST_NOTED:]:
        table.notes.append(f"There are {len(doubts) - _MOST_NOTED:,} more such changes.")


def _time(time_s: float) -> datetime:
    return datetime.fromtimestamp(time_s, UTC)


def _per_day(request: Request, one: Slowdown, runs: slice, amounts: Floats | None = None) -> tuple[float, bool]:
    """These runs, or their amounts, a day of covered time, and True. With under a day of that: a day of all time."""
    key, times_s = one.key, one.series.runs.times_s
    start, end = _time(times_s[runs.start]), _time(times_s[min(runs.stop, len(times_s) - 1)])
    gaps = request.records[key.system].gaps(key.pool or request.filters.pool, start, end)
    is_covered = not gaps or end - start - timedelta(seconds=seconds_in(gaps)) >= _DAY
    gaps = gaps if is_covered else []
    counted = [1.0] * (runs.stop - runs.start) if amounts is None else amounts[runs].tolist()
    for gap in gaps:
        first, last = times_s[runs].searchsorted([time.timestamp() for time in gap])
        counted[first:last] = [0] * (last - first)
    days = (end - start - timedelta(seconds=seconds_in(gaps))) / _DAY
    return sum(counted) / one.series.share / max(days, 1), is_covered


def _hours_per_day(request: Request, one: Slowdown) -> tuple[float, bool]:
    runs, is_covered = _per_day(request, one, one.after)
    return runs * one.added_s / _HOUR_S, is_covered


def _medians_s(one: Slowdown) -> list[float]:
    return [round(statistics.median(one.series.lengths_s[side].tolist()), 6) for side in (one.before, one.after)]


def _subject(key: Key) -> str:
    if key.kind == "group":
        return f"groups of {key.name}" if key.name else "groups"
    part = "waits" if key.stage == "queued" else key.step or key.stage
    return part + (f" of {key.name}" if key.name else "") + (f" in {key.pool}" if key.pool else "")


def _doubt(request: Request, one: Slowdown) -> Message | None:
    """Why a slowdown is no finding, as a note."""
    before, after = map(duration, _medians_s(one))
    text = f"The p50 of {_subject(one.key)} went from {before} to {after} at {clock(_time(one.since_s))}"
    if one.is_new:
        return Caveat(f"{text}. That may yet pass: a finding has lasted {count(one.bar.days_after, 'day')}.")
    old, new = (_per_day(request, one, side, one.series.loads_s)[0] for side in (one.before, one.after))
    if not 0 < old * _MORE_LOAD < new:
        return None
    since, until = _time(int(one.since_s)), request.filters.until
    return Message(
        f"{text}, but the load rose too, by {new / old - 1:.0%}, so it is no finding. See ",
        Question(
            "report", "backlogs", {"system": one.key.system, "pool": one.key.pool, "since": since, "until": until}
        ),
        ".",
    )


def _row(request: Request, one: Slowdown, changes: list[dict[str, Any]]) -> dict[str, Any]:
    hours, is_covered = _hours_per_day(request, one)
    row: dict[str, Any] = one.key._asdict()
    row |= {"since": _time(one.since_s), "since_low": _time(one.low_s), "since_high": _time(one.high_s)}
    row["p50_before"], row["p50_after"] = _medians_s(one)
    row["count_before"], row["count_after"] = (side.stop - side.start for side in (one.before, one.after))
    # Its own parts go without saying.
    effects = [other for other in one.effects if other.key.stage != one.key.stage]
    return row | {
        "slowdown": round(one.ratio - 1, 4),
        "hours_per_day": round(hours, 4) if is_covered else None,
        "change": _nearest_change(row, changes),
        "commit": one.commit,
        "also": ", ".join(f"{_subject(other.key)} {other.ratio - 1:+.0%}" for other in effects) or None,
    }


def _nearest_change(row: dict[str, Any], changes: list[dict[str, Any]]) -> str | None:
    """Of the pool's notes, from a day before the slowdown can have begun until it surely had."""
    near = [
        note
        for note in changes
        if note["system"] == row["system"]
        and (not row["pool"] or note["pool"] in ("*", row["pool"]))
        and row["since_low"] - _DAY <= note["time"] <= row["since_high"] + timedelta(hours=1)
    ]
    return min(near, key=lambda note: abs(note["time"] - row["since"]))["reason"] if near else None


def _number_causes(findings: list[Slowdown], rows: list[dict[str, Any]]) -> None:
    """Findings that began together share a number."""
    firsts: list[Slowdown] = []
    for one, row in zip(findings, rows, strict=True):
        row["cause"] = next((n for n, first in enumerate(firsts, 1) if first.began_with(one, _HOUR_S)), len(firsts) + 1)
        firsts += [one] if row["cause"] > len(firsts) else []


def _search_notes(candidates: list[dict[str, Any]], series: list[Series], usable: list[Series]) -> list[str]:
    of_systems = {row["system"]: row for row in candidates}.values()
    total = sum(row["all_series"] for row in of_systems) + sum(one.key.kind == "group" for one in series)
    untested = sum(row["long_series"] for row in of_systems) - sum(row["is_long"] for row in candidates)
    searched = len(usable) + untested
    notes: list[str] = [f"Searched {searched:,} series: the times of a stage or step of a job or a pool, or of groups."]
    if untested:
        notes.append(f"A first look chose the {len(usable):,} that moved most, and only those were tested.")
    if total > searched:
        notes.append(f"{total - searched:,} more had too little history to tell. {_NEEDS}")
    timed = {one.key.system for one in usable if one.key.stage == "running"}
    if blind := {row["system"] for row in of_systems} - timed:
        notes.append(
            Caveat(f"No run times of {listing(sorted(blind))} were compared: no named job has enough history.")
        )
    if max(one.runs.days for one in usable) < _FULL_DAYS:
        notes.append(Caveat("With under two weeks of history, small slowdowns are missed and weekdays can mislead."))
    if any(one.share < 1 for one in usable):
        notes.append("The figures of the largest series are from a sample of their runs.")
    return notes


REPORT = Report(
    "regressions",
    "What got slower, and since when?",
    "No lasting slowdown was found",
    (options.STAGE, options.OUTCOME, options.HOST),
    seconds("p50_before", "p50_after"),
    prepare=_prepare,
    finish=_finish,
)
