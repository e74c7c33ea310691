"""`ship`."""

from __future__ import annotations

import contextlib

import click

from lifecycle._base.errors import UsageError
from lifecycle._base.text import count
from lifecycle._cli.daemon import exit_if_stuck
from lifecycle._kafka.shipper import Shipper

from .options import current_settings, log_to_stderr, say, settings_options, stop_on_signals


@click.command("ship")
@click.option("--once", is_flag=True, help="Stop when all that the log holds now is in Kafka")
@settings_options
def ship_command(once: bool) -> None:
    """Send the local log to Kafka, for processes too short-lived to do it themselves."""
    settings = current_settings()
    if not settings.kafka:
        raise UsageError(
            "set LIFECYCLE_KAFKA or --kafka. Without Kafka there is nothing to ship: commands read the log"
        )
    stop = stop_on_signals()
    exit_if_stuck(stop)
    with contextlib.closing(Shipper(settings)) as shipper:
        if once:
            shipper.ship(stop)
        else:
            log_to_stderr()
            say(f"Shipping the log in {settings.home} to {shipper.name}")
            shipper.run(stop)
    say(f"Shipped {count(shipper.lines, 'line')} to {shipper.name}")
