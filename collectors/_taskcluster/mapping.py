"""From Taskcluster's records to the fields of events. Each function raises ValueError for a record that gives none."""

from __future__ import annotations

from datetime import datetime
from typing import Any

from .. import Context
from .shapes import Definition, Error, Logged, Run, Status, Worker

# A task's or run's state: its state here, and its outcome.
STATES = {
    "unscheduled": ("blocked", None),
    "pending": ("queued", None),
    "running": ("running", None),
    "completed": ("completed", "success"),
    "failed": ("completed", "failure"),
    "exception": ("completed", "error"),
}
# The exceptions that are no error, by reasonResolved.
EXCEPTIONS = {
    "canceled": ("killed", "cancellation"),
    "deadline-exceeded": ("killed", "timeout"),
    "superseded": ("completed", "skip"),
}
# The queue's log lines. They do not say why a run ended in an exception.
TASK_LOGS = {
    "task-defined": STATES["unscheduled"],
    "task-pending": STATES["pending"],
    "task-claimed": STATES["running"],
    "task-running": STATES["running"],
    "task-completed": STATES["completed"],
    "task-failed": STATES["failed"],
    "task-exception": ("completed", None),
}
# The worker manager's exchanges and log lines. The states in its lists have the same names as here.
WORKER_MESSAGES = {
    "worker-requested": "requested",
    "worker-running": "running",
    "worker-removed": "stopping",
    "worker-stopped": "stopped",
}

Fields = dict[str, Any]


def needed_time(value: object, name: str, context: Context) -> datetime:
    if (time := context.time(value)) is None:
        raise ValueError(f"it has no time in {name}")
    return time


def task_changes(status: Status, definition: Definition | None, context: Context) -> list[Fields]:
    if status.state not in STATES:
        raise ValueError(f"unknown task state {status.state!r}")
    described = _described(status.task_id, status, definition, context)
    changes = []
    for run in status.runs:
        attrs = described["attrs"] | {"reason_created": run.reason_created}
        for index, change in enumerate(_run_changes(run, context)):
            change["attrs"] = attrs | change.get("attrs", {})
            changes.append(described | {"attempt": run.run_id + 1} | ({"needs": None} if index else {}) | change)
    if definition:
        blocked = definition_change(status.task_id, definition, context)
        # The client states `created`, by its own clock.
        changes.insert(0, blocked | {"time": min(change["time"] for change in [blocked, *changes])})
    return changes


def definition_change(task_id: str, definition: Definition, context: Context) -> Fields:
    time = needed_time(definition.created, "created", context)
    return _described(task_id, definition, definition, context) | {"time": time, "state": STATES["unscheduled"][0]}


def _described(task_id: str, task: Status | Definition, definition: Definition | None, context: Context) -> Fields:
    fields: Fields = {
        "id": task_id,
        "pool": task.pool,
        "group_id": task.task_group_id,
        "deadline": context.time(task.deadline),
        "attrs": {"scheduler_id": task.scheduler_id, "priority": task.priority},
    }
    if definition:
        # A task lists itself to be held until someone schedules it.
        needs = [need for need in definition.dependencies or () if need != task_id]
        fields |= {"name": definition.metadata.name, "needs": needs or None}
        fields["attrs"] |= {"priority": task.priority or definition.priority}
        fields["attrs"] |= {"task_kind": (definition.tags or {}).get("kind")}
    return fields


def _run_changes(run: Run, context: Context) -> list[Fields]:
    if run.state not in STATES or run.state == "unscheduled":
        raise ValueError(f"unknown run state {run.state!r}")
    state, outcome = STATES[run.state]
    changes: list[Fields] = []
    # To end a task that was never scheduled, the queue makes up a run, which was never pending.
    if not (run.reason_created == "exception" and run.state == "exception" and not run.started):
        changes.append({"time": needed_time(run.scheduled, "scheduled", context), "state": "queued"})
    if run.started or run.state in ("running", "completed", "failed"):
        worker = {"host": run.worker_id, "attrs": {"worker_group": run.worker_group}}
        changes.append({"time": needed_time(run.started, "started", context), "state": "running", **worker})
    if outcome:
        if run.state == "exception":
            state, outcome = EXCEPTIONS.get(run.reason_resolved or "", (state, outcome))
        if run.reason_resolved == "claim-expired":
            context.remark("its claim expired, so its time running includes some with no worker", counting="run")
        reason = None if run.reason_resolved == run.state else run.reason_resolved
        time = needed_time(run.resolved, "resolved", context)
        changes.append({"time": time, "state": state, "outcome": outcome, "reason": reason})
    return changes


def logged_change(kind: str, line: Logged, time: datetime) -> Fields:
    state, outcome = TASK_LOGS[kind]
    if line.run_id is None and state != "blocked":
        raise ValueError(f"{kind} has no runId")
    return {
        "id": line.task_id,
        "attempt": 1 if state == "blocked" else (line.run_id or 0) + 1,
        "time": time,
        "state": state,
        "outcome": outcome,
        "reason": "exception" if kind == "task-exception" else None,
        # A line is written just after the fact. Beside a status, a late `queued` would read as a return to the queue;
        # marked so, it gives way.
        "approximate": state in ("blocked", "queued"),
        "pool": line.task_queue_id,
        "host": line.worker_id,
        "attrs": {"worker_group": line.worker_group},
    }


def worker_change(worker: Worker, state: str, time: datetime) -> Fields:
    """Its id is the `host` of the runs that it claims."""
    return {
        "kind": "worker",
        "id": worker.worker_id,
        "time": time,
        "state": state,
        "pool": worker.worker_pool_id,
        "slots": worker.capacity,
        "reason": worker.reason,
        "attrs": {
            "provider": worker.provider_id,
            "worker_group": worker.worker_group,
            "launch_config": worker.launch_config_id,
        },
    }


def listed_worker_changes(worker: Worker, context: Context) -> list[Fields]:
    """A list has a worker's creation and its latest change, and nothing in between."""
    if worker.state is None or worker.state not in WORKER_MESSAGES.values():
        raise ValueError(f"unknown worker state {worker.state!r}")
    changes = []
    # For a worker on its way out, `requested` would turn its whole life into booting.
    if worker.state in ("requested", "running"):
        changes.append(worker_change(worker, "requested", needed_time(worker.created, "created", context)))
    if worker.state != "requested":
        changes.append(worker_change(worker, worker.state, needed_time(worker.last_modified, "lastModified", context)))
    return changes


def error_note(error: Error, time: datetime) -> Fields:
    attrs = {
        "error_id": error.error_id,
        "error_kind": error.kind,
        "provider": error.provider_id,
        "worker_group": error.worker_group,
    }
    return pool_note(error.worker_pool_id, "error", time, reason=error.title, attrs=attrs)


def pool_note(pool: str, note: str, time: datetime, **fields: Any) -> Fields:
    return {"kind": "pool", "id": pool, "note": note, "time": time, **fields}


def from_deployment(fields: Fields, root_url: str) -> Fields:
    """With what the deployment's URL adds, where it is known."""
    fields = fields | {"source": "taskcluster"}
    if root_url:
        fields["attrs"] = fields.get("attrs", {}) | {"cluster": cluster_of(root_url)}
        if "kind" not in fields:
            fields["url"] = f"{root_url}/tasks/{fields['id']}"
    return fields


def cluster_of(root_url: str) -> str:
    return root_url.partition("://")[2]
