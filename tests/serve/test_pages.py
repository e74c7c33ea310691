"""The pages as HTML. What needs a browser is in test_browser.py."""

import html
import re
from datetime import UTC, datetime

import pytest

from lifecycle._ask.reports import REPORTS
from lifecycle.events import Event

from .pages import figures, text_of
from .server import ago


@pytest.fixture(scope="module")
def filled(server):
    def old(hour, id, state):
        return Event(time=datetime(1996, 10, 1, hour, tzinfo=UTC), system="old", id=id, state=state, pool="sp2")

    def job(id, start_s, end_s, **fields):
        common = {"pool": "named", "group_id": "push", "host": "vm"} | fields
        return ago(start_s, "paged", id, "running", **common), ago(end_s, "paged", id, "completed")

    server.send(
        *(old(hour, "1", state) for hour, state in ((1, "queued"), (3, "running"), (4, "completed"))),
        ago(900, "paged", "vm", "running", kind="worker", pool="named"),
        ago(900, "paged", "nic", "running", kind="resource", parent="vm"),
        ago(500, "paged", "named", kind="pool", note="change", reason="a new image"),
        ago(400, "paged", "named", kind="pool", note="error", reason="no quota"),
        *job("build", 800, 700),
        *job("lint", 700, 650, needs=["build"]),
        *job("test", 700, 300, needs=["build"], url="javascript:alert(1)"),
        ago(200, "paged", "queued-named", "queued", pool="named"),
        *(ago(200, "paged", f"poolless-{number}", "queued") for number in range(3)),
        ago(100, "paged", "only-noted", note="seen"),
        ago(100, "paged", "only-ended", "completed"),
        ago(100, "paged-too", "build", "queued", group_id="push"),
    )
    return server


@pytest.mark.slow
def test_an_old_log_opens_on_a_period_that_has_data(filled):
    for path in ("/?system=old", "/pool?pool=sp2"):
        answer = filled.get(path)
        assert "1996-10-01 01:00:00 UTC to 1996-10-01 04:00:00 UTC" in text_of(answer)
        assert max(figures(answer)[0]["data"][0]["y"]) == 1


@pytest.mark.slow
def test_the_period_comes_from_the_url(filled):
    text = text_of(filled.get("/pool?pool=sp2&since=1996-10-01T01:30&until=1996-10-01T02:00"))
    assert "pending 1 oldest wait 1h" in text
    assert "1 job waited 30m in all" in text


@pytest.mark.slow
def test_a_pool_marks_its_errors_and_changes(filled):
    answer = filled.get("/pool?system=paged&pool=named")
    traces = {trace["name"]: trace for trace in figures(answer)[0]["data"]}
    assert (traces["error"]["hovertext"], traces["change"]["hovertext"]) == (
        ["1 error: no quota"],
        ["1 change: a new image"],
    )
    assert len({traces[name]["line"]["color"] for name in ("pending", "busy", "idle", "booting", "stopping")}) == 5
    assert "pending 1 oldest" in text_of(answer)


@pytest.mark.slow
def test_jobs_that_name_no_pool_have_a_page_of_their_own(filled):
    assert "pending 3 oldest" in text_of(filled.get("/pool?system=paged"))


def test_a_group_marks_its_critical_path(filled):
    (gantt,) = figures(filled.get("/group?system=paged&group_id=push"))
    assert gantt["layout"]["yaxis"]["ticktext"] == ["<b>◆ build</b>", "lint", "<b>◆ test</b>"]


def test_a_worker_has_its_jobs_and_resources_on_its_timeline(filled):
    (timeline,) = figures(filled.get("/worker?system=paged&id=vm"))
    assert timeline["layout"]["yaxis"]["ticktext"] == ["this worker", "build", "lint", "test", "nic"]
    assert timeline["data"][0]["marker"]["pattern"]["shape"] == ["/", "", "", "", "/"]


def test_a_job_links_to_its_trace_and_to_no_script(filled):
    trace_id = filled.get("/v1/jobs/test?system=paged").json()["trace_id"]
    page = filled.get("/job?system=paged&id=test").text
    assert f'href="http://127.0.0.1:16686/trace/{trace_id}"' in page
    assert "javascript:alert(1)" in page
    assert 'href="javascript' not in page


def test_search_goes_straight_to_the_one_that_has_the_id(filled):
    assert filled.get("/search?q=+only-ended+").headers["location"] == "/job?system=paged&id=only-ended"


@pytest.mark.parametrize(
    ("path", "status", "text"),
    [
        ("/search?q=poolless", 200, "poolless-2"),
        ("/search?q=build", 200, "paged-too job build"),
        ("/search?q=SP", 200, "Pool sp2 of old"),
        ("/search?q=zzzzzzzz", 200, "Nothing has that id"),
        ("/job?id=only-noted", 200, "Only notes have come"),
        ("/job?id=only-ended", 200, "its beginning was not seen"),
        ("/resource?system=paged&id=nic", 200, "worker vm"),
        ("/job?id=build", 409, "paged paged-too"),
        ("/group?group_id=push", 409, "paged paged-too"),
        ("/job?id=only-endde", 404, "Did you mean: only-ended?"),
        ("/pool?pool=naemd", 404, "Did you mean: named"),
        ("/group?group_id=none", 404, "There is no group 'none'"),
        ("/?system=none", 404, "There is no system 'none'"),
        ("/?since=soon", 400, "'soon' is not a time"),
        ("/?since=1h&until=2h", 400, "The period is empty"),
        pytest.param("/pool?pool=sp2&since=1h", 200, "No job waited", marks=pytest.mark.slow),
        ("/reports/latency?by=nothing", 400, "neither a column nor a key"),
        ("/nothing", 404, "Nothing is at this address"),
    ],
)
def test_each_dead_end_says_what_there_is(filled, path, status, text):
    assert text in text_of(filled.get(path), status)


@pytest.mark.parametrize("name", REPORTS)
@pytest.mark.slow
def test_every_report_has_a_page_and_a_download_of_the_same_rows(filled, name):
    answer = filled.get(f"/reports/{name}?system=paged&pool=&since=" + "&split=change" * (name == "compare"))
    rows = int(re.search(r"(\d+) rows? Permanent link", text_of(answer))[1])
    download = filled.get(html.unescape(re.search(r'href="([^"]*)" download', answer.text)[1]))
    assert download.headers["content-disposition"] == f'attachment; filename="{name}.csv"'
    assert len(download.text.splitlines()) == rows + 1


def test_jobs_of_one_name_are_told_apart_in_a_groups_chart(server):
    jobs = enumerate([("test-1", "test"), ("x7", "test"), ("y8", "lint")])
    fields = {"system": "namesakes", "group_id": "g", "state": "queued"}
    server.send(
        *(Event(time=datetime(2026, 3, 2, hour, tzinfo=UTC), id=id, name=name, **fields) for hour, (id, name) in jobs)
    )
    (gantt,) = figures(server.get("/group?system=namesakes&group_id=g"))
    assert [re.sub("</?b>|◆ ", "", text) for text in gantt["layout"]["yaxis"]["ticktext"]] == [
        "test-1",
        "test x7",
        "lint",
    ]


def test_a_workers_timeline_says_when_it_leaves_jobs_out(filled):
    filled.send(
        ago(900, "crowded", "busy-vm", "running", kind="worker", pool="p"),
        *(ago(800 - number, "crowded", str(number), "running", pool="p", host="busy-vm") for number in range(101)),
    )
    assert "It shows only the last 100 jobs." in filled.get("/worker?id=busy-vm").text
    assert "It shows only" not in filled.get("/worker?id=vm&system=paged").text
