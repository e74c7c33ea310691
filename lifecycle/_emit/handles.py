"""Handles: one object per job, worker, resource, pool or pass of a loop, with a method for each thing it can report."""

from __future__ import annotations

import contextlib
import math
import os
from collections.abc import Iterator, Mapping, Sequence
from datetime import UTC, datetime
from typing import Any, ClassVar, Self, TypedDict, Unpack

from lifecycle._base.vocabulary import ENDS, INHERITED, TIME_UNKNOWN_NOTE
from lifecycle._wire.lines import line_of
from lifecycle.events import Outcome, RunsAs
from lifecycle.ids import span_id, trace_id

from . import capture
from .blocks import Block
from .emitter import Emitter
from .endings import STOPPED_FROM_OUTSIDE, outcome_of, reason_of
from .mending import plain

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
    attrs: Mapping[str, object] | None
    source: str | None


class Fields(Description, total=False):
    """All that one event can state."""

    at: At
    step: str | None
    seq: int
    approximate: bool
    time_unknown: bool
    outcome: Outcome | None
    reason: str | None
    value: float | None


_now = datetime.now
# For each attempt that is inside `run()` in this process, the end that the program has announced, through any handle.
_open_blocks: dict[tuple[str, ...], dict[str, Any]] = {}


class _Handle:
    """Each method emits one event and returns the handle. What the handle was made with goes on its first event."""

    _kind: ClassVar[str] = "job"
    _killing: Mapping[str, Any] | None = None
    """What this handle stated with `killing`, which may come just before `run()`."""

    def __init__(self, tracer: Emitter, id: Any, attempt: int, description: Mapping[str, Any]) -> None:
        self._tracer = tracer
        self.id: str = id if type(id) is str else _as_id(id)
        self.attempt = attempt
        self._description = self._unstated = description
        self._ended = False

    @property
    def trace_id(self) -> str:
        return trace_id(self._tracer.system, self.id, kind=self._kind)

    def note(self, note: str, **fields: Unpack[Fields]) -> Self:
        """A fact that changes no state."""
        return self._emit("note", note, fields)

    def _emit(self, what: str, which: str, given: Mapping[str, Any]) -> Self:
        tracer, kind, unstated = self._tracer, self._kind, self._unstated
        fields = {"system": tracer.system, "id": self.id, "time": _now(UTC)}
        # Defaults are left out, since each field costs its host some time.
        if kind != "job":
            fields["kind"] = kind
        if self.attempt != 1:
            fields["attempt"] = self.attempt
        if (source := self._description.get("source", tracer._source)) is not None:
            fields["source"] = source
        fields |= unstated
        if given:
            fields |= given
            if unstated:
                fields |= _merged(unstated, given)
        fields[what] = which
        if "at" in fields and (at := fields.pop("at")) is not None:
            fields["time"] = _as_time(at)
        if "time_unknown" in fields and (not fields["time_unknown"] or which in ENDS) and fields.pop("time_unknown"):
            source = fields.get("source") or tracer.system
            fields |= {"approximate": True, "note": TIME_UNKNOWN_NOTE, "source": source}
        try:
            line: bytes | None = line_of(fields)
        except Exception:
            line = tracer._mend(fields, unstated)
        # Pools are never folded, so each of their notes must describe itself.
        if line and tracer._write(line + b"\n") and kind != "pool":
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
        return self._end("completed", fields)

    def _end(self, state: str, fields: Mapping[str, Any]) -> Self:
        self._tell_block(state, fields)
        return self._emit("state", state, fields)

    def _begin(self, fields: Mapping[str, Any]) -> Self:
        self.running(**fields)
        _open_blocks[self._key()] = {}
        if self._killing is not None:
            self._tell_block("killed", self._killing)
        return self

    def _tell_block(self, state: str, fields: Mapping[str, Any]) -> None:
        if _open_blocks and (stated := _open_blocks.get(self._key())) is not None:
            stated |= {"state": state} | {name: fields[name] for name in ("outcome", "reason") if fields.get(name)}

    def _finish(self, error: BaseException | None) -> None:
        stated = _open_blocks.pop(self._key(), {})
        if self._ended:
            return
        state, outcome = stated.pop("state", None), outcome_of(error)
        ending: dict[str, Any] = {"outcome": outcome, "reason": reason_of(error)}
        if state == "completed":
            ending = {}
        elif state is not None:
            ending["outcome"] = "timeout" if outcome == "timeout" else "cancellation"
        elif outcome in STOPPED_FROM_OUTSIDE and self._kind == "job":
            state = "killed"
        self._emit("state", state or "completed", ending | stated)

    def _key(self) -> tuple[str, ...]:
        return str(self._tracer.system), self._kind, str(self.id), str(self.attempt)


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
        self._killing = {name: plain(fields.get(name)) for name in ("outcome", "reason")}
        self._tell_block("killed", fields)
        return self._emit("state", "killing", fields)

    def killed(self, **fields: Unpack[Fields]) -> Self:
        """It was cancelled or killed, and is really gone."""
        return self._end("killed", fields)

    def run(self, **fields: Unpack[Fields]) -> Block[Self]:
        """For `with`, `async with` or as a decorator: `running` now, and an end after the block, unless it states one.

        An exception is raised again, and its text is the reason. A cancellation or a timeout ends the job as `killed`,
        and so does any end after `killing`. Any other exception is a failure.
        """
        return Block(lambda: self._begin(fields), self._finish)

    def retry(self, **fields: Unpack[Description]) -> Job:
        """The handle of the next attempt; it emits nothing yet. It keeps this handle's `needs`, `attrs` and `source`,
        and the fold passes on `name`, `pool`, `group_id` and `slots`."""
        kept = {name: value for name, value in self._description.items() if name in ("needs", "attrs", "source")}
        kept = {name: value for name, value in self._unstated.items() if name in INHERITED} | kept
        attempt = _next_attempt(self.attempt)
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
        env |= {capture.VARIABLE: capture.file} if capture.file else {}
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
        if self._ended:
            # A handle that is used for every pass: as one attempt, all but the first would be ignored.
            _Handle.__init__(self, self._tracer, self.id, _next_attempt(self.attempt), self._description)
        self._pid = os.getpid()
        return self._begin({})

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if os.getpid() == self._pid:
            self._finish(error)

    async def __aenter__(self) -> Self:
        return self.__enter__()

    async def __aexit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        self.__exit__(kind, error, traceback)


def _merged(first: Mapping[str, Any], second: Mapping[str, Any]) -> dict[str, Any]:
    """What a plain update of `first` by `second` would lose: fields that `second` leaves as None, and `attrs`."""
    kept = {name: first[name] for name, value in second.items() if value is None and name in first}
    if isinstance(first.get("attrs"), Mapping) and isinstance(second.get("attrs"), Mapping):
        kept["attrs"] = {**first["attrs"], **{key: item for key, item in second["attrs"].items() if item is not None}}
    return kept


def _as_id(id: object) -> Any:
    id = plain(id)
    # NaN is how a table says that the id is missing. As text, it would make one job of all that lack theirs.
    if type(id) is float and math.isnan(id):
        return None
    return str(id) if type(id) in (int, float) else id


def _as_time(at: object) -> object:
    if isinstance(at, datetime | str):
        return at
    try:
        return datetime.fromtimestamp(float(at), UTC)  # type: ignore[arg-type]
    except Exception:
        return at


def _next_attempt(attempt: Any) -> Any:
    return int(attempt) + 1 if str(attempt).isdecimal() else attempt
