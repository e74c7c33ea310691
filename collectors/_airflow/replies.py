"""Joining Airflow's replies: a try takes its run's start, its task's dependencies and its entries of the event log."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

from .. import Context, Items, Record
from . import tries
from .shapes import LogEntry, Pool, Run, Task, Try, job_id

LISTS = ("task_instances", "dag_runs", "tasks", "pools", "event_logs")
# Airflow's default owner, who is nobody.
_NO_OWNER = "airflow"


class Replies:
    """One import or poll: `see` all the records, and then take the `events`.

    `mapped` has the highest index of each mapped task, by run. A watcher keeps it from poll to poll.
    """

    def __init__(self, context: Context, mapped: dict[str, dict[str, int]] | None = None, server: str = "") -> None:
        self._context, self._mapped, self._server = context, {} if mapped is None else mapped, server
        self.tries: list[Try] = []
        self.runs: dict[str, list[Run]] = defaultdict(list)
        self.pools: dict[str, Pool] = {}
        self._numbers: dict[str, set[int]] = defaultdict(set)
        self._log: dict[tuple[str, int | None], list[LogEntry]] = defaultdict(list)
        self._task_lists: list[tuple[str | None, dict[str, Task]]] = []

    def see(self, records: Iterable[Record[Any]], dag_id: str | None = None) -> None:
        """A list of tasks does not name its DAG. Without `dag_id`, that is told by the tasks that it holds."""
        tasks: dict[str, Task] = {}

        def take(value: Any) -> None:
            match value:
                case {"task_instance": dict(row)}:
                    take(row)
                case {"event_log_id": _}:
                    entry = LogEntry.read(value, self._context)
                    if entry.event in ("running", *tries.SUSPENSIONS):
                        self._log[entry.job_id, entry.try_number].append(entry)
                case {"downstream_task_ids": _}:
                    task = Task.read(value, self._context)
                    tasks[task.task_id] = task
                case {"task_id": _}:
                    self._see_try(Try.read(value, self._context))
                case {"dag_run_id": _}:
                    run = Run.read(value, self._context)
                    self.runs[run.group_id].append(run)
                case {"occupied_slots": _}:
                    pool = Pool.read(value, self._context)
                    self.pools[pool.name] = pool
                case {"tasks": _}:
                    self._task_lists.append((dag_id, tasks.copy()))
                    tasks.clear()
                case _ if not isinstance(value, dict) or value.keys().isdisjoint(LISTS):
                    raise ValueError("not a task instance, a run, a task, a pool or an entry of the event log")

        self._context.take(records, take)

    def _see_try(self, row: Try) -> None:
        if row.state not in tries.STATES and row.state not in tries.OUTCOMES:
            raise ValueError(f"unknown state {row.state!r:.40}")
        if row.queued_when and not row.scheduled_when:
            self._context.warn(
                "no scheduled_when, as in Airflow 2, so its wait for the pool is unknown", counting="task"
            )
        self.tries.append(row)
        if row.state:
            self._numbers[row.job_id].add(row.try_number)
        if row.map_index > 0:
            highest = self._mapped.setdefault(row.group_id, {})
            highest[row.task_id] = max(row.map_index, highest.get(row.task_id, 0))

    def lacking_tries(self) -> list[Try]:
        """A snapshot of each task instance that has had more tries than were seen."""
        lacking = (row for row in self.tries if len(self._numbers[row.job_id] - {0}) < row.try_number)
        return list({row.job_id: row for row in lacking}.values())

    def events(self) -> Items:
        dags = self._tasks_by_dag()
        for row in self.tries:
            runs, attempt = self.runs.get(row.group_id, ()), max(row.try_number, 1)
            log = sorted(self._log.get((row.job_id, row.try_number), ()), key=lambda entry: entry.when)
            changes = list(tries.changes(row, log, min((r.queued_at for r in runs if r.queued_at), default=None)))
            is_retried = row.state == "failed" and attempt <= row.max_tries and attempt + 1 in self._numbers[row.job_id]
            if row.end_date and (is_retried or row.state == "up_for_retry"):
                changes.append(
                    {"time": row.end_date, "state": "blocked", "step": "retry_delay", "attempt": attempt + 1}
                )
            fields = self._describe(row, dags.get(row.dag_id, {}), runs[0].triggering_user_name if runs else None)
            yield from (self._context.event(**fields | {"attempt": attempt} | change) for change in changes)

    def _tasks_by_dag(self) -> dict[str, dict[str, Task]]:
        used, dags = defaultdict(set), {}
        for row in self.tries:
            used[row.dag_id].add(row.task_id)
        for dag_id, task_ids in used.items():
            fitting = [
                tasks for of, tasks in self._task_lists if of == dag_id or (of is None and task_ids <= tasks.keys())
            ]
            if fitting and all(tasks == fitting[0] for tasks in fitting):
                dags[dag_id] = fitting[0]
            else:
                self._context.remark(
                    "no list of tasks is clearly its own, so no dependencies are known", counting="DAG"
                )
        return dags

    def _describe(self, row: Try, tasks: dict[str, Task], triggered_by: str | None) -> dict[str, Any]:
        task, highest = tasks.get(row.task_id, Task(task_id=row.task_id)), self._mapped.get(row.group_id, {})
        upstream = sorted(name for name, other in tasks.items() if row.task_id in (other.downstream_task_ids or ()))
        needs = [job_id(row.group_id, name, index) for name in upstream for index in range(highest.get(name, 0) + 1)]
        limit = task.execution_timeout
        return {
            "id": row.job_id,
            "name": f"{row.dag_id}.{row.task_id}",
            "pool": row.pool,
            "slots": row.pool_slots,
            "group_id": row.group_id,
            "needs": needs or None,
            "source": "airflow",
            "attrs": {
                "cluster": self._server,
                "workflow": row.dag_id,
                "user": triggered_by if task.owner in (None, _NO_OWNER) else task.owner,
                "priority": row.priority_weight,
                "time_limit_s": limit and limit.days * 86400 + limit.seconds,
                "queue": row.queue,
                "operator": row.operator_name,
            },
        }
