"""`/metrics`. It reads what is open and what ended lately, so its cost does not follow the size of the store."""

from __future__ import annotations

from collections import Counter
from collections.abc import Generator, Iterable, Iterator
from datetime import timedelta
from typing import Annotated

from fastapi import APIRouter, Response
from fastapi.responses import PlainTextResponse
from prometheus_client import generate_latest
from prometheus_client.core import GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from lifecycle._ask.coverage import Moment, bind, systems
from lifecycle._ask.reports import run_report
from lifecycle._pipeline.metrics import _Metrics
from lifecycle._store import Store

from ..asking import SQL, at_of
from ..backend import Backend, TheBackend
from ..parameters import AsOf, only
from ..pools import pool_states
from .statuses import failures

router = APIRouter()

_WINDOW = timedelta(hours=1)
_QUANTILES = ("0.5", "0.9", "0.99")
_MEDIA_TYPE = "text/plain; version=0.0.4; charset=utf-8"
# Each figure of a pool, with its metric's name and help.
_POOL_FIGURES = {
    "pending": ("lifecycle_pending_jobs", "Jobs that are queued and not past their deadline"),
    "shared": ("lifecycle_shared_pending_jobs", "The pending jobs that are also counted in another pool"),
    "blocked": ("lifecycle_blocked_jobs", "Jobs that may not run yet"),
    "expired": ("lifecycle_expired_jobs", "Jobs that still wait past their deadline"),
    "oldest": ("lifecycle_oldest_wait_seconds", "How long the oldest pending job has been queued"),
    "reported": ("lifecycle_reported_pending_jobs", "The queue's own latest count of pending jobs"),
    "max_slots": ("lifecycle_max_slots", "The pool's cap"),
}


@router.get("/metrics", response_class=PlainTextResponse, responses=failures(400, 401, 503))
def metrics(backend: TheBackend, given: Annotated[AsOf, only(AsOf)]) -> Response:
    """Figures for Prometheus."""
    return Response(generate_latest(_Scrape(backend, given.moment())), media_type=_MEDIA_TYPE)


class _Scrape(Collector):
    def __init__(self, backend: Backend, moment: Moment) -> None:
        self._backend, self._moment = backend, moment

    def collect(self) -> Iterator[Metric]:
        backend, store = self._backend, self._backend.store().asking_once()
        pools = yield from _of_the_systems(store, self._moment)
        if at_of(self._moment):
            return
        yield from backend.counters.scrape(store, self._moment, pools)
        yield _rejects(store, self._moment)
        if backend.consumer is not None:
            yield from _Metrics(backend.consumer, backend.exporter).collect()


def _of_the_systems(store: Store, moment: Moment) -> Generator[Metric, None, list[tuple[str, str]]]:
    """Returns the pools that it has listed."""
    stages = store.query(*bind(store, moment, SQL["recent_stages"], {"since": moment.now - _WINDOW})).rows
    pending, capacity, stuck = (run_report(store, name, moment=moment) for name in ("pending", "capacity", "stuck"))
    pools = pool_states(pending, capacity, [(row["system"], row["pool"]) for row in stages])

    for figure, (name, text) in _POOL_FIGURES.items():
        unknown = 0 if figure == "oldest" else None
        values = (((pool.system, pool.pool), getattr(pool, figure)) for pool in pools)
        yield _gauge(name, text, "system pool", ((key, unknown if value is None else value) for key, value in values))
    slots = (((pool.system, pool.pool, state), size) for pool in pools for state, size in pool.slots.items())
    yield _gauge("lifecycle_slots", "Slots that are booting, busy, idle or stopping", "system pool state", slots)
    counts = Counter((row["system"], row["pool"], row["kind"], row["stage"]) for row in stuck.rows)
    yield _gauge("lifecycle_stuck_attempts", "Rows of the report stuck", "system pool kind stage", counts.items())

    summary = Metric(
        "lifecycle_stage_seconds", "Time in a stage, of the attempts that left it in the last hour", "summary"
    )
    for row in stages:
        labels = {key: row[key] for key in ("system", "pool", "kind", "stage")}
        for quantile, value in zip(_QUANTILES, row["percentiles"], strict=True):
            summary.add_sample(summary.name, labels | {"quantile": quantile}, value)
    yield summary

    ages = [((name,), max((moment.now - one.as_of).total_seconds(), 0)) for name, one in systems(store, moment).items()]
    yield _gauge("lifecycle_newest_event_age_seconds", "How long the system has been silent", "system", ages)
    return [(pool.system, pool.pool) for pool in pools]


def _rejects(store: Store, moment: Moment) -> Metric:
    """A reject can name anything as its system, and each label value is a series for Prometheus to keep."""
    rejects = dict.fromkeys(["", *systems(store, moment)], 0)
    for row in store.query(SQL["rejects"]).rows:
        rejects[row["system"] if row["system"] in rejects else ""] += row["rejects"]
    return _gauge(
        "lifecycle_rejects", "Rows of the table rejects", "system", (((name,), n) for name, n in rejects.items())
    )


def _gauge(name: str, text: str, labels: str, samples: Iterable[tuple[tuple[str, ...], float | None]]) -> Metric:
    """What is unknown has no sample, since it is not zero."""
    gauge = GaugeMetricFamily(name, text, labels=labels.split())
    for values, value in samples:
        if value is not None:
            gauge.add_metric(values, value)
    return gauge
