"""Handles: one object per job, worker, resource, pool or pass of a loop, with a method for each thing it can report."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterator, Mapping, Sequence
from datetime import UTC, datetime
from types import TracebackType
from typing import TYPE_CHECKING, Any, ClassVar, Self, TypedDict, Unpack

from lifecycle._base.vocabulary import ENDS, INHERITED
from lifecycle._wire.rejects import clean_text
from lifecycle.events import Outcome, RunsAs
from lifecycle.ids import span_id, trace_id

if TYPE_CHECKING:
    from .tracer import Tracer

At = datetime | str | float | None
"""A datetime with a time zone, RFC 3339 text, or seconds since the epoch. None is now."""


class Description(TypedDict, total=False):
    """The fields that describe an entity. The last value stated wins, and `attrs` merge."""

    name: str | None
    pool: str | None
    group_id: str | int | None
    host: str | None
    url: str | None
    slots: int | None
    deadline: datetime | str | None
    needs: Sequence[str | int] | None
    parent: str | int | None
    runs_as: RunsAs | Mapping[str, str | int] | None
    attrs: Mapping[str, str | float | bool] | None
    source: str | None


class Fields(Description, total=False):
    """All that one event can state."""

    at: At
    step: str | None
    seq: int
    approximate: bool
    outcome: Outcome | None
    reason: str | None
    value: float | None


class _Handle:
    """Each method emits one event and returns the handle. What the handle was made with goes on its first event."""

    _kind: ClassVar[str] = "job"

    def __init__(self, tracer: Tracer, id: Any, attempt: int, description: Mapping[str, Any]) -> None:
        self._tracer = tracer
        self.id: str = str(id) if type(id) is int else id
        self.attempt = attempt
        self._description = self._unstated = description
        # What goes on every event. Defaults are left out, since each field costs its host some time.
        identity: dict[str, Any] = {"system": tracer.system, "id": self.id}
        if self._kind != "job":
            identity["kind"] = self._kind
        if attempt != 1:
            identity["attempt"] = attempt
        if (source := description.get("source", tracer._source)) is not None:
            identity["source"] = source
        self._identity = identity
        self._ended = False

    @property
    def trace_id(self) -> str:
        return trace_id(self._tracer.system, self.id, kind=self._kind)

    def note(self, note: str, **fields: Unpack[Fields]) -> Self:
        """A fact that changes no state."""
        return self._emit("note", note, fields)

    def _emit(self, what: str, which: str, given: Mapping[str, Any]) -> Self:
        unstated = self._unstated
        fields = {**self._identity, **unstated, **given, what: which}
        if unstated and given:
            fields |= _merged(unstated, given)
        if "at" in fields and (at := fields.pop("at")) is not None:
            fields["time"] = _from_epoch(at) if isinstance(at, int | float) else at
        # Pools are never folded, so each of their notes must describe itself.
        if self._tracer._emit(fields) and self._kind != "pool":
            self._unstated = {}
            if what == "state":
                self._ended = which in ENDS
        return self

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.id!r}, attempt {self.attempt}, of {self._tracer.system!r}>"


class _Traced(_Handle):
    @contextlib.contextmanager
    def spans_under(self, stage: str = "running", *, entry: int = 1) -> Iterator[None]:
        """Make this stage's span the parent of the OpenTelemetry spans started in the block. It emits nothing.

        `entry` counts the times that the attempt entered the stage. Without OpenTelemetry installed this does nothing.
        """
        try:
            from opentelemetry import trace
        except ImportError:
            yield
            return
        ids = int(self.trace_id, 16), int(self._span_id(stage, entry), 16)
        parent = trace.SpanContext(*ids, is_remote=True, trace_flags=trace.TraceFlags(trace.TraceFlags.SAMPLED))
        with trace.use_span(trace.NonRecordingSpan(parent)):
            yield

    def _span_id(self, stage: str, entry: int = 1) -> str:
        return span_id(self._tracer.system, self.id, kind=self._kind, attempt=self.attempt, stage=stage, entry=entry)

    def running(self, **fields: Unpack[Fields]) -> Self:
        return self._emit("state", "running", fields)


class _Work(_Traced):
    def completed(self, **fields: Unpack[Fields]) -> Self:
        """It has ended and is really gone. `outcome` says how."""
        return self._emit("state", "completed", fields)

    def _finish(self, error: BaseException | None) -> None:
        if self._ended:
            return
        if error is None or (isinstance(error, SystemExit) and not error.code):
            self.completed(outcome="success")
            return
        reason = type(error).__name__
        with contextlib.suppress(Exception):
            reason += f": {error}" if str(error) else ""
        self.completed(outcome="failure", reason=clean_text(reason, 1000))


class Job(_Work):
    """One attempt of a job."""

    _kind = "job"

    def blocked(self, **fields: Unpack[Fields]) -> Self:
        """It exists but may not run yet: dependencies, a hold."""
        return self._emit("state", "blocked", fields)

    def queued(self, **fields: Unpack[Fields]) -> Self:
        """It may run, and waits for a host."""
        return self._emit("state", "queued", fields)

    def assigned(self, **fields: Unpack[Fields]) -> Self:
        """It has its host or device, which is now being prepared."""
        return self._emit("state", "assigned", fields)

    def provisioned(self, **fields: Unpack[Fields]) -> Self:
        """Its host is ready."""
        return self._emit("state", "provisioned", fields)

    def suspended(self, **fields: Unpack[Fields]) -> Self:
        return self._emit("state", "suspended", fields)

    def finishing(self, **fields: Unpack[Fields]) -> Self:
        """Its work is over; clean-up and log collection remain."""
        return self._emit("state", "finishing", fields)

    def killing(self, **fields: Unpack[Fields]) -> Self:
        """It was asked to stop, and is still there."""
        return self._emit("state", "killing", fields)

    def killed(self, **fields: Unpack[Fields]) -> Self:
        """It was cancelled or killed, and is really gone."""
        return self._emit("state", "killed", fields)

    @contextlib.contextmanager
    def run(self, **fields: Unpack[Fields]) -> Iterator[Self]:
        """`running` now, and `completed` after the block, unless the block has ended the job itself.

        An exception is a failure, with its text as the reason, and is raised again.
        """
        self.running(**fields)
        try:
            yield self
        except BaseException as error:
            self._finish(error)
            raise
        self._finish(None)

    def retry(self, **fields: Unpack[Description]) -> Job:
        """The handle of the next attempt; it emits nothing yet. It keeps this handle's `needs`, `attrs` and `source`,
        and the fold passes on `name`, `pool`, `group_id` and `slots`."""
        kept = {name: value for name, value in self._description.items() if name in ("needs", "attrs", "source")}
        kept = {name: value for name, value in self._unstated.items() if name in INHERITED} | kept
        attempt = self.attempt + 1 if isinstance(self.attempt, int) else _next_of_text(self.attempt)
        return Job(self._tracer, self.id, attempt, {**kept, **fields, **_merged(kept, fields)})

    def env(self, base: Mapping[str, str] | None = None) -> dict[str, str]:
        """The environment for the job's process: `base`, by default this process's own, and the job's identity.

        `TRACEPARENT` nests the job's own spans under its first `running` stage. `LIFECYCLE_SYSTEM`, `LIFECYCLE_ID` and
        `LIFECYCLE_ATTEMPT` let it emit its own events. For another machine, `env({})` gives only those four.
        """
        env = {**os.environ, **self._tracer._variables} if base is None else dict(base)
        env.pop("TRACESTATE", None)
        identity = {"SYSTEM": self._tracer.system, "ID": self.id, "ATTEMPT": self.attempt}
        env |= {f"LIFECYCLE_{name}": str(value).replace("\0", "") for name, value in identity.items()}
        return env | {"TRACEPARENT": f"00-{self.trace_id}-{self._span_id('running')}-01"}


class _Machine(_Traced):
    def requested(self, **fields: Unpack[Fields]) -> Self:
        """It was asked for, and is booting."""
        return self._emit("state", "requested", fields)

    def stopping(self, **fields: Unpack[Fields]) -> Self:
        """It was asked to stop, and still holds its room."""
        return self._emit("state", "stopping", fields)

    def stopped(self, **fields: Unpack[Fields]) -> Self:
        """It is gone, until it is requested or running again."""
        return self._emit("state", "stopped", fields)


class Resource(_Machine):
    _kind = "resource"


class Worker(_Machine):
    _kind = "worker"

    def resource(self, id: str | int, **fields: Unpack[Description]) -> Resource:
        """Something that this worker holds. It takes the `pool` and `attrs` that the worker's handle was made with."""
        kept = {name: value for name, value in self._description.items() if name in ("pool", "attrs", "source")}
        return Resource(self._tracer, id, 1, {"parent": self.id, **kept, **fields, **_merged(kept, fields)})


