"""Self-hosted runners as workers. GitHub gives no times for them, so each change is dated by the poll before it."""

from __future__ import annotations

from collections.abc import Iterable
from datetime import datetime
from typing import Any

from lifecycle.events import Event

from .. import Context, Items, Record, Reject
from .jobs import pool_of
from .shapes import Runner

_MOST_GONE = 1000


def runner_events(
    records: Iterable[Record[Any]],
    context: Context,
    memory: dict[str, Any],
    job_pools: Iterable[str],
    earliest: datetime,
) -> Items:
    """What changed in the lists, at `earliest` or later. `memory` has the runners that are `up`, and those `gone`."""
    before, gone, up = memory.get("up", {}), memory.get("gone", {}), {}

    def event(name: str, state: str, time: datetime | str, **fields: Any) -> Event | Reject:
        return context.event(kind="worker", id=name, state=state, time=time, source="github", **fields)

    for runner in context.convert(records, lambda record: [Runner.read(record.value, context)]):
        if runner.status != "online":
            continue
        own = pool_of(label.name for label in runner.labels)
        served = [pool for pool in job_pools if set(pool.split(",")) <= set(own.split(","))]
        context.shares_hosts(served)
        if runner.name in up:
            context.warn("Runners that share a name count as one, with one slot. Give each its own.")
            continue
        up[runner.name] = max(served, key=lambda pool: (pool.count(","), pool), default=own)
        if runner.name in gone:  # a stop that stayed approximate would give way to the runner's return
            yield event(runner.name, "stopped", gone.pop(runner.name))
        if before.get(runner.name) != up[runner.name]:
            yield event(runner.name, "running", earliest, pool=up[runner.name], approximate=True)
    for name in before.keys() - up.keys():
        gone[name] = earliest.isoformat()
        yield event(name, "stopped", earliest, approximate=True)
    memory.update(up=up, gone=dict(list(gone.items())[-_MOST_GONE:]))
