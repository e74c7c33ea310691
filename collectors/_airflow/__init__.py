"""Airflow 3: a task instance is a job, and its tries are attempts. The mapping of states is at the top of `tries`."""

from __future__ import annotations

import re
from collections.abc import Sequence

from .. import SINCE, Collector, Context, Http, Items, Option, Refused, Source, Watcher
from . import watch
from .replies import LISTS, Replies

# Not dag_id or dag_run_id, with which other systems label what Airflow gave them to run.
_MARKS = re.compile(
    r'"(task_instances|scheduled_when|dag_runs|run_after|event_log_id|downstream_task_ids|occupied_slots)"\s*:'
)
_HOW = "`lifecycle watch airflow URL --since 30d --once` fetches all that is needed"


def _recognise(source: Source) -> bool:
    return source.is_json and bool(_MARKS.search(source.head))


def _read(sources: Sequence[Source], context: Context) -> Items:
    replies = Replies(context)
    for source in sources:
        with context.reading(source):
            if not source.is_json:
                raise Refused(f"it is not the JSON of Airflow's REST API. {_HOW}")
            replies.see(source.json(*LISTS))
    yield from replies.events()
    for pool in replies.pools.values():
        if pool.slots >= 0:
            context.size(pool.name, pool.slots)
    for _ in replies.lacking_tries():
        context.warn(f"its earlier tries are missing, and with them its failures. {_HOW}", counting="task instance")


COLLECTOR = Collector(
    name="airflow",
    summary="Airflow 3's REST replies: task instances, tries, runs, tasks, pools, the event log",
    help=f"Name all the files in one command, so that they are joined.\nInstead of saving files, {_HOW}.",
    read=_read,
    recognise=_recognise,
    cannot_show=(
        "whether these are all of a pool's tasks, which `watch airflow` knows",
        "a sensor's earlier pokes or a task's time deferred, without the event log",
        "whether a task failed by passing its execution_timeout",
        "waits for parallelism or max_active_tasks, which look like waits beside free slots",
    ),
    together=True,
    watch=Watcher(
        poll=watch.poll,
        summary="Airflow 3's task instances and pools, over REST",
        help="It logs in with AIRFLOW_USERNAME and AIRFLOW_PASSWORD, or takes AIRFLOW_TOKEN. A Viewer will do.",
        options=(
            Option("url", "The API server's address", "URL", parse=Http.check_url, positional=True, required=True),
            SINCE,
        ),
        target=lambda context: str(context.options["url"]),
    ),
)
