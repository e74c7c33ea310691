import time

import httpx
import pytest
import time_machine

from lifecycle._serve.auth import SESSION_S, Sessions

from .server import TOKEN, ServeHere, ago, lines

BEARER = {"Authorization": f"Bearer {TOKEN}"}
PAGES = ["/", "/pool?pool=p", "/job?id=1", "/worker?id=1", "/group?group_id=1", "/search?q=1", "/reports"]


def log_in(guarded, **form):
    # Not with the server's own client, which would keep the cookie.
    return httpx.post(f"{guarded.url}/login", data={"token": TOKEN} | form, trust_env=False)


@pytest.mark.parametrize("header", [None, "Bearer wrong", "Bearer", f"Bearer {TOKEN}x", TOKEN, b"Bearer \xe9"])
def test_the_token_guards_every_route_but_health_and_the_webhook(guarded, header):
    described = guarded.get("/openapi.json", headers=BEARER).json()["paths"]
    routes = [(method, path) for path, methods in described.items() for method in methods]
    routes += [("get", path) for path in [*PAGES, "/static/style.css", "/openapi.json", "/nothing", f"/?token={TOKEN}"]]
    headers = {"Authorization": header} if header else {}
    statuses = {path: guarded.request(method, path, headers=headers).status_code for method, path in routes}
    assert statuses.pop("/healthz") == 200
    assert set(statuses.values()) == {401}
    assert len(statuses) > 25


def test_the_token_opens_pages_and_routes_under_any_host_name(guarded):
    for path in ("/search", "/v1/pending", "/metrics", "/static/style.css"):
        assert guarded.get(path, headers=BEARER | {"Host": "lifecycle.example"}).status_code == 200


def test_a_refused_post_stores_nothing(guarded):
    assert guarded.post("/v1/events", content=lines(ago(1, "refused", "a", "queued"))).status_code == 401
    assert guarded.get("/v1/pending?system=refused", headers=BEARER).json() == []


def test_a_session_reads_but_does_not_write(guarded):
    answer = log_in(guarded, next="/reports/critical-path?x=1")
    assert (answer.status_code, answer.headers["location"]) == (303, "/reports/critical-path?x=1")
    cookie = answer.headers["set-cookie"]
    assert TOKEN not in cookie
    assert {"HttpOnly", "SameSite=lax"} <= set(cookie.split("; "))
    headers = {"Cookie": cookie.partition(";")[0]}
    assert guarded.get("/v1/pending", headers=headers).status_code == 200
    assert guarded.post("/v1/events", headers=headers).status_code == 401


def test_a_wrong_token_gives_no_session(guarded):
    answer = log_in(guarded, token="wrong")
    assert (answer.status_code, answer.headers.get("set-cookie")) == (401, None)
    assert "That is not the token" in answer.text


def status_with(server, cookie):
    return server.get("/v1/reports", headers={"Cookie": cookie}).status_code


def test_a_session_ends_with_its_time_or_its_token(guarded):
    sessions = Sessions(TOKEN, guarded.home)
    with time_machine.travel(time.time() - SESSION_S - 60):
        old = sessions.begin()
    with time_machine.travel(time.time() - SESSION_S + 3600):
        recent = sessions.begin()
    stretched = old.replace(old.split(".")[1], recent.split(".")[1])
    cookies = {recent: 200, old: 401, Sessions("another", guarded.home).begin(): 401, stretched: 401, "a.b.c": 401}
    assert {value: status_with(guarded, f"{sessions.cookie_name}={value}") for value in cookies} == cookies


def test_a_cookie_is_refused_after_logging_out_also_after_a_restart(home):
    with ServeHere(home, token=TOKEN) as server:
        ended, other = (log_in(server).headers["set-cookie"].partition(";")[0] for _ in range(2))
        assert status_with(server, ended) == 200
        assert server.post("/logout", headers={"Cookie": ended}).status_code == 303
        assert [status_with(server, cookie) for cookie in (ended, other)] == [401, 200]
    with ServeHere(home, token=TOKEN) as server:
        assert [status_with(server, cookie) for cookie in (ended, other)] == [401, 200]


