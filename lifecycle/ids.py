"""Trace and span IDs, computed from an entity's name so that any process can add spans with no shared state."""

from __future__ import annotations

from hashlib import sha256

__all__ = ["span_id", "trace_id"]


def trace_id(system: str, id: str | int, *, kind: str = "job") -> str:
    """The entity's trace ID, as 32 hexadecimal digits."""
    return _digest(system, kind, id)[:32]


def span_id(
    system: str,
    id: str | int,
    *,
    kind: str = "job",
    attempt: int = 1,
    stage: str | None = None,
    entry: int = 1,
    step: str | None = None,
    step_entry: int = 1,
) -> str:
    """The span ID, as 16 hexadecimal digits, of an attempt, of its `entry`th time in a stage, or of a step in that."""
    parts: list[str | int] = [system, kind, id, attempt]
    if stage is not None:
        parts += [stage, entry]
        if step is not None:
            parts += [step, step_entry]
    elif step is not None:
        raise ValueError("a step's span needs its stage")
    return _digest(*parts)[:16]


def _digest(*parts: str | int) -> str:
    return sha256("\0".join(map(str, parts)).encode(errors="backslashreplace")).hexdigest()
