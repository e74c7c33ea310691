"""The Tracer: what a scheduler or a worker holds to report its state changes."""

from __future__ import annotations

import os
import uuid
from collections.abc import Mapping, Sequence
from typing import Any, Unpack

from lifecycle._base.errors import UsageError
from lifecycle._base.settings import load_settings

from . import capture
from .emitter import Emitter
from .handles import Description, Job, Loop, Pool, Resource, Worker
from .mending import plain
from .outlet import outlet_for, report_once

DEFAULT_SYSTEM = "default"


class Tracer(Emitter):
    """Reports the events of one system: a scheduler, a cluster, a lab.

    Emitting appends to a local log before it returns. It never waits for the network, and unless `strict` is set it
    never raises: a fault is logged once, to the logger `lifecycle`, and counted. A tracer and its handles are safe
    across threads and forks, and can be pickled. Arguments left out come from the `LIFECYCLE_*` variables.
    `source` names the reporting component. With `ship=False` this process leaves its log for another to send to Kafka.
    """

    def __init__(
        self,
        system: str | None = None,
        *,
        source: str | None = None,
        home: str | os.PathLike[str] | None = None,
        kafka: str | Sequence[str] | None = None,
        topic: str | None = None,
        kafka_options: str | Mapping[str, Any] | None = None,
        log_max_bytes: int | str | None = None,
        ship: bool = True,
        strict: bool = False,
    ) -> None:
        system = plain(system) if system is not None else os.environ.get("LIFECYCLE_SYSTEM") or DEFAULT_SYSTEM
        faults: list[UsageError] = []
        self._settings = settings = load_settings(
            faults, home=home, kafka=kafka, topic=topic, kafka_options=kafka_options, log_max_bytes=log_max_bytes
        )
        for fault in faults:
            if strict:
                raise ValueError(str(fault))
            report_once(str(fault), f"{fault}; events are kept in the local log")
        self._ship = ship and not faults
        # What a child process needs to write to the same log. The options stay here, since they may hold a password.
        given = {"home": home, "kafka": kafka, "topic": topic}
        variables = {
            f"LIFECYCLE_{name.upper()}": str(getattr(settings, name) or "")
            for name, value in given.items()
            if value is not None
        }
        super().__init__(system, plain(source), strict, outlet_for(settings, ship=self._ship), variables)
        self._inside = _enclosing_job(self.system)

    def job(self, id: str | int | None = None, *, attempt: int | None = None, **fields: Unpack[Description]) -> Job:
        """A handle; it emits nothing yet. Inside a job started with `env()`, id and attempt default to that job's."""
        inside = self._inside
        if inside is not None and (id is None or str(plain(id)) == inside[0]):
            return Job(self, inside[0], inside[1] if attempt is None else attempt, fields)
        return Job(self, id, 1 if attempt is None else attempt, fields)

    def worker(self, id: str | int, *, attempt: int = 1, **fields: Unpack[Description]) -> Worker:
        """A machine or a device that takes jobs. Its id is what those jobs give as their `host`."""
        return Worker(self, id, attempt, fields)

    def resource(self, id: str | int, *, attempt: int = 1, **fields: Unpack[Description]) -> Resource:
        """Something that a worker holds, such as a disk or an address. `parent` is that worker's id."""
        return Resource(self, id, attempt, fields)

    def pool(self, name: str, **fields: Any) -> Pool:
        """A queue, by the name that jobs and workers give as their `pool`."""
        return Pool(self, name, 1, fields)

    def loop(self, name: str, *, id: str | int | None = None, **fields: Any) -> Loop:
        """One pass of the control loop `name`, to be used in a `with` or `async with` statement."""
        return Loop(self, uuid.uuid4().hex if id is None else id, 1, {"name": name, **fields})

    def flush(self, timeout_s: float = 10.0) -> bool:
        """Wait until Kafka has what was emitted so far, and return whether it does. Without Kafka, True at once."""
        return capture.is_open() or self._outlet.flush(timeout_s)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in self.__dict__.items() if name != "_outlet"} | {"capture": capture.file}

    def __setstate__(self, state: dict[str, Any]) -> None:
        # A worker process that is older than a test's capture learns of it here.
        captured_in = state.pop("capture", None)
        if captured_in and not capture.is_open():
            capture.file = captured_in
        self.__dict__.update(state)
        self._outlet = outlet_for(self._settings, ship=self._ship)
        self._inside = _enclosing_job(self.system)

    def __repr__(self) -> str:
        return f"Tracer({self.system!r})"


def _enclosing_job(system: str) -> tuple[str, Any] | None:
    """The id and attempt that `Job.env` gave this process, if that job is of this system."""
    if not os.environ.get("LIFECYCLE_ID") or os.environ.get("LIFECYCLE_SYSTEM") != str(system):
        return None
    attempt = os.environ.get("LIFECYCLE_ATTEMPT", "1")
    return os.environ["LIFECYCLE_ID"], int(attempt) if attempt.isdecimal() else attempt
