"""GitHub Actions. The mapping of states is at the top of `jobs`."""

from __future__ import annotations

from collections.abc import Iterator
from datetime import datetime
from typing import Any

from lifecycle.events import Event

from .. import Collector, Context, Record, Reject
from . import files
from .jobs import Jobs
from .shapes import Job, job_fields


def _webhook(record: Record[Any], context: Context, received: datetime) -> Iterator[Event | Reject]:
    """There is no summary that could tell of an odd value, so here one makes a reject."""
    return Jobs(context, received).events(record, Job.model_validate(job_fields(record.value)))


COLLECTOR = Collector(
    name="github",
    summary="GitHub Actions jobs: REST pages, webhook bodies, `gh run view --json jobs`",
    help=(
        f"To save a run's jobs:\n  {files.GOOD_FILE}\n"
        "For live events, point a workflow_job webhook at `lifecycle serve`."
    ),
    read=files.read,
    recognise=files.recognise,
    cannot_show=(
        "dependencies, or the wait for them",
        "when a deployment was approved (that wait counts as queued)",
        "when a cancellation was asked for, or whether timeout-minutes caused it",
        "runners starting and stopping",
    ),
    together=True,
    webhook=_webhook,
)
