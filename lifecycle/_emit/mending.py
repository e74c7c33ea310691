"""Making a valid event of what a program passed, where it is not one as it stands."""

from __future__ import annotations

import contextlib
import enum
import os
from collections.abc import Iterable, Iterator, Mapping
from datetime import datetime
from typing import Any

from pydantic import BaseModel

from lifecycle._wire.lines import line_of

# Without one of these an event says less, but nothing untrue. That is not so of `at`, or of a misspelt `attempt`.
_DETAILS = frozenset(
    {"name", "pool", "group_id", "host", "url", "slots", "deadline", "needs", "parent", "runs_as", "attrs"}
    | {"source", "step", "outcome", "reason"}
)


def plain(value: Any) -> Any:
    """A UUID, a path or the like as its text, a numpy number as Python's, and a mapping or a list without its Nones."""
    with contextlib.suppress(Exception):
        if isinstance(value, enum.Enum):
            return plain(value.value)
        if type(value).__module__ == "numpy":
            return plain(value.tolist())
        if isinstance(value, bytes | os.PathLike):
            return os.fsdecode(value)
        if isinstance(value, str | int | float | datetime | BaseModel):
            return value
        if isinstance(value, Mapping):
            return {plain(key): plain(item) for key, item in value.items() if item is not None}
        if isinstance(value, Iterator):
            return value.__class__  # The first try has used it up, and it must not pass for an empty list.
        if isinstance(value, Iterable):
            return [plain(item) for item in value if item is not None]
        # The default text of an object is its address, which names nothing.
        if any("__str__" in vars(kind) for kind in type(value).__mro__[:-1]):
            return str(value)
    return value


def plain_fields(fields: Mapping[str, Any]) -> dict[str, Any]:
    mended: dict[str, Any] = plain(fields)
    if isinstance(attrs := mended.get("attrs"), dict):
        mended["attrs"] = {key: item.isoformat() if isinstance(item, datetime) else item for key, item in attrs.items()}
    return mended


def without_bad_details(fields: dict[str, Any], of_handle: Iterable[str]) -> bytes | None:
    """The line of the event with only the valid ones of its details and of its handle's fields, if that is valid."""
    optional = _DETAILS.union(of_handle) - {"system", "kind", "id", "attempt", "time", "state", "note", "value"}
    kept = {name: value for name, value in fields.items() if name not in optional}
    if _line_if_valid(kept) is None:
        return None
    if isinstance(attrs := fields.get("attrs"), dict):
        valid = {key: item for key, item in attrs.items() if _line_if_valid(kept | {"attrs": {key: item}})}
        fields = fields | {"attrs": valid}
    for name, value in fields.items():
        if name in optional and _line_if_valid(kept | {name: value}):
            kept[name] = value
    return line_of(kept)


def _line_if_valid(fields: dict[str, Any]) -> bytes | None:
    try:
        return line_of(fields)
    except Exception:
        return None
