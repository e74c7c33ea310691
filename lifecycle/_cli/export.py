"""`lifecycle export`."""

from __future__ import annotations

from typing import Any

import click

from .._errors import NotFound
from .._spans import Exporter, Selection
from .._store import open_store
from .._text import count
from .options import PAIR, TIME, current_settings, say, settings_options
from .progress import progress


@click.command("export")
@click.argument("ids", nargs=-1, metavar="[ID]...")
@click.option("--system", metavar="NAME", help="Only this system")
@click.option("--kind", type=click.Choice(["job", "worker", "resource", "loop"]), help="Only this kind")
@click.option("--pool", metavar="NAME", help="Only this pool")
@click.option("--name", metavar="NAME", help="Only attempts of this name")
@click.option("--group-id", metavar="ID", help="Only this push, suite or workflow")
@click.option("--attr", "attrs", type=PAIR, multiple=True, help="Only attempts with this attribute; may be repeated")
@click.option("--since", type=TIME, help="Only attempts that ended at or after this time, or within this long (7d)")
@click.option("--until", type=TIME, help="Only attempts that started before this time")
@click.option("--all", "all_", is_flag=True, help="Everything, also what was sent before")
@settings_options
def export_command(all_: bool, **filters: Any) -> None:
    """Send the spans of ended attempts to the collector that OTEL_EXPORTER_OTLP_ENDPOINT names.

    With no id or filter, sends all that were not yet sent, of any period. With one, sends those that it selects,
    whether or not they were sent before.
    """
    given = {name: value for name, value in filters.items() if value not in (None, ())}
    for name, value in given.items():
        if value == "":
            raise click.UsageError(f"--{name.replace('_', '-')} is empty")
    selection = Selection(again=all_ or bool(given), **given)
    with open_store(current_settings()) as store:
        exporter = Exporter(store)
        missing = selection.missing_ids(store)
        total = selection.count(store)
        if total:
            _send(exporter, selection, total)
    if missing or (given and not total):
        which = f" with the id {', '.join(missing)}" if missing else ""
        raise NotFound(f"no ended attempt{which} matches. An attempt has spans only once it has ended")
    if not total:
        say("Nothing to send: no ended attempt is unsent. --all sends everything again.")


def _send(exporter: Exporter, selection: Selection, total: int) -> None:
    try:
        with progress("Sending spans", "attempts", total) as advance:
            exporter.export(selection, advance)
    finally:
        of = f"{exporter.sent:,} of " if exporter.sent < total else ""
        say(f"Sent {of}{count(max(total, exporter.sent), 'attempt')} to {exporter.place}.")
