"""The parts of GitHub's records that are used. Other fields are ignored."""

from __future__ import annotations

import re
from typing import Annotated, Any, Self

from pydantic import AliasChoices, BaseModel, ConfigDict, Field, StringConstraints

Word = Annotated[str, StringConstraints(to_lower=True)]
_URL = re.compile(r"https?://([^/@]+)/([^/]+/[^/]+)/(?:actions/runs/(\d+))?")


def _spelled(*names: str) -> Any:
    return Field(None, validation_alias=AliasChoices(*names))


class _Timed(BaseModel):
    model_config = ConfigDict(coerce_numbers_to_str=True)

    name: str | None = None
    status: Word
    conclusion: Word | None = None
    started_at: str | None = _spelled("started_at", "startedAt")
    completed_at: str | None = _spelled("completed_at", "completedAt")


class Step(_Timed):
    number: int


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

    from_gh: bool = False
    from_webhook: bool = False
    gated: bool = False
    """It deploys to an environment, which may need an approval."""

    @classmethod
    def read(cls, value: Any) -> Self:
        """From a job or a `workflow_job` webhook's body. Raises ValueError."""
        body = value if isinstance(value, dict) else {}
        job = body.get("workflow_job", body)
        if not isinstance(job, dict) or not job.keys() & {"steps", "run_id", "completedAt"}:
            said = f" (GitHub said {body['message']!r:.80})" if "message" in body else ""
            raise ValueError(f"not a job, a page of jobs or a workflow_job webhook{said}")
        form = {"from_gh": "databaseId" in job, "from_webhook": job is not body, "gated": bool(body.get("deployment"))}
        return cls.model_validate(job | form)

    @property
    def home(self) -> tuple[str, str, str]:
        """The server, the repository and the run's id, each empty if unknown."""
        server, repository, run_id = url.groups("") if (url := _URL.match(self.url or "")) else ("", "", "")
        return server, repository, str(self.run_id or run_id)
