"""Whether a change made a difference."""

from __future__ import annotations

import contextlib
from bisect import bisect
from datetime import UTC, datetime
from itertools import groupby
from operator import itemgetter
from typing import Any, NamedTuple

from lifecycle._ask.coverage import Period, merged, seconds_in
from lifecycle._base.errors import UsageError
from lifecycle._base.filters import NO_END, NO_START
from lifecycle._base.message import Caveat, Message, Param
from lifecycle._base.option import Option
from lifecycle._base.table import Table
from lifecycle._base.text import clock, count, duration, parse_time
from lifecycle._base.vocabulary import STAGES

from . import grouping, options, samples
from .explain import SQL, listing
from .model import Report, Request, seconds
from .rows import keep_stages
from .run import query_text

_BY = options.ATTEMPT_COLUMNS
_LEVELS = {"p50": 0.5, "p90": 0.9}
_TIMES = [f"{name}_{part}" for name in _LEVELS for part in ("before", "after", "diff", "low", "high")]
_COLUMNS = ["stage", "verdict", "count_before", "count_after", "load_before", "load_after", *_TIMES]
_NO_ROW: dict[str, Any] = {"arrived": 0, "starts_s": [], "lengths_s": [], "other_starts_s": []}
_LOAD_RATIO = 1.25


def _prepare(request: Request) -> None:
    params = request.params
    samples.check(request)
    if not params["split"] and len(params["by"]) != 1:
        raise UsageError(
            "compare needs either ", Param("split"), " or one ", Param("by"), f". {_known_changes(request)}"
        )
    if params["values"] and params["split"]:
        raise UsageError(Param("values"), " and ", Param("split"), " do not go together: each chooses the two sides")
    try:
        params["values"] = [grouping.text_of(params["by"][0], value, request.filters.tz) for value in params["values"]]
    except ValueError as error:
        raise UsageError(Param("values"), f": {error}") from None
    if params["values"] and (len(set(params["values"])) != 2 or len(params["values"]) != 2):
        raise UsageError(Param("values"), " takes two different values of the key in ", Param("by"), ", such as 1,2")
    params["is_split"] = bool(params["split"])
    params["split"] = _split_time(request, params["split"]) if params["split"] else NO_START


def _known_changes(request: Request) -> str:
    changes = request.query(SQL["changes"]).rows
    texts = [f"{row['reason']!r} at {clock(row['time'])}" for row in changes]
    return f"Change notes: {listing(texts) or 'none'}"


def _matching(changes: list[dict[str, Any]], split: str) -> list[dict[str, Any]]:
    if split == "change":
        return [row for row in changes if row["time"] == changes[0]["time"]]
    found = [row for row in changes if row["reason"] == split]
    return found or [row for row in changes if split.lower() in row["reason"].lower()]


def _split_time(request: Request, split: str | datetime) -> datetime:
    """A change note also settles the system and pool, since other pools would only thin its effect."""
    if isinstance(split, datetime):
        return split
    with contextlib.suppress(ValueError):
        return parse_time(split, request.moment.now)
    found = _matching(request.query(SQL["changes"]).rows, split)
    if not found and (outside := _matching(request.query(SQL["changes"], since=NO_START, until=NO_END).rows, split)):
        where = f": the change {outside[0]['reason']!r} at {clock(outside[0]['time'])} lies outside the period. Widen "
        raise UsageError(Param("split"), where, Param("since"), " and ", Param("until"), " to hold time on both sides")
    if len({row["time"] for row in found}) != 1:
        fault = "matches change notes at several times" if found else "is neither a time nor in a change note"
        raise UsageError(Param("split"), f": {split!r} {fault}. {_known_changes(request)}")
    pools = sorted({(row["system"], row["pool"]) for row in found})
    if len(pools) == 1:
        request.params["system"], request.params["pool"] = pools[0]
    scope = f"the pool {pools[0][1]} alone" if len(pools) == 1 else "every pool that the filters select"
    request.notes.append(f"The change is {found[0]['reason']!r}, and the figures are of {scope}.")
    time: datetime = found[0]["time"]
    return time


