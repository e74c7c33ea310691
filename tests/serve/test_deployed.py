"""As a site runs it: with Kafka and a ClickHouse server, behind the TLS proxy and the login of docs/serve.md."""

import re
import ssl
import subprocess
import uuid
from pathlib import Path

import httpx
import pytest
from playwright.sync_api import expect

from lifecycle._ask.reports import REPORTS
from tests.servers.process import HOST, Server, free_port, listens
from tests.support import eventually

from .browser import arrived, watched_page
from .server import SECRET, TOKEN, Serve, ago, lines
from .test_intake import deliver, webhook

pytestmark = pytest.mark.servers

MANUAL = Path(__file__).parents[2] / "docs" / "serve.md"
PERSON = {"username": "reader", "password": "a-password-for-the-tests"}
BEARER = {"Authorization": f"Bearer {TOKEN}"}


class Proxy(Server):
    def __init__(self, folder, nginx, openssl, upstream_port):
        super().__init__(folder)
        self.port, self._nginx = free_port(), nginx
        self.url = f"https://{HOST}:{self.port}"
        names = ["-subj", "/CN=lifecycle", "-addext", f"subjectAltName=IP:{HOST}"]
        files = ["-keyout", "key.pem", "-out", "certificate.pem"]
        command = [openssl, "req", "-x509", "-newkey", "rsa:2048", "-nodes", *names, *files]
        subprocess.run(command, cwd=self.folder, check=True, capture_output=True)
        (self.folder / "users").write_text(f"{PERSON['username']}:{{PLAIN}}{PERSON['password']}\n")
        recipe = re.search(r"```nginx\n(.*?)```", MANUAL.read_text(), re.DOTALL)[1]
        for theirs, ours in (
            (":8450", f":{upstream_port}"),
            (" 443 ", f" {HOST}:{self.port} "),
            ("/etc/lifecycle/", ""),
        ):
            assert theirs in recipe
            recipe = recipe.replace(theirs, ours)
        spools = "".join(f"{name}_temp_path {name};" for name in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi"))
        (self.folder / "nginx.conf").write_text(
            f"daemon off; master_process off; pid pid; events {{}} http {{ access_log off; {spools} {recipe} }}"
        )

    def command(self):
        return [self._nginx, "-p", self.folder, "-c", self.folder / "nginx.conf", "-e", "stderr"]

    def ready(self):
        return listens(self.port)


@pytest.fixture(scope="module")
def site(program, kafka, clickhouse, tmp_path_factory):
    """A client that reaches the server only through the proxy. All that the store holds came through Kafka."""
    nginx, openssl, folder = program("nginx"), program("openssl"), tmp_path_factory.mktemp("deployed")
    name = f"test_{uuid.uuid4().hex}"
    variables = {
        "LIFECYCLE_KAFKA": kafka.bootstrap,
        "LIFECYCLE_TOPIC": name,
        "LIFECYCLE_CLICKHOUSE": clickhouse.url(name),
    }
    variables |= {"LIFECYCLE_TOKEN": TOKEN, "LIFECYCLE_GITHUB_SECRET": SECRET}
    with (
        Serve(folder / "serve", "--consume", "--query-timeout", "5m", **variables) as server,
        Proxy(folder / "proxy", nginx, openssl, server.port) as proxy,
    ):
        trusted = ssl.create_default_context(cafile=proxy.folder / "certificate.pem")
        with httpx.Client(base_url=proxy.url, verify=trusted, trust_env=False, timeout=120) as client:
            body = lines(
                ago(900, "site", "vm", "running", kind="worker", pool="linux"),
                ago(900, "site", "nic", "running", kind="resource", parent="vm"),
                ago(850, "site", "tick", "running", kind="loop"),
                ago(800, "site", "first", "running", pool="linux", group_id="push", host="vm"),
                ago(700, "site", "second", "queued", pool="linux", group_id="push"),
                ago(650, "site", "linux", kind="pool", note="change", reason="a new image"),
                ago(600, "site", "first", "completed"),
                ago(600, "site", "second", "running", host="vm"),
                ago(500, "site", "third", "queued", pool="linux"),
            )
            # More than the megabyte that nginx takes by default.
            padding = (b" " * 2**15 + b"\n") * 64
            eventually(lambda: client.post("/v1/events", content=body + padding, headers=BEARER).status_code == 200)
            eventually(lambda: client.get("/v1/jobs/third", headers=BEARER).status_code == 200)
            yield client


def test_every_route_answers_through_the_proxy_and_only_with_the_token(site):
    needed = {"compare": "&split=change", "critical-path": "&group_id=push"}
    paths = [f"/v1/reports/{name}?system=site{needed.get(name, '')}" for name in REPORTS]
    paths += ["/v1/reports", "/v1/pending?system=site&max_age=1h", "/v1/jobs/second", "/metrics", "/openapi.json"]
    answers = {path: site.get(path, headers=BEARER) for path in paths}
    assert {path: answer.text for path, answer in answers.items() if answer.status_code != 200} == {}
    assert {site.get(path).status_code for path in paths} == {401}
    assert site.get("/healthz").status_code == 200
    assert [row["pending"] for row in answers["/v1/pending?system=site&max_age=1h"].json()] == [1]
    assert answers["/v1/jobs/second"].json()["why"]["causes"] == {"busy": 100}
    assert 'lifecycle_pending_jobs{pool="linux",system="site"} 1.0' in answers["/metrics"].text


def test_a_webhook_goes_through_the_proxy_and_kafka_to_the_store(site):
    assert deliver(site, webhook(77)).json() == {"accepted": 1, "rejected": []}
    eventually(lambda: site.get("/v1/jobs/77?system=github", headers=BEARER).status_code == 200)


def test_a_person_logs_in_reads_every_page_and_logs_out(site, browser):
    url = str(site.base_url).removesuffix("/")
    assert site.get("/").headers["www-authenticate"].startswith("Basic")
    with watched_page(browser, ignore_https_errors=True, http_credentials=PERSON) as page:
        page.expects_refusals = True
        page.goto(f"{url}/pool?system=site&pool=linux")
        page.get_by_label("Token").fill(TOKEN)
        page.keyboard.press("Enter")
        arrived(page, "linux")
        assert page.url == f"{url}/pool?system=site&pool=linux"
        (cookie,) = page.context.cookies()
        assert (cookie["secure"], cookie["httpOnly"]) == (True, True)
        for path, title in {
            "/": "Overview",
            "/search?q=second": "second",
            "/worker?id=vm": "vm",
            "/resource?id=nic": "nic",
            "/loop?id=tick": "tick",
            "/group?group_id=push": "push",
            "/reports": "Reports",
            "/reports/pending": REPORTS["pending"].question,
        }.items():
            page.goto(url + path)
            arrived(page, title)
        with page.expect_download() as download:
            page.get_by_role("link", name="Download CSV").click()
        assert "site,linux,1," in download.value.path().read_text()
        copy = {"Cookie": f"{cookie['name']}={cookie['value']}"}
        assert site.get("/v1/reports", headers=copy).status_code == 200
        page.get_by_role("button", name="Log out").click()
        expect(page.get_by_label("Token")).to_be_visible()
        assert site.get("/v1/reports", headers=copy).status_code == 401
