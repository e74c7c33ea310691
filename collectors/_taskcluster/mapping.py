"""From Taskcluster's records to the fields of events. Each function raises ValueError for a record that gives none."""

from __future__ import annotations

import re
from datetime import datetime, timedelta
from functools import partial
from typing import Any

from .. import MAX_SKEW, TIME_UNKNOWN, Context
from .shapes import Definition, Error, Logged, Run, Status, Tagged, Worker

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

# The route by which Mozilla's tasks name their branch and commit.
_PUSH = re.compile(r"tc-treeherder\.v2\.(.+)\.([0-9a-f]{40})(\.|$)")
# Elsewhere only the task's environment does: GITHUB_HEAD_SHA, or Taskgraph's NAME_HEAD_REV for each repository.
_COMMIT_VARIABLE = re.compile(r"\w+_HEAD_(REV|SHA)")
_BRANCH_VARIABLE = re.compile(r"\w+_HEAD_(REF|BRANCH)")

Fields = dict[str, Any]


def needed_time(value: object, name: str, context: Context) -> datetime:
    if (time := context.time(value)) is None:
        raise ValueError(f"it has no time in {name}")
    return time


def task_changes(value: Any, context: Context) -> list[Fields]:
    """Of a status, or of an object that holds one as `status` and perhaps the definition as `task`."""
    status = Status.read(value.get("status", value) if isinstance(value, dict) else value, context)
    # In a Pulse message, `task` holds only tags.
    task = value.get("task")
    definition = Definition.read(task, context) if isinstance(task, dict) and "created" in task else None
    if status.state not in STATES:
        if not status.runs:
            raise ValueError(f"unknown task state {status.state!r}")
        context.warn(f"the task state {status.state!r:.40} is unknown; its runs were read", counting="task")
    described = _described(status.task_id, status, definition, context)
    if isinstance(task, dict) and not definition:
        described["attrs"] |= _tagged(Tagged.read(task, context))
    changes = []
    for run in sorted(status.runs, key=lambda run: run.run_id):
        attrs = described["attrs"] | {"reason_created": run.reason_created}
        for index, change in enumerate(_run_changes(run, context)):
            change["attrs"] = attrs | change.get("attrs", {})
            changes.append(described | {"attempt": run.run_id + 1} | ({"needs": None} if index else {}) | change)
    # With no time of scheduling, the time queued would count as blocked.
    if definition and not (changes and changes[0]["state"] == "running"):
        read = partial(definition_change, status.task_id, definition, context)
        if blocked := context.cell("created", read) if changes else read():
            # The client states `created`, by its own clock.
            changes.insert(0, blocked | {"time": min(change["time"] for change in [blocked, *changes])})
    state, outcome = STATES.get(status.state, (None, None))
    if outcome and not (changes and "outcome" in changes[-1]):
        if not changes:
            raise ValueError(f"the task is {status.state}, but has no run and so no time")
        context.warn("resolved, though no run says so; the time of its end is unknown", counting="task")
        changes.append(changes[-1] | {"state": state, "outcome": outcome, **TIME_UNKNOWN})
    return changes


def definition_change(task_id: str, definition: Definition, context: Context) -> Fields:
    time = needed_time(definition.created, "created", context)
    return _described(task_id, definition, definition, context) | {"time": time, "state": STATES["unscheduled"][0]}


def _described(task_id: str, task: Status | Definition, definition: Definition | None, context: Context) -> Fields:
    fields: Fields = {
        "id": task_id,
        "pool": task.pool,
        "group_id": task.task_group_id,
        "deadline": context.cell("deadline", context.time, task.deadline),
        "attrs": {"scheduler_id": task.scheduler_id, "priority": task.priority},
    }
    if definition:
        # A task lists itself to be held until someone schedules it.
        needs = [need for need in definition.dependencies or () if need != task_id]
        fields |= {"name": definition.metadata.name, "needs": needs or None}
        payload = definition.payload or {}
        limit_s, env = payload.get("maxRunTime"), payload.get("env")
        push = next(filter(None, map(_PUSH.match, definition.routes or ())), None)
        fields["attrs"] |= _tagged(definition, definition.metadata.owner) | {
            "branch": push[1] if push else _only_value(env, _BRANCH_VARIABLE).removeprefix("refs/heads/"),
            "commit": push[2] if push else _only_value(env, _COMMIT_VARIABLE),
            "priority": task.priority or definition.priority,
            "time_limit_s": limit_s if isinstance(limit_s, int) else None,
        }
    return fields


def _tagged(task: Tagged, owner: str | None = None) -> Fields:
    tags = task.tags or {}
    return {"task_kind": tags.get("kind"), "user": tags.get("createdForUser") or owner}


def _only_value(env: object, name: re.Pattern[str]) -> str:
    """Empty where the variables disagree, as for a task that builds several repositories."""
    pairs = env.items() if isinstance(env, dict) else ()
    values = {value for key, value in pairs if name.fullmatch(key) and isinstance(value, str) and value}
    return values.pop() if len(values) == 1 else ""


