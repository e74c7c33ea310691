"""`watch taskcluster`: one poll of some task groups and worker pools."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from datetime import UTC, datetime
from fnmatch import fnmatchcase
from functools import partial
from typing import Any

from lifecycle.events import Event

from .. import Context, Record, Reject, RequestFailed, SourceDown, UsageError
from . import mapping
from .api import Api, field
from .mapping import Fields, needed_time
from .shapes import Pool, Worker

Items = Iterator[Event | Reject]

# In the order of a worker's life, so that one that moves on during a poll is met again, not missed.
_LIVE_STATES = ("requested", "running", "stopping")
_MAX_GONE = 1000  # per pool


def poll(context: Context, state: dict[str, Any]) -> Items:
    if not context.options["group"] and not context.options["pool"]:
        raise UsageError("say what to watch, with --group ID or --pool PROVISIONER/TYPE")
    context.cluster(mapping.cluster_of(context.options["root_url"]))
    with Api(context) as api:
        yield from _Poll(api, context, state).run()


class _Poll:
    """The state holds `groups`, those with unresolved tasks, and for each of `pools` what was last seen of it."""

    def __init__(self, api: Api, context: Context, state: dict[str, Any]) -> None:
        self._api, self._context, self._state = api, context, state
        self._groups = {*context.options["group"], *state.get("groups", ())}
        self._faults: list[str] = []
        self._answered = False

    def run(self) -> Items:
        complete = []
        for pool in self._pool_names():
            seen = self._state.setdefault("pools", {}).setdefault(pool, {})
            yield from self._part(self._pending(pool, seen))
            faults = len(self._faults)
            yield from self._part(self._managed(pool, seen))
            for queue in ("pending", "claimed"):
                yield from self._part(self._find_groups(pool, queue))
            if len(self._faults) == faults:
                complete.append(pool)
            if seen.get("managed"):
                errors = self._api.items("workerPoolErrors", "worker-manager", "worker-pool-errors", pool)
                yield from self._part(self._events(errors, lambda value: [mapping.listed_error(value, self._context)]))
        faults = len(self._faults)
        for group in sorted(self._groups):
            yield from self._part(self._group(group))
        self._state["groups"] = sorted(self._groups)
        if self._faults and not self._answered:
            raise SourceDown(self._faults[0])
        # Any group may hold tasks of any pool.
        for pool in complete if len(self._faults) == faults else ():
            self._context.covers(pool=pool)
        for fault in self._faults:
            self._context.warn(f"Left out until it can be read: {fault}")

    def _part(self, items: Items) -> Items:
        """One list that cannot be read does not hold up the others."""
        try:
            yield from items
            self._answered = True
        except RequestFailed as error:
            hint = "; set TASKCLUSTER_CLIENT_ID and TASKCLUSTER_ACCESS_TOKEN to a client that may read it"
            self._faults.append(f"{error}{hint if error.status in (401, 403) else ''}")

    def _events(self, records: Iterable[Record[Any]], changes: Callable[[Any], list[Fields]]) -> Items:
        return self._context.convert(records, lambda record: [self._event(c, record) for c in changes(record.value)])

    def _event(self, fields: Fields, record: Record[Any] | None = None) -> Event | Reject:
        return self._context.event(record, **mapping.from_deployment(fields, self._api.url))

    def _pool_names(self) -> list[str]:
        patterns = [pool for pool in self._context.options["pool"] if "*" in pool]
        names = set(self._context.options["pool"]) - set(patterns)
        listed = self._api.items("workerPools", "worker-manager", "worker-pools") if patterns else ()
        known = [str(field(pool.value, "workerPoolId")) for pool in listed]
        # A deleted pool's workers still have to stop.
        known += [name for name, seen in self._state.get("pools", {}).items() if seen.get("workers") or seen.get("cap")]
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
                unresolved |= field(record.value, "status", "state") in ("unscheduled", "pending", "running")
                yield from self._events([record], lambda value: mapping.task_changes(value, self._context))
        except RequestFailed as error:
            if error.status == 404:  # expired
                self._groups.discard(group)
            raise
        if not unresolved:
            self._groups.discard(group)

    def _find_groups(self, pool: str, queue: str) -> Items:
        """These lists may hold tasks that were cancelled long ago, so they only say which groups to read."""
        for record in self._api.items("tasks", "queue", "task-queues", pool, queue):
            if isinstance(group := field(record.value, "task", "taskGroupId"), str):
                self._groups.add(group)
            else:
                yield self._context.reject(record, "the task has no taskGroupId")

    def _pending(self, pool: str, seen: dict[str, Any]) -> Items:
        if (record := self._api.one("queue", "pending", pool)) is None:
            raise RequestFailed(f"{self._api.url} has no pending count for {pool} (HTTP 404); check the URL", 404)
        if (count := field(record.value, "pendingTasks")) != seen.get("pending", ()):
            seen["pending"] = count
            yield self._event(mapping.pool_note(pool, "reported_pending", datetime.now(UTC), value=count), record)

    def _managed(self, pool: str, seen: dict[str, Any]) -> Items:
        record = self._api.one("worker-manager", "worker-pool", pool)
        seen["managed"] = record is not None
        if record:
            yield from self._workers(pool, seen, _LIVE_STATES)
            yield from self._events([record], partial(self._setting_notes, seen))
        elif "pending" not in seen:
            raise RequestFailed(f"{self._api.url} knows no pool {pool} (HTTP 404)", 404)
        else:
            self._context.remark(f"The worker manager has no pool {pool}, so only its tasks are watched.")
            # If it was deleted, so was its list of workers.
            yield from self._workers(pool, seen, ())
            if seen.pop("cap", None):
                seen["since"] = seen["listed"]
                yield self._event(mapping.pool_note(pool, "max_slots", seen["listed"], value=0))

    def _setting_notes(self, seen: dict[str, Any], value: Any) -> list[Fields]:
        pool, notes = Pool.read(value, self._context), []
        modified = needed_time(pool.last_modified, "lastModified", self._context)
        settings = {key: item for key, item in pool.config.items() if not isinstance(item, dict | list)}
        if seen.get("modified", pool.last_modified) != pool.last_modified:
            before = seen["settings"]
            keys = sorted(key for key in before.keys() | settings.keys() if before.get(key) != settings.get(key))
            reason = ", ".join(f"{key} from {before.get(key, 'unset')} to {settings.get(key, 'unset')}" for key in keys)
            notes.append(mapping.pool_note(pool.worker_pool_id, "change", modified, reason=reason or "pool updated"))
        seen.update(modified=pool.last_modified, settings=settings)
        # While a pool has had no worker event, reports take all of its max_slots for running.
        if pool.max_capacity is not None and "since" not in seen:
            self._context.remark(f"The cap of {pool.worker_pool_id} is recorded once the pool has had a worker.")
        elif pool.max_capacity is not None and pool.max_capacity != seen.get("cap"):
            time = max(modified, datetime.fromisoformat(seen["since"]))
            notes.append(mapping.pool_note(pool.worker_pool_id, "max_slots", time, value=pool.max_capacity))
            seen["cap"] = pool.max_capacity
        return notes

    def _workers(self, pool: str, seen: dict[str, Any], states: Iterable[str]) -> Items:
        """Lists only the live ones, since the stopped are kept for days, and asks after each that has left."""
        before: dict[str, str] = seen.setdefault("workers", {})
        gone: dict[str, str] = seen.get("gone", {})
        live: dict[str, str] = {}
        began = datetime.now(UTC).isoformat()

        def changes(value: Any) -> list[Fields]:
            worker_id, group = field(value, "workerId"), field(value, "workerGroup")
            if worker_id and group and value.get("state") != "stopped":
                live[str(worker_id)] = str(group)
            alive_at = datetime.fromisoformat(seen["listed"]) if str(worker_id) in before else None
            worker = Worker.read(value, self._context)
            found = mapping.listed_worker_changes(worker, self._context, alive_at)
            if found[-1].get("approximate"):
                gone[worker.worker_id] = found[-1]["time"].isoformat()
            elif worker.worker_id in gone and found[0]["time"] > (
                left := datetime.fromisoformat(gone[worker.worker_id])
            ):
                # It is a new worker under the old id. A stop that stayed approximate would give way to it.
                del gone[worker.worker_id]
                found.insert(0, mapping.worker_change(worker, "stopped", left))
            return found

        for state in states:
            yield from self._events(self._api.items("workers", "worker-manager", "workers", pool, state=state), changes)
        for worker_id in sorted(before.keys() - live.keys()):
            if record := self._api.one("worker-manager", "workers", pool, before[worker_id], worker_id):
                yield from self._events([record], changes)
            else:
                fields = {"kind": "worker", "id": worker_id, "state": "stopped", "reason": "no longer listed"}
                yield self._event(fields | {"time": seen["listed"], "approximate": True})
                gone[worker_id] = seen["listed"]
        seen.update(workers=live, listed=began, gone=dict(list(gone.items())[-_MAX_GONE:]))
        if live:
            seen.setdefault("since", began)
