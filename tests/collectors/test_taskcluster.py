import json
import re
from datetime import datetime

import pytest

from lifecycle.collectors._taskcluster import COLLECTOR

from ..serve.server import ServeHere
from .helpers import FIXTURES, attempts, collect, stages, text_source

GROUP = FIXTURES / "taskcluster" / "group.json"
BUILD = json.loads(GROUP.read_text())["tasks"][0]
A, B, C, D = (letter * 22 for letter in "ABCD")
WORKER = {"workerPoolId": "ci/linux", "workerGroup": "east", "workerId": "vm-1", "providerId": "azure", "capacity": 2}


def at(clock):
    return f"2026-03-02T{clock}Z"


def lines(*values):
    return text_source("".join(json.dumps(value) + "\n" for value in values))


def pulse(service, exchange, body):
    return {"exchange": f"exchange/taskcluster-{service}/v1/{exchange}", "payload": body}


def logged(kind, seconds, /, **fields):
    """`seconds` after 10:00."""
    return {"Type": kind, "Timestamp": 1772445600 * 10**9 + int(seconds * 10**9), "Fields": fields}


def test_a_group_page():
    events, rejects, context = collect(COLLECTOR, GROUP)
    assert stages(events) == {
        (A, 1): [("blocked", 1), ("queued", 120), ("running", 60)],
        (A, 2): [("queued", 30), ("running", 600)],
        (B, 1): [("blocked", 812), ("queued", 420)],
        (C, 1): [("blocked", 1232)],
        (D, 1): [("blocked", None)],
    }
    found = attempts(events)
    assert [(attempt.outcome, attempt.reason, attempt.host, attempt.needs) for attempt in found.values()] == [
        ("error", "worker-shutdown", "vm-1", ()),
        ("success", "", "vm-2", ()),
        ("cancellation", "canceled", "", (A,)),
        ("cancellation", "canceled", "", (B,)),
        ("", "", "", (C,)),
    ]
    assert {(a.pool, a.group_id, a.deadline.day) for a in found.values()} == {("ci/linux", "G" * 22, 3)}
    assert (rejects, context.remarks) == ([], [])


def test_a_snapshot_and_a_later_one_give_the_later_one():
    run = {"runId": 0, "state": "pending", "reasonCreated": "scheduled", "scheduled": at("10:00:01.000")}
    early = [
        BUILD | {"status": BUILD["status"] | {"state": state, "runs": runs}}
        for state, runs in (("unscheduled", []), ("pending", [run]))
    ]
    assert stages(collect(COLLECTOR, lines(*early))[0]) == {(A, 1): [("blocked", 1), ("queued", None)]}
    assert stages(collect(COLLECTOR, lines(*early), GROUP)[0]) == stages(collect(COLLECTOR, GROUP)[0])


@pytest.mark.parametrize("created", ["10:00:00", "10:01:00"], ids=["in time", "a client's clock is ahead"])
@pytest.mark.parametrize(
    "status",
    [
        {"status": BUILD["status"]},
        {"statuses": [{"taskId": A, "status": BUILD["status"]}]},
        {A: pulse("queue", "task-completed", {"status": BUILD["status"], "runId": 1, "task": {"tags": {}}})},
    ],
)
def test_a_status_and_its_definition_are_joined(status, created):
    definition = BUILD["task"] | {"created": at(created)}
    together = collect(COLLECTOR, lines(BUILD | {"task": definition}))[0]
    assert stages(together)[A, 1][1:] == [("queued", 120), ("running", 60)]
    assert stages(collect(COLLECTOR, lines({A: definition}), lines(status))[0]) == stages(together)


def test_a_definition_takes_its_id_from_its_files_name(tmp_path):
    (tmp_path / f"{A}.json").write_text(json.dumps(BUILD["task"]))
    assert attempts(collect(COLLECTOR, tmp_path / f"{A}.json")[0])[A, 1].name == "build"


