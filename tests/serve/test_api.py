import json
import re
from urllib.parse import quote

import pytest

from lifecycle import Tracer
from lifecycle._ask.reports import REPORTS
from tests.support import event, eventually

from .server import ODD, TOKEN, ago


def pending(server, **params):
    return sum(row["pending"] for row in server.get("/v1/pending", params=params).json())


def test_cancelling_through_the_local_log_lowers_pending(server):
    tracer = Tracer("cancelling", home=server.home, strict=True)
    jobs = [tracer.job(str(number), pool="gpu") for number in range(30)]
    for job in jobs:
        job.queued()
    eventually(lambda: pending(server, system="cancelling") == 30)
    for job in jobs[:25]:
        job.killed()
    eventually(lambda: pending(server, system="cancelling") == 5)
    assert pending(server, system="cancelling", pool="gpu", max_age="1h") == 5


@pytest.fixture(scope="module")
def heard(server):
    server.send(
        ago(60, "fresh", "a", "queued", pool="shared"),
        ago(60, "fresh", "b", "completed", pool="drained"),
        ago(7200, "silent", "a", "queued", pool="shared"),
        ago(7200, "skewed", "a", "queued"),
        ago(-86400, "skewed", "b", "queued"),
    )
    return server


@pytest.mark.parametrize(
    ("query", "status", "text"),
    [
        ("system=fresh&max_age=1h", 200, '"pending": 1'),
        ("system=fresh&max_age=30", 503, "silent for"),
        ("system=fresh&pool=drained&max_age=1h", 200, "[]"),
        ("pool=drained&max_age=1h", 200, "[]"),
        ("system=silent", 200, '"pending": 1'),
        ("system=silent&max_age=1h", 503, "'silent' has been silent for 2h"),
        ("system=silent&pool=other&max_age=1h", 503, "silent for 2h"),
        ("pool=shared&max_age=1h", 503, "'silent' has been silent"),
        ("max_age=1h", 503, "has been silent"),
        ("system=skewed&max_age=1h", 503, "silent for 2h"),
        ("system=frseh&max_age=1h", 503, "has not been heard from"),
        ("system=fresh&pool=shraed&max_age=1h", 404, "names the pool 'shraed'"),
        ("system=silent&max_age=", 400, "not a duration"),
        ("system=silent&maxage=1h", 400, "no parameter 'maxage'"),
    ],
)
def test_with_max_age_nothing_unknown_or_stale_reads_as_a_count(heard, query, status, text):
    answer = heard.get(f"/v1/pending?{query}")
    assert answer.status_code == status
    assert text in answer.text


@pytest.fixture(scope="module")
def past(server):
    server.send(
        event(0, "p", system="past", kind="pool", note="max_slots", value=1),
        event(0, "a", "running", system="past", pool="p"),
        event(10, "b", "queued", system="past", pool="p", name="=1+1"),
        event(70, "a", "completed", system="past"),
        event(70, "b", "running", system="past"),
        event(100, "b", "completed", system="past"),
    )
    return server


@pytest.mark.parametrize("format_", ["json", "csv", "markdown"])
def test_a_report_is_what_the_command_prints(past, quick_cli, format_):
    printed = quick_cli(
        "report", "latency", "--system", "past", "--by", "name", "--format", format_, "--home", past.home
    )
    assert "=1+1" in printed.stdout
    assert past.get(f"/v1/reports/latency?system=past&by=name&format={format_}").text == printed.stdout


def test_an_empty_report_says_why_in_a_header(past):
    answer = past.get("/v1/reports/latency?system=psat")
    assert answer.json() == []
    assert "There is no system 'psat'" in " ".join(json.loads(answer.headers["lifecycle-notes"]))


def test_a_job_comes_with_why_it_waited(past, quick_cli):
    answer = past.get("/v1/jobs/b?system=past").json()
    assert answer["why"]["causes"] == {"busy": 60}
    for key, command in (("attempts", "show"), ("why", "why")):
        printed = quick_cli(command, "b", "--system", "past", "--format", "json", "--home", past.home)
        assert answer[key] == json.loads(printed.stdout)


@pytest.mark.parametrize("id", ["flow//1/task", "a?b#c", "a/../b", "100%2F", "x/", "日本 語+", f"api {ODD}"])
@pytest.mark.slow
def test_any_id_can_be_asked_for(server, id):
    server.send(ago(5, "ids", id, "queued"))
    assert server.get(f"/v1/jobs/{quote(id, safe='')}?system=ids").json()["id"] == id
    assert server.get("/v1/jobs", params={"id": id, "system": "ids"}).json()["id"] == id


