import json
from datetime import datetime, timedelta
from itertools import permutations

import pytest

from lifecycle.collectors import Record, Refused, Reject
from lifecycle.collectors._github import COLLECTOR

from .helpers import FIXTURES, attempts, collect, stages, text_source

PAGE = FIXTURES / "github" / "jobs.json"
CASES = FIXTURES / "cases"
BUILD = json.loads(PAGE.read_text())["jobs"][0]
CREATED = BUILD["created_at"]


def hook(**fields):
    return {"action": "completed", "workflow_job": BUILD | fields}


def webhook_events(body, after_s=2, system="github", origin="webhook"):
    """As `serve` calls it, `after_s` after the job's creation."""
    context = COLLECTOR.context(system=system, tz="UTC")
    received = datetime.fromisoformat(CREATED) + timedelta(seconds=after_s)
    events = list(context.convert([Record(body, origin)], lambda record: COLLECTOR.webhook(record, context, received)))
    return events + context.rejects


def lines(*bodies):
    return text_source("".join(json.dumps(body) + "\n" for body in bodies))


def steps(attempt):
    return [(stage.step or stage.stage, stage.seconds) for stage in attempt.stages if stage.seconds != 0]


def only(events):
    (attempt,) = attempts(events).values()
    return attempt


def test_a_rest_page():
    events, rejects, context = collect(COLLECTOR, PAGE)
    found = attempts(events)
    assert {id: (steps(attempt), attempt.outcome) for (id, _), attempt in found.items()} == {
        "1": ([("queued", 40), ("Set up job", 10), ("Compile", 290)], "success"),
        "2": ([], "skip"),
        "3": ([("queued", 600)], "cancellation"),
    }
    build = found["1", 1]
    assert (build.name, build.pool, build.group_id, build.host) == ("build", "linux,self-hosted", "900", "rack-1")
    assert (build.attrs["repository"], build.flags) == ("acme/app", [])
    assert (rejects, context.remarks) == (
        [],
        [
            "1 job: skipped, so without stages",
            "1 job: cancelled, which GitHub also says of a job past its timeout-minutes",
        ],
    )
    assert context.periods == []


def test_webhooks_in_any_order_give_what_the_last_gives_alone():
    early = {"conclusion": None, "completed_at": None}
    bodies = [
        hook(**early, status="waiting", started_at=CREATED, steps=[], runner_name=None),
        hook(**early, status="queued", started_at=CREATED, steps=[], runner_name=None),
        hook(**early, status="in_progress", started_at=CREATED, steps=BUILD["steps"][:1]),
        hook(**early, status="in_progress", steps=[]),
        hook(),
    ]
    assert [only(webhook_events(body)).state for body in bodies] == [
        "blocked",
        "queued",
        "running",
        "running",
        "completed",
    ]
    for first, second in permutations(bodies[:-1], 2):
        events = [event for body in (first, hook(), second) for event in webhook_events(body)]
        assert steps(only(events)) == steps(only(webhook_events(hook())))


def test_a_job_copied_into_a_rerun_adds_no_time():
    copy = only(webhook_events(hook(id=4, run_attempt=2, created_at="2026-03-02T11:00:00Z")))
    assert (copy.stages, copy.outcome, copy.reason) == ([], "skip", "copied from an earlier attempt")


def test_gh_run_view_has_no_queue_and_its_copies_are_told_by_their_times():
    def view(id):
        job = {"databaseId": id, "name": "build", "status": "completed", "conclusion": "success"}
        job |= {"startedAt": BUILD["started_at"], "completedAt": BUILD["completed_at"]}
        job["steps"] = [{"name": "Go", "number": 1, "status": "completed", "startedAt": BUILD["started_at"]}]
        job["url"] = f"https://github.example/acme/app/actions/runs/900/job/{id}"
        return text_source(json.dumps({"jobs": [job]}))

    events, _, context = collect(COLLECTOR, view(1), view(4))
    assert stages(events) == {("1", 1): [("running", 300)], ("4", 1): []}
    assert attempts(events)["1", 1].group_id == "900"
    assert "time queued is unknown" in context.remarks[0]


@pytest.mark.parametrize("completed_at", ["2026-02-08T10:00:00Z", "0001-01-01T00:00:00Z", None])
def test_a_false_end_counts_as_unknown(completed_at):
    attempt = only(webhook_events(hook(conclusion="cancelled", completed_at=completed_at)))
    assert (attempt.state, attempt.outcome, attempt.flags) == ("killed", "cancellation", ["end_unknown"])


