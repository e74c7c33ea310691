"""GitLab CI. The fixtures are synthetic, and the server is a stand-in that follows the published routes."""

import json
from datetime import UTC, datetime, timedelta
from itertools import permutations
from urllib.parse import unquote, urlencode

import pytest

from lifecycle.collectors import Record, Refused, SourceDown, UsageError, check_collector
from lifecycle.collectors._gitlab import COLLECTOR

from .feeding import Polls, StandIn, figures, real_samples
from .helpers import FIXTURES, attempts, collect, stages, text_source

JOBS = FIXTURES / "gitlab/jobs.json"
HOOKS = [json.loads(line) for line in (FIXTURES / "gitlab/hooks.jsonl").read_text().splitlines()]
T = datetime(2026, 3, 2, 10, tzinfo=UTC)


def at(second):
    return T + timedelta(seconds=second)


def job(id=1, **changes):
    return next(each for each in json.loads(JOBS.read_text()) if each["id"] == id) | changes


def waiting(status, **changes):
    return job(status=status, started_at=None, finished_at=None, runner=None) | {"queued_duration": None} | changes


def imported(*values):
    return collect(COLLECTOR, text_source(json.dumps(values)))


def received(body, second):
    return list(COLLECTOR.webhook(Record(body), COLLECTOR.context(), at(second)))


def test_jobs():
    events, rejects, context = collect(COLLECTOR, JOBS)
    assert {id: (stages(events)[id, 1], each.outcome) for (id, _), each in attempts(events).items()} == {
        "1": ([("blocked", 80), ("queued", 0.5), ("running", 60)], "success"),
        "2": ([("blocked", 0), ("queued", 10), ("running", 20)], "failure"),
        "3": ([("blocked", 6), ("queued", 4), ("running", 600)], "timeout"),
        "4": ([("blocked", 6), ("queued", 4), ("running", 1)], "error"),
        "5": ([("blocked", 150), ("queued", 50)], "cancellation"),
        "6": ([("blocked", 200)], "cancellation"),  # its queued_duration ran on after its end
        "7": ([], "skip"),
        "8": ([("blocked", None)], ""),
    }
    first = attempts(events)["1", 1]
    assert (first.name, first.pool, first.group_id, first.host) == ("unit 1", "docker,linux", "9", "fleet-1")
    built = {"workflow": "team/app", "stage": "test", "branch": "main", "commit": "c0ffee"}
    assert first.attrs == {"cluster": "git.example", "user": "u1", **built}
    assert (attempts(events)["2", 1].pool, rejects, context.periods) == ("untagged", [], [])


@pytest.mark.parametrize("status", ["created", "manual", "pending", "skipped"])
def test_an_earlier_snapshot_does_not_spoil_the_last(status):
    events, *_ = imported(waiting(status, queued_duration=3), job(status="running", finished_at=None), job())
    assert stages(events) == stages(imported(job())[0])
    assert attempts(events)["1", 1].outcome == "success"


def test_without_queued_duration_the_split_is_not_guessed():
    events, _, context = imported({key: value for key, value in job().items() if key != "queued_duration"})
    wait = attempts(events)["1", 1].stages[0]
    assert (wait.stage, wait.step, wait.seconds) == ("queued", "blocked or queued", 80.5)
    assert "includes the wait for earlier stages" in context.remarks[0]


def test_a_trigger_takes_no_slot():
    trigger = attempts(imported(job(downstream_pipeline=None))[0])["1", 1]
    assert (trigger.pool, trigger.slots) == ("trigger", 0)


def test_webhooks_in_any_order_and_late():
    assert stages(received(HOOKS[1], 80.1)) == {("1", 1): [("blocked", 80), ("queued", None)]}
    for seconds in permutations([0, 80.9, 81, 141]):
        events = [
            event for body, second in zip(HOOKS, [*seconds, 141], strict=True) for event in received(body, second)
        ]
        assert stages(events) == {("1", 1): [("blocked", 79.5), ("queued", 0.5), ("running", 60)]}
    found = attempts(events)["1", 1]
    assert (found.outcome, found.reason, found.pool, found.url) == ("success", "", "", job()["web_url"])
    both = attempts([*events, *imported(job())[0]])["1", 1]
    assert (both.pool, both.flags, [each.stage for each in both.stages]) == (
        "docker,linux",
        [],
        ["blocked", "queued", "running"],
    )


def test_bad_records_cost_only_themselves():
    bad = [job(status="new"), job(created_at=None), job(started_at=None), {"message": "401"}, {"object_kind": "push"}]
    events, rejects, _ = imported(*bad, job(2, tag_list=7))
    assert ([json.loads(reject.data) for reject in rejects], list(stages(events))) == (bad, [("2", 1)])
    with pytest.raises(Refused, match="pipelines, not their jobs"):
        COLLECTOR.recognise(text_source('[{"web_url": "https://git.example/a/b/-/pipelines/9"}]'))


