"""`what-if` with five scenarios, beside `report latency` and beside itself on a quarter of the jobs.

The records come from the tests' simulated schedulers, so that jobs really queue.
"""

import json
from datetime import UTC, datetime, timedelta

from benchmarks.measuring import LIFECYCLE, at_most, in_turns, run, say
from tests.whatif import workloads
from tests.whatif.clouds import Cloud, Scaling
from tests.whatif.clusters import Cluster, Rules

# The simulation, its size, and a workload that has over 100,000 jobs.
_POOLS = {
    "A cluster with backfill": (Cluster, Rules(tick_s=60), 64, lambda: workloads.batch(0, days=800)),
    "An autoscaled pool": (Cloud, Scaling(), 60, lambda: workloads.pushes(0, days=32)),
}


def measure(lab):
    jobs = lab.scaled(100_000)
    for what, (simulation, rules, size, workload) in _POOLS.items():
        small, large = (_stored(lab, simulation(workload()[:count], rules, size)) for count in (jobs // 4, jobs))
        sizes = ",".join(str(round(size * factor)) for factor in (0.9, 0.95, 1.1, 1.25, 1.5))
        ask = [*LIFECYCLE, "what-if", "--pool", "main", "--max-slots", sizes, "--format", "json"]
        few, many, latency = in_turns(
            3,
            lambda ask=ask, small=small: run(ask, **small),
            lambda ask=ask, large=large: run(ask, **large),
            lambda large=large: run([*LIFECYCLE, "report", "latency", "--format", "json"], **large),
        )
        if any(row["refused"] for cost in (few, many) for row in json.loads(cost.output)):
            raise RuntimeError(f"a scenario was refused, and so not replayed:\n{few.output}{many.output}")
        five = f"{what}: five scenarios on {jobs:,} jobs, against `report latency`"
        yield at_most(five, many.seconds, latency.seconds, 10, "{:.1f} s")
        yield at_most("The same, against a quarter of the jobs", many.seconds, few.seconds, 5, "{:.1f} s")


def _stored(lab, simulation):
    say(f"simulating {len(simulation.jobs):,} jobs")
    start = datetime.now(UTC) - timedelta(days=2, seconds=simulation.run().env.now)
    settings, path = lab.settings(), lab.new_folder() / "events.jsonl"
    path.write_bytes(b"\n".join(simulation.lines("ci", start)))
    run([*LIFECYCLE, "import", "events", path], **settings)
    return settings
