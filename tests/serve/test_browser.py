"""The pages in headless Chromium."""

import html
import json
import re
from datetime import UTC, datetime, timedelta
from urllib.parse import urlencode

import pytest
import time_machine
from playwright.sync_api import expect

from lifecycle._demo.fleet import fill
from lifecycle.events import Event

from .browser import arrived, watched_page
from .pages import CASES
from .server import ODD, TOKEN, ServeHere, ago

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def demo(browser, tmp_path_factory):
    folder = tmp_path_factory.mktemp("demo")
    fill(folder / "home", datetime.now(UTC))
    with ServeHere(folder / "home") as running:
        yield running


@pytest.fixture
def page(browser):
    with watched_page(browser) as opened:
        yield opened


def fits_a_phone(page):
    page.set_viewport_size({"width": 380, "height": 800})
    # Not wait_for_function, which needs the eval that the pages forbid.
    expect(page.locator("html")).to_have_js_property("scrollWidth", 380)
    page.set_viewport_size({"width": 1280, "height": 800})


def test_from_the_overview_to_a_pool_to_a_job_to_its_group(page, demo):
    page.goto(demo.url)
    arrived(page, "Overview")
    findings = [" ".join(text.split()) for text in page.locator(".findings li").all_inner_texts()]
    for incident in (
        "Slow provisioning devices of lab",
        "Queue miscounts gpu of ci",
        "Full, not working windows of ci",
        "Long wait linux of ci",
        "Killed, not gone cylc",
    ):
        assert any(finding.startswith(incident) for finding in findings), (incident, findings)
    fits_a_phone(page)

    page.locator(".cards").get_by_role("link", name="linux").click()
    arrived(page, "linux")
    expect(page.locator(".chart").first).to_contain_text("booting")
    expect(page.locator("#why")).to_contain_text("the pool had room and did not grow")
    fits_a_phone(page)

    longest = page.locator("#jobs tbody a").first
    id, group = longest.inner_text(), page.locator("#jobs tbody a").nth(1).inner_text()
    longest.press("Enter")
    arrived(page, id)
    expect(page.locator("#why .answer")).to_have_text(demo.get("/v1/jobs", params={"id": id}).json()["why"]["summary"])
    expect(page.locator(".chart .legendtext")).to_have_text(["queued", "provisioning", "running"])
    fits_a_phone(page)

    page.locator(".facts").get_by_role("link", name=group, exact=True).click()
    arrived(page, group)
    expect(page.locator(".chart")).to_contain_text("◆")


def test_the_demo_gives_one_figure_for_its_leaks_and_for_its_longest_wait(page, demo):
    page.goto(f"{demo.url}/?at={datetime.now(UTC):%FT%T}")
    leak = page.locator(".findings li", has_text="Leaked resources")
    listed = re.search(r"(\d+) resources with no worker(?: \((\d+) with those of the last 30m\))?", leak.inner_text())
    long_wait = page.locator(".findings li", has_text=re.compile(r"Long wait\s+gpu")).inner_text()
    leak.get_by_role("link").click()
    expect(page.locator("h2")).to_have_text(f"{listed[2] or listed[1]} rows")
    page.go_back()
    page.locator(".cards").get_by_role("link", name="gpu").click()
    assert f"a job waited {page.locator('#jobs tbody td').nth(1).inner_text()} in" in long_wait


def seen(page):
    """All that a page's panels show, in words and in charts."""
    for panel in page.locator("#findings, #plan").all():
        panel.evaluate("panel => panel.scrollIntoView()")
    expect(page.locator("[data-later], .chart:not([data-drawn])")).to_have_count(0)
    charts = page.locator(".chart").evaluate_all("charts => charts.map(chart => chart.data.map(one => [one.x, one.y]))")
    return page.locator("main section").all_inner_texts(), charts


def test_a_permanent_link_shows_the_same_figures_after_more_time_and_events(page, home):
    def event(seconds, id, state=None, **fields):
        return Event(time=now - timedelta(seconds=seconds), system="kept", id=id, state=state, **fields)

    now, job = datetime.now(UTC), {"pool": "p", "group_id": "push"}
    paths = ["/", "/pool?pool=p&since=6h", "/job?id=c", "/worker?id=vm", "/group?group_id=push"]
    paths += ["/reports/latency?since=6h", "/reports/pending", "/reports/stuck?until=10m"]
    with ServeHere(home) as server:
        server.send(
            event(9000, "vm", "running", kind="worker", pool="p"),
            event(8000, "a", "running", host="vm", **job),
            event(7500, "b", "queued", **job),
            event(7000, "a", "completed"),
            event(7000, "b", "running", host="vm"),
            event(6000, "c", "queued", needs=["a"], **job),
        )
        first = {}
        for path in paths:
            page.goto(server.url + path)
            charts, numbers = seen(page)[1], page.locator("dd, td").all_inner_texts()
            page.get_by_role("link", name="Permanent link").click()
            expect(page.locator(".past")).to_be_visible()
            first[path] = page.url, seen(page)
            assert (seen(page)[1], page.locator("dd, td").all_inner_texts()) == (charts, numbers), path
            inner = page.locator("main section a[href^='/']").evaluate_all("links => links.map(link => link.href)")
            assert [href for href in inner if "at=" not in href] == [], path
        with time_machine.travel(now + timedelta(days=3)):
            server.send(
                event(-4000, "b", "completed", outcome="failure"),
                event(-4000, "c", "running", host="vm"),
                event(-5000, "c", "completed"),
                event(-5000, "c", "queued", attempt=2, **job),
                event(-6000, "d", "queued", **job),
                event(-7000, "vm", "stopped", kind="worker"),
                Event(time=now + timedelta(days=1), system="other", id="c", state="queued", **job),
            )
            for path, (link, shown) in first.items():
                page.goto(link)
                assert seen(page) == shown, path
            page.goto(first["/job?id=c"][0])
            page.get_by_role("link", name="Show the latest").click()
            expect(page.locator(".facts")).to_contain_text("so far")
            expect(page.get_by_role("navigation", name="Attempts")).to_have_text("1 2")


