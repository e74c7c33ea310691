"""`watch taskcluster` against a local server that follows the published routes. Its records are synthetic."""

import gzip
import json
import threading
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.parse import parse_qs, unquote, urlsplit

import pytest

from lifecycle._collect.http import TRIES
from lifecycle.collectors import Refused, Reject, SourceDown
from lifecycle.collectors._taskcluster import COLLECTOR, api

from .helpers import FIXTURES, attempts, collect, stages

GROUP_FILE = FIXTURES / "taskcluster" / "group.json"
GROUP, POOL = "G" * 22, "ci/linux"


def at(clock):
    return f"2026-03-02T{clock}.000Z"


def worker(name, state, modified):
    fields = {"workerPoolId": POOL, "workerGroup": "east", "workerId": name, "providerId": "azure", "capacity": 1}
    return fields | {"state": state, "created": at("10:00:00"), "lastModified": at(modified)}


class Deployment(HTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.tasks = json.loads(GROUP_FILE.read_text())["tasks"]
        self.workers = [worker("vm-1", "running", "10:01:00"), worker("vm-2", "requested", "10:00:00")]
        self.pool = {"workerPoolId": POOL, "lastModified": at("09:00:00"), "config": {"maxCapacity": 4}}
        self.errors = [{"workerPoolId": POOL, "errorId": "e", "title": "Quota", "reported": at("10:00:30")}]
        self.pending = 2400
        self.faults = []  # (status, headers) for the next requests; None lets one through
        self.broken = {}  # a status for each path that holds the key
        self.requests, self.signatures = [], set()

    def answer(self, parts, query):
        """A key and its list, an object, or None."""
        match parts:
            case ["queue", "v1", "task-group", group, "list"] if group == GROUP:
                return "tasks", self.tasks
            case ["queue", "v1", "pending", pool]:
                return {"taskQueueId": pool, "pendingTasks": self.pending}
            case ["queue", "v1", "task-queues", _, "pending"]:  # stale: this task was cancelled
                return "tasks", [{"taskId": "B" * 22, "runId": 0, "task": self.tasks[1]["task"]}] * bool(self.pending)
            case ["queue", "v1", "task-queues", _, "claimed"]:
                return "tasks", []
            case ["worker-manager", "v1", "worker-pools"]:
                return "workerPools", [self.pool, self.pool | {"workerPoolId": "other/linux"}]
            case ["worker-manager", "v1", "worker-pool", pool] if pool == POOL:
                return self.pool
            case ["worker-manager", "v1", "worker-pool-errors", _]:
                return "workerPoolErrors", self.errors
            case ["worker-manager", "v1", "workers", _]:
                return "workers", [each for each in self.workers if each["state"] == query["state"][0]]
            case ["worker-manager", "v1", "workers", _, "east", name]:
                return next((each for each in self.workers if each["workerId"] == name), None)


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        server, url = self.server, urlsplit(self.path)
        server.requests.append(self.path)
        server.signatures.add(self.headers["Authorization"])
        if server.faults and (fault := server.faults.pop(0)):
            return self.send(fault[0], {"code": "Fault"}, fault[1])
        if status := next((status for key, status in server.broken.items() if key in url.path), None):
            return self.send(status, {"code": "Fault"})
        query = parse_qs(url.query)
        body = server.answer([unquote(part) for part in url.path.split("/")[2:]], query)
        if isinstance(body, tuple):
            # Every other page is empty, and the others have one item.
            (key, items), page = body, int(query.get("continuationToken", ["a+b=0"])[0].removeprefix("a+b="))
            body = {key: items[page // 2 : (page + 1) // 2]}
            body |= {"continuationToken": f"a+b={page + 1}"} if page < 2 * len(items) else {}
        return self.send(200, body) if body else self.send(404, {"code": "ResourceNotFound"})

    def send(self, status, body, headers=None):
        self.send_response(status)
        for name, value in {"Content-Encoding": "gzip", **(headers or {})}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(gzip.compress(json.dumps(body).encode()))

    def log_message(self, *_):
        pass


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    for name in ("ROOT_URL", "CLIENT_ID", "ACCESS_TOKEN", "CERTIFICATE"):
        monkeypatch.delenv(f"TASKCLUSTER_{name}", raising=False)
    with Deployment() as deployment:
        threading.Thread(target=deployment.serve_forever, args=(0.01,)).start()
        yield deployment
        deployment.shutdown()


class Watch:
    def __init__(self, server, **options):
        self.context = COLLECTOR.context(root_url=server.url, **options)
        self.pauses_s, self.state = [], "{}"
        self.context.pause = self.pauses_s.append

    def poll(self):
        state = json.loads(self.state)
        self.context.periods.clear()
        self.context.rejects.clear()
        items = list(COLLECTOR.watch.poll(self.context, state))
        self.state = json.dumps(state)
        return items + self.context.rejects


def notes(events):
    return [(event.note, event.reason or event.value) for event in events if event.note]


def test_short_and_empty_pages_give_the_whole_group(server):
    events = Watch(server, group=[GROUP]).poll()
    assert stages(events) == stages(collect(COLLECTOR, GROUP_FILE)[0])
    assert len(server.requests) == 9
    assert events[0].url == f"{server.url}/tasks/{'A' * 22}"


def test_429_and_500_in_the_middle_are_retried_with_backoff(server):
    server.faults = [None, None, (500, {}), (500, {}), (429, {"Retry-After": "7"}), None, (503, {})]
    watch = Watch(server, group=[GROUP])
    assert stages(watch.poll()) == stages(collect(COLLECTOR, GROUP_FILE)[0])
    assert watch.pauses_s[0] < watch.pauses_s[1] < watch.pauses_s[2] == 7
    assert len(watch.pauses_s) == 4


def test_a_long_retry_after_ends_the_poll(server):
    server.faults = [(429, {"Retry-After": "300"})]
    with pytest.raises(SourceDown, match="HTTP 429") as raised:
        Watch(server, pool=[POOL]).poll()
    assert (raised.value.retry_after_s, len(server.requests)) == (300, 1)


@pytest.mark.parametrize(("status", "requests"), [(500, TRIES), (503, TRIES), (404, 1), (403, 1)])
def test_a_deployment_that_gives_nothing_is_down_until_it_does(server, status, requests):
    server.broken = {"/": status}
    watch = Watch(server, group=[GROUP])
    with pytest.raises(SourceDown, match=f"HTTP {status}"):
        watch.poll()
    assert len(server.requests) == requests
    server.broken = {}
    assert len(attempts(watch.poll())) == 5


def test_a_closed_port_is_down(server):
    watch = Watch(server, group=[GROUP])
    server.shutdown()
    server.server_close()
    with pytest.raises(SourceDown, match="refused"):
        watch.poll()


def test_a_pool_and_what_changes_in_it(server):
    watch = Watch(server, pool=["ci/*"])
    first = watch.poll()
    assert notes(first) == [("reported_pending", 2400), ("max_slots", 4), ("error", "Quota")]
    assert {event.pool or event.id for event in first} == {POOL}
    assert len(attempts(first)) == 5
    assert set(watch.poll()) <= set(first)

    server.workers = [worker("vm-1", "stopped", "10:31:00") | {"lastModified": str(stopped := datetime.now(UTC))}]
    server.pool |= {"lastModified": at("11:00:00"), "config": {"maxCapacity": 8}}
    server.pending = 0
    later = [event for event in watch.poll() if event not in first]
    assert notes(later) == [("reported_pending", 0), ("change", "maxCapacity from 4 to 8"), ("max_slots", 8)]
    workers = attempts(first + later, "worker")
    assert stages(first + later, "worker")["vm-1", 1] == [
        ("booting", 60),
        ("running", (stopped - datetime.fromisoformat(at("10:01:00"))).total_seconds()),
    ]
    assert (workers["vm-2", 1].state, workers["vm-2", 1].approximate) == ("stopped", True)


def test_a_group_is_followed_until_it_is_resolved(server):
    watch = Watch(server, pool=[POOL])
    watch.poll()
    server.pending = 0
    server.tasks[3]["status"] |= {"state": "exception", "runs": server.tasks[2]["status"]["runs"]}
    assert attempts(watch.poll())["D" * 22, 1].state == "killed"
    assert attempts(watch.poll()) == {}


def test_a_list_that_fails_stops_no_worker_and_holds_up_nothing_else(server):
    watch = Watch(server, pool=[POOL], group=[GROUP])
    watch.poll()
    server.broken = {"/workers/": 500, "/task-queues/": 403}
    events = watch.poll()
    assert (len(attempts(events)), attempts(events, "worker")) == (5, {})
    assert [sum(text in remark for remark in watch.context.remarks) for text in ("HTTP 500", "HTTP 403")] == [1, 2]
    server.broken, server.workers = {}, []
    assert [attempt.state for attempt in attempts(watch.poll(), "worker").values()] == ["stopped"] * 2


def test_an_empty_pools_cap_is_not_taken_for_running_workers(server):
    server.workers = []
    assert "max_slots" not in dict(notes(Watch(server, pool=[POOL]).poll()))


def test_a_pool_outside_the_worker_manager_has_only_tasks(server):
    watch = Watch(server, pool=["lab/macs"])
    assert notes(watch.poll()) == [("reported_pending", 2400)]
    assert "has no pool lab/macs" in watch.context.remarks[0]


def test_a_bad_task_is_rejected_alone(server):
    server.tasks[0]["status"] |= {"state": "dozing", "runs": []}
    items = Watch(server, group=[GROUP]).poll()
    assert [item.cause for item in items if isinstance(item, Reject)] == ["unknown task state 'dozing'"]
    assert len(attempts([item for item in items if not isinstance(item, Reject)])) == 3


def test_the_command_resumes_and_shows_pending_jobs_that_do_not_exist(server, quick_cli, embedded):
    command = ["watch", "taskcluster", "--root-url", server.url, "--pool", POOL, "--once"]
    quick_cli(*command)
    assert "Wrote 0 events" in quick_cli(*command).stderr
    (row,) = json.loads(quick_cli("report", "pending", "--format", "json").stdout)
    assert (row["pool"], row["pending"], row["reported"]) == (POOL, 0, 2400)


def test_a_watcher_that_sees_no_change_is_not_silent(server, quick_cli, embedded):
    def heard():
        quick_cli("watch", "taskcluster", "--root-url", server.url, "--pool", POOL, "--once")
        (row,) = json.loads(quick_cli("report", "pending", "--format", "json").stdout)
        return datetime.fromisoformat(row["as_of"])

    heard()
    between = datetime.now(UTC)
    assert heard() > between
    covered = quick_cli("sql", "SELECT id FROM events WHERE note = 'covered'", "--format", "json").stdout
    assert json.loads(covered) == [{"id": POOL}]


def test_wrong_usage_sends_no_request(server, quick_cli):
    def error(*arguments):
        return quick_cli("watch", "taskcluster", "--once", *arguments, status=2).stderr

    assert "--root-url is missing" in error("--group", GROUP)
    assert "--group ID or --pool" in error("--root-url", server.url)
    assert "PROVISIONER/TYPE" in error("--root-url", server.url, "--pool", "linux")
    assert "hunter2" not in error("--root-url", server.url.replace("//", "//me:hunter2@"), "--group", GROUP)
    assert server.requests == []


def test_a_static_worker_stops_at_the_last_poll_that_saw_it(server):
    created = str(datetime.now(UTC) - timedelta(days=3))
    server.workers = [
        worker("vm-1", "running", "") | {"providerId": "lab", "created": created, "lastModified": created}
    ]
    watch = Watch(server, pool=[POOL])
    events = watch.poll()
    server.workers[0]["state"] = "stopped"
    (life,) = attempts(events + watch.poll(), "worker").values()
    assert (life.state, life.approximate, life.seconds // 86400) == ("stopped", True, 3)


@pytest.mark.parametrize("pool", [POOL, "ci/*"])
def test_a_deleted_pools_workers_stop(server, pool):
    watch = Watch(server, pool=[pool])
    events = watch.poll()
    server.broken = {"/workers/": 404, "/worker-pool/": 404, "/worker-pool-errors/": 404}
    server.pool = server.pool | {"workerPoolId": "other/mac"}
    later = watch.poll()
    assert [life.state for life in attempts(events + later, "worker").values()] == ["stopped"] * 2
    assert notes(later) == [("max_slots", 0)]


def test_a_pool_that_is_being_deleted_has_no_room(server):
    watch = Watch(server, pool=[POOL])
    watch.poll()
    server.pool |= {"providerId": "null-provider", "lastModified": at("11:00:00")}
    assert dict(notes(watch.poll()))["max_slots"] == 0


def test_a_worker_that_returns_under_its_id_was_down_in_between(server):
    watch, (first, _) = Watch(server, pool=[POOL]), server.workers
    events = watch.poll()
    server.workers = []
    events += watch.poll()
    server.workers = [first | {"state": "requested", "created": str(datetime.now(UTC))}]
    life = stages(events + watch.poll(), "worker")["vm-1", 1]
    assert [stage for stage, _ in life] == ["booting", "running", "down", "booting"]


def test_a_poll_covers_the_pools_of_which_it_read_everything(server):
    def covered(**options):
        watch = Watch(server, **options)
        watch.poll()
        return [period.pool for period in watch.context.periods]

    assert (covered(pool=[POOL]), covered(group=[GROUP])) == ([POOL], [])
    for path, pools in {"/claimed": [], "/workers/": [], "/task-group/": [], "/worker-pool-errors/": [POOL]}.items():
        server.broken = {path: 403}
        assert covered(pool=[POOL]) == pools


def test_credentials_sign_each_request_to_their_own_deployment(server, monkeypatch):
    monkeypatch.setenv("TASKCLUSTER_CLIENT_ID", "me")
    with pytest.raises(Refused, match="both"):
        Watch(server, group=[GROUP]).poll()
    monkeypatch.setenv("TASKCLUSTER_ACCESS_TOKEN", "hunter2\n")
    Watch(server, group=[GROUP]).poll()
    assert len(server.signatures) == len(server.requests)
    assert all(text.startswith('Hawk id="me", ts="') and "hunter2" not in text for text in server.signatures)

    server.signatures.clear()
    monkeypatch.setenv("TASKCLUSTER_ROOT_URL", "https://tc.example")
    Watch(server, group=[GROUP]).poll()
    assert server.signatures == {None}


def test_the_signature_is_that_of_hawks_own_example(monkeypatch):
    monkeypatch.setattr(api.time, "time", lambda: 1353832234)
    monkeypatch.setattr(api.secrets, "token_hex", lambda _: "j4h3g2")
    key, url = "werxhqb98rpaxn39848xrunpaw3489ruxnpa98w4rxn", "http://example.com:8000/resource/1?b=1&a=2"
    assert api.hawk("dh37fgj492je", key, "some-app-ext-data", "GET", url)["Authorization"] == (
        'Hawk id="dh37fgj492je", ts="1353832234", nonce="j4h3g2", ext="some-app-ext-data", '
        'mac="6R4rV5iE+NPoym+WwjeHzjAGXUtLNIxmo1vpMofpLAE="'
    )