def test_a_hosted_runners_name_is_no_host():
    assert only(webhook_events(hook(runner_name="GitHub Actions 5"))).host == ""


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        (hook(status="dozing"), "unknown status 'dozing'"),
        (hook(started_at="soon"), "'soon' is not a date"),
        (hook(status="in_progress", started_at=None, steps=[]), "has no started_at"),
        (hook(created_at=None, started_at=None, completed_at=None), "has no times"),
        (hook(labels="linux"), "labels: should be a valid list"),
        ({"zen": "Hello"}, "not a job"),
        ({"workflow_job": None}, "not a job"),
        ([1], "not a job"),
    ],
)
def test_a_bad_body_is_one_reject(body, cause):
    (reject,) = webhook_events(body, system="ci", origin="delivery 7")
    assert isinstance(reject, Reject)
    assert (cause in reject.cause, reject.system, reject.origin) == (True, "ci", "delivery 7")
    assert json.loads(reject.data) == body


def test_missing_pages_are_noticed():
    first, second = (json.dumps({"total_count": 2, "jobs": [BUILD | {"id": id}]}) for id in (1, 2))
    assert "total_count" in collect(COLLECTOR, text_source(first))[2].remarks[0]
    assert collect(COLLECTOR, text_source(first + second))[2].remarks == []


def test_two_servers_do_not_merge_unasked():
    other = text_source(PAGE.read_text().replace("github.example", "git.example"), "other.json")
    ((name, reason),) = collect(COLLECTOR, PAGE, other)[2].refusals
    assert (name, "--system" in reason) == ("other.json", True)


@pytest.mark.parametrize(
    "text",
    [
        "name,status\n",
        '{"total_count": 1, "workflow_runs": [{"id": 1}]}',
        '{"total_count": 1, "check_runs": [{"id": 1}]}',
        '{"id": 91, "status": "completed", "jobs_url": "https://github.example/runs/91/jobs"}',
        '[{"databaseId": 91, "status": "completed", "startedAt": "2026-03-02T10:00:00Z"}]',
        '[{"displayTitle": "Fix it", "status": "completed", "createdAt": "2026-03-02T10:00:00Z"}]',
        '[{"bucket": "pass", "completedAt": "2026-03-02T10:00:00Z", "link": "https://github.example/a/b/actions/runs/9"}]',
        '[{"conclusion": "success", "startedAt": "2026-03-02T10:00:00Z", "updatedAt": "2026-03-02T10:09:00Z"}]',
        "completed\tsuccess\tFix it\tCI\tmain\tpush\t91\t9m0s\t2026-03-02T10:00:00Z\n",
        '{"statusCheckRollup": [{"completedAt": "2026-03-02T10:00:00Z", "workflowName": "CI"}]}',
        '{"total_count": 1, "runners": [{"id": 1, "runner_group_id": 1, "busy": true}]}',
        '{"total_count": 1, "artifacts": [{"id": 1, "workflow_run": {"id": 9}}]}',
        (CASES / "github-run-list.json").read_text(),
    ],
)
def test_another_file_is_refused_with_the_command_for_a_good_one(text):
    with pytest.raises(Refused, match="gh api --paginate"):
        collect(COLLECTOR, text_source(text))
    assert COLLECTOR.recognise(text_source(text)) == (text != "name,status\n")


def test_real_files_are_recognised_and_read_whole(shared_data, quick_cli):
    files = sorted((shared_data / "github").iterdir())
    assert f"Read {len(files)} files as github" in quick_cli("import", "--dry-run", *files).stderr
    page = shared_data / "github" / "tt-12084081698.json"
    found = stages(collect(COLLECTOR, page)[0])
    totals = {
        id: [sum(s for name, s in found[id, 1] if name == stage) for stage in ("queued", "running")] for id, _ in found
    }
    assert totals == {"33705919829": [7, 5], "33705920152": [6, 11], "33705933184": [4, 965], "33706643326": [5, 381]}


def test_an_ambiguous_date_in_a_webhook_is_refused():
    with pytest.raises(Refused, match="ambiguous"):
        webhook_events(hook(started_at="01/02/2026 10:00"))


def test_a_list_of_runs_is_refused_without_naming_the_format(quick_cli):
    said = quick_cli("import", "--dry-run", CASES / "github-run-list.json", status=1).stderr
    assert "it lists workflow runs, not jobs" in said
    assert "gh api --paginate" in said


