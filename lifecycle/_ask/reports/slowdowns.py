"""Which shifts in a series are slowdowns worth telling, and which of those only follow from another."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from . import shifts
from .shifts import DAY_S, Runs

# The log of the odds that a shift needs, beyond the log of the number of series that were searched.
_EVIDENCE = 2.0
# Of a wide series' names or pools, so many must have slowed. Otherwise those few are told by themselves.
_BROAD = 2 / 3
_LEAST_PEERS = 4
# A part that slowed by this much more than its whole, as a logarithm, has a cause of its own.
_BEYOND_THE_WHOLE = 0.25
_LEAST_RUNS_OF_WORK = 3
_WEEK_DAYS = 7


class Bar(NamedTuple):
    """What a slowdown must clear."""

    ratio: float
    added_s: float
    days: float
    """Of runs, on each side."""
    more_evidence: float = 0


WORK = Bar(ratio=1.15, added_s=2, days=3)
# Waits swing far more than work does, and a backlog can take days to clear. A group's time has waits in it.
WAIT = Bar(ratio=1.5, added_s=30, days=5, more_evidence=2)
GROUP = Bar(ratio=1.15, added_s=30, days=5, more_evidence=2)


class Key(NamedTuple):
    """An empty name or pool stands for all, and an empty step for the whole stage."""

    system: str
    kind: str
    name: str
    pool: str
    stage: str
    step: str

    @property
    def bar(self) -> Bar:
        return GROUP if self.kind == "group" else WAIT if self.stage == "queued" else WORK

    def holds(self, other: Key) -> bool:
        """Whether the other's attempts are among this one's."""
        return self.kind == other.kind and self.name in ("", other.name) and self.pool in ("", other.pool)


class Series:
    """A row of regressions.sql, less the runs of work that is too rare to compare."""

    def __init__(self, row: Mapping[str, Any]) -> None:
        self.key = Key(*(row[name] for name in Key._fields))
        self.share: float = row["share"]
        self.score: float | None = row["score"]
        """How far it seemed to move, at the query's first look. None if it was too short for that."""
        works = np.array(row["works"])
        usual = np.bincount(works)[works] >= _LEAST_RUNS_OF_WORK

        def column(name: str) -> Any:
            return np.array(row[name])[usual]

        times_s = column("times_us") / 1e6
        self.lengths_s, self.loads_s, self.parts = column("lengths_us") / 1e6, column("loads_s"), column("parts")
        self.commits, self.commit_names = column("commits"), row["commit_names"]
        traits = (*(shifts.codes(column(name)) for name in ("hosts", "users", "branches")), *shifts.rhythm(times_s))
        self.runs = Runs(times_s, np.log(np.maximum(self.lengths_s, 1)), shifts.codes(works[usual]), traits)

    @property
    def is_long_enough(self) -> bool:
        return len(self.runs) >= 2 * shifts.LEAST_RUNS and self.runs.days >= 2 * self.key.bar.days


@dataclass
class Slowdown:
    series: Series
    before: slice
    after: slice
    ratio: float
    """Like for like."""
    added_s: float
    """To a usual run."""
    since_s: float
    low_s: float
    high_s: float
    commit: str | None
    is_new: bool
    """It has not lasted long enough to be told from something that will pass."""
    effects: list[Slowdown] = field(default_factory=list)

    @property
    def key(self) -> Key:
        return self.series.key

    def began_with(self, other: Slowdown, slack_s: float) -> bool:
        is_near = self.low_s - slack_s <= other.high_s and other.low_s - slack_s <= self.high_s
        return is_near and self.key.system == other.key.system


def search(all_series: Sequence[Series], searched: int) -> list[Slowdown]:
    """The slowdowns that last to the end. `searched` counts the series that these were chosen from."""
    by_key = {series.key: series for series in all_series}
    found: list[Slowdown] = []
    for series in all_series:
        if not series.is_long_enough:
            continue
        evidence = math.log(max(searched, 10)) + _EVIDENCE + series.key.bar.more_evidence
        for view in _views(series, by_key.get(series.key._replace(name="")) if series.key.name else None):
            if own := list(_slowdowns(series, view, evidence)):
                found += own
                break
    return found


