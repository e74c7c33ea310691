"""Settings: an argument or flag wins over its environment variable, which wins over the default."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from platformdirs import user_data_path

from .errors import UsageError

DEFAULT_TOPIC = "lifecycle.events"
DEFAULT_LOG_MAX_BYTES = 2**30
DEFAULT_QUERY_MAX_BYTES = 8 * 2**30
NAMES = ("home", "kafka", "topic", "kafka_options", "clickhouse", "log_max_bytes", "query_max_bytes")


@dataclass(frozen=True)
class Settings:
    home: Path
    kafka: str | None = None
    topic: str = DEFAULT_TOPIC
    # The next two may hold passwords.
    kafka_options: Mapping[str, Any] = field(default_factory=dict, repr=False)
    clickhouse: str | None = field(default=None, repr=False)
    log_max_bytes: int = DEFAULT_LOG_MAX_BYTES
    query_max_bytes: int = DEFAULT_QUERY_MAX_BYTES


def load_settings(faults: list[UsageError] | None = None, **given: Any) -> Settings:
    """Settle each of NAMES. An empty string means the default, whatever the environment says.

    A bad value raises UsageError, unless `faults` is given: then it goes there, and the default stands in for it.
    """
    values: dict[str, Any] = {"home": Path(os.devnull)}  # With no usable home, every write fails and is counted.
    for name in NAMES:
        variable = f"LIFECYCLE_{name.upper()}"
        value = given.get(name)
        if value is None:
            value = os.environ.get(variable, "")
        if value == "" and name != "home":
            continue
        try:
            values[name] = _READERS[name](value)
        except (ValueError, TypeError, OSError, RuntimeError) as error:
            fault = UsageError(f"{variable} (--{name.replace('_', '-')}): {error}")
            if faults is None:
                raise fault from None
            faults.append(fault)
    return Settings(**values)


def _home(value: str | os.PathLike[str]) -> Path:
    # Absolute, because the host may change its working folder later.
    return Path(value or user_data_path("lifecycle", appauthor=False)).expanduser().absolute()


def _servers(value: str | list[str]) -> str:
    return value if isinstance(value, str) else ",".join(value)


def _topic(value: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9._-]{1,249}", value) or value in (".", ".."):
        raise ValueError(f"{value!r} is no Kafka topic name: use letters, digits, '.', '_' and '-'")
    return value


def _options(value: str | Mapping[str, Any]) -> dict[str, Any]:
    options = json.loads(value) if isinstance(value, str) else value
    if not isinstance(options, Mapping):
        raise ValueError('must be a JSON object, such as {"security_protocol": "SSL"}')
    return dict(options)


def _size(value: str | int) -> int:
    match = re.fullmatch(r"(0*[1-9][0-9]*) ?(?:([KMGT])(?:iB)?)?", str(value).strip())
    if not match:
        raise ValueError(f"{value!r} is not a positive whole number of bytes, or a size such as 512MiB or 16GiB")
    # ClickHouse counts memory in 64 bits, with a sign.
    return min(int(match[1]) << 10 * " KMGT".index(match[2] or " "), 2**62)


_READERS: dict[str, Any] = {
    "home": _home,
    "kafka": _servers,
    "topic": _topic,
    "kafka_options": _options,
    "clickhouse": str,
    "log_max_bytes": _size,
    "query_max_bytes": _size,
}
