"""Python values, as the texts that a user would type for them. Every question reads its options from such texts."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping, Sequence
from datetime import date, timedelta, tzinfo
from decimal import Decimal
from numbers import Real
from typing import Any

from .errors import UsageError
from .message import Param
from .text import exact_duration

Texts = Mapping[str, Sequence[str]]
"""By each option's key, a text for each time that it is given."""


def as_texts(options: Mapping[str, object]) -> Texts:
    """None and an empty list are left out. A list repeats its option, and so does a dict, as KEY=VALUE."""
    texts = {}
    for key, value in options.items():
        if isinstance(value := plain(value), Mapping):
            given = [f"{name}={_text(key, item)}" for name, item in value.items()]
        elif isinstance(value, Iterable) and not isinstance(value, str | bytes):
            given = [_text(key, item) for item in value]
        else:
            given = [] if value is None else [_text(key, value)]
        if given:
            texts[key] = given
    return texts


def plain(value: Any) -> object:
    """A numpy scalar as Python's own. Any other value as it is."""
    if getattr(value, "ndim", None) != 0:
        return value
    is_time = value.dtype.kind in "mM"  # In nanoseconds, it would become a bare number.
    return (value.astype(f"{value.dtype.kind}8[us]") if is_time else value).item()


def _text(key: str, value: object) -> str:
    match value := plain(value):
        case bool():
            return str(value).lower()
        case str() | int() | tzinfo() | os.PathLike():
            return str(value)
        case date():
            return value.isoformat()
        case timedelta():
            return exact_duration(value.total_seconds())
        case Real() | Decimal():
            return f"{Decimal(repr(float(value))):f}".removesuffix(".0")
    raise UsageError(Param(key), f": give text, a number, a time or a timedelta, and not {type(value).__name__}")
