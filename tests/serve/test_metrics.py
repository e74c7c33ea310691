import re
import subprocess
from pathlib import Path

import pytest
import yaml
from prometheus_client.parser import text_string_to_metric_families

from .server import ODD, ago

EXAMPLES = Path(__file__).parents[2] / "examples" / "prometheus"


@pytest.fixture(scope="module")
def scraped(server):
    def event(seconds, id, state=None, **fields):
        return ago(seconds, "measured", id, state, pool=ODD, **fields)

    server.send(
        event(9000, ODD, kind="pool", note="max_slots", value=10),
        event(600, ODD, kind="pool", note="reported_pending", value=9),
        event(9000, "vm-1", "running", kind="worker", slots=4),
        event(9000, "vm-2", "requested", kind="worker"),
        event(600, "job-waiting", "queued"),
        *(event(9000 - 10 * n, "job-old", state) for n, state in enumerate(("queued", "running", "completed"))),
        *(event(seconds, "job-long", state) for seconds, state in ((8000, "queued"), (1000, "running"))),
        *(event(seconds, "job-short", state) for seconds, state in ((2000, "queued"), (1000, "running"))),
        event(700, "job-short", "completed"),
        event(5000, "job-lost", "running"),
        event(700, "job-lost", "completed", approximate=True, source="close-lost"),
    )
    server.post("/v1/events", content=b'{"system":"measured"}\n{"system":"job-made-up"}')
    return server.get("/metrics").text


def samples(text):
    return [sample for family in text_string_to_metric_families(text) for sample in family.samples]


def test_the_figures(scraped):
    own = [sample for sample in samples(scraped) if sample.labels.get("system") == "measured"]
    own = [
        sample
        for sample in own
        if not sample.name.startswith(("lifecycle_wait_", "lifecycle_overdue", "lifecycle_ended"))
    ]
    assert {sample.labels.get("pool") for sample in own} == {ODD, None}
    figures = {
        (
            sample.name,
            *(value for key, value in sorted(sample.labels.items()) if key not in ("system", "pool")),
        ): sample.value
        for sample in own
    }
    assert (
        figures.pop(("lifecycle_oldest_wait_seconds",)) == figures.pop(("lifecycle_newest_event_age_seconds",)) >= 600
    )
    assert figures == pytest.approx(
        {
            ("lifecycle_pending_jobs",): 1,
            ("lifecycle_shared_pending_jobs",): 0,
            ("lifecycle_blocked_jobs",): 0,
            ("lifecycle_expired_jobs",): 0,
            ("lifecycle_reported_pending_jobs",): 9,
            ("lifecycle_max_slots",): 10,
            ("lifecycle_slots", "busy"): 1,
            ("lifecycle_slots", "idle"): 3,
            ("lifecycle_slots", "booting"): 1,
            ("lifecycle_slots", "stopping"): 0,
            ("lifecycle_stuck_attempts", "worker", "booting"): 1,
            ("lifecycle_stage_seconds", "job", "0.5", "queued"): 4000,
            ("lifecycle_stage_seconds", "job", "0.9", "queued"): 6400,
            ("lifecycle_stage_seconds", "job", "0.99", "queued"): 6940,
            **{("lifecycle_stage_seconds", "job", quantile, "running"): 300 for quantile in ("0.5", "0.9", "0.99")},
            ("lifecycle_rejects",): 1,
        }
    )


def test_no_label_holds_an_id(scraped):
    assert not re.search("job-|vm-", scraped)


def test_the_alerts_use_metrics_that_exist(scraped):
    rules = [
        rule for group in yaml.safe_load((EXAMPLES / "alerts.yml").read_text())["groups"] for rule in group["rules"]
    ]
    used = {name for rule in rules for name in re.findall(r"(?<!:)lifecycle_\w+", rule["expr"])}
    # Only a consumer of Kafka has a lag.
    assert used - {sample.name for sample in samples(scraped)} == {"lifecycle_consumer_lag_records"}


def test_promtool_accepts_the_metrics_and_the_examples(scraped, program):
    promtool = program("promtool")
    for arguments in (
        ["check", "metrics"],
        ["check", "config", EXAMPLES / "prometheus.yml"],
        ["test", "rules", Path(__file__).with_name("alert_cases.yml")],
    ):
        done = subprocess.run([promtool, *arguments], input=scraped, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
