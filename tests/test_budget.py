"""The cap on a query's memory, a request's deadline, and work that stops when nobody waits for it."""

import json
import signal
import socket
import subprocess
import sys
import threading
import uuid
from concurrent.futures import ThreadPoolExecutor

import pytest

from lifecycle import Tracer, _questions
from lifecycle._base.errors import UsageError
from lifecycle._base.settings import load_settings
from lifecycle._store import connect
from lifecycle._store.budget import Abandoned, Budget, TooLarge, TooSlow
from tests.serve.server import ServeHere, ago
from tests.servers.process import HOST
from tests.support import event, eventually

GIB = 2**30
HUNGRY = "SELECT length(groupArray(number)) FROM numbers(20000000)"


def endless(mark):
    """It takes hours, and no CPU. Its parameter makes ClickHouse rewrite its text, as it does that of ours."""
    return (
        f"SELECT sum(sleep(0.05)) AS `{mark}` FROM numbers(10000000000) WHERE number >= {{first:UInt8}}",
        {"first": 0},
    )


@pytest.fixture
def mark():
    return uuid.uuid4().hex


def running(store, mark):
    sql = "SELECT count() FROM system.processes WHERE query_id != queryID() AND position(query, {mark:String}) > 0"
    return store.value(sql, {"mark": mark})


def test_a_query_past_the_cap_names_it_and_raising_it_helps(store, quick_cli):
    refused = quick_cli("sql", HUNGRY, "--query-max-bytes", "50MiB", status=1).stderr
    assert "needs more than 50.00 MiB of memory" in refused
    assert "raise LIFECYCLE_QUERY_MAX_BYTES (--query-max-bytes)" in refused
    assert "20,000,000" in quick_cli("sql", HUNGRY, env={"LIFECYCLE_QUERY_MAX_BYTES": "1G"}).stdout


@pytest.mark.slow
def test_groups_that_do_not_fit_in_memory_wait_on_disk(store):
    groups = "SELECT max(n) FROM (SELECT toString(number) AS key, max(number) AS n FROM numbers(4000000) GROUP BY key)"
    assert store.within(Budget(200 * 2**20)).value(groups) == 3_999_999
    with pytest.raises(TooLarge):
        store.within(Budget(200 * 2**20)).value(f"{groups} SETTINGS max_bytes_before_external_group_by = 0")


def test_an_answer_too_large_to_hold_is_refused_whole(store, quick_cli):
    sql = "SELECT number FROM numbers(2000000)"
    done = quick_cli("sql", sql, "--format", "csv", "--query-max-bytes", "100MiB", status=1)
    assert (done.stdout, "the answer is over 10.00 MiB" in done.stderr) == ("", True)
    quick_cli("sql", f"SELECT count() FROM ({sql}) WHERE number IN ({sql})", "--query-max-bytes", "150MiB")


@pytest.mark.parametrize("words", ["report latency", "why j", "show j", "check", "close-lost --older-than 1h"])
def test_every_question_has_the_cap(embedded, quick_cli, words):
    embedded.ingest([event(0, "j", "queued")])
    assert "LIFECYCLE_QUERY_MAX_BYTES" in quick_cli(*words.split(), "--query-max-bytes", 1, status=1).stderr


def test_writes_and_maintenance_have_no_cap(store, quick_cli, monkeypatch):
    monkeypatch.setenv("LIFECYCLE_QUERY_MAX_BYTES", "1")
    Tracer("ci").job("j").queued()
    quick_cli("rebuild")
    assert json.loads(quick_cli("dump").stdout)["id"] == "j"
    assert store.value("SELECT count() FROM attempts") == 1


