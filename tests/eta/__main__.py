"""`python -m tests.eta [FOLDER]` measures the forecasts: on simulated pools, and on the real logs in FOLDER."""

import itertools
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

from lifecycle._ask.coverage import Moment, microseconds, systems
from lifecycle._ask.eta.forecast import Forecaster
from lifecycle._ask.eta.past import SECOND_US, load_past
from lifecycle._ask.eta_question import ask_eta
from lifecycle._base.filters import Filters
from lifecycle._base.settings import load_settings
from lifecycle._present.output import render
from lifecycle._store import open_store
from tests.eta.pools import arrays, simulate

# Other seeds than these were used while the method was chosen.
SIMULATED = {
    "fixed": {"seed": 11, "size": 28},
    "limited": {"seed": 12, "size": 40, "per_user": 8},
    "autoscaled": {"seed": 13, "size": 60, "boot_s": 180},
    "arrays": {"seed": 14, "size": 60, "jobs": arrays, "fair": True},
}


def import_real_logs(folder, home):
    slurm = folder / "slurm/xdmod-pozidriv.psv"
    columns = slurm.with_suffix(".psv.columns").read_text().strip()
    for words in (
        ["swf", folder / "swf/KTH-SP2-1996-2.1-cln.swf", "--system", "kth"],
        ["slurm", slurm, "--columns", columns, "--tz", "UTC", "--system", "pozidriv"],
    ):
        command = [sys.executable, "-m", "lifecycle", "import", *words, "--home", home, "--clickhouse", ""]
        subprocess.run(command, check=True, capture_output=True)


def second_half(store, system):
    sql = "SELECT quantileExactHigh(start_time) FROM attempts WHERE kind = 'job' AND system = {system:String}"
    return Filters(system, since=store.value(sql, {"system": system}))


def after_waiting(store, filters, pool, waited_s):
    """How many jobs waited for longer than this and started, and whether each then did so within p50 and p90."""
    moment, waited_us = Moment.of(), waited_s * SECOND_US
    last = systems(store, moment)[filters.system].as_of
    past = load_past(store, moment, Filters(filters.system, pool), filters.since, last)
    waits, held = past.waits, []
    asked_us = waits.start_us + waited_us
    jobs = np.flatnonzero(waits.served & (waits.end_us > asked_us) & (waits.start_us >= microseconds(filters.since)))
    for since_us, (*own,) in itertools.groupby(jobs, lambda job: past.window_start_us(int(asked_us[job]))):
        forecaster = Forecaster(past, since_us, asked_us[own[-1]], waited_us)
        places = np.cumsum(waits.during(since_us, asked_us[own[-1]])) - 1
        for job in own:
            if quantiles := forecaster.forecast(places[job]).quantiles:
                held.append((waits.end_us[job] - asked_us[job]) / SECOND_US <= np.array(quantiles[:2]))
    return len(jobs), np.array(held)


def report(store, filters):
    table = ask_eta(store, None, filters, {"backtest": True})
    print(f"{filters.system}, from {filters.since}", render(table, "csv"), *table.notes, sep="\n")
    pool, waits_s = ("IBM SP2", (600, 3600, 86400)) if filters.system == "kth" else ("p", (120,))
    for waited_s in waits_s if filters.system != "pozidriv" else ():
        jobs, held = after_waiting(store, filters, pool, waited_s)
        print(f"After {waited_s} s: a figure for {len(held)} of {jobs}; within p50 and p90: {held.mean(0).round(3)}")


def main():
    with tempfile.TemporaryDirectory() as home:
        for folder in sys.argv[1:2]:
            import_real_logs(Path(folder), home)
        with open_store(load_settings(home=home, clickhouse="")) as store:
            for system, shape in SIMULATED.items():
                store.ingest(simulate(count=800, system=system, **shape))
            for system in systems(store, Moment.of()):
                report(store, second_half(store, system))


main()