@pytest.mark.slow
def test_posted_check_results_are_no_jobs_that_ran(shared_data, quick_cli, embedded):
    quick_cli("import", *sorted((shared_data / "github").glob("tt-*.json")))
    (row,) = json.loads(quick_cli("report", "throughput", "--every", "30d", "--format", "json").stdout)
    expected = {"started": 25, "ended": 33, "success": 21, "failure": 3, "cancellation": 1, "skip": 8, "covered": 0}
    assert {column: row[column] for column in expected} == expected


def test_a_job_that_awaits_approval_is_not_pending(quick_cli, embedded):
    quick_cli("import", CASES / "github-awaiting-approval.jsonl")
    (row,) = json.loads(quick_cli("report", "pending", "--format", "json").stdout)
    assert (row["pending"], row["blocked"], row["as_of"][:19]) == (0, 1, "2026-03-02T10:00:00")


@pytest.mark.slow
def test_a_runs_jobs_claim_no_idle_runner_unless_they_are_said_to_be_all(quick_cli, embedded):
    def idle(*flags):
        quick_cli("import", PAGE, "--slots", "linux,self-hosted=4", *flags)
        return "idle" in quick_cli("why", "1", "--format", "csv").stdout

    assert (idle(), idle("--covers", "2026-03-02T09:00Z..2026-03-02T11:00Z")) == (False, True)


@pytest.mark.parametrize(
    ("conclusion", "end"), [("success", CREATED), ("failure", CREATED), ("failure", BUILD["completed_at"])]
)
def test_a_posted_result_is_skipped_even_where_it_was_stored_as_a_job(conclusion, end):
    body = hook(conclusion=conclusion, started_at=CREATED, completed_at=end, labels=[], steps=[], runner_name=None)
    (event,) = collect(COLLECTOR, lines(body))[0]
    stored = event.model_copy(update={"outcome": conclusion, "reason": None, "seq": 0, "attrs": None})
    job = only([stored, event])
    assert (job.stages, job.outcome, job.reason) == (
        [],
        "skip",
        f"a check result that was posted to the run: {conclusion}",
    )


def test_a_file_of_webhooks_shows_a_job_that_awaits_approval_as_blocked():
    queued, waiting = map(json.loads, (CASES / "github-awaiting-approval.jsonl").read_text().splitlines())
    assert only(collect(COLLECTOR, lines(queued, waiting))[0]).state == "blocked"
    assert only(collect(COLLECTOR, lines(queued, waiting, queued, waiting))[0]).state == "blocked"
    assert only(collect(COLLECTOR, lines(queued, waiting, queued))[0]).state == "queued"
    snapshots = [collect(COLLECTOR, lines(body["workflow_job"]))[0] for body in (waiting, queued)]
    assert only(snapshots[0] + snapshots[1]).state == "queued"


def gated(status, started_s=0):
    started = datetime.fromisoformat(CREATED) + timedelta(seconds=started_s)
    times = {"started_at": str(started), "completed_at": str(started + timedelta(seconds=300))}
    if status != "completed":
        times |= {"completed_at": None, "conclusion": None}
    return hook(status=status, steps=[], **times) | {"deployment": {"id": 1}}


@pytest.mark.parametrize(
    ("approved_s", "started_s", "expected"),
    [
        (3600, 3640, [("waiting", 3600), ("queued", 40), ("running", 300)]),
        (3602, 3600, [("waiting", 3602), ("running", 298)]),  # the runner was quicker than the webhook
        (3, 40, [("queued", 40), ("running", 300)]),  # an environment that needs no reviewer
    ],
)
def test_the_time_of_receipt_dates_an_approval(approved_s, started_s, expected):
    events = webhook_events(gated("queued"), 1) + webhook_events(gated("waiting"), 2)
    assert only(events).state == "blocked"
    events += webhook_events(gated("queued"), approved_s)
    assert only(events).state == "queued"
    events += webhook_events(gated("completed", started_s), started_s + 301)
    assert steps(only(events)) == expected


def test_one_completed_at_for_all_of_ghs_jobs_is_not_believed():
    def view(*ends):
        jobs = [
            {"databaseId": id, "name": f"job {id}", "status": "completed", "conclusion": "success"}
            | {"startedAt": CREATED, "completedAt": f"2026-03-02T10:{end}:00Z"}
            | {"steps": [{"name": "Go", "number": 1, "status": "completed"}]}
            | ({} if end else {"status": "in_progress", "conclusion": "", "completedAt": None})
            for id, end in enumerate(ends)
        ]
        events, _, context = collect(COLLECTOR, lines({"jobs": jobs}))
        return ["end_unknown" in job.flags for job in attempts(events).values()], "2.40" in context.remarks[0]

    assert view(10, 10, 10) == ([True] * 3, True)
    assert view(10, 10, 12) == ([False] * 3, False)
    assert view(10, None, 10) == ([True, False, True], True)
    assert view(10) == ([False], False)