def test_a_status_alone_makes_up_no_time_blocked():
    unscheduled = BUILD["status"] | {"taskId": D, "state": "unscheduled", "runs": []}
    events, _, context = collect(COLLECTOR, lines({"status": BUILD["status"]}, {"status": unscheduled}))
    assert {key: found[0][0] for key, found in stages(events).items()} == {(A, 1): "queued", (A, 2): "queued"}
    assert len(context.remarks) == 2


QUEUE_LOG = [
    logged("task-defined", 1.25, taskId=A),
    logged("task-pending", 1.5, taskId=A, runId=0),
    logged("task-claimed", 121.5, taskId=A, runId=0, workerId="vm-1", taskQueueId="ci/linux"),
    logged("task-reclaimed", 150, taskId=A, runId=0),
    logged("task-exception", 181.5, taskId=A, runId=0),
]


def test_the_queues_log_also_as_google_cloud_exports_it():
    events, rejects, _ = collect(COLLECTOR, lines(*QUEUE_LOG))
    assert (stages(events), rejects) == ({(A, 1): [("blocked", 0.25), ("queued", 120), ("running", 60)]}, [])
    exported = [{"jsonPayload": line | {"Timestamp": float(line["Timestamp"])}} for line in QUEUE_LOG]
    assert stages(collect(COLLECTOR, lines(*exported))[0]) == stages(events)


def test_log_lines_give_way_to_a_status():
    found = attempts(collect(COLLECTOR, lines(*QUEUE_LOG), lines({"status": BUILD["status"]}))[0])[A, 1]
    assert [(stage.stage, stage.seconds) for stage in found.stages] == [
        ("blocked", 0),
        ("queued", 120),
        ("running", 60),
    ]
    assert found.reason == "worker-shutdown"


def test_a_workers_life_from_pulse_or_from_logs():
    life = {"worker-requested": 0, "worker-running": 1, "worker-removed": 3, "worker-stopped": 9}
    messages = [pulse("worker-manager", k, WORKER | {"timestamp": at(f"10:0{m}:00")}) for k, m in life.items()]
    for records in (messages, [logged(kind, 60 * minute, **WORKER) for kind, minute in life.items()]):
        events = collect(COLLECTOR, lines(*records), GROUP)[0]
        assert stages(events, "worker") == {("vm-1", 1): [("booting", 60), ("running", 120), ("stopping", 360)]}
        worker, job = attempts(events, "worker")["vm-1", 1], attempts(events)[A, 1]
        assert (worker.id, worker.pool, worker.slots) == (job.host, job.pool, 2)


def test_a_worker_list_makes_up_no_boot():
    times = {"created": at("10:00:00"), "lastModified": at("10:04:00")}
    workers = [WORKER | times | {"workerId": s, "state": s} for s in ("requested", "running", "stopping", "stopped")]
    assert stages(collect(COLLECTOR, lines({"workers": workers}))[0], "worker") == {
        ("requested", 1): [("booting", None)],
        ("running", 1): [("booting", 240), ("running", None)],
        ("stopping", 1): [("stopping", None)],
        ("stopped", 1): [],
    }


def test_a_cap_is_never_taken_for_running_workers():
    pool = {"workerPoolId": "ci/linux", "lastModified": "2026-01-01T00:00:00Z", "config": {"maxCapacity": 600}}
    events, _, context = collect(COLLECTOR, lines({"workerPools": [pool]}))
    assert (events, "together with its workers" in context.remarks[0]) == ([], True)
    worker = WORKER | {"state": "requested", "created": at("10:30:00")}
    cap = collect(COLLECTOR, lines(pool, worker))[0][-1]
    assert (cap.id, cap.note, cap.value, str(cap.time.date())) == ("ci/linux", "max_slots", 600, "2026-01-01")
    # A task ran before the first known worker, so the pool did not begin empty.
    assert collect(COLLECTOR, lines(pool, worker, BUILD))[0][-1].time == datetime.fromisoformat(at("10:30:00"))


