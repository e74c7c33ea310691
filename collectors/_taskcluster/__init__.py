"""Taskcluster: the queue and the worker manager. The mapping of states is at the top of `mapping`."""

from __future__ import annotations

import re

from .. import Collector, Http, Option, Watcher
from . import files, watch


def _pool(text: str) -> str:
    if not re.fullmatch(r"[\w*-]+/[\w*-]+|\*", text, re.ASCII):
        raise ValueError(f"{text!r} is not PROVISIONER/TYPE, such as ci/linux or 'ci/*'")
    return text


def _group(text: str) -> str:
    if not re.fullmatch(r"[\w-]{22}", text, re.ASCII):
        raise ValueError(f"{text!r} is not a task group's id, which has 22 characters")
    return text


COLLECTOR = Collector(
    name="taskcluster",
    summary="Taskcluster: task groups, statuses, definitions, Pulse messages, workers, service logs",
    help=f"Name all the files in one command, so that they are joined. To save a group:\n  {files.GOOD_FILE}",
    read=files.read,
    recognise=files.recognise,
    cannot_show=(
        "when a worker really stopped a cancelled task",
        "whether a task failed by passing its maxRunTime",
        "from a list of workers, when a static one stopped",
        "a worker's disks, NICs and addresses",
        "the queue's own pending count (`watch taskcluster` records it)",
    ),
    together=True,
    watch=Watcher(
        poll=watch.poll,
        summary="Taskcluster's task groups and worker pools, over REST",
        help=(
            "For a pool it records the workers, the cap, changes, errors and the queue's own pending count, and "
            "follows the group of each task that is pending or claimed there.\n"
            "Credentials, if any, come from TASKCLUSTER_CLIENT_ID, TASKCLUSTER_ACCESS_TOKEN and "
            "TASKCLUSTER_CERTIFICATE."
        ),
        options=(
            Option(
                "root-url",
                "The deployment's root URL.",
                "URL",
                parse=Http.check_url,
                required=True,
                env="TASKCLUSTER_ROOT_URL",
            ),
            Option("group", "A task group; may be repeated.", "ID", parse=_group, multiple=True),
            Option("pool", "A worker pool, or a pattern with *; may be repeated.", "POOL", parse=_pool, multiple=True),
        ),
        interval_s=60,
        target=lambda context: str(context.options["root_url"]),
    ),
)