def _sides(request: Request, table: Table) -> list[str]:
    params = request.params
    if params["is_split"]:
        noun = samples.noun(request).capitalize()
        table.notes.append(f"{noun}s are before or after {clock(params['split'])} by their start.")
        return ["before", "after"]
    [key] = params["by"]
    found = sorted({row["side"] for row in table.rows}, key=int if key in ("size", "hour_of_day") else str)
    # Attempts that do not state the key are a side only where there is no other.
    sides: list[str] = params["values"] or ([side for side in found if side] if len(found) > 2 else found)
    name = key.removeprefix("attrs.")
    if len(sides) != 2:
        known = listing([_shown(request, side) for side in found])
        raise UsageError(
            f"compare needs two values of {name}: choose them with ", Param("values"), f". It has: {known}"
        )
    table.notes.append(
        f"Before is {name} {_shown(request, sides[0])!r}, and after is {name} {_shown(request, sides[1])!r}."
    )
    return sides


def _shown(request: Request, side: str) -> str:
    [key] = request.params["by"]
    value = grouping.typed(key, side, request.filters.tz) if key in ("size", *options.CALENDAR_KEYS) else side
    return clock(value) if isinstance(value, datetime) else str(value)


def _mistyped(request: Request, table: Table) -> list[str]:
    missing = [value for value in request.params["values"] if all(row["side"] != value for row in table.rows)]
    if not missing:
        return []
    key = request.params["by"][0].removeprefix("attrs.")
    sides = sorted({row["side"] for row in request.query(query_text(request.file), values=[]).rows} - {""})
    found, missing = ([_shown(request, side) for side in each] for each in (sides, missing))
    return [Caveat(f"Nothing has the {key} {one!r}. There are: {listing(found, one) or 'none'}.") for one in missing]


def _compare(before: dict[str, Any], after: dict[str, Any], among: int) -> dict[str, Any]:
    from .bootstrap import Sample, interval, percentile

    sides = [Sample(side["starts_s"], side["lengths_s"]) for side in (before, after)]
    row: dict[str, Any] = {"count_before": len(before["starts_s"]), "count_after": len(after["starts_s"])}
    moves = set()
    for name, level in _LEVELS.items():
        old, new = (percentile(sample, level) for sample in sides)
        low, high = interval(sides[0], sides[1], level, among) or (None, None)
        difference = None if old is None or new is None else round(new - old, 6)
        row |= {f"{name}_before": old, f"{name}_after": new, f"{name}_diff": difference}
        row |= {f"{name}_low": low, f"{name}_high": high}
        if low is None or high is None:
            moves.add("too few")
        elif low > 0 or high < 0:
            moves.add("slower" if low > 0 else "faster")
    return row | {"verdict": "mixed" if len(moves) > 1 else next(iter(moves), "no change seen")}


class _Span(NamedTuple):
    """A side's time from its first start to its last, and the parts of it that may lack attempts."""

    covered_s: float
    gaps: list[Period]


def _starts_s(row: dict[str, Any]) -> list[float]:
    return [*row["starts_s"], *row["other_starts_s"]]


def _span(request: Request, total: dict[str, Any]) -> _Span:
    if not (starts_s := _starts_s(total)):
        return _Span(0, [])
    whole = datetime.fromtimestamp(min(starts_s), UTC), datetime.fromtimestamp(max(starts_s), UTC)
    pool = request.params["pool"]
    gaps = merged(gap for system in total["systems"] for gap in request.records[system].gaps(pool, *whole))
    return _Span(seconds_in([whole]) - seconds_in(gaps), gaps)


def _total(rows: list[dict[str, Any]], side: str) -> dict[str, Any]:
    """A side's totals, of all parts together."""
    own = [row for row in rows if (row["stage"], row["side"]) == ("total", side)]
    counts = {key: sum(row[key] for row in own) for key in ("arrived", "open", "never_ran")}
    lists = {key: [item for row in own for item in row[key]] for key in ("starts_s", "other_starts_s")}
    return counts | lists | {"systems": {system for row in own for system in row["systems"]}}


def _load(row: dict[str, Any], span: _Span) -> float | None:
    """Attempts an hour that entered the stage, in covered time."""
    edges_s = [time.timestamp() for gap in span.gaps for time in gap]
    arrived = sum(bisect(edges_s, start_s) % 2 == 0 for start_s in _starts_s(row)) if edges_s else row["arrived"]
    return round(arrived / span.covered_s * 3600, 6) if span.covered_s > 0 else None


def _stage_rows(found: list[dict[str, Any]], sides: list[str], spans: list[_Span], among: int) -> list[dict[str, Any]]:
    """The comparison of one part."""
    by_stage, rows = {(row["stage"], row["side"]): row for row in found}, []
    for stage in (*STAGES, "total"):
        before, after = (by_stage.get((stage, side), _NO_ROW) for side in sides)
        if before["arrived"] or after["arrived"]:
            loads = {"load_before": _load(before, spans[0]), "load_after": _load(after, spans[1])}
            rows.append({"by": found[0]["part"], "stage": stage, **loads, **_compare(before, after, among)})
    return rows


