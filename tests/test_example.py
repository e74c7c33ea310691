"""The example scheduler, through real Kafka and a ClickHouse server into Jaeger."""

import json
import subprocess
import sys
import uuid
from pathlib import Path

from lifecycle import span_id, trace_id

SCHEDULER = Path(__file__).parent.parent / "examples" / "scheduler.py"
TO_RUNNING = ["queued", "provisioning", "starting", "running"]
ATTEMPTS = {
    ("p-compile", 1): ("success", [*TO_RUNNING, "finishing"]),
    ("p-lint", 1): ("success", [*TO_RUNNING, "finishing"]),
    ("p-soak", 1): ("timeout", [*TO_RUNNING, "killing"]),
    ("p-test", 1): ("failure", ["blocked", *TO_RUNNING, "finishing"]),
    ("p-test", 2): ("success", [*TO_RUNNING, "finishing"]),
}


def test_its_jobs_reach_the_tables_and_jaeger(use_kafka, use_clickhouse, jaeger, cli, monkeypatch, tmp_path):
    system = f"example-{uuid.uuid4().hex}"
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", jaeger.otlp_http)
    subprocess.run([sys.executable, SCHEDULER, "--system", system, "--push", "p"], check=True)
    cli("ship", "--once")
    # With a home of its own, the consumer can learn of the events only from Kafka.
    monkeypatch.setenv("LIFECYCLE_HOME", str(tmp_path / "consumer"))
    cli("consume", "--once")

    query = "SELECT * FROM stages WHERE kind IN ('job', 'worker') ORDER BY id, attempt, position"
    rows = json.loads(cli("sql", query, "--format", "json").stdout)
    found = {}
    for row in rows:
        found.setdefault((row["id"], row["attempt"]), (row["outcome"] or "", []))[1].append(row["stage"])
    assert found == ATTEMPTS | {(f"p-worker-{n}", 1): ("", ["booting", "running", "stopping"]) for n in (1, 2)}
    assert not any(row["flags"] for row in rows)
    seconds = {(row["id"], row["attempt"], row["stage"]): row["seconds"] for row in rows}
    assert seconds["p-soak", 1, "running"] >= 2
    assert seconds["p-soak", 1, "killing"] >= 1

    for (id_, attempt), (_, stages) in ATTEMPTS.items():
        trace = jaeger.trace(trace_id(system, id_))
        spans = children(trace, span_id(system, id_, attempt=attempt))
        assert {name: span["duration"] for name, span in spans.items()} == {
            stage: round(seconds[id_, attempt, stage] * 1e6) for stage in stages
        }
        (own,) = children(trace, spans["running"]["spanID"]).values()
        assert own["operationName"] == f"run {id_.removeprefix('p-')}"
        assert trace["processes"][own["processID"]]["serviceName"] == "example-job"


def children(trace, parent_id):
    return {
        span["operationName"]: span
        for span in trace["spans"]
        if any((ref["refType"], ref["spanID"]) == ("CHILD_OF", parent_id) for ref in span["references"])
    }