def fold(slowdowns: Sequence[Slowdown]) -> list[Slowdown]:
    """Those that follow from no other, each with the ones that follow from it as its `effects`."""

    def causes_first(one: Slowdown) -> tuple[Any, ...]:
        key = one.key
        # A step that makes up half of its stage's slowdown comes before that stage.
        weight_s = one.added_s * (2 if key.step else 1)
        return key.kind == "group", key.stage == "queued", one.is_new, bool(key.name) + bool(key.pool), -weight_s, key

    causes: list[Slowdown] = []
    for one in sorted(slowdowns, key=causes_first):
        cause = next((other for other in causes if _explains(other, one)), None)
        (cause.effects if cause else causes).append(one)
    return causes


def _explains(cause: Slowdown, effect: Slowdown) -> bool:
    first, second = cause.key, effect.key
    if first == second or not cause.began_with(effect, 2 * DAY_S):
        return False
    if second.kind == "group":
        return first.kind != "group"
    if second.stage == "queued":
        return first.pool in ("", second.pool)
    if first.stage != second.stage or not first.holds(second):
        return False
    if first.step and first.step != second.step:
        return not second.step and 2 * cause.added_s >= effect.added_s
    return first.step != second.step or math.log(effect.ratio / cause.ratio) < _BEYOND_THE_WHOLE


def _views(series: Series, peers: Series | None) -> Iterator[Runs]:
    """Beside its peers, which share its good and bad days, a series is steadier. Alone it shows what hit them too."""
    if peers and series.key.kind == "job" and len(np.unique(peers.parts)) >= _LEAST_PEERS:
        yield shifts.less_peers(series.runs, peers.runs)
    yield series.runs


def _slowdowns(series: Series, view: Runs, evidence: float) -> Iterator[Slowdown]:
    bar, least = series.key.bar, math.log(series.key.bar.ratio)
    edges = [0, *shifts.cuts(view, evidence), len(view)]
    steps = list(zip(edges, edges[1:], edges[2:], strict=False))
    sizes = [shifts.fit(series.runs[start:end], cut - start).size for start, cut, end in steps]
    for place, (start, cut, end) in enumerate(steps):
        if min(itertools.accumulate(sizes[place:])) < least or shifts.fit(view[start:end], cut - start).size < least:
            continue
        # Back to where it was, after a lull.
        is_short = bar is not WORK or view[start:cut].days < _WEEK_DAYS
        if place and is_short and sizes[place - 1] + sizes[place] < least:
            continue
        if not shifts.lasts(view[start:], cut - start):
            continue
        found = _dated(series, shifts.chances(view[start:end], cut - start), start, math.exp(sizes[place]))
        is_large = found.added_s >= bar.added_s and _is_broad(series, start, cut, end, sizes[place])
        if is_large and found.since_s - view.times_s[start] >= bar.days * DAY_S:
            yield found


def _dated(series: Series, chances: shifts.Floats, start: int, ratio: float) -> Slowdown:
    runs = series.runs
    low, cut, high = (start + int(place) for place in np.searchsorted(chances.cumsum(), [0.025, 0.5, 0.975]))
    after = slice(cut, start + len(chances))
    usual_s = np.exp(runs.logs[after] - shifts.unexplained(runs[after])).mean()
    # Only a commit that first ran about then can have brought it.
    numbers, firsts = np.unique(series.commits, return_index=True)
    commits = [
        (chances[first - start], -first, series.commit_names[number - 1])
        for number, first in zip(numbers, firsts, strict=True)
        if low <= first <= high and series.commit_names[number - 1]
    ]
    return Slowdown(
        series,
        slice(start, cut),
        after,
        ratio,
        float(usual_s * (1 - 1 / ratio)),
        since_s=runs.times_s[cut],
        low_s=runs.times_s[low - 1],
        high_s=runs.times_s[high],
        commit=max(commits)[-1] if commits else None,
        is_new=runs.times_s[-1] - runs.times_s[cut - 1] < series.key.bar.days * DAY_S,
    )


def _is_broad(series: Series, start: int, cut: int, end: int, size: float) -> bool:
    """Whether most of the series' names and pools slowed by at least half as much as the whole."""
    before, after = series.runs[start:cut], series.runs[cut:end]
    levels = np.bincount(before.works, before.logs, after.works.max() + 1)
    counts = np.bincount(before.works, minlength=len(levels))
    known = counts[after.works] > 0
    moves = (after.logs - (levels / np.maximum(counts, 1))[after.works])[known]
    parts = shifts.codes(series.parts[cut:end][known])
    if not parts.any():
        return len(np.unique(series.parts)) == 1
    return bool(np.mean(np.bincount(parts, moves) / np.bincount(parts) >= size / 2) >= _BROAD)
