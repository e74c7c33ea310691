"""`python -m tests.whatif [tuning|held-out]` prints how far `what-if` is from the truth of simulated schedulers.

It exits 1 if a target is missed. With LIFECYCLE_TEST_DATA set, it also feeds them the KTH log.
"""

import argparse
import os
import sys
import tempfile
from itertools import groupby
from pathlib import Path
from statistics import fmean, median

from lifecycle._base.settings import load_settings
from lifecycle._store import open_store

from .trials import cases, trials

SETS = ("tuning", "held-out")
HEADINGS = ("Cases", "Refused", "Median error", "Worst", "In range", "Range's width", "p90: median error", "In range")


def summary(found):
    """The cells of a row, and whether they meet the targets."""
    given = [case for case in found if not case.forecast["refused"]]
    errors = [case.error() for case in given]
    holds, width = fmean(case.holds() for case in given), median(case.width() for case in given)
    p90 = median(case.error("p90") for case in given), fmean(case.holds("p90") for case in given)
    shares = (f"{share:.0%}" for share in (median(errors), max(errors), holds, width, *p90))
    is_met = median(errors) <= 0.15 and max(errors) <= 0.4 and holds >= 0.8 and width < 0.4
    return [len(found), len(found) - len(given), *shares], is_met


def print_row(*cells):
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def evaluate(store, name, data):
    print_row(f"Scheduler ({name})", *HEADINGS)
    print("|---|" + "--:|" * len(HEADINGS))
    found = []
    for scheduler, own in groupby(trials(name == "held-out", data), lambda trial: trial.scheduler):
        before = len(found)
        for trial in own:
            found += cases(store, trial, f"{name}-{len(found)}")
        print_row(scheduler, *summary(found[before:])[0])
    for keyword in ("max_slots", "boot_time_s", "warm", "spare"):
        print_row(f"All with `{keyword}`", *summary([case for case in found if keyword in case.change])[0])
    cells, is_met = summary(found)
    print_row("**All**", *cells)
    given = [case for case in found if not case.forecast["refused"]]
    hours = [case.error("slot_hours") for case in given if hasattr(case.trial.rules, "boot_s")]
    print(f"\nAutoscaled slot-hours: median error {median(hours):.1%}, worst {max(hours):.1%}. Waits over 40% off:")
    for case in (case for case in given if case.error() > 0.4):
        waits = (case.recorded["mean"], case.forecast["mean"], case.truth["mean"])
        print(f"- {case.trial.scheduler}, {case.trial.workload}, {case.forecast['scenario']}:", end=" ")
        print("recorded {:.0f} s, forecast {:.0f} s, true {:.0f} s".format(*waits), "(in range)" * int(case.holds()))
    print()
    return is_met


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.whatif", description=__doc__)
    parser.add_argument("only", nargs="?", choices=SETS, help="by default both")
    only, data = parser.parse_args().only, os.environ.get("LIFECYCLE_TEST_DATA")
    with tempfile.TemporaryDirectory() as home, open_store(load_settings(home=Path(home), clickhouse="")) as store:
        met = [evaluate(store, name, data and Path(data)) for name in SETS if only in (None, name)]
    return int(not all(met))


sys.exit(main())