def _run_changes(run: Run, context: Context) -> list[Fields]:
    if run.state in STATES and run.state != "unscheduled":
        state, outcome = STATES[run.state]
    else:
        context.warn(
            f"the run state {run.state!r:.40} is unknown; its times were read, with no outcome", counting="run"
        )
        state, outcome = "completed", None
    changes: list[Fields] = []

    def time(name: str, text: str | None) -> datetime | None:
        return context.cell(name, needed_time, text, name, context)

    # To end a task that was never scheduled, the queue makes up a run, which was never pending.
    made_up = run.reason_created == "exception" and run.state == "exception" and not run.started
    scheduled = None if made_up else time("scheduled", run.scheduled)
    ran = bool(run.started) or run.state in ("running", "completed", "failed")
    started = time("started", run.started) if ran else None
    if scheduled and started and started < scheduled - MAX_SKEW:
        context.warn("started before it was scheduled, so the time queued is unknown", counting="run")
    elif scheduled:
        changes.append({"time": scheduled, "state": "queued"})
    if started:
        worker = {"host": run.worker_id, "attrs": {"worker_group": run.worker_group}}
        changes.append({"time": started, "state": "running", **worker})
    if outcome or run.resolved:
        if state != "completed":
            context.warn(f"{run.state}, yet with a time of resolution; taken as ended, with no outcome", counting="run")
            state = "completed"
        if run.state == "exception":
            state, outcome = EXCEPTIONS.get(run.reason_resolved or "", (state, outcome))
        if run.reason_resolved == "claim-expired":
            context.remark("its claim expired, so its time running includes some with no worker", counting="run")
        end: Fields = {"state": state, "outcome": outcome}
        end["reason"] = None if run.reason_resolved == run.state else run.reason_resolved
        resolved = time("resolved", run.resolved)
        if resolved and changes and resolved < changes[-1]["time"] - MAX_SKEW:
            context.warn("resolved before it began, so the time of its end is unknown", counting="run")
            resolved = None
        if resolved and (started or not ran):
            changes.append(end | {"time": resolved})
        elif resolved or changes:
            changes.append(end | {"time": resolved or changes[-1]["time"], **TIME_UNKNOWN})
    if not changes:
        raise ValueError(f"run {run.run_id} has no time that can be read")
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


def message_changes(kind: str, worker: Worker, time: datetime) -> list[Fields]:
    """The static provider stops a worker as it removes it, and tells only of the removal."""
    states = [WORKER_MESSAGES[kind], *["stopped"] * (kind == "worker-removed" and worker.is_static)]
    earlier = [
        worker_change(worker, state, time - timedelta(seconds=ago_s)) | {"approximate": True, "reason": None}
        for state, ago_s in _earlier_life(worker).items()
        if ago_s is not None
    ]
    return earlier + [worker_change(worker, state, time) for state in states]


def _earlier_life(worker: Worker) -> dict[str, float | None]:
    """How many seconds ago the worker entered each state, as far as its log line says."""
    if worker.is_static:
        return {"running": worker.worker_age}
    if worker.running_duration is None:
        # With no time of registration, `requested` would turn its whole life into booting.
        return {"requested": worker.registration_duration}
    return {"requested": worker.worker_age, "running": worker.running_duration}


def listed_worker_changes(worker: Worker, context: Context, alive_at: datetime | None = None) -> list[Fields]:
    """A list has a worker's creation and its latest change, and nothing in between. A watcher saw it `alive_at`."""
    if worker.state is None or worker.state not in WORKER_MESSAGES.values():
        raise ValueError(f"unknown worker state {worker.state!r}")
    created = needed_time(worker.created, "created", context)
    if worker.state == "requested":
        return [worker_change(worker, "requested", created)]
    modified = needed_time(worker.last_modified, "lastModified", context)
    if worker.state == "running":
        boot = [] if worker.is_static else [worker_change(worker, "requested", created)]
        return [*boot, worker_change(worker, "running", created if worker.is_static else modified)]
    # For a worker on its way out, `requested` would turn its whole life into booting.
    change = worker_change(worker, worker.state, modified)
    # The static provider creates a worker running, and stops it without changing lastModified.
    stale = worker.is_static or (modified - created).total_seconds() < 1
    if worker.state == "stopped" and alive_at and modified < alive_at - MAX_SKEW * (not stale):
        change |= {"time": alive_at, "approximate": True}
    elif worker.state == "stopped" and stale and not alive_at:
        context.remark("stopped at a time that the list does not hold", counting="worker")
        checked = context.cell("lastChecked", context.time, worker.last_checked)
        change |= {"time": max(modified, checked or modified), **TIME_UNKNOWN}
        if worker.is_static:
            return [worker_change(worker, "running", created), change]
    return [change]


def listed_error(value: Any, context: Context) -> Fields:
    error = Error.read(value, context)
    return error_note(error, needed_time(error.reported or value.get("timestamp"), "reported", context))


def error_note(error: Error, time: datetime) -> Fields:
    attrs = {
        "error_id": error.error_id,
        "error_kind": error.kind,
        "provider": error.provider_id,
        "worker_group": error.worker_group,
    }
    return pool_note(error.worker_pool_id, "error", time, reason=error.title, attrs=attrs)


def pool_note(pool: str, note: str, time: datetime | str, **fields: Any) -> Fields:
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
