"""`watch github` against a stand-in with rate limits, ETags and the cap of 1,000 runs. Its records are synthetic."""

import json
import zlib
from datetime import UTC, datetime, timedelta
from urllib.parse import urlencode

import pytest

from lifecycle.collectors import SourceDown, check_collector
from lifecycle.collectors._github import COLLECTOR, api, watch

from .feeding import Polls, StandIn, real_samples
from .helpers import attempts, stages

NOON = datetime(2026, 3, 2, 12, tzinfo=UTC)
DAY_S = 86400


def at(seconds):
    return NOON + timedelta(seconds=seconds)


def text(seconds):
    return None if seconds is None else f"{at(seconds):%Y-%m-%dT%H:%M:%SZ}"


class GitHub(StandIn):
    def __init__(self):
        super().__init__()
        self.now_s, self.allowance, self.most_runs = 0, 5000, 1000
        self.runs, self.jobs, self.runners = {}, {}, None
        self.repositories, self.own_runners = ["Acme/App"], None

    def job(self, run, id, created, started=None, ended=None, status=None, labels=("self-hosted", "Linux"), attempt=1):
        status = status or ("queued" if started is None else "in_progress" if ended is None else "completed")
        self.jobs.setdefault(run, {})[id] = {
            "id": id,
            "run_id": run,
            "run_attempt": attempt,
            "name": "build",
            "html_url": f"https://github.com/acme/app/actions/runs/{run}/job/{id}",
            "status": status,
            "conclusion": "success" if status == "completed" else None,
            "created_at": text(created),
            "started_at": text(created if started is None else started),
            "completed_at": text(ended),
            "labels": list(labels),
            "runner_name": None if started is None else "box",
            "steps": [],
        }
        listed = self.runs.setdefault(run, {"id": run, "created_at": text(created), "actor": {"login": "bot"}})
        listed.update(status=status, updated_at=text(created if ended is None else ended))

    def runner(self, status):
        self.runners = [
            {"name": "box", "status": status, "labels": [{"name": n} for n in ("self-hosted", "Linux", "X64")]}
        ]

    def answer(self, path, query):
        if not self.allowance:
            return 403, "", {"Retry-After": "1800"}
        body, headers = self._body(path, {name: value for name, [value] in query.items()})
        headers["ETag"] = str(zlib.crc32(json.dumps(body).encode()))
        if self.requests[-1][2]["If-None-Match"] == headers["ETag"]:
            return 304, "", {}
        self.allowance -= 1
        return (404, "", {}) if body is None else (200, json.dumps(body), headers)

    def _body(self, path, query):
        match path.split("/")[1:]:
            case ["orgs", "acme", "repos"]:
                return [{"full_name": name} for name in self.repositories], {}
            case ["repos", "acme", "app", "actions", "runs"]:
                since, until = query["created"].split("..")
                runs = [run for run in self.runs.values() if since <= run["created_at"] <= until]
                key, items = "workflow_runs", [run for run in runs if query.get("status") in (None, run["status"])]
            case ["repos", "acme", "app", "actions", "runs", run]:
                return self.runs.get(int(run)), {}
            case ["repos", "acme", "app", "actions", "runs", run, "jobs"] if int(run) in self.runs:
                assert query["filter"] == "all"
                key, items = "jobs", list(self.jobs[int(run)].values())
            case ["orgs", "acme", "actions", "runners"] if self.runners is not None:
                key, items = "runners", self.runners
            case ["repos", "acme", "app", "actions", "runners"] if self.own_runners is not None:
                key, items = "runners", self.own_runners
            case ["repos", "acme", "empty", "actions", "runs"]:
                key, items = "workflow_runs", []
            case _:
                return None, {}
        page, shown = int(query.get("page", 0)), items[: self.most_runs]
        link = f'<{path}?{urlencode(query | {"page": page + 1})}>; rel="next"'
        headers = {"Link": link} if len(shown) > 3 * page + 3 else {}
        return {"total_count": len(items), key: shown[3 * page : 3 * page + 3]}, headers


