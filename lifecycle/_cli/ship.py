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
@click.option("--any-cluster", is_flag=True, help="Also send what was written for other Kafka addresses")
@settings_options
def ship_command(once: bool, any_cluster: bool) -> None:
    """Send the local log to Kafka, for processes too short-lived to do it themselves."""
    settings = current_settings()
    if not settings.kafka:
        raise UsageError(
            "set LIFECYCLE_KAFKA or --kafka. Without Kafka there is nothing to ship: commands read the log"
        )
    stop = stop_on_signals()
    exit_if_stuck(stop)
    with contextlib.closing(Shipper(settings, any_cluster=any_cluster)) as shipper:
        for servers in shipper.other_clusters():
            say(f"Left in the log: the events for Kafka at {servers}. If that is this cluster, add --any-cluster")
        if once:
            shipper.ship(stop)
        else:
            log_to_stderr()
            say(f"Shipping the log in {settings.home} to {shipper.name}")
            shipper.run(stop)
    say(f"Shipped {count(shipper.lines, 'line')} to {shipper.name}")
