"""GitLab CI. The mapping of states is at the top of `jobs`."""

from __future__ import annotations

import re
from collections.abc import Sequence
from datetime import datetime
from typing import Any

from .. import SINCE, Collector, Context, Http, Items, Option, Record, Refused, Source, Watcher
from . import watch
from .jobs import job_events
from .shapes import jobs_in

_GOOD_FILE = "glab api --paginate 'projects/ID/jobs?per_page=100' > jobs.json"
_HOOK = re.compile(r'"object_kind"\s*:\s*"(build|pipeline)"')
_JOB = re.compile(r'"stage"\s*:'), re.compile(r'"pipeline"\s*:\s*\{')
_PIPELINE = re.compile(r'"web_url"\s*:\s*"[^"]{0,2000}/pipelines/\d')


def _recognise(source: Source) -> bool:
    if _HOOK.search(source.head) or all(mark.search(source.head) for mark in _JOB):
        return True
    if _PIPELINE.search(source.head):
        raise Refused(f"it lists GitLab's pipelines, not their jobs. Use: {_GOOD_FILE}")
    return False


def _events(record: Record[Any], context: Context, received: datetime | None = None) -> Items:
    for job in jobs_in(record.value, context):
        yield from job_events(record, job, context, received)


def _read(sources: Sequence[Source], context: Context) -> Items:
    for source in sources:
        yield from context.convert(source.json(), lambda record: _events(record, context))


COLLECTOR = Collector(
    name="gitlab",
    summary="GitLab CI jobs: REST pages, and the bodies of job and pipeline webhooks",
    help=f"To save a project's jobs:\n  {_GOOD_FILE}",
    read=_read,
    recognise=_recognise,
    cannot_show=(
        "which jobs a job needs (the wait for them counts as blocked)",
        "when a cancellation was asked for",
        "runners starting and stopping, or time limits",
        "from a webhook, the job's tags, and so its pool",
    ),
    webhook=_events,
    watch=Watcher(
        poll=watch.poll,
        summary="The jobs of GitLab's projects, over REST",
        help="A token with the scope read_api comes from GITLAB_TOKEN.",
        options=(
            Option("project", "A project's path or number.", positional=True, multiple=True),
            Option("group", "Every project of this group and its subgroups; may be repeated.", "PATH", multiple=True),
            Option(
                "url",
                "The server, such as https://gitlab.com.",
                "URL",
                parse=Http.check_url,
                required=True,
                env="GITLAB_URL",
            ),
            SINCE,
            Option("all-jobs", "No other project uses their runners, so idle time may be claimed.", flag=True),
        ),
        interval_s=60,
        target=lambda context: str(context.options["url"]),
    ),
)