@pytest.fixture
def github(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setenv("GH_TOKEN", "hunter2")
    monkeypatch.delenv("GITHUB_API_URL", raising=False)
    monkeypatch.setattr(watch, "now", lambda: at(github.now_s))
    with GitHub() as github:
        yield github


def watching(github, *names, **options):
    """After its first poll."""
    polls = Polls(COLLECTOR, api_url=github.url, repository=names or ["acme/app"], **options)
    polls.poll()
    return polls


def covered(polls):
    periods = polls.context.periods
    return [(each.pool, (each.since - NOON).total_seconds(), (each.until - NOON).total_seconds()) for each in periods]


def test_it_sees_what_an_import_does(github, tmp_path):
    github.job(1, 11, -900, -800, -500)
    github.job(2, 21, -100)
    (file := tmp_path / "jobs.json").write_text(json.dumps([github.jobs[1][11], github.jobs[2][21]]))
    check_collector(COLLECTOR, file, watch={"api_url": github.url, "repository": ["acme/app"], "since": at(-DAY_S)})
    assert {headers["Authorization"] for *_, headers in github.requests} == {"Bearer hunter2"}


def test_the_past_comes_whole_past_the_cap_and_the_rate_limit(github, monkeypatch):
    monkeypatch.setattr(api, "_MOST_RUNS", 8)
    github.most_runs, github.allowance = 8, 55
    for run in range(1, 41):
        github.job(run, run, -run * 3600, -run * 3600 + 10, -run * 3600 + 70)
    polls = watching(github, since=at(-3 * DAY_S))
    assert 0 < len(attempts(polls.events)) < 40
    assert covered(polls) == []
    asked = len(github.requests)
    with pytest.raises(SourceDown, match="rate limit"):
        polls.poll()
    assert len(github.requests) == asked

    for github.now_s in (1800, 3600):
        github.allowance = 55
        polls.poll()
    assert list(stages(polls.events).values()) == [[("queued", 10), ("running", 60)]] * 40
    assert attempts(polls.events)["1", 1].attrs["user"] == "bot"
    assert covered(polls) == [("*", -40 * 3600, 3600)]


def test_a_poll_that_finds_no_change_costs_no_request(github):
    github.job(1, 11, -30, -20)
    context, state = COLLECTOR.context(api_url=github.url, repository=["acme/app"]), {}
    list(watch.poll(context, state))
    github.now_s, allowance = 60, github.allowance
    list(watch.poll(context, state))
    assert context.periods[-1][:2] == (at(0), at(60))
    assert github.allowance == allowance


def test_reruns_of_old_runs_are_found_while_they_run_or_afterwards(github):
    for run in (1, 2):
        github.job(run, run * 10, -5 * DAY_S, -5 * DAY_S + 1, -5 * DAY_S + 9)
    polls, github.now_s = watching(github), 60
    github.job(1, 11, 10, 20, attempt=2)
    github.job(2, 21, 10, 20, 30, attempt=2)
    polls.poll()
    assert stages(polls.events)["11", 1] == [("queued", 10), ("running", None)]
    github.job(1, 11, 10, 20, 90, attempt=2)
    github.now_s = 120
    polls.poll()
    assert stages(polls.events)["11", 1] == [("queued", 10), ("running", 70)]
    github.now_s = 3700
    polls.poll()
    assert stages(polls.events)["21", 1] == [("queued", 10), ("running", 10)]


def test_a_wait_for_approval_is_not_time_in_the_queue(github):
    github.job(1, 11, 0, status="waiting")
    polls = watching(github)
    for github.now_s in (10, 600):
        polls.poll()
    github.job(1, 11, 0, 640, 650)
    github.now_s = 660
    polls.poll()
    lasting = [stage for stage in stages(polls.events)["11", 1] if stage[1]]
    assert lasting == [("blocked", 600), ("queued", 40), ("running", 10)]


def test_the_jobs_of_a_deleted_run_end_at_an_unknown_time(github):
    github.job(1, 11, -30, -20)
    polls = watching(github)
    del github.runs[1]
    polls.poll()
    job = attempts(polls.events)["11", 1]
    assert (job.reason, "end_unknown" in job.flags) == ("its run was deleted", True)


def test_runners_are_workers_of_the_pool_that_they_serve(github):
    github.job(1, 11, -30, -20, -10)
    github.runner("online")
    polls = watching(github, "acme")
    for github.now_s, status in [(60, "online"), (120, "offline"), (180, "offline"), (240, "online")]:
        github.runner(status)
        polls.poll()
    assert attempts(polls.events, "worker")["box", 1].pool == "linux,self-hosted"
    assert stages(polls.events, "worker")["box", 1] == [("running", 60), ("down", 120), ("running", None)]
    github.job(2, 21, 1000, 1010, 1020, labels=["ubuntu-latest"])
    github.now_s = 7200
    polls.poll()
    assert covered(polls) == [("ubuntu-latest", 240, 7200)]


def test_a_repository_that_leaves_its_organisation_leaves_nothing_open(github):
    github.job(1, 11, -30, -20)
    github.runner("online")
    github.runners, github.own_runners = None, github.runners
    polls = watching(github, "acme")
    github.repositories, github.now_s = ["acme/empty"], 60
    polls.poll()
    assert "end_unknown" in attempts(polls.events)["11", 1].flags
    assert attempts(polls.events, "worker")["box", 1].state == "stopped"


def test_a_name_in_two_lists_of_runners_is_up_while_either_is(github):
    github.runner("online")
    github.own_runners = github.runners
    polls = watching(github, "acme")
    assert any("share a name" in remark for remark in polls.context.remarks)
    github.own_runners, github.now_s = [], 60
    polls.poll()
    assert attempts(polls.events, "worker")["box", 1].state == "running"


def test_another_servers_token_is_not_sent(github, monkeypatch):
    monkeypatch.setenv("GITHUB_API_URL", "https://github.example/api/v3")
    watching(github)
    assert {headers["Authorization"] for *_, headers in github.requests} == {None}


def test_a_bad_record_is_a_reject_and_an_unreadable_repository_leaves_the_time_uncovered(github):
    github.job(1, 11, -30, -20)
    github.jobs[1][12] = {"id": "twelve", "run_id": 1}
    polls = watching(github, "acme/app", "acme/secret")
    assert (len(polls.rejects), list(attempts(polls.events)), covered(polls)) == (1, [("11", 1)], [])
    with pytest.raises(SourceDown, match="HTTP 404, not found; GH_TOKEN must"):
        watching(github, "acme/secret")


def test_recorded_replies(github, shared_data):
    file = real_samples(shared_data, "github") / "exchanges.jsonl"
    exchanges = [json.loads(line) for line in file.read_text().splitlines()]
    github.runners = [runner for each in exchanges for runner in each["body"].get("runners", ())]
    listed = next(run for each in exchanges for run in each["body"].get("workflow_runs", ()))
    for job in (job for each in exchanges for job in each["body"].get("jobs", ())):
        github.jobs.setdefault(job["run_id"], {})[job["id"]] = job
        github.runs[job["run_id"]] = listed | {"id": job["run_id"]}
    polls = watching(github, "acme", since=datetime(2021, 1, 1, tzinfo=UTC))
    jobs = attempts(polls.events).values()
    waits_s = [job.stages[0].seconds for job in jobs]
    assert (polls.rejects, len(jobs), sum(waits_s) / 10) == ([], 10, pytest.approx(7.6))
    assert sum((job.end_time - job.start_time).total_seconds() for job in jobs) - sum(waits_s) == 916
    assert len(attempts(polls.events, "worker")) == len({r["name"] for r in github.runners if r["status"] == "online"})
