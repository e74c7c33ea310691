"""The parts of Airflow's replies that are used."""

from __future__ import annotations

from pydantic import AwareDatetime, Field

from .. import Shape


def job_id(group_id: str, task_id: str, map_index: int) -> str:
    """A mapped task has the index -1 until it is expanded, and that instance becomes index 0. So they share an id."""
    return f"{group_id}/{task_id}" + f"[{map_index}]" * (map_index > 0)


class _OfRun(Shape):
    dag_id: str
    dag_run_id: str

    @property
    def group_id(self) -> str:
        return f"{self.dag_id}/{self.dag_run_id}"


class Run(_OfRun):
    state: str | None = None
    queued_at: AwareDatetime | None = None
    triggering_user_name: str | None = None


class Try(_OfRun):
    """A task instance, which is its latest try, or an entry of its list of tries."""

    task_id: str
    try_number: int = Field(ge=0)
    state: str | None
    map_index: int = -1
    max_tries: int = 0
    scheduled_when: AwareDatetime | None = None
    queued_when: AwareDatetime | None = None
    start_date: AwareDatetime | None = None
    end_date: AwareDatetime | None = None
    hostname: str | None = None
    pool: str | None = None
    pool_slots: int = 1
    queue: str | None = None
    priority_weight: int | None = None
    operator_name: str | None = None

    @property
    def job_id(self) -> str:
        return job_id(self.group_id, self.task_id, self.map_index)


class LogEntry(Shape):
    when: AwareDatetime
    event: str
    dag_id: str | None = None
    run_id: str | None = None
    task_id: str | None = None
    map_index: int | None = None
    try_number: int | None = None

    @property
    def job_id(self) -> str:
        return job_id(f"{self.dag_id}/{self.run_id}", self.task_id or "", self.map_index or 0)


class _Length(Shape):
    days: int = 0
    seconds: int = 0


class Task(Shape):
    task_id: str
    downstream_task_ids: list[str] | None = None
    owner: str | None = None
    execution_timeout: _Length | None = None


class Pool(Shape):
    name: str
    slots: int
    scheduled_slots: int | None = None
