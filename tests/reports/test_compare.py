import numpy as np
import pytest

from lifecycle._base.errors import UsageError
from tests.reports.helpers import ask, life, note, pick
from tests.reports.waits import alarms, queue_waits
from tests.support import at


@pytest.mark.slow
def test_a_planted_change_is_found_in_its_stage_alone(store):
    before, after = (queue_waits(seed, hours=9, load=0.7, workers=4) for seed in (1, 2))
    waits = [np.round(before.lengths_s + 900), np.round(after.lengths_s)]
    events = [note(9 * 3600, "linux", "change", reason="Scaling ratio raised")]
    events += life("elsewhere", (0, "queued"), (9000, "running"), pool="mac")
    events += [event for n in range(40) for event in life(f"mac-{n}", (900, "queued"), (901, "running"), pool="mac")]
    runs = np.random.default_rng(0)
    for side, sample in enumerate((before, after)):
        for number, (start, wait) in enumerate(zip(sample.starts_s + side * 9 * 3600, waits[side], strict=True)):
            changes = (start, "queued"), (start + wait, "running"), (start + wait + runs.uniform(50, 70), "completed")
            events += life(f"{side}-{number}", *changes, pool="linux", attrs={"version": f"v{side}"})
    store.ingest(events)

    table = ask(store, "compare", split="scaling")
    assert pick(table, "stage", "verdict") == [("queued", "faster"), ("running", "no change seen"), ("total", "faster")]
    queued = table.rows[0]
    assert (queued["count_before"], queued["count_after"]) == tuple(map(len, waits))
    assert (queued["p90_before"], queued["p90_after"]) == pytest.approx([np.percentile(side, 90) for side in waits])
    assert queued["p50_low"] < -900 < queued["p50_high"] < 0
    assert queued["load_before"] == pytest.approx(len(waits[0]) / 9, rel=0.03)
    assert ask(store, "compare", split="change").rows == table.rows
    assert ask(store, "compare", by=["version"]).rows == table.rows
    assert ask(store, "compare", by=["version"], values=["v1", "v0"]).rows[0]["verdict"] == "slower"
    assert {row["verdict"] for row in ask(store, "compare", split=at(300)).rows} == {"too few"}
    with pytest.raises(UsageError, match=r"neither a time nor in a change note.*Scaling ratio raised"):
        ask(store, "compare", split="upgrade")


@pytest.mark.slow
def test_backlogs_by_chance_are_rarely_taken_for_a_change():
    assert alarms(40, {"hours": 6}, {"hours": 6}) <= 0.05
