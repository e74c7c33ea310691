"""LUCI Swarming. The fixtures are synthetic, and the server is a stand-in that follows the published protocol."""

import json
import re
from datetime import UTC, datetime, timedelta

import pytest

from lifecycle.collectors import Source, SourceDown, check_collector
from lifecycle.collectors._swarming import COLLECTOR

from .feeding import Polls, StandIn, figures, real_samples
from .helpers import FIXTURES, attempts, collect, stages, text_source

TASKS, BOT_EVENTS = FIXTURES / "swarming/tasks.json", FIXTURES / "swarming/bot-events.json"
T = datetime(2026, 3, 2, 10, tzinfo=UTC)
RESULTS = {
    "7a0110": ([("queued", 10), ("running", 60)], "success"),
    "7a0210": ([("queued", 70), ("running", 30)], "failure"),
    "7a0310": ([("queued", 95), ("running", 30), ("killing", 30)], "cancellation"),
    "7a0410": ([("queued", 155), ("running", 60)], "timeout"),
    "7a0510": ([("queued", 215), ("running", 680)], "error"),
    "7a0610": ([("queued", 300)], "timeout"),
    "7a0710": ([("queued", 20)], "cancellation"),
    "7a0810": ([("queued", 0)], "error"),
    "7a0910": ([], "skip"),
    "7a0a10": ([("queued", 360), ("running", None)], ""),
    "7a0b10": ([("queued", None)], ""),
}


def at(second):
    return f"{T + timedelta(seconds=second):%FT%TZ}"


def tasks():
    return json.loads(TASKS.read_text())["items"]


def results(events):
    return {id: (stages(events)[id, number], each.outcome) for (id, number), each in attempts(events).items()}


def as_version_1(text):
    return re.sub(r'"(\w+)":', lambda key: re.sub("[A-Z]", r"_\g<0>", key[0]).lower(), text).replace('Z"', '"')


@pytest.mark.parametrize(
    "text",
    [
        TASKS.read_text(),
        as_version_1(TASKS.read_text()),
        json.dumps(tasks()),
        "".join(")]}'\n" + json.dumps({"items": [task], "cursor": "c"}) for task in tasks()) + ")]}'\n{}",
    ],
    ids=["version 2", "version 1", "array", "replies in a row"],
)
def test_tasks(text):
    assert COLLECTOR.recognise(text_source(text))
    events, rejects, context = collect(COLLECTOR, text_source(text), tz="Asia/Tokyo")
    assert (results(events), rejects, context.periods) == (RESULTS, [], [])
    task = attempts(events)["7a0110", 1]
    assert (task.start_time, task.name, task.pool, task.group_id, task.host) == (
        T,
        "unit",
        "lab",
        "linux-rel/42",
        "bot-1",
    )
    attrs = {"user": "u1", "account": "demo", "priority": "30", "workflow": "linux-rel", "commit": "c0ffee"}
    assert task.attrs == attrs | {"os": "Linux"}
    assert "counts as a wait of 0 s" in context.remarks[0]


def test_a_task_in_its_bots_list_too_counts_once():
    run = {key: value for key, value in tasks()[0].items() if key != "tags"} | {"taskId": "7a0111"}
    assert results(collect(COLLECTOR, TASKS, text_source(json.dumps(run)))[0]) == RESULTS


def test_an_old_servers_retry_did_not_wait_from_the_creation():
    first, second = tasks()[4], tasks()[4] | {"runId": "7a0512", "state": "RUNNING", "startedTs": at(950)}
    del second["abandonedTs"], second["completedTs"]
    alone = attempts(collect(COLLECTOR, text_source(json.dumps(second)))[0])
    assert [each.flags for each in alone.values()] == [["end_unknown"], ["no_start"]]
    both = stages(collect(COLLECTOR, text_source(json.dumps([first, second])))[0])
    assert list(both.values()) == [RESULTS["7a0510"][0], [("running", None)]]


def test_bad_records_cost_only_themselves():
    good = tasks()[0]
    bad = [good | {"state": "NEW"}, good | {"createdTs": "soon"}, good | {"startedTs": None}, {"botId": "b"}, 7]
    events, rejects, _ = collect(COLLECTOR, text_source(json.dumps([*bad, good | {"tags": 1}])))
    assert ([json.loads(reject.data) for reject in rejects], results(events)) == (bad, {"7a0110": RESULTS["7a0110"]})


def test_a_bot_is_down_while_it_is_missing_or_quarantined():
    assert COLLECTOR.recognise(Source(BOT_EVENTS))
    events, *_ = collect(COLLECTOR, BOT_EVENTS)
    assert stages(events, "worker") == {("bot-1", 1): [("running", 900), ("down", 50), ("running", None)]}


class Swarming(StandIn):
    def __init__(self):
        super().__init__()
        self.tasks, self.bots, self.bot_events, self.faults = tasks(), [], {}, {}

    def answer(self, path, query):
        method = path.removeprefix("/prpc/swarming.v2.")
        if method in self.faults:
            return self.faults[method], "no", {"Retry-After": "99"} if self.faults[method] == 429 else {}
        if method == "Tasks/BatchGetResult":
            known = {task["taskId"]: {"result": task} for task in self.tasks}
            reply = {"results": [{"taskId": id} | known.get(id, {"error": {"code": 5}}) for id in query["taskIds"]]}
        elif (items := self.listed(method, query)) is None:
            return 404, "no such bot", {}
        else:
            first = int(query.get("cursor", 0))
            page = {"items": items[first : first + 4], "cursor": str(first + 4) * (first + 4 < len(items))}
            reply = {key: value for key, value in page.items() if value}
        return 200, ")]}'\n" + json.dumps(reply), {}

    def listed(self, method, query):
        def is_recent(time):
            return datetime.fromisoformat(time) >= datetime.fromisoformat(query.get("start", at(-(10**6))))

        if method == "Bots/ListBots":
            return self.bots
        if method == "Bots/ListBotEvents":
            events = self.bot_events.get(query["botId"])
            return events and [event for event in events if is_recent(event["ts"])]
        states = {"QUERY_ALL": "", "QUERY_PENDING_RUNNING": "PENDING|RUNNING"}.get(query.get("state"), "PENDING")
        in_pool = [task for task in self.tasks if query["tags"][0] in task["tags"]]
        return [task for task in in_pool if re.match(states, task["state"]) and is_recent(task["createdTs"])]


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setenv("SWARMING_TOKEN", "secret")
    monkeypatch.delenv("SWARMING_SERVER", raising=False)
    with Swarming() as server:
        yield server