def test_a_static_worker_stops_though_its_records_do_not_say_when():
    static = WORKER | {"providerId": "static", "created": at("10:00:00"), "lastModified": at("10:00:00")}
    running = static | {"state": "running"}
    stopped = static | {"state": "stopped", "lastChecked": at("11:00:00")}
    (worker,) = attempts(collect(COLLECTOR, lines(running, stopped))[0], "worker").values()
    assert (worker.state, worker.flags, worker.seconds) == ("stopped", ["end_unknown"], 3600)
    removed = logged("worker-removed", 3 * 86400, **static)
    for records in ([running, removed], [running, stopped, removed]):
        events = collect(COLLECTOR, lines(*records))[0]
        assert stages(events, "worker") == {("vm-1", 1): [("running", 3 * 86400), ("stopping", 0)]}


@pytest.mark.parametrize(
    ("odd", "expected", "flags"),
    [
        ("scheduled", [("running", 60)], ["no_start"]),
        ("started", [("queued", 180)], ["end_unknown"]),
        ("resolved", [("queued", 120), ("running", 0)], ["end_unknown"]),
    ],
)
def test_an_odd_time_costs_only_itself_and_is_said(odd, expected, flags):
    events, rejects, context = collect(COLLECTOR, lines(with_run(**{odd: "soon"})))
    assert (stages(events)[A, 1], attempts(events)[A, 1].flags, rejects) == (expected, flags, [])
    assert f"{odd} could not be read" in context.remarks[0]


@pytest.mark.parametrize(
    ("odd", "expected", "outcome", "flags", "said"),
    [
        ({"state": "dozing"}, [("queued", 120), ("running", 60)], "", [], "'dozing' is unknown"),
        ({"state": "running"}, [("queued", 120), ("running", 60)], "", [], "yet with a time of resolution"),
        ({"workerGroup": ["east"]}, [("queued", 120), ("running", 60)], "error", [], "runs.workerGroup could not"),
        ({"scheduled": at("11:00:00")}, [("running", 60)], "error", ["no_start"], "started before it was scheduled"),
        ({"resolved": at("09:00:00")}, [("queued", 120), ("running", 0)], "error", ["end_unknown"], "before it began"),
        (
            {"state": "running", "resolved": None},
            [("queued", 120), ("running", 0)],
            "success",
            ["end_unknown"],
            "no run says so",
        ),
    ],
)
def test_a_status_that_contradicts_itself_keeps_what_is_known(odd, expected, outcome, flags, said):
    events, rejects, context = collect(COLLECTOR, lines(with_run(**odd)))
    run = attempts(events)[A, 1]
    assert (stages(events)[A, 1], run.outcome, run.flags, rejects) == (expected, outcome, flags, [])
    assert said in context.remarks[0]


@pytest.mark.parametrize(
    ("part", "odd"),
    [
        ("status", {"state": None}),
        ("task", {"tags": []}),
        ("task", {"dependencies": [None]}),
        ("task", {"metadata": 1}),
    ],
)
def test_an_odd_field_costs_a_task_none_of_its_stages(part, odd):
    events, rejects, context = collect(COLLECTOR, lines(BUILD | {part: BUILD[part] | odd}))
    assert (stages(events), rejects) == (stages(collect(COLLECTOR, lines(BUILD))[0]), [])
    assert f"{next(iter(odd))} could not be read" in context.remarks[0]


def test_different_definitions_never_share_an_id(tmp_path):
    """As from `jq '.tasks[].task' > GROUP_ID.json`."""
    definitions = [each["task"] for each in json.loads(GROUP.read_text())["tasks"]]
    (tmp_path / f"{A}.json").write_text(json.dumps(definitions))
    events, rejects, _ = collect(COLLECTOR, tmp_path / f"{A}.json")
    assert (events, ["different definitions" in reject.cause for reject in rejects]) == ([], [True] * 4)


