"""What an export shows about itself: the period for which it has all jobs, and the partitions that share nodes."""

from __future__ import annotations

import math
from collections import Counter
from contextlib import suppress
from datetime import UTC, datetime
from functools import lru_cache
from itertools import pairwise

from .. import Context
from .ids import node_names
from .runs import ENDS, Run

_NEWEST_SUBMITS = 50
# With fewer jobs than these, what an export lacks may be chance.
_FEW_JOBS, _MANY_JOBS = 10, 200


class Export:
    """The output of one run of sacct, or one completion log, which has `only_ended` jobs.

    sacct lists every job that was there at any time after --starttime. So none that is in the file ended before that,
    and the earliest End is a safe start.
    """

    def __init__(self, context: Context, name: str, *, only_ended: bool) -> None:
        self.newest = 0.0
        """The latest time at which something had happened to any job."""
        self._context, self._name, self._only_ended = context, name, only_ended
        self._first_end, self._longest_s = math.inf, 0.0
        self._submits: set[float] = set()
        self._states: Counter[str] = Counter()
        self._users: set[str | None] = set()
        self._pools: set[str | None] = set()

    def add(self, run: Run) -> None:
        self.newest = max(self.newest, run.first, run.start or 0, run.end or 0)
        if run.end:
            self._first_end = min(self._first_end, run.end)
            self._longest_s = max(self._longest_s, run.end - (run.start or run.end))
        self._states[run.state] += 1
        self._users.add(run.about["attrs"].get("user"))
        self._pools.add(run.about["pool"])
        self._submits.add(run.first)
        if len(self._submits) > 100 * _NEWEST_SUBMITS:
            self._submits = set(sorted(self._submits)[-_NEWEST_SUBMITS:])

    def state_period(self) -> None:
        if self._first_end >= self.newest:
            return
        if selection := self._selection():
            self._context.warn(
                f"{self._name} has only {selection}, so it counts as a sample and shows no idle time. "
                "If these are all the jobs there were, give their period with --covers FROM..TO."
            )
            return
        until = self._safe_end()
        if self._first_end < until:
            # A file with one partition may have been made with --partition.
            pool = self._pools.pop() if len(self._pools) == 1 else None
            period = (datetime.fromtimestamp(time, UTC) for time in (self._first_end, until))
            self._context.covers(*period, pool=pool or "*")

    def _selection(self) -> str:
        """What sacct was evidently told to select, if anything."""
        jobs, states = self._states.total(), self._states.keys()
        if len(self._users) == 1 and None not in self._users:
            return "one user's jobs (sacct needs --allusers)"
        if self._only_ended or "" in states:
            return ""
        if (jobs >= _FEW_JOBS and "COMPLETED" not in states) or (jobs >= _MANY_JOBS and len(states) == 1):
            return f"jobs in the state {' or '.join(sorted(states))}"
        return ""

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
