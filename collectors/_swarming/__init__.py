"""LUCI Swarming's tasks and bots. The mappings of states are at the top of `mapping`."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Any

from .. import SINCE, Collector, Context, Http, Items, Option, Record, Source, Watcher
from . import mapping, watch

_OF_TASKS = re.compile(r'"created(Ts|_ts)"\s*:'), re.compile(r'"task(Id|_id)"\s*:')
_OF_BOTS = re.compile(r'"event(Type|_type)"\s*:\s*"(bot|request|task)_'), re.compile(r'"dimensions"\s*:')


def _recognise(source: Source) -> bool:
    return any(all(mark.search(source.head) for mark in marks) for marks in (_OF_TASKS, _OF_BOTS))


def _read(sources: Sequence[Source], context: Context) -> Items:
    def convert(record: Record[Any]) -> Items:
        value = record.value
        if not record.key and isinstance(value, dict) and value.keys() <= {"items", "cursor", "now", "kind", "etag"}:
            return
        if isinstance(value, dict) and value.keys() & {"eventType", "event_type"}:
            changes = mapping.bot_changes(mapping.BotEvent.read(value, context), context)
        else:
            changes = mapping.task_changes(mapping.Task.read(value, context), context)
        yield from (context.event(record, **change) for change in changes)

    for source in sources:
        yield from context.convert(source.json("items"), convert)


COLLECTOR = Collector(
    name="swarming",
    summary="LUCI Swarming: lists of tasks and of a bot's events, from version 1 or 2 of its API",
    help="Save the replies of ListTasks with the state QUERY_ALL, of ListBotTasks or of ListBotEvents.",
    read=_read,
    recognise=_recognise,
    cannot_show=(
        "dependencies, time limits, or that a task is a client's retry of another",
        "set-up and upload, which count as running",
        "when a bot really died (it counts as there until Swarming noticed)",
        "whether an idle bot had the dimensions that a task asked for",
    ),
    watch=Watcher(
        poll=watch.poll,
        summary="The tasks and bots of Swarming's pools",
        help="An OAuth token comes from SWARMING_TOKEN, or from --token-file, which is read at each poll.",
        options=(
            Option("server", "The server's URL.", "URL", parse=Http.check_url, required=True, env="SWARMING_SERVER"),
            Option("pool", "A pool; may be repeated.", "NAME", multiple=True, required=True),
            Option("token-file", "A file that something else keeps a fresh token in.", "FILE"),
            SINCE,
        ),
        interval_s=60,
        target=lambda context: str(context.options["server"]),
    ),
)
