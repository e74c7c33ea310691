"""`lifecycle close-lost`."""

from __future__ import annotations

import click

from lifecycle._ask.lost import close_lost, find_lost
from lifecycle._base.text import count, duration
from lifecycle._base.vocabulary import KINDS_WITH_ATTEMPTS
from lifecycle._present.output import print_table
from lifecycle._store import open_store
from lifecycle._store.budget import Budget

from .options import DURATION_S, all_rows_option, current_settings, format_option, say, settings_options


@click.command("close-lost")
@click.option(
    "--older-than", "older_than_s", type=DURATION_S, required=True, help="Silent for longer than this, such as 7d"
)
@click.option("--system", metavar="NAME", help="Only this system")
@click.option("--pool", metavar="NAME", help="Only this pool")
@click.option("--kind", type=click.Choice(KINDS_WITH_ATTEMPTS), help="By default all but resources")
@click.option("--yes", is_flag=True, help="Close them. Without it they are only listed")
@format_option
@all_rows_option
@settings_options
def close_lost_command(
    older_than_s: float, system: str | None, pool: str | None, kind: str | None, yes: bool, format_: str, all_rows: bool
) -> None:
    """List the open attempts of which nothing has been heard for long, and with --yes close them.

    Each gets an approximate end at the time it was last seen, and the flag `lost`. Nothing is removed: its real end
    replaces that one, and a later state opens it again. Choose a time longer than anything really waits or runs.
    """
    settings = current_settings()
    with open_store(settings, to_write=yes) as store:
        lost = find_lost(store.within(Budget(settings.query_max_bytes)), older_than_s, system, pool, kind)
    print_table(lost.table, format_, all_rows=all_rows)
    attempts = count(len(lost.ends), "attempt")
    if not lost.ends:
        say(f"Found nothing to close that has been silent for more than {duration(older_than_s)}.")
    elif yes:
        close_lost(settings, lost)
        say(f"Sent the ends of {attempts} to Kafka, for the consumer." if settings.kafka else f"Closed {attempts}.")
    else:
        say(f"Nothing was changed. Add --yes to close {attempts}.")
