"""Which shifts in a series are slowdowns worth telling, and which of those only follow from another."""

from __future__ import annotations

import itertools
import math
import statistics
import zlib
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from . import shift_fit, shift_odds, shifts
from .shift_fit import DAY_S, LEAST_DAYS, Floats, Runs
from .shift_odds import Usual

# Of a wide series' names or pools, so many must have slowed. Otherwise those few are told by themselves.
_BROAD = 2 / 3
_LEAST_PEERS = 4
_LEAST_LUCK = 0.03
# A part that slowed by this much more than its whole, as a logarithm, has a cause of its own.
_BEYOND_THE_WHOLE = 0.25
_LEAST_RUNS_OF_WORK = 3
_WEEK_DAYS = 7


class Bar(NamedTuple):
    """What a slowdown must clear."""

    ratio: float
    added_s: float
    days_before: int
    days_after: int
    evidence: float
    """The log of its odds, beyond the log of the number of series that were searched."""
    luck: float
    """How much days are taken to differ anyway, where too few other series show it."""
    evidence_of_runs: float = math.inf
    """What is enough in place of `evidence`, where the runs are weighed one by one."""


ONE_JOB = Bar(ratio=1.15, added_s=2, days_before=LEAST_DAYS, days_after=LEAST_DAYS, evidence=0.3, luck=0.08)
# Once its peers have shown which days were bad for all, a job's runs say more than its days.
BESIDE_PEERS = ONE_JOB._replace(evidence=2, evidence_of_runs=-2.4)
# What hits many jobs at once is often an incident, which can take days to pass.
SHARED = ONE_JOB._replace(days_after=5, evidence=2)
# Waits swing far more than work does. A group's time has waits in it.
WAIT = Bar(ratio=1.5, added_s=30, days_before=5, days_after=5, evidence=3, luck=1)
GROUP = WAIT._replace(ratio=1.15, luck=0.15)
# Enough to say that groups suffered from a slowdown that was found elsewhere, and never a finding by itself.
EFFECT = ONE_JOB._replace(ratio=1.1, evidence=-2)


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
        if self.kind == "group":
            return GROUP
        return WAIT if self.stage == "queued" else ONE_JOB if self.name else SHARED

    def holds(self, other: Key) -> bool:
        """Whether the other's attempts are among this one's."""
        return self.kind == other.kind and self.name in ("", other.name) and self.pool in ("", other.pool)


class Series:
    """A row of regressions.sql with its runs, less those of work that is too rare to compare."""

    def __init__(self, row: Mapping[str, Any]) -> None:
        self.key = Key(*(row[name] for name in Key._fields))
        self.share: float = row["share"]
        works = np.array(row["works"])
        usual = np.bincount(works)[works] >= _LEAST_RUNS_OF_WORK

        def column(name: str) -> Any:
            return np.array(row[name])[usual]

        times_s = column("times_us") / 1e6
        self.lengths_s, self.loads_s, self.parts = column("lengths_us") / 1e6, column("loads_s"), column("parts")
        self.commits, self.commit_names = column("commits"), row["commit_names"]
        traits = (
            *(shift_fit.codes(column(name)) for name in ("hosts", "users", "branches")),
            *shift_fit.rhythm(times_s),
        )
        commits = np.array([zlib.crc32(name.encode()) for name in self.commit_names])[self.commits - 1]
        logs = np.log(np.maximum(self.lengths_s, 1))
        self.runs = Runs(times_s, logs, shift_fit.codes(works[usual]), column("hosts"), commits, traits)

    @property
    def is_long_enough(self) -> bool:
        return len(self.runs) >= 2 * shift_fit.LEAST_RUNS and self.runs.days >= 2 * self.key.bar.days_before


@dataclass
class Slowdown:
    series: Series
    bar: Bar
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
    effects: list[Slowdown] = field(default_factory=list)

    @property
    def key(self) -> Key:
        return self.series.key

    @property
    def is_new(self) -> bool:
        """Whether it is too young to be told from something that will pass."""
        times_s = self.series.runs.times_s
        return bool(times_s[-1] - times_s[self.after.start - 1] < self.bar.days_after * DAY_S)

    def began_with(self, other: Slowdown, slack_s: float) -> bool:
        is_near = self.low_s - slack_s <= other.high_s and other.low_s - slack_s <= self.high_s
        return is_near and self.key.system == other.key.system


