"""GitHub Actions. The mapping of states is at the top of `jobs`."""

from __future__ import annotations

import re
from collections.abc import Iterator
from datetime import datetime
from typing import Any

from lifecycle.events import Event

from .. import SINCE, Collector, Context, Http, Option, Record, Reject, Watcher
from . import files, watch
from .jobs import Jobs
from .shapes import Job, job_fields


def _webhook(record: Record[Any], context: Context, received: datetime) -> Iterator[Event | Reject]:
    """There is no summary that could tell of an odd value, so here one makes a reject."""
    return Jobs(context, received).events(record, Job.model_validate(job_fields(record.value)))


def _repository(text: str) -> str:
    if not re.fullmatch(r"[\w-]+(/(?!\.\.?$)[\w.-]+)?", text, re.ASCII):
        raise ValueError("give OWNER/REPO, or an organisation's name, and no address")
    return text.lower()


COLLECTOR = Collector(
    name="github",
    summary="GitHub Actions jobs: REST pages, webhook bodies, `gh run view --json jobs`",
    help=(
        f"To save a run's jobs:\n  {files.GOOD_FILE}\n"
        "For live events and the past of whole repositories, use `lifecycle watch github`."
    ),
    read=files.read,
    recognise=files.recognise,
    cannot_show=(
        "dependencies, or the wait for them",
        "when a deployment was approved (that wait counts as queued)",
        "when a cancellation was asked for, or whether timeout-minutes caused it",
        "runners starting and stopping (`watch github` sees self-hosted ones)",
    ),
    together=True,
    webhook=_webhook,
    watch=Watcher(
        poll=watch.poll,
        summary="GitHub Actions: the jobs and self-hosted runners of repositories or organisations",
        help="The token comes from GH_TOKEN or GITHUB_TOKEN. Name all repositories that share runners in one command.",
        options=(
            Option(
                "repository",
                "OWNER/REPO, or an organisation",
                "OWNER[/REPO]",
                parse=_repository,
                positional=True,
                multiple=True,
                required=True,
            ),
            SINCE,
            Option(
                "api-url",
                "For GitHub Enterprise Server, https://HOST/api/v3.",
                "URL",
                "https://api.github.com",
                Http.check_url,
                env="GITHUB_API_URL",
            ),
        ),
        interval_s=60,
        target=lambda context: " ".join([context.options["api_url"], *sorted(context.options["repository"])]),
    ),
)
