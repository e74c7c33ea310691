"""`watch taskcluster`: one poll of some task groups and worker pools."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from datetime import UTC, datetime
from fnmatch import fnmatchcase
from functools import partial
from typing import Any

from lifecycle._base.errors import UsageError
from lifecycle.events import Event

from .. import Context, Record, Reject, SourceDown
from . import mapping
from .api import Api, Denied, Faulty
from .mapping import Fields, needed_time
from .shapes import Definition, Error, Pool, Status, Worker

Items = Iterator[Event | Reject]

# In the order of a worker's life, so that one that moves on during a poll is met again, not missed.
_LIVE_STATES = ("requested", "running", "stopping")


def poll(context: Context, state: dict[str, Any]) -> Items:
    if not context.options["group"] and not context.options["pool"]:
        raise UsageError("say what to watch, with --group ID or --pool PROVISIONER/TYPE")
    context.cluster(mapping.cluster_of(context.options["root_url"]))
    return _Poll(context, state).run()


class _Poll:
    """The state holds `groups`, those with unresolved tasks, and for each of `pools` what was last seen of it."""

    def __init__(self, context: Context, state: dict[str, Any]) -> None:
        self._context, self._state = context, state
        self._api = Api(context.options["root_url"], context)
        self._groups = {*context.options["group"], *state.get("groups", ())}
        self._faults: list[str] = []
        self._answered = False

    def run(self) -> Items:
        for pool in self._pool_names():
            seen = self._state.setdefault("pools", {}).setdefault(pool, {})
            yield from self._part(self._pending(pool, seen))
            yield from self._part(self._managed(pool, seen))
            for queue in ("pending", "claimed"):
                yield from self._part(self._find_groups(pool, queue))
        for group in sorted(self._groups):
            yield from self._part(self._group(group))
        self._state["groups"] = sorted(self._groups)
        if self._faults and not self._answered:
            raise SourceDown(self._faults[0])
        for fault in self._faults:
            self._context.remark(f"Left out until it can be read: {fault}")

    def _part(self, items: Items) -> Items:
        """One list that cannot be read does not hold up the others."""
        try:
            yield from items
            self._answered = True
        except (Denied, Faulty) as error:
            self._faults.append(str(error))

    def _events(self, record: Record[Any], changes: Callable[[Any], list[Fields]]) -> list[Event | Reject]:
        try:
            return [self._event(fields, record) for fields in changes(record.value)]
        except ValueError as error:
            return [self._context.reject(record, str(error))]

    def _event(self, fields: Fields, record: Record[Any] | None = None) -> Event | Reject:
        return self._context.event(record, **mapping.from_deployment(fields, self._api.root))

    def _pool_names(self) -> list[str]:
        patterns = [pool for pool in self._context.options["pool"] if "*" in pool]
        names = set(self._context.options["pool"]) - set(patterns)
        try:
            listed = self._api.items("workerPools", "worker-manager", "worker-pools") if patterns else iter(())
            known = [str(_field(pool.value, "workerPoolId")) for pool in listed]
        except (Denied, Faulty) as error:
            raise SourceDown(str(error)) from None
        # A deleted pool's workers still have to stop.
        known += [name for name, seen in self._state.get("pools", {}).items() if seen.get("workers")]
        for pattern in patterns:
            matches = [name for name in known if fnmatchcase(name, pattern)]
            names.update(matches)
            if not matches:
                self._faults.append(f"no worker pool matches {pattern!r}")
        return sorted(names)

    def _group(self, group: str) -> Items:
        unresolved = False
        try:
            for record in self._api.items("tasks", "queue", "task-group", group, "list"):
                unresolved |= _field(record.value, "status", "state") in ("unscheduled", "pending", "running")
                yield from self._events(record, self._task_changes)
        except Denied:
            self._groups.discard(group)
            raise
        if not unresolved:
            self._groups.discard(group)

    def _task_changes(self, item: Any) -> list[Fields]:
        status, definition = Status.read(_field(item, "status")), Definition.read(_field(item, "task"))
        return mapping.task_changes(status, definition, self._context)

    def _find_groups(self, pool: str, queue: str) -> Items:
        """These lists may hold tasks that were cancelled long ago, so they only say which groups to read."""
        for record in self._api.items("tasks", "queue", "task-queues", pool, queue):
            if isinstance(group := _field(record.value, "task", "taskGroupId"), str):
                self._groups.add(group)
            else:
                yield self._context.reject(record, "the task has no taskGroupId")

    def _pending(self, pool: str, seen: dict[str, Any]) -> Items:
        record = self._api.get("queue", "pending", pool)
        if (count := record.value.get("pendingTasks")) != seen.get("pending", ()):
            seen["pending"] = count
            yield self._event(mapping.pool_note(pool, "reported_pending", datetime.now(UTC), value=count), record)

    def _managed(self, pool: str, seen: dict[str, Any]) -> Items:
        try:
            record = self._api.get("worker-manager", "worker-pool", pool)
        except Denied as error:
            if error.status != 404 or "pending" not in seen:
                raise
            self._context.remark(f"The worker manager has no pool {pool}, so only its tasks are watched.")
            record = None
        if record or seen.get("workers"):
            yield from self._workers(pool, seen)
        if record:
            yield from self._events(record, partial(self._setting_notes, seen))
            for fault in self._api.items("workerPoolErrors", "worker-manager", "worker-pool-errors", pool):
                yield from self._events(fault, self._error_notes)

    def _error_notes(self, value: Any) -> list[Fields]:
        error = Error.read(value)
        return [mapping.error_note(error, needed_time(error.reported, "reported", self._context))]

    def _setting_notes(self, seen: dict[str, Any], value: Any) -> list[Fields]:
        pool, notes = Pool.read(value), []
        modified = needed_time(pool.last_modified, "lastModified", self._context)
        settings = {key: item for key, item in pool.config.items() if not isinstance(item, dict | list)}
        if seen.get("modified", pool.last_modified) != pool.last_modified:
            before = seen["settings"]
            keys = sorted(key for key in before.keys() | settings.keys() if before.get(key) != settings.get(key))
            reason = ", ".join(f"{key} from {before.get(key, 'unset')} to {settings.get(key, 'unset')}" for key in keys)
            notes.append(mapping.pool_note(pool.worker_pool_id, "change", modified, reason=reason or "pool updated"))
        seen.update(modified=pool.last_modified, settings=settings)
        # Until a pool's first worker event, reports take all of its max_slots for running.
        if pool.max_capacity is not None and "since" not in seen:
            self._context.remark(f"The cap of {pool.worker_pool_id} is recorded once the pool has had a worker.")
        elif pool.max_capacity is not None and pool.max_capacity != seen.get("cap"):
            time = max(modified, datetime.fromisoformat(seen["since"]))
            notes.append(mapping.pool_note(pool.worker_pool_id, "max_slots", time, value=pool.max_capacity))
            seen["cap"] = pool.max_capacity
        return notes

    def _workers(self, pool: str, seen: dict[str, Any]) -> Items:
        """Lists only the live ones, since the stopped are kept for days, and asks after each that has left."""
        before: dict[str, str] = seen.setdefault("workers", {})
        live: dict[str, str] = {}
        began = datetime.now(UTC).isoformat()
        for state in _LIVE_STATES:
            for record in self._api.items("workers", "worker-manager", "workers", pool, state=state):
                yield from self._worker_events(record, live)
        for worker_id in sorted(before.keys() - live.keys()):
            try:
                record = self._api.get("worker-manager", "workers", pool, before[worker_id], worker_id)
            except Denied as error:
                if error.status != 404:
                    raise
                fields = {"kind": "worker", "id": worker_id, "state": "stopped", "reason": "no longer listed"}
                yield self._event(fields | {"time": seen["listed"], "approximate": True})
            else:
                yield from self._worker_events(record, live)
        seen.update(workers=live, listed=began)
        if live:
            seen.setdefault("since", began)

    def _worker_events(self, record: Record[Any], live: dict[str, str]) -> Items:
        yield from self._events(record, lambda value: mapping.listed_worker_changes(Worker.read(value), self._context))
        worker_id, group = _field(record.value, "workerId"), _field(record.value, "workerGroup")
        if worker_id and group and record.value.get("state") != "stopped":
            live[str(worker_id)] = str(group)


def _field(value: Any, *keys: str) -> Any:
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value
