"""Reports on a large store beside pandas. Whole processes are timed."""

import json
import math
import sys

from benchmarks.measuring import LIFECYCLE, Result, at_least, in_turns, run

STAGES = {
    "queued": ("queued", "assigned"),
    "provisioning": ("assigned", "running"),
    "running": ("running", "completed"),
    "total": ("queued", "completed"),
}


def against_pandas(lab):
    from benchmarks import fleet

    settings, table = lab.settings(lab.large), lab.new_folder() / "jobs.csv"
    store = lab.store(settings)
    fleet.write_csv(store, lab.large, table)
    ours, plain, arrow = in_turns(
        3,
        lambda: run([*LIFECYCLE, "report", "latency", "--by", "pool", "--format", "json"], **settings),
        lambda: run([sys.executable, "-m", __name__, table, "c"]),
        lambda: run([sys.executable, "-m", __name__, table, "pyarrow"]),
    )
    found = {(row["pool"], row["stage"]): row for row in json.loads(ours.output)}
    for row in json.loads(plain.output) + json.loads(arrow.output):
        for name in ("count", "mean", "p50", "p90", "p99", "max"):
            if not math.isclose(found[row["pool"], row["stage"]][name], row[name], abs_tol=1e-3):
                raise RuntimeError(f"pandas disagrees: {row} against {found[row['pool'], row['stage']]}")
    what = f"pandas on a CSV of {lab.large:,} jobs, against `report latency --by pool`"
    yield at_least(what, plain.seconds, ours.seconds, 3, "{:.1f} s")
    yield at_least("The same where pandas reads with Arrow", arrow.seconds, ours.seconds, 3, "{:.1f} s", known_miss=1.8)
    yield Result(
        "Disk per event, all tables", f"{fleet.disk_bytes(store) / store.value('SELECT count() FROM events'):.0f} bytes"
    )


if __name__ == "__main__":
    import pandas as pd

    # "c" is pandas's default reader. Arrow's is its quickest: it uses every core, and parses the times as it reads.
    path, engine = sys.argv[1:]
    times = ["queued", "assigned", "running", "completed"]
    parsing = {"parse_dates": times, "date_format": "ISO8601"} if engine == "c" else {}
    jobs = pd.read_csv(path, engine=engine, usecols=["pool", *times], **parsing)
    pools = jobs["pool"].astype("category")
    rows = []
    for stage, (start, end) in STAGES.items():
        seconds = (jobs[end] - jobs[start]).dt.total_seconds().groupby(pools)
        figures = seconds.agg(["count", "mean", "max"])
        figures[["p50", "p90", "p99"]] = seconds.quantile([0.5, 0.9, 0.99]).unstack()
        rows += figures.assign(stage=stage).reset_index().to_dict("records")
    print(json.dumps(rows))
