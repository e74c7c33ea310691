"""The parts of Taskcluster's records that are used. Other fields are ignored."""

from __future__ import annotations

from typing import Annotated, Any

from pydantic import ConfigDict, Field, StringConstraints
from pydantic.alias_generators import to_camel

from .. import Shape

Name = Annotated[str, Field(min_length=1)]
Word = Annotated[str, StringConstraints(strip_whitespace=True, to_lower=True)]
Seconds = Annotated[float, Field(ge=0, le=10**9)]


class _Camel(Shape):
    model_config = ConfigDict(alias_generator=to_camel)


class _Task(_Camel):
    task_queue_id: str | None = None
    provisioner_id: str | None = None
    worker_type: str | None = None
    task_group_id: str | None = None
    scheduler_id: str | None = None
    deadline: str | None = None
    priority: str | None = None

    @property
    def pool(self) -> str | None:
        """The same as its workers' workerPoolId. Old records have only the two halves."""
        halves = self.provisioner_id and self.worker_type and f"{self.provisioner_id}/{self.worker_type}"
        return self.task_queue_id or halves


class Run(_Camel):
    run_id: Annotated[int, Field(ge=0)]
    state: Word = ""
    reason_created: Word | None = None
    reason_resolved: Word | None = None
    scheduled: str | None = None
    started: str | None = None
    resolved: str | None = None
    worker_group: str | None = None
    worker_id: str | None = None


class Status(_Task):
    task_id: Name
    state: Word = ""
    runs: list[Run]


class Metadata(_Camel):
    name: str | None = None
    owner: str | None = None


class Tagged(_Camel):
    tags: dict[str, Any] | None = None


class Definition(_Task, Tagged):
    created: str
    dependencies: list[str] | None = None
    routes: list[str] | None = None
    metadata: Metadata = Metadata()
    payload: dict[str, Any] | None = None


class Worker(_Camel):
    """A row of a list, a Pulse message or the fields of a log line."""

    worker_pool_id: Name
    worker_id: Name
    worker_group: str | None = None
    provider_id: str | None = None
    launch_config_id: str | None = None
    capacity: int | None = None
    state: Word | None = None
    created: str | None = None
    last_modified: str | None = None
    last_checked: str | None = None
    reason: str | None = None
    worker_age: Seconds | None = None
    registration_duration: Seconds | None = None
    running_duration: Seconds | None = None

    @property
    def is_static(self) -> bool:
        """Records name the provider and not its type. Static ones are usually named so."""
        return "static" in (self.provider_id or "").lower()


class Error(_Camel):
    worker_pool_id: Name
    title: str
    error_id: str | None = None
    kind: str | None = None
    reported: str | None = None
    provider_id: str | None = None
    worker_group: str | None = None


class Pool(_Camel):
    worker_pool_id: Name
    last_modified: str
    config: dict[str, Any]
    provider_id: str | None = None

    @property
    def max_capacity(self) -> int | None:
        """Deleting a pool hands it to the null provider, which starts no worker, and leaves its settings."""
        if not isinstance(capacity := self.config.get("maxCapacity"), int):
            return None
        return 0 if self.provider_id == "null-provider" else capacity


class Logged(_Camel):
    """The fields of one of the queue's log lines."""

    task_id: Name
    run_id: Annotated[int, Field(ge=0)] | None = None
    task_queue_id: str | None = None
    worker_group: str | None = None
    worker_id: str | None = None
