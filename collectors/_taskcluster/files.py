"""`import taskcluster`: tell each JSON value's form by its keys."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from decimal import Decimal, InvalidOperation
from functools import partial
from typing import Any

from lifecycle.events import Event

from .. import Context, Http, Record, Refused, Reject, Source
from . import mapping
from .api import field
from .mapping import Fields, needed_time
from .shapes import Definition, Error, Logged, Pool, Worker

GOOD_FILE = "curl $TASKCLUSTER_ROOT_URL/api/queue/v1/task-group/GROUP_ID/list > group.json"
_LISTS = ("tasks", "statuses", "workers", "workerPools", "workerPoolErrors")
_TASK_ID = re.compile(r"[A-Za-z0-9_-]{22}")
_LONG_AGO = datetime.min.replace(tzinfo=UTC)
_UNUSED_MESSAGES = re.compile(r"task-group-.*|worker-pool-(created|updated)|launch-config-.*")


def recognise(source: Source) -> bool:
    keys = "taskGroupId|taskQueueId|workerPoolId|provisionerId"
    marks = rf'"({keys})"\s*:|exchange/taskcluster-|"Logger"\s*:\s*"taskcluster\.|"Type"\s*:\s*"(task|worker)-'
    return source.is_json and bool(re.search(marks, source.head))


def read(sources: Sequence[Source], context: Context) -> Iterator[Event | Reject]:
    reader = _Reader(context)
    for source in sources:
        # A definition does not hold its task's id, so a file of one is named for it.
        stem = source.path.name.partition(".")[0] if source.path else ""
        with context.reading(source):
            if not source.is_json:
                raise Refused(f"it is not Taskcluster's JSON. Make a good one with: {GOOD_FILE}")
            convert = partial(reader.events, stem if _TASK_ID.fullmatch(stem) else "")
            yield from context.convert(_unkeyed(source.json(*_LISTS)), convert)
    yield from reader.held_back()


class _Reader:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._creations: list[tuple[Record[Any], Fields]] = []
        self._first_times: dict[str, datetime | None] = {}
        """Of tasks whose state came without their definition."""
        self._pools: list[tuple[Record[Any], Pool, datetime]] = []
        self._first_workers: dict[str, tuple[datetime, str]] = {}
        self._first_runs: dict[str, tuple[datetime, str]] = {}
        """Both by pool: a time and a state."""
        self._unfinished: dict[str, bool] = {}
        self._worker_pools: dict[str, str] = {}
        self._untimed_stops: list[tuple[Record[Any], Fields]] = []
        self._last_claims: dict[str, datetime] = {}
        """By worker: when it last took or finished a task."""

    def held_back(self) -> Iterator[Event | Reject]:
        """What had to wait for the other files."""
        yield from self._held_creations()
        yield from self._held_caps()
        for record, fields in self._untimed_stops:
            time = max(fields["time"], self._last_claims.get(fields["id"], _LONG_AGO))
            yield self._context.event(record, **fields | {"time": time})
        for name in sorted(name for name, unfinished in self._unfinished.items() if unfinished):
            self._context.warn(f"The last page of {name} has a continuationToken, so part of it is missing.")

    def _held_creations(self) -> Iterator[Event | Reject]:
        context = self._context
        stored = context.stored(fields["id"] for _, fields in self._creations)
        defined = {(fields["id"], fields["time"], fields["name"]) for _, fields in self._creations if "name" in fields}
        definitions = Counter(task_id for task_id, _, _ in defined)
        for record, fields in self._creations:
            if "name" in fields and definitions[fields["id"]] > 1:
                yield context.reject(record, f"different definitions have the id {fields['id']!r}; use: {GOOD_FILE}")
                continue
            # A creation that is stamped after the task was scheduled would turn its time queued into time blocked.
            known = [event.time for event in stored.get(fields["id"], ()) if event.state != "blocked"]
            if fields["id"] not in self._first_times and not known and not fields.get("approximate"):
                context.warn("defined, with no status, so blocked until you import one", counting="task")
            first = min(fields["time"], self._first_times.get(fields["id"]) or fields["time"], *known)
            yield context.event(record, **mapping.from_deployment(fields | {"time": first}, ""))
        for task_id in self._first_times.keys() - {fields["id"] for _, fields in self._creations}:
            if self._first_times[task_id]:
                context.remark("no definition here, so no name, dependencies or time blocked", counting="task")
            else:
                context.remark("unscheduled and without a definition, so with no time; left out", counting="task")

    def _held_caps(self) -> Iterator[Event | Reject]:
        context = self._context
        for record, pool, modified in self._pools:
            if first_worker := self._first_workers.get(pool.worker_pool_id):
                # Before the first worker, reports take all of max_slots for running, unless the pool began empty.
                time, state = first_worker
                began_empty = state == "requested" and first_worker <= self._first_runs.get(
                    pool.worker_pool_id, first_worker
                )
                note = mapping.pool_note(
                    pool.worker_pool_id, "max_slots", modified if began_empty else max(modified, time)
                )
                yield context.event(record, **mapping.from_deployment(note, ""), value=pool.max_capacity)
            else:
                context.remark("its cap is left out; import it together with its workers", counting="pool")

    def events(self, task_id: str, record: Record[Any]) -> Iterator[Event | Reject]:
        """Raises ValueError."""
        if not isinstance(record.value, dict):
            raise ValueError("not a JSON object")
        root = Http.check_url(str(record.value["root_url"])) if record.value.get("root_url") else ""
        self._context.cluster(mapping.cluster_of(root))
        host = None
        for fields in self._changes(record, record.value, record.key if _TASK_ID.fullmatch(record.key) else task_id):
            is_worker = fields.get("kind") == "worker"
            if fields.get("pool") and (is_worker or fields["state"] == "running"):
                firsts = self._first_workers if is_worker else self._first_runs
                first = fields["time"], fields["state"]
                firsts[fields["pool"]] = min(first, firsts.get(fields["pool"], first))
            # Only these two outcomes are the worker's own word.
            if host := host if fields.get("outcome") in ("success", "failure") else fields.get("host"):
                self._last_claims[host] = max(fields["time"], self._last_claims.get(host, _LONG_AGO))
            if is_worker and self._worker_pools.setdefault(fields["id"], fields["pool"]) != fields["pool"]:
                self._context.warn("Workers of different pools share a workerId, and merge. Give each pool a --system.")
            if is_worker and "note" in fields:
                self._untimed_stops.append((record, mapping.from_deployment(fields, root)))
            else:
                yield self._context.event(record, **mapping.from_deployment(fields, root))

    def _changes(self, record: Record[Any], value: dict[str, Any], task_id: str) -> list[Fields]:
        context = self._context
        if isinstance(value.get("jsonPayload"), dict) or "Fields" in value or "textPayload" in value:
            return self._log_line(record, value)
        if "exchange" in value:
            return self._message(value)
        if "status" in value or "runs" in value:
            return self._task(value)
        if lists := [key for key in _LISTS if value.get(key) == []]:
            name = f"the group {value['taskGroupId']!r:.40}" if "taskGroupId" in value else f"a list of {lists[0]}"
            self._unfinished[name] = self._unfinished.get(name, True) and bool(value.get("continuationToken"))
            return []
        if "errorId" in value:
            return [mapping.listed_error(value, context)]
        if "workerId" in value and "task" not in value:
            return self._listed_worker(value)
        if "config" in value and "workerPoolId" in value:
            pool = Pool.read(value, self._context)
            if pool.max_capacity is not None:
                self._pools.append((record, pool, needed_time(pool.last_modified, "lastModified", context)))
            return []
        if "runId" in value and "task" in value:
            raise ValueError("the queue's pending and claimed lists may be stale; import the task's group instead")
        if isinstance(field(value, "task", "created"), dict):
            raise ValueError(f"a task graph is a plan, and has no times; use: {GOOD_FILE}")
        if "task" in value or "created" in value:
            if not (task_id := str(value.get("taskId") or task_id)):
                raise ValueError("a definition does not hold its task's id; name the file TASK_ID.json")
            definition = Definition.read(value.get("task", value), self._context)
            self._creations.append((record, mapping.definition_change(task_id, definition, context)))
            return []
        if "pendingTasks" in value:
            raise ValueError("a pending count has no time; `lifecycle watch taskcluster` records it")
        if "code" in value and "message" in value:
            raise ValueError(f"an error from Taskcluster's API: {value['code']!r:.60}")
        raise ValueError("not a task, status, definition, Pulse message, worker, pool, pool error or log line")

    def _task(self, value: dict[str, Any]) -> list[Fields]:
        changes = mapping.task_changes(value, self._context)
        if not changes or changes[0]["state"] != "blocked":
            self._saw(str(value.get("status", value)["taskId"]), changes[0]["time"] if changes else None)
        return changes

    def _saw(self, task_id: str, time: datetime | None) -> None:
        times = [known for known in (time, self._first_times.get(task_id)) if known]
        self._first_times[task_id] = min(times, default=None)

    def _listed_worker(self, value: dict[str, Any]) -> list[Fields]:
        if value.get("state") == "standalone":
            self._context.remark("standalone, so with no record of its start or stop; left out", counting="worker")
            return []
        if "state" not in value and "timestamp" in value:
            raise ValueError("a worker's Pulse message has its state only in the name of its exchange; save that too")
        if "created" not in value and value.keys() & {"firstClaim", "latestTask", "lastDateActive"}:
            raise ValueError(
                "the queue's list of workers has no starts or stops; use /api/worker-manager/v1/workers/POOL"
            )
        changes = mapping.listed_worker_changes(Worker.read(value, self._context), self._context)
        if changes[0]["state"] in ("stopping", "stopped"):
            hidden = "listed as stopping or stopped, which hides its earlier life from `capacity` and `why`"
            self._context.remark(hidden, counting="worker")
        return changes

    def _message(self, value: dict[str, Any]) -> list[Fields]:
        kind, body = str(value["exchange"]).rpartition("/")[2], value.get("payload", value.get("body", value))
        if not isinstance(body, dict):
            raise ValueError("the message's payload is not a JSON object")
        if "status" in body:
            return self._task(body)
        if _UNUSED_MESSAGES.fullmatch(kind):
            self._context.remark("changes no task or worker; skipped", counting="message")
            return []
        if kind not in mapping.WORKER_MESSAGES and kind != "worker-pool-error":
            raise ValueError(f"unknown exchange {kind!r:.60}, or a message with no status")
        time = needed_time(body.get("timestamp"), "timestamp", self._context)
        if kind == "worker-pool-error":
            return [mapping.error_note(Error.read(body, self._context), time)]
        return mapping.message_changes(kind, Worker.read(body, self._context), time)

    def _log_line(self, record: Record[Any], value: dict[str, Any]) -> list[Fields]:
        line = value["jsonPayload"] if isinstance(value.get("jsonPayload"), dict) else value
        kind, fields = str(line.get("Type")), line.get("Fields")
        if kind not in (*mapping.TASK_LOGS, *mapping.WORKER_MESSAGES, "worker-error"):
            self._context.remark("changes no task or worker; skipped", counting="log line")
            return []
        time = needed_time(_whole(line.get("Timestamp")) or value.get("timestamp"), "Timestamp", self._context)
        if kind == "worker-error":
            error = Error.read(fields, self._context)
            return [mapping.error_note(error, self._context.time(error.reported) or time)]
        if kind in mapping.WORKER_MESSAGES:
            self._context.remark("A log line does not give a worker's capacity; it is 1 unless another record does.")
            return mapping.message_changes(kind, Worker.read(fields, self._context), time)
        change = mapping.logged_change(kind, Logged.read(fields, self._context), time)
        if change["state"] == "blocked":
            self._creations.append((record, change))
            return []
        self._saw(change["id"], time)
        return [change]


def _unkeyed(records: Iterator[Record[Any]]) -> Iterator[Record[Any]]:
    """An object whose keys are all task ids gives its values, each with that id as its `key`."""
    for record in records:
        items = record.value.items() if isinstance(record.value, dict) else ()
        if items and all(isinstance(item, dict) and _TASK_ID.fullmatch(key) for key, item in items):
            yield from (Record(item, f"{record.origin}, task {key}", key=key) for key, item in items)
        else:
            yield record


def _whole(nanoseconds: object) -> object:
    """Google Cloud's exports hold the number as a double, such as 1.7724e+18."""
    try:
        number = Decimal(str(nanoseconds))
        return int(number) if 1e18 < number < 1e19 else nanoseconds
    except InvalidOperation:
        return nanoseconds
