"""Running the simulation into a home."""

from __future__ import annotations

from collections.abc import Callable, Collection
from datetime import datetime
from pathlib import Path

from lifecycle._base.settings import DEFAULT_LOG_MAX_BYTES, DEFAULT_TOPIC, Settings
from lifecycle._emit.outlet import finish_all
from lifecycle._emit.tracer import Tracer
from lifecycle._store import open_store
from lifecycle._store.maintenance import totals

from .builds import DAYS, Builds
from .day import DAY_S, Cause, Day
from .forecast import Forecast
from .gpu import GpuPool
from .lab import Lab
from .linux import LinuxPool
from .release import push_release
from .windows import WindowsPool

DEFAULT_SEED = 1
SYSTEMS = ("builds", "ci", "cylc", "lab", "slurm")


def simulate(end: datetime, seed: int, without: Collection[Cause], tracer: Callable[[str], Tracer]) -> None:
    day = Day(end, seed, set(Cause) - set(without), tracer)
    Lab(day)
    pools = {pool.name: pool for pool in (GpuPool(day), WindowsPool(day), LinuxPool(day))}
    day.start(push_release(day, pools))
    Forecast(day)
    day.run()
    weeks = Day(end, seed, day.causes, tracer, DAYS * DAY_S)
    Builds(weeks)
    weeks.run()


def fill(home: Path, end: datetime, seed: int = DEFAULT_SEED, *, without: Collection[Cause] = ()) -> int:
    """Put the simulation up to `end` into the embedded store of `home`, and return how many events that was.

    No setting of the environment applies.
    """

    def tracer(system: str) -> Tracer:
        return Tracer(
            system,
            home=home,
            kafka="",
            topic=DEFAULT_TOPIC,
            kafka_options="",
            log_max_bytes=DEFAULT_LOG_MAX_BYTES,
            strict=True,
        )

    simulate(end, seed, without, tracer)
    finish_all()
    with open_store(Settings(home.absolute())) as store:
        return sum(totals(store, system)["events"] for system in SYSTEMS)