def test_sizes_as_people_type_them():
    sizes = [load_settings(query_max_bytes=text).query_max_bytes for text in ("", "5000", "512MiB", "8 GiB", "2G")]
    assert sizes == [8 * GIB, 5000, GIB // 2, 8 * GIB, 2 * GIB]
    for text in ("0", "-1", "lots", "1.5G", "G"):
        with pytest.raises(UsageError, match=r"LIFECYCLE_QUERY_MAX_BYTES .* such as 512MiB"):
            load_settings(query_max_bytes=text)


@pytest.mark.parametrize(("user", "option"), [("modest", ""), (None, "?max_memory_usage=104857600")])
def test_a_lower_cap_of_the_server_stands(clickhouse, use_clickhouse, user, option):
    store = connect(load_settings(clickhouse=clickhouse.url(use_clickhouse.rpartition("/")[2], user) + option))
    with pytest.raises(TooLarge, match=r"more than 100\.00 MiB .* server's own max_memory_usage"):
        store.within(Budget(4 * GIB)).query(HUNGRY)


def test_the_deadline_is_for_all_queries_together(store):
    asking, answered = store.within(Budget(GIB, 0.5)), []
    with pytest.raises(TooSlow, match=r"longer than 0\.5 s, .* --query-timeout"):
        answered.extend(asking.value("SELECT sleep(0.2)") for _ in range(5))
    assert len(answered) <= 2


def test_an_abandoned_question_stops_and_others_go_on(store, mark):
    budgets, marks = [Budget(GIB), Budget(GIB)], [mark, mark[::-1]]
    with ThreadPoolExecutor() as threads:
        try:
            asked = [threads.submit(store.within(b).query, *endless(m)) for b, m in zip(budgets, marks, strict=True)]
            eventually(lambda: all(running(store, one) for one in marks))
            budgets[0].abandon()
            assert isinstance(asked[0].exception(), Abandoned)
            eventually(lambda: not running(store, mark))
            assert (running(store, marks[1]), asked[1].done()) == (1, False)
        finally:
            for budget in budgets:
                budget.abandon()
    with pytest.raises(Abandoned):
        store.within(budgets[0]).query("SELECT 1")
    assert store.within(Budget(GIB)).value("SELECT 1") == 1


def test_a_question_asked_meanwhile_ends_with_its_block_or_its_budget(store, mark):
    budget = Budget(GIB)
    asked = store.within(budget)
    with asked.meanwhile(lambda own: own.query(*endless(mark))) as answer:
        eventually(lambda: running(store, mark))
    assert isinstance(answer.exception(), Abandoned)
    assert asked.value("SELECT 1") == 1
    with asked.meanwhile(lambda own: own.query(*endless(mark[::-1]))) as answer:
        eventually(lambda: running(store, mark[::-1]))
        budget.abandon()
        assert isinstance(answer.exception(), Abandoned)
    eventually(lambda: not running(store, mark) and not running(store, mark[::-1]))


def test_a_user_who_may_change_no_setting_has_the_deadline_too(clickhouse, use_clickhouse, mark):
    store = connect(load_settings())
    reader = connect(load_settings(clickhouse=clickhouse.url(use_clickhouse.rpartition("/")[2], "reader")))
    with pytest.raises(TooSlow):
        reader.within(Budget(GIB, 1)).query(*endless(mark))
    eventually(lambda: not running(store, mark))


def start_sql(mark):
    words = ["sql", endless(mark)[0], "--param", "first=0"]
    return subprocess.Popen([sys.executable, "-m", "lifecycle", *words], stderr=subprocess.PIPE, text=True)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_a_query_on_a_server_ends_with_its_command(use_clickhouse, mark, number):
    store = connect(load_settings())
    with start_sql(mark) as command:
        try:
            eventually(lambda: running(store, mark))
            command.send_signal(number)
            command.wait(60)
            eventually(lambda: not running(store, mark))
        finally:
            command.kill()


def test_ctrl_c_cancels_an_embedded_query(embedded, quick_cli, mark, request):
    # A shell starts its background jobs with the signal ignored.
    inherited = signal.signal(signal.SIGINT, signal.default_int_handler)
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, inherited))

    def press():
        eventually(lambda: running(embedded, mark))
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)

    threading.Thread(target=press).start()
    assert quick_cli("sql", endless(mark)[0], "--param", "first=0", status=1).stderr.strip() == "Aborted!"
    eventually(lambda: not running(embedded, mark))


@pytest.mark.slow
def test_a_client_that_leaves_takes_its_work_with_it(store, home, mark, monkeypatch, caplog):
    ends = []

    def stubborn_report(asking, *_, **__):
        for query in (endless(mark), ("SELECT 1",)):
            try:
                ends.append(asking.query(*query))
            except Abandoned as error:
                ends.append(type(error))
        return asking.query("SELECT 1")

    monkeypatch.setattr(_questions, "run_report", stubborn_report)
    with ServeHere(home, settings=load_settings(), query_timeout_s=3600) as server:
        with socket.create_connection((HOST, server.port)) as client:
            client.sendall(b"GET /v1/reports/latency HTTP/1.1\r\nHost: localhost\r\n\r\n")
            eventually(lambda: running(store, mark))
        eventually(lambda: len(ends) == 2 and not running(store, mark))
    assert ends == [Abandoned, Abandoned]
    assert [record for record in caplog.records if record.levelname != "INFO"] == []


@pytest.mark.slow
def test_a_request_has_one_deadline(store, home, monkeypatch):
    def slow_report(asking, *_, **__):
        for _ in range(30):
            asking.query("SELECT sleep(0.1)")

    monkeypatch.setattr(_questions, "run_report", slow_report)
    with ServeHere(home, settings=load_settings(), query_timeout_s=1) as server:
        answer = server.get("/v1/reports/latency")
        assert (answer.status_code, "longer than 1 s, the limit for one request" in answer.text) == (503, True)
        assert server.get("/v1/reports").status_code == 200


@pytest.mark.slow
def test_pages_and_routes_name_the_cap_while_events_still_come_in(embedded, home):
    with ServeHere(home, settings=load_settings(query_max_bytes=1)) as server:
        server.send(ago(5, "ci", "j", "queued", pool="p"))
        for path in ("/v1/pending", "/v1/jobs/j", "/metrics", "/job?id=j", "/reports/latency", "/pool?pool=p", "/"):
            answer = server.get(path)
            assert (answer.status_code, "LIFECYCLE_QUERY_MAX_BYTES" in answer.text) == (422, True), path
        assert 'href="/?since=1h"' in answer.text
        assert "since=2026-03-02T09:00:00Z" in server.get("/pool?pool=p&until=2026-03-02T10:00Z").text
    assert embedded.value("SELECT count() FROM attempts") == 1