@pytest.mark.parametrize("id", ["..", "two\nlines"])
def test_an_id_that_no_path_can_hold_goes_in_a_parameter(server, id):
    server.send(ago(5, "ids", id, "queued"))
    assert server.get("/v1/jobs", params={"id": id}).json()["id"] == id


@pytest.mark.parametrize(
    ("path", "status", "text"),
    [
        ("/v1/jobs/a", 409, "choose one with the parameter system"),
        ("/v1/jobs/nobody", 404, "no job has the id 'nobody'"),
        ("/v1/jobs/b?system=past&attempt=2", 404, "has no attempt 2"),
        ("/v1/jobs/b?attempt=x", 400, "attempt: 'x'"),
        ("/v1/jobs", 400, "name a job"),
        ("/v1/reports/nothing", 404, "Reports: "),
        ("/v1/reports/latency?since=soon", 400, "'soon' is not a time"),
        ("/v1/reports/latency?format=xml", 400, "format: 'xml'"),
        ("/v1/events", 405, "Method Not Allowed"),
    ],
)
def test_failures_are_json_that_names_the_cause(heard, past, path, status, text):
    answer = past.get(path)
    assert answer.status_code == status
    assert text in answer.json()["error"]


def test_the_description_has_every_report_and_its_options(server):
    paths = server.get("/openapi.json").json()["paths"]
    assert {"/healthz", "/metrics", "/v1/pending", "/v1/events", "/v1/github", "/v1/jobs/{id}"} <= paths.keys()
    for name, report in REPORTS.items():
        described = {parameter["name"] for parameter in paths[f"/v1/reports/{name}"]["get"]["parameters"]}
        assert {"system", "since", "format", *(option.key for option in report.options)} <= described
    assert [report["name"] for report in server.get("/v1/reports").json()] == list(REPORTS)


def test_the_description_says_which_routes_need_the_token(server, guarded):
    paths = guarded.get("/openapi.json", headers={"Authorization": f"Bearer {TOKEN}"}).json()["paths"]
    free = {path for path, methods in paths.items() for route in methods.values() if "security" not in route}
    assert free == {"/healthz", "/v1/github", "/v1/gitlab"}
    assert "security" not in server.get("/openapi.json").text


def test_every_route_and_page_refuses_a_parameter_that_it_does_not_know(server):
    described = server.get("/openapi.json").json()["paths"]
    routes = [(method, path) for path, methods in described.items() for method in methods]
    pages = ["", "pool", "job", "worker", "resource", "loop", "group", "search", "reports"]
    routes += [("get", f"/{page}") for page in [*pages, *(f"reports/{name}" for name in REPORTS)]]
    answers = {path: server.request(method, f"{path}?pol=x") for method, path in routes}
    # Neither answer depends on a parameter, and a refusal would cost a server its traffic or a webhook its event.
    assert [answers.pop(path).status_code for path in ("/healthz", "/v1/github", "/v1/gitlab")] == [200, 403, 403]
    assert [path for path, answer in answers.items() if answer.status_code != 400] == []
    assert all(re.search("no parameter .{1,5}pol", answer.text) for answer in answers.values())


@pytest.mark.parametrize(
    "path",
    [
        "/v1/pending?pool=a&pool=b",
        "/v1/pending?max_age=1h&max_age=1s",
        "/v1/reports/stuck?longer_than=1h&longer_than=2h",
        "/v1/reports/latency?pool=a&pool=",
        "/v1/jobs/a?system=fresh&system=silent",
        "/reports/latency?pool=a&pool=b",
        "/pool?pool=a&pool=b",
        "/?since=1h&since=2h",
        "/job?id=a&id=b",
        "/group?group_id=a&group_id=b",
        "/search?q=a&q=b",
    ],
)
def test_two_values_for_one_parameter_are_refused(server, path):
    answer = server.get(path)
    assert answer.status_code == 400
    assert "takes one value" in answer.text


def test_the_same_value_twice_and_parameters_that_repeat_are_taken(past):
    (row,) = past.get("/v1/pending?system=past&system=past&by=name&by=slots&at=2026-03-02T00:00:20").json()
    assert (row["name"], row["slots"], row["pending"]) == ("=1+1", 1, 1)


def test_a_browser_keeps_the_scripts_and_no_answer(server):
    script = server.get("/static/plotly.min.js")
    assert (script.headers["content-encoding"], script.headers["cache-control"]) == ("gzip", "private, no-cache")
    assert server.get("/static/plotly.min.js", headers={"If-None-Match": script.headers["etag"]}).status_code == 304
    assert server.get("/v1/reports").headers["cache-control"] == "no-store"
