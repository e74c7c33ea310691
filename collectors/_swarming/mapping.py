"""From a task's result, or a bot's event, to changes of state."""

from __future__ import annotations

from datetime import UTC, datetime
from typing import Annotated, Any

from pydantic import ConfigDict, StringConstraints
from pydantic.alias_generators import to_camel

from .. import TIME_UNKNOWN, Context, Shape

OPEN = ("PENDING", "RUNNING")
# Any other state of a task: the end that it is, and the outcome.
ENDS = {
    "COMPLETED": ("completed", "success"),
    "TIMED_OUT": ("killed", "timeout"),
    "EXPIRED": ("killed", "timeout"),
    "KILLED": ("killed", "cancellation"),
    "CANCELED": ("killed", "cancellation"),
    "BOT_DIED": ("completed", "error"),
    "CLIENT_ERROR": ("completed", "error"),
    "NO_RESOURCE": ("completed", "error"),
}
# A bot's event, and its state. One that went missing may come back without connecting, so any work shows it running.
BOT_STATES = {
    **dict.fromkeys(("bot_connected", "bot_idle", "bot_polling", "request_sleep", "request_task"), "running"),
    **dict.fromkeys(("bot_shutdown", "bot_rebooting", "bot_missing", "bot_deleted"), "stopped"),
}
END_UNKNOWN = {"state": "completed", "source": "swarming", **TIME_UNKNOWN}

Change = dict[str, Any]


class _Shape(Shape):
    """Version 1 writes `task_id`, and version 2 `taskId`."""

    model_config = ConfigDict(alias_generator=to_camel, validate_by_name=True)


class _Dimension(_Shape):
    key: str
    value: tuple[str, ...] = ()


def _values(dimensions: tuple[_Dimension, ...], key: str) -> list[str]:
    return sorted(value for each in dimensions if each.key == key for value in each.value)


class Task(_Shape):
    task_id: Annotated[str, StringConstraints(strip_whitespace=True, to_lower=True, min_length=2)]
    state: Annotated[str, StringConstraints(strip_whitespace=True, to_upper=True)]
    created_ts: str
    started_ts: str | None = None
    completed_ts: str | None = None
    abandoned_ts: str | None = None
    run_id: str | None = None
    deduped_from: str | None = None
    failure: bool = False
    internal_failure: bool = False
    name: str | None = None
    user: str | None = None
    bot_id: str | None = None
    tags: tuple[str, ...] = ()
    bot_dimensions: tuple[_Dimension, ...] = ()

    @property
    def id(self) -> str:
        """A task's id ends in 0. A bot's list has those of its runs instead, which end in their number."""
        return f"{self.task_id[:-1]}0"

    @property
    def attempt(self) -> int:
        return 2 if (self.run_id or self.task_id).endswith("2") and not self.deduped_from else 1


class Bot(_Shape):
    bot_id: str = ""
    dimensions: tuple[_Dimension, ...] = ()
    is_dead: bool = False
    quarantined: bool = False
    maintenance_msg: str | None = None

    @property
    def pools(self) -> list[str]:
        return _values(self.dimensions, "pool")

    @property
    def out_of_service(self) -> str | None:
        """Why it takes no tasks."""
        reasons = {"missing": self.is_dead, "quarantined": self.quarantined, "in maintenance": self.maintenance_msg}
        return next((reason for reason, holds in reasons.items() if holds), None)


class BotEvent(Bot):
    event_type: str
    ts: str


def task_changes(task: Task, context: Context) -> list[Change]:
    """Raises ValueError."""
    if task.state not in (*OPEN, *ENDS):
        raise ValueError(f"unknown state {task.state!r}")
    about, created = _description(task), _needed_time(task.created_ts, context)
    if task.deduped_from:
        context.remark("deduplicated, so it never ran; counted as skipped", counting="task")
        return [about | {"time": created, "state": "completed", "outcome": "skip", "reason": "deduplicated"}]
    started, completed, abandoned = (
        context.cell(name, context.time, getattr(task, name), tz=UTC)
        for name in ("started_ts", "completed_ts", "abandoned_ts")
    )
    changes = [{"time": created, "state": "queued", "attempt": 1}]
    if task.state == "NO_RESOURCE":
        said = "refused at once for want of a bot, which counts as a wait of 0 s"
        context.warn(f"{said}; `report latency --started` leaves such out", counting="task")
    if started and task.state != "PENDING":
        if task.attempt > 1:  # old servers retried a task whose bot had died, and the record does not say when
            changes.append({"time": started, "attempt": 1, **END_UNKNOWN})
        changes.append({"time": started, "state": "running", "host": task.bot_id})
    elif task.state in ("RUNNING", "COMPLETED"):
        raise ValueError("the task has run, but has no time of its start")
    if abandoned and started and task.state in ("RUNNING", "KILLED"):
        changes.append({"time": abandoned, "state": "killing"})
    if task.state in ENDS:
        end = completed if task.state in ("COMPLETED", "TIMED_OUT", "KILLED") else abandoned or completed
        changes.append(_end(task) | {"time": end} if end else END_UNKNOWN | _end(task) | {"time": changes[-1]["time"]})
    return [about | change for change in changes]


def _end(task: Task) -> Change:
    state, outcome = ENDS[task.state]
    if task.state != "COMPLETED":
        return {"state": state, "outcome": outcome, "reason": task.state}
    return {"state": state, "outcome": "error" if task.internal_failure else "failure" if task.failure else outcome}


def _description(task: Task) -> Change:
    tags = {key: value for key, _, value in (tag.partition(":") for tag in task.tags)}
    builder, pools = tags.get("buildername") or tags.get("builder"), _values(task.bot_dimensions, "pool")
    build = builder and tags.get("buildnumber") and f"{builder}/{tags['buildnumber']}"
    commits = [tag.rpartition("/+/")[2] for tag in task.tags if tag.startswith("buildset:commit/gitiles/")]
    return {
        "id": task.id,
        "attempt": task.attempt,
        # A task's own name often holds its build's number, so that no two would be the same work.
        "name": tags.get("stepname") or tags.get("name") or task.name,
        "pool": tags.get("pool") or (pools[0] if len(pools) == 1 else None),
        "group_id": build or tags.get("buildbucket_build_id") or tags.get("parent_task_id"),
        "attrs": {
            "user": task.user or tags.get("user"),
            "account": tags.get("project") or tags.get("luci_project"),
            "priority": tags.get("priority"),
            "workflow": builder,
            "commit": min(commits, default=None),
            "os": tags.get("os"),
            "device_type": tags.get("device_type"),
        },
    }


def bot_changes(event: BotEvent, context: Context) -> list[Change]:
    """Raises ValueError."""
    if (state := BOT_STATES.get(event.event_type)) is None:
        return []
    if not (id := event.bot_id or min(_values(event.dimensions, "id"), default="")):
        raise ValueError("the event has no dimension `id`, which names its bot")
    context.shares_hosts(event.pools)
    reason = event.event_type if state == "stopped" else event.out_of_service
    return [bot_change(id, min(event.pools, default=None), reason, _needed_time(event.ts, context))]


def bot_change(id: str, pool: str | None, stopped_because: str | None, time: datetime) -> Change:
    state = "stopped" if stopped_because else "running"
    return {"kind": "worker", "id": id, "pool": pool, "state": state, "reason": stopped_because, "time": time}


def _needed_time(text: str, context: Context) -> datetime:
    """Version 1 gives UTC with no offset."""
    if (time := context.time(text, tz=UTC)) is None:
        raise ValueError(f"{text!r} is not a time")
    return time
