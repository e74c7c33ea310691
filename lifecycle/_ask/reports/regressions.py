"""What got slower, and since when."""

from __future__ import annotations

import statistics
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
    from .slowdowns import Key, Series, Slowdown

_SQL = named_queries("lifecycle.queries", "internal/regressions.sql")
_COLUMNS = [
    *("name", "pool", "stage", "step", "since", "p50_before", "p50_after", "slowdown", "hours_per_day", "change"),
    *("commit", "also", "cause", "system", "kind", "since_low", "since_high", "count_before", "count_after"),
]
_LEAST_RUNS = 10
_LEAST_DAYS = 6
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
    rows, table.rows, table.columns = table.rows, [], list(_COLUMNS)
    if not rows:
        table.notes.append(Caveat("There is no history to search: no wait has ended, and no named job has succeeded."))
        return
    from .slowdowns import Series, fold, search  # Here, since it loads numpy.

    has_whole_groups = not any(request.params[key] for key in ("name", "host", "outcome"))
    groups = request.query(_SQL["groups"]).rows if has_whole_groups and any(row["long_series"] for row in rows) else []
    series = [Series(row) for row in (*rows, *groups)]
    findings, doubts = [], []
    counts = {row["system"]: (row["all_series"], row["long_series"]) for row in rows}
    for system, (_, searched) in counts.items():
        for slowdown in fold(search([one for one in series if one.key.system == system], searched)):
            if doubt := _doubt(request, slowdown):
                doubts.append(doubt)
            else:
                findings.append(slowdown)
    findings.sort(key=lambda one: (-_hours_per_day(request, one)[0], one.key))
    changes = request.query(SQL["changes"], pool="").rows if findings else []
    table.rows = [_row(request, one, changes) for one in findings]
    _number_causes(findings, table.rows)
    total, long = map(sum, zip(*counts.values(), strict=True))
    unseen = long - sum(row["is_long"] for row in rows)
    table.notes += [*doubts[:_MOST_NOTED], *_search_notes(series, total + len(groups), unseen)]
    pools = {(one.key.system, one.key.pool or request.filters.pool) for one in series}
    timing.note_period(request, pools, "Runs in that time are compared, but hours_per_day leaves it out.")


def _time(time_s: float) -> datetime:
    return datetime.fromtimestamp(time_s, UTC)


def _per_day(request: Request, one: Slowdown, runs: slice, amounts: Any) -> tuple[float, bool]:
    """The amounts of these runs for each day of covered time, and True. With under a day of that, for each day."""
    key, times_s = one.key, one.series.runs.times_s
    start, end = _time(times_s[runs.start]), _time(times_s[min(runs.stop, len(times_s) - 1)])
    gaps = request.records[key.system].gaps(key.pool or request.filters.pool, start, end)
    is_covered = not gaps or end - start - timedelta(seconds=seconds_in(gaps)) >= _DAY
    gaps = gaps if is_covered else []
    counted = amounts[runs].copy()
    for gap in gaps:
        first, last = times_s[runs].searchsorted([time.timestamp() for time in gap])
        counted[first:last] = 0
    days = (end - start - timedelta(seconds=seconds_in(gaps))) / _DAY
    return float(counted.sum()) / one.series.share / max(days, 1), is_covered


def _hours_per_day(request: Request, one: Slowdown) -> tuple[float, bool]:
    runs, is_covered = _per_day(request, one, one.after, one.series.parts > 0)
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


def _search_notes(series: list[Series], total: int, unseen: int) -> list[str]:
    """`total` counts all series. `unseen` of them were long enough, but moved too little for the query to give them."""
    needs = f"{_LEAST_RUNS} runs of the same work over {_LEAST_DAYS} days, and 10 days for waits and groups"
    usable = [one for one in series if one.is_long_enough]
    if not usable:
        return [Caveat(f"There is too little history to tell. It takes {needs}.")]
    searched = len(usable) + unseen
    notes: list[str] = [f"Searched {searched:,} series: the times of a stage or step of a job or a pool, or of groups."]
    if unseen:
        notes.append(f"A first look chose the {len(usable):,} that moved most, and only those were tested.")
    if blind := {one.key.system for one in usable} - {one.key.system for one in usable if one.key.stage == "running"}:
        notes.append(
            Caveat(f"No run times of {listing(sorted(blind))} were compared: that takes jobs whose names recur.")
        )
    if total > searched:
        notes.append(f"{total - searched:,} more had too little history to tell. It takes {needs}.")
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
