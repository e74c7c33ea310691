"""`POST /v1/gitlab`, with synthetic webhooks."""

import pytest

from tests.collectors.helpers import FIXTURES

from .server import SECRET, TOKEN

HOOKS = (FIXTURES / "gitlab/hooks.jsonl").read_text().splitlines()
BEARER = {"Authorization": f"Bearer {TOKEN}"}


def deliver(to, body, secret=SECRET, event="Job Hook"):
    return to.post("/v1/gitlab", content=body, headers={"X-Gitlab-Event": event, "X-Gitlab-Token": secret})


def test_a_jobs_webhooks_need_no_token(guarded):
    assert [deliver(guarded, body).status_code for body in HOOKS[:-1]] == [200] * 4
    assert deliver(guarded, HOOKS[-1], event="Pipeline Hook").json() == {"accepted": 4, "rejected": []}
    (attempt,) = guarded.get("/v1/jobs/1?system=gitlab", headers=BEARER).json()["attempts"]
    assert [stage["seconds"] for stage in attempt["stages"]] == [79.5, 0.5, 60]


@pytest.mark.parametrize("secret", ["", "wrong", TOKEN])
def test_a_wrong_secret_stores_nothing(guarded, secret):
    assert deliver(guarded, HOOKS[0].replace('"build_id": 1', '"build_id": 2'), secret).status_code == 401
    assert guarded.get("/v1/jobs/2?system=gitlab", headers=BEARER).status_code == 404


def test_other_events_are_passed_over_and_bad_ones_rejected(guarded):
    assert deliver(guarded, "{}", event="Push Hook").json() == {"accepted": 0, "rejected": []}
    assert [deliver(guarded, body).status_code for body in ("{", '{"object_kind": "build"}')] == [422, 422]