class Pool(_Handle):
    """A queue, and the workers that serve it. It has notes and no states."""

    _kind = "pool"

    def max_slots(self, value: float, **fields: Any) -> Self:
        """The most slots that the pool may have, from now on."""
        return self._emit("note", "max_slots", {"value": value, **fields})

    def reported_pending(self, value: float, **fields: Any) -> Self:
        """The queue's own count of pending jobs, to be shown beside ours."""
        return self._emit("note", "reported_pending", {"value": value, **fields})

    def error(self, reason: str, **fields: Any) -> Self:
        """Something failed for the pool, such as a request for a machine."""
        return self._emit("note", "error", {"reason": reason, **fields})

    def change(self, reason: str, **fields: Any) -> Self:
        """A setting or a version was changed. `report compare` can split at it."""
        return self._emit("note", "change", {"reason": reason, **fields})


class Loop(_Work):
    """One pass of a control loop. As a context manager it is `running`, then `completed`."""

    _kind = "loop"

    def __enter__(self) -> Self:
        return self.running()

    def __exit__(self, kind: object, error: BaseException | None, traceback: TracebackType | None) -> None:
        self._finish(error)


def _merged(first: Mapping[str, Any], second: Mapping[str, Any]) -> dict[str, Any]:
    """What a plain update of `first` by `second` would lose: fields that `second` leaves as None, and `attrs`."""
    kept = {name: first[name] for name, value in second.items() if value is None and name in first}
    if isinstance(first.get("attrs"), Mapping) and isinstance(second.get("attrs"), Mapping):
        kept["attrs"] = {**first["attrs"], **second["attrs"]}
    return kept


def _from_epoch(seconds: float) -> datetime | float:
    try:
        return datetime.fromtimestamp(seconds, UTC)
    except (OverflowError, ValueError, OSError):
        return seconds


def _next_of_text(attempt: Any) -> Any:
    return int(attempt) + 1 if str(attempt).isdecimal() else attempt
