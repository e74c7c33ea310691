"""The counters of `/metrics`.

Totals from the store would read all of history, and would fall when it is pruned or corrected. So each scrape reads
what happened lately, and adds what the one before did not see. They begin at zero with the process.
"""

from __future__ import annotations

import threading
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from itertools import accumulate
from typing import Any

from prometheus_client.core import CounterMetricFamily, HistogramMetricFamily, Metric

from lifecycle._ask.coverage import Moment, bind
from lifecycle._base.sql import named_queries
from lifecycle._base.vocabulary import MAX_SKEW, OUTCOMES
from lifecycle._store import Store

_SQL = named_queries("lifecycle.queries", "internal/counters.sql")
BOUNDS_S = (10, 30, 60, 120, 300, 600, 900, 1800, 3600, 2 * 3600, 4 * 3600, 12 * 3600, 86400)
# An event that reaches the store later than the first is not counted, nor one that no scrape saw within the second.
_LATEST_ARRIVAL = timedelta(hours=1)
_LONGEST_PAUSE = timedelta(hours=6)


@dataclass
class _Totals:
    """Of one pool."""

    started: list[int] = field(default_factory=lambda: [0] * (len(BOUNDS_S) + 1))
    """By the first bound that the wait did not pass."""
    waited_s: float = 0
    others: Counter[tuple[str, str]] = field(default_factory=Counter)
    """Under ("overdue", a bound) and ("ended", an outcome)."""


class Counters:
    """Safe to share among threads."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._began = self._scraped = datetime.now(UTC)
        self._seen: set[int] | None = None
        self._pools: defaultdict[tuple[str, str], _Totals] = defaultdict(_Totals)

    def scrape(self, store: Store, moment: Moment, pools: Iterable[tuple[str, str]]) -> list[Metric]:
        """`pools` get their zeros, since Prometheus sees no rise in a series that it meets for the first time."""
        with self._lock:
            if moment.now >= self._scraped:
                self._add_news(store, moment)
            for pool in pools:
                self._pools.setdefault(pool, _Totals())
            return self._metrics()

    def _add_news(self, store: Store, moment: Moment) -> None:
        since = max(self._scraped - _LATEST_ARRIVAL, moment.now - _LONGEST_PAUSE)
        params = {"since": since, "began": self._began, "settled": moment.now - MAX_SKEW, "bounds_s": [*BOUNDS_S]}
        rows = store.query(*bind(store, moment, _SQL["happenings"], params)).rows
        for row in rows:
            self._add(row, row["is_recent"] if self._seen is None else [key not in self._seen for key in row["keys"]])
        self._seen, self._scraped = {key for row in rows for key in row["keys"]}, moment.now

    def _add(self, row: dict[str, Any], is_new: list[bool]) -> None:
        totals = self._pools[row["system"], row["pool"]]
        if row["what"] != "started":
            totals.others[row["what"], row["detail"]] += sum(is_new)
            return
        for wait_s, new in zip(row["waits_s"], is_new, strict=True):
            totals.started[bisect_left(BOUNDS_S, wait_s)] += new
            totals.waited_s += wait_s * new

    def _metrics(self) -> list[Metric]:
        labels = ["system", "pool"]
        waits = HistogramMetricFamily("lifecycle_wait_seconds", "The waits of the jobs that started", labels=labels)
        overdue = CounterMetricFamily(
            "lifecycle_overdue_jobs", "Jobs whose wait has passed so many seconds", labels=[*labels, "within"]
        )
        ended = CounterMetricFamily("lifecycle_ended_jobs", "Attempts of jobs that ended", labels=[*labels, "outcome"])
        # Prometheus 3 stores the bound 300 as 300.0, and Prometheus 2 as it is written.
        bounds = [*(f"{bound_s}.0" for bound_s in BOUNDS_S), "+Inf"]
        for pool, totals in sorted(self._pools.items()):
            waits.add_metric(pool, list(zip(bounds, accumulate(totals.started), strict=True)), totals.waited_s)
            for bound_s, bound in zip(BOUNDS_S, bounds, strict=False):
                overdue.add_metric([*pool, bound], totals.others["overdue", str(bound_s)])
            for outcome in OUTCOMES:
                ended.add_metric([*pool, outcome], totals.others["ended", outcome])
        return [waits, overdue, ended]
