import hmac
import json
import socket
from datetime import UTC, datetime, timedelta
from urllib.parse import urlencode

import pytest

from lifecycle._base.settings import load_settings
from lifecycle._serve.api import webhook as webhook_routes
from lifecycle._serve.api.intake import MAX_LINES
from lifecycle._serve.body import MAX_BODY_BYTES

from .server import SECRET, TOKEN, ServeHere, ago, lines

BEARER = {"Authorization": f"Bearer {TOKEN}"}


def test_good_lines_are_stored_and_bad_ones_listed_and_kept(server, quick_cli):
    first, second = (ago(5, "mixed", id, "queued").canonical() for id in "ab")
    body = b"\xef\xbb\xbf" + first + b'\r\n\n{"system":"mixed","atempt":2}\n\xff\n' + second
    answer = server.post("/v1/events", content=body)
    assert (answer.status_code, answer.json()["accepted"]) == (422, 2)
    assert [reject["line"] for reject in answer.json()["rejected"]] == [3, 4]
    assert "atempt: unknown field" in answer.json()["rejected"][0]["cause"]
    assert server.get("/v1/pending?system=mixed").json()[0]["pending"] == 2
    query = "SELECT origin, bytes FROM rejects WHERE system = 'mixed'"
    kept = json.loads(quick_cli("sql", query, "--format", "json", "--home", server.home).stdout)
    assert kept == [{"origin": "POST /v1/events, line 3", "bytes": '{"system":"mixed","atempt":2}'}]


def test_repeats_are_harmless(server):
    for _ in range(2):
        server.send(ago(5, "repeated", "a", "queued"))
    assert server.get("/v1/pending?system=repeated").json()[0]["pending"] == 1


@pytest.mark.parametrize("how", ["stated", "streamed", "lines"])
def test_an_oversized_body_stores_nothing(server, how):
    good = lines(ago(5, "oversized", "a", "queued"))
    body = good + (b"x\n" * MAX_LINES if how == "lines" else b" " * MAX_BODY_BYTES)
    answer = server.post("/v1/events", content=iter([body]) if how == "streamed" else body)
    assert answer.status_code == 413
    assert "send it in parts" in answer.json()["error"]
    assert server.get("/v1/pending?system=oversized").json() == []


def test_a_compressed_body_is_refused(server):
    assert server.post("/v1/events", content=b"x", headers={"Content-Encoding": "gzip"}).status_code == 415


def webhook(id):
    job = {"id": id, "run_id": 7, "status": "queued", "created_at": "2026-03-02T10:00:00Z", "labels": ["linux"]}
    return json.dumps({"action": "queued", "workflow_job": job}).encode()


def deliver(to, body, secret=SECRET, event="workflow_job"):
    headers = {"X-GitHub-Event": event}
    if secret is not None:
        headers["X-Hub-Signature-256"] = "sha256=" + hmac.new(secret.encode(), body, "sha256").hexdigest()
    return to.post("/v1/github", content=body, headers=headers)


@pytest.mark.parametrize(("id", "body"), [(1, webhook(1)), (2, urlencode({"payload": webhook(2)}).encode())])
def test_a_signed_webhook_needs_no_token(guarded, id, body):
    assert deliver(guarded, body).json() == {"accepted": 1, "rejected": []}
    (attempt,) = guarded.get(f"/v1/jobs/{id}?system=github", headers=BEARER).json()["attempts"]
    assert (attempt["state"], attempt["pool"], attempt["group_id"]) == ("queued", "linux", "7")


@pytest.mark.parametrize("secret", [None, "", "wrong", TOKEN])
def test_a_wrong_or_missing_signature_stores_nothing(guarded, secret):
    assert deliver(guarded, webhook(3), secret).status_code == 401
    assert guarded.get("/v1/jobs/3", headers=BEARER).status_code == 404


@pytest.mark.parametrize("secret", [None, "", SECRET])
def test_with_no_secret_every_webhook_is_refused(server, secret):
    assert deliver(server, webhook(4), secret).status_code == 403


def test_an_approval_is_dated_by_its_webhooks_arrival(guarded):
    created = datetime.now(UTC) - timedelta(hours=1)

    def stages_after(status):
        job = {"id": 6, "run_id": 7, "status": status, "created_at": created.isoformat()}
        deliver(guarded, json.dumps({"deployment": {"id": 1}, "workflow_job": job}).encode())
        (attempt,) = guarded.get("/v1/jobs/6?system=github", headers=BEARER).json()["attempts"]
        return attempt["state"], [(stage["stage"], stage["seconds"]) for stage in attempt["stages"]]

    assert stages_after("waiting")[0] == "blocked"
    state, (blocked, _) = stages_after("queued")
    assert (state, blocked[0], blocked[1] // 600) == ("queued", "blocked", 6)


def test_other_webhooks_are_passed_over_and_broken_ones_rejected(guarded):
    assert deliver(guarded, b'{"zen":"x"}', event="ping").json() == {"accepted": 0, "rejected": []}
    assert deliver(guarded, b"{").json()["rejected"] == [{"line": None, "cause": "the body is not JSON"}]
    assert deliver(guarded, b"[]").status_code == 422
    assert deliver(guarded, b" " * (MAX_BODY_BYTES + 1)).status_code == 413


@pytest.mark.slow
def test_a_webhook_is_answered_before_github_gives_up_while_kafka_is_silent(home, monkeypatch):
    assert webhook_routes._WRITE_WITHIN_S < 10
    monkeypatch.setattr(webhook_routes, "_WRITE_WITHIN_S", 0.2)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        settings = load_settings(kafka=f"127.0.0.1:{silent.getsockname()[1]}")
        with ServeHere(home, settings=settings, github_secret=SECRET) as server:
            answer = deliver(server, webhook(5))
    assert answer.status_code == 503
    assert answer.json() == {"error": "Kafka did not take the event within 0.2 s: deliver it again"}