def test_the_watcher_keeps_the_contract(server):
    check_collector(COLLECTOR, TASKS, watch={"server": server.url, "pool": ["lab"], "since": T})


def test_the_watcher_finds_the_ends_of_old_tasks_and_covers_its_downtime(server, time_machine):
    time_machine.move_to(at(2000), tick=False)
    watcher = Polls(COLLECTOR, server=server.url, pool=["lab"])
    assert results(watcher.poll()).keys() == {"7a0a10", "7a0b10"}
    server.tasks[-2:] = [server.tasks[-2] | {"state": "COMPLETED", "completedTs": at(2100)}]  # and one is gone
    server.tasks.append(server.tasks[6] | {"taskId": "7a0c10", "createdTs": at(3000), "abandonedTs": at(3001)})
    time_machine.move_to(at(9000), tick=False)
    watcher.poll()
    assert {id: each for (id, _), each in stages(watcher.events).items()} == {
        "7a0a10": [("queued", 360), ("running", 1140)],
        "7a0b10": [("queued", 0)],
        "7a0c10": [("queued", 1)],
    }
    assert attempts(watcher.events)["7a0b10", 1].flags == ["end_unknown"]
    assert watcher.context.periods == [(T + timedelta(seconds=2000), T + timedelta(seconds=9000), "lab", True)]
    assert watcher.poll() == []
    watcher.options["since"] = T
    assert len(results(watcher.poll())) == len(server.tasks)
    assert watcher.poll() == []


def test_the_watcher_dates_a_bots_change_by_its_events(server, time_machine):
    server.tasks, server.bots = [], [{"botId": id} for id in ("steady", "dies", "deleted")]
    watcher = Polls(COLLECTOR, server=server.url, pool=["lab"])
    time_machine.move_to(at(0), tick=False)
    watcher.poll()
    server.bots = [{"botId": "steady"}, {"botId": "dies", "isDead": True}, {"botId": "new"}]
    server.bot_events = {
        id: [{"ts": at(20), "eventType": type}] for id, type in [("dies", "bot_shutdown"), ("new", "bot_connected")]
    }
    time_machine.move_to(at(60), tick=False)
    watcher.poll()
    found = {
        id: (each.start_time, each.seconds, each.pool) for (id, _), each in attempts(watcher.events, "worker").items()
    }
    later = T + timedelta(seconds=20)
    assert found == {
        "steady": (T, None, "lab"),
        "dies": (T, 20, "lab"),
        "deleted": (T, 60, "lab"),
        "new": (later, None, "lab"),
    }
    assert [query["botId"] for _, query, _ in server.requests if "botId" in query] == ["deleted", "dies", "new"]


def test_faults(server):
    watcher = Polls(COLLECTOR, server=server.url, pool=["lab"])
    server.faults = {"Bots/ListBots": 403}
    assert watcher.poll()
    assert "The bots of lab are left out" in watcher.context.remarks[0]
    server.faults = {"Tasks/ListTasks": 429}
    with pytest.raises(SourceDown) as down:
        watcher.poll()
    assert (down.value.retry_after_s, watcher.context.periods) == (99, [])


def test_bots_that_can_no_longer_be_listed_do_not_pass_for_idle(server):
    server.bots = [{"botId": "steady"}]
    watcher = Polls(COLLECTOR, server=server.url, pool=["lab"])
    watcher.poll()
    server.faults = {"Bots/ListBots": 403}
    watcher.poll()
    assert watcher.context.periods == []


def test_which_token_is_sent(server, monkeypatch, tmp_path):
    def sent(**options):
        server.requests.clear()
        Polls(COLLECTOR, server=server.url, pool=["lab"], **options).poll()
        return {headers["Authorization"] for *_, headers in server.requests}

    assert sent() == {"Bearer secret"}
    (tmp_path / "token").write_text("fresh\n")
    assert sent(token_file=tmp_path / "token") == {"Bearer fresh"}
    monkeypatch.setenv("SWARMING_SERVER", "https://other.example")
    assert sent() == {None}


def test_real_records(shared_data):
    samples = real_samples(shared_data, "swarming")
    events, rejects, _ = collect(COLLECTOR, samples / "tasks-v1.json", tz="Asia/Tokyo")
    assert (figures(events, "queued", "running"), rejects) == ([(16, 95.485), (8, 1723.847)], [])
    started = {event.id for event in events if event.state == "running"}
    assert figures([event for event in events if event.id in started], "queued") == [(10, 73.65)]
    events, rejects, _ = collect(COLLECTOR, samples / "bot-tasks-v2.json")
    assert (figures(events, "queued", "running"), rejects) == ([(30, 208.185), (30, 86.803)], [])
    assert {event.pool for event in events} == {"chromium.tests"}
    events, rejects, _ = collect(COLLECTOR, samples / "bot-events-v2.json")
    (bot,) = stages(events, "worker").values()
    assert ([stage for stage, _ in bot].count("down"), rejects) == (8, [])
