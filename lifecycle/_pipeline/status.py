"""The state of the pipeline, from this home's log to the spans. A part that cannot be read does not hide the others."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import Any

from lifecycle._base.errors import LifecycleError, UsageError
from lifecycle._base.settings import Settings
from lifecycle._log import LogReader, log_folder
from lifecycle._log.files import destinations, dropped_events, used_bytes

_OF_THE_STORE = ("store", "events", "attempts", "open_attempts", "rejects", "systems", "unsent_attempts")


def read_status(settings: Settings) -> dict[str, Any]:
    """What could not be read is None, and its cause is in `errors`."""
    status: dict[str, Any] = dict.fromkeys((*_OF_THE_STORE, "kafka", "kafka_group", "lag_records"))
    status["errors"] = []
    if settings.kafka:
        status["kafka"] = f"{settings.kafka}, topic {settings.topic}"
    # With a plain install, the log is all that there is to show.
    with contextlib.suppress(ModuleNotFoundError), _noting(status["errors"]):
        _read_store(settings, status)
    if status["kafka_group"]:
        from lifecycle._kafka.topic import extents

        with _noting(status["errors"]):
            status["lag_records"] = sum(extent.lag for extent in extents(settings, status["kafka_group"]))
    backlog = {
        "store" if topic is None else f"topic {topic}": sum(
            LogReader(log_folder(settings.home, topic)).backlog().values()
        )
        for topic in destinations(settings.home)
    }
    log = {
        "home": str(settings.home),
        "log_bytes": used_bytes(settings.home),
        "log_max_bytes": settings.log_max_bytes,
        "backlog_bytes": sum(backlog.values()),
        "backlog_for": [destination for destination, size in backlog.items() if size],
        "dropped": dropped_events(settings.home),
    }
    return log | status


def _read_store(settings: Settings, status: dict[str, Any]) -> None:
    from lifecycle._store import maintenance, open_store

    from .consumer import group_of
    from .spans import export_configured, unsent_count

    with open_store(settings) as store:
        status |= {"store": store.name, **maintenance.totals(store), "systems": maintenance.systems(store)}
        if export_configured():
            status["unsent_attempts"] = unsent_count(store)
        if settings.kafka:
            status["kafka_group"] = group_of(store, settings)


@contextlib.contextmanager
def _noting(errors: list[str]) -> Iterator[None]:
    try:
        yield
    except UsageError:
        raise
    except LifecycleError as error:
        errors.append(str(error))
