"""A job as the REST API gives it, and the two kinds of webhook in that form."""

from __future__ import annotations

import re
from typing import Annotated, Any

from pydantic import AliasChoices, AliasPath, Field, StringConstraints

from .. import Context, Shape

_PAGE = re.compile(r"https?://([^/@]+)/(.+?)(?:/-)?/(?:jobs|builds|pipelines)/\d")


def _inside(*paths: str) -> Any:
    return Field(None, validation_alias=AliasChoices(*(AliasPath(*path.split(".")) for path in paths)))


class Job(Shape):
    id: int
    status: Annotated[str, StringConstraints(strip_whitespace=True, to_lower=True)]
    created_at: str
    started_at: str | None = None
    finished_at: str | None = None
    queued_duration: float | None = Field(None, allow_inf_nan=False)
    failure_reason: str | None = None
    name: str | None = None
    stage: str | None = None
    ref: str | None = None
    tag_list: list[str] | None = None
    web_url: str | None = None
    sha: str | None = _inside("sha", "pipeline.sha")
    pipeline_id: int | None = _inside("pipeline_id", "pipeline.id")
    pipeline_status: str | None = _inside("pipeline.status")
    username: str | None = _inside("user.username")
    runner_name: str | None = _inside("runner.description")
    from_hook: bool = False
    is_trigger: bool = False

    @property
    def home(self) -> tuple[str, str]:
        """The server and the project's path, each empty if unknown."""
        return (page[1], page[2]) if (page := _PAGE.match(self.web_url or "")) else ("", "")


def jobs_in(value: Any, context: Context) -> list[Job]:
    """Raises ValueError."""
    match value:
        case {"object_kind": "build"}:
            jobs = [{key.removeprefix("build_"): each for key, each in value.items()}]
        case {"object_kind": "pipeline", "object_attributes": dict(pipeline), "builds": list(builds)}:
            jobs = [{"pipeline": pipeline, "ref": pipeline.get("ref")} | job for job in builds if isinstance(job, dict)]
        case {"object_kind": _}:
            raise ValueError("it is a webhook, but not of a job or a pipeline")
        case {"stage": _}:
            return [Job.read(value | {"is_trigger": "downstream_pipeline" in value}, context)]
        case _:
            said = f" (GitLab said {value['message']!r:.80})" if isinstance(value, dict) and "message" in value else ""
            raise ValueError(f"not a job, nor a webhook of a job or a pipeline{said}")
    match value:
        case {"project": {"web_url": str(project)}} | {"repository": {"homepage": str(project)}}:
            jobs = [job | {"web_url": f"{project}/-/jobs/{job.get('id')}"} for job in jobs]
    return [Job.read(job | {"from_hook": True}, context) for job in jobs]
