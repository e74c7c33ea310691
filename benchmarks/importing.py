"""`import slurm` into an embedded store, beside itself on a tenth of the jobs."""

import json
import random

from benchmarks.measuring import LIFECYCLE, at_most, run


def measure(lab):
    counts = lab.scaled(100_000), lab.scaled(1_000_000)
    small, large = (_import(lab, count) for count in counts)
    sizes = f"{counts[1]:,} jobs, against {counts[0]:,}"
    yield at_most(f"`import slurm` of {sizes}", large.seconds, small.seconds, 12, "{:.0f} s")
    yield at_most("Its peak memory", large.peak_mib, small.peak_mib, 1.5, "{:,.0f} MiB")


def _import(lab, count):
    home, rng = lab.new_folder(), random.Random(1)
    with (home / "sacct.psv").open("w") as file:
        file.write("JobID|JobIDRaw|JobName|Partition|AllocCPUS|State|ExitCode|Submit|Eligible|Start|End|NodeList\n")
        for id in range(1, count + 1):
            submit = 1_750_000_000 + id * 5
            start = submit + rng.randrange(600)
            times = f"{submit}|{submit}|{start}|{start + rng.randrange(1, 7200)}"
            file.write(f"{id}|{id}|sim{id % 97}|part{id % 5}|{2 ** (id % 5)}|COMPLETED|0:0|{times}|node{id % 300}\n")
    cost = run([*LIFECYCLE, "import", "slurm", home / "sacct.psv"], home=home)
    stored = run([*LIFECYCLE, "sql", "SELECT count() AS n FROM attempts", "--format", "json"], home=home)
    if json.loads(stored.output) != [{"n": count}]:
        raise RuntimeError("the import did not store every job")
    return cost
