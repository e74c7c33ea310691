"""`status`."""

from __future__ import annotations

from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Any

import click

from lifecycle._base.errors import LifecycleError
from lifecycle._base.table import Table
from lifecycle._base.text import clock, count, duration, printable
from lifecycle._log.files import reset_drops
from lifecycle._pipeline.status import read_status
from lifecycle._present.output import print_table, to_json

from .options import current_settings, format_option, settings_options


@click.command("status")
@click.option("--reset-dropped", is_flag=True, help="After showing the count of dropped events, start it again from 0")
@format_option
@settings_options
def status_command(reset_dropped: bool, format_: str) -> None:
    """Show this home's backlog and drops, the consumers' lag, and the store's rejects and unsent spans."""
    settings = current_settings()
    status = read_status(settings)
    if format_ == "table":
        for label, text in _lines(status):
            click.echo(f"{label:<9}{printable(text)}")
    elif format_ == "json":
        click.echo(to_json(status))
    else:
        print_table(Table(list(status), [status]), format_)
    if reset_dropped:
        reset_drops(settings.home)
    if status["errors"]:
        raise LifecycleError("; ".join(status["errors"]))


def _lines(status: dict[str, Any]) -> Iterator[tuple[str, str]]:
    yield "Log", f"{_size(status['log_bytes'])} of at most {_size(status['log_max_bytes'])}, in {status['home']}"
    waiting = f"{_size(status['backlog_bytes'])}, for: {', '.join(status['backlog_for'])}"
    yield "Backlog", waiting if status["backlog_bytes"] else "none"
    lost = f"{count(status['dropped'], 'event')}: the log was at its cap, or its disk full"
    yield "Dropped", lost if status["dropped"] else "none"
    if status["kafka"]:
        yield "Kafka", status["kafka"]
        known = status["lag_records"] is not None
        yield "Lag", f"{count(status['lag_records'], 'record')}, group {status['kafka_group']}" if known else "unknown"
    if status["store"] is None:
        yield "Store", "unknown" if status["errors"] else "not shown without the extra [server]"
        return
    yield "Store", status["store"]
    attempts = f"{count(status['attempts'], 'attempt')} ({status['open_attempts']:,} open)"
    yield "Stored", f"{count(status['events'], 'event')}, {attempts}"
    yield "Rejects", f"{status['rejects']:,}; see `lifecycle report quality`" if status["rejects"] else "none"
    unsent = status["unsent_attempts"]
    yield "Spans", "no endpoint is set" if unsent is None else f"{count(unsent, 'ended attempt')} not sent yet"
    for row in status["systems"]:
        age_s = (datetime.now(UTC) - row["newest"]).total_seconds()
        age = f"{duration(age_s)} ago" if age_s >= 0 else f"{duration(-age_s)} in the future"
        yield "System", f"{row['system']}: newest event at {clock(row['newest'])} ({age})"


def _size(size_bytes: int) -> str:
    for unit, power in (("GiB", 30), ("MiB", 20), ("KiB", 10)):
        if size_bytes >= 2**power:
            return f"{size_bytes / 2**power:.1f}".removesuffix(".0") + f" {unit}"
    return count(size_bytes, "byte")
