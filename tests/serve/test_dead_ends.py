"""What the store knows about a host, a job, a resource or a long list can be reached from its page."""

import csv
import html
import json
import re

import pytest

from tests.support import event

from .pages import alarms, caveats, figures, text_of
from .server import ago

HOUR = 3600


def links(answer):
    return [html.unescape(href) for href in re.findall(r'<a href="([^"]*)"', answer.text)]


def first_column(answer):
    return re.findall(r"<tr>\s*<td[^>]*><a [^>]*>(.*?)</a>", answer.text)


@pytest.fixture(scope="module")
def lab(server):
    def one(seconds, id, state, **fields):
        return event(seconds, id, state, system="ends", **fields)

    server.send(
        one(0, "flash", "queued", pool="p", name="Flash Firmware"),
        one(100, "flash", "running", host="dut-7"),
        one(200, "flash", "completed"),
        one(10, "probe", "queued", pool="p", needs=["flash", "elsewhere"], group_id="twin"),
        one(200, "probe", "running", host="dut-7"),
        one(260, "probe", "completed"),
        one(0, "twin", "queued"),
        one(50, "twin", "running", kind="worker"),
        one(900, "twin", "stopped", kind="worker"),
        one(0, "early", "queued"),
        one(60, "early", "running", host="twin"),
        one(90, "early", "completed"),
        one(50, "disk", "running", kind="resource", parent="twin"),
        one(50, "nic", "running", kind="resource", parent="twin"),
        one(950, "nic", "stopped", kind="resource"),
        one(0, "task", "running", runs_as={"system": "ends", "id": "twin"}),
        one(120, "p", None, kind="pool", note="change", reason="new image"),
    )
    return server


def test_a_host_with_no_worker_events_shows_what_ran_on_it(lab):
    address = "/worker?system=ends&id=dut-7"
    assert address in links(lab.get("/job?system=ends&id=flash"))
    assert lab.get("/search?q=dut-7").headers["location"] == address
    assert "Host dut-7 of ends" in text_of(lab.get("/search?q=DUT"))
    assert first_column(lab.get(address)) == ["flash", "probe"]
    assert "No job had started on the host" in text_of(lab.get(f"{address}&at=2026-03-02T00:01"), 404)
    assert lab.get("/worker?system=ends&id=dut-8").status_code == 404


def test_a_workers_jobs_are_shown_without_their_waits(lab):
    answer = lab.get("/worker?system=ends&id=twin")
    assert [trace["name"] for trace in figures(answer)[0]["data"]] == ["running"]
    assert "early 1 completed 2026-03-02 00:01:00 30s" in text_of(answer)


def test_an_open_stage_and_those_of_the_job_that_it_runs_as_have_figures(lab):
    text = text_of(lab.get("/job?system=ends&id=task&at=2026-03-02T00:10"))
    assert re.search("running 10m so far .* ends twin queued 10m so far", text)


def test_only_a_need_that_is_stored_is_a_link(lab):
    answer = lab.get("/job?system=ends&id=probe")
    assert "needs Flash Firmware flash , elsewhere (not stored)" in text_of(answer)
    assert [href for href in links(answer) if "id=elsewhere" in href] == []


@pytest.mark.parametrize("text", ["flash firmware", "FIRM"])
def test_search_takes_a_part_of_a_name_in_any_case(lab, text):
    assert "ends job flash 1 Flash Firmware" in text_of(lab.get("/search", params={"q": text}))


def test_search_lists_all_that_share_an_id(lab):
    assert "Job twin of ends Group twin of ends Worker twin of ends" in text_of(lab.get("/search?q=twin"))


def test_a_leak_is_called_that_on_its_page_and_its_workers(lab):
    def notices(path, at):
        return " ".join(caveats(lab.get(f"{path}&system=ends&at=2026-03-02T{at}")))

    assert "Leaked: it has outlived its worker by 45m" in notices("/resource?id=disk", "01:00")
    assert "Leaked: 1 resource outlived this worker, the longest by 45m: disk" in notices("/worker?id=twin", "01:00")
    assert "Leaked" not in notices("/resource?id=nic", "01:00") + notices("/resource?id=disk", "00:10")


def test_an_overlap_with_any_later_attempt_is_that_of_the_report_kills(server):
    def job(seconds, state, attempt):
        return event(seconds, "j", state, system="overlapping", attempt=attempt)

    server.send(
        *(job(0, "running", 1), job(100, "killing", 1), job(500, "killed", 1)),
        *(job(110, "queued", 2), job(120, "killed", 2)),
        *(job(200, "running", 3), job(900, "completed", 3)),
    )
    for at, overlap_s, notice in (
        ("01:00", 300, "Attempt 3 began to run 5m before attempt 1 was really gone."),
        ("00:05", 100, "Attempt 3 began to run, and 1m 40s later attempt 1 is not known to be gone."),
    ):
        asked = f"system=overlapping&at=2026-03-02T{at}"
        kills = server.get(f"/v1/reports/kills?{asked}").json()
        assert {row["attempt"]: row["overlap"] for row in kills if row["overlap"]} == {1: overlap_s}
        assert caveats(server.get(f"/job?id=j&{asked}")) == [notice]


@pytest.fixture(scope="module")
def long_lists(server):
    fields = {"system": "long", "group_id": "big", "host": "busy", "pool": "p"}
    server.send(
        *(event(number, f"item-{number}", "running", **fields) for number in range(620)),
        *(event(number + 1, f"item-{number}", "completed", system="long") for number in range(620)),
        *(event(number, "chatty", "running", system="long", step=f"step-{number}") for number in range(620)),
    )
    return server


