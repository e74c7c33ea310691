"""The pages on usage, waits, groups, failures, findings and planning."""

import json
import math
import re
import shlex

import pytest
from playwright.sync_api import expect

from tests.support import event

from .browser import arrived, watched_page
from .month import month
from .pages import figures, plain, text_of
from .server import ODD, ServeHere

pytestmark = pytest.mark.slow

TOPICS = ("/usage", "/waits", "/groups", "/failures", "/findings")


@pytest.fixture(scope="module")
def builds(tmp_path_factory):
    with ServeHere(tmp_path_factory.mktemp("topics")) as server:
        server.send(*month())
        yield server


def traces(figure):
    return {trace["name"]: trace for trace in figure["data"]}


def test_usage_is_drawn_by_user_and_day(builds):
    answer = builds.get("/usage?price=2")
    bars = traces(figures(answer)[0])
    assert list(bars) == ["bob", "ann", "cy"]
    assert (bars["cy"]["x"], bars["cy"]["y"]) == (["2026-03-29 00:00:00.000"], [6])
    reported = {row["user"]: row["slot_hours"] for row in builds.get("/v1/reports/usage?by=user").json()}
    assert {name: sum(bar["y"]) for name, bar in bars.items()} == pytest.approx({name: reported[name] for name in bars})
    assert re.search(r"cy 1 6 .* 12 ", text_of(answer))


def test_usage_of_many_adds_the_small_ones_up(builds):
    bars = traces(figures(builds.get("/usage?by=group_id&since=2026-03-02&until=2026-03-04"))[0])
    assert (len(bars), list(bars)[-1]) == (8, "3 more")
    (whole,) = builds.get("/v1/reports/usage?since=2026-03-02&until=2026-03-04").json()
    assert sum(sum(bar["y"]) for bar in bars.values()) == pytest.approx(whole["slot_hours"])


def test_the_heat_map_shows_when_jobs_wait_and_the_promise_how_many(builds):
    answer = builds.get("/waits?tz=Asia/Tokyo&within=2m&target=90%25&until=2026-03-23T00:00Z")
    heat_map, kept = figures(answer)
    monday = heat_map["data"][0]["z"][0]
    assert [round(math.expm1(monday[place])) for place in (18, 20)] == [600, 60]
    assert monday[19] is None
    assert traces(kept)["target"]["y"] == [0.9, 0.9]
    assert re.search(r"90% of jobs start within 2m .* p 315 252 63 80\.0% -100\.0%", text_of(answer))


def test_a_groups_time_has_its_regression_marked(builds):
    (figure,) = figures(builds.get("/groups"))
    dots, medians = figure["data"]
    assert (len(dots["y"]), medians["y"]) == (140, [1860] * 17 + [3660] * 11)
    assert dots["customdata"][0] == "/group?system=builds&group_id=push-0-9"
    (mark,) = figure["layout"]["annotations"]
    assert (mark["text"], mark["x"][:10]) == ("compile, running +100%", "2026-03-19")


def test_failures_are_drawn_by_job_and_by_host(builds):
    jobs, hosts = figures(builds.get("/failures"))
    rows = builds.get("/v1/reports/failures").json()
    assert jobs["layout"]["yaxis"]["ticktext"] == [row["name"] for row in rows if row["failed"]]
    assert traces(jobs)["flaky"]["x"] == [row["flaky"] for row in rows if row["failed"]]
    assert hosts["layout"]["yaxis"]["ticktext"][0] == "host-3"
    assert [bool(value) for value in traces(hosts)["failed, on a suspect"]["x"]] == [True, False, False, False]


def test_the_planning_view_has_the_figures_of_the_command_that_it_names(builds, quick_cli):
    answer = builds.get("/plan?pool=p&max_slots=4,6&price=2&until=2026-03-29")
    command = shlex.split(plain(re.search(r"As a command: <code>(.*?)</code>", answer.text)[1]))
    printed = quick_cli(*command[1:], "--format", "json", "--home", builds.home).stdout
    recorded, _, *scenarios = json.loads(printed)
    (figure,) = figures(answer)
    drawn = traces(figure)
    assert (drawn["mean"]["x"], drawn["mean"]["y"]) == ([4, 6], [row["mean"] for row in scenarios])
    assert sorted(drawn["range of p90"]["y"]) == sorted(
        row[end] for row in scenarios for end in ("p90_low", "p90_high")
    )
    assert drawn["cost"]["y"] == [row["cost"] for row in scenarios]
    marked = [(*trace["x"], *trace["y"]) for trace in figure["data"] if trace["name"] == "recorded"]
    assert marked == [(3, recorded[column]) for column in ("p90", "mean", "cost")]


def test_a_page_links_to_the_summary_of_its_period(builds):
    answer = builds.get("/failures?since=2026-03-09&until=2026-03-10&tz=Europe/Oslo")
    summary = builds.get(plain(re.search(r'href="([^"]*)">Summary<', answer.text)[1]))
    assert summary.headers["content-type"].startswith("text/html")
    assert "2026-03-09" in text_of(summary)


