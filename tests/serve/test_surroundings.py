"""The pages in another time zone, and under a path."""

import html
import re

import httpx
import pytest

from lifecycle._base.text import parse_zone
from tests.support import event

from .pages import figures, text_of
from .server import TOKEN, ServeHere

pytestmark = pytest.mark.slow

BASE = "/tools/lifecycle"
HOUR = 3600


@pytest.fixture(scope="module")
def oslo(tmp_path_factory):
    with ServeHere(tmp_path_factory.mktemp("oslo"), tz=parse_zone("Europe/Oslo"), base_path=BASE) as server:
        server.send(
            event(0, "j", "queued", pool="p", group_id="g"),
            event(2 * HOUR, "j", "running", host="h"),
            event(3 * HOUR, "j", "completed"),
        )
        yield server


def test_times_are_shown_in_the_servers_zone_or_that_of_the_address(oslo):
    for tz, began, zone in (("", "01:00:00+01:00", "Europe/Oslo"), ("Asia/Kolkata", "05:30:00+05:30", "Asia/Kolkata")):
        answer = oslo.get("/job", params={"id": "j", "tz": tz})
        assert f"began 2026-03-02 {began}" in text_of(answer)
        assert f"start ({zone}) end ({zone}) queued 2h 2026-03-02 {began[:8]}" in text_of(answer)
        assert figures(answer)[0]["data"][0]["base"] == [f"2026-03-02 {began[:8]}.000"]
    assert "began 2026-03-02 00:00:00 UTC" in text_of(oslo.get("/job?id=j&tz=UTC"))


def test_a_typed_time_is_in_the_pages_zone_and_for_programs_in_utc(oslo):
    assert "pending 1 oldest wait 30m" in text_of(oslo.get("/?until=2026-03-02T01:30"))
    assert oslo.get("/v1/pending?at=2026-03-02T01:30").json()[0]["oldest"] == 1.5 * HOUR
    page = oslo.get("/reports/pending?at=2026-03-02T01:30")
    download = html.unescape(re.search(r'href="([^"]*)" download', page.text)[1])
    assert ",1800" in oslo.get(download).text


def test_an_unknown_zone_is_named(oslo, quick_cli):
    assert "'Oslo' is not a time zone" in text_of(oslo.get("/?tz=Oslo"), 400)
    assert "'Oslo' is not a time zone" in quick_cli("serve", "--tz", "Oslo", status=2).stderr


@pytest.mark.parametrize(
    "path",
    ["", "/pool?pool=p", "/job?id=j", "/worker?id=h", "/group?group_id=g", "/search?q=jj", "/reports", "/reports/idle"],
)
def test_every_link_keeps_the_path_and_the_zone(oslo, path):
    answer = oslo.get(f"{BASE}{path}{'&' if '?' in path else '?'}tz=Asia/Tokyo")
    assert answer.status_code == 200
    addresses = re.findall(r'(?:href|src|action)="([^#"]+)', answer.text)
    assert [address for address in addresses if not address.startswith(f"{BASE}/")] == []
    to_pages = [href for href in re.findall(r'<a href="([^"]+)', answer.text) if "tz=Asia/Tokyo" not in href]
    assert [href for href in to_pages if not re.match(f"{BASE}/(v1/jobs|metrics|openapi)", href)] == []


def test_files_routes_and_redirects_work_with_the_path_passed_on_or_taken_off(oslo):
    for base in (BASE, ""):
        assert {oslo.get(base + path).status_code for path in ("/static/style.css", "/v1/pending")} == {200}
        assert oslo.get(f"{base}/search?q=j").headers["location"] == f"{BASE}/job?system=ci&id=j&tz=Europe/Oslo"
    assert oslo.get(f"{BASE}/openapi.json").json()["servers"] == [{"url": BASE}]
    assert oslo.get(f"{BASE}x/reports").status_code == 404


def test_logging_in_under_a_path(home):
    with ServeHere(home, token=TOKEN, base_path=BASE) as server, httpx.Client(trust_env=False) as browser:
        form = browser.get(f"{server.url}{BASE}/reports?tz=UTC")
        action, target = re.search(r'action="(.*?)".*name="next" value="(.*?)"', form.text, re.DOTALL).groups()
        answer = browser.post(server.url + action, data={"token": TOKEN, "next": target}, follow_redirects=True)
        assert (answer.status_code, str(answer.url)) == (200, f"{server.url}{BASE}/reports?tz=UTC")
        assert [cookie.path for cookie in browser.cookies.jar] == [f"{BASE}/"]
        assert browser.post(f"{server.url}{BASE}/logout", follow_redirects=True).status_code == 401