class GitLab(StandIn):
    """It has one project, whose jobs are all in the child pipeline 9."""

    def __init__(self):
        super().__init__()
        self.jobs, self.updated_at, self.fault = json.loads(JOBS.read_text()), at(0), None

    def answer(self, path, query):
        if self.fault:
            return self.fault
        if (items := self.listed([unquote(part) for part in path.split("/")[3:]], query)) is None:
            return 404, '{"message": "404 Not Found"}', {}
        page = int(query.get("page", [1])[0])
        link = {"Link": f'<{self.url}{path}?{urlencode(query | {"page": page + 1}, doseq=True)}>; rel="next"'}
        return 200, json.dumps(items[3 * page - 3 : 3 * page]), link if len(items) > 3 * page else {}

    def listed(self, parts, query):
        match parts:
            case ["groups", "team", "projects"]:
                return [{"id": 5}, {"id": 6, "builds_access_level": "disabled"}]
            case ["projects", "team/app" | "5", "pipelines"]:
                changed = self.updated_at > datetime.fromisoformat(query["updated_after"][0])
                return [{"id": 9}] * (changed and query.get("source") == ["parent_pipeline"])
            case ["projects", "team/app" | "5", "jobs"]:
                return [each for each in self.jobs if each["status"] in query["scope[]"]]
            case ["projects", "team/app" | "5", "pipelines", "9", "jobs"] if self.jobs:
                return self.jobs if query.get("include_retried") == ["true"] else self.jobs[:1]


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setenv("GITLAB_TOKEN", "secret")
    monkeypatch.delenv("GITLAB_URL", raising=False)
    with GitLab() as server:
        yield server


@pytest.mark.parametrize("what", [{"project": ["team/app"]}, {"group": ["team"]}])
def test_the_watcher_keeps_the_contract(server, what):
    check_collector(COLLECTOR, JOBS, watch={"url": server.url, "since": T, **what})
    assert {headers["PRIVATE-TOKEN"] for *_, headers in server.requests} == {"secret"}


def test_the_watcher_follows_an_old_pipeline_until_it_rests(server, time_machine):
    watcher = Polls(COLLECTOR, url=server.url, project=["team/app"])

    def poll(second, *jobs):
        time_machine.move_to(at(second), tick=False)
        server.jobs = jobs
        watcher.poll()
        return stages(watcher.events)["1", 1]

    assert poll(1000, waiting("pending", queued_duration=99.75)) == [("blocked", 900), ("queued", None)]
    assert poll(1060, waiting("pending", queued_duration=160.5)) == [("blocked", 900), ("queued", None)]
    cancelled = waiting("canceled", finished_at=at(1100.25).isoformat(), queued_duration=219)
    assert poll(1120, cancelled) == [("blocked", 900), ("queued", 200)]
    server.requests.clear()
    poll(1180, cancelled)
    assert not any(path.endswith("jobs") for path, *_ in server.requests)
    assert watcher.context.periods == []


def test_the_watcher_catches_up_and_ends_the_jobs_of_a_deleted_pipeline(server, time_machine):
    watcher = Polls(COLLECTOR, url=server.url, project=["team/app"], all_jobs=True)
    time_machine.move_to(at(1000), tick=False)
    assert watcher.poll() == []
    server.jobs, server.updated_at = [job(status="running", finished_at=None)], at(2000)
    time_machine.move_to(at(9000), tick=False)
    watcher.poll()
    assert watcher.context.periods == [(at(1000), at(9000), "*", True)]
    server.jobs = []
    watcher.poll()
    assert attempts(watcher.events)["1", 1].flags == ["end_unknown"]


def test_faults(server):
    watcher = Polls(COLLECTOR, url=server.url, project=["nope", "team/app"], since=T, all_jobs=True)
    assert watcher.poll()
    assert any(
        "projects/nope/pipelines: HTTP 404, not found; check GITLAB_TOKEN" in each for each in watcher.context.remarks
    )
    assert watcher.context.periods == []
    server.fault = 429, "", {"Retry-After": "99"}
    with pytest.raises(SourceDown) as down:
        watcher.poll()
    assert down.value.retry_after_s == 99
    with pytest.raises(UsageError, match="say what to watch"):
        Polls(COLLECTOR, url=server.url).poll()


@pytest.mark.parametrize(
    ("name", "wanted"),
    [
        ("devlake-jobs-no-queued-duration.json", [(0, 0), (67, 3015.823), (32, 4.467)]),
        ("spack-job-hook.json", [(1, 6317.398), (1, 0.602), (1, 449)]),
        ("packit-pipeline-hook.json", [(1, 1.046), (1, 7.954), (1, 14)]),
        ("exporter-pipeline-jobs.jsonl", [(98, 77.573), (98, 1.347), (98, 63.955)]),
    ],
)
def test_real_records(shared_data, name, wanted):
    events, rejects, _ = collect(COLLECTOR, real_samples(shared_data, "gitlab") / name)
    assert (figures(events, "queued", "running"), rejects) == (wanted[1:], [])
    started = {event.id for event in events if event.state == "running"}
    assert figures([event for event in events if event.id in started], "blocked") == wanted[:1]