@pytest.mark.slow
@pytest.mark.parametrize(
    ("path", "table"),
    [
        ("/group?system=long&group_id=big", "jobs"),
        ("/worker?system=long&id=busy", "jobs"),
        ("/job?system=long&id=chatty", "stages"),
        ("/job?system=long&id=chatty", "events"),
    ],
)
def test_a_cut_list_can_be_paged_through_and_downloaded(long_lists, path, table):
    whole = f"{path}&table={table}"
    assert {whole, f"{whole}&format=csv"} <= set(links(long_lists.get(path)))
    first, second = long_lists.get(whole), long_lists.get(f"{whole}&page=2")
    assert f"{whole}&page=2" in links(first)
    assert "Rows 501 to 620 of 620. Previous" in text_of(second)
    shown = [found for one in (first, second) for found in re.findall(r"(?:item|step)-\d+(?=<)", one.text)]
    rows = list(csv.DictReader(long_lists.get(f"{whole}&format=csv").text.splitlines()))
    assert shown == [row.get("id") or row["step"] for row in rows]
    assert len(set(shown)) == 620


@pytest.mark.slow
def test_a_report_and_a_search_have_pages(long_lists):
    report = "/reports/slowest?system=long&limit=1000"
    assert f"{report}&page=2" in links(long_lists.get(report))
    for path, pages, total in ((report, (1, 2), 620), ("/search?q=item&system=long", (1, 2, 13), 120)):
        texts = [long_lists.get(f"{path}&page={number}").text for number in pages]
        assert len({found for text in texts for found in re.findall(r">(item-\d+)<", text)}) == total


@pytest.mark.parametrize(
    ("asked", "status", "text"),
    [
        ("table=jobs&page=3", 404, "There is no page 3: the table has 620 rows"),
        ("table=jobs&page=0", 400, "'0' is not a whole number"),
        ("table=nothing", 400, "'nothing' is not one of jobs"),
        ("table=jobs&format=pdf", 400, "'pdf' is not csv"),
    ],
)
def test_a_page_or_table_that_is_not_there_is_named(long_lists, asked, status, text):
    assert text in text_of(long_lists.get(f"/group?system=long&group_id=big&{asked}"), status)


@pytest.mark.slow
def test_the_jobs_that_name_no_pool_link_to_no_list_of_every_pools_jobs(lab):
    answer = lab.get("/pool?system=ends&since=2026-03-02&until=2026-03-02T01:00")
    assert "(no pool named)" in text_of(answer)
    assert "flash" not in answer.text
    assert [href for href in links(answer) if href.startswith(("/reports/latency", "/reports/slowest"))] == []


@pytest.mark.slow
def test_the_worst_alarms_of_a_kind_come_first(server, quick_cli):
    hours = dict(zip("abcdefg", (2, 3, 9, 4, 5, 6, 8), strict=True))
    server.send(*(ago(waited * HOUR, "ranked", pool, "queued", pool=pool) for pool, waited in hours.items()))
    shown = [alarm.split()[2] for alarm in alarms(server.get("/?system=ranked")) if alarm.startswith("Starved")]
    checked = quick_cli("check", "--system", "ranked", "--format", "json", "--home", server.home, status=1)
    assert shown == [row["pool"] for row in json.loads(checked.stdout) if row["pool"]] == list("cgfedba")


@pytest.mark.slow
def test_a_backlog_that_hovers_at_the_threshold_is_one_and_says_when_it_began(server):
    def job(id, queued_s, *running_s):
        yield event(queued_s, id, "queued", system="hovering", pool="p")
        yield from (event(seconds, id, "running", system="hovering") for seconds in running_s)

    # Each is late for one minute in ten. Hours later, another backlog begins.
    hovering = [one for number in range(30) for one in job(str(number), number * 600, number * 600 + 1860)]
    server.send(*hovering, *job("last", 10 * HOUR))
    asked = "system=hovering&at=2026-03-02T10:30:30"
    assert len(server.get(f"/v1/reports/backlogs?{asked}").json()) == 31
    inside = server.get(f"/v1/reports/backlogs?{asked}&join_within=9m&since=2026-03-02T05:05&until=2026-03-02T05:06")
    assert [(row["start"], row["seconds"]) for row in inside.json()] == [("2026-03-02T00:30:00Z", 29 * 600 + 60)]
    overview, pool = (text_of(server.get(f"{path}{asked}")) for path in ("/?", "/pool?pool=p&"))
    assert "31m in the worst of 2 backlogs, which began at 2026-03-02 00:30:00 UTC and lasted 4h 51m" in overview
    assert re.search("2026-03-02 10:30:00 - 30s .* 2026-03-02 00:30:00 2026-03-02 05:21:00 4h 51m", pool)
    for path in ("/?", "/pool?pool=p&"):
        (starved, *_) = alarms(server.get(f"{path}system=hovering&at=2026-03-04"))
        assert "backed up since 2026-03-02 10:30:00 UTC; 1 job pending" in starved


@pytest.mark.parametrize(
    ("asked", "status", "text"),
    [
        ("compare?by=", 400, "Compare needs either split or one by"),
        ("latency?by=partition", 400, "A partition is called a pool here"),
        ("latency?attr=queue=p", 200, "A queue is called a pool here"),
        ("latency?name=Flash+Firmwear", 200, "There are: Flash Firmware"),
        ("compare?by=host&values=twin,dut7", 200, "Nothing has the host 'dut7'. There are: dut-7"),
        (
            "compare?split=image&since=2026-03-02T01:00",
            400,
            "'new image' at 2026-03-02 00:02:00Z lies outside the period",
        ),
    ],
)
def test_a_message_names_no_flag_and_gives_a_hint(lab, asked, status, text):
    shown = text_of(lab.get(f"/reports/{asked}&system=ends"), status)
    assert text in shown
    assert "--" not in shown
