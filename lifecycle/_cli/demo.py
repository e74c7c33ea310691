"""`lifecycle demo`."""

from __future__ import annotations

from datetime import UTC, datetime

import click

from lifecycle._base.errors import UsageError
from lifecycle._demo import DEFAULT_SEED
from lifecycle._demo.home import own_home
from lifecycle._demo.tour import tour

from . import main
from .options import given_settings


@click.command("demo")
@click.option(
    "--seed", type=int, default=DEFAULT_SEED, metavar="N", help=f"Which day to simulate; by default {DEFAULT_SEED}"
)
@click.option("--home", metavar="DIR", help="A new folder, or an earlier demo's. By default one in your cache folder")
def demo_command(seed: int, home: str | None) -> None:
    """Simulate a fleet and its incidents, and show each answer with the command that gave it.

    The data goes to a home of its own, where it replaces the last demo's. LIFECYCLE_HOME, Kafka, ClickHouse and the
    OTLP endpoint are left alone.
    """
    given = given_settings()
    if unused := sorted(given.keys() - {"home"}):
        raise UsageError(f"the demo keeps to a home of its own, and takes no --{unused[0].replace('_', '-')}")
    end = datetime.now(UTC).replace(second=0, microsecond=0)
    with own_home(home or given.get("home")) as folder:
        for paragraph in tour(main, folder, end, seed):
            click.echo(paragraph)