def test_one_worker_id_in_two_pools_is_noticed():
    workers = [WORKER | {"workerPoolId": pool, "state": "requested", "created": at("10:00:00")} for pool in "ab"]
    assert "share a workerId" in collect(COLLECTOR, lines(*workers))[2].remarks[0]


def test_a_route_names_the_branch_and_the_commit():
    routes = ["index.build", f"tc-treeherder.v2.autoland.{'e' * 40}.7"]
    attrs = attempts(collect(COLLECTOR, lines(BUILD | {"task": BUILD["task"] | {"routes": routes}}))[0])[A, 2].attrs
    assert (attrs["branch"], attrs["commit"]) == ("autoland", "e" * 40)


@pytest.mark.parametrize(
    ("kind", "fields", "expected"),
    [
        ("worker-removed", {"providerId": "static", "workerAge": 259200}, [("running", 259200), ("stopping", 0)]),
        ("worker-stopped", {"workerAge": 600, "runningDuration": 500}, [("booting", 100), ("running", 500)]),
        ("worker-stopped", {"workerAge": 600, "runningDuration": None}, []),
        ("worker-running", {"registrationDuration": 90}, [("booting", 90), ("running", None)]),
    ],
)
def test_a_log_line_tells_the_workers_life_before_it(kind, fields, expected):
    assert stages(collect(COLLECTOR, lines(logged(kind, 0, **WORKER | fields)))[0], "worker") == {("vm-1", 1): expected}


def test_a_workers_own_lines_overrule_a_later_lines_durations():
    life = [logged("worker-requested", 0, **WORKER), logged("worker-running", 60, **WORKER)]
    stop = logged("worker-stopped", 600, **WORKER, workerAge=601, runningDuration=539)
    assert stages(collect(COLLECTOR, lines(*life, stop))[0], "worker")["vm-1", 1] == [("booting", 60), ("running", 540)]


def test_a_stopped_static_worker_lived_at_least_until_its_last_task():
    created = "2026-02-27T10:13:31Z"
    fields = {"workerId": "vm-2", "providerId": "static", "state": "stopped", "created": created}
    events = collect(COLLECTOR, lines(WORKER | fields | {"lastModified": created}), GROUP)[0]
    assert stages(events, "worker") == {("vm-2", 1): [("running", 3 * 86400)]}
    assert attempts(events, "worker")["vm-2", 1].flags == ["end_unknown"]


def test_pool_errors():
    error = {"workerPoolId": "ci/linux", "errorId": "e1", "kind": "creation-error", "title": "Quota exceeded"}
    records = [
        pulse("worker-manager", "worker-pool-error", error | {"timestamp": at("10:00:00")}),
        {"workerPoolErrors": [error | {"reported": at("10:00:00")}]},
        logged("worker-error", 0, **error),
    ]
    events = collect(COLLECTOR, lines(*records))[0]
    assert [(event.id, event.note, event.reason) for event in events] == [("ci/linux", "error", "Quota exceeded")] * 3
    assert len(set(events)) == 1


def with_run(**fields):
    return {"status": BUILD["status"] | {"runs": [BUILD["status"]["runs"][0] | fields]}}


@pytest.mark.parametrize(
    ("record", "cause"),
    [
        ({"status": BUILD["status"] | {"state": "dozing", "runs": []}}, "unknown task state 'dozing'"),
        ({"status": BUILD["status"] | {"runs": []}}, "completed, but has no run"),
        ({B: {"label": "build", "task": {"created": {"relative-datestamp": "0 seconds"}}}}, "a task graph is a plan"),
        ({"workers": [{"workerId": "vm-1", "firstClaim": at("10:00:00")}]}, "/api/worker-manager/v1/workers/"),
        (with_run(scheduled=None, started=None, resolved=None), "no time that can be read"),
        (with_run(runId=-1), "runs.0.runId"),
        (WORKER | {"state": "dozing"}, "unknown worker state 'dozing'"),
        (WORKER | {"timestamp": at("10:00:00")}, "name of its exchange"),
        (pulse("worker-manager", "worker-dozing", WORKER), "unknown exchange"),
        (BUILD["task"], "TASK_ID.json"),
        ({"taskId": A, "runId": 0, "task": BUILD["task"]}, "may be stale"),
        ({"code": "ResourceNotFound", "message": "No"}, "ResourceNotFound"),
        ({"hello": 1}, "not a task"),
    ],
)
def test_a_bad_record_is_rejected_and_the_rest_is_read(record, cause):
    events, (reject,), _ = collect(COLLECTOR, lines(record, BUILD))
    assert cause in reject.cause
    assert len(attempts(events)) == 2


