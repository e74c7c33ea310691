"""`watch airflow`: one poll takes all that has changed since the last one."""

from __future__ import annotations

from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from typing import Any
from urllib.parse import urlsplit

from lifecycle.events import Event

from .. import ENDS, TIME_UNKNOWN, Context, Items, Record, Reject, RequestFailed, rfc3339
from . import tries
from .api import Api
from .replies import Replies

# A change is committed a little after its updated_at, and our clock is not Airflow's.
_OVERLAP = timedelta(minutes=2)
_RUNS = ("dags", "~", "dagRuns")
_INSTANCES = (*_RUNS, "~", "taskInstances")


def poll(context: Context, state: dict[str, Any]) -> Items:
    """The state has the period that was read, `since` to `polled`, the `pools` as last seen, and by unfinished run its
    `open` attempts and its `mapped` tasks.
    """
    context.cluster(server := urlsplit(context.options["url"]).netloc)
    now, replies = datetime.now(UTC), Replies(context, state.setdefault("mapped", {}), server)
    since = context.options["since"] or now
    has_past = "since" in state and datetime.fromisoformat(state["since"]) <= since
    start = datetime.fromisoformat(state["polled"]) if has_past else since
    with Api(context) as api:
        api.log_in()
        _read(api, replies, context, rfc3339(start - _OVERLAP), with_unfinished=not has_past)
    events = list(replies.events())
    yield from events
    yield from _pool_notes(replies, context, state.setdefault("pools", {}), now)
    yield from _end_abandoned(replies, events, context, state, start)
    # Old runs may have been cleaned away, so the past is covered only from the oldest that is left.
    oldest = min((event.time for event in events if isinstance(event, Event)), default=now)
    context.covers(start if has_past else min(max(start, oldest), now), now)
    state.update(since=state["since"] if has_past else since.isoformat(), polled=now.isoformat())


def _read(api: Api, replies: Replies, context: Context, since: str, *, with_unfinished: bool) -> None:
    replies.see(api.items("pools", "pools"))
    replies.see(api.items("dag_runs", *_RUNS, order_by="id", state=["queued", "running"]))
    replies.see(api.items("dag_runs", *_RUNS, order_by="id", updated_at_gte=since))
    replies.see(api.items("task_instances", *_INSTANCES, order_by="id", cursor="", updated_at_gte=since))
    if with_unfinished:
        states = [state for state in (*tries.STATES, "up_for_retry") if state]
        replies.see(api.items("task_instances", *_INSTANCES, order_by="id", cursor="", state=states))
    for row in replies.lacking_tries():
        path = "dags", row.dag_id, "dagRuns", row.dag_run_id, "taskInstances", row.task_id, "tries"
        replies.see(_unless_gone(api.items("task_instances", *path, map_index=row.map_index)))
    for dag_id in sorted({row.dag_id for row in replies.tries}):
        replies.see(_unless_gone(api.items("tasks", "dags", dag_id, "tasks")), dag_id)
    try:
        events = ["running", *tries.SUSPENSIONS]
        replies.see(api.items("event_logs", "eventLogs", order_by="event_log_id", after=since, included_events=events))
    except RequestFailed as error:
        if error.status != 403:
            raise
        context.warn("This user may not read the event log, so sensors and deferred tasks may lack their earlier runs.")


def _unless_gone(records: Iterator[Record[Any]]) -> Iterator[Record[Any]]:
    try:
        yield from records
    except RequestFailed as error:
        if error.status != 404:
            raise


def _pool_notes(replies: Replies, context: Context, memory: dict[str, Any], now: datetime) -> Items:
    for row in replies.tries:
        if row.pool_slots != 1:  # then Airflow's count of slots is not one of tasks
            memory.setdefault(row.pool or "", {})["has_wide_tasks"] = True
    for pool in replies.pools.values():
        seen = memory.setdefault(pool.name, {})
        pending = None if seen.get("has_wide_tasks") else pool.scheduled_slots
        if pool.slots < 0 and "max_slots" in seen:
            context.warn(f"The pool {pool.name} now has no limit, but its last size stays on record.")
        for note, value in (("max_slots", pool.slots), ("reported_pending", pending)):
            if value is not None and value >= 0 and seen.get(note) != value:
                seen[note] = value
                yield context.event(kind="pool", id=pool.name, note=note, value=value, time=now, source="airflow")


def _end_abandoned(
    replies: Replies, events: list[Event | Reject], context: Context, state: dict[str, Any], last_poll: datetime
) -> Items:
    """The attempts that were open at the last poll, and whose run has since ended or been deleted without them."""
    before = state.get("open", {})
    after = {group_id: dict(attempts) for group_id, attempts in before.items()}
    heard = [event for event in events if isinstance(event, Event)]
    for event in sorted(heard, key=lambda event: (event.attempt, event.time, event.state in ENDS)):
        attempts = after.setdefault(event.group_id, {})
        attempts[event.id] = max(event.attempt, attempts.get(event.id, 0))
        if event.state in ENDS and event.attempt == attempts[event.id]:
            del attempts[event.id]
    going = {key for key, runs in replies.runs.items() if any(run.state in ("queued", "running") for run in runs)}
    for group_id in (before.keys() - going) - {event.group_id for event in heard}:
        for id, attempt in after.pop(group_id).items():
            end = {"state": "completed", "reason": "its run is over", "source": "airflow", **TIME_UNKNOWN}
            yield context.event(id=id, attempt=attempt, time=last_poll, **end)
    state["open"] = {group_id: attempts for group_id, attempts in after.items() if attempts}
    state["mapped"] = {group_id: tasks for group_id, tasks in state["mapped"].items() if group_id in going}