def _comparisons(rows: list[dict[str, Any]]) -> int:
    """The parts that have samples enough on both sides, or 1."""
    from .bootstrap import LEAST_SAMPLES

    full = {(tuple(row["part"]), row["side"]) for row in rows if len(row["lengths_s"]) >= LEAST_SAMPLES}
    return max(len(full) - len({part for part, _ in full}), 1)


def _size_of_change(rows: list[dict[str, Any]]) -> tuple[bool, float]:
    """A change that is sure comes before any that may be chance. Of the first, only sure differences count."""
    sure = [abs(row[f"{name}_diff"]) for row in rows for name in _LEVELS if _is_sure(row, name)]
    medians = [abs(row["p50_diff"]) for row in rows if row["p50_diff"] is not None]
    return bool(sure), max(sure or medians, default=-1)


def _is_sure(row: dict[str, Any], name: str) -> bool:
    return row[f"{name}_low"] is not None and not row[f"{name}_low"] <= 0 <= row[f"{name}_high"]


def _finish(request: Request, table: Table) -> None:
    params = request.params
    table.notes += _mistyped(request, table)
    if table.rows:
        sides = _sides(request, table)
        table.rows = [row for row in table.rows if row["side"] in sides]
        totals = [_total(table.rows, side) for side in sides]
        spans = [_span(request, total) for total in totals]
        among = _comparisons(table.rows)
        keep_stages(table, params["stage"])
        parts = [_stage_rows(list(found), sides, spans, among) for _, found in groupby(table.rows, itemgetter("part"))]
        table.rows = [row for rows in sorted(parts, key=_size_of_change, reverse=True) for row in rows]
        table.notes += _warnings(request, table, totals, spans) + _advice(request, table, among)
    table.columns = ["by", *_COLUMNS]
    grouping.spread(table, params["by"] if params["is_split"] else [], _BY, request.filters.tz)


def _warnings(request: Request, table: Table, totals: list[dict[str, Any]], spans: list[_Span]) -> list[str]:
    from .bootstrap import LEAST_BLOCKS, LEAST_SAMPLES

    noun = samples.noun(request)
    notes = [f"diff is after less before, and low to high its 99% interval. load is {noun}s an hour."]
    if any(row["verdict"] == "too few" for row in table.rows):
        notes.append(
            f"An interval needs {LEAST_SAMPLES} {noun}s on each side, in {LEAST_BLOCKS} or more twelfths of its time."
        )
    if gaps := merged(gap for span in spans for gap in span.gaps):
        notes.append(f"The records may lack jobs for {duration(seconds_in(gaps))}, which load leaves out.")
    old, new = map(_load, totals, spans)
    if old and new and max(old, new) > _LOAD_RATIO * min(old, new):
        notes.append(
            Caveat(f"The load changed too, by {new / old - 1:+.0%}, which may by itself explain a difference.")
        )
    if unfinished := sum(total["open"] for total in totals):
        notes.append(
            f"Still open, and left out of their last stage: {count(unfinished, noun)}, {totals[1]['open']:,} of "
            "them after. That makes their side look faster."
        )
    return notes + samples.group_notes(request, sum(total["never_ran"] for total in totals))


def _advice(request: Request, table: Table, among: int) -> list[str]:
    params = request.params
    if among > 1:
        return [f"The largest sure change is first. The intervals are wider for being among {among:,} comparisons."]
    is_mixture = params["is_split"] and request.kind == "job" and not (params["by"] or params["name"])
    if is_mixture and any(row["verdict"] == "no change seen" for row in table.rows):
        text = "A change in one job of many hardly moves these percentiles. Look for it with "
        return [
            Message(text, Param("by", "name"), ", and for what it does to a push with ", Param("kind", "group"), ".")
        ]
    return []


REPORT = Report(
    "compare",
    "Did a change help?",
    "No attempt with a stage began",
    (
        Option("split", "A time, words from a change note, or `change` for the newest such note", "WHEN"),
        options.by(_BY, "With a split, compare each value by itself, and with none two values, of"),
        options.names("values", "Which two values to compare, as before and after", "A,B"),
        samples.KIND,
        options.STARTED,
        options.OUTCOME,
        options.HOST,
        options.STAGE,
    ),
    seconds(*_TIMES),
    by_columns=_BY,
    prepare=_prepare,
    finish=_finish,
)
