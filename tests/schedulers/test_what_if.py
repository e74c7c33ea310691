"""`what-if` against a real cluster: one workload runs on one node and on two, and each record predicts the other."""

import os
import random
import time

import pytest

from .cluster import CPUS_PER_NODE, until

pytestmark = [
    pytest.mark.schedulers,
    pytest.mark.skipif(not os.environ.get("LIFECYCLE_TEST_LONG"), reason="takes 13 minutes: set LIFECYCLE_TEST_LONG=1"),
]

BURSTS, JOBS_A_BURST, EVERY_S = 4, 12, 85
SIZES = {"debug": CPUS_PER_NODE, "batch": 2 * CPUS_PER_NODE}
COLUMNS = "JobID,Partition,User,State,Submit,Eligible,Start,End,Timelimit,NCPUS,JobName"


def recorded(slurm, partition):
    """Runs the workload, and gives sacct's output."""
    dice, began = random.Random(1), time.monotonic()
    for burst in range(BURSTS):
        time.sleep(max(began + burst * EVERY_S - time.monotonic(), 0))
        for _ in range(JOBS_A_BURST):
            options = f"--partition={partition}", f"--cpus-per-task={dice.choice((1, 1, 1, 2))}", "--time=1"
            slurm.submit(f"sleep {dice.randint(3, 10)}", "--job-name=what-if", *options)
    sacct = "sacct", "--allocations", "--parsable2", "--name=what-if", f"--partition={partition}", f"--format={COLUMNS}"
    until(lambda: slurm.run(*sacct).count("COMPLETED") == BURSTS * JOBS_A_BURST, "all have ended")
    return slurm.run(*sacct)


@pytest.mark.timeout(1200)
def test_each_size_predicts_the_other(slurm, cli, ask, tmp_path):
    for partition, size in SIZES.items():
        (path := tmp_path / f"{partition}.txt").write_text(recorded(slurm, partition))
        first = min(line.split("|")[4] for line in path.read_text().splitlines()[1:])
        stated = "--slots", f"{partition}={size}", "--covers", f"{first}..", "--tz", "UTC"
        cli("import", "slurm", path, "--system", partition, *stated)
    small, large = (
        ask("what-if", "--pool", partition, "--max-slots", SIZES[other])
        for partition, other in (("debug", "batch"), ("batch", "debug"))
    )
    print(*small, *large, sep="\n")
    assert small[0]["mean"] > 2 * large[0]["mean"]
    assert small[2]["mean"] == pytest.approx(large[0]["mean"], rel=0.4)
    assert large[2]["mean"] == pytest.approx(small[0]["mean"], rel=0.4)