def test_a_new_reason_is_kept_as_an_error():
    (attempt,) = attempts(collect(COLLECTOR, lines(with_run(reasonResolved="meteor")))[0]).values()
    assert (attempt.outcome, attempt.reason) == ("error", "meteor")


def test_a_missing_last_page_is_noticed():
    first = {"taskGroupId": "G" * 22, "tasks": [], "continuationToken": "x"}
    assert "part of it is missing" in collect(COLLECTOR, lines(first))[2].remarks[0]
    assert collect(COLLECTOR, GROUP, lines(first))[2].remarks == []


def test_two_deployments_do_not_merge_unasked():
    message = pulse("queue", "task-completed", {"status": BUILD["status"]})
    sources = [lines(message | {"root_url": f"https://{host}.example"}) for host in ("one", "two")]
    assert "--system" in collect(COLLECTOR, *sources)[2].refusals[0][1]


def test_real_files_are_recognised_and_read_whole(shared_data, quick_cli):
    files = sorted((shared_data / "taskcluster").iterdir())
    assert f"Read {len(files)} files as taskcluster" in quick_cli("import", "--dry-run", *files).stderr


def test_a_real_group_gives_the_reference_figures(shared_data, quick_cli, embedded):
    quick_cli("import", shared_data / "taskcluster" / "group-bNq-partial.json")
    rows = {row["stage"]: row for row in json.loads(quick_cli("report", "latency", "--format", "json").stdout)}
    for stage, figures in {
        "blocked": [195, 5, 2297.76, 2225.33, 5360.12, 5720.00, 5846.73],
        "queued": [197, 0, 99.36, 0.57, 611.92, 689.12, 691.87],
        "running": [197, 0, 1653.55, 1355.54, 3425.04, 5385.33, 6586.73],
    }.items():
        found = [rows[stage][column] for column in ("count", "open", "mean", "p50", "p90", "p99", "max")]
        assert found == pytest.approx(figures, abs=0.006)


@pytest.mark.parametrize("others", [[], ["group-RS0U-partial.json", "group-FG3g.json"]], ids=["alone", "among others"])
@pytest.mark.slow
def test_a_real_group_is_as_long_as_what_happened_in_it(shared_data, quick_cli, embedded, home, others):
    for name in ("group-bNq-partial.json", *others):
        quick_cli("import", shared_data / "taskcluster" / name)
    group = "bNq-VIT-Q12o6nXcaUmYNQ"
    path = quick_cli("report", "critical-path", "--group-id", group, "--format", "json")
    assert [row["id"][:8] for row in json.loads(path.stdout)] == ["VQ7ndMBe", "W-eDBKN1"]
    with ServeHere(home) as server:
        page = server.get(f"/group?system=taskcluster&group_id={group}").text
    for said in (path.stderr, page):
        assert [text for text in ("2h 16m", "5 jobs that never ran", "graph is missing") if text not in said] == []
        days = re.findall(r"\b(\d+)d\b", re.sub(r"(?s)<script.*?</script>|<[^>]*>", " ", said))
        # Later groups move the system's horizon. The five open waits then stop at their deadline, after a day.
        assert max(map(int, days), default=0) <= (1 if others else 0)