def test_a_refused_plan_is_words_and_no_figure(builds):
    answer = builds.get("/plan?pool=p&until=2026-03-02T12:00")
    assert "There is no forecast for p" in text_of(answer)
    assert (figures(answer), "<table" in answer.text) == ([], False)


def test_a_waiting_jobs_page_has_its_forecast_and_who_holds_the_slots(builds):
    text, why = text_of(builds.get("/job?id=waiting")), builds.get("/v1/jobs/waiting").json()["why"]
    assert f"When it will start {why['eta']['summary']}" in text
    assert text.count(why["eta"]["summary"]) == 1
    assert re.search(r"Held the pool's slots meanwhile user .* cy 1 3 100\.0%", text)
    assert "When it will start" not in text_of(builds.get("/job?id=hog"))


@pytest.mark.parametrize(
    ("path", "status", "text"),
    [
        ("/usage?by=usr", 400, "Keys of attrs: user"),
        ("/usage?by=day", 400, "the chart is over time already"),
        ("/usage?pool=q", 404, "The pools are: p"),
        ("/waits?target=95", 400, "is not a share such as"),
        ("/waits?figure=p42", 400, "is not one of p90, p50, mean"),
        ("/plan", 400, "names no pool"),
        ("/plan?pool=p&max_slots=many", 400, "'many' is not a whole number"),
    ],
)
def test_a_bad_parameter_is_named(builds, path, status, text):
    assert text in text_of(builds.get(path), status)


def test_no_topic_fails_on_an_empty_store_or_on_a_job_that_says_little(home):
    with ServeHere(home) as server:
        for path in TOPICS:
            assert "No events yet" in text_of(server.get(path)), path
        server.send(event(0, "j", "queued"), event(9, "j", "running"), event(60, "j", "completed"))
        assert {path: server.get(path).status_code for path in TOPICS} == dict.fromkeys(TOPICS, 200)


def test_findings_and_the_plan_load_after_their_pages(builds, browser):
    with watched_page(browser) as page:
        assert "Flaky job" not in page.goto(builds.url).text()
        expect(page.locator("#findings li")).to_have_text(
            [
                re.compile(r"Regression.*compile, running: the median went from 30m to 1h at 2026-03-19", re.DOTALL),
                re.compile(r"Suspect host.*failed on host-3", re.DOTALL),
                re.compile(r"Flaky job.*browser failed and then passed", re.DOTALL),
            ]
        )
        finding = page.locator(".findings li", has_text="Long wait")
        expect(finding).to_contain_text(re.compile("lifecycle what-if --system builds --pool p .* --max-slots 4,5"))
        finding.get_by_role("link", name="try it").click()
        expect(page.locator("#plan tbody td:first-child")).to_have_text(["recorded", "replayed", "4 slots", "5 slots"])
        page.locator("h1 a").click()
        page.locator("#plan").scroll_into_view_if_needed()
        expect(page.locator("#plan .chart[data-drawn]")).to_contain_text("recorded")


def overlapping(boxes):
    def meet(one, other):
        return all(
            one[low] < other[high] and other[low] < one[high] for low, high in (("left", "right"), ("top", "bottom"))
        )

    return [(one, other) for place, one in enumerate(boxes) for other in boxes[:place] if meet(one, other)]


def test_on_a_dark_phone_no_figure_is_off_the_screen_and_no_dates_collide(builds, browser):
    pages = {"/group?group_id=push-3-9": "push-3-9", "/pool?pool=p&since=2026-03-28T22:00": "p", "/usage": "Usage"}
    with watched_page(browser, color_scheme="dark") as page:
        page.set_viewport_size({"width": 360, "height": 740})
        for path, title in pages.items():
            page.goto(builds.url + path)
            arrived(page, title)
            edges = page.locator("td, .chart .main-svg").evaluate_all(
                "all => all.map(one => one.getBoundingClientRect().right)"
            )
            assert 300 < max(edges) <= 360, path
            for chart in page.locator(".chart").all():
                boxes = chart.locator(".xtick text").evaluate_all(
                    "all => all.map(one => one.getBoundingClientRect().toJSON())"
                )
                assert (len(boxes) > 1, overlapping(boxes)) == (True, []), path
        ground = page.locator(".chart .main-svg").first
        expect(ground).to_have_css("background-color", "rgb(26, 32, 41)")
        page.emulate_media(color_scheme="light")
        expect(ground).to_have_css("background-color", "rgb(255, 255, 255)")


def test_markup_in_a_name_stays_text_in_the_charts(server):
    fields = {"system": "odd-topics", "pool": ODD, "name": ODD, "host": ODD, "group_id": ODD, "attrs": {"user": ODD}}
    server.send(
        event(0, "j", "queued", **fields),
        event(9, "j", "running", **fields),
        event(60, "j", "completed", outcome="failure", **fields),
    )
    for path in TOPICS[:4]:
        answer = server.get(f"{path}?system=odd-topics")
        assert "&lt;img" in str(figures(answer)), path
        assert "<img src=x" not in str(figures(answer)) + answer.text, path
