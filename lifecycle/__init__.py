"""An event-sourced job lifecycle tracer. Importing it loads no Kafka, ClickHouse or OpenTelemetry module."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ._emit.handles import Job, Loop, Pool, Resource, Worker
    from ._emit.tracer import Tracer
    from .events import Event, InvalidEvent
    from .ids import span_id, trace_id

__all__ = ["Event", "InvalidEvent", "Job", "Loop", "Pool", "Resource", "Tracer", "Worker", "span_id", "trace_id"]

# Each name is loaded when it is first used, so that a command which handles no event starts without pydantic.
_MODULES = {
    **dict.fromkeys(("Job", "Loop", "Pool", "Resource", "Worker"), "._emit.handles"),
    "Tracer": "._emit.tracer",
    **dict.fromkeys(("Event", "InvalidEvent"), ".events"),
    **dict.fromkeys(("span_id", "trace_id"), ".ids"),
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name in ("events", "fold", "ids"):
            return importlib.import_module(f".{name}", __name__)
        if name not in _MODULES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        globals()[name] = getattr(importlib.import_module(_MODULES[name], __name__), name)
        return globals()[name]

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})
