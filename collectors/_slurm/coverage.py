"""What an export shows about itself: the period for which it has all jobs, and the partitions that share nodes."""

from __future__ import annotations

import math
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime
from functools import lru_cache
from itertools import pairwise

from .. import MAX_SKEW, Context
from .ids import node_names
from .runs import ENDS, Run

_NEWEST_SUBMITS = 50
# With fewer jobs than these, what an export lacks may be chance.
_FEW_JOBS, _MANY_JOBS = 10, 200
_DAY_S = 86400
# Days with no Submit and no End are a gap if there are this many in a row, and they would have had this many jobs.
_GAP_DAYS, _GAP_JOBS = 7, 100


class Export:
    """The output of one run of sacct, or one completion log, which has `only_ended` jobs.

    sacct lists every job that was there at any time after --starttime. So none that is in the file ended before that,
    and the earliest End is a safe start.
    """

    def __init__(self, context: Context, name: str, *, only_ended: bool) -> None:
        self.newest = 0.0
        """The latest time at which something had happened to any job."""
        self.pools: set[str | None] = set()
        self._covered_from = 0.0
        self._context, self._name, self._only_ended = context, name, only_ended
        self._future = time.time() + MAX_SKEW.total_seconds()
        self._longest_s, self._forecasts = 0.0, 0
        self._first_end_by_day: dict[float, float] = {}
        self._last_submit_by_day: dict[float, float] = {}
        self._submits: set[float] = set()
        self._first_start = math.inf
        self._submits_of_first_start: set[float] = set()
        self._states: Counter[str] = Counter()
        self._owners: set[tuple[str | None, str | None]] = set()

    def add(self, run: Run) -> None:
        # Comparisons are spelled out, since max() would double the cost.
        first, start, end, attrs = run.first, run.start, run.end, run.about["attrs"]
        self._states[run.state] += 1
        if run.has_forecast and run.state == "RUNNING":
            self._forecasts += 1
        self._owners.add((attrs.get("user"), attrs.get("account")))
        self.pools.add(run.about["pool"])
        newest = start if start and start > first else first
        newest = end if end and end > newest else newest
        if newest > self.newest:
            if newest > self._future:
                return
            self.newest = newest
        if end:
            if start and end - start > self._longest_s:
                self._longest_s = end - start
            if end < self._first_end_by_day.get(day := end // _DAY_S, math.inf):
                self._first_end_by_day[day] = end
        if first > self._last_submit_by_day.get(day := first // _DAY_S, 0):
            self._last_submit_by_day[day] = first
        if start and start <= self._first_start:
            if start < self._first_start:
                self._first_start, self._submits_of_first_start = start, set()
            self._submits_of_first_start.add(first)
        self._submits.add(first)
        if len(self._submits) > 100 * _NEWEST_SUBMITS:
            self._submits = set(sorted(self._submits)[-_NEWEST_SUBMITS:])

    def state_period(self) -> None:
        periods = self._periods()
        self._covered_from = periods[0][0] if periods else 0
        # A file with one partition may have been made with --partition.
        pool = next(iter(self.pools)) if len(self.pools) == 1 else None
        # An empty period covers nothing, and keeps --slots from reaching back over earlier imports.
        for period in periods or [(self.newest, self.newest)] * bool(self.newest):
            self._context.covers(*(datetime.fromtimestamp(each, UTC) for each in period), pool=pool or "*")

    def lists_all_after(self, time: float) -> bool:
        """After `state_period`: whether it begins after `time`, and would list a job that was still there."""
        return time < self._covered_from and not self._only_ended and self._states["RUNNING"] > 0

    def _periods(self) -> list[tuple[float, float]]:
        if len(self._submits_of_first_start) >= _FEW_JOBS / 2:
            self._context.warn(
                f"The earliest jobs of {self._name} all start in the same second, as when sacct is given --truncate. "
                "If it was, their waits are too long and their runs too short: export again without it."
            )
        if 0 < self._forecasts == self._states["RUNNING"]:
            self._context.warn(
                f"The running jobs of {self._name} have an End, as in the output of squeue or of sacct --truncate, so "
                "it counts as a sample and shows no idle time. `lifecycle import slurm --help` has the right command."
            )
            return []
        since = min(self._first_end_by_day.values(), default=math.inf)
        if since >= self.newest:
            return []
        if selection := self._selection():
            self._context.warn(
                f"{self._name} has only {selection}, so it counts as a sample and shows no idle time. "
                "If these are all the jobs there were, give their period with --covers FROM..TO."
            )
            return []
        return list(self._without_gaps(since, self._safe_end()))

    def _selection(self) -> str:
        """What sacct was evidently told to select, if anything."""
        jobs, states = self._states.total(), self._states.keys()
        users, accounts = map(set, zip(*self._owners, strict=True))
        if len(users) == 1 and None not in users:
            return "one user's jobs (sacct needs --allusers)"
        if jobs >= _MANY_JOBS and len(accounts) == 1 and None not in accounts:
            self._context.warn(f"{self._name} has only one account's jobs. If there are others, idle time is too high.")
        if self._only_ended or "" in states:
            return ""
        if (jobs >= _FEW_JOBS and "COMPLETED" not in states) or (jobs >= _MANY_JOBS and len(states) == 1):
            return f"jobs in the state {' or '.join(sorted(states))}"
        return ""

    def _without_gaps(self, since: float, until: float) -> Iterator[tuple[float, float]]:
        """A gap is where exports were joined, where the cluster was down, or next to a time that is far off."""
        ends, submits = self._first_end_by_day, self._last_submit_by_day
        days = sorted(ends.keys() | submits.keys())
        least_days = max(_GAP_DAYS, _GAP_JOBS * len(days) / self._states.total())
        for before, after in pairwise(days):
            if after - before <= least_days or not since < after * _DAY_S <= until:
                continue
            self._context.remark(
                f"In {self._name}, no job was submitted or ended for a week or more, so that time is not covered. "
                "If the cluster was up and empty, say so with --covers FROM..TO."
            )
            if since < (last := max((submits[day] for day in submits if day <= before), default=0)):
                yield since, last
            since = min((ends[day] for day in ends if day >= after), default=math.inf)
        if since < until:
            yield since, until

    def _safe_end(self) -> float:
        if self._only_ended:
            self._context.remark(
                "A completion log lacks the jobs that were still running, so the period that it covers stops short "
                "of its newest record by the length of its longest run."
            )
            return self.newest - self._longest_s
        # With an --endtime in the past, sacct shows Ends long after it, but no job that was submitted after it.
        submits = sorted(self._submits)[-_NEWEST_SUBMITS:]
        gaps_s = [later - earlier for earlier, later in pairwise(submits)]
        silence_s = self.newest - submits[-1]
        if len(submits) >= _FEW_JOBS and silence_s > max(300, min(max(gaps_s), 3 * sum(gaps_s) / len(gaps_s))):
            self._context.remark(
                f"Submissions stop well before {self._name} ends, as when sacct is given --endtime, so it covers the "
                "time only up to the last of them. --covers FROM..TO states another period."
            )
            return submits[-1]
        if self._states.total() >= _MANY_JOBS and self._states.keys() <= ENDS.keys():
            self._context.warn(
                f"{self._name} has no job that was still running or waiting. If sacct was given --state, idle time is "
                "too high towards the end: export without it, or end the period earlier with --covers ..TO."
            )
        return self.newest


class Hosts:
    """Finds the pools whose jobs ran on the same node."""

    def __init__(self) -> None:
        self._pools_by_node: dict[str, set[str]] = {}
        self.add = lru_cache(maxsize=2**14)(self._add)

    def _add(self, node_list: str, pool: str) -> None:
        with suppress(ValueError):  # a list that was cut short
            for node in node_names(node_list):
                self._pools_by_node.setdefault(node, set()).add(pool)

    def state_sharing(self, context: Context) -> None:
        state_sharing(context, list(self._pools_by_node.values()))


def state_sharing(context: Context, pools_of_nodes: list[set[str]]) -> None:
    shared = {frozenset(pools) for pools in pools_of_nodes if len(pools) > 1}
    for pools in shared:
        context.shares_hosts(pools)
    if shared:
        context.warn(
            f"The partitions {', '.join(sorted(frozenset().union(*shared)))} share nodes, so they show no idle time. "
            "--one-pool NAME treats the machine as one pool, which does."
        )
