"""`python -m benchmarks [NAME...] [--scale 0.1]` prints a Markdown table.

It exits 1 if a target is newly missed, or a known miss has got worse.
"""

import argparse
import os
import platform
import sys
import tempfile
from pathlib import Path

from benchmarks import (
    ageing,
    asking,
    consuming,
    emitting,
    eta,
    freshness,
    history,
    importing,
    long_lives,
    monthly,
    pages,
    planning,
    printing,
    steps,
    upgrading,
)
from benchmarks.lab import Lab
from benchmarks.measuring import say

# `growing` comes after the reports, since it adds jobs to the stores that they read.
BENCHMARKS = {
    "emit": emitting.measure,
    "consume": consuming.against_a_bare_loop,
    "steps": steps.measure,
    "freshness": freshness.measure,
    "pandas": asking.against_pandas,
    "monthly": monthly.measure,
    "history": history.measure,
    "eta": eta.measure,
    "pages": pages.against_the_first_release,
    "what-if": planning.measure,
    "pools": pages.against_fewer_pools,
    "growing": consuming.against_a_smaller_store,
    "import": importing.measure,
    "ageing": ageing.measure,
    "long-lives": long_lives.measure,
    "printing": printing.measure,
    "upgrade": upgrading.measure,
}


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"any of: {', '.join(BENCHMARKS)}; by default all")
    parser.add_argument("--scale", type=float, default=1, help="a share of the full sizes, for a quick look")
    arguments = parser.parse_args()
    if unknown := set(arguments.names) - set(BENCHMARKS):
        parser.error(f"no benchmark is named {', '.join(sorted(unknown))}")

    print(f"{os.cpu_count()} cores, {platform.machine()}, Python {platform.python_version()}\n")
    print("| Name | What | Measured | Baseline | Ratio | Target | Holds |\n|---|---|--:|--:|--:|---|---|", flush=True)
    failed = False
    with tempfile.TemporaryDirectory() as folder, Lab(Path(folder), arguments.scale) as lab:
        for name, benchmark in BENCHMARKS.items():
            if name in arguments.names or not arguments.names:
                say(name)
                for number, result in enumerate(benchmark(lab)):
                    failed |= result.fails
                    cells = ["" if number else f"`{name}`", *result[:5], result.verdict]
                    print("| " + " | ".join(cells) + " |", flush=True)
    return int(failed)


sys.exit(main())