def test_time_that_is_not_covered_is_grey_in_the_charts(page, server, quick_cli):
    for month in ("january", "february"):
        covers = "2026-01-01..2026-01-11" if month == "january" else "2026-02-01..2026-03-01"
        flags = ["--tz", "UTC", "--slots", "cpu=20", "--covers", covers, "--system", "greyed", "--home", server.home]
        quick_cli("import", "slurm", CASES / f"sacct-{month}.psv", *flags)
    for path, title in (("/?", "Overview of greyed"), ("/pool?pool=cpu&", "cpu")):
        page.goto(f"{server.url}{path}system=greyed&since=2026-01-01&until=2026-02-10")
        arrived(page, title)
        chart = page.locator(".chart").first
        band = chart.locator(".shapelayer .shape-group", has_text="not covered")
        expect(band).to_be_visible()
        plot, box = chart.locator(".nsewdrag").first.bounding_box(), band.locator("path").bounding_box()
        assert (box["x"] - plot["x"]) / plot["width"] == pytest.approx(10 / 40, abs=0.02)
        assert box["width"] / plot["width"] == pytest.approx(21 / 40, abs=0.02)


def test_dragging_across_a_chart_puts_that_period_in_the_url(page, server):
    server.send(ago(7200, "dragged", "a", "queued", pool="dragged"))
    page.goto(f"{server.url}/pool?pool=dragged&since=4h")
    arrived(page, "dragged")
    box = page.locator(".chart .nsewdrag").first.bounding_box()
    middle = box["y"] + box["height"] / 2
    page.mouse.move(box["x"] + box["width"] * 0.25, middle)
    page.mouse.down()
    page.mouse.move(box["x"] + box["width"] * 0.75, middle, steps=5)
    page.mouse.up()
    page.wait_for_url("**until=*")
    since, until = (datetime.fromisoformat(page.input_value(f"[name={key}]") + "Z") for key in ("since", "until"))
    assert (until - since).total_seconds() == pytest.approx(7200, rel=0.02)
    assert abs((since + (until - since) / 2 - ago(7200, "dragged", "a", "queued").time).total_seconds()) < 900


def test_markup_and_quotes_show_as_text_everywhere(page, server):
    def event(seconds, state=None, **fields):
        return ago(seconds, ODD, ODD, state, **{"name": ODD, "pool": ODD, "reason": ODD, "attrs": {ODD: ODD}} | fields)

    server.send(
        event(9000, "running", kind="worker"),
        event(9000, "running", kind="resource", parent=ODD),
        event(8000, kind="pool", note="error"),
        event(7000, kind="pool", note="change"),
        event(8500, "queued", group_id=ODD, step=ODD, url=ODD, needs=[ODD]),
        event(3000, "assigned", host=ODD, step=ODD, source=ODD),
    )
    pages = {
        "/": {},
        "/pool": {"pool": ODD},
        "/job": {"id": ODD},
        "/worker": {"id": ODD},
        "/group": {"group_id": ODD},
        "/search": {"q": ODD[:-1]},
        "/reports/stuck": {},
    }
    for path, params in pages.items():
        page.goto(f"{server.url}{path}?{urlencode(params | {'system': ODD})}")
        expect(page.locator(".chart:not([data-drawn])")).to_have_count(0)
        assert ODD in page.locator("main").inner_text(), path
        if path == "/job":
            page.locator(".chart .point").first.hover(force=True)
            expect(page.locator(".chart .hovertext")).to_contain_text(ODD)
        if path in ("/pool", "/worker", "/group"):
            expect(page.locator(".chart").first).to_contain_text(ODD[:12])
        assert page.locator("main img, .chart a, a[href='/x']").count() == 0, path
    page.get_by_role("searchbox").fill(ODD)
    page.keyboard.press("Enter")
    page.locator("main li a").first.click()
    arrived(page, ODD)


def test_logging_in_leads_to_the_page_that_was_asked_for(page, guarded):
    page.expects_refusals = True
    urls = []
    page.on("request", lambda request: urls.append(request.url))
    page.goto(f"{guarded.url}/reports/pending?pool=a%2Fb")
    page.get_by_label("Token").fill(TOKEN)
    page.keyboard.press("Enter")
    expect(page.locator("summary")).to_contain_text("pool: a/b")
    page.get_by_role("button", name="Log out").click()
    expect(page.get_by_label("Token")).to_be_visible()
    assert TOKEN not in " ".join(urls)


def test_a_form_on_another_site_cannot_post(page, server):
    page.expects_refusals = True
    line = ago(1, "forged", "a", "queued").canonical().decode()
    # Of the type text/plain, a form sends NAME=VALUE as it is, and needs no leave to.
    name, value = line[:-1] + ',"reason":"', '"}'
    field = f'<input name="{html.escape(name)}" value="{html.escape(value)}">'
    form = f'<form method=post enctype=text/plain action="{server.url}/v1/events">{field}<button>Go</button></form>'
    page.set_content(form)
    with page.expect_response("**/v1/events") as posted:
        page.get_by_role("button").click()
    assert json.loads(posted.value.request.post_data)["system"] == "forged"
    assert posted.value.status == 403
    assert server.get("/v1/pending?system=forged").json() == []