def test_a_logout_that_cannot_be_written_down_still_holds(home, caplog):
    with ServeHere(home, token=TOKEN) as server:
        (home / "logged-out").touch()
        cookie = log_in(server).headers["set-cookie"].partition(";")[0]
        assert server.post("/logout", headers={"Cookie": cookie}).status_code == 303
        assert status_with(server, cookie) == 401
    assert "a logout holds only until this server restarts" in caplog.text


@pytest.mark.parametrize("target", ["//other.example", "/\\other.example", "https://other.example", "/\n", ""])
def test_logging_in_leads_only_to_our_own_pages(guarded, target):
    assert log_in(guarded, next=target).headers["location"] == "/"


@pytest.mark.parametrize(
    ("host", "status"),
    [
        *((host, 200) for host in ("localhost", "LOCALHOST:9000", "127.0.0.1:1", "[::1]:8450")),
        *((host, 403) for host in ("other.example", "127.0.0.1.other.example", "localhost.other.example:8450")),
    ],
)
def test_without_a_token_only_loopback_names_are_answered(server, host, status):
    assert server.get("/v1/reports", headers={"Host": host}).status_code == status


@pytest.mark.parametrize(
    "headers",
    [
        {"Origin": "https://other.example"},
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": "null"},
        {"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "script"},
        {"Sec-Fetch-Site": "same-site", "Sec-Fetch-Dest": "iframe"},
    ],
)
def test_another_site_can_neither_post_nor_read(server, headers):
    posted = server.post("/v1/events", content=lines(ago(1, "foreign", "a", "queued")), headers=headers)
    read = server.get("/v1/pending", headers=headers)
    assert (posted.status_code, read.status_code) == (403, 403)
    assert "access-control-allow-origin" not in read.headers
    assert server.get("/v1/pending?system=foreign").json() == []


def test_a_link_from_another_site_opens_but_its_form_does_not_post(server):
    headers = {"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "document"}
    assert server.get("/reports", headers=headers).status_code == 200
    assert server.post("/v1/events", headers=headers).status_code == 403


@pytest.mark.parametrize("path", ["/reports", "/nothing", "/v1/pending"])
def test_answers_forbid_foreign_scripts_and_frames(server, path):
    policy = server.get(path).headers["content-security-policy"].split("; ")
    assert {"default-src 'none'", "script-src 'self'", "frame-ancestors 'none'"} <= set(policy)


@pytest.mark.parametrize(
    "path", ["/v1/reports/..%2Fqueries%2Fpending.sql", "/reports/pending.sql", "/static/..%2Fapp.py"]
)
def test_no_route_takes_a_file_name(server, path):
    assert server.get(path).status_code == 404


def test_filters_are_text_to_the_store(server):
    server.send(ago(1, "quoting", "a", "queued"))
    assert server.get("/v1/pending", params={"system": "x' OR '1'='1"}).json() == []
    assert server.get("/v1/reports/latency", params={"by": "pool) --"}).status_code == 400


@pytest.mark.parametrize(
    ("flags", "variables", "message"),
    [
        (["--host", "0.0.0.0"], {}, "needs a token"),
        (["--host", ""], {"LIFECYCLE_TOKEN": " "}, "needs a token"),
        ([], {"LIFECYCLE_TOKEN": "two words"}, "ASCII with no spaces"),
        (["--jaeger-url", "javascript:alert(1)"], {}, "must look like http"),
        (["--query-timeout", "0"], {}, "from 1s to 1h"),
        (["--base-path", "//other.example"], {}, "must look like /tools/lifecycle"),
        (["--consume"], {}, "set LIFECYCLE_KAFKA"),
    ],
)
def test_it_refuses_to_start_open_or_half_working(quick_cli, monkeypatch, flags, variables, message):
    monkeypatch.setattr("lifecycle._cli.serve.serve", lambda *_: pytest.fail("it started"))
    assert message in quick_cli("serve", *flags, env=variables, status=2).stderr
