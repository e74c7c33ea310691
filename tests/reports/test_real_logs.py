import gzip
from datetime import UTC, datetime

import numpy as np
import pytest

from lifecycle._ask.reports import run_report
from tests.reports.helpers import pick

pytestmark = pytest.mark.slow


def test_the_kth_log_gives_its_own_latency_and_daily_capacity(embedded, quick_cli, shared_data, tmp_path):
    [path] = shared_data.glob("swf/KTH-SP2-*")
    quick_cli("import", "swf", path)
    lines = (gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()).decode().splitlines()
    origin = next(int(line.split(":")[1]) for line in lines if "UnixStartTime" in line)
    submit, wait, run, slots = np.loadtxt(lines, comments=";", usecols=(1, 2, 3, 4), dtype=int).T

    assert pick(run_report(embedded, "latency"), "count", "mean", "p50", "p90", "p99", "max") == [
        pytest.approx((len(seconds), seconds.mean(), *np.percentile(seconds, [50, 90, 99, 100])))
        for seconds in (wait, run, wait + run)
    ]

    days = {row["time"]: row for row in run_report(embedded, "capacity", every_s=86400).rows}
    starts, slots = origin + submit + wait, np.maximum(slots, 1)
    first_day = (origin + submit.min()) // 86400
    assert len(days) == (starts + run).max() // 86400 - first_day + 1
    for day in range(first_day + 1, (starts + run).max() // 86400):
        changes = np.zeros(86401, dtype=int)
        np.add.at(changes, np.clip(starts - day * 86400, 0, 86400), slots)
        np.add.at(changes, np.clip(starts + run - day * 86400, 0, 86400), -slots)
        busy = np.minimum(changes.cumsum()[:-1], 100).mean()
        row = days[datetime.fromtimestamp(day * 86400, UTC)]
        assert (row["busy"], row["idle"], row["max_slots"]) == pytest.approx((busy, 100 - busy, 100), abs=1e-5)

    (own := tmp_path / "own.sql").write_text(
        "SELECT round(sum(seconds_in_period * slots) / 3600) AS hours FROM stages WHERE stage = 'running'"
    )
    one_day = quick_cli("report", own, "--since", "1997-03-10", "--until", "1997-03-11", "--format", "csv")
    assert one_day.stdout.split() == ["hours", "1650"]
