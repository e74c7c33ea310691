import json
from itertools import permutations

import pytest

from lifecycle.collectors import Refused, Reject
from lifecycle.collectors._github import COLLECTOR, webhook_events

from .helpers import FIXTURES, attempts, collect, stages, text_source

PAGE = FIXTURES / "github" / "jobs.json"
BUILD = json.loads(PAGE.read_text())["jobs"][0]
CREATED = BUILD["created_at"]


def hook(**fields):
    return {"action": "completed", "workflow_job": BUILD | fields}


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
    assert (rejects, context.remarks) == ([], ["1 job: skipped, so without stages"])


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
def test_a_false_end_counts_as_lost(completed_at):
    attempt = only(webhook_events(hook(conclusion="cancelled", completed_at=completed_at)))
    assert (attempt.state, attempt.outcome, attempt.flags) == ("killed", "cancellation", ["lost"])


def test_a_hosted_runners_name_is_no_host():
    assert only(webhook_events(hook(runner_name="GitHub Actions 5"))).host == ""


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        (hook(status="dozing"), "unknown status 'dozing'"),
        (hook(conclusion="maybe"), "unknown conclusion 'maybe'"),
        (hook(started_at="soon"), "'soon' is not a date"),
        (hook(started_at="01/02/2026 10:00"), "ambiguous"),
        (hook(started_at=None), "has no started_at"),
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


@pytest.mark.parametrize("text", ["name,status\n", '{"total_count": 1, "workflow_runs": [{"id": 1}]}'])
def test_another_file_is_refused_with_the_command_for_a_good_one(text):
    with pytest.raises(Refused, match="gh api --paginate"):
        collect(COLLECTOR, text_source(text))


def test_real_files_are_recognised_and_read_whole(shared_data, quick_cli):
    files = sorted((shared_data / "github").iterdir())
    assert f"Read {len(files)} files as github" in quick_cli("import", "--dry-run", *files).stderr
    page = shared_data / "github" / "tt-12084081698.json"
    found = stages(collect(COLLECTOR, page)[0])
    totals = {
        id: [sum(s for name, s in found[id, 1] if name == stage) for stage in ("queued", "running")] for id, _ in found
    }
    assert totals == {"33705919829": [7, 5], "33705920152": [6, 11], "33705933184": [4, 965], "33706643326": [5, 381]}
