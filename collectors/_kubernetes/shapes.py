"""The parts of Kubernetes's objects that are used. Times become Unix seconds, which a watcher's state can hold."""

from __future__ import annotations

from fractions import Fraction
from typing import Annotated, Any

from pydantic import AliasChoices, AwareDatetime, ConfigDict, Field, PlainValidator, TypeAdapter
from pydantic.alias_generators import to_camel

from .. import Shape
from .slots import quantity

_read_time = TypeAdapter(AwareDatetime).validate_python
Time = Annotated[float, PlainValidator(lambda text: _read_time(text).timestamp())]
Amounts = dict[str, Annotated[Fraction, PlainValidator(lambda text: quantity(str(text)))]]


class _Part(Shape):
    model_config = ConfigDict(alias_generator=to_camel)


class Reference(_Part):
    kind: str = ""
    name: str = ""
    uid: str = ""


class Metadata(_Part):
    name: str
    uid: str
    creation_timestamp: Time
    namespace: str | None = None
    generation: int | None = None
    labels: dict[str, str] = Field(default={})
    owner_references: list[Reference] = Field(default=[])
    deletion_timestamp: Time | None = None
    deletion_grace_period_seconds: int | None = None


class Condition(_Part):
    type: str
    status: str
    reason: str | None = None
    message: str | None = None
    last_transition_time: Time | None = None


class _Status(_Part):
    conditions: list[Condition] | None = None

    def find(self, type: str, status: str | None = "True") -> Condition | None:
        found = (each for each in self.conditions or () if each.type == type and status in (None, each.status))
        return next(found, None)

    def since(self, type: str, status: str = "True") -> float | None:
        return condition.last_transition_time if (condition := self.find(type, status)) else None


class _Resources(_Part):
    requests: Amounts = Field(default={})


class Container(_Part):
    resources: _Resources = _Resources()
    restart_policy: str | None = None


class _Run(_Part):
    started_at: Time | None = None
    finished_at: Time | None = None
    exit_code: int | None = None
    reason: str | None = None


class _ContainerState(_Part):
    running: _Run | None = None
    terminated: _Run | None = None


class ContainerStatus(_Part):
    restart_count: int = 0
    state: _ContainerState = _ContainerState()
    last_state: _ContainerState = _ContainerState()

    @property
    def starts(self) -> list[float]:
        runs = self.last_state.terminated, self.state.running, self.state.terminated
        return sorted({run.started_at for run in runs if run and run.started_at})


class PodSpec(_Part):
    containers: list[Container] = Field(default=[])
    init_containers: list[Container] = Field(default=[])
    resources: _Resources = _Resources()
    overhead: Amounts = Field(default={})
    node_name: str | None = None
    node_selector: dict[str, str] = Field(default={})
    scheduling_gates: list[Any] | None = None
    active_deadline_seconds: int | None = None
    priority: int | None = None


class PodStatus(_Status):
    phase: str = "Pending"
    reason: str | None = None
    container_statuses: list[ContainerStatus] = Field(default=[])
    init_container_statuses: list[ContainerStatus] = Field(default=[])

    @property
    def ended_runs(self) -> list[_Run]:
        containers = self.init_container_statuses + self.container_statuses
        return [each.state.terminated for each in containers if each.state.terminated]


class Pod(_Part):
    metadata: Metadata
    spec: PodSpec
    status: PodStatus = PodStatus()


class _JobStatus(_Status):
    active: int = 0


class Job(_Part):
    metadata: Metadata
    status: _JobStatus = _JobStatus()


class _NodeSpec(_Part):
    unschedulable: bool = False
    taints: list[dict[str, Any]] = Field(default=[])


class _NodeStatus(_Status):
    allocatable: Amounts = Field(default={})


class Node(_Part):
    metadata: Metadata
    spec: _NodeSpec = _NodeSpec()
    status: _NodeStatus = _NodeStatus()


class Notice(_Part):
    """What Kubernetes calls an Event."""

    about: Reference = Field(validation_alias=AliasChoices("involvedObject", "regarding"))
    reason: str = ""
    event_time: Time | None = None
    first_timestamp: Time | None = None