def search(all_series: Sequence[Series], searched: int) -> list[Slowdown]:
    """The slowdowns in one system that last to the end. `searched` counts the series that these were chosen from."""
    by_key = {series.key: series for series in all_series}
    alone = {key: series.runs for key, series in by_key.items()}
    # Beside its peers, which share its good and bad days, a job is steadier. Alone it shows what hit them too.
    beside_peers = {
        key: shift_fit.less_peers(runs, peers) for key, runs in alone.items() if (peers := _peers(by_key[key], by_key))
    }

    def look(key: Key, view: Runs, bar: Bar, usual: Usual) -> list[Slowdown]:
        tries = math.log(max(searched, 10))
        cuts = shifts.cuts(view, shifts.Evidence(tries + bar.evidence, tries + bar.evidence_of_runs), usual)
        return list(_slowdowns(by_key[key], view, cuts, bar, usual))

    found: dict[Key, list[Slowdown]] = {}
    for views in (beside_peers, alone):
        usual = _usual(views)
        for key, view in views.items():
            if not found.get(key):
                bar = BESIDE_PEERS if views is beside_peers else SHARED if key in found else key.bar
                found[key] = look(key, view, bar, usual.get(key.stage, Usual(bar.luck)))
    for key, view in alone.items():
        if key.kind == "group" and not found[key] and any(found.values()):
            found[key] = look(key, view, EFFECT, Usual(EFFECT.luck))
    return [slowdown for own in found.values() for slowdown in own]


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
    return [one for one in causes if one.bar is not EFFECT]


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


def _peers(series: Series, by_key: Mapping[Key, Series]) -> Runs | None:
    """The runs of the other jobs in that stage and step: those of its pool if there are enough, else of its system."""
    key = series.key
    for pool in (key.pool, "") if key.kind == "job" and key.name else ():
        if whole := by_key.get(key._replace(name="", pool=pool)):
            others = ~np.isin(whole.parts, np.unique(series.parts))
            if len(np.unique(whole.parts[others])) >= _LEAST_PEERS:
                return whole.runs[others]
    return None


def _usual(views: Mapping[Key, Runs]) -> dict[str, Usual]:
    """For each stage that several names go through."""
    by_stage = defaultdict(list)
    for key, runs in views.items():
        if key.name and key.kind == "job":
            by_stage[key.stage].append(runs)
    return {
        stage: Usual(max(1.5 * statistics.median(map(shift_fit.luck, own)), _LEAST_LUCK), shift_odds.shape_of(own))
        for stage, own in by_stage.items()
        if len(own) >= _LEAST_PEERS
    }


def _slowdowns(series: Series, view: Runs, cuts: list[int], bar: Bar, usual: Usual) -> Iterator[Slowdown]:
    least = math.log(bar.ratio)
    edges = [0, *cuts, len(view)]
    steps = list(zip(edges, edges[1:], edges[2:], strict=False))
    sizes = [shift_fit.fit(view[start:end], cut - start).size for start, cut, end in steps]
    for place, (start, cut, end) in enumerate(steps):
        # Beside peers that got faster, a job only seems slower.
        own_size = shift_fit.fit(series.runs[start:end], cut - start).size
        needed = least if own_size < least else least / 2
        if own_size < least / 3 or min(itertools.accumulate(sizes[place:])) < needed:
            continue
        # Back to where it was, after a lull.
        is_short = bar in (WAIT, GROUP) or view[start:cut].days < _WEEK_DAYS
        if place and is_short and sizes[place - 1] + sizes[place] < least:
            continue
        if not shifts.lasts(view[start:], cut - start):
            continue
        found = _dated(series, shift_odds.chances(view[start:end], cut - start, usual), start, math.exp(own_size), bar)
        is_large = found.added_s >= bar.added_s and _is_broad(series, start, cut, end, own_size)
        if is_large and found.since_s - view.times_s[start] >= bar.days_before * DAY_S:
            yield found


def _dated(series: Series, chances: Floats, start: int, ratio: float, bar: Bar) -> Slowdown:
    runs = series.runs
    cut = start + shift_odds.likeliest(runs.times_s[start : start + len(chances)], chances)
    low, high = (start + int(place) for place in np.searchsorted(chances.cumsum(), [0.025, 0.975]))
    low, high = min(low, cut), max(high, cut)
    after = slice(cut, start + len(chances))
    usual_s = np.exp(runs.logs[after] - shift_fit.unexplained(runs[after])).mean()
    # Only a commit that first ran about then can have brought it.
    numbers, firsts = np.unique(series.commits, return_index=True)
    commits = [
        (chances[first - start], -first, series.commit_names[number - 1])
        for number, first in zip(numbers, firsts, strict=True)
        if low <= first <= high and series.commit_names[number - 1]
    ]
    return Slowdown(
        series,
        bar,
        slice(start, cut),
        after,
        ratio,
        float(usual_s * (1 - 1 / ratio)),
        since_s=runs.times_s[cut],
        low_s=runs.times_s[low - 1],
        high_s=runs.times_s[high],
        commit=max(commits)[-1] if commits else None,
    )


def _is_broad(series: Series, start: int, cut: int, end: int, size: float) -> bool:
    """Whether most of the series' names and pools slowed by at least half as much as the whole."""
    before, after = series.runs[start:cut], series.runs[cut:end]
    levels = np.bincount(before.works, before.logs, after.works.max() + 1)
    counts = np.bincount(before.works, minlength=len(levels))
    known = counts[after.works] > 0
    moves = (after.logs - (levels / np.maximum(counts, 1))[after.works])[known]
    parts = shift_fit.codes(series.parts[cut:end][known])
    if not parts.any():
        return len(np.unique(series.parts)) == 1
    return bool(np.mean(np.bincount(parts, moves) / np.bincount(parts) >= size / 2) >= _BROAD)
