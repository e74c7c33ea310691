"""The same simulated jobs, as each scheduler would record them, give the same usage, failures and forecasts."""

import json
from datetime import UTC, datetime

import pytest

from tests.support import at

# Each hour, eight jobs of ten minutes come at once and run two at a time. The first of them fails.
JOBS = [
    (1 + hour * 8 + number, hour * 3600, hour * 3600 + number // 2 * 600, int(number == 0))
    for hour in range(10)
    for number in range(8)
]
RUN_S = 600


def iso(seconds):
    return f"{at(seconds):%FT%TZ}"


def unix(seconds):
    return int(at(seconds).timestamp())


def pbs(id, queued, start, code):
    times = f"ctime={unix(queued)} etime={unix(queued)} start={unix(start)} end={unix(start + RUN_S)}"
    stamp = datetime.fromtimestamp(unix(start + RUN_S), UTC)
    return f"{stamp:%m/%d/%Y %H:%M:%S};E;{id}.head;queue=p {times} Resource_List.ncpus=1 Exit_status={code}"


def htcondor(id, queued, start, code):
    times = {"QDate": unix(queued), "JobCurrentStartDate": unix(start), "CompletionDate": unix(start + RUN_S)}
    return json.dumps({"GlobalJobId": f"submit#{id}.0#1", "JobStatus": 4, "ExitCode": code} | times)


def gitlab(id, queued, start, code):
    times = {"created_at": iso(queued), "started_at": iso(start), "finished_at": iso(start + RUN_S)}
    status = {"status": "failed", "failure_reason": "script_failure"} if code else {"status": "success"}
    job = {"id": id, "name": "test", "stage": "test", "tag_list": ["p"], "pipeline": {"id": queued + 1}}
    return json.dumps(job | {"queued_duration": start - queued} | status | times)


def github(id, queued, start, code):
    times = {"created_at": iso(queued), "started_at": iso(start), "completed_at": iso(start + RUN_S)}
    job = {"id": id, "run_id": queued + 1, "name": "test", "labels": ["p"], "runner_name": f"runner-{id % 2}"}
    job |= {"run_url": f"https://api.github.com/repos/team/app/actions/runs/{queued + 1}"}
    return json.dumps(job | {"status": "completed", "conclusion": "failure" if code else "success"} | times)


def swarming(id, queued, start, code):
    times = {"createdTs": iso(queued), "startedTs": iso(start), "completedTs": iso(start + RUN_S)}
    return json.dumps({"taskId": f"{id:x}0", "tags": ["pool:p"], "state": "COMPLETED", "failure": bool(code)} | times)


def airflow(id, queued, start, code):
    times = {"scheduled_when": iso(queued), "queued_when": iso(start), "start_date": iso(start)}
    task = {"dag_id": "d", "dag_run_id": f"r{queued}", "task_id": f"t{id}", "try_number": 1, "pool": "p"}
    return json.dumps(task | {"state": "failed" if code else "success", "end_date": iso(start + RUN_S)} | times)


def kubernetes(id, queued, start, code):
    run = {"startedAt": iso(start), "finishedAt": iso(start + RUN_S), "exitCode": code}
    status = {
        "phase": "Failed" if code else "Succeeded",
        "conditions": [{"type": "PodScheduled", "status": "True", "lastTransitionTime": iso(start)}],
        "containerStatuses": [{"state": {"terminated": run}}],
    }
    metadata = {"name": f"pod-{id}", "uid": str(id), "creationTimestamp": iso(queued)}
    spec = {"nodeName": "node", "containers": [{"resources": {"requests": {"cpu": "1"}}}]}
    return json.dumps({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec, "status": status})


@pytest.mark.slow
@pytest.mark.parametrize("record", [pbs, htcondor, gitlab, github, swarming, airflow, kubernetes])
def test_every_source_gives_the_same_answers(record, quick_cli, tmp_path):
    pool = {htcondor: "condor", kubernetes: "cluster"}.get(record, "p")
    file = tmp_path / "records"
    file.write_text("".join(record(*job) + "\n" for job in JOBS))
    quick_cli("import", file, "--tz", "UTC", "--covers", f"{iso(0)}..{iso(36_000)}", "--slots", f"{pool}=2")

    def ask(*words):
        return json.loads(quick_cli(*words, "--format", "json").stdout)

    [usage] = ask("report", "usage", "--until", iso(36_000))
    assert (usage["jobs"], usage["utilisation"]) == (80, pytest.approx(2 / 3))
    [failures] = ask("report", "failures", "--by", "pool")
    assert (failures["attempts"], failures["failed"]) == (80, 10)
    assert [row["mean"] for row in ask("what-if", "--pool", pool, "--max-slots", "4,8")] == [900, 900, 300, 0]
    # The queue is empty and both slots are free, as they were for the jobs that never waited.
    assert ask("eta", "--pool", pool, "--at", iso(35_900))["p50"] == 0
    assert {cause: s for cause, s in ask("why", "--pool", pool)["causes"].items() if s} == {"busy": 80 * 900}