@pytest.mark.parametrize(
    ("odd", "kept", "outcome", "flags"),
    [
        ({"created_at": "soon"}, ["running", "running"], "success", ["no_start"]),
        ({"started_at": "soon"}, ["queued", "running", "running"], "success", []),
        ({"started_at": "soon", "steps": []}, ["queued"], "success", ["end_unknown"]),
        ({"completed_at": "soon"}, ["queued", "running", "running"], "success", ["end_unknown"]),
        ({"conclusion": "maybe"}, ["queued", "running", "running"], "", []),
        ({"status": "done"}, ["queued", "running", "running"], "success", []),
        ({"run_attempt": "n/a"}, ["queued", "running", "running"], "success", []),
        ({"labels": "linux"}, ["queued", "running", "running"], "success", []),
        ({"steps": ["@{name=Compile}"]}, ["queued", "running"], "success", []),
        (
            {"steps": [step | {"number": "?"} for step in BUILD["steps"]]},
            ["queued", "running", "running"],
            "success",
            [],
        ),
    ],
)
def test_an_odd_value_costs_only_itself_and_is_said(odd, kept, outcome, flags):
    events, rejects, context = collect(COLLECTOR, lines(BUILD | odd))
    job = only(events)
    assert ([stage.stage for stage in job.stages], job.outcome, job.flags, rejects) == (kept, outcome, flags, [])
    assert next(iter(odd)) in context.remarks[0]


@pytest.mark.parametrize("status", ["waiting", "pending"])
def test_a_job_that_is_cancelled_while_blocked_was_never_queued(status):
    bodies = [gated("queued"), gated(status), gated("completed")]
    bodies[-1]["workflow_job"] |= {"conclusion": "cancelled", "runner_name": None}
    delivered = [event for after_s, body in enumerate(bodies) for event in webhook_events(body, after_s)]
    assert steps(only(delivered)) == steps(only(collect(COLLECTOR, lines(*bodies))[0])) == [(status, 300)]


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({"conclusion": "failure"}, [("queued", 40), ("running", 300)]),
        ({"conclusion": "cancelled"}, [("queued", 40), ("running", 300)]),
        ({"conclusion": "cancelled", "started_at": CREATED}, [("queued", 340)]),
    ],
)
def test_a_job_cut_down_with_jq_still_ran(fields, expected):
    kept = {key: BUILD[key] for key in ("id", "run_id", "status", "created_at", "started_at", "completed_at")}
    assert steps(only(collect(COLLECTOR, lines(kept | fields))[0])) == expected


@pytest.mark.parametrize("field", [{"started_at": "2026-03-02T10:04:00Z"}, {"completed_at": "2026-03-02T10:01:00Z"}])
def test_a_job_is_compared_with_its_steps(field):
    assert "its steps reach outside" in collect(COLLECTOR, lines(BUILD | field))[2].remarks[0]


def test_a_rerun_without_its_first_attempt_is_noticed():
    rerun = BUILD | {"id": 4, "run_attempt": 2}
    assert "filter=all" in collect(COLLECTOR, lines({"jobs": [rerun]}))[2].remarks[0]
    assert collect(COLLECTOR, lines({"jobs": [rerun, BUILD]}))[2].remarks == []


def test_gh_gives_the_runs_fields_beside_its_jobs():
    def view(id):
        job = {"databaseId": id, "status": "completed", "conclusion": "skipped", "completedAt": CREATED}
        return {"headSha": f"commit {id}", "jobs": [job], "workflowName": "CI"}

    found = attempts(collect(COLLECTOR, lines(view(1), view(2)))[0]).values()
    assert [job.attrs for job in found] == [{"commit": f"commit {id}", "workflow": "CI"} for id in (1, 2)]


@pytest.mark.parametrize("api", ["api.github.example", "github.example/api/v3"])
def test_an_address_in_the_api_names_the_same_server_and_repository(api):
    job = {key: value for key, value in BUILD.items() if key != "html_url"}
    attrs = only(collect(COLLECTOR, lines(job | {"url": f"https://{api}/repos/acme/app/actions/jobs/1"}))[0]).attrs
    assert (attrs["cluster"], attrs["repository"]) == ("github.example", "acme/app")
