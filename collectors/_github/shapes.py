"""The parts of GitHub's records that are used. Other fields are ignored."""

from __future__ import annotations

import re
from datetime import datetime
from typing import Annotated, Any

from pydantic import AliasChoices, AwareDatetime, Field, StringConstraints

from .. import Shape

Word = Annotated[str, StringConstraints(strip_whitespace=True, to_lower=True)]
# A job's page, or its address in the API.
_URL = re.compile(r"https?://(?:api\.)?([^/@]+)/(?:(?:api/v3/)?repos/)?([^/]+/[^/]+)/(?:actions/runs/(\d+))?")


def _spelled(*names: str) -> Any:
    return Field(None, validation_alias=AliasChoices(*names))


class _Timed(Shape):
    name: str | None = None
    status: Word = ""
    conclusion: Word | None = None
    started_at: str | None = _spelled("started_at", "startedAt")
    completed_at: str | None = _spelled("completed_at", "completedAt")


class Step(_Timed):
    number: int | None = None


class Run(Shape):
    """What `gh run view --json` may give beside `jobs`."""

    run_attempt: int | None = _spelled("attempt")
    workflow_name: str | None = _spelled("workflowName")
    head_branch: str | None = _spelled("headBranch")
    head_sha: str | None = _spelled("headSha")


class Job(_Timed):
    id: int = Field(validation_alias=AliasChoices("id", "databaseId"))
    created_at: str | None = None
    run_id: int | None = None
    run_attempt: int | None = None
    workflow_name: str | None = None
    head_branch: str | None = None
    head_sha: str | None = None
    url: str | None = _spelled("html_url", "url")
    labels: list[str] | None = None
    runner_name: str | None = None
    steps: list[Step] | None = None

    user: str | None = None
    """Who set the run off. Only a webhook or the list of runs says."""
    from_gh: bool = False
    from_webhook: bool = False
    gated: bool = False
    """It deploys to an environment, which may need an approval."""
    held_until: datetime | None = None
    """When the watcher last saw it wait for an approval or a concurrency group."""

    @property
    def had_runner(self) -> bool | None:
        """None where the fields that tell were left out, as by `--jq`."""
        if self.steps is None and "runner_name" not in self.model_fields_set:
            return None
        return bool(self.steps or self.runner_name)

    @property
    def home(self) -> tuple[str, str, str]:
        """The server, the repository and the run's id, each empty if unknown."""
        server, repository, run_id = url.groups("") if (url := _URL.match(self.url or "")) else ("", "", "")
        return server, repository, str(self.run_id or run_id)


class _Actor(Shape):
    login: str


class ListedRun(Shape):
    id: int
    status: Word | None = None
    created_at: AwareDatetime
    updated_at: AwareDatetime
    actor: _Actor | None = None


class _Label(Shape):
    name: str


class Runner(Shape):
    name: str
    status: Word
    labels: list[_Label] = Field([])


def job_fields(value: Any) -> dict[str, Any]:
    """Of a job or a `workflow_job` webhook's body. Raises ValueError."""
    body = value if isinstance(value, dict) else {}
    job = body.get("workflow_job", body)
    if not isinstance(job, dict) or not job.keys() & {"steps", "run_id", "completedAt"}:
        said = f" (GitHub said {body['message']!r:.80})" if "message" in body else ""
        raise ValueError(f"not a job, a page of jobs or a workflow_job webhook{said}")
    sender = body.get("sender")
    return job | {
        "user": sender.get("login") if isinstance(sender, dict) else None,
        "from_gh": "databaseId" in job,
        "from_webhook": job is not body,
        "gated": bool(body.get("deployment")),
        "held_until": None,
    }
